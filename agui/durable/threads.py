"""Reading and changing stored threads. Every change is one conditional write of the head and all that goes with it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from agui.durable import inbox_index, records
from agui.durable.pauses import PauseRecord, load_pauses
from agui.durable.records import DurableError, Policy
from agui.durable.thread import Content, Snapshot, Thread, pack_thread, unpack_thread
from agui.durable.trail import Trail
from agui.durable.views import ClosingCause
from agui.interrupts.hashing import digest
from agui.interrupts.pause import MAX_LIFETIME, now_micros
from agui.interrupts.seal import Scope
from agui.ledger.records import Change
from agui.protocol.wire import Message
from agui.stores.base import Entry, Store, StoreError

T = TypeVar("T")

PAGE_SLACK = 1.25
"""Pages get this much more life than their thread, so that they need writing again only now and then."""
_READ_ATTEMPTS = 5


class PageGone(StoreError):
    """The thread changed while it was being read, or the store has lost part of it."""


class Draft:
    """A thread as it was read, to be changed and committed."""

    def __init__(self, scope: Scope, raw: bytes | None) -> None:
        now = now_micros()
        self.scope = scope
        self.raw = raw
        self.thread = unpack_thread(records.decode(raw)) if raw else Thread(id=scope.thread, created=now, updated=now)
        self.stored_pages = self.thread.pages()
        self.stored_waiting = self.thread.waiting()
        self.pages: dict[str, bytes] = {}
        self.change = Change()
        """To be written with it."""
        self.opened: PauseRecord | None = None
        self.cause: ClosingCause | None = None
        """Why it lets go of pauses that nobody has answered."""

    @property
    def exists(self) -> bool:
        return self.raw is not None

    def take(self, content: Content) -> None:
        self.pages |= content.pages


class Threads:
    def __init__(self, store: Store, policy: Policy, trail: Trail) -> None:
        self._store = store
        self._trail = trail
        self._retention = policy.thread_retention

    async def open(self, scope: Scope) -> Draft:
        (raw,) = await self._store.get([f"thread:{digest(*scope)}"])
        return Draft(scope, raw)

    async def existing(self, scope: Scope) -> Draft:
        draft = await self.open(scope)
        if not draft.exists:
            raise unknown_thread()
        return draft

    async def commit(self, draft: Draft, *, relist: bool = False) -> bool:
        """False if the thread has changed since it was opened. `relist` puts it first in the caller's list."""
        thread, scope, now = draft.thread, draft.scope, time.time()
        thread.prune(now)
        thread.updated = now_micros()
        ttl = max([self._retention, *(item.deadline - now for item in thread.waiting())])
        wanted = thread.pages()
        pages = {name: draft.pages[name] for name in wanted - draft.stored_pages}
        if thread.pages_until < now + ttl:
            thread.pages_until = now + ttl * PAGE_SLACK
            kept = list(wanted & draft.stored_pages)
            found = await self._store.get([_page(scope, name) for name in kept])
            pages |= {name: raw for name, raw in zip(kept, found, strict=True) if raw}
        entries = {_page(scope, name): Entry(raw, thread.pages_until - now) for name, raw in pages.items()}
        change, index, before = Change({**entries}), _index(*scope[:2]), thread.listed
        if relist or not before:
            thread.listed = records.newest_first(thread.updated, digest(*scope))
            change.members = {(index, before): None} if before else {}
            change.members[index, thread.listed] = self._retention + MAX_LIFETIME
        written = await self._write(draft, records.encode(pack_thread(thread), ttl), wanted, change)
        if not written and before != thread.listed:
            await self._store.unindex(index, [thread.listed])
        return written

    async def label(self, scope: Scope, *, name: str | None, archived: bool | None) -> Thread:
        """None leaves a label as it is."""
        while True:
            draft = await self.existing(scope)
            thread = draft.thread
            thread.name = thread.name if name is None else name
            thread.archived = thread.archived if archived is None else archived
            if await self.commit(draft, relist=True):
                return thread

    async def remove(self, draft: Draft) -> bool:
        draft.thread.checkpoints = []
        unlisting = Change(members={(_index(*draft.scope[:2]), draft.thread.listed): None})
        return await self._write(draft, None, set(), unlisting)

    async def _write(self, draft: Draft, head: Entry | None, wanted: set[str], change: Change) -> bool:
        scope, name = draft.scope, f"thread:{digest(*draft.scope)}"
        still_open = {item.key for item in draft.thread.waiting()}
        closed = [item for item in draft.stored_waiting if item.key not in still_open]
        unused = [_page(scope, page) for page in draft.stored_pages - wanted] + [f"pause:{item.key}" for item in closed]
        change = draft.change | change | Change({**dict.fromkeys(unused), name: head}, {name: draft.raw})
        if opened := draft.opened:
            change |= Change({f"pause:{opened.key}": opened.entry()}) | inbox_index.entering(opened)
            change |= await self._trail.opening(opened)
        for item in closed:
            change |= await self._trail.leaving(item.key, draft.cause, change)
        for record in await load_pauses(self._store, [item.key for item in closed]) if closed else ():
            change |= inbox_index.leaving(record) if record else Change()
        return await change.commit(self._store)

    async def read(self, scope: Scope, snapshot: Snapshot) -> tuple[list[Message], Any]:
        """The messages and the state. Raises `PageGone`; see `consistently`."""
        pages = await self.read_pages(scope, [*snapshot.pages, *([snapshot.state] if snapshot.state else [])])
        state = pages.pop() if snapshot.state else None
        return [message for page in pages for message in page], state

    async def read_pages(self, scope: Scope, names: Sequence[str]) -> list[Any]:
        found = await self._store.get([_page(scope, name) for name in names])
        if None in found:
            raise PageGone("part of a thread is missing from the store")
        return [records.decode(raw)["content"] for raw in found if raw]

    async def page(
        self, agent: str, caller: str, *, limit: int, after: str, with_archived: bool = True
    ) -> tuple[list[Thread], str | None]:
        """The most recently used first, and the cursor of the next page."""
        threads: list[Thread] = []
        async for members in records.scan(self._store, _index(agent, caller), after):
            for start in range(0, len(members), limit + 1):
                some = members[start : start + limit + 1]
                found = await self._store.get([f"thread:{records.key_of(member)}" for member in some])
                heads = [raw and unpack_thread(records.decode(raw)) for raw in found]
                listed = [head for head, member in zip(heads, some, strict=True) if head and head.listed == member]
                threads += [head for head in listed if with_archived or not head.archived]
                if len(threads) > limit:
                    return threads[:limit], threads[limit - 1].listed
        return threads, None


def unknown_thread() -> DurableError:
    return DurableError("unknown-thread", "No thread with this id is stored for this caller.")


async def consistently(read: Callable[[], Awaitable[T]]) -> T:
    """Read again if a change to the thread took pages away in between."""
    for _ in range(_READ_ATTEMPTS - 1):
        try:
            return await read()
        except PageGone:
            await asyncio.sleep(0.01)
    return await read()


def _page(scope: Scope, name: str) -> str:
    return f"page:{digest(*scope)}:{name}"


def _index(agent: str, caller: str) -> str:
    return f"threads:{digest(agent, caller)}"
