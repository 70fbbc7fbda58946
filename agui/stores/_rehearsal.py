"""The health check of a store on another machine."""

import asyncio

from agui.stores.base import Entry, Store

_NAME = "\0ping"


async def rehearse(store: Store) -> None:
    """Do once each thing that an approval does. A server can answer, and yet be full, read-only or short of a right."""

    async def values() -> None:
        await store.write({_NAME: Entry(b"", 1), f"{_NAME}:gone": None}, expect={f"{_NAME}:absent": None})
        await store.get([_NAME, f"{_NAME}:gone"])

    async def logs() -> None:
        await store.append(_NAME, 1, b"", 1)
        await store.read(_NAME, 0)
        await store.drop(_NAME)

    async def indexes() -> None:
        await store.index(_NAME, "member", 1)
        await store.members(_NAME)
        await store.unindex(_NAME, ["member"])

    for outcome in await asyncio.gather(values(), logs(), indexes(), return_exceptions=True):
        if outcome is not None:
            raise outcome
