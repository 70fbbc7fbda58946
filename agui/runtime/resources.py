"""What is opened or looked up once for a run, or for one request that is no run."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger("agui.runtime")


class Resources:
    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._making: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._entered: list[AbstractAsyncContextManager[object]] = []

    async def once(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        async with self._making[key]:
            if key not in self._made:
                self._made[key] = await make()
        made: T = self._made[key]
        return made

    def get(self, key: Hashable) -> Any:
        return self._made.get(key)

    async def enter(self, manager: AbstractAsyncContextManager[T]) -> T:
        """Call it in the task that calls `close`, as managers that hold a task group demand."""
        value = await manager.__aenter__()
        self._entered.append(manager)
        return value

    async def close(self) -> None:
        """No failure of the run is passed in: it would roll back what a tool has been recorded as doing."""
        while self._entered:
            try:
                await self._entered.pop().__aexit__(None, None, None)
            except Exception:
                log.exception("leaving a run's deps raised")
