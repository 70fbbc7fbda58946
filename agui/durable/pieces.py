"""Large snapshots in a thread's logs. Each repeats most of the last, so they are cut into pieces that they share.

piece:<thread>:<digest>     bytes from a snapshot's frame. The frame has `\\0<that key>\\0` in their place.
pieces:<thread>             an index of <run>.<digest>, for each piece of each run
"""

import hashlib
import re
from collections.abc import Collection

from agui.durable import records
from agui.interrupts.hashing import base64url, digest
from agui.interrupts.seal import Scope
from agui.ledger.records import Change
from agui.stores.base import Entry, Store

PIECE_BYTES = 64 * 1024
LARGE_BYTES = 4 * PIECE_BYTES

_SNAPSHOT = re.compile(rb'\ndata: \{"type":"(?:MESSAGES|STATE)_SNAPSHOT"')
_MARK = b"\0"  # JSON has no such byte.


async def set_aside(store: Store, scope: Scope, run: str, frames: bytes, ttl: float) -> bytes | None:
    """Store the pieces of any large snapshots, and return the frames that name them. None if there is none."""
    if len(frames) < LARGE_BYTES:
        return None
    thread, change, parts, done = digest(*scope), Change(), [], 0
    for snapshot in _SNAPSHOT.finditer(frames):
        start, end = snapshot.end(), frames.index(b"\n", snapshot.end())
        for at in range(start, end - PIECE_BYTES, PIECE_BYTES) if end - start >= LARGE_BYTES else ():
            piece = frames[at : at + PIECE_BYTES]
            name = base64url(hashlib.sha256(piece).digest()[:16])
            change.entries[key := f"piece:{thread}:{name}"] = Entry(piece, ttl)
            change.members[f"pieces:{thread}", f"{run}.{name}"] = ttl
            parts += [frames[done:at], key.encode()]
            done = at + PIECE_BYTES
    if not parts:
        return None
    await change.commit(store)
    return _MARK.join([*parts, frames[done:]])


async def put_back(store: Store, frames: bytes) -> bytes | None:
    """The frames as they were sent. None if a piece is gone."""
    if _MARK not in frames:
        return frames
    parts = frames.split(_MARK)
    found = await store.get([key.decode() for key in parts[1::2]])
    if None in found:
        return None
    parts[1::2] = filter(None, found)
    return b"".join(parts)


async def erase(store: Store, scope: Scope, runs: Collection[str]) -> None:
    """Delete the pieces that only these runs have."""
    thread, change, kept = digest(*scope), Change(), set[str]()
    async for members in records.scan(store, f"pieces:{thread}"):
        for member in members:
            run, _, name = member.partition(".")
            if run in runs:
                change.entries[f"piece:{thread}:{name}"] = change.members[f"pieces:{thread}", member] = None
            else:
                kept.add(f"piece:{thread}:{name}")
    change.entries = dict.fromkeys(change.entries.keys() - kept)
    await change.commit(store)
