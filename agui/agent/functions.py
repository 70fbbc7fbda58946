"""Reading and calling a developer's functions."""

import asyncio
import contextvars
import inspect
import threading
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any


def developer_names() -> dict[str, Any]:
    """The local names of the code that called into this package, for annotations that are stored as text."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("agui."):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def resolve_annotation(annotation: Any, function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """The type that an annotation means; `Any` if there is none. Raises NameError if it names something unknown."""
    if annotation is inspect.Parameter.empty:
        return Any
    target = inspect.unwrap(getattr(function, "func", function))
    target = target if hasattr(target, "__globals__") else type(target).__call__
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(holder, getattr(target, "__globals__", {}), dict(names), include_extras=True)["value"]


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a sync one in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(*args, **kwargs), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(outcome))

    # Not a pool: a few slow tools would queue all the others, and a hung one would keep the process from exiting.
    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True, name="agui-tool").start()
    value, error = await done
    if error is not None:
        raise error
    return await awaited(value)
