"""What the tests of stores on another machine share."""

import asyncio

from agui.stores import Entry, StoreError


def operations(store):
    return [
        store.get(["a"]),
        store.write({"a": Entry(b"1", 60)}),
        store.append("log", 1, b"", 60),
        store.read("log", 5),
        store.read("log", 5, wait=0.1),
        store.drop("log"),
        store.index("index", "m", 60),
        store.unindex("index", ["m"]),
        store.members("index"),
        store.ping(),
    ]


async def assert_all_fail(store):
    outcomes = await asyncio.gather(*operations(store), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [StoreError] * len(outcomes)


async def healed(store):
    async with asyncio.timeout(90):
        while True:
            try:
                return await store.ping()
            except StoreError:
                await asyncio.sleep(0.1)
