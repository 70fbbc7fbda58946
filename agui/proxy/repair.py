"""Reads one upstream stream into well-formed 1.0 events, mending what has only one right reading."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from agui.protocol.chunks import CHUNK_TYPES, ChunkExpander
from agui.protocol.ordering import OrderError, StreamState
from agui.protocol.reading import EventError, event_to_wire
from agui.protocol.unknown import UnknownParts
from agui.protocol.wire import Event, JsonObject, Usage
from agui.proxy.failures import INVALID_STREAM, UpstreamFailure, reported_failure
from agui.proxy.older_forms import OlderForms
from agui.proxy.quirks.langgraph import INTERRUPT_EVENT

_DELTAS = frozenset({"TEXT_MESSAGE_CONTENT", "TOOL_CALL_ARGS", "REASONING_MESSAGE_CONTENT"})
_MISSING_STARTS: dict[str, Event] = {
    "TEXT_MESSAGE_CONTENT": {"type": "TEXT_MESSAGE_START", "role": "assistant"},
    "REASONING_MESSAGE_CONTENT": {"type": "REASONING_MESSAGE_START", "role": "reasoning"},
}
_DONE = "[DONE]"


class Repair:
    """`RUN_*` events are kept back: the run's end is in `finished` or `failure`. Feed nothing after a failure."""

    def __init__(self, repairs: Counter[str], warn: Callable[[str], None], *, raw_events: bool = False) -> None:
        """`warn` is told of each unknown thing that is dropped."""
        self.finished: Event | None = None
        self.failure: UpstreamFailure | None = None
        self.usage: list[Usage] = []
        self.custom_interrupts: list[Event] = []
        """LangGraph's `on_interrupt` events. A client that saw one would answer it around the seal."""
        self.only_text = False
        """The last batch was nothing but deltas of an open message."""
        self._repairs = repairs
        self._raw_events = raw_events
        self._older_forms = OlderForms(repairs)
        self._unknown = UnknownParts(warn, INVALID_STREAM)
        self._chunks = ChunkExpander()
        self._state = StreamState()
        self._state.feed({"type": "RUN_STARTED"})
        self._started = False
        self._open_calls: dict[str, bool] = {}  # True once it has arguments.
        self._ended_calls: set[str] = set()
        self._text: object = self  # The message whose next plain delta needs no check; `self` equals no id.

    def feed(self, batch: Iterable[Any]) -> list[Event]:
        """Takes decoded JSON values, which it may change."""
        events: list[Event] = []
        self.only_text = True
        try:
            for event in batch:
                if type(event) is dict:
                    if not self._raw_events and "rawEvent" in event and event.get("name") != INTERRUPT_EVENT:
                        del event["rawEvent"]
                    if (
                        event.get("messageId") == self._text
                        and event.get("type") == "TEXT_MESSAGE_CONTENT"
                        and type(delta := event.get("delta")) is str
                        and delta
                        and (len(event) == 3 or _has_only_valid_extras(event))
                    ):
                        events.append(event)  # type: ignore[arg-type]  # Checked above; a cast is a call.
                        continue
                self._text, self.only_text = self, False
                self._read(event, events)
        except UpstreamFailure as failure:
            self.failure = failure
        except (EventError, OrderError) as error:
            self.failure = UpstreamFailure(f"The upstream sent an invalid event: {error}", code=INVALID_STREAM)
        return events

    def close(self) -> list[Event]:
        """The events that end whatever the upstream left open."""
        events: list[Event] = []
        for closing in self._chunks.end():
            self._order(closing, events)
        for closing in self._state.closing_events():
            self._repairs["missing-end"] += 1
            self._order(closing, events)
        return events

    def _read(self, given: object, events: list[Event]) -> None:
        if given == _DONE:
            self._repairs["done-marker"] += 1
            return
        if not isinstance(given, dict) or not isinstance(given.get("type"), str) or not given["type"]:
            raise UpstreamFailure("The upstream sent something that is not an AG-UI event.", code=INVALID_STREAM)
        if given["type"] == "RAW" and not self._raw_events:
            return
        upgraded = self._unknown.without(self._older_forms.upgrade(given))
        if upgraded is None:
            return
        kind = upgraded["type"]
        if not self._started and kind not in ("RUN_STARTED", "RUN_ERROR"):
            self._repairs["before-run-started"] += 1
        if kind == "RUN_STARTED":
            self._start_run()
            return
        event = event_to_wire(upgraded)
        if len(event) < len(upgraded):
            self._unknown.notice_fields(upgraded, event)
        if kind == "CUSTOM" and event["name"] == INTERRUPT_EVENT:
            self.custom_interrupts.append(event)
            return
        if not self._raw_events:
            event.pop("rawEvent", None)
        if kind in CHUNK_TYPES:
            self._repairs["chunk"] += 1
        for expanded in self._chunks.feed(event):
            self._order(expanded, events)
        if kind in ("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT") and "subagentRunId" not in event:
            self._text = event["messageId"] if event.get("delta") != "" and self.finished is None else self

    def _start_run(self) -> None:
        if self._started:
            # TanStack wraps each model call in a run of its own.
            self._repairs["run-started-again"] += 1
            self.finished = None
        self._started = True

    def _order(self, event: Event, events: list[Event]) -> None:
        kind = event["type"]
        if kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._end_run(event, events)
            return
        if kind in _DELTAS and not event["delta"] and "metadata" not in event:
            self._repairs["empty-delta"] += 1
            return
        if kind == "TOOL_CALL_RESULT" and event["toolCallId"] in self._open_calls:
            self._repairs["missing-end"] += 1
            self._order({"type": "TOOL_CALL_END", "toolCallId": event["toolCallId"]}, events)
        try:
            self._state.feed(event)
        except OrderError as error:
            self._mend(event, error, events)
            return
        if kind == "TOOL_CALL_END":
            del self._open_calls[event["toolCallId"]]
            self._ended_calls.add(event["toolCallId"])
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS"):
            self._open_calls[event["toolCallId"]] = kind == "TOOL_CALL_ARGS"
        events.append(event)

    def _mend(self, event: Event, error: OrderError, events: list[Event]) -> None:
        kind = event["type"]
        if error.rule == "not-open" and kind in _MISSING_STARTS:
            self._repairs["missing-start"] += 1
            start = _MISSING_STARTS[kind] | {"messageId": event["messageId"]}
            if "subagentRunId" in event:
                start["subagentRunId"] = event["subagentRunId"]
            self._order(start, events)
            self._order(event, events)
        elif error.rule == "not-open" and kind == "TOOL_CALL_ARGS" and event["toolCallId"] in self._ended_calls:
            self._repairs["late-arguments"] += 1
            events.append(event)  # The tracker has kept back the end of a call whose arguments were unfinished.
        elif error.rule == "not-open" and kind.endswith(("_END", "_FINISHED")):
            self._repairs["stray-end"] += 1
        elif error.rule == "already-open" and not (kind == "TOOL_CALL_START" and self._open_calls[event["toolCallId"]]):
            self._repairs["repeated-start"] += 1
        else:
            raise error

    def _end_run(self, event: Event, events: list[Event]) -> None:
        self.usage += event.get("usage", ())
        if event["type"] == "RUN_ERROR":
            events += self._state.closing_events()
            raise reported_failure(event["message"], event.get("code"))
        events += self.close()
        if self.finished is None or "outcome" in event:
            self.finished = event


def _has_only_valid_extras(event: JsonObject) -> bool:
    timestamp = event.get("timestamp")
    stamped = type(timestamp) is int and 0 <= timestamp < 2**53
    return len(event) == 3 + stamped + (type(event.get("metadata")) is dict)
