"""TanStack AI's server."""

from collections.abc import Sequence

from agui.interrupts.resume import Answer
from agui.protocol.wire import Event, Interrupt, JsonObject, Readable
from agui.proxy.asks import Ask

COMMAND_KEY = "pendingExecution"
"""It runs a call whose result has this key."""

_BINDING = "tanstack:interruptBinding"
_PAYLOAD = "tanstack:interruptPayload"


def refine(ask: Ask, interrupt: Interrupt) -> None:
    metadata = interrupt.get("metadata", {})
    if _BINDING in metadata and "agui:binding" not in metadata:
        ask.private["tanstack"] = True
    if ask.call_id and interrupt["reason"] == "tanstack:client_tool_execution":
        ask.kind = "client-tool"
    elif ask.kind == "generic" and (continuation := _continuation(interrupt)):
        ask.private["metadata"] = {"tanstack:interruptContinuation": continuation}


def may_go_on(finished: Event) -> bool:
    """It finishes a run after each model call, and starts another once its tools are done."""
    match finished:
        case {"metadata": {"tanstack": {"finishReason": "tool_calls"}}}:
            return "interrupts" not in finished.get("outcome", {})
    return False


def without_marks(metadata: JsonObject) -> JsonObject:
    return {key: value for key, value in metadata.items() if key != "tanstack"}


def misplaces_results(answers: Sequence[Answer]) -> bool:
    """It would put the results after a new message, which providers refuse."""
    return "tanstack" in answers[0].pause.private


def _continuation(interrupt: Readable) -> JsonObject | None:
    """It remembers nothing of a question, and wants a copy of it back with the answer."""
    metadata = interrupt.get("metadata") or {}
    binding = metadata.get(_BINDING)
    if not isinstance(binding, dict) or binding.get("v", 1) != 1 or "definitionId" not in binding:
        return None
    fields = ("definitionId", "key", "batchIndex", "responseSchemaHash", "payloadSchemaHash")
    continuation = {"v": 1, "message": ""} | {key: binding[key] for key in fields if key in binding}
    continuation |= {key: interrupt[key] for key in ("reason", "message", "expiresAt") if key in interrupt}
    return continuation | {"payload": metadata[_PAYLOAD]} if _PAYLOAD in metadata else continuation
