"""Loading a sample that is a whole store."""

import time

from agui.stores import Entry


async def thaw(sample, store, monkeypatch, *, later=0):
    """Fill the store, and set the clock to so many seconds after the sample was made."""
    now = time.time
    behind = now() - sample["at"] - later
    monkeypatch.setattr(time, "time", lambda: now() - behind)
    await store.write({key: Entry(value.encode(), 3600) for key, value in sample["values"].items()})
    for name, chunks in sample.get("logs", {}).items():
        for position, chunk in chunks:
            await store.append(name, position, chunk.encode(), 3600)
    for name, members in sample.get("indexes", {}).items():
        for member in members:
            await store.index(name, member, 3600)
    return store
