"""Durable mode with no server around it: what the routes do, for the executor and the test kit."""

import asyncio
from abc import ABC, abstractmethod
from datetime import datetime

from agui._settings import DurableSettings
from agui.dialects.wire import Wire
from agui.durable import records
from agui.durable.decisions import Wanted
from agui.durable.frames import events_in
from agui.durable.job_journal import JobJournal
from agui.durable.journal import DurableJournal
from agui.durable.moments import micros_of
from agui.durable.own_history import own_history
from agui.durable.replay import Write
from agui.durable.runs import RunRecord
from agui.durable.service import Auditor, Durable, OnPause
from agui.durable.trail import OnDecision
from agui.durable.views import DecidedBatch
from agui.interrupts.seal import Scope
from agui.ledger.records import Change
from agui.protocol.wire import RunInput
from agui.runtime.guard import Sink
from agui.runtime.journal import Journal
from agui.runtime.run import Caller, Run
from agui.runtime.source import Source
from agui.runtime.task import Runner, RunTask
from agui.stores.base import StoreError

LAST_WRITES_SECONDS = 5.0
"""For which a call waits to see its run stored. In an outage of the store, that goes on in the background."""


class Embedded(Durable, ABC):
    def __init__(
        self,
        source: Source,
        runner: Runner,
        settings: DurableSettings,
        *,
        on_pause: OnPause | None,
        auditor: Auditor | None,
        on_decision: OnDecision | None,
    ) -> None:
        super().__init__(runner, settings, on_pause=on_pause, auditor=auditor, on_decision=on_decision)
        self._source = source
        self._runner = runner
        self._has_own_history = settings.history == "server"
        self._outbox = self.stored.trail.outbox
        self._starting: set[asyncio.Future[None]] = set()
        self._storing: dict[RunTask, tuple[DurableJournal, asyncio.Task[object]]] = {}

    @abstractmethod
    def poll(self) -> None:
        """Begin any work in the background, unless that has been done."""

    async def start(
        self, request: RunInput, sink: Sink, caller: Caller, answerer: Caller | None, wire: Wire
    ) -> RunTask:
        self.poll()
        scope, messages = Scope(self._source.name, caller.id, request["threadId"]), request["messages"]
        self._starting.add(started := asyncio.get_running_loop().create_future())
        journal: Journal
        try:
            if self._has_own_history:
                messages = await own_history(self.stored, scope, messages, request["resume"])
            record, _ = await self.stored.runs.register(scope, request)  # Its id is random, so it is new.
            journal = self.journal(scope, record, self._source, lambda frames: sink(events_in(frames)))
        except StoreError as error:
            journal = _Unregistered(sink, error)
        finally:
            self._starting.remove(started)
            started.set_result(None)
        request = {**request, "messages": messages}
        task = self._runner.start(self._source, request, journal, caller=caller, answerer=answerer, wire=wire)
        if isinstance(journal, DurableJournal):
            storing = self.follow(journal, task)
            self._storing[task] = journal, storing
            storing.add_done_callback(lambda _: self._storing.pop(task))
        return task

    def disconnect(self, task: RunTask) -> None:
        """As on a durable server, the run goes on."""
        if task in self._storing:
            self._storing[task][0].detach()

    async def settle(self, task: RunTask) -> None:
        if task in self._storing:
            await asyncio.wait([self._storing[task][1]], timeout=LAST_WRITES_SECONDS)

    async def decisions(
        self,
        caller: Caller,
        *,
        since: datetime | str | None,
        until: datetime | str | None,
        tool: str | None,
        person: str | None,
        thread: str | None,
    ) -> list[DecidedBatch]:
        wanted = Wanted(
            reader=await self.reader(caller),
            person=person or None,
            thread=thread or None,
            tool=tool or None,
            since=micros_of("since", since) if since else 0,
            until=micros_of("until", until) if until else None,
        )
        self.poll()
        # No process may have been up when a deadline passed.
        await self._outbox.drain([self._source.name], only="expiry")
        entries: list[DecidedBatch] = []
        cursor: str | None = ""
        while cursor is not None:
            page, cursor = await self.stored.decisions.page(
                self._source.name, wanted, limit=records.SCAN_STEP, after=cursor
            )
            entries += page
        return entries

    async def shutdown(self, grace: float) -> None:
        """Stop the runs, and try all that is due, whichever process left it. Each step may take `grace` seconds."""
        if self._starting:
            await asyncio.wait(self._starting, timeout=grace)
        await self._runner.shutdown(grace)
        await self.close(grace)
        self._outbox.start([self._source.name])
        await self.stored.trail.close(grace)


class ForJobs(Embedded):
    """The executor's. Like a server it polls the outbox, so a slow receiver delays no call."""

    def poll(self) -> None:
        self._outbox.start([self._source.name])

    def journal(self, scope: Scope, record: RunRecord, source: Source, write: Write | None) -> DurableJournal:
        return JobJournal(self.stored, scope, record, source, write, self._announce)


class ForTests(Embedded):
    """The test kit's. All that a call leads to has happened when it returns."""

    def poll(self) -> None:
        """Nothing happens between calls."""

    async def settle(self, task: RunTask) -> None:
        await super().settle(task)
        # What is left is `on_pause`, and the storing of runs that their reader left or that the store holds up.
        if callbacks := self._chores - {storing for _, storing in self._storing.values()}:
            await asyncio.wait(callbacks)
        await self._outbox.drain([self._source.name])


class _Unregistered(Journal):
    """For a run that the store failed to register. The gate lets nothing start, and says why."""

    def __init__(self, sink: Sink, error: StoreError) -> None:
        super().__init__(sink)
        self._error = error

    async def begin(self, run: Run, change: Change) -> bool:
        raise self._error
