"""Translates between AG-UI and the Responses API's items and events, which the OpenAI Agents SDK speaks."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from agui.models._media import read_media
from agui.models._responses_request import RESPONSES, input_part
from agui.protocol.wire import Content, ContentPart, ContextItem, Event, JsonObject, Message


def input_items(messages: Sequence[Message], context: Sequence[ContextItem] = ()) -> list[Any]:
    """A client's system and developer messages are left out: only the agent's instructions have that authority."""
    items: list[Any] = []
    if context:
        facts = "\n".join(f"{entry['description']}: {entry['value']}" for entry in context)
        items.append({"role": "user", "content": f"Context from the application:\n{facts}"})
    for message in messages:
        match message["role"]:
            case "user":
                items.append({"role": "user", "content": input_content(message["content"])})
            case "tool":
                output = input_content(message["content"])
                items.append({"type": "function_call_output", "call_id": message["toolCallId"], "output": output})
            case "assistant":
                if message.get("content"):
                    items.append({"role": "assistant", "content": message["content"]})
                for call in message.get("toolCalls", ()):
                    function = call["function"] | {"arguments": call["function"]["arguments"] or "{}"}
                    items.append({"type": "function_call", "call_id": call["id"], **function})
    return items


def input_content(content: Content) -> str | list[JsonObject]:
    return content if isinstance(content, str) else [_input_part(part) for part in content]


def _input_part(part: ContentPart) -> JsonObject:
    if part["type"] == "text" or RESPONSES.takes(media := read_media(part)):
        return input_part(part)
    return {"type": "input_text", "text": media.as_text()}


class StreamTranslator:
    """One model response becomes one assistant message. Ids are made here, since some providers' items share one."""

    def __init__(self) -> None:
        self._message_id = str(uuid.uuid4())
        self._in_text = False
        self._reasoning_id: str | None = None
        self._open_calls: dict[int, tuple[str, bool]] = {}  # By output index: the id, and whether arguments came.
        self._announced: set[str] = set()

    def translate(self, event: Any) -> list[Event]:
        if event.type == "raw_response_event":
            return list(self._from_model(event.data))
        if event.type == "run_item_stream_event" and event.name in ("tool_output", "handoff_occured"):
            item = event.item.to_input_item()
            if item.get("type") == "function_call_output":
                return [result_of(item["call_id"], _result_text(item["output"]))]
        return []

    def announce(self, call_id: str, name: str, arguments: str) -> list[Event]:
        """A call that waits for approval and was not streamed, as one inside an agent that is used as a tool."""
        if call_id in self._announced:
            return []
        return [self._start_call(call_id, name), _arguments(call_id, arguments), _end_call(call_id)]

    def _from_model(self, data: Any) -> Iterator[Event]:
        match data.type:
            case "response.output_text.delta" | "response.refusal.delta":
                if not self._in_text:
                    yield from self._end_reasoning()
                    self._in_text = True
                    yield {"type": "TEXT_MESSAGE_START", "messageId": self._message_id, "role": "assistant"}
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._message_id, "delta": data.delta}
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                if self._reasoning_id is None:
                    self._reasoning_id = str(uuid.uuid4())
                    yield {"type": "REASONING_START", "messageId": self._reasoning_id}
                    yield {"type": "REASONING_MESSAGE_START", "messageId": self._reasoning_id, "role": "reasoning"}
                yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": self._reasoning_id, "delta": data.delta}
            case "response.output_item.added" if data.item.type == "function_call":
                yield from self._end_reasoning()
                self._open_calls[data.output_index] = (data.item.call_id, False)
                yield self._start_call(data.item.call_id, data.item.name)
            case "response.function_call_arguments.delta" if data.delta and data.output_index in self._open_calls:
                call_id, _ = self._open_calls[data.output_index]
                self._open_calls[data.output_index] = (call_id, True)
                yield _arguments(call_id, data.delta)
            case "response.output_item.done" if data.output_index in self._open_calls:
                call_id, streamed = self._open_calls.pop(data.output_index)
                if not streamed:
                    yield _arguments(call_id, data.item.arguments)
                yield _end_call(call_id)
            case "response.completed":
                yield from self._end_response(data.response.output)

    def _end_response(self, output: Sequence[Any]) -> Iterator[Event]:
        yield from self._end_reasoning()
        if self._in_text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._message_id}
        for item in output:
            if item.type == "function_call":
                yield from self.announce(item.call_id, item.name, item.arguments)
        self._message_id, self._in_text = str(uuid.uuid4()), False

    def _start_call(self, call_id: str, name: str) -> Event:
        self._announced.add(call_id)
        return {
            "type": "TOOL_CALL_START",
            "toolCallId": call_id,
            "toolCallName": name,
            "parentMessageId": self._message_id,
        }

    def _end_reasoning(self) -> Iterator[Event]:
        if self._reasoning_id is not None:
            yield {"type": "REASONING_MESSAGE_END", "messageId": self._reasoning_id}
            yield {"type": "REASONING_END", "messageId": self._reasoning_id}
            self._reasoning_id = None


def result_of(call_id: str, content: str) -> Event:
    return {"type": "TOOL_CALL_RESULT", "messageId": str(uuid.uuid4()), "toolCallId": call_id, "content": content}


def _arguments(call_id: str, delta: str) -> Event:
    return {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": delta}


def _end_call(call_id: str) -> Event:
    return {"type": "TOOL_CALL_END", "toolCallId": call_id}


def _result_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    return "\n".join(part.get("text") or f"[{part['type'].removeprefix('input_')}]" for part in output)
