"""The stream guard: only well-ordered events leave, and what left is known."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from agui.dialects.standard import STATUS_KEY, Dialect, Event
from agui.interrupts.calls import result_id
from agui.protocol import codec
from agui.protocol.fold import Fold
from agui.protocol.ordering import OrderError, StreamState
from agui.runtime.source import RunFailure, Settled

Sink = Callable[[list[Event]], Awaitable[None]]

MAX_SNAPSHOT_BYTES = 10_000_000
"""The reference client fails on a frame over 10 Mi characters. A pause works without its snapshot."""
_SENDS_BETWEEN_YIELDS = 32

log = logging.getLogger("agui.runtime")


def result_event(call_id: str, settled: Settled, subagent_run_id: str | None = None) -> Event:
    event: Event = {
        "type": "TOOL_CALL_RESULT",
        "messageId": result_id(call_id),
        "toolCallId": call_id,
        "content": settled.content,
        "role": "tool",
    }
    if settled.status != "ok":
        event["metadata"] = {STATUS_KEY: settled.status}
    if subagent_run_id:
        event["subagentRunId"] = subagent_run_id
    return event


class Guard:
    def __init__(
        self, messages: list[dict[str, Any]], state: Any, dialect: Dialect, sink: Sink, snapshots: bool
    ) -> None:
        self.fold = Fold(messages, state)
        self.order = StreamState()
        self.sink: Sink | None = sink
        self.closed = False
        self._presenter = dialect.presenter()
        self._snapshots = snapshots
        self._until_yield = _SENDS_BETWEEN_YIELDS

    async def send(self, events: list[Event]) -> None:
        """Check, fold and pass on a batch. This runs for every delta."""
        if self.closed:
            return  # A claimed tool outlived its run.
        check, fold, sent = self.order.feed, self.fold.apply, 0
        try:
            for event in events:
                check(event)
                fold(event)
                sent += 1
        except OrderError as error:
            await self.deliver(events[:sent])
            message = f"The agent sent {events[sent].get('type')} out of order ({error.rule})."
            raise RunFailure(message, code="invalid-event") from error
        if not self._snapshots:
            events = [event for event in events if event["type"] != "MESSAGES_SNAPSHOT"]
        if self.sink is not None and events:
            await self.sink(self._presenter.adapt(events))
        self._until_yield -= 1
        if not self._until_yield:
            # A producer that never awaits would otherwise freeze the server.
            self._until_yield = _SENDS_BETWEEN_YIELDS
            await asyncio.sleep(0)

    async def deliver(self, events: list[Event], *, last: bool = False) -> None:
        """Pass on events that the runtime built itself, without folding them."""
        sink = self.sink
        if last:
            self.sink = None
        if sink is not None and events:
            await sink(self._presenter.adapt(events))

    def close(self) -> list[Event]:
        """Take no more from the source, and return the events that close whatever it left open."""
        self.closed = True
        return self.order.closing_events()

    async def restate(self, messages: list[dict[str, Any]]) -> None:
        """Replace the history, here and in the client."""
        self.fold = Fold(messages, self.fold.state)
        if not self.closed:
            await self.deliver(self.snapshot())

    def before_pause(self, *, in_subagent: bool) -> list[Event]:
        return self._presenter.before_pause(self.snapshot, in_subagent=in_subagent)

    def snapshot(self) -> list[Event]:
        if not self._snapshots or self.sink is None:
            return []
        # Clients never send activity back, and keep their own only while a snapshot has none.
        messages = [message for message in self.fold.messages() if message["role"] != "activity"]
        if len(codec.dumps(messages)) > MAX_SNAPSHOT_BYTES:
            log.warning("a messages snapshot over %d bytes was left out", MAX_SNAPSHOT_BYTES)
            return []
        return [{"type": "MESSAGES_SNAPSHOT", "messages": messages}]
