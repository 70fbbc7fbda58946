"""One task for all of a process's runs: it renews their leases, and hears of cancels and readers."""

import asyncio
import time
from contextlib import suppress
from contextvars import Context
from typing import Protocol

from agui.durable.runs import LEASE, LEASE_SECONDS
from agui.stores.base import Store, StoreError

POLL_SECONDS = 0.25
_RENEW_SECONDS = LEASE_SECONDS / 4
_RUNS_AT_ONCE = 500


class Tended(Protocol):
    def tend(self, *, stop: bool, watched: bool) -> None: ...


class Heartbeat:
    def __init__(self, store: Store) -> None:
        self.runs: dict[str, Tended] = {}
        self._store = store
        self._task: asyncio.Task[None] | None = None

    def add(self, key: str, run: Tended) -> None:
        self.runs[key] = run
        if self._task is None or self._task.done() or self._task.get_loop() is not asyncio.get_running_loop():
            self._task = asyncio.create_task(self._beat(), context=Context())

    def close(self) -> None:
        if self._task is not None and self._task.get_loop() is asyncio.get_running_loop():
            self._task.cancel()
        self._task = None

    async def _beat(self) -> None:
        renew_at = time.monotonic() + _RENEW_SECONDS
        while self.runs:
            await asyncio.sleep(POLL_SECONDS)
            keys, now = list(self.runs), time.monotonic()
            groups = [keys[start : start + _RUNS_AT_ONCE] for start in range(0, len(keys), _RUNS_AT_ONCE)]
            if now >= renew_at:
                with suppress(StoreError):
                    for group in groups:
                        await self._store.write({f"alive:{key}": LEASE for key in group if key in self.runs})
                    renew_at = now + _RENEW_SECONDS
            for group in groups:
                await self._poll(group)

    async def _poll(self, keys: list[str]) -> None:
        names = [f"{kind}:{key}" for key in keys for kind in ("stop", "watched")]
        try:
            found = await self._store.get(names)
        except StoreError:
            found = [None] * len(names)
        for key, stop, watched in zip(keys, found[::2], found[1::2], strict=True):
            if run := self.runs.get(key):
                run.tend(stop=stop is not None, watched=watched is not None)
