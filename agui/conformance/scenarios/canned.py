"""A fixed stream, and the shorthand that such streams are written in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agui.protocol.base import PROTOCOL_VERSION
from agui.protocol.sse import encode_events
from agui.protocol.wire import JsonObject, Readable

_ITEM_IDS = frozenset({"id", "messageId", "toolCallId", "parentMessageId", "parentToolCallId", "entityId"})

STARTED: JsonObject = {"type": "RUN_STARTED", "threadId": "thread", "runId": "run", "protocolVersion": PROTOCOL_VERSION}
FINISHED: JsonObject = {"type": "RUN_FINISHED", "threadId": "thread", "runId": "run"}


@dataclass(frozen=True, slots=True)
class CannedStream:
    name: str
    description: str
    script: Sequence[JsonObject | bytes]
    """Events, and bytes that go out as they are."""
    rule: str | None = None
    """The conformance rule that a faulty stream breaks."""
    reframe: Callable[[bytes], bytes] = bytes

    def render(self, request: Readable) -> bytes:
        """The response body. It depends only on the request, whose runId keeps ids apart from one turn to the next."""
        pieces = (item if isinstance(item, bytes) else encode_events([_fit(item, request)]) for item in self.script)
        return self.reframe(b"".join(pieces))


def _fit(event: JsonObject, request: Readable) -> JsonObject:
    fitted: JsonObject = _with_own_ids(event, request["runId"])
    if "threadId" in event:
        fitted |= {"threadId": request["threadId"], "runId": request["runId"] + event["runId"].removeprefix("run")}
    if event["type"] == "MESSAGES_SNAPSHOT":
        fitted["messages"] = [*request["messages"], *fitted["messages"]]
    return fitted


def _with_own_ids(value: Any, run_id: str) -> Any:
    if isinstance(value, list):
        return [_with_own_ids(item, run_id) for item in value]
    if isinstance(value, dict):
        return {key: f"{run_id}-{v}" if key in _ITEM_IDS else _with_own_ids(v, run_id) for key, v in value.items()}
    return value


def event(kind: str, **fields: object) -> JsonObject:
    return {"type": kind, **fields}


def run(*script: object, **ending: object) -> list[Any]:
    return [STARTED, *script, FINISHED | ending]


def text(message_id: str, *deltas: str, **tag: str) -> list[JsonObject]:
    return [
        event("TEXT_MESSAGE_START", messageId=message_id, role="assistant", **tag),
        *(event("TEXT_MESSAGE_CONTENT", messageId=message_id, delta=delta, **tag) for delta in deltas),
        event("TEXT_MESSAGE_END", messageId=message_id, **tag),
    ]


def call(call_id: str, name: str, *deltas: str, **opening: str) -> list[JsonObject]:
    return [
        event("TOOL_CALL_START", toolCallId=call_id, toolCallName=name, **opening),
        *(event("TOOL_CALL_ARGS", toolCallId=call_id, delta=delta) for delta in deltas),
        event("TOOL_CALL_END", toolCallId=call_id),
    ]


def result(call_id: str, content: object) -> JsonObject:
    return event("TOOL_CALL_RESULT", messageId=f"{call_id}-result", toolCallId=call_id, content=content, role="tool")
