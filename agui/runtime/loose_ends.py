"""Results for calls that will get none from the source: refused, withdrawn, or left unanswered."""

import time
from dataclasses import dataclass, field, replace

from agui.interrupts.calls import HistoryCalls, read_stand_in
from agui.interrupts.resume import MAX_BATCH, Plan, mark_of
from agui.runtime import outcomes
from agui.runtime.ledger import Inquiry, Ledger, said
from agui.runtime.records import CLAIM_OUTLIVES_SEAL
from agui.runtime.run import Run
from agui.runtime.source import Settled, Source, Status
from agui.stores.base import StoreError


@dataclass(slots=True)
class Gaps:
    """The calls that no entry covers and that have no real result in the history."""

    results: dict[str, Settled] = field(default_factory=dict)
    unanswered: bool = False
    """Some of them waited for an approval and have no record."""


class LooseEnds:
    def __init__(self, source: Source, run: Run, calls: HistoryCalls, plan: Plan, ledger: Ledger) -> None:
        self._source = source
        self._run = run
        self._calls = calls
        self._plan = plan
        self._ledger = ledger

    async def sealed(self, why: str, status: Status, *, close: bool) -> dict[str, Settled]:
        """Results for the calls of the opened seals. Raises `StoreError`."""
        inquiries: dict[str, Inquiry] = {}
        for item in self._plan.opened:
            pause = item.seal.pause
            waiting = {item.seal.key: outcomes.stopped(pause, why, status)}
            if pause.root:
                waiting[pause.root.id] = outcomes.subagent_stopped(why)
            if item.seal.shared:
                waiting |= {call.id: outcomes.stopped(None, why, status) for call in self._plan.held}
            # Past this time a claim would have been forgotten, so "not run" could be untrue.
            forgotten = time.time() > pause.deadline + CLAIM_OUTLIVES_SEAL
            for key, result in waiting.items():
                if forgotten and self._has_real_result(key):
                    continue
                inquiries[key] = Inquiry(
                    key=key,
                    otherwise=outcomes.no_record(why) if forgotten else result,
                    close="conflict" if close else None,
                    batch=item.seal.batch,
                    issued=pause.issued,
                    marks=self._plan.marks[key],
                )
        asked = list(inquiries.values())
        return said(asked, await self._ledger.recorded(asked))

    async def unopened(self) -> dict[str, Settled]:
        """Results for the calls that unopened tokens name. Only a cancel closes one: a bad token revokes nothing."""
        covered, inquiries = set(self._plan.marks), {}
        for item in self._plan.unopened:
            if item.call is None or item.call.id in covered:
                continue
            inquiry = inquiries[item.call.id] = Inquiry(key=item.call.id, marks=[mark_of(item.call)])
            if self._has_real_result(item.call.id):
                continue
            if item.cancelled:
                inquiry.otherwise, inquiry.close = outcomes.no_record(outcomes.CANCELLED, "cancelled"), "conflict"
            else:
                inquiry.otherwise = outcomes.no_record("its interrupt was not recognised")
        asked = list(inquiries.values())
        return said(asked, await self._recorded_if_possible(asked))

    async def gaps(self, *, close: bool) -> Gaps:
        """Look up every other open call, since its reply may have been lost after it ran."""
        plan, calls = self._plan, self._calls
        covered = {*plan.marks, *(call.id for call in plan.pending)}
        if plan.interrupt_ids:
            covered.update(calls.owners)  # A paused subagent may hold calls that only its own seal knows of.
        covered.update(item.call.id for item in plan.unopened if item.call)
        inquiries: list[Inquiry] = []
        for call in reversed(calls.by_id.values()):
            if call.id in covered or len(inquiries) == MAX_BATCH:
                continue
            result = calls.results.get(call.id)
            stand_in = read_stand_in(result) if result is not None else None
            if result is not None and stand_in is None:
                continue
            inquiry = Inquiry(key=call.id, close="conflict" if close else None, marks=[mark_of(call)])
            # Without a record, a stand-in cannot be told from a real result, except by TanStack's mark.
            if self._source.needs_approval(call.name, self._run) and (
                stand_in is None or "pendingExecution" in stand_in
            ):
                inquiry.otherwise = outcomes.no_record("its approval was never answered")
            inquiries.append(inquiry)
        inquiries.reverse()
        found = await self._recorded_if_possible(inquiries)
        results = said(inquiries, self._with_inner_results(found))
        return Gaps(
            {
                key: result
                for key, result in results.items()
                if calls.results.get(key, {}).get("content") != result.content
            },
            any(key not in found for key in results),
        )

    def _with_inner_results(self, found: dict[str, Settled]) -> dict[str, Settled]:
        """The root's model sees no subagent's calls, so it is told of them where a subagent broke off."""
        inner = [
            f"{self._calls.by_id[key].name}: {item.content}" for key, item in found.items() if key in self._calls.owners
        ]
        if not inner:
            return found
        told = replace(
            outcomes.UNKNOWN, content="\n".join([str(outcomes.UNKNOWN.content), "Subagents' calls gave:", *inner])
        )
        return {
            key: told if item.content == outcomes.UNKNOWN.content and key not in self._calls.owners else item
            for key, item in found.items()
        }

    async def _recorded_if_possible(self, inquiries: list[Inquiry]) -> dict[str, Settled]:
        try:
            return await self._ledger.recorded(inquiries)
        except StoreError:
            for inquiry in inquiries:
                inquiry.otherwise = inquiry.otherwise and outcomes.UNCHECKED
            return {}

    def _has_real_result(self, call_id: str) -> bool:
        result = self._calls.results.get(call_id)
        return result is not None and read_stand_in(result) is None
