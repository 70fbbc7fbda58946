"""Large snapshots in a thread's logs. Each repeats most of the last, so they are cut into pieces that they share.

piece:<thread>:<digest>     bytes from a snapshot's frame. The frame has `\\0<that key>\\0` in their place.
pieces:<thread>             an index of <run>.<digest>, for each piece of each run
"""

import hashlib
import re
from collections.abc import Collection, Iterator

from agui.durable import records
from agui.interrupts.hashing import digest
from agui.interrupts.seal import Scope
from agui.ledger.records import Change
from agui.stores.base import Entry, Store

PIECE_BYTES = 32 * 1024
"""The least. A piece has up to three times as many."""
LARGE_BYTES = 256 * 1024

_SNAPSHOT = re.compile(rb'\ndata: \{"type":"(?:MESSAGES|STATE)_SNAPSHOT"')
_MARK = b"\0"  # JSON has no such byte.
_BITS = bytes(hashlib.sha256(bytes([byte])).digest()[0] & 1 for byte in range(256))
_ANCHORS = [bytes([1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1][:size]) for size in (15, 11, 7, 2)]


def _cuts(frames: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts go by content, so that after a change of length they soon fall in the same places again.

    Each byte stands for one bit, and a cut is at the rarest run of bits that is within reach.
    """
    while start + 3 * PIECE_BYTES < end:
        bits = frames[start + PIECE_BYTES : start + 3 * PIECE_BYTES].translate(_BITS)
        size = PIECE_BYTES + next((at for anchor in _ANCHORS if (at := bits.find(anchor)) >= 0), 0)
        yield start, (start := start + size)


async def set_aside(store: Store, scope: Scope, run: str, frames: bytes, ttl: float) -> bytes | None:
    """Store the pieces of any large snapshots, and return the frames that name them. None if there is none."""
    if len(frames) < LARGE_BYTES:
        return None
    thread, change, parts, done = digest(*scope), Change(), [], 0
    for snapshot in _SNAPSHOT.finditer(frames):
        start, end = snapshot.end(), frames.index(b"\n", snapshot.end())
        for at, until in _cuts(frames, start, end) if end - start >= LARGE_BYTES else ():
            piece = frames[at:until]
            # With its lifetime in its name, to write a piece again never shortens that.
            name = digest(hashlib.sha256(piece).hexdigest(), ttl)
            change.entries[key := f"piece:{thread}:{name}"] = Entry(piece, ttl)
            change.members[f"pieces:{thread}", f"{run}.{name}"] = ttl
            parts += [frames[done:at], key.encode()]
            done = until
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
