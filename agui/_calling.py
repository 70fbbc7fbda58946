"""Calling an application's function, sync or async, without blocking the loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
Threads = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a sync function on some thread, as `asyncio.to_thread` does."""


async def awaited(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


async def call_on(threads: Threads, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or give a sync one to `threads`."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await awaited(await threads(partial(function, *args, **kwargs)))


async def own_thread(function: Callable[[], Any]) -> Any:
    """Not a pool: a few slow functions would queue all the others, and a hung one would keep the process alive."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(outcome))

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True, name="agui-tool").start()
    value, error = await done
    if error is not None:
        raise error
    return value


call_off_loop = partial(call_on, own_thread)
