"""AG-UI messages as Pydantic AI's, and the signatures that carry a provider's private marks through a client."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel, ValidationError
from pydantic_ai import messages as pai

from agui.models._layout import Layout, Slot, read_layout
from agui.models._media import IMAGE_TYPES, PDF, Media, read_media
from agui.models._shaping import Api
from agui.models.base import ModelMessage, ModelRequest, noted
from agui.protocol import wire

LAYOUT_PREFIX = "pai2:"
_MARKS_PREFIX = "pai1:"


def _takes(media: Media) -> bool:
    """Never a URL: many of Pydantic AI's models would download it from this server."""
    return (media.mime in IMAGE_TYPES or media.mime.startswith(("audio/", "video/", PDF))) and bool(media.decoded())


PYDANTIC_AI = Api(_takes)


class _Marks(BaseModel):
    id: str | None = None
    provider_name: str | None = None
    provider_details: wire.JsonObject | None = None


class _Thought(_Marks):
    content: str = ""
    signature: str | None = None


class _UnorderedTurn(BaseModel):
    """What threads hold from before a reply's order was kept."""

    thoughts: list[_Thought] = []
    text: _Marks = _Marks()
    calls: list[_Marks] = []


def marks_of(part: pai.ModelResponsePart) -> wire.JsonObject:
    form = _Thought if isinstance(part, pai.ThinkingPart) else _Marks
    return form.model_validate(part, from_attributes=True).model_dump(mode="json", exclude_defaults=True)


def sign_call(call: pai.ToolCallPart) -> str | None:
    """For clients that keep a call's signature but not its reasoning."""
    marks = _Marks.model_validate(call, from_attributes=True)
    return _MARKS_PREFIX + marks.model_dump_json(exclude_defaults=True) if call.provider_details else None


def to_messages(request: ModelRequest, provider: str) -> list[pai.ModelMessage]:
    messages: list[pai.ModelMessage] = []
    parts: list[pai.ModelRequestPart] = []
    tool_names: dict[str, str] = {}
    for message in request.messages:
        if message["role"] != "assistant":
            parts.append(_request_part(noted(message), tool_names))
            continue
        if parts:
            messages.append(pai.ModelRequest(parts))
            parts = []
        tool_names |= {call["id"]: call["function"]["name"] for call in message.get("toolCalls", ())}
        try:
            messages.append(_response(message, _layout(message), provider))
        except ValidationError:  # A client damaged the marks.
            messages.append(_response(message, Layout(), provider))
    return [*messages, pai.ModelRequest(parts, instructions=_clean(request.instructions) or None)]


def _request_part(message: ModelMessage, tool_names: dict[str, str]) -> pai.ModelRequestPart:
    given = message.get("content") or message.get("error") or ""
    content = _clean(given) if isinstance(given, str) else [item for part in given for item in _content(part)]
    if message["role"] == "tool":
        call_id = message["toolCallId"]
        # By the text, which every client keeps, and with which the agent begins the result of any failed call.
        failed = "error" in message or (isinstance(content, str) and content.startswith("Error: "))
        name = tool_names.get(call_id, "unknown")
        return pai.ToolReturnPart(name, content, call_id, outcome="failed" if failed else "success")
    if message["role"] != "user" and isinstance(content, str):
        return pai.SystemPromptPart(content)
    return pai.UserPromptPart(content)


def _content(part: wire.ContentPart) -> Iterator[str | pai.BinaryContent]:
    if part["type"] == "text":
        yield _clean(part["text"])
        return
    media = read_media(part)
    if media.name:  # Pydantic AI passes on no file name.
        yield _clean(f"[{media.title}]")
    yield pai.BinaryContent(media.decoded() or b"", media_type=media.mime)


def _layout(message: ModelMessage) -> Layout:
    signature = message.get("reasoningSignature", "")
    if not signature.startswith(_MARKS_PREFIX):
        return read_layout(message, LAYOUT_PREFIX)
    turn = _UnorderedTurn.model_validate_json(signature[len(_MARKS_PREFIX) :])
    slots = [Slot(kind="reasoning", marks=dict(thought)) for thought in turn.thoughts]
    slots += [Slot(kind="text", marks=dict(turn.text))] if message.get("content") else []
    return Layout(slots=slots + [Slot(kind="call", marks=dict(marks)) for marks in turn.calls])


def _response(message: ModelMessage, layout: Layout, provider: str) -> pai.ModelResponse:
    parts: list[pai.ModelResponsePart] = []
    for slot, value in layout.arrange(message):
        if slot.kind == "reasoning":
            parts.append(pai.ThinkingPart(**dict(_Thought.model_validate(slot.marks))))
        elif isinstance(value, str):
            parts.append(pai.TextPart(_clean(value), **dict(_Marks.model_validate(slot.marks))))
        else:
            call = pai.ToolCallPart(value["function"]["name"], _clean(value["function"]["arguments"]), value["id"])
            parts.append(replace(call, **dict(_Marks.model_validate(slot.marks) if slot.marks else _own_marks(value))))
    return pai.ModelResponse(parts, provider_name=provider, provider_details=layout.marks or None)


def _own_marks(call: wire.ToolCall) -> _Marks:
    signature = call.get("encryptedValue", "")
    try:
        return _Marks.model_validate_json(signature.removeprefix(_MARKS_PREFIX))
    except ValidationError:
        return _Marks()


def _clean(text: str) -> str:
    """Without lone surrogates, which no provider's SDK can encode."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
