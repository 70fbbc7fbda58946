"""A request of the AI SDK's `useChat` as an AG-UI one."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from agui.dialects.ai_sdk import CARD_PREFIX, RESULT_PART, STATE_PART
from agui.interrupts.calls import result_id
from agui.interrupts.hashing import digest
from agui.ledger.outcomes import STATUS_KEY
from agui.protocol import codec
from agui.protocol.problems import complaint, format_path, locate
from agui.protocol.reading import MAX_ID_LENGTH, MAX_MESSAGES, InputError, check_before_parsing, read_input
from agui.protocol.wire import JsonObject, RunInput

_OWN_FIELDS = frozenset({"id", "messages", "trigger", "messageId", "tools", "context", "state"})
_MAX_PARTS = MAX_MESSAGES
"""In all of a request's messages. Each can become a message of its own."""
_SETTLED = ("output-available", "output-error", "output-denied")


class Approval(TypedDict, total=False):
    id: Required[str]
    approved: bool | None
    reason: str | None
    descriptor: JsonObject | None


class Part(TypedDict, total=False):
    type: Required[str]
    text: str | None
    url: str | None
    mediaType: str | None
    filename: str | None
    data: Any
    toolCallId: str | None
    toolName: str | None
    state: str | None
    input: Any
    output: Any
    errorText: str | None
    approval: Approval | None
    providerMetadata: dict[str, JsonObject] | None
    callProviderMetadata: dict[str, JsonObject] | None
    resultProviderMetadata: dict[str, JsonObject] | None


def _lower(role: object) -> object:
    return role.lower() if isinstance(role, str) else role


class UiMessage(TypedDict):
    id: str
    role: Annotated[Literal["system", "user", "assistant"], BeforeValidator(_lower)]
    parts: Annotated[list[Part], Field(fail_fast=True)]


class ChatRequest(TypedDict):
    """What `useChat` posts. Of the fields that its `body` option adds, any but these become `forwardedProps`."""

    id: Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
    messages: Annotated[list[UiMessage], Field(fail_fast=True, max_length=MAX_MESSAGES)]
    trigger: NotRequired[str | None]
    messageId: NotRequired[str | None]
    tools: NotRequired[list[Any] | dict[str, JsonObject] | None]
    context: NotRequired[Any]
    state: NotRequired[Any]


class OldAnswer(Exception):
    """The request answers a prompt that the conversation has since left behind."""


@dataclass(frozen=True, slots=True)
class Chat:
    run_input: RunInput
    reply: UiMessage | None
    """The assistant's message that the run goes on with. Only its parts can be changed."""


def read_chat(body: bytes) -> Chat:
    """Raises `InputError` and `OldAnswer`."""
    check_before_parsing(body)
    try:
        document = codec.loads(body)
        _check_parts(document)
        if codec.is_too_deep(document):
            raise InputError("", f"is nested more than {codec.MAX_DEPTH} levels deep")
        request = _adapter().validate_python(document)
    except codec.JsonError as error:
        raise InputError("", f"is not valid JSON: {error}") from None
    except ValidationError as invalid:
        fault = invalid.errors(include_url=False)[0]
        raise InputError(format_path(locate(fault, document)), complaint(fault)) from None
    messages, named = request["messages"], request.get("messageId")
    reply = messages[-1] if messages and messages[-1]["role"] == "assistant" else None
    submits = request.get("trigger") != "regenerate-message"
    if submits and any(message["id"] == named and message["role"] == "assistant" for message in messages[:-1]):
        raise OldAnswer
    resume: list[JsonObject] = []
    if reply:
        resume = [entry for part in last_step(reply) if (entry := _answer_in(part))]
    elif submits and not named and len(messages) > 1:
        # A new message withdraws what was still open. An approval that failed to arrive must not run after it.
        seals = filter(None, map(_open_seal, last_step(messages[-2])))
        resume = [{"interruptId": seal, "status": "cancelled"} for seal in seals]
    tools, state = request.get("tools"), request.get("state")
    states = [part.get("data") for message in messages for part in message["parts"] if part["type"] == STATE_PART]
    run_input = {
        "threadId": request["id"],
        "runId": f"run_{secrets.token_hex(12)}",
        "messages": _history(messages),
        "tools": [{**tool, "name": name} for name, tool in tools.items()] if isinstance(tools, dict) else tools,
        "context": request.get("context"),
        "state": states[-1] if state is None and states else state,
        "forwardedProps": {name: value for name, value in document.items() if name not in _OWN_FIELDS} or None,
        "resume": resume,
    }
    # Through text, so that it meets every limit and check of an AG-UI body.
    return Chat(read_input(codec.dumps(run_input)), reply)


def _check_parts(document: object) -> None:
    if isinstance(document, dict) and isinstance(messages := document.get("messages"), list):
        lists = (message.get("parts") for message in messages if isinstance(message, dict))
        if sum(len(parts) for parts in lists if isinstance(parts, list)) > _MAX_PARTS:
            raise InputError("messages", f"has more than the limit of {_MAX_PARTS:,} parts")


def last_step(message: UiMessage) -> list[Part]:
    """The calls that the client looks at to decide whether to send by itself."""
    parts = message["parts"]
    start = max((at for at, part in enumerate(parts) if part["type"] == "step-start"), default=0)
    return [part for part in parts[start:] if part.get("toolCallId")]


def ours(metadata: dict[str, JsonObject] | None) -> JsonObject:
    return (metadata or {}).get("agui", {})


def _open_seal(part: Part) -> str | None:
    if (approval := part.get("approval")) and part.get("state") in ("approval-requested", "approval-responded"):
        return approval["id"]
    seal = ours(part.get("callProviderMetadata")).get("seal")
    return seal if isinstance(seal, str) and ours(part.get("resultProviderMetadata")).get("seal") != seal else None


def _answer_in(part: Part) -> JsonObject | None:
    state, approval = part.get("state"), part.get("approval")
    if (seal := _open_seal(part)) is None or state in ("approval-requested", "input-available"):
        return None
    resolved = {"interruptId": seal, "status": "resolved"}
    if state == "output-error":
        failed = {"tanstack": {"state": state}}  # The mark by which the gate knows a frontend tool that threw.
        return {**resolved, "payload": {"error": part.get("errorText")}, "metadata": failed}
    if state != "approval-responded" or approval is None:
        return {**resolved, "payload": part.get("output")}
    approved, reason = approval.get("approved"), approval.get("reason")
    rest, decides = _object_in(reason), (approval.get("descriptor") or {}).get("kind") in ("tool-approval", "limit")
    if (rest or {}).get("cancelled") is True or not (decides or approved):
        return {"interruptId": seal, "status": "cancelled"}
    if decides and approved and rest is None and (reason or "").lstrip().startswith("{"):
        # It may be a garbled edit. This asks again, where a mere reason would run the original arguments.
        rest = {"editedArgs": reason}
    if decides:
        return {**resolved, "payload": {**({"reason": reason} if rest is None else rest), "approved": approved}}
    return {**resolved, "payload": reason if rest is None else rest.get("answer")}


def _object_in(text: str | None) -> JsonObject | None:
    try:
        value = codec.loads_exact(text or "")
    except codec.JsonError:
        return None
    return value if isinstance(value, dict) and not codec.is_too_deep(value) else None


def _history(messages: Sequence[UiMessage]) -> list[JsonObject]:
    late = [part.get("data") for message in messages for part in message["parts"] if part["type"] == RESULT_PART]
    results = {str(data.get("toolCallId")): data for data in late if isinstance(data, dict)}
    history: list[JsonObject] = []
    for message in messages:
        if message["role"] == "assistant":
            history += _turn(message, results)
            continue
        parts = [found for part in message["parts"] if (found := _content_part(part))]
        is_text = message["role"] == "system" or all(part["type"] == "text" for part in parts)
        content = "\n".join(part["text"] for part in parts if "text" in part) if is_text else parts
        history.append({"id": message["id"], "role": message["role"], "content": content})
    return history


def _content_part(part: Part) -> JsonObject | None:
    if part["type"] == "text":
        return {"type": "text", "text": part.get("text") or ""}
    if part["type"] != "file" or not (url := part.get("url")):
        return None
    head, _, data = url.partition(",")
    is_inline = head.lower().startswith("data:") and head.lower().endswith(";base64")
    media_type = (part.get("mediaType") or (head[5:-7] if is_inline else "")).lower()
    kind = media_type.partition("/")[0]
    source = {"type": "data", "value": data} if is_inline else {"type": "url", "value": url}
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {**source, "mimeType": media_type or "application/octet-stream"},
        "metadata": {"filename": part["filename"]} if part.get("filename") else None,
    }


def _turn(message: UiMessage, results: dict[str, JsonObject]) -> Iterator[JsonObject]:
    """One UI message holds a whole turn. Each of its steps becomes messages, followed by their calls' results."""
    replies: dict[str, JsonObject] = {}
    answers: dict[str, list[JsonObject]] = {}
    texts: dict[str, list[str]] = {}
    latest = {part.get("toolCallId"): part for part in message["parts"]}
    stem = message["id"] if len(message["id"]) <= 64 else digest(message["id"])  # Each step repeats it.
    step = 0
    for at, part in enumerate(message["parts"]):
        kind, call_id = part["type"], part.get("toolCallId")
        step += kind == "step-start"
        if kind not in ("text", "reasoning") and (not call_id or call_id.startswith(CARD_PREFIX)):
            continue
        known = ours(part.get("callProviderMetadata") if call_id else part.get("providerMetadata"))
        own_id = str(known.get("messageId") or f"{stem}_{f'{step}_{at}' if kind == 'reasoning' else step}")
        role = "reasoning" if kind == "reasoning" else "assistant"
        reply = replies.setdefault(own_id, {"id": own_id, "role": role, "subagentRunId": known.get("subagentRunId")})
        if not call_id:
            texts.setdefault(own_id, []).append(part.get("text") or "")
            reply["encryptedValue"] = known.get("encryptedValue")
        elif (last := latest.pop(call_id, None)) is not None:
            function = {
                "name": last.get("toolName") or last["type"].removeprefix("tool-"),
                "arguments": _arguments(last),
            }
            signature = ours(last.get("callProviderMetadata")).get("encryptedValue")
            call = {"id": call_id, "type": "function", "function": function, "encryptedValue": signature}
            reply.setdefault("toolCalls", []).append(call)
            if result := _result(last, results.pop(call_id, None)):
                tags = {"id": result_id(call_id), "role": "tool", "toolCallId": call_id}
                answers.setdefault(own_id, []).append({**tags, "subagentRunId": known.get("subagentRunId"), **result})
    for own_id, reply in replies.items():
        yield reply | {"content": "".join(texts[own_id])} if own_id in texts else reply
        yield from answers.get(own_id, ())


def _arguments(part: Part) -> str:
    """The text that a seal digests. A page that has changed `input` has changed the call, and is refused."""
    if isinstance(edited := ours(part.get("resultProviderMetadata")).get("arguments"), str):
        return edited
    descriptor = (approval := part.get("approval")) and approval.get("descriptor")
    for text in ((descriptor or {}).get("arguments"), ours(part.get("callProviderMetadata")).get("arguments")):
        if isinstance(text, str) and _as_doubles(parsed(text)) == _as_doubles(part.get("input")):
            return text
    return codec.dumps_text(part.get("input") or {})


def _result(part: Part, late: JsonObject | None) -> JsonObject | None:
    state, known = part.get("state"), late or ours(part.get("resultProviderMetadata"))
    if late is None and (state not in _SETTLED or _open_seal(part)):
        return None
    status = known.get("status") or {"output-error": "error", "output-denied": "denied"}.get(state or "")
    content = known.get("content", part.get("errorText") if state == "output-error" else part.get("output"))
    if state == "output-denied" and content is None:
        content = "Not run: the user denied this call."
    elif state == "output-error" and not known:
        content = f"Error: {content}"
    return {
        **({"id": str(known["messageId"])} if "messageId" in known else {}),
        "content": content if isinstance(content, str) or known.get("parts") else codec.dumps_text(content),
        "metadata": {STATUS_KEY: status} if status else None,
    }


def parsed(arguments: str) -> object:
    try:
        value = codec.loads_exact(arguments or "{}")
    except codec.JsonError:
        return arguments
    return arguments if codec.is_too_deep(value, codec.MAX_DEPTH // 2) else value


def _as_doubles(value: object) -> object:
    """As a browser holds it."""
    if isinstance(value, dict):
        return {key: _as_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_doubles(item) for item in value]
    return float(str(value)) if type(value) is int else value


@cache
def _adapter() -> TypeAdapter[ChatRequest]:
    return TypeAdapter(ChatRequest)
