"""The gate: nothing reaches a source until every answer has passed and the batch is claimed.

The order of checks is: seal, record, batch, cancel, deadline, schema, payload.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from agui.interrupts.answers import check_payload
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.refusal import INCOMPLETE, Refusal
from agui.interrupts.resume import MAX_BATCH, Entry, Opened, Plan
from agui.interrupts.seal import Seal
from agui.runtime import outcomes
from agui.runtime.ledger import Ledger, Standing
from agui.runtime.loose_ends import LooseEnds
from agui.runtime.records import CLAIM_OUTLIVES_SEAL, Claim
from agui.runtime.run import Run
from agui.runtime.source import Answer, Settled, Source
from agui.stores.base import StoreError

log = logging.getLogger("agui.runtime")

_FINAL_MESSAGES = {
    "unknown-interrupt": "This interrupt is not known here, or its call is missing or changed in the history.",
    "expired": "The time to answer this interrupt has passed.",
    "stale": "This interrupt is out of date: what it asked about has changed since.",
    "conflict": "This interrupt was already answered differently, or closed.",
}
_WHY_NOT_RUN = {
    "unknown-interrupt": "its interrupt was not recognised",
    "expired": "the time to answer passed",
    "stale": "its interrupt was out of date",
    "conflict": "its interrupt was already closed",
}


@dataclass(slots=True, kw_only=True)
class Verdict:
    results: dict[str, Settled] = field(default_factory=dict)
    """Results that the gate gives itself, by call id."""
    refusals: list[Refusal] = field(default_factory=list)
    reopen: list[Seal] = field(default_factory=list)
    """With refusals: the pauses that can still be answered."""
    answers: list[Answer] = field(default_factory=list)
    claim: Claim | None = None
    fresh: bool = False
    """This run made the claim; otherwise it repeats the answers of the run that did."""


class Gate:
    def __init__(
        self, source: Source, run: Run, calls: HistoryCalls, plan: Plan, before_claim: Callable[[], None]
    ) -> None:
        self._source = source
        self._run = run
        self._plan = plan
        self._before_claim = before_claim
        self._ledger = Ledger(run.store, run.scope)
        self._loose = LooseEnds(source, run, calls, plan, self._ledger)
        self._stale: list[Opened] = []

    async def admit(self, busy: Refusal | None) -> Verdict:
        plan = self._plan
        if not plan.interrupt_ids:
            gaps = await self._loose.gaps(close=True)
            return Verdict(results=gaps.results, refusals=_unanswered(gaps.unanswered) or ([busy] if busy else []))
        if len(plan.interrupt_ids) > MAX_BATCH:
            return Verdict(refusals=[Refusal(INCOMPLETE, f"A resume may have at most {MAX_BATCH:,} entries.")])
        if unknown := [item for item in plan.unopened if not item.cancelled]:
            return await self._close("unknown-interrupt", unknown)
        if not plan.opened:
            return Verdict(refusals=[busy]) if busy else await self._withdraw()
        await self._restore()
        try:
            while (verdict := await self._decide(busy)) is None:
                pass  # Another request changed the records first; judge this one again by them.
            return verdict
        except StoreError as error:
            log.error("the store failed during a resume: %s", error)
            return self._reopen([Refusal("store-unavailable", "The answer could not be recorded. Send it again.")])

    async def _restore(self) -> None:
        for item in self._plan.opened:
            if item.intact or item.edited:
                current = await self._source.restore(item.seal.pause, self._run)
                if current is None or current.version != item.seal.pause.version:
                    self._stale.append(item)
                else:
                    item.seal.pause = current

    async def _decide(self, busy: Refusal | None) -> Verdict | None:
        plan = self._plan
        if plan.batch is None:
            return self._reopen([])
        issued = min(item.seal.pause.issued for item in plan.opened)
        standing = await self._ledger.standing(plan.batch, plan.marks, issued)
        repeat = standing.claim is not None and standing.claim.answers == plan.fingerprint()
        changed = [item for item in plan.opened if not (item.intact or (repeat and item.edited))]
        changed = changed if plan.holds_all else plan.opened
        closed = None if repeat else "conflict" if standing.claim else standing.closed
        if plan.all_cancelled and (changed or closed):
            return self._reopen([busy]) if busy else await self._withdraw()
        if changed:
            return await self._close("unknown-interrupt", changed)
        if closed:
            return await self._close(closed, plan.opened)
        if plan.incomplete():
            return self._reopen([])
        return await (self._repeat(standing.claim, busy) if standing.claim else self._first(standing, issued, busy))

    async def _first(self, standing: Standing, issued: int, busy: Refusal | None) -> Verdict | None:
        plan = self._plan
        expired = [item for item in plan.opened if time.time() > item.seal.pause.deadline]
        for code, lapsed in (("expired", expired), ("stale", self._stale)):
            if resolved := [item for item in lapsed if not item.cancelled]:
                return await self._close(code, resolved)
        if busy:
            return self._reopen([busy])
        deadline = max(item.seal.pause.deadline for item in plan.opened)
        if time.time() > deadline + CLAIM_OUTLIVES_SEAL:
            return await self._withdraw()
        answers = self._answers(self._run.answerer.id, void={item.seal.index for item in (*expired, *self._stale)})
        if refusals := await self._forbidden() or await self._check(answers):
            return self._reopen(refusals)
        gaps = await self._loose.gaps(close=True)
        if gaps.unanswered and not plan.all_cancelled:
            return replace(self._reopen(_unanswered(gaps.unanswered)), results=gaps.results)
        results = gaps.results | await self._loose.unopened()
        self._before_claim()
        claim = await self._ledger.claim(standing, plan, by=self._run.answerer.id, issued=issued, deadline=deadline)
        return Verdict(results=results, answers=answers, claim=claim, fresh=True) if claim else None

    async def _repeat(self, claim: Claim, busy: Refusal | None) -> Verdict:
        # The requester may see what came of answers that an approver gave first.
        refusals = [] if self._run.answerer.id == self._run.caller.id else await self._forbidden()
        if refusals or busy:
            return self._reopen([busy] if busy else refusals)
        gaps = await self._loose.gaps(close=True)
        results = gaps.results | await self._loose.unopened()
        unanswered = [] if self._plan.all_cancelled else _unanswered(gaps.unanswered)
        answers = self._answers(claim.by, void=set())
        if unanswered or self._stale or await self._check(answers):
            results |= await self._loose.sealed(_WHY_NOT_RUN["stale"], "not-run", close=False)
            return Verdict(results=results, refusals=unanswered)
        return Verdict(results=results, answers=answers, claim=claim)

    def _answers(self, by: str, *, void: set[int]) -> list[Answer]:
        return [
            Answer(
                pause=item.seal.pause,
                key=item.seal.key,
                batch=item.seal.batch,
                by=by,
                cancelled=item.cancelled,
                payload=item.payload,
                failed=item.failed,
                void=item.seal.index in void or (item.cancelled and time.time() > item.seal.pause.deadline),
            )
            for item in self._plan.opened
        ]

    async def _forbidden(self) -> list[Refusal]:
        caller, answerer = self._run.caller, self._run.answerer
        for item in self._plan.opened:
            # Whoever asked may always withdraw, or the thread would be stuck until an approver came.
            withdraws = item.cancelled and answerer.id == caller.id
            if not withdraws and not await self._source.permits(item.seal.pause, caller, answerer):
                return [_about(item, Refusal("not-approver", "You may not answer this; it needs an approver."))]
        return []

    async def _check(self, answers: list[Answer]) -> list[Refusal]:
        refusals = []
        for item, answer in zip(self._plan.opened, answers, strict=True):
            if answer.cancelled:
                continue
            try:
                if not answer.failed:
                    check_payload(answer.pause, answer.payload)
                answer.checked = await self._source.check(answer, self._run)
            except Refusal as refusal:
                refusals.append(_about(item, refusal))
        return refusals

    def _reopen(self, refusals: list[Refusal]) -> Verdict:
        if incomplete := self._plan.incomplete():
            return Verdict(refusals=[incomplete])
        return Verdict(refusals=refusals, reopen=[item.seal for item in self._plan.opened])

    async def _withdraw(self) -> Verdict:
        """Accept cancels that no claim can be made for. The calls get their results, and no tool code is entered."""
        results = await self._loose.sealed(outcomes.CANCELLED, "cancelled", close=True)
        return Verdict(results=(await self._loose.gaps(close=True)).results | await self._loose.unopened() | results)

    async def _close(self, code: str, items: Sequence[Entry]) -> Verdict:
        refusals = [_about(item, Refusal(code, _FINAL_MESSAGES[code])) for item in items]
        if self._run.dialect.keeps_refused_pauses:
            return Verdict(refusals=refusals)
        try:
            # A conflict leaves the other answer's work alone, including any pause that it has led to.
            results = await self._loose.sealed(_WHY_NOT_RUN[code], "not-run", close=code != "conflict")
        except StoreError:
            results = dict.fromkeys(self._plan.marks, outcomes.UNCHECKED)
        results |= await self._loose.unopened() | (await self._loose.gaps(close=False)).results
        return Verdict(results=results, refusals=refusals)


def _about(item: Entry, refusal: Refusal) -> Refusal:
    refusal.interrupt_id = item.interrupt_id
    return refusal


def _unanswered(found: bool) -> list[Refusal]:
    message = "A call was still waiting for approval. It has now been closed; send the request again."
    return [Refusal("unanswered-interrupt", message)] if found else []
