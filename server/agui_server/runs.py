"""Starts a worker's runs within its caps, and stops them when the process is told to exit."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from contextvars import Context
from typing import cast

from agui.dialects import choose_wire
from agui.dialects.wire import Wire
from agui.interrupts.refusal import Refusal
from agui.interrupts.seal import Scope
from agui.protocol.codes import RefusalCode
from agui.protocol.wire import RunInput
from agui.runtime.ending import Report
from agui.runtime.journal import Journal
from agui.runtime.run import ANONYMOUS, Caller
from agui.runtime.source import Source
from agui.runtime.task import Runner, RunTask
from agui_server.errors import HttpError
from agui_server.logs import log_event, logger
from agui_server.replies import RETRY_SOON
from agui_server.settings import Settings
from agui_server.streaming import EventStream

DEFAULT_RUNS_PER_CALLER = 1000


class RunFeed:
    """A run as the feed of a stream."""

    __slots__ = ("disconnect", "done", "replied", "task")

    def __init__(self, task: RunTask, disconnect: Callable[[], None]) -> None:
        self.task = task
        self.disconnect = disconnect
        self.replied = task.replied
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Unlike the task, also done when the grace period of a shutdown is over."""

    def let_go(self) -> None:
        if not self.done.done():
            self.done.set_result(None)


class ReplayFeed:
    """The replay of a run as the feed of a stream."""

    __slots__ = ("done", "replied")

    def __init__(self, playing: asyncio.Task[None]) -> None:
        self.replied = self.done = playing

    def disconnect(self) -> None:
        self.done.cancel()


class Runs:
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runner = runner
        self._settings = settings
        self._feeds: set[RunFeed] = set()
        self._by_caller: Counter[str] = Counter()
        self._replays: set[asyncio.Task[None]] = set()
        self._replays_by_caller: Counter[str] = Counter()
        self._exit_watch: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    def start(
        self,
        source: Source,
        request: RunInput,
        journal: Journal,
        *,
        caller: Caller,
        headers: Mapping[str, str],
        answerer: Caller | None = None,
        wire: Wire | None = None,
        busy: Refusal | None = None,
        disconnect: Callable[[], None] | None = None,
    ) -> RunFeed:
        """Raises `HttpError` when there is no room, except for a resume, which gets its pauses back instead."""
        self._watch_for_exit()
        no_room = self._why_no_room(caller, len(self._feeds), self._by_caller[caller.id])
        if no_room and not request["resume"]:
            raise no_room
        task = self.runner.start(
            source,
            request,
            journal,
            caller=caller,
            answerer=answerer,
            wire=wire or choose_wire(self._settings.dialect, headers, request),
            headers=headers,
            # After an HTTP error on a resume, clients drop the prompt but still count the pause as open.
            busy=Refusal(cast(RefusalCode, no_room.code), str(no_room)) if no_room else busy,
        )
        feed = RunFeed(task, disconnect or task.disconnect)
        _log(task)
        self._feeds.add(feed)
        self._by_caller[caller.id] += 1
        task.done.add_done_callback(lambda _: self._release(feed, caller.id))
        return feed

    def cancel(self, scope: Scope, run_id: str | None) -> bool:
        """Stop a thread's run, or all that are still replying. False if this process has none."""
        tasks = [feed.task for feed in self._feeds if feed.task.run.scope == scope and not feed.replied.done()]
        tasks = [task for task in tasks if run_id in (None, task.run.run_id)]
        for task in tasks:
            task.cancel()
        return bool(tasks)

    def replay(self, caller: Caller, play: Callable[[], Coroutine[None, None, None]]) -> ReplayFeed:
        """Replays have the same caps as runs, but a count of their own, so that every run can be rejoined."""
        self._watch_for_exit()
        if no_room := self._why_no_room(caller, len(self._replays), self._replays_by_caller[caller.id]):
            raise no_room
        playing = asyncio.create_task(play())
        self._replays.add(playing)
        self._replays_by_caller[caller.id] += 1
        playing.add_done_callback(lambda _: self._release_replay(playing, caller.id))
        return ReplayFeed(playing)

    def _release_replay(self, playing: asyncio.Task[None], caller_id: str) -> None:
        if not playing.cancelled() and playing.exception():
            logger.error("a replay failed", exc_info=playing.exception())
        self._replays.remove(playing)
        _count_down(self._replays_by_caller, caller_id)

    def _why_no_room(self, caller: Caller, in_all: int, of_caller: int) -> HttpError | None:
        settings = self._settings
        if self._stopping:
            return HttpError(503, "shutting-down", "The server is shutting down; try again", headers=RETRY_SOON)
        if in_all >= settings.max_runs:
            return _over_capacity(f"The server is at its limit of {settings.max_runs} runs at once")
        # On an open server, everyone is the same anonymous caller.
        cap = settings.max_runs_per_caller or (settings.max_runs if caller is ANONYMOUS else DEFAULT_RUNS_PER_CALLER)
        if of_caller >= cap:
            return _over_capacity(f"This caller is at its limit of {cap} runs at once")
        return None

    def _release(self, feed: RunFeed, caller_id: str) -> None:
        feed.let_go()
        self._feeds.remove(feed)
        _count_down(self._by_caller, caller_id)

    def _watch_for_exit(self) -> None:
        # Begun by a run and not by a lifespan event, which a mounted server never gets.
        if self._exit_watch is None or self._exit_watch.get_loop() is not asyncio.get_running_loop():
            self._exit_watch = asyncio.create_task(self._stop_on_exit(), context=Context())

    async def _stop_on_exit(self) -> None:
        await EventStream.exit_signal()
        self._begin_stopping()

    def _begin_stopping(self) -> asyncio.Task[None]:
        if self._stopping is None:
            self._stopping = asyncio.create_task(self._stop_within_grace())
        return self._stopping

    async def _stop_within_grace(self) -> None:
        for playing in self._replays:
            playing.cancel()  # With no terminal event, the client rejoins on another replica.
        await self.runner.shutdown(self._settings.shutdown_grace)
        for feed in self._feeds:
            feed.let_go()

    async def stop(self) -> None:
        """End every open stream and wait, for the grace period, for claimed tools. Runs may start again afterwards."""
        if self._exit_watch is not None and self._exit_watch.get_loop() is asyncio.get_running_loop():
            self._exit_watch.cancel()
        await asyncio.shield(self._begin_stopping())
        self._exit_watch = self._stopping = None


def _log(task: RunTask) -> None:
    """One line when a run starts, and one when it ends."""
    began = time.monotonic()

    def line(level: int, event: str, **fields: object) -> None:
        run = task.run
        who = {"agent": run.agent, "caller": run.caller.id, "thread_id": run.thread_id, "run_id": run.run_id}
        log_event(level, event, {**who, "parent_run_id": run.parent_run_id, **fields})

    def started(admitted: asyncio.Future[Report | None]) -> None:
        if admitted.result() is None:
            line(logging.INFO, "run started", answers=len(task.run.answers) or None)

    def ended(ending: asyncio.Future[Report]) -> None:
        report, duration = ending.result(), round((time.monotonic() - began) * 1000)
        level = logging.WARNING if report.outcome in ("error", "refused") else logging.INFO
        duration_ms = None if task.admitted.result() else duration
        counts = {"interrupts": len(report.interrupts) or None, "duration_ms": duration_ms}
        line(level, "run ended", outcome=report.outcome, code=report.code, **counts)

    if logger.isEnabledFor(logging.INFO):
        task.admitted.add_done_callback(started)
    task.ended.add_done_callback(ended)


def _count_down(counts: Counter[str], caller_id: str) -> None:
    counts[caller_id] -= 1
    if not counts[caller_id]:
        del counts[caller_id]


def _over_capacity(reason: str) -> HttpError:
    return HttpError(429, "over-capacity", f"{reason}; try again shortly", headers=RETRY_SOON)
