"""Durable mode in one process: it journals runs, keeps them alive, joins and cancels them, and tells of pauses."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import Context
from typing import TypeVar

from agui._calling import call_off_loop
from agui._settings import DurableSettings
from agui.durable.history import Stored
from agui.durable.journal import DurableJournal
from agui.durable.log import FLUSH_SECONDS, WATCHED_FLUSH_SECONDS
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError, Policy
from agui.durable.replay import Replay, Write
from agui.durable.runs import LEASE, LEASE_SECONDS, RunRecord, run_key
from agui.durable.trail import Listeners, OnDecision
from agui.durable.views import InboxItem
from agui.durable.webhooks import Webhook
from agui.interrupts.seal import Scope
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui.runtime.task import Runner, RunTask
from agui.stores.base import StoreError

Argument = TypeVar("Argument")
Value = TypeVar("Value")
OnPause = Callable[[InboxItem], object]
Auditor = Callable[[Caller], object]

CALLBACK_SECONDS = 60.0
MAX_RUN_BYTES = 128 * 1024 * 1024
POLL_SECONDS = 0.25
_RENEW_SECONDS = LEASE_SECONDS / 4
_RUNS_AT_ONCE = 500

log = logging.getLogger("agui.durable")


class Durable:
    def __init__(
        self,
        runner: Runner,
        settings: DurableSettings,
        *,
        on_pause: OnPause | None,
        auditor: Auditor | None,
        on_decision: OnDecision | None,
    ) -> None:
        policy = Policy(
            thread_retention=settings.thread_retention,
            run_retention=settings.run_retention,
            detached_timeout=settings.detached_timeout,
            audit_retention=settings.audit_retention,
        )
        self.auditors = [rule for rule in (auditor, settings.auditors) if rule is not None]
        url, keys = settings.webhook_url, settings.webhook_secret
        listeners = Listeners(
            audited=bool(self.auditors or settings.audit_retention or on_decision),
            on_decision=on_decision,
            webhook=Webhook(url, keys, settings.public_url) if url and keys else None,
        )
        self.stored = Stored(runner.store, runner.sealer, policy, listeners)
        self._on_pause = on_pause
        self._live: dict[str, tuple[DurableJournal, RunTask]] = {}
        self._heartbeat: asyncio.Task[None] | None = None
        self._chores: set[asyncio.Task[object]] = set()

    async def reader(self, caller: Caller) -> str | None:
        """Whose decisions the caller may read. None for an auditor, who reads everyone's."""
        return None if any([await call_back(rule, caller) for rule in self.auditors]) else caller.id

    def journal(self, scope: Scope, record: RunRecord, source: Source, write: Write | None) -> DurableJournal:
        """For a run that this process has just registered. Once it has started, `follow` it, or else `forget` it."""
        return DurableJournal(self.stored, scope, record, source, write, self._announce)

    def follow(self, journal: DurableJournal, task: RunTask) -> asyncio.Task[object]:
        """Returns a task that is done once all of the run is stored."""
        self._live[journal.record.key] = journal, task
        beat = self._heartbeat
        if beat is None or beat.done() or beat.get_loop() is not asyncio.get_running_loop():
            self._heartbeat = asyncio.create_task(self._beat(), context=Context())
        return self._in_background(self._see_through(journal, task), "a run could not be stored")

    def forget(self, record: RunRecord) -> None:
        self._in_background(self.stored.runs.release(record), "a run that never started could not be forgotten")

    async def _see_through(self, journal: DurableJournal, task: RunTask) -> None:
        try:
            await asyncio.wait([task.done])
            await journal.finish(task.run)
        finally:
            if self._live.get(journal.record.key) == (journal, task):  # A refused run's id may have been taken again.
                del self._live[journal.record.key]

    async def join(self, agent: str, caller: str, run_id: str, *, after: int) -> Replay:
        """A reader of the run's events past the id `after`. It never runs anything."""
        record, _ = await self._status(agent, caller, run_id)
        replay = Replay(self.stored.store, self.stored.runs, self.stored.policy, record, after)
        await replay.check()
        return replay

    async def cancel(self, agent: str, caller: str, run_id: str) -> bool:
        """Stop a run, wherever it is. False if it had already ended."""
        record, alive = await self._status(agent, caller, run_id)
        if record.events is not None:
            return False
        here = record.key in self._live
        if here:
            self._tend(record.key, stop=True, watched=False)
        # Even with no lease: its process may only be cut off, and a replica that takes up its answer must know too.
        await self.stored.runs.ask_to_stop(record.key)
        return alive or here

    async def _status(self, agent: str, caller: str, run_id: str) -> tuple[RunRecord, bool]:
        record, alive = await self.stored.runs.status(run_key(agent, caller, run_id))
        if record is None:
            raise DurableError("unknown-run", "No run with this id is stored for this caller.")
        return record, alive

    async def _beat(self) -> None:
        """One task for all of a process's runs: it renews their leases, and hears of cancels and readers."""
        store, renew_at = self.stored.store, time.monotonic() + _RENEW_SECONDS
        while self._live:
            await asyncio.sleep(POLL_SECONDS)
            keys, now = list(self._live), time.monotonic()
            groups = [keys[start : start + _RUNS_AT_ONCE] for start in range(0, len(keys), _RUNS_AT_ONCE)]
            if now >= renew_at:
                with suppress(StoreError):
                    for group in groups:
                        await store.write({f"alive:{key}": LEASE for key in group if key in self._live})
                    renew_at = now + _RENEW_SECONDS
            for group in groups:
                found: Sequence[bytes | None] = [None] * 2 * len(group)
                asked_at = None
                with suppress(StoreError):
                    before = time.monotonic()
                    found = await store.get([f"{kind}:{key}" for key in group for kind in ("stop", "watched")])
                    asked_at = before
                for key, stop, watched in zip(group, found[::2], found[1::2], strict=True):
                    if key in self._live:
                        self._tend(key, stop=stop is not None, watched=watched is not None)
                        if asked_at is not None and stop is None:
                            self._live[key][0].hearing.heard(asked_at)

    def _tend(self, key: str, *, stop: bool, watched: bool) -> None:
        (journal, task), timeout = self._live[key], self.stored.policy.detached_timeout
        journal.log.delay = WATCHED_FLUSH_SECONDS if watched else FLUSH_SECONDS
        if stop:
            task.cancel()
        elif journal.log.size > MAX_RUN_BYTES:
            task.stop("run-too-large", f"The run's events are over the limit of {MAX_RUN_BYTES:,} bytes.")
        elif (
            journal.detached_at
            and time.monotonic() - journal.detached_at > timeout
            and not (watched or journal.log.closed)
        ):
            task.stop("run-abandoned", f"The run was stopped after {timeout:g} seconds with no client.")

    def _announce(self, pause: PauseRecord) -> None:
        if self._on_pause:
            for index in range(len(pause.interrupts)):
                self._in_background(call_back(self._on_pause, pause.item(index)), "on_pause failed")

    def _in_background(self, work: Coroutine[None, None, object], complaint: str) -> asyncio.Task[object]:
        def ended(task: asyncio.Task[object]) -> None:
            self._chores.discard(task)
            if not task.cancelled() and task.exception():
                log.error(complaint, exc_info=task.exception())

        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(ended)
        return task

    async def close(self, patience: float) -> None:
        """After the runs have been stopped, give their last writes and callbacks a moment."""
        loop = asyncio.get_running_loop()
        if chores := [task for task in self._chores if task.get_loop() is loop]:
            for late in (await asyncio.wait(chores, timeout=patience))[1]:
                late.cancel()
        if self._heartbeat is not None and self._heartbeat.get_loop() is loop:
            self._heartbeat.cancel()
        self._heartbeat = None


async def call_back(function: Callable[[Argument], Value | Awaitable[Value]], argument: Argument) -> Value:
    """Call an application's function, on a thread unless it is async."""
    async with asyncio.timeout(CALLBACK_SECONDS):
        value: Value = await call_off_loop(function, argument)
        return value
