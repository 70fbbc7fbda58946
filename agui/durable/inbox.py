"""The inbox: open pauses, shown to whoever asked and whoever may answer, and resumed with no client attached."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from agui.dialects import STANDARD, WIRES
from agui.dialects.interrupt import renamed
from agui.dialects.wire import Wire
from agui.durable import inbox_index, pauses, records
from agui.durable.conversation import conversation
from agui.durable.history import Stored, is_stranded
from agui.durable.journal import ALREADY_ANSWERED
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError
from agui.durable.runs import run_key
from agui.durable.service import call_back
from agui.durable.threads import consistently
from agui.durable.views import Conversation, InboxBatch, InboxItem
from agui.interrupts.refusal import INCOMPLETE
from agui.interrupts.votes import ABSTAIN_KEY
from agui.ledger.ballot import ballot_key
from agui.ledger.ledger import Ledger
from agui.ledger.rules import Standing
from agui.ledger.states import State
from agui.protocol.wire import ResumeEntry, RunInput
from agui.runtime.ending import Report
from agui.runtime.resources import Resources
from agui.runtime.run import Caller
from agui.runtime.showing import Showing
from agui.runtime.source import Source
from agui.runtime.voting import as_edited

LoadCaller = Callable[[str], Caller | Awaitable[Caller | None] | None]

MAX_SCANNED = 2000
"""The batches that one page looks through. A page can be short and still have a cursor."""
MAX_SCANNED_IF_EMPTY = 10_000
"""It looks further for its first item, since an empty page is easily taken for an empty inbox."""
_LOADED_AT_ONCE = 8
_MAX_SHOWN = 32

log = logging.getLogger("agui.durable")


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    thread: str | None = None
    run: str | None = None
    context: Sequence[tuple[str, str]] = field(default=())

    def passes(self, record: PauseRecord) -> bool:
        is_there = self.thread in (None, record.thread) and self.run in (None, record.run)
        return is_there and all(pauses.label(*pair) in record.labels for pair in self.context)


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumption:
    """A run for the server to start, as the caller whose run paused."""

    request: RunInput
    caller: Caller
    wire: Wire
    pause: str
    inbox_ids: Mapping[str, str]
    """By seal."""

    def error(self, report: Report) -> DurableError:
        """For a run that the gate did not let through."""
        error = DurableError(report.code or "cancelled", report.message or "The run was cancelled.")
        if report.refusals:
            error.field = ".".join(map(str, report.refusals[0].path))
            error.interrupt_id = self.inbox_ids.get(report.refusals[0].interrupt_id or "")
        return error


class Inbox:
    """One agent's inbox as one caller sees it, for one request."""

    def __init__(self, stored: Stored, source: Source, viewer: Caller, load_caller: LoadCaller | None) -> None:
        self._stored = stored
        self._source = source
        self._viewer = viewer
        self._load_caller = load_caller
        self._resources = Resources()
        self._requesters: dict[str, Caller | None] = {viewer.id: viewer}
        self._failed_to_load: set[str] = set()

    async def page(self, wanted: Filter, *, limit: int, after: str) -> tuple[list[InboxItem], str | None]:
        """The oldest first, and the cursor of the next page. A batch is never split over two pages."""
        store, agent, scanned, last = self._stored.store, self._source.name, 0, ""
        items: list[InboxItem] = []
        lists = await inbox_index.lists_for(store, agent, self._viewer.id, wanted.thread, self._might_answer)
        async for members in inbox_index.merged(store, lists, after):
            if scanned >= (MAX_SCANNED if items else MAX_SCANNED_IF_EMPTY):
                return items, records.cursor_between(last, members[0])
            for member, record in await self._candidates(members, wanted):
                visible, standing = await self._visible(record)
                if visible and await self._needs_answer(record, standing):
                    if items and len(items) + len(visible) > limit:
                        return items, after
                    items += visible
                    after = member
            scanned, last = scanned + len(members), members[-1]
            await asyncio.sleep(0)  # A store in memory never gives way to other requests.
        return items, None

    async def _might_answer(self, tool: str | None) -> bool:
        return await self._source.might_permit(self._viewer, tool)

    async def _candidates(self, members: Sequence[str], wanted: Filter) -> list[tuple[str, PauseRecord]]:
        """Those that may be visible, in two reads for all. Until there is a vote, a batch's rules alone tell."""
        store = self._stored.store
        loaded = zip(members, await pauses.load_pauses(store, list(map(records.key_of, members))), strict=True)
        found = [(member, record) for member, record in loaded if record and wanted.passes(record)]
        ballots = await store.get([ballot_key(record.batch) for _, record in found]) if found else []
        await self._load_requesters([record for _, record in found])
        return [
            (member, record)
            for (member, record), ballot in zip(found, ballots, strict=True)
            if ballot or record.caller == self._viewer.id or await self._rules_permit(record)
        ]

    async def _rules_permit(self, record: PauseRecord) -> bool:
        if (requester := await self._requester(record, surely=False)) is None:
            return False
        source = self._source.within(requester, self._resources)
        for seal in record.seals(self._stored.sealer):
            await source.look_up(seal.pause)
            if await source.permits(seal.pause, requester, self._viewer):
                return True
        return False

    async def get(self, interrupt_id: str) -> InboxBatch:
        return (await self._open(interrupt_id))[1]

    async def conversation(self, interrupt_id: str) -> Conversation:
        """As it was at the pause, and only while the item is open."""
        record, item = await self._open(interrupt_id)
        request, _ = await consistently(partial(self._request, record))
        return conversation(request["messages"], {each["toolCallId"] for each in item["batch"] if "toolCallId" in each})

    async def _open(self, interrupt_id: str) -> tuple[PauseRecord, InboxBatch]:
        record, standing, item, batch = await self._find(interrupt_id)
        if record.deadline < time.time():
            raise DurableError("expired", "The time to answer this interrupt has passed.")
        if not (await self._needs_answer(record, standing) or await self._taker_died(record)):
            raise DurableError("conflict", ALREADY_ANSWERED)
        return record, {**item, "batch": batch}

    async def resumption(self, interrupt_id: str, entries: Sequence[ResumeEntry]) -> Resumption:
        """The gate is given the whole batch, with an abstention for each interrupt that the entries leave out."""
        record, *_ = await self._find(interrupt_id)
        places = {pauses.inbox_id(record.key, index): index for index in range(len(record.interrupts))}
        given = {places.get(_unedited(entry["interruptId"])[0]): entry for entry in entries}
        if not given or None in given or len(given) < len(entries):
            raise DurableError(INCOMPLETE, "Answer interrupts of one batch, each of them once.")
        caller = await self._requester(record)
        assert caller is not None  # Otherwise nothing would be visible.
        if record.had_deps and self._load_caller is None and caller is not self._viewer:
            message = "This run's caller had deps, which are never stored. Give the Server a load_caller function."
            raise DurableError("no-caller-loader", message)
        request, wire = await consistently(partial(self._request, record))
        request["resume"], inbox_ids = [], {}
        for own_id, index in places.items():
            left: ResumeEntry = {"interruptId": own_id, "status": "resolved", "metadata": {ABSTAIN_KEY: True}}
            entry = given.get(index, left)
            token = self._token(record, index, _unedited(entry["interruptId"])[1])
            request["resume"].append({**entry, "interruptId": token})
            inbox_ids[token] = entry["interruptId"]
        return Resumption(request=request, caller=caller, wire=wire, pause=record.key, inbox_ids=inbox_ids)

    def _token(self, record: PauseRecord, index: int, shown: str) -> str:
        """The interrupt's seal, saying which edit its answerer was shown."""
        sealer, token = self._stored.sealer, record.interrupts[index]["id"]
        seal = sealer.open(token, record.scope)
        return sealer.seal(replace(seal, shown=shown), record.scope) if seal and seal.shown != shown else token

    async def repetition(self, record: PauseRecord, resume: Sequence[ResumeEntry]) -> Resumption | None:
        """For answers that were accepted before. None if their requester cannot be brought back as they were."""
        caller = await self._requester(record)
        if caller is None or (record.had_deps and self._load_caller is None):
            return None
        request, wire = await consistently(partial(self._request, record))
        request["resume"] = list(resume)
        return Resumption(request=request, caller=caller, wire=wire, pause=record.key, inbox_ids={})

    async def _needs_answer(self, record: PauseRecord, standing: Standing) -> bool:
        if standing.state is State.CLAIMED and standing.closed:
            return await is_stranded(self._stored, record)
        return standing.state is State.WAITING

    async def _taker_died(self, record: PauseRecord) -> bool:
        paused = (await self._stored.threads.open(record.scope)).thread.paused_on(record.batch)
        taker = paused.waiting.taker if paused and paused.waiting else None
        return taker is not None and not await self._stored.runs.is_alive(run_key(record.agent, record.caller, taker))

    async def _request(self, record: PauseRecord) -> tuple[RunInput, Wire]:
        threads, scope = self._stored.threads, record.scope
        paused = (await threads.open(scope)).thread.paused_on(record.batch)
        if paused is None or paused.waiting is None:
            raise DurableError("conflict", ALREADY_ANSWERED)
        messages, state = await threads.read(scope, paused.snapshot)
        (rest,) = await threads.read_pages(scope, [paused.waiting.request])
        wire = WIRES.get(rest.pop("dialect"), STANDARD)
        ids = {"threadId": record.thread, "runId": f"run_{secrets.token_hex(12)}", "parentRunId": record.run}
        request: RunInput = rest | ids | {"messages": messages} | ({} if state is None else {"state": state})
        return request, wire

    async def _find(self, interrupt_id: str) -> tuple[PauseRecord, Standing, InboxItem, list[InboxItem]]:
        """An id from before an edit finds the item as it is now."""
        key = pauses.key_in(interrupt_id)
        (record,) = await pauses.load_pauses(self._stored.store, [key])
        batch, standing = await self._visible(
            record if record and record.agent == self._source.name else None, surely=True
        )
        for item in batch:
            if record and _unedited(item["id"])[0] == _unedited(interrupt_id)[0]:
                return record, standing, item, batch
        if await self._stored.decisions.concerns(key, self._viewer.id):
            raise DurableError("conflict", ALREADY_ANSWERED)
        if record is None and await pauses.was_closed(self._stored.store, key):
            raise DurableError(
                "stale", "This interrupt is out of date: its conversation has gone on without an answer."
            )
        raise DurableError("unknown-interrupt", "No open interrupt with this id is in this caller's inbox.")

    async def _visible(self, record: PauseRecord | None, *, surely: bool = False) -> tuple[list[InboxItem], Standing]:
        """The requester sees all of a batch, and others what they may answer or have voted on.

        While an outage hides who may answer, nobody can, and to be asked `surely` is an error.
        """
        requester = await self._requester(record, surely=surely) if record and record.for_people else None
        if record is None or requester is None:
            return [], Standing()
        standing, _ = await Ledger(self._stored.store, record.scope).standing(record.as_batch())
        source = self._source.within(requester, self._resources)
        showing, items = Showing(source, standing, requester, self._viewer), []
        for index, seal in enumerate(record.seals(self._stored.sealer)):
            await source.look_up(seal.pause)
            if (outage := source.outage(seal.pause)) and surely:
                raise DurableError(outage.code, str(outage))
            votes, can_answer = standing.ballot.on(seal.key), not outage and await showing.can_answer(seal)
            takes_part = can_answer or requester is self._viewer or any(vote.by == self._viewer.id for vote in votes)
            pause = as_edited(seal.pause, votes.edit)
            if takes_part or (votes and await source.permits(pause, requester, self._viewer)):
                shown = await showing.interrupt(record.item(index), seal, can_answer)
                item = renamed(shown, pauses.inbox_id(record.key, index, votes.shown))
                items.append(cast(InboxItem, {**item, "canAnswer": can_answer}))
        return items, standing

    async def _load_requesters(self, found: Sequence[PauseRecord]) -> None:
        """A few at once, since each may be a query."""
        new = list({record.caller: record for record in found if record.caller not in self._requesters}.values())
        for start in range(0, len(new) if self._load_caller else 0, _LOADED_AT_ONCE):
            await asyncio.gather(*(self._requester(one, surely=False) for one in new[start : start + _LOADED_AT_ONCE]))

    async def _requester(self, record: PauseRecord, *, surely: bool = True) -> Caller | None:
        """A failure to load one is an outage of that caller's pauses alone."""
        if record.caller not in self._requesters:
            if self._load_caller is None:
                return Caller(record.caller, roles=record.roles)
            try:
                self._requesters[record.caller] = await _load(self._load_caller, record.caller)
            except Exception:
                log.exception("load_caller failed for %r, whose pauses are hidden from others", record.caller)
                self._requesters[record.caller] = None
                self._failed_to_load.add(record.caller)
        if surely and record.caller in self._failed_to_load:
            raise DurableError("tools-unavailable", "The caller whose run paused could not be loaded. Try again.")
        return self._requesters[record.caller]


async def _load(load_caller: LoadCaller, caller_id: str) -> Caller | None:
    found: Caller | None = await call_back(load_caller, caller_id)
    if found is not None and not (isinstance(found, Caller) and found.id == caller_id):
        raise TypeError("load_caller must return a Caller with the id that it was given, or None")
    return found


def _unedited(interrupt_id: str) -> tuple[str, str]:
    """The id that an item had at first, and the edit that this one names."""
    parts = interrupt_id.split(".", 2)
    return ".".join(parts[:2]), "".join(parts[2:])[:_MAX_SHOWN]
