"""The life of each pause, as it is recorded and told: it opens, and then it is answered, expires or is closed.

Each method returns what must be written together with the change that it is told of. A pause ends once, since every
ending is conditional on `ended:<pause>`. Answers are always recorded; the rest only if somebody listens.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from agui._calling import call_off_loop
from agui.durable import entries, records
from agui.durable.call_outcomes import outcome_of
from agui.durable.decisions import Decisions, Facts
from agui.durable.outbox import KEPT_SECONDS, NotDone, Outbox
from agui.durable.pauses import PauseRecord, inbox_id, pause_key
from agui.durable.views import ClosingCause, DecidedBatch, Via
from agui.durable.webhooks import TIMEOUT_SECONDS, Webhook
from agui.interrupts.pause import MAX_LIFETIME, Call, now_micros
from agui.interrupts.seal import Scope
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


class Trail:
    def __init__(self, store: Store, decisions: Decisions, listeners: Listeners) -> None:
        self._store = store
        self._decisions = decisions
        self._listeners = listeners
        self.outbox = outbox = Outbox(store)
        webhook, audited = listeners.webhook, listeners.audited
        self._webhooks = outbox.queue("webhook", webhook.send, TIMEOUT_SECONDS) if webhook else None
        self._deadlines = outbox.queue("expiry", self._expire, _REVIEW_SECONDS) if webhook or audited else None
        self._outcomes = outbox.queue("outcome", self._keep_outcomes, _REVIEW_SECONDS) if audited else None
        self._callbacks = (
            outbox.queue("on_decision", self._call, ON_DECISION_SECONDS) if listeners.on_decision else None
        )

    async def opening(self, record: PauseRecord) -> Change:
        if self._deadlines is None or not record.for_people:
            return Change()
        # A copy, since the pause's own record may be gone before any process is up to see it expire.
        copy = records.encode(records.values_of(record), record.lifetime + KEPT_SECONDS)
        change = Change({f"open:{record.key}": copy})
        due = int(record.deadline * 1_000_000) + 1
        change |= await self.outbox.adding(self._deadlines, record.agent, {"pause": record.key}, due=due)
        for index in range(len(record.interrupts)):
            change |= await self._telling("pause.opened", record.issued, {**record.item(index)})
        return change

    async def answering(self, run: Run, claim: Claim, via: Via) -> Change:
        scope, key = run.scope, pause_key(run.scope, claim.batch)
        change = await self._adding(scope, *entries.answered(run, claim, via), at_least=claim.until - time.time())
        if self._outcomes:
            change |= await self.outbox.adding(self._outcomes, scope.agent, {"agent": scope.agent, "entry": key})
        if self._deadlines is None or all(answer.pause.kind == "client-tool" for answer in run.answers):
            return change
        (ended,) = await self._store.get([_ended(key)])
        if ended and run.admission.resume.all_cancelled:
            return change
        if ended:
            # A batch leaves the inbox at its first deadline, but a chat can still answer its calls that have longer.
            change |= self._decisions.dropping(pause_key(scope, entries.unanswered_name(claim.batch)))
        return change | await self._ending(scope, key, len(run.answers), ended, "answered", claim.at, claim.by)

    async def under_grant(self, run: Run, grant: Grant, call: Call, work: Work) -> Settled | None:
        """A call that cannot be recorded is not run."""
        facts, details = entries.granted(run, grant, call)
        try:
            await (await self._adding(run.scope, facts, details)).commit(self._store)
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
        if self._deadlines is None:
            return Change()
        ended, copy, own = await self._store.get([_ended(key), f"open:{key}", f"pause:{key}"])
        raw = copy or own
        record = PauseRecord(**records.decode(raw, exact=True)) if raw else None
        if ended or record is None or not record.for_people:
            return Change()
        scope, size = record.scope, len(record.interrupts)
        standing, change = await Ledger(self._store, scope).standing(record.as_batch())
        if claim := standing.claim:  # In a fork, which has the entry, or by a replica that keeps no trail.
            return change | await self._ending(scope, key, size, None, "answered", claim.at, claim.by)
        expired = record.deadline < time.time()
        if not (leaves or expired or standing.closed):
            return Change()
        how: Literal["expired", "closed"] = "expired" if expired else "closed"
        at = int(record.deadline * 1_000_000) if expired else now_micros()
        if self._listeners.audited:
            change |= await self._adding(scope, *entries.unanswered(record, standing, how, at, cause))
        return change | await self._ending(scope, key, size, None, how, at, None)

    async def _adding(self, scope: Scope, facts: Facts, details: list[JsonObject], *, at_least: float = 0) -> Change:
        change = self._decisions.adding(scope, facts, details, at_least=at_least)
        if self._callbacks:
            body = {"agent": scope.agent, "entry": pause_key(scope, facts["batch"])}
            change |= await self.outbox.adding(self._callbacks, scope.agent, body)
        return change

    async def _ending(
        self, scope: Scope, key: str, size: int, seen: bytes | None, how: Ending, at: int, by: str | None
    ) -> Change:
        mark = records.encode({}, MAX_LIFETIME + KEPT_SECONDS)
        change = Change({_ended(key): mark, f"open:{key}": None}, {_ended(key): seen})
        whose = {"agent": scope.agent, "threadId": scope.thread, "batchId": key, "requester": scope.caller}
        for index in range(size):
            item = {"id": inbox_id(key, index), **whose, "ending": how, "decidedBy": by}
            change |= await self._telling("pause.closed", at, item)
        return change

    async def _telling(self, kind: str, at: int, item: JsonObject) -> Change:
        if self._webhooks is None:
            return Change()
        event = {"type": kind, "timestamp": records.timestamp(at), "data": item}
        return await self.outbox.adding(self._webhooks, item["agent"], event)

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


def _ended(key: str) -> str:
    return f"ended:{key}"
