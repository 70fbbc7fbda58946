"""The inbox: open pauses, shown to whoever asked and whoever may answer, and resumed with no client attached."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agui.dialects import STANDARD, TANSTACK
from agui.dialects.standard import Dialect
from agui.durable import pauses, records
from agui.durable.live import ALREADY_ANSWERED
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError
from agui.durable.runs import run_key
from agui.durable.service import Durable, call_back
from agui.durable.threads import consistently
from agui.interrupts.refusal import INCOMPLETE
from agui.runtime.guard import Sink
from agui.runtime.observer import Report
from agui.runtime.source import Caller, Source
from agui.runtime.task import RunTask

LoadCaller = Callable[[str], Caller | Awaitable[Caller | None] | None]
Item = dict[str, Any]

MAX_SCANNED = 2000
"""The batches that one page looks through. A page can be short, or empty, and still have a cursor."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    thread: str | None = None
    run: str | None = None
    context: Sequence[tuple[str, str]] = field(default=())

    def passes(self, record: PauseRecord) -> bool:
        return self.run in (None, record.run) and all(pauses.label(*pair) in record.labels for pair in self.context)


@dataclass(frozen=True, slots=True, kw_only=True)
class Resume:
    """A run for the server to start."""

    request: dict[str, Any]
    caller: Caller
    answerer: Caller
    dialect: Dialect


class Inbox:
    """One agent's inbox as one caller sees it, for one request."""

    def __init__(self, durable: Durable, source: Source, viewer: Caller, load_caller: LoadCaller | None) -> None:
        self._durable = durable
        self._stored = durable.stored
        self._source = source
        self._viewer = viewer
        self._load_caller = load_caller
        self._requesters: dict[str, Caller | None] = {viewer.id: viewer}

    async def page(self, wanted: Filter, *, limit: int, after: str) -> tuple[list[Item], str | None]:
        """The oldest first, and the cursor of the next page. A batch is never split over two pages."""
        store, scanned = self._stored.store, 0
        items: list[Item] = []
        async for members in records.scan(store, pauses.inbox_index(self._source.name, wanted.thread), after):
            found = await pauses.load_pauses(store, [records.key_of(member) for member in members])
            for member, record in zip(members, found, strict=True):
                visible = await self._visible(record) if record and wanted.passes(record) else []
                if record and visible and await self._needs_answer(record):
                    if items and len(items) + len(visible) > limit:
                        return items, after
                    items += visible
                    after = member
            if (scanned := scanned + len(members)) >= MAX_SCANNED:
                return items, records.just_past(members[-1])
        return items, None

    async def get(self, interrupt_id: str) -> Item:
        record, item, batch = await self._find(interrupt_id)
        if record.deadline < time.time():
            raise DurableError("expired", "The time to answer this interrupt has passed.")
        if not (await self._needs_answer(record) or await self._taker_died(record)):
            raise DurableError("conflict", ALREADY_ANSWERED)
        return {**item, "batch": batch}

    async def answer(
        self,
        interrupt_id: str,
        entries: Sequence[Mapping[str, Any]],
        launch: Callable[[Resume, Source, Sink], RunTask],
    ) -> dict[str, str]:
        """Resume as the caller whose run it was. Returns once the answers are claimed; the run goes on alone."""
        record, _, _ = await self._find(interrupt_id)
        seals = {pauses.inbox_id(record.key, index): item["id"] for index, item in enumerate(record.interrupts)}
        if sorted(entry["interruptId"] for entry in entries) != sorted(seals):
            raise DurableError(INCOMPLETE, f"Answer each of the batch's {len(seals)} interrupts once, in one request.")
        caller = await self._requester(record)
        assert caller is not None  # Otherwise nothing would be visible.
        if record.had_deps and self._load_caller is None and caller is not self._viewer:
            message = "This run's caller had deps, which are never stored. Give the Server a load_caller function."
            raise DurableError("no-caller-loader", message)
        request = await consistently(partial(self._request, record))
        request["resume"] = [{**entry, "interruptId": seals[entry["interruptId"]]} for entry in entries]
        dialect = TANSTACK if request.pop("dialect") == TANSTACK.name else STANDARD
        resume = Resume(request=request, caller=caller, answerer=self._viewer, dialect=dialect)
        run, _ = await self._stored.runs.register(record.scope, request)
        report = await asyncio.shield(self._durable.start(run, self._source, partial(launch, resume), None).admitted)
        if report is not None:
            raise _refusal(report, {seal: name for name, seal in seals.items()})
        return {"threadId": run.thread, "runId": run.run}

    async def _needs_answer(self, record: PauseRecord) -> bool:
        standing = await pauses.standing_of(self._stored.store, record.scope, record)
        if standing.claim and standing.closed:
            return await pauses.is_stranded(self._stored.store, record)
        return not standing.claim and not standing.closed

    async def _taker_died(self, record: PauseRecord) -> bool:
        paused = (await self._stored.threads.open(record.scope)).thread.paused_on(record.batch)
        taker = paused.waiting.taker if paused and paused.waiting else None
        return taker is not None and not await self._stored.runs.is_alive(run_key(record.agent, record.caller, taker))

    async def _request(self, record: PauseRecord) -> dict[str, Any]:
        threads, scope = self._stored.threads, record.scope
        paused = (await threads.open(scope)).thread.paused_on(record.batch)
        if paused is None or paused.waiting is None:
            raise DurableError("conflict", ALREADY_ANSWERED)
        messages, state = await threads.read(scope, paused.snapshot)
        (rest,) = await threads.read_pages(scope, [paused.waiting.request])
        ids = {"threadId": record.thread, "runId": f"run_{secrets.token_hex(12)}", "parentRunId": record.run}
        return {**rest, **ids, "messages": messages, **({} if state is None else {"state": state})}

    async def _find(self, interrupt_id: str) -> tuple[PauseRecord, Item, list[Item]]:
        key = pauses.key_in(interrupt_id)
        (record,) = await pauses.load_pauses(self._stored.store, [key])
        batch = await self._visible(record) if record and record.agent == self._source.name else []
        for item in batch:
            if record and item["id"] == interrupt_id:
                return record, item, batch
        if await self._stored.decisions.concerns(key, self._viewer.id):
            raise DurableError("conflict", ALREADY_ANSWERED)
        raise DurableError("unknown-interrupt", "No open interrupt with this id is in this caller's inbox.")

    async def _visible(self, record: PauseRecord) -> list[Item]:
        requester = await self._requester(record)
        if requester is None or not record.for_people:
            return []
        opened = record.pauses(self._stored.sealer)
        permitted = [await self._source.permits(pause, requester, self._viewer) for pause in opened]
        return [
            record.item(index) | {"canAnswer": all(permitted)}
            for index, allowed in enumerate(permitted)
            if allowed or requester is self._viewer
        ]

    async def _requester(self, record: PauseRecord) -> Caller | None:
        if record.caller not in self._requesters:
            found = await call_back(self._load_caller, record.caller) if self._load_caller else Caller(record.caller)
            if found is not None and not (isinstance(found, Caller) and found.id == record.caller):
                raise TypeError("load_caller must return a Caller with the id that it was given, or None")
            self._requesters[record.caller] = found
        return self._requesters[record.caller]


def _refusal(report: Report, inbox_ids: Mapping[str, str]) -> DurableError:
    error = DurableError(report.code or "cancelled", report.message or "The run was cancelled.")
    if report.refusals:
        first = report.refusals[0]
        error.field, error.interrupt_id = ".".join(map(str, first.path)), inbox_ids.get(first.interrupt_id or "")
    return error
