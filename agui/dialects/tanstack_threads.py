"""A thread in the form that TanStack's client hydrates from, and the short requests that it sends when it pages."""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from agui.interrupts.calls import HistoryCalls
from agui.ledger.outcomes import STATUS_KEY
from agui.protocol import codec
from agui.protocol.wire import Content, ContentPart, JsonObject, Message, ToolCall


class HydratedMessage(TypedDict):
    id: str
    role: str
    parts: list[JsonObject]
    name: NotRequired[str]
    metadata: NotRequired[JsonObject]
    createdAt: NotRequired[str]


def ui_messages(messages: Sequence[Message]) -> list[HydratedMessage]:
    results = HistoryCalls(messages).results
    shown = []
    for message in messages:
        role = message["role"]
        parts = [] if role == "tool" else _parts(message)
        calls = message.get("toolCalls", ())
        parts += [_call_part(call, results.get(call["id"])) for call in calls]
        parts += [_result_part(results[call["id"]]) for call in calls if call["id"] in results]
        if parts:
            shown_as = {"developer": "system", "reasoning": "assistant"}.get(role, role)
            shown.append(item := HydratedMessage(id=message["id"], role=shown_as, parts=parts))
            if "name" in message:
                item["name"] = message["name"]
            if "metadata" in message:
                item["metadata"] = message["metadata"]
            match message.get("metadata"):
                case {"tanstack": {"createdAt": str(created)}}:
                    item["createdAt"] = created
    return shown


def _parts(message: Message) -> list[JsonObject]:
    content = message.get("content")
    if message["role"] == "activity":
        return [{"type": "activity", "activityType": message["activityType"], "content": content}]
    if message["role"] == "reasoning":
        signature = {"signature": message["encryptedValue"]} if "encryptedValue" in message else {}
        return [{"type": "thinking", "content": content or "", **signature}] if content or signature else []
    if isinstance(content, list):
        return _content_parts(content)
    return [{"type": "text", "content": content}] if content else []


def _content_parts(content: list[ContentPart]) -> list[JsonObject]:
    return [{"type": "text", "content": part["text"]} if part["type"] == "text" else {**part} for part in content]


def _call_part(call: ToolCall, result: Message | None) -> JsonObject:
    arguments = call["function"]["arguments"]
    part: JsonObject = {"type": "tool-call", "id": call["id"], "name": call["function"]["name"], "arguments": arguments}
    part |= {"state": "input-complete", "input": _parsed(arguments or "{}")}
    if "metadata" in call:
        part["metadata"] = call["metadata"]
    if result is not None:
        part |= {"state": "error" if _failure(result) else "complete", "output": _parsed(result["content"])}
    return part


def _result_part(result: Message) -> JsonObject:
    content, failure = result["content"], _failure(result)
    part: JsonObject = {"type": "tool-result", "id": result["id"], "toolCallId": result["toolCallId"]}
    part["content"] = content if isinstance(content, str) else _content_parts(content)
    part["state"] = "error" if failure else "complete"
    if failure in ("denied", "cancelled"):
        part["outcome"] = failure
    elif failure:
        part["error"] = result.get("error") or (content if isinstance(content, str) else "The tool failed.")
    return part | ({"metadata": result["metadata"]} if "metadata" in result else {})


def _failure(result: Message) -> object:
    """Our own mark, or the one that the client sent back in its place."""
    metadata = result.get("metadata", {})
    marks = metadata["tanstack"] if isinstance(metadata.get("tanstack"), dict) else {}
    failed = "error" in result or marks.get("state") == "output-error"
    return metadata.get(STATUS_KEY) or marks.get("toolResultOutcome") or ("error" if failed else None)


def _parsed(text: Content) -> object:
    try:
        value = codec.loads_exact(text) if isinstance(text, str) else text
    except codec.JsonError:
        return text
    return text if codec.is_too_deep(value) else value


def up_to_call(history: list[Message], call_id: str) -> list[Message]:
    """The history as far as the message with this call, and the results of the calls that are left in it."""
    for at in reversed(range(len(history))):
        if any(call["id"] == call_id for call in history[at].get("toolCalls", ())):
            kept = history[: at + 1]
            calls = HistoryCalls(kept).by_id
            return kept + [message for message in history[at + 1 :] if message.get("toolCallId") in calls]
    return history


def merged(history: list[Message], sent: list[Message]) -> list[Message]:
    """The client sends the messages that it thinks are new, or else all from its last user message on."""
    if not history or (sent and sent[0]["id"] == history[0]["id"]):
        return sent
    known = {message["id"]: at for at, message in enumerate(history)}
    if sent and sent[-1]["role"] == "user" and sent[-1]["id"] in known:
        return [*history[: known[sent[-1]["id"]]], sent[-1]]  # The reply is to be made again.
    last_known = max((at for at, message in enumerate(sent) if message["id"] in known), default=-1)
    answered = HistoryCalls(history).results
    return history + [
        message
        for at, message in enumerate(sent)
        if (message["toolCallId"] not in answered if message["role"] == "tool" else at > last_known)
    ]
