"""The life of each pause, as it is recorded and told: it opens, and then it is answered, expires or is closed.

Each method returns what must be written together with the change that it is told of. A pause ends once, since every
ending is conditional on `ended:<pause>`. Answers are always recorded; the rest only if somebody listens.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agui._calling import call_off_loop
from agui.durable import entries, records
from agui.durable.call_outcomes import outcome_of
from agui.durable.decisions import Decisions
from agui.durable.outbox import KEPT_SECONDS, NotDone, Outbox
from agui.durable.pauses import PauseRecord, inbox_id, pause_key
from agui.durable.views import ClosingCause, DecidedBatch, Via
from agui.durable.webhooks import TIMEOUT_SECONDS, Webhook
from agui.interrupts.pause import MAX_LIFETIME, Call, now_micros
from agui.interrupts.seal import Scope
from agui.interrupts.votes import Votes
from agui.ledger.grants import Grant
from agui.ledger.ledger import Ledger
from agui.ledger.outcomes import Settled
from agui.ledger.records import Change, Claim
from agui.ledger.step import Work
from agui.protocol.wire import JsonObject
from agui.runtime.run import Run
from agui.stores.base import Store, StoreError

OnDecision = Callable[[DecidedBatch], object]
Ending = Literal["answered", "expired", "closed"]

ON_DECISION_SECONDS = 60.0
_REVIEW_SECONDS = 10.0

log = logging.getLogger("agui.durable")


@dataclass(frozen=True, slots=True, kw_only=True)
class Listeners:
    audited: bool = False
    """Pauses that go unanswered are entries too, and outcomes are kept through a crash."""
    on_decision: OnDecision | None = None
    webhook: Webhook | None = None


class _Terms(NamedTuple):
    """What is owed for a pause. A process with fewer settings may be the one to see it end, so it keeps its own."""

    audited: bool = False
    webhook: bool = False
    on_decision: bool = False
    retention: float = 0

    def joined(self, other: "_Terms") -> "_Terms":
        return _Terms(
            self.audited or other.audited,
            self.webhook or other.webhook,
            self.on_decision or other.on_decision,
            max(self.retention, other.retention),
        )


class Trail:
    def __init__(self, store: Store, decisions: Decisions, listeners: Listeners, retention: float | None) -> None:
        self._store = store
        self._decisions = decisions
        self._listeners = listeners
        self.outbox = outbox = Outbox(store)
        webhook, audited = listeners.webhook, listeners.audited
        self._terms = _Terms(audited, webhook is not None, listeners.on_decision is not None, retention or 0)
        self._follows_pauses = audited or webhook is not None
        if webhook:
            outbox.queue("webhook", webhook.send, TIMEOUT_SECONDS)
        if self._follows_pauses:
            outbox.queue("expiry", self._expire, _REVIEW_SECONDS)
        if audited:
            outbox.queue("outcome", self._keep_outcomes, _REVIEW_SECONDS)
        if listeners.on_decision:
            outbox.queue("on_decision", self._call, ON_DECISION_SECONDS)

    async def opening(self, record: PauseRecord) -> Change:
        if not self._follows_pauses or not record.for_people:
            return Change()
        # A copy, since the pause's own record may be gone before any process is up to see it expire.
        copy = records.encode(
            records.values_of(record) | {"terms": self._terms._asdict()}, record.lifetime + KEPT_SECONDS
        )
        change = Change({f"open:{record.key}": copy})
        due = int(record.deadline * 1_000_000) + 1
        change |= await self.outbox.adding("expiry", record.agent, {"pause": record.key}, due=due)
        for index in range(len(record.interrupts) if self._terms.webhook else 0):
            change |= await self._telling("pause.opened", record.issued, {**record.item(index)})
        return change

    async def answering(self, run: Run, claim: Claim, via: Via) -> Change:
        scope, key = run.scope, pause_key(run.scope, claim.batch)
        terms, entry = self._terms, entries.answered(run, claim, via)
        change = await self._adding(scope, entry, terms, at_least=claim.until - time.time())
        if terms.audited:
            change |= await self.outbox.adding("outcome", scope.agent, {"agent": scope.agent, "entry": key})
        if not self._follows_pauses or all(answer.pause.kind == "client-tool" for answer in run.answers):
            return change
        (ended,) = await self._store.get([_ended(key)])
        if ended and run.admission.resume.all_cancelled:
            return change
        if ended:
            # A batch leaves the inbox at its first deadline, but a chat can still answer its calls that have longer.
            change |= self._decisions.dropping(pause_key(scope, entries.unanswered_name(claim.batch)))
        people = [_decider(answer.votes, claim) for answer in run.answers]
        return change | await self._ending(scope, key, terms, ended, "answered", claim.at, people)

    async def under_grant(self, run: Run, grant: Grant, call: Call, work: Work) -> Settled | None:
        """A call that cannot be recorded is not run."""
        facts, details = entries.granted(run, grant, call)
        try:
            await (await self._adding(run.scope, (facts, details), self._terms)).commit(self._store)
        except StoreError as error:
            log.error("the use of a grant could not be recorded, so its call is asked about: %s", error)
            return None
        settled, key = await work(), pause_key(run.scope, facts["batch"])
        with suppress(StoreError):
            await self._decisions.keep_outcomes(run.agent, key, "unknown" if settled.pauses else outcome_of(settled))
        return settled

    async def leaving(self, key: str, cause: ClosingCause | None, change: Change) -> Change:
        """For a pause that its thread lets go of in `change`, whether or not it was answered."""
        return Change() if _ended(key) in change.entries else await self._unanswered(key, cause, leaves=True)

    async def after_run(self, run: Run, left: Sequence[PauseRecord]) -> None:
        """Keeps its answers' outcomes, and ends the pauses that the gate closed as it refused the run.

        After a crash the outbox does the same, only later.
        """
        for record in left:
            await (await self._unanswered(record.key, "moved-on", leaves=False)).commit(self._store)
        if batch := run.admission.resume.batch:
            key = pause_key(run.scope, batch.id)
            await self._decisions.keep_outcomes(run.agent, key)
            await (await self._unanswered(key, None, leaves=False)).commit(self._store)

    async def close(self, patience: float) -> None:
        await self.outbox.close(patience)
        if self._listeners.webhook:
            await self._listeners.webhook.close()

    async def _unanswered(self, key: str, cause: ClosingCause | None, *, leaves: bool) -> Change:
        if not self._follows_pauses:
            return Change()
        ended, copy, own = await self._store.get([_ended(key), f"open:{key}", f"pause:{key}"])
        if ended or not (raw := copy or own):
            return Change()
        fields = records.decode(raw, exact=True)
        terms, record = self._terms.joined(_Terms(**fields.pop("terms", {}))), PauseRecord(**fields)
        if not record.for_people:
            return Change()
        scope = record.scope
        standing, change = await Ledger(self._store, scope).standing(record.as_batch())
        if claim := standing.claim:  # In a fork, which has the entry, or by a replica that keeps no trail.
            people = [_decider(votes, claim) for votes in entries.votes_on(record, standing)]
            return change | await self._ending(scope, key, terms, None, "answered", claim.at, people)
        expired = record.deadline < time.time()
        if not (leaves or expired or standing.closed):
            return Change()
        how: Literal["expired", "closed"] = "expired" if expired else "closed"
        at = int(record.deadline * 1_000_000) if expired else now_micros()
        if terms.audited:
            change |= await self._adding(scope, entries.unanswered(record, standing, how, at, cause), terms)
        return change | await self._ending(scope, key, terms, None, how, at, [None] * len(record.interrupts))

    async def _adding(self, scope: Scope, entry: entries.Entry, terms: _Terms, *, at_least: float = 0) -> Change:
        facts, details = entry
        change = self._decisions.adding(scope, facts, details, kept=terms.retention, at_least=at_least)
        if terms.on_decision:
            body = {"agent": scope.agent, "entry": pause_key(scope, facts["batch"])}
            change |= await self.outbox.adding("on_decision", scope.agent, body)
        return change

    async def _ending(
        self, scope: Scope, key: str, terms: _Terms, seen: bytes | None, how: Ending, at: int, by: Sequence[str | None]
    ) -> Change:
        """`by` has who decided each of the batch's items."""
        mark = records.encode({}, MAX_LIFETIME + KEPT_SECONDS)
        change = Change({_ended(key): mark, f"open:{key}": None}, {_ended(key): seen})
        whose = {"agent": scope.agent, "threadId": scope.thread, "batchId": key, "requester": scope.caller}
        for index, person in enumerate(by if terms.webhook else ()):
            item = {"id": inbox_id(key, index), **whose, "ending": how, "decidedBy": person}
            change |= await self._telling("pause.closed", at, item)
        return change

    async def _telling(self, kind: str, at: int, item: JsonObject) -> Change:
        event = {"type": kind, "timestamp": records.timestamp(at), "data": item}
        return await self.outbox.adding("webhook", item["agent"], event)

    # The outbox's work.

    async def _expire(self, _: str, job: JsonObject) -> None:
        if not await (await self._unanswered(job["pause"], None, leaves=True)).commit(self._store):
            raise NotDone

    async def _keep_outcomes(self, _: str, job: JsonObject) -> None:
        if not await self._decisions.keep_outcomes(job["agent"], job["entry"]):
            raise NotDone

    async def _call(self, _: str, job: JsonObject) -> None:
        if self._listeners.on_decision and (entry := await self._decisions.get(job["agent"], job["entry"])):
            await call_off_loop(self._listeners.on_decision, entry)


def _decider(votes: Votes, claim: Claim) -> str:
    return votes[-1].by if votes else claim.by


def _ended(key: str) -> str:
    return f"ended:{key}"
