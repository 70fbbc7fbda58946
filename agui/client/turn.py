"""One request's stream, read into what came of it."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

from agui.client.errors import ClientError, StreamError
from agui.client.interrupts import OpenInterrupt, calls_by_id, open_interrupts
from agui.protocol import wire
from agui.protocol.chunks import ChunkExpander
from agui.protocol.fold import Fold
from agui.protocol.messages import ToolCall
from agui.protocol.ordering import OrderError, StreamState
from agui.protocol.outcomes import TokenUsage
from agui.protocol.reading import EventError, event_to_wire

if TYPE_CHECKING:
    from agui.protocol.events import Event

_MAX_WARNINGS = 20

log = logging.getLogger("agui.client")


@dataclass(kw_only=True)
class Turn:
    """What came of one request."""

    outcome: Literal["success", "interrupt", "cancelled", "error"]
    text: str
    """What the agent said, with a blank line between messages. Subagents' text is left out."""
    interrupts: list[OpenInterrupt]
    pending_calls: list[ToolCall]
    """Calls to frontend tools, which wait for `add_result`."""
    tool_results: dict[str, Any]
    """The content of each result that was streamed, by call id."""
    result: Any
    usage: list[TokenUsage]
    wire_events: list[wire.Event] = field(repr=False)

    @cached_property
    def events(self) -> "list[Event]":
        return [typed(event) for event in self.wire_events]


class RunError(ClientError):
    """The run ended with `RUN_ERROR`. What it streamed before that is in `turn`, and in the conversation."""

    def __init__(self, message: str, code: str | None, turn: Turn) -> None:
        super().__init__(f"{message} ({code})" if code else message)
        self.message = message
        self.code = code
        self.turn = turn


def typed(event: wire.Event) -> "Event":
    from agui.protocol.events import EVENT_MODELS

    return cast("Event", EVENT_MODELS[event["type"]].model_validate(event))


class TurnReader:
    """Checks a stream and folds it. It reads on past `RUN_FINISHED`, which an error or another run may follow."""

    def __init__(self, request: wire.RunInput) -> None:
        from agui.protocol.unknown import UnknownParts  # With the event models, which are slow to build.

        self._unknown = UnknownParts(self._warn, "unknown-outcome")
        self._dropped: set[str] = set()
        self.fold = Fold(request["messages"], request.get("state"))
        self.finished: wire.Event | None = None
        self.error: wire.Event | None = None
        self._frontend_tools = {tool["name"] for tool in request["tools"]}
        self._chunks = ChunkExpander()
        self._order = StreamState()
        self._events: list[wire.Event] = []

    def feed(self, received: object) -> list[wire.Event]:
        """The events that one frame stands for: none if its type is unknown, and several for a chunk."""
        try:
            events = self._known(received)
            for event in events:
                self._order.feed(event)
                self.fold.apply(event)
                if event["type"] == "RUN_STARTED":
                    self.error = None
                elif event["type"] == "RUN_FINISHED":
                    self.finished = event
                elif event["type"] == "RUN_ERROR":
                    self.error = event
        except (EventError, OrderError) as error:
            raise StreamError(f"The stream broke the protocol: {error}") from error
        self._events += events
        return events

    def _known(self, received: object) -> list[wire.Event]:
        if not (isinstance(received, dict) and isinstance(received.get("type"), str)):
            return self._chunks.feed(event_to_wire(received))
        if (known := self._unknown.without(received)) is None:
            return []
        event = event_to_wire(known)
        self._unknown.notice_fields(known, event)
        return self._chunks.feed(event)

    def _warn(self, what: str) -> None:
        if what not in self._dropped and len(self._dropped) < _MAX_WARNINGS:
            self._dropped.add(what)
            log.warning("dropped the %s, which AG-UI 1.0 does not have", what)

    def end(self) -> Turn:
        if self._order.phase not in ("finished", "failed"):
            raise StreamError("The stream ended without RUN_FINISHED or RUN_ERROR")
        finished: wire.Event = self.finished or {"type": "RUN_FINISHED"}
        outcome = finished.get("outcome", wire.Outcome(type="success"))
        messages = self.fold.messages()
        assert outcome["type"] != "suspended"  # Only a subagent's.
        usage = (self.error or finished).get("usage") or finished.get("usage", ())
        return Turn(
            outcome="error" if self.error else outcome["type"],
            text=self._text(),
            interrupts=open_interrupts(outcome.get("interrupts", ()), messages),
            pending_calls=[] if self.error or outcome["type"] == "cancelled" else self._pending(outcome, messages),
            tool_results={event["toolCallId"]: event["content"] for event in self._of_type("TOOL_CALL_RESULT")},
            result=finished.get("result"),
            usage=[TokenUsage.model_validate(entry) for entry in usage],
            wire_events=self._events,
        )

    def _of_type(self, kind: wire.EventType) -> list[wire.Event]:
        return [event for event in self._events if event["type"] == kind]

    def _text(self) -> str:
        said: dict[str, list[str]] = {
            start["messageId"]: []
            for start in self._of_type("TEXT_MESSAGE_START")
            if start.get("role", "assistant") == "assistant" and "subagentRunId" not in start
        }
        for event in self._of_type("TEXT_MESSAGE_CONTENT"):
            said.get(event["messageId"], []).append(event["delta"])
        return "\n\n".join(filter(None, map("".join, said.values())))

    def _pending(self, outcome: wire.Outcome, messages: list[wire.Message]) -> list[ToolCall]:
        calls = calls_by_id(messages)
        ids = outcome.get("pendingToolCallIds")
        if ids is None:  # An interrupt outcome has no such list, and nor has a server from before 1.0.
            settled = {item.get("toolCallId") for item in (*messages, *outcome.get("interrupts", ()))}
            started = self._of_type("TOOL_CALL_START")
            ids = [start["toolCallId"] for start in started if start["toolCallName"] in self._frontend_tools]
            ids = [call_id for call_id in ids if call_id not in settled]
        return [ToolCall.model_validate(calls[call_id]) for call_id in dict.fromkeys(ids) if call_id in calls]
