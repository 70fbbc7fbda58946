"""A run as a task: the gate, the source, and exactly one ending, whatever goes wrong."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress

from agui._replace import replace
from agui.dialects import STANDARD
from agui.dialects.wire import Wire
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.refusal import NotStarted, Refusal
from agui.interrupts.resume import Batch, Resume
from agui.interrupts.seal import Scope, Sealer
from agui.ledger.ledger import Ledger
from agui.ledger.outcomes import result_event
from agui.ledger.rules import Standing
from agui.ledger.states import Calls
from agui.protocol.wire import Event, RunInput
from agui.runtime import ending
from agui.runtime.ending import Report
from agui.runtime.gate import Counted, Gate, Refused
from agui.runtime.guard import Guard
from agui.runtime.journal import Journal
from agui.runtime.run import Admission, Caller, Run
from agui.runtime.showing import Showing
from agui.runtime.source import HasSource, Source
from agui.runtime.telemetry import Operation
from agui.stores.base import Store, StoreError

_TIME_FOR_LAST_EVENTS = 0.5


class Runner:
    """Starts runs, and stops them all."""

    def __init__(self, keys: Sequence[str], store: Store, *, snapshots: bool = True) -> None:
        self.sealer = Sealer(keys)
        self.store = store
        self.snapshots = snapshots
        self.active: set[RunTask] = set()

    def start(
        self,
        agent: HasSource,
        request: RunInput,
        journal: Journal,
        *,
        caller: Caller,
        wire: Wire = STANDARD,
        headers: Mapping[str, str] | None = None,
        answerer: Caller | None = None,
        busy: Refusal | None = None,
    ) -> "RunTask":
        """Run a request from `read_input` as `caller`. While `busy`, a resume gets its pauses back instead."""
        task = RunTask(self, agent._source(), request, journal, caller, answerer or caller, wire, headers or {}, busy)
        self.active.add(task)
        task.done.add_done_callback(lambda _: self.active.discard(task))
        return task

    async def shutdown(self, grace: float) -> None:
        """Give every stream its terminal event, and claimed tools up to `grace` seconds to finish."""
        patience = max(grace - _TIME_FOR_LAST_EVENTS, 0)
        for task in self.active:
            task.stop("shutting-down", "The server is shutting down.", patience=patience)
        if self.active:
            await asyncio.wait([task.done for task in self.active], timeout=grace)


class RunTask:
    def __init__(
        self,
        runner: Runner,
        source: Source,
        request: RunInput,
        journal: Journal,
        caller: Caller,
        answerer: Caller,
        wire: Wire,
        headers: Mapping[str, str],
        busy: Refusal | None,
    ) -> None:
        messages, scope = wire.read(request["messages"]), Scope(source.name, caller.id, request["threadId"])
        guard = Guard(messages, request.get("state"), wire, journal.events, runner.snapshots)
        resume = Resume.read(request["resume"], HistoryCalls(messages), runner.sealer, scope)
        own = weakref.ref(self)  # So that a history is freed as its run ends, and not at some later collection.

        def on_free() -> None:
            if task := own():
                task._set_deadline()

        async def finish_reply() -> None:
            if task := own():
                await task._finish_reply()

        self.run = Run(
            agent=source.name,
            request={**request, "messages": messages},
            caller=caller,
            answerer=answerer,
            headers=headers,
            wire=wire,
            store=runner.store,
            admission=Admission(resume=resume, messages=messages),
            calls=Calls(runner.store, on_free),
            guard=guard,
            emit=guard.send,
            finish_reply=finish_reply,
            grant_keeper=journal.under_grant,
            decisions_kept_for=journal.keeps_decisions_for,
        )
        """With the gate's admission, once there is one."""
        self._source = source.within(caller, self.run.resources)
        self._journal = journal
        self._sealer = runner.sealer
        self._stop: Report | None = None
        self._give_up_at: float | None = None
        self._working: asyncio.Timeout | None = None
        self._winding_up: asyncio.Timeout | None = None
        loop = asyncio.get_running_loop()
        self.admitted: asyncio.Future[Report | None] = loop.create_future()
        """None once the gate has let the run through; otherwise how it ended before that."""
        self.ended: asyncio.Future[Report] = loop.create_future()
        self.replied: asyncio.Future[None] = loop.create_future()
        """Done once the client has been sent its last event."""
        self.done: asyncio.Task[Report] = asyncio.create_task(self._main(busy))
        """Done once all the work is over, claimed tools included."""

    async def wait(self) -> Report:
        return await asyncio.shield(self.done)

    def cancel(self) -> None:
        self._request_stop(Report(outcome="cancelled"), patience=0)

    def stop(self, code: str, message: str, *, patience: float | None = None) -> None:
        """End with this error, after waiting up to `patience` seconds for the results of claimed tools."""
        self._request_stop(Report(outcome="error", code=code, message=message), patience)

    def disconnect(self) -> None:
        self.run.guard.sink = None
        if not self.run.guard.replied_early:
            self.cancel()

    def _request_stop(self, report: Report, patience: float | None) -> None:
        self._stop = self._stop or report
        if patience is not None:
            self._give_up_at = min(self._give_up_at or float("inf"), asyncio.get_running_loop().time() + patience)
        self._set_deadline()

    def _set_deadline(self) -> None:
        """A stop takes effect at once, except that an accepted answer is started first."""
        if self._stop is None:
            return
        if self._working is not None and not self._working.expired():
            self._working.reschedule(None if self.run.calls.bound else 0)
        if self._winding_up is not None and not self._winding_up.expired():
            self._winding_up.reschedule(self._give_up_at)

    async def _main(self, busy: Refusal | None) -> Report:
        try:
            return await self._run_and_wait(busy)
        finally:
            await self.run.resources.close()

    async def _run_and_wait(self, busy: Refusal | None) -> Report:
        run = self.run
        attributes = {
            "gen_ai.agent.name": run.agent,
            "gen_ai.conversation.id": run.thread_id,
            "agui.run.id": run.run_id,
        }
        follows = run.admission.resume.shared.get("trace")
        try:
            with Operation("invoke_agent", run.agent, attributes, follows=follows, headers=run.headers) as operation:
                operation.run_began()
                report = await self._unless_stopped(busy, operation)
                await self._end(report)
                operation.run_ended(report.outcome, report.code)
        finally:
            run.guard.closed = True
            self._mark_replied()
        while jobs := [job for job in run.calls.jobs if not job.done()]:
            await asyncio.wait(jobs)
        return report

    async def _unless_stopped(self, busy: Refusal | None, operation: Operation) -> Report:
        working = asyncio.timeout(None)
        try:
            await self._announce()
            async with working as self._working:
                self._set_deadline()
                report = await self._shown(await self._work(busy, operation))
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and self.done.cancelling() and not working.expired():
                raise
            # Unless it is our stop, a `CancelledError` here has leaked out of what the source awaited.
            report = self._stop if self._stop and working.expired() else ending.failed(error)
        finally:
            self._working = None
        return self._stop if self._stop and working.expired() else report

    async def _announce(self) -> None:
        run = self.run
        started: Event = {
            "type": "RUN_STARTED",
            "threadId": run.thread_id,
            "runId": run.run_id,
            "protocolVersion": "1.0",
        }
        if run.parent_run_id:
            started["parentRunId"] = run.parent_run_id
        await run.emit([started])
        if run.state is not run.request.get("state"):
            await run.emit([{"type": "STATE_SNAPSHOT", "snapshot": run.state}])

    async def _work(self, busy: Refusal | None, operation: Operation) -> Report:
        run, start = await Gate(self._source, self.run, self._journal).admit(busy)
        self.run = run
        if isinstance(start, Refused):
            await self._show_admission()
            return ending.refused(run, start.refusals, self._sealer, ask_again=start.ask_again)
        if not isinstance(start, Counted):
            self.admitted.set_result(None)
        if interrupt_ids := run.admission.resume.interrupt_ids:
            await run.emit(run.wire.accepted(interrupt_ids))
        await self._show_admission()
        if isinstance(start, Counted):
            return ending.counted(run, start.waiting, self._sealer)
        try:
            outcome = await self._journal.catch_up(run) or await start()
        except NotStarted as failure:
            if not run.answers or await run.calls.had_effect():
                raise
            # Every client has been told that its answers were taken, so each needs the pauses again.
            return ending.refused(run, [failure.as_refusal()], self._sealer, ask_again=True)
        return ending.ended(run, outcome, self._sealer, operation.reference())

    async def _shown(self, report: Report) -> Report:
        """With its approvals as the requester is to see them."""
        run, standing = self.run, Standing()
        if not report.interrupts:
            return report
        seals = report.seals or [answer.seal for answer in run.admission.resume.answers]
        # Only a batch that is raised again can have votes. If they cannot be read, its seals say that none was shown.
        if seals[0].pause.batch and not run.calls.fresh and report.code != "store-unavailable":
            with suppress(StoreError):
                standing, _ = await Ledger(run.store, run.scope).standing(Batch.of(seals))
        showing = Showing(self._source, standing, run.caller, run.caller)
        return replace(report, interrupts=await showing.sealed(report.interrupts, seals, self._sealer, run.scope))

    async def _show_admission(self) -> None:
        """Clear the client's history of results that it made up, and send it those that the gate gave, with edits."""
        run, results = self.run, self.run.admission.results
        if run.admission.edits or len(run.messages) < len(run.request["messages"]) + len(results):
            await run.guard.restate([item for item in run.messages if item.get("toolCallId") not in results])
        if results:
            await run.emit([result_event(key, result) for key, result in results.items()])

    async def _end(self, report: Report) -> None:
        run, broken = self.run, report.outcome in ("error", "cancelled")
        if broken and (outcomes := run.calls.wind_up()):
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._give_up_at) as self._winding_up:
                    await asyncio.wait(outcomes)
            self._winding_up = None
        events = run.guard.close() + (run.cut_off() if broken else [])
        for event in events:
            run.guard.fold.apply(event)
        if not self.admitted.done():
            self.admitted.set_result(report)
        self.ended.set_result(report)
        await self._journal.end(run, report, run.guard.last(events + ending.terminal_events(run, report)))

    async def _finish_reply(self) -> None:
        run, guard, report = self.run, self.run.guard, Report(outcome="success")
        if guard.replied_early or guard.closed or self._stop:
            return
        guard.replied_early = True
        history, inbox = HistoryCalls(run.transcript()), self._journal.keeps_pauses
        results = [
            result_event(call.id, run.calls.if_replied(call.id, inbox=inbox), history.owners.get(call.id))
            for call in history.unanswered()
        ]
        events = guard.last([*guard.order.closing_events(), *results, *ending.terminal_events(run, report)])
        try:
            await self._journal.end(run, report, events)
        finally:
            self._mark_replied()

    def _mark_replied(self) -> None:
        if not self.replied.done():
            self.replied.set_result(None)
