"""Starts runs, and stops them all."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from agui.dialects import STANDARD
from agui.dialects.standard import Dialect
from agui.interrupts.refusal import Refusal
from agui.interrupts.seal import Sealer
from agui.runtime.guard import Sink
from agui.runtime.observer import Observer
from agui.runtime.source import Caller, Source
from agui.runtime.task import RunTask
from agui.stores.base import Store

_TIME_FOR_LAST_EVENTS = 0.5


class Runner:
    def __init__(
        self, keys: Sequence[str], store: Store, *, snapshots: bool = True, observers: Sequence[Observer] = ()
    ) -> None:
        self.sealer = Sealer(keys)
        self.store = store
        self.observers = list(observers)
        self.active: set[RunTask] = set()
        self._snapshots = snapshots

    def start(
        self,
        source: Source,
        request: dict[str, Any],
        *,
        caller: Caller,
        sink: Sink,
        dialect: Dialect = STANDARD,
        headers: Mapping[str, str] | None = None,
        answerer: Caller | None = None,
        refusal: Refusal | None = None,
    ) -> RunTask:
        """Run a request from `read_input` as `caller`. With a `refusal`, a resume gets its pauses back instead.

        The sink is called straight from the producer, maybe from several tasks at once, and blocks to slow it down.
        """
        task = RunTask(
            source,
            request,
            caller=caller,
            answerer=answerer or caller,
            headers=headers or {},
            dialect=dialect,
            sink=sink,
            store=self.store,
            sealer=self.sealer,
            snapshots=self._snapshots,
            observers=self.observers,
            refusal=refusal,
        )
        self.active.add(task)
        task.done.add_done_callback(lambda _: self.active.discard(task))
        return task

    async def shutdown(self, grace: float) -> None:
        """Give every stream its terminal event, and claimed tools up to `grace` seconds to finish."""
        patience = max(grace - _TIME_FOR_LAST_EVENTS, 0)
        for task in self.active:
            task.stop("shutting-down", "The server is shutting down.", patience=patience)
        if self.active:
            await asyncio.wait([task.done for task in self.active], timeout=grace)
