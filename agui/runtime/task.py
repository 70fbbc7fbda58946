"""A run as a task: gate, source, and exactly one ending, whatever goes wrong."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agui.dialects.standard import Dialect, Event
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.refusal import Refusal
from agui.interrupts.resume import Plan
from agui.interrupts.seal import Seal, Sealer
from agui.runtime import outcomes
from agui.runtime.claimed import ClaimedWork
from agui.runtime.gate import Gate, Verdict
from agui.runtime.guard import Guard, Sink, result_event
from agui.runtime.observer import Observer, Report
from agui.runtime.run import Run
from agui.runtime.sealing import plan_seals, seal_interrupts
from agui.runtime.source import Caller, Ending, NotStarted, RunFailure, Source
from agui.runtime.telemetry import Operation
from agui.runtime.terminal import finished, terminal_events
from agui.stores.base import Store

log = logging.getLogger("agui.runtime")


class RunTask:
    def __init__(
        self,
        source: Source,
        request: dict[str, Any],
        *,
        caller: Caller,
        answerer: Caller,
        headers: Mapping[str, str],
        dialect: Dialect,
        sink: Sink,
        store: Store,
        sealer: Sealer,
        snapshots: bool,
        observers: Sequence[Observer],
        refusal: Refusal | None,
    ) -> None:
        request = {**request, "messages": dialect.read(request["messages"])}
        self._guard = Guard(request["messages"], request.get("state"), dialect, sink, snapshots)
        self.run = Run(
            agent=source.name,
            request=request,
            caller=caller,
            answerer=answerer,
            headers=headers,
            dialect=dialect,
            store=store,
            guard=self._guard,
            finish_reply=self._finish_reply,
        )
        self._source = source
        self._sealer = sealer
        self._observers = observers
        self._busy = refusal
        self._stop: Report | None = None
        self._interruptible = False
        self._interrupted = False
        self._give_up_at: float | None = None
        self._waiting: asyncio.Timeout | None = None
        self._calls = HistoryCalls(request["messages"])
        self._plan = Plan(request["resume"], self._calls, sealer, self.run.scope)
        self.replied: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done once the sink has had its last call."""
        self.done: asyncio.Task[Report] = asyncio.create_task(self._main())
        """Done once all the work is over, claimed tools included."""

    async def wait(self) -> Report:
        return await asyncio.shield(self.done)

    def cancel(self) -> None:
        self._request_stop(Report(outcome="cancelled"), patience=0)

    def stop(self, code: str, message: str, *, patience: float | None = None) -> None:
        """End with this error, after waiting up to `patience` seconds for the results of claimed tools."""
        self._request_stop(Report(outcome="error", code=code, message=message), patience)

    def disconnect(self) -> None:
        self._guard.sink = None
        if not self.run.replied_early:
            self.cancel()

    def _request_stop(self, report: Report, patience: float | None) -> None:
        self._stop = self._stop or report
        if patience is not None:
            self._give_up_at = min(self._give_up_at or float("inf"), asyncio.get_running_loop().time() + patience)
            if self._waiting is not None and not self._waiting.expired():
                self._waiting.reschedule(self._give_up_at)
        self._interrupt_if_due()

    def _interrupt_if_due(self) -> None:
        stranding = self.run.claimed is not None and self.run.claimed.unstarted
        if self._stop and self._interruptible and not self._interrupted and not stranding:
            self._interrupted = True
            self.done.cancel()

    async def _allow_interrupts(self) -> None:
        self._interruptible = True
        self._interrupt_if_due()
        if self._interrupted:
            await asyncio.sleep(0)  # Now, not at some later await, which might be the claim.

    def _defer_interrupts(self) -> None:
        self._interruptible = False

    async def _main(self) -> Report:
        run, shared = self.run, self._plan.shared
        attributes = {
            "gen_ai.agent.name": run.agent,
            "gen_ai.conversation.id": run.thread_id,
            "agui.run.id": run.run_id,
        }
        try:
            with Operation("invoke_agent", run.agent, attributes, follows=shared.get("trace")) as operation:
                operation.run_began()
                report = await self._conclude(operation)
                operation.run_ended(report.outcome, report.code)
        finally:
            self._guard.closed = True
            self._mark_replied()
        while run.claimed and (jobs := [job for job in run.claimed.jobs if not job.done()]):
            await asyncio.wait(jobs)
        return report

    async def _conclude(self, operation: Operation) -> Report:
        try:
            try:
                report = await self._proceed(operation)
            finally:
                self._interruptible = False
                if self._interrupted:
                    await asyncio.sleep(0)  # Take delivery of a cancellation that is on its way.
        except asyncio.CancelledError:
            if not self._interrupted and self.done.cancelling():
                raise
            # Unless it is ours, it leaked out of something that the source awaited.
            report = self._stop or _report_of(RuntimeError("the source raised CancelledError"))
        except Exception as error:
            report = _report_of(error)
        if self._interrupted and self._stop:
            self.done.uncancel()
            report = self._stop
        broken = report.outcome in ("error", "cancelled")
        if broken and self.run.claimed:
            await self._wait_for_claimed(self.run.claimed)
        events = self._guard.close()
        if broken:
            events += self._missing_results()
        for event in events:
            self._guard.fold.apply(event)
        await self._notify(lambda observer: observer.ending(self.run, report))
        await self._guard.deliver(events + terminal_events(self.run, self._guard, report), last=True)
        return report

    async def _proceed(self, operation: Operation) -> Report:
        run, plan = self.run, self._plan
        if plan.opened:
            run.parent_run_id = plan.opened[0].seal.run_id
        started: Event = {
            "type": "RUN_STARTED",
            "threadId": run.thread_id,
            "runId": run.run_id,
            "protocolVersion": "1.0",
        }
        await run.emit([started | ({"parentRunId": run.parent_run_id} if run.parent_run_id else {})])
        if not run.state and "state" in plan.shared:
            run.state = plan.shared["state"]
            await run.emit([{"type": "STATE_SNAPSHOT", "snapshot": run.state}])

        await self._allow_interrupts()
        gate = Gate(self._source, run, self._calls, plan, before_claim=self._defer_interrupts)
        verdict = await gate.admit(self._busy)
        if verdict.claim:
            run.claimed = ClaimedWork(
                run.store, verdict.claim, list(plan.marks), fresh=verdict.fresh, on_started=self._interrupt_if_due
            )
        await self._allow_interrupts()
        await self._carry_out(verdict)
        if verdict.refusals:
            return self._refused(verdict.refusals, () if run.dialect.keeps_refused_pauses else verdict.reopen)
        run.answers, run.carry, run.pending = verdict.answers, plan.shared.get("carry"), plan.pending
        run.held = plan.held if verdict.claim else ()
        await self._notify(lambda observer: observer.started(run))
        try:
            return self._ended(await self._source.run(run), operation)
        except NotStarted as failure:
            if not run.answers:
                raise
            # Every client has been told that its answers were taken, so each needs the pauses again.
            return self._refused([Refusal(failure.code, str(failure))], [item.seal for item in plan.opened])

    async def _carry_out(self, verdict: Verdict) -> None:
        """Tell the client what the gate decided, and clear its history of results that it made up."""
        run, calls = self.run, self._calls
        if self._plan.interrupt_ids and not verdict.refusals:
            await run.emit(run.dialect.accepted(self._plan.interrupt_ids))
        results = {key: result for key, result in verdict.results.items() if key in calls.by_id}
        reopened = verdict.reopen and not run.dialect.keeps_refused_pauses
        replaced = calls.results.keys() & {*results, *(self._plan.marks if verdict.claim or reopened else ())}
        if replaced:
            await self._guard.restate([item for item in run.messages if item.get("toolCallId") not in replaced])
        if results:
            await run.emit([result_event(key, result) for key, result in results.items()])
        if replaced or results:
            run.recovered = results
            run.messages = run.transcript()

    def _refused(self, refusals: list[Refusal], reopen: Sequence[Seal]) -> Report:
        first, interrupts = refusals[0], seal_interrupts(self.run, reopen, self._sealer, refusals) if reopen else []
        return Report(outcome="refused", code=first.code, message=str(first), refusals=refusals, interrupts=interrupts)

    def _ended(self, ending: Ending, operation: Operation) -> Report:
        if ending.cancelled:
            return Report(outcome="cancelled")
        if ending.pauses:
            seals = plan_seals(self.run, ending, self._plan, operation.reference())
            return Report(outcome="interrupt", interrupts=seal_interrupts(self.run, seals, self._sealer))
        pending = [call.id for call in ending.pending]
        return Report(outcome="success", pending=pending, result=ending.result, metadata=ending.metadata)

    async def _wait_for_claimed(self, claimed: ClaimedWork) -> None:
        for key in list(claimed.unstarted):
            claimed.start(key, claimed.abandon(key))
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._give_up_at) as self._waiting:
                if claimed.outcomes:
                    await asyncio.wait(claimed.outcomes.values())
        self._waiting = None

    def _missing_results(self) -> list[Event]:
        """Results for a run that broke off, so that the next message does not find calls that seem to wait."""
        calls = HistoryCalls(self.run.transcript())
        known = self.run.claimed.results() if self.run.claimed else {}
        return [
            result_event(call.id, known.get(call.id) or self.run.broken_off(call.id), calls.owners.get(call.id))
            for call in calls.unanswered()
            # A claimed call that is still at work stays open: the next request finds its record.
            if call.id in known or call.id not in self._calls.by_id
        ]

    async def _finish_reply(self) -> None:
        run = self.run
        if run.replied_early or self._guard.closed or self._stop:
            return
        run.replied_early = True
        calls = HistoryCalls(run.transcript())
        results = [
            result_event(call.id, outcomes.IN_BACKGROUND, calls.owners.get(call.id)) for call in calls.unanswered()
        ]
        events = [*self._guard.order.closing_events(), *results, finished(run, {"type": "success"})]
        try:
            await self._guard.deliver(events, last=True)
        finally:
            self._mark_replied()

    def _mark_replied(self) -> None:
        if not self.replied.done():
            self.replied.set_result(None)

    async def _notify(self, tell: Callable[[Observer], Coroutine[Any, Any, None]]) -> None:
        for observer in self._observers:
            try:
                await tell(observer)
            except Exception:
                log.exception("an observer of the run failed")


def _report_of(error: Exception) -> Report:
    if isinstance(error, RunFailure):
        return Report(outcome="error", code=error.code, message=str(error))
    log.error("the run failed", exc_info=error)
    return Report(outcome="error", code="internal-error", message="The agent failed. The server's log has the cause.")
