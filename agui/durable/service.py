"""Durable mode in one process: it starts runs, joins and cancels them, and tells the application of pauses."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from agui.durable.heartbeat import Heartbeat
from agui.durable.live import Launch, LiveRun
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError, Policy
from agui.durable.replay import Replay, Write
from agui.durable.runs import RunRecord, run_key
from agui.durable.stored import Stored
from agui.runtime.observer import Observer, Report
from agui.runtime.run import Run
from agui.runtime.runner import Runner
from agui.runtime.source import Source

OnPause = Callable[[dict[str, Any]], object]

CALLBACK_SECONDS = 60.0

log = logging.getLogger("agui.durable")


class Durable(Observer):
    def __init__(
        self, runner: Runner, policy: Policy, *, snapshots: bool = True, on_pause: OnPause | None = None
    ) -> None:
        self.stored = Stored(runner.store, runner.sealer, policy)
        self.snapshots = snapshots
        self._on_pause = on_pause
        self._heartbeat = Heartbeat(runner.store)
        self._live: dict[Run, LiveRun] = {}
        self._chores: set[asyncio.Task[None]] = set()
        runner.observers.append(self)

    def start(self, record: RunRecord, source: Source, launch: Launch, write: Write | None) -> LiveRun:
        """Start a run that this process has just registered. If `launch` raises, the run id is free again."""
        try:
            live = LiveRun(self, record, source, launch, write)
        except Exception:
            self._in_background(self.stored.runs.release(record), "a run that never started could not be forgotten")
            raise
        self._live[live.task.run] = live
        self._heartbeat.add(record.key, live)
        self._in_background(self._see_through(live), "a run could not be stored")
        return live

    async def _see_through(self, live: LiveRun) -> None:
        try:
            await live.finish()
        finally:
            del self._live[live.task.run]
            if self._heartbeat.runs.get(live.record.key) is live:  # A refused run's id may have been taken again.
                del self._heartbeat.runs[live.record.key]

    async def ending(self, run: Run, report: Report) -> None:
        if live := self._live.get(run):
            await live.ending(report)

    async def join(self, agent: str, caller: str, run_id: str, *, after: int) -> Replay:
        """A reader of the run's events past the id `after`. It never runs anything."""
        record, _ = await self._status(agent, caller, run_id)
        replay = Replay(self.stored.store, self.stored.runs, self.stored.policy, record, after)
        await replay.check()
        return replay

    async def cancel(self, agent: str, caller: str, run_id: str) -> bool:
        """Stop a run, wherever it is. False if it had already ended."""
        record, alive = await self._status(agent, caller, run_id)
        if not alive or record.events is not None:
            return False
        if here := self._heartbeat.runs.get(record.key):
            here.tend(stop=True, watched=False)
        else:
            await self.stored.runs.ask_to_stop(record.key)
        return True

    async def _status(self, agent: str, caller: str, run_id: str) -> tuple[RunRecord, bool]:
        record, alive = await self.stored.runs.status(run_key(agent, caller, run_id))
        if record is None:
            raise DurableError("unknown-run", "No run with this id is stored for this caller.")
        return record, alive

    def announce(self, pause: PauseRecord) -> None:
        if self._on_pause:
            for index in range(len(pause.interrupts)):
                self._in_background(call_back(self._on_pause, pause.item(index)), "on_pause failed")

    def _in_background(self, work: Coroutine[Any, Any, Any], complaint: str) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._chores.discard(task)
            if not task.cancelled() and task.exception():
                log.error(complaint, exc_info=task.exception())

        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(ended)

    async def close(self, patience: float) -> None:
        """After the runs have been stopped, give their last writes and callbacks a moment."""
        chores = [task for task in self._chores if task.get_loop() is asyncio.get_running_loop()]
        if chores:
            for late in (await asyncio.wait(chores, timeout=patience))[1]:
                late.cancel()
        self._heartbeat.close()


async def call_back(function: Callable[[Any], object], argument: object) -> object:
    """Call an application's function, on a thread unless it is async."""
    async with asyncio.timeout(CALLBACK_SECONDS):
        if inspect.iscoroutinefunction(function):
            return await function(argument)
        result = await asyncio.to_thread(function, argument)
        return await result if inspect.isawaitable(result) else result
