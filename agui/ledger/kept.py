"""Content that a source keeps in the store for a thread. It is listed, so that it can be erased with the thread."""

from agui.interrupts.hashing import digest
from agui.interrupts.pause import now_micros
from agui.interrupts.seal import Scope
from agui.stores.base import Entry, Store


async def keep(store: Store, scope: Scope, key: str, entry: Entry) -> None:
    await list_as_kept(store, scope, key, entry.ttl)
    await store.write({key: entry})


async def list_as_kept(store: Store, scope: Scope, key: str, ttl: float) -> None:
    await store.index(_index(scope), f"{now_micros():016d}.{key}", ttl)


async def erase_kept(store: Store, scope: Scope, *, since: int) -> None:
    while members := await store.members(_index(scope), after=f"{since:016d}"):
        await store.write(dict.fromkeys(member.partition(".")[2] for member in members))
        await store.unindex(_index(scope), members)


def _index(scope: Scope) -> str:
    return f"kept:{digest(*scope)}"
