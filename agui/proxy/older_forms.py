"""Brings events as frameworks really send them into 1.0 form. Anything malformed is left for validation to name."""

import uuid
from collections import Counter

from pydantic.alias_generators import to_camel

from agui.protocol import codec
from agui.protocol.events import EVENT_MODELS
from agui.protocol.wire import JsonObject

_THINKING = {
    "THINKING_START": "REASONING_START",
    "THINKING_END": "REASONING_END",
    "THINKING_TEXT_MESSAGE_START": "REASONING_MESSAGE_START",
    "THINKING_TEXT_MESSAGE_CONTENT": "REASONING_MESSAGE_CONTENT",
    "THINKING_TEXT_MESSAGE_END": "REASONING_MESSAGE_END",
}
_DATA_FIELDS = frozenset({"value", "snapshot", "event"})
"""Where null is a value, and not an absent field."""
_TOKEN_COUNTS = {"promptTokens": "inputTokens", "completionTokens": "outputTokens"}


class OlderForms:
    def __init__(self, repairs: Counter[str]) -> None:
        self._repairs = repairs
        self._thinking_ids: dict[str, str] = {}

    def upgrade(self, event: JsonObject) -> JsonObject:
        kind = event["type"]
        if kind in _THINKING:
            event = self._name_thinking(event)
        elif kind not in EVENT_MODELS:
            return event
        if nulls := {key for key, value in event.items() if value is None and key not in _DATA_FIELDS}:
            self._repairs["null-field"] += len(nulls)
            event = {key: value for key, value in event.items() if key not in nulls}
        if "_" in "".join(event):
            self._repairs["snake-case"] += 1
            event = {to_camel(key): value for key, value in event.items()} | {
                key: value for key, value in event.items() if "_" not in key
            }
        changes = _changes_for(event)
        if isinstance(timestamp := event.get("timestamp"), float):
            changes["timestamp"] = int(timestamp)
        if changes:
            self._repairs["older-form"] += 1
        event = event | changes
        if kind == "RUN_FINISHED":
            return event | {"threadId": "", "runId": ""}  # The client gets its own ids, whatever these were.
        return event

    def _name_thinking(self, event: JsonObject) -> JsonObject:
        """0.x reasoning has no ids: there is one span and one message open at a time."""
        self._repairs["older-form"] += 1
        family, _, step = event["type"].rpartition("_")
        message_id = self._thinking_ids.setdefault(family, str(uuid.uuid4()))
        if step == "END":
            del self._thinking_ids[family]
        event = event | {"type": _THINKING[event["type"]], "messageId": message_id}
        return event | {"role": "reasoning"} if event["type"] == "REASONING_MESSAGE_START" else event


def _changes_for(event: JsonObject) -> JsonObject:
    changes: JsonObject = {}
    match event["type"]:
        case "REASONING_MESSAGE_START" if event.get("role") != "reasoning":
            changes["role"] = "reasoning"
        case "TOOL_CALL_RESULT":
            if not _is_content(content := event.get("content")):
                changes["content"] = "" if content is None else codec.dumps_text(content)
            if "messageId" not in event:
                changes["messageId"] = str(uuid.uuid4())
        case "RUN_ERROR" if not isinstance(event.get("message"), str):
            error = event.get("error")
            changes["message"] = str((error.get("message") if isinstance(error, dict) else error) or "")
        case "RUN_FINISHED" if isinstance(event.get("outcome"), str):
            changes["outcome"] = _outcome_of_draft(event)
    if isinstance(code := event.get("code"), int):
        changes["code"] = str(code)
    if isinstance(usage := event.get("usage"), dict):
        changes["usage"] = [{_TOKEN_COUNTS.get(key, key): value for key, value in usage.items()}]
    return changes


def _is_content(content: object) -> bool:
    if isinstance(content, list):
        return bool(content) and all(
            isinstance(part, dict) and (part.get("type") == "text" or "source" in part) for part in content
        )
    return isinstance(content, str)


def _outcome_of_draft(event: JsonObject) -> JsonObject:
    """The draft had `outcome: "interrupt"`, with the interrupt or interrupts beside it."""
    if event["outcome"] != "interrupt":
        return {"type": event["outcome"]}
    if "interrupts" in event:
        return {"type": "interrupt", "interrupts": event["interrupts"]}
    given = event.get("interrupt")
    interrupt = {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else {}
    if "payload" in interrupt:
        interrupt["metadata"] = {"payload": interrupt.pop("payload")}
    return {"type": "interrupt", "interrupts": [{"id": "interrupt", "reason": "input_required"} | interrupt]}
