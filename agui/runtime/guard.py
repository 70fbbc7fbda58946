"""The stream guard: only well-ordered events leave, and what left is known."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from agui.dialects.wire import Wire
from agui.interrupts.refusal import RunFailure
from agui.protocol import codec
from agui.protocol.fold import Fold
from agui.protocol.ordering import OrderError, StreamState
from agui.protocol.wire import Event, Message

Sink = Callable[[list[Event]], Awaitable[None]]

MAX_SNAPSHOT_BYTES = 10_000_000
"""The reference client fails on a frame over 10 Mi characters. A pause works without its snapshot."""
_SENDS_BETWEEN_YIELDS = 32

log = logging.getLogger("agui.runtime")


def text_events(message_id: str, text: str) -> list[Event]:
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text},
        {"type": "TEXT_MESSAGE_END", "messageId": message_id},
    ]


class Guard:
    def __init__(self, messages: list[Message], state: Any, wire: Wire, sink: Sink, snapshots: bool) -> None:
        self.fold = Fold(messages, state)
        self.order = StreamState()
        self.sink: Sink | None = sink
        self.closed = False
        self.replied_early = False
        """The client's stream has ended while the run goes on."""
        self._presenter = wire.presenter()
        self.snapshots = snapshots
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
        if not self.snapshots:
            events = [event for event in events if event["type"] != "MESSAGES_SNAPSHOT"]
        if self.sink is not None and events:
            await self.sink(self._presenter.adapt(events))
        self._until_yield -= 1
        if not self._until_yield:
            # A producer that never awaits would otherwise freeze the server.
            self._until_yield = _SENDS_BETWEEN_YIELDS
            await asyncio.sleep(0)

    async def deliver(self, events: list[Event]) -> None:
        """Pass on events that the runtime built itself, without folding them."""
        if self.sink is not None and events:
            await self.sink(self._presenter.adapt(events))

    def last(self, events: list[Event]) -> list[Event]:
        """The stream's last events as the client should get them, or none if it has ended. Nothing is sent later."""
        sink, self.sink = self.sink, None
        return [] if sink is None else self._presenter.adapt(events)

    def close(self) -> list[Event]:
        """Take no more from the source, and return the events that close whatever it left open."""
        self.closed = True
        return self.order.closing_events()

    async def restate(self, messages: list[Message]) -> None:
        """Replace the history, here and in the client."""
        self.fold = Fold(messages, self.fold.state)
        if not self.closed:
            await self.deliver(self.snapshot())

    def before_pause(self, *, in_subagent: bool) -> list[Event]:
        return self._presenter.before_pause(self.snapshot, in_subagent=in_subagent)

    def snapshot(self) -> list[Event]:
        if not self.snapshots or self.sink is None:
            return []
        # Clients never send activity back, and keep their own only while a snapshot has none.
        messages = [message for message in self.fold.messages() if message["role"] != "activity"]
        if len(codec.dumps(messages)) > MAX_SNAPSHOT_BYTES:
            log.warning("a messages snapshot over %d bytes was left out", MAX_SNAPSHOT_BYTES)
            return []
        return [{"type": "MESSAGES_SNAPSHOT", "messages": messages}]
