"""A durable run in the process that runs it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, cast

from agui.dialects.standard import Event
from agui.durable.catch_up import catch_up
from agui.durable.log import FLUSH_SECONDS, WATCHED_FLUSH_SECONDS, LogWriter
from agui.durable.recorder import Recorder, Save
from agui.durable.replay import Write
from agui.durable.runs import RunRecord
from agui.protocol.fold import Fold
from agui.runtime.guard import Sink
from agui.runtime.observer import Report
from agui.runtime.run import Run
from agui.runtime.source import Ending, NotStarted, RunFailure, Source
from agui.runtime.step import LATE_SECONDS
from agui.runtime.task import RunTask
from agui.stores.base import StoreError

if TYPE_CHECKING:
    from agui.durable.service import Durable

Launch = Callable[[Source, Sink], RunTask]

MAX_RUN_BYTES = 128 * 1024 * 1024
ALREADY_ANSWERED = "This interrupt was already answered."
_TERMINAL = frozenset({"RUN_FINISHED", "RUN_ERROR"})

log = logging.getLogger("agui.durable")


class _Wrapped:
    """A source with another `run`."""

    def __init__(self, source: Source, run: Callable[[Run], Awaitable[Ending]]) -> None:
        self._source = source
        self.run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


async def _nowhere(_: bytes) -> None:
    pass


class LiveRun:
    """Events go straight to `write`, and to the log behind it. Without `write`, the run is the inbox's."""

    def __init__(
        self, durable: "Durable", record: RunRecord, source: Source, launch: Launch, write: Write | None
    ) -> None:
        loop, stored = asyncio.get_running_loop(), durable.stored
        self.record = record
        self.replied: asyncio.Future[None] = loop.create_future()
        self.admitted: asyncio.Future[Report | None] = loop.create_future()
        """None once the source is running; otherwise how the run ended before that."""
        self._durable = durable
        self._source = source
        self._write = write or _nowhere
        self._from_inbox = write is None
        self._detached_at = time.monotonic() if write is None else None
        self._log = LogWriter(stored.store, f"events:{record.key}", stored.policy.run_retention)
        self._unsaved: list[Save] = []
        self._saving = asyncio.Lock()
        self._last_write: asyncio.Task[None] | None = None
        self._ended = False
        self._refused = False
        self._stored_whole = False
        self.task = launch(cast(Source, _Wrapped(source, self._run)), self._sink)
        self._recorder = Recorder(stored, self.task.run, from_inbox=self._from_inbox)

    def detach(self) -> None:
        """The client left. The run goes on, for a bounded time."""
        self._write, self._detached_at = _nowhere, time.monotonic()

    def tend(self, *, stop: bool, watched: bool) -> None:
        self._log.delay = WATCHED_FLUSH_SECONDS if watched else FLUSH_SECONDS
        timeout = self._durable.stored.policy.detached_timeout
        if stop:
            self.task.cancel()
        elif self._log.size > MAX_RUN_BYTES:
            self.task.stop("run-too-large", f"The run's events are over the limit of {MAX_RUN_BYTES:,} bytes.")
        elif self._detached_at and time.monotonic() - self._detached_at > timeout and not (watched or self._log.closed):
            self.task.stop("run-abandoned", f"The run was stopped after {timeout:g} seconds with no client.")

    def _sink(self, events: list[Event]) -> Awaitable[None]:
        frames = self._log.add(events)
        if events[-1]["type"] in _TERMINAL:
            self._log.closed = True
            self._last_write = asyncio.create_task(self._write_last(events, frames))
            return asyncio.shield(self._last_write)
        return self._write_and_wait(frames) if self._log.full else self._write(frames)

    async def _write_and_wait(self, frames: bytes) -> None:
        await self._write(frames)
        await self._log.make_room()

    async def _write_last(self, events: list[Event], frames: bytes) -> None:
        try:
            if not self._ended:
                await self._save_early_reply(events)
            # A client that is told to send its request again may do so at once.
            await (self._store_the_rest() if self._refused else self._log.flush())
        finally:
            await self._write(frames)
            self.replied.set_result(None)

    async def _save_early_reply(self, events: list[Event]) -> None:
        fold = Fold(self.task.run.transcript())
        for event in events:
            fold.apply(event)
        await self._save(self._recorder.at_reply(fold.messages()))

    async def _run(self, run: Run) -> Ending:
        try:
            await self._recorder.begin()
            ending = await self._if_repeated(run) if self._recorder.repeats else None
        except StoreError as error:
            log.error("the store failed before a run could start: %s", error)
            message = "The store is unavailable, so nothing was started. Send the request again."
            raise NotStarted(message, code="store-unavailable") from error
        self.admitted.set_result(None)
        return ending or await self._source.run(run)

    async def _if_repeated(self, run: Run) -> Ending | None:
        if self._from_inbox:
            raise RunFailure(ALREADY_ANSWERED, code="conflict")
        return await catch_up(self._durable.stored, self._source, run) if self._durable.snapshots else None

    async def ending(self, report: Report) -> None:
        self._ended = True
        never_began = report.code == "store-unavailable" and not self.admitted.done()
        self._refused = (report.outcome == "refused" or never_began) and not self.task.run.replied_early
        if not self.admitted.done():
            self.admitted.set_result(report)
        await self._save(self._recorder.at_end(report))

    async def _save(self, save: Save | None = None) -> bool:
        """Write checkpoints in order. False if the store failed, and some are left for later."""
        self._unsaved += [save] if save else []
        async with self._saving:
            while self._unsaved:
                try:
                    pause = await self._recorder.write(self._unsaved[0])
                except StoreError as error:
                    log.log(logging.ERROR if save else logging.DEBUG, "a thread could not be saved yet: %s", error)
                    return False
                del self._unsaved[0]
                if pause and pause.for_people:
                    self._durable.announce(pause)
        return True

    async def finish(self) -> None:
        """Wait for the run, then see all of it stored, however long the store is down for within reason."""
        await asyncio.wait([self.task.done])
        if self._last_write:
            await asyncio.wait([self._last_write])
        elif not self.replied.done():
            self.replied.set_result(None)
        give_up_at = time.monotonic() + LATE_SECONDS
        try:
            while not await self._store_the_rest() and time.monotonic() < give_up_at:
                await asyncio.sleep(0.5)
        finally:
            self._log.abandon()

    async def _store_the_rest(self) -> bool:
        if self._stored_whole:
            return True
        if not (await self._save() and await self._log.flush()):
            return False
        runs, whole = self._durable.stored.runs, self._log.closed and not self._log.abandoned
        try:
            if not await runs.end(self.record, self._log.count if whole else None, refused=self._refused):
                await self._recorder.erase_work()
                await runs.end_erased(self.record)
        except StoreError:
            return False
        self._stored_whole = True
        return True
