"""A store in this process's memory, for tests and single-process servers that may forget on restart."""

import asyncio
import heapq
import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Generic, TypeVar

from agui.stores._futures import settle, settle_from_thread
from agui.stores.base import Entry, Store

K = TypeVar("K", str, tuple[str, str])
V = TypeVar("V")

_PURGE_STEP = 64


class _Expiring(Generic[K, V]):
    """A mapping that forgets. Each put removes a few expired items, so it frees faster than it grows."""

    def __init__(self, forgotten: Callable[[K], None] | None = None) -> None:
        self.items: dict[K, tuple[V, float]] = {}
        self._due: list[tuple[float, K]] = []
        self._forgotten: Callable[[K], None] | None = forgotten

    def get(self, key: K) -> V | None:
        item = self.items.get(key)
        return item[0] if item and item[1] > time.time() else None

    def put(self, key: K, value: V, ttl: float) -> None:
        now = time.time()
        self.items[key] = (value, now + ttl)
        heapq.heappush(self._due, (now + ttl, key))
        if len(self._due) > 2 * len(self.items) + _PURGE_STEP:  # Renewals and deletions leave stale dates behind.
            self._due = [(expires, name) for name, (_, expires) in self.items.items()]
            heapq.heapify(self._due)
        for _ in range(_PURGE_STEP):
            if not self._due or self._due[0][0] > now:
                break
            _, due = heapq.heappop(self._due)
            if self.get(due) is None:
                self.remove(due)

    def remove(self, key: K) -> None:
        if self.items.pop(key, None) and self._forgotten:
            self._forgotten(key)


class MemoryStore(Store):
    """Seen by this process only, and lost when it ends."""

    shared = False

    def __init__(self) -> None:
        self._lock = threading.Lock()  # An application may run several event loops, each on its own thread.
        self._values: _Expiring[str, bytes] = _Expiring()
        self._logs: _Expiring[str, list[tuple[int, bytes]]] = _Expiring()
        self._members: _Expiring[tuple[str, str], bool] = _Expiring(self._unsort)
        self._sorted: dict[str, list[str]] = {}
        self._readers: dict[str, set[asyncio.Future[None]]] = {}

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            return [self._values.get(key) for key in keys]

    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        with self._lock:
            if expect and any(self._values.get(key) != value for key, value in expect.items()):
                return False
            for key, entry in entries.items():
                if entry is None:
                    self._values.remove(key)
                else:
                    self._values.put(key, entry.value, entry.ttl)
            return True

    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        with self._lock:
            entries = self._logs.get(log) or []
            if not entries or position > entries[-1][0]:
                entries.append((position, value))
            self._logs.put(log, entries, ttl)
            for reader in self._readers.get(log, ()):
                if reader.get_loop() is asyncio.get_running_loop():
                    settle(reader, None)
                else:
                    settle_from_thread(reader, None)

    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        while True:
            with self._lock:
                entries = self._logs.get(log) or []
                start = bisect_right(entries, after, key=itemgetter(0))
                if start < len(entries) or loop.time() >= deadline:
                    return entries[start : start + limit]
                woken = loop.create_future()
                self._readers.setdefault(log, set()).add(woken)
            timer = loop.call_at(deadline, settle, woken, None)
            try:
                await woken
            finally:
                timer.cancel()
                with self._lock:
                    self._readers[log].discard(woken)
                    if not self._readers[log]:
                        del self._readers[log]

    async def drop(self, log: str) -> None:
        with self._lock:
            self._logs.remove(log)

    async def index(self, index: str, member: str, ttl: float) -> None:
        with self._lock:
            if (index, member) not in self._members.items:
                insort(self._sorted.setdefault(index, []), member)  # Code points sort as their UTF-8 bytes do.
            self._members.put((index, member), True, ttl)

    async def unindex(self, index: str, members: Sequence[str]) -> None:
        with self._lock:
            for member in members:
                self._members.remove((index, member))

    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        with self._lock:
            names = self._sorted.get(index, [])
            later = (names[i] for i in range(bisect_right(names, after), len(names)))
            return list(islice((name for name in later if self._members.get((index, name))), limit))

    async def ping(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def _unsort(self, key: tuple[str, str]) -> None:
        index, member = key
        names = self._sorted[index]
        del names[bisect_left(names, member)]
        if not names:
            del self._sorted[index]
