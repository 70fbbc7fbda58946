"""Folds events into the history and state that the reference client would hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from agui.protocol.chunks import CHUNK_TYPES
from agui.protocol.history import History
from agui.protocol.patch import PatchError, apply_patch
from agui.protocol.snapshots import merge_snapshot
from agui.protocol.wire import Event, EventType, Message, ToolCall


class Fold:
    """Applies well-formed events in wire form. Expand chunks first, with `ChunkExpander`.

    It changes nothing that it was given, and nothing that it has handed out. It shares data with both, so the caller
    must not change them in place either. As in the client, a patch that does not apply is skipped.
    """

    def __init__(self, messages: Sequence[Message] = (), state: Any = None) -> None:
        self.state = state
        self._has_state = state is not None
        self._history = History(messages)
        # Deltas are joined only when someone asks for the messages.
        self._texts: dict[str, list[str]] = {}
        self._arguments: dict[str, list[str]] = {}
        self._restarted_calls: set[str] = set()

    def apply(self, event: Event) -> None:
        kind = event["type"]
        if kind == "TEXT_MESSAGE_CONTENT":
            deltas = self._texts.get(event["messageId"])
            if deltas is not None and "metadata" not in event:
                deltas.append(event["delta"])
                return
        if handle := _HANDLERS.get(kind):
            handle(self, event)
        elif kind in CHUNK_TYPES:
            raise ValueError(f"{kind} must go through a ChunkExpander before it is folded")

    def messages(self) -> list[Message]:
        self._join_texts()
        for call_id, deltas in self._arguments.items():
            if call := self._history.writable_call(call_id):
                call["function"]["arguments"] = "".join(deltas)
        self._arguments.clear()
        return self._history.export()

    def _join_texts(self) -> None:
        for message_id, deltas in self._texts.items():
            if message := self._text_message(message_id):
                message["content"] = "".join(deltas)
        self._texts.clear()

    def _text_message(self, message_id: str) -> Message | None:
        slot = self._history.find(message_id)
        if slot is None or self._history.slots[slot]["role"] == "activity":
            return None
        return self._history.writable(slot)

    def _start_run(self, event: Event) -> None:
        self._restarted_calls.clear()
        for message in event["input"]["messages"] if "input" in event else ():
            if self._history.find(message["id"]) is None:
                self._history.append(message)

    def _start_text(self, event: Event) -> None:
        if self._history.find(event["messageId"]) is None:
            message: Message = {"id": event["messageId"], "role": event.get("role", "assistant"), "content": ""}
            if "name" in event:
                message["name"] = event["name"]
            _take_owner(message, event)
            self._history.append(message)
        self._end_text(event)

    def _extend_text(self, event: Event) -> None:
        message = self._text_message(event["messageId"])
        if message is not None:
            content = message.get("content")
            self._texts.setdefault(message["id"], [content if isinstance(content, str) else ""]).append(event["delta"])
            _merge_metadata(message, event)

    def _end_text(self, event: Event) -> None:
        if "metadata" in event:
            _merge_metadata(self._text_message(event["messageId"]), event)

    def _start_call(self, event: Event) -> None:
        call_id = event["toolCallId"]
        call = self._history.writable_call(call_id)
        if call is None:
            call = {"id": call_id, "type": "function", "function": {"name": event["toolCallName"], "arguments": ""}}
            self._history.add_call(self._message_for_call(event), call)
        else:
            call["function"]["name"] = event["toolCallName"]
            self._restarted_calls.add(call_id)
        _merge_metadata(call, event)

    def _message_for_call(self, event: Event) -> int:
        history, parent_id = self._history, event.get("parentMessageId")
        parent = history.find(parent_id) if parent_id else None
        if parent is not None and history.slots[parent]["role"] == "assistant":
            return parent
        message_id = parent_id if parent_id and parent is None else event["toolCallId"]
        message: Message = {"id": message_id, "role": "assistant"}
        if history.find(message_id) is None:
            _take_owner(message, event)
        return history.append(message)

    def _extend_call(self, event: Event) -> None:
        call = self._history.writable_call(event["toolCallId"])
        if call is None:
            return
        if call["id"] in self._restarted_calls:  # The client replaces the arguments of a call that is streamed again.
            self._restarted_calls.remove(call["id"])
            self._arguments[call["id"]] = []
        self._arguments.setdefault(call["id"], [call["function"]["arguments"]]).append(event["delta"])
        _merge_metadata(call, event)

    def _end_call(self, event: Event) -> None:
        self._restarted_calls.discard(event["toolCallId"])
        if "metadata" in event:
            _merge_metadata(self._history.writable_call(event["toolCallId"]), event)

    def _add_result(self, event: Event) -> None:
        message_id, call_id = event["messageId"], event["toolCallId"]
        if message_id in self._texts:
            self._join_texts()  # The id is about to mean another message, or to get other content.
        slot = self._history.find_result(message_id, call_id)
        if slot is None:
            slot = self._history.append_result({"id": message_id, "role": "tool", "toolCallId": call_id})
        message = self._history.writable(slot)
        message["content"] = event["content"]
        _take_owner(message, event)
        _merge_metadata(message, event)

    def _attach_encrypted_value(self, event: Event) -> None:
        find = self._history.writable_call if event["subtype"] == "tool-call" else self._text_message
        if target := find(event["entityId"]):
            target["encryptedValue"] = event["encryptedValue"]
            if "encryptedValueType" in event:
                target["encryptedValueType"] = event["encryptedValueType"]
            else:
                target.pop("encryptedValueType", None)

    def _replace_messages(self, event: Event) -> None:
        self._history = History(merge_snapshot(self.messages(), event))

    def _show_activity(self, event: Event) -> None:
        history, replace = self._history, event.get("replace", True)
        fresh: Message = {"id": event["messageId"], "role": "activity"}
        slot = history.find(event["messageId"])
        if slot is None:
            slot, replace = history.append(fresh), True
        elif history.slots[slot]["role"] != "activity":
            if not replace:
                return
            self.messages()  # Settles pending deltas while their message still stands.
            history.replace(slot, fresh)
        message = history.writable(slot)
        if replace:
            message["activityType"], message["content"] = event["activityType"], event["content"]
            _take_owner(message, event)
        _merge_metadata(message, event)

    def _patch_activity(self, event: Event) -> None:
        slot = self._history.find(event["messageId"])
        if slot is None or self._history.slots[slot]["role"] != "activity":
            return
        message = self._history.writable(slot)
        _merge_metadata(message, event)
        with suppress(PatchError):
            message["content"] = apply_patch(message["content"], event["patch"])
            message["activityType"] = event["activityType"]

    def _replace_state(self, event: Event) -> None:
        self.state, self._has_state = event["snapshot"], True

    def _patch_state(self, event: Event) -> None:
        with suppress(PatchError):
            self.state = apply_patch({} if self.state is None and not self._has_state else self.state, event["delta"])
            self._has_state = True


def _take_owner(message: Message, event: Event) -> None:
    message.pop("subagentRunId", None)
    if "subagentRunId" in event:
        message["subagentRunId"] = event["subagentRunId"]


def _merge_metadata(target: Message | ToolCall | None, event: Event) -> None:
    if target is not None and "metadata" in event:
        target["metadata"] = {**target.get("metadata", {}), **event["metadata"]}


_HANDLERS: dict[EventType, Callable[[Fold, Event], None]] = {
    "RUN_STARTED": Fold._start_run,
    "TEXT_MESSAGE_START": Fold._start_text,
    "TEXT_MESSAGE_CONTENT": Fold._extend_text,
    "TEXT_MESSAGE_END": Fold._end_text,
    "REASONING_MESSAGE_START": Fold._start_text,
    "REASONING_MESSAGE_CONTENT": Fold._extend_text,
    "REASONING_MESSAGE_END": Fold._end_text,
    "REASONING_ENCRYPTED_VALUE": Fold._attach_encrypted_value,
    "TOOL_CALL_START": Fold._start_call,
    "TOOL_CALL_ARGS": Fold._extend_call,
    "TOOL_CALL_END": Fold._end_call,
    "TOOL_CALL_RESULT": Fold._add_result,
    "MESSAGES_SNAPSHOT": Fold._replace_messages,
    "ACTIVITY_SNAPSHOT": Fold._show_activity,
    "ACTIVITY_DELTA": Fold._patch_activity,
    "STATE_SNAPSHOT": Fold._replace_state,
    "STATE_DELTA": Fold._patch_state,
}
