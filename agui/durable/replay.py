"""Reading a run's log, on any replica, up to its end or its death."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from agui.durable import pieces
from agui.durable.log import number_frames, read_chunk
from agui.durable.records import DurableError, Policy
from agui.durable.runs import RunRecord, RunRecords
from agui.protocol.sse import encode_events
from agui.protocol.wire import Event
from agui.stores.base import Entry, Store, StoreError

Write = Callable[[bytes], Awaitable[None]]

STORE_PATIENCE_SECONDS = 30.0
_WAIT_SECONDS = 1.0
_LOOKS_AT_A_LAPSED_LEASE = 3
"""After an outage of the store, a live run needs a moment to take its lease again."""
_CHUNKS_AT_ONCE = 16

_LOST = "The server that ran this stopped before the run ended."


class Replay:
    def __init__(self, store: Store, runs: RunRecords, policy: Policy, record: RunRecord, after: int) -> None:
        self.record = record
        self._store = store
        self._runs = runs
        self._policy = policy
        self._after = after
        self._log = f"events:{record.key}"
        self._lapsed = 0
        self._has_last = False
        self._show_presence_at = 0.0

    @property
    def exhausted(self) -> bool:
        """The reader already has the run's last event."""
        return self._has_last or self._after == self.record.events

    async def check(self) -> None:
        """Raise `DurableError` for what can be known before any event is sent."""
        record = self.record
        if fault := self._fault():
            raise fault
        if record.events is not None and not await self._store.read(self._log, record.events - 1, limit=1):
            raise DurableError("run-expired", "This run's events are no longer kept. Restore its thread instead.")
        if record.events is None and self._after:
            # A reply that was finished early is whole long before its run ends.
            for position, chunk in await self._store.read(self._log, self._after - 1, limit=1):
                self._has_last = position == self._after and read_chunk(chunk, position)[1]

    def _fault(self) -> DurableError | None:
        if self.record.erased:
            return DurableError("run-erased", "This run's events were erased with its thread, or by a rollback.")
        if self.record.events is not None and self._after > self.record.events:
            return DurableError("invalid-offset", f"This run's last event has the id {self.record.events}.")
        return None

    async def play(self, write: Write) -> None:
        failing_since = None
        while not self.exhausted:
            try:
                if await self._advance(write):
                    return None
                failing_since = None
            except StoreError:
                failing_since, self._lapsed = failing_since or time.monotonic(), 0
                if time.monotonic() - failing_since > STORE_PATIENCE_SECONDS:
                    # No id: the run may be well, and a later rejoin goes on from the last real event.
                    return await write(encode_events(self._failure("store-unavailable", "The store is not available.")))
                await asyncio.sleep(_WAIT_SECONDS / 4)
        return None

    async def _advance(self, write: Write) -> bool:
        """Send what is new, or wait a little for it. True at the end."""
        await self._show_presence()
        chunks = await self._store.read(self._log, self._after, limit=_CHUNKS_AT_ONCE, wait=_WAIT_SECONDS)
        for position, chunk in chunks:
            stored, last = read_chunk(chunk, self._after)
            if not (frames := await pieces.put_back(self._store, stored)):
                return await self._fail(write, "run-lost", "The store has lost some of this run's events.")
            self._after, self._lapsed = position, 0
            await write(frames)
            if last:
                return True
        if chunks:
            return False
        record, alive = await self._runs.status(self.record.key)
        self.record = record or self.record
        if fault := self._fault():
            return await self._fail(write, fault.code, str(fault))
        self._lapsed = 0 if alive else self._lapsed + 1
        if self._lapsed >= _LOOKS_AT_A_LAPSED_LEASE and not self.exhausted:
            return await self._fail(write, "run-lost", _LOST)
        return False

    async def _show_presence(self) -> None:
        """A run that has a reader is not abandoned, and writes its log more often."""
        if self.record.events is None and time.monotonic() >= self._show_presence_at:
            timeout = self._policy.detached_timeout
            await self._store.write({f"watched:{self.record.key}": Entry(b"1", timeout + 2 * _WAIT_SECONDS)})
            self._show_presence_at = time.monotonic() + min(timeout / 4, 10)

    async def _fail(self, write: Write, code: str, message: str) -> bool:
        await write(number_frames(self._failure(code, message), self._after))
        return True

    def _failure(self, code: str, message: str) -> list[Event]:
        started: Event = {"type": "RUN_STARTED", "threadId": self.record.thread, "runId": self.record.run}
        error: Event = {"type": "RUN_ERROR", "message": message, "code": code}
        return [error] if self._after else [started, error]
