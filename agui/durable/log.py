"""A run's events as numbered SSE frames, written to the store behind the live stream.

A chunk is a header line, `<version> more` or `<version> last`, then whole frames. Its position is its last id.
Its version is 2 if its frames name pieces (see pieces.py), and otherwise 1.
"""

import asyncio
import logging
from collections.abc import Sequence

from agui.durable import pieces
from agui.durable.records import VERSION, check_version
from agui.interrupts.seal import Scope
from agui.protocol.sse import encode_events
from agui.protocol.wire import Event
from agui.stores.base import Store, StoreError

FLUSH_SECONDS = 0.25
WATCHED_FLUSH_SECONDS = 0.03
FULL_BYTES = 1024 * 1024
"""With this much unwritten, the producer waits for the store."""
MAX_UNWRITTEN_BYTES = 16 * 1024 * 1024
"""With this much unwritten and the store down, the log is given up. The live stream goes on."""
UNFINISHED_SECONDS = 24 * 3600
"""How long a log lasts without its last event, so that a run may be silent for long."""
_WITH_PIECES = 2

log = logging.getLogger("agui.durable")


def number_frames(events: Sequence[Event], after: int) -> bytes:
    frames = encode_events(events)
    if len(events) == 1:
        return b"id: %d\n%b" % (after + 1, frames)
    return b"".join([b"id: %d\n%b\n\n" % item for item in enumerate(frames.split(b"\n\n")[:-1], after + 1)])


def read_chunk(chunk: bytes, after: int) -> tuple[bytes, bool]:
    """The chunk's frames past id `after` (none unless it holds the very next), and whether it is the last chunk."""
    version, _, kind = chunk[: chunk.index(b"\n")].partition(b" ")
    if int(version) != _WITH_PIECES:
        check_version(int(version))
    start = chunk.find(b"\nid: %d\n" % (after + 1))  # JSON holds no line break, so data cannot look like an id.
    return chunk[start + 1 :] if start >= 0 else b"", kind == b"last"


class LogWriter:
    def __init__(self, store: Store, scope: Scope, run: str, retention: float) -> None:
        self.count = 0
        self.size = 0
        self.delay = FLUSH_SECONDS
        self.closed = False
        self.abandoned = False
        self._store = store
        self._scope = scope
        self._run = run
        self._retention = retention
        self._frames: list[bytes] = []
        self._written = 0
        self._failing = False
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None

    def add(self, events: Sequence[Event]) -> bytes:
        """Number a batch and return its frames. This runs for every delta."""
        frames = number_frames(events, self.count)
        self.count += len(events)
        self.size += len(frames)
        if not self.abandoned:
            self._frames.append(frames)
            if self._timer is None:
                self._write_later(self.delay)
        return frames

    @property
    def full(self) -> bool:
        return self.size - self._written > FULL_BYTES and not self.abandoned

    async def make_room(self) -> None:
        if not self._failing:
            await self.flush()
        elif self.size - self._written > MAX_UNWRITTEN_BYTES:
            log.error("the store is down and a run's log is too far behind; the run cannot be rejoined")
            self.abandon()

    async def flush(self) -> bool:
        """Write all that has been added. False if the store failed; it is then tried again on a timer."""
        goal = self.size
        while self._written < goal and not self.abandoned:
            await asyncio.shield(self._start_writing())
            if self._failing:
                return False
        return True

    def abandon(self) -> None:
        self.abandoned = True
        self._frames = []

    def _write_later(self, delay: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(delay, self._when_due)

    def _when_due(self) -> None:
        self._timer = None
        if self._frames:
            self._start_writing()

    def _start_writing(self) -> "asyncio.Task[None]":
        if self._writing is None:
            self._writing = asyncio.create_task(self._write())
        return self._writing

    async def _write(self) -> None:
        frames, size, count = self._frames, self.size, self.count
        taken, whole, kind = len(frames), b"".join(frames), b"last" if self.closed else b"more"
        ttl = self._retention if self.closed else max(self._retention, UNFINISHED_SECONDS)
        try:
            if taken:
                cut = await pieces.set_aside(self._store, self._scope, self._run, whole, ttl)
                chunk = b"%d %b\n%b" % (_WITH_PIECES if cut else VERSION, kind, cut or whole)
                await self._store.append(f"events:{self._run}", count, chunk, ttl)
            del frames[:taken]
            self._written, self._failing = size, False
        except StoreError:
            # It may have landed all the same. The next chunk then overlaps it, and readers skip by id.
            self._failing = True
        finally:
            self._writing = None
        if self._frames and self._timer is None:
            self._write_later(FLUSH_SECONDS if self._failing else self.delay)
