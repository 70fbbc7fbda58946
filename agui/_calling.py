"""Calling an application's function, sync or async."""

import asyncio
import contextvars
import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
Threads = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a sync function on some thread, as `asyncio.to_thread` does."""

THREADS_PER_FUNCTION = 256
STALL_SECONDS = 0.25

log = logging.getLogger("agui.agent")
_hooks_on_threads = contextvars.ContextVar("agui_hooks_on_threads", default=False)
_stallers: set[object] = set()
_allowances: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


async def awaited(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


def place_sync_hooks(*, on_threads: bool) -> None:
    """For this task, and those that it starts."""
    if _hooks_on_threads.get() != on_threads:
        _hooks_on_threads.set(on_threads)


def background_context() -> contextvars.Context:
    """For a task that calls hooks, and outlives the request that starts it. It keeps nothing else of that request."""
    context = contextvars.Context()
    context.run(place_sync_hooks, on_threads=_hooks_on_threads.get())
    return context


async def call_hook(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Hooks and rules may count on the loop's thread, unless placed elsewhere. One that holds it up is named, once."""
    if _hooks_on_threads.get():
        return await call_off_loop(function, *args, **kwargs)
    began = time.monotonic()
    try:
        value = function(*args, **kwargs)
    finally:
        if (took := time.monotonic() - began) > STALL_SECONDS and (key := _name_of(function)) not in _stallers:
            _stallers.add(key)
            name = getattr(function, "__qualname__", type(function).__qualname__)
            log.warning("%s held up every caller for %.1f s. Make it async, or set AGUI_SYNC_HOOKS=thread.", name, took)
    return await awaited(value)


async def call_on(threads: Threads, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or give a sync one to `threads`."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await awaited(await threads(partial(function, *args, **kwargs)))


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or give a sync one a thread.

    Each function has its own allowance of threads, so a slow one queues only its own calls.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    key = asyncio.get_running_loop(), _name_of(function)
    allowance = _allowances.setdefault(key, asyncio.Semaphore(THREADS_PER_FUNCTION))
    return await awaited(await _on_a_thread(partial(function, *args, **kwargs), allowance))


def _name_of(function: Callable[..., Any]) -> object:
    """The same for the closures and partials that are made anew for each request."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return getattr(function, "__code__", type(function))


async def _on_a_thread(function: Callable[[], Any], allowance: asyncio.Semaphore) -> Any:
    """Not a pool, whose threads would keep the process alive while one function hangs."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def end(outcome: tuple[Any, BaseException | None]) -> None:
        allowance.release()  # Only now, since a thread outlasts a caller that gave up.
        if not done.done():
            done.set_result(outcome)

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(end, outcome)

    await allowance.acquire()
    try:
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True, name="agui-tool").start()
    except RuntimeError:  # The system has no more threads.
        allowance.release()
        raise
    value, error = await done
    if error is not None:
        raise error
    return value
