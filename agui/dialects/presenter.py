"""Fitting one run's events to the way a client groups them into messages.

Of the standard clients, assistant-ui sets the terms. It pours a run into one message, which takes the first id that it
sees, and starts another only when text starts. It hangs a pause on the message that it is filling, but looks for it on
the last one. An empty text message is how the server steers it; the other clients show nothing for one.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

Event = dict[str, Any]

HOLDER_PREFIX = "agui_holder_"
"""Starts the id of an empty message that gives assistant-ui somewhere to put what is not the root model's."""

_GROUPING = frozenset({"TEXT_MESSAGE_START", "TOOL_CALL_START", "TOOL_CALL_RESULT", "SUBAGENT_STARTED"})


class Presenter(ABC):
    @abstractmethod
    def adapt(self, events: list[Event]) -> list[Event]:
        """A batch as the client should get it. This runs for every delta."""

    @abstractmethod
    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        """What goes before an interrupt outcome: the messages snapshot, wherever the client can take one."""


class StandardPresenter(Presenter):
    def __init__(self) -> None:
        self._filling: str | None = None
        self._started: set[str] = set()
        self._open_calls: set[str] = set()
        self._delegated = False

    def adapt(self, events: list[Event]) -> list[Event]:
        for event in events:
            if event["type"] in _GROUPING:
                return [shown for event in events for shown in self._present(event)]
        return events

    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        # assistant-ui would list a subagent's messages as the root's, after the one with the pause.
        events = [] if in_subagent or self._delegated else snapshot()
        if not events:
            return []
        if self._filling is None:
            # A snapshot deletes assistant-ui's message until it has an id. Elsewhere it deletes the holder.
            return [*_holder(), *events]
        last = next((item["id"] for item in reversed(events[0]["messages"]) if item["role"] == "assistant"), None)
        return events if last == self._filling else []

    def _present(self, event: Event) -> list[Event]:
        kind = event["type"]
        if kind == "SUBAGENT_STARTED":
            self._delegated = True
            # A subagent whose call came in an earlier run cannot be nested, so its text would join the root's next.
            if self._filling is None and "parentToolCallId" in event:
                holder = _holder()
                self._filling = holder[0]["messageId"]
                return [*holder, event]
        elif kind == "TOOL_CALL_RESULT":
            self._open_calls.discard(event["toolCallId"])
        elif "subagentRunId" not in event:
            if kind == "TEXT_MESSAGE_START":
                self._fill(event["messageId"])
            elif kind == "TOOL_CALL_START":
                return self._present_call(event)
        return [event]

    def _present_call(self, event: Event) -> list[Event]:
        parent = event.get("parentMessageId")
        # Calls that may pause together stay in one message, or they lose the built-in approval.
        is_next_step = parent not in self._started and not self._open_calls
        self._open_calls.add(event["toolCallId"])
        if self._filling is None:
            # Other clients name a call's own message after the call; assistant-ui has to be told.
            self._fill(parent or event["toolCallId"])
            return [{**event, "parentMessageId": self._filling}]
        if parent is not None and is_next_step:
            self._fill(parent)
            return [*_empty_message(parent), event]
        return [event]

    def _fill(self, message_id: str) -> None:
        self._filling = message_id
        self._started.add(message_id)


def without_holders(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The history without holders and the text that they caught. Calls stay, since their results do."""
    kept = []
    for message in messages:
        if not message["id"].startswith(HOLDER_PREFIX) or message["role"] != "assistant":
            kept.append(message)
        elif message.get("toolCalls"):
            kept.append({key: value for key, value in message.items() if key != "content"})
    return kept


def _holder() -> list[Event]:
    return _empty_message(HOLDER_PREFIX + secrets.token_hex(12))


def _empty_message(message_id: str) -> list[Event]:
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"},
        {"type": "TEXT_MESSAGE_END", "messageId": message_id},
    ]
