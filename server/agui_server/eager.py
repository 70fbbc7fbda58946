"""Starts a coroutine at once, and pays for a task only if it has to wait."""

import asyncio
import types
from collections.abc import Coroutine, Generator
from contextlib import closing, suppress
from contextvars import Context
from typing import Any

FINISHED = object()


def start_eagerly(coroutine: Coroutine[Any, Any, None], context: Context) -> asyncio.Task[None] | None:
    """Run `coroutine` up to its first wait. Returns the task that runs the rest, or None if there was no rest.

    Python 3.12's eager tasks do the same, but build a task even when nothing waits.
    """
    awaited = context.run(next, coroutine.__await__(), FINISHED)
    if awaited is FINISHED:
        return None
    return asyncio.create_task(_finish(coroutine, awaited), context=context)


async def _finish(coroutine: Coroutine[Any, Any, None], awaited: object) -> None:
    await rest_of(coroutine, awaited)


@types.coroutine
def rest_of(begun: Any, awaited: object) -> Generator[Any, None, None]:
    """Go on with a coroutine that was stepped by hand, and stopped at `awaited`."""
    with closing(begun):
        with suppress(Exception):  # once resumed, the coroutine reads the failure from its future
            yield awaited
        yield from begun
