"""Where open pauses are listed, so that an inbox reads only those that can concern its viewer.

asked:<agent and requester>     <time>.<pause>
topics:<agent>                  <tool's name in hex>/<time>.<pause>, for each tool that the batch asks to approve
inbox:<agent and thread id>     <time>.<pause>
inbox:<agent>                   all, for the first release, which has only the last two

In the last, our times are far in the future. Those before them are the first release's, which are listed nowhere else.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import NamedTuple

from agui.dialects.standard import real_name
from agui.durable import records
from agui.durable.pauses import PauseRecord
from agui.interrupts.hashing import digest
from agui.interrupts.pause import BINDING_KEY
from agui.ledger.records import Change
from agui.stores.base import Store

_FUTURE = 5 * 10**15
_LAST = "~"
_MAX_NAME = 128


class Listing(NamedTuple):
    """The members of an index that start with `prefix` and, without it, sort before `end`."""

    name: str
    prefix: str = ""
    end: str = _LAST


def entering(record: PauseRecord) -> Change:
    ttl = record.deadline - time.time()
    return Change(members=dict.fromkeys(_members(record), ttl) if record.for_people and ttl > 0 else {})


def leaving(record: PauseRecord) -> Change:
    as_first_listed = _inbox(record.agent, None), records.oldest_first(record.issued, record.key)
    return Change(members=dict.fromkeys([*_members(record), as_first_listed]))


def _members(record: PauseRecord) -> list[tuple[str, str]]:
    agent, member = record.agent, records.oldest_first(record.issued, record.key)
    return [
        (_asked(agent, record.caller), member),
        *((_topics(agent), f"{tool.encode(errors='surrogatepass').hex()}/{member}") for tool in _tools(record)),
        (_inbox(agent, record.thread), member),
        (_inbox(agent, None), records.oldest_first(record.issued + _FUTURE, record.key)),
    ]


def _tools(record: PauseRecord) -> set[str]:
    """An empty name stands for any tool: a proxied agent's question may let any run."""
    bindings = [interrupt["metadata"][BINDING_KEY] for interrupt in record.interrupts]
    names = {real_name(item["toolName"]) for item in bindings if item["kind"] == "tool-approval"}
    names |= {"" for item in bindings if item["kind"] == "generic"}
    return {name if len(name) <= _MAX_NAME else "" for name in names}


async def lists_for(
    store: Store, agent: str, viewer: str, thread: str | None, might_answer: Callable[[str | None], Awaitable[bool]]
) -> list[Listing]:
    """`might_answer` is asked about a tool's name, or with None about any tool."""
    lists = [Listing(_asked(agent, viewer)), Listing(_inbox(agent, None), end=records.oldest_first(_FUTURE, ""))]
    if not await might_answer(None):
        return lists
    if thread is not None:
        return [Listing(_inbox(agent, thread))]
    after = ""
    while first := await store.members(_topics(agent), after=after, limit=1):
        name = first[0].partition("/")[0]
        if await might_answer(bytes.fromhex(name).decode(errors="surrogatepass") or None):
            lists.append(Listing(_topics(agent), f"{name}/"))
        after = f"{name}/{_LAST}"
    return lists


async def merged(store: Store, lists: Sequence[Listing], after: str) -> AsyncIterator[list[str]]:
    """The members of all the lists, the oldest first and each once, some at a time."""
    if after and (micros := records.time_of(after)) >= _FUTURE:  # A cursor from a replica of the first release.
        after = records.oldest_first(micros - _FUTURE, records.key_of(after))
    read_to, found = dict.fromkeys(lists, after), set[str]()
    while read_to:
        index, prefix, end = listing = min(read_to, key=read_to.__getitem__)
        page = await store.members(index, after=prefix + read_to.pop(listing), limit=records.SCAN_STEP)
        own = [member for item in page if item.startswith(prefix) and (member := item.removeprefix(prefix)) < end]
        found.update(own)
        if len(own) == records.SCAN_STEP:
            read_to[listing] = own[-1]
        # Up to where every list has been read, no older member can turn up.
        sure = min(read_to.values(), default=_LAST)
        ready = sorted(member for member in found if member <= sure)
        found.difference_update(ready)
        for start in range(0, len(ready), records.SCAN_STEP):
            yield ready[start : start + records.SCAN_STEP]


def _asked(agent: str, requester: str) -> str:
    return f"asked:{digest(agent, requester)}"


def _topics(agent: str) -> str:
    return f"topics:{digest(agent)}"


def _inbox(agent: str, thread: str | None) -> str:
    return f"inbox:{digest(agent, thread)}"
