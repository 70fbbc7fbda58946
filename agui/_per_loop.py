"""Connection pools belong to one event loop, while the objects that own them are made at import time."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerLoop(Generic[T]):
    """One resource for each running loop: made on first use, and closed when the loop ends or this is dropped."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> None:
        self._make = make
        self._close: Callable[[T], Awaitable[object]] = close
        self._held: dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None, None]]] = {}

    async def get(self) -> T:
        loop = asyncio.get_running_loop()
        held = self._held.get(loop)
        if held is None:
            for ended in [other for other in list(self._held) if other.is_closed()]:
                self._held.pop(ended, None)
            resource = self._make()
            held = self._held[loop] = (resource, _keep(resource, self._close))
            await anext(held[1])
        return held[0]

    async def close(self) -> None:
        """Close the running loop's resource. The next `get` makes another."""
        if held := self._held.pop(asyncio.get_running_loop(), None):
            await held[1].aclose()


async def _keep(resource: T, close: Callable[[T], Awaitable[object]]) -> AsyncGenerator[None, None]:
    # Finalising suspended generators is the only shutdown hook that asyncio offers.
    try:
        yield
    finally:
        await close(resource)
