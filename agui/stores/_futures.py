"""Finishing a future from any thread."""

import asyncio
from contextlib import suppress
from typing import Any


def settle(future: "asyncio.Future[Any]", outcome: object) -> None:
    """Give a future its result, or its exception, unless it is done. Call it on the future's own loop."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def settle_from_thread(future: "asyncio.Future[Any]", outcome: object) -> None:
    with suppress(RuntimeError):  # Its loop has closed, so nobody is waiting.
        future.get_loop().call_soon_threadsafe(settle, future, outcome)
