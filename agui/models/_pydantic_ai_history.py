"""AG-UI messages as Pydantic AI's, and the signatures that carry a provider's private marks through a client."""

from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_ai import messages as pai

from agui.models._media import IMAGE_TYPES, read_media
from agui.models.base import ModelRequest

Json = dict[str, Any]
_PREFIX = "pai1:"


class _Marks(BaseModel):
    id: str | None = None
    provider_name: str | None = None
    provider_details: Json | None = None


class _Thought(_Marks):
    content: str = ""
    signature: str | None = None


class _Turn(BaseModel):
    """OpenAI refuses a reasoning item unless the items after it keep their ids, so those travel with it."""

    thoughts: list[_Thought] = []
    text: _Marks = _Marks()
    calls: list[_Marks] = []


Signed = TypeVar("Signed", _Marks, _Turn)


def sign_call(call: pai.ToolCallPart) -> str | None:
    return _sign(_Marks.model_validate(call, from_attributes=True)) if call.provider_details else None


def sign_turn(response: pai.ModelResponse) -> str | None:
    thoughts = [part for part in response.parts if isinstance(part, pai.ThinkingPart)]
    if not any(thought.signature or thought.id for thought in thoughts):
        return None
    text = next((part for part in response.parts if isinstance(part, pai.TextPart)), _Marks())
    parts = {"thoughts": thoughts, "text": text, "calls": response.tool_calls}
    return _sign(_Turn.model_validate(parts, from_attributes=True))


def _sign(marks: BaseModel) -> str:
    return _PREFIX + marks.model_dump_json(exclude_defaults=True)


def _open(signature: str | None, form: type[Signed]) -> Signed | None:
    if not signature or not signature.startswith(_PREFIX):
        return None
    try:
        return form.model_validate_json(signature[len(_PREFIX) :])
    except ValidationError:
        return None


class History:
    """No part is ever a URL: many of Pydantic AI's models would download it from this server."""

    def __init__(self, request: ModelRequest, provider: str, *, media: bool = True) -> None:
        self._provider = provider
        self._media = media
        self._tool_names: dict[str, str] = {}
        self.has_media = False
        self.messages: list[pai.ModelMessage] = []
        parts: list[pai.ModelRequestPart] = []
        for message in request.messages:
            if message["role"] != "assistant":
                parts.append(self._request_part(message))
                continue
            if parts:
                self.messages.append(pai.ModelRequest(parts))
                parts = []
            self.messages.append(self._response(message))
        self.messages.append(pai.ModelRequest(parts, instructions=_clean(request.instructions) or None))

    def _request_part(self, message: Json) -> pai.ModelRequestPart:
        content = self._content(message.get("content") or message.get("error") or "")
        if message["role"] == "tool":
            call_id = message["toolCallId"]
            return pai.ToolReturnPart(self._tool_names.get(call_id, "unknown"), content, call_id)
        if message["role"] != "user" and isinstance(content, str):
            return pai.SystemPromptPart(content)
        return pai.UserPromptPart(content)

    def _response(self, message: Json) -> pai.ModelResponse:
        turn = _open(message.get("reasoningSignature"), _Turn) or _Turn()
        parts: list[pai.ModelResponsePart] = [pai.ThinkingPart(**dict(thought)) for thought in turn.thoughts]
        if text := message.get("content"):
            parts.append(pai.TextPart(_clean(text), **dict(turn.text)))
        calls = message.get("toolCalls") or []
        for position, call in enumerate(calls):
            name = self._tool_names[call["id"]] = call["function"]["name"]
            part = pai.ToolCallPart(name, _clean(call["function"].get("arguments") or "{}"), call["id"])
            marks = turn.calls[position] if len(turn.calls) == len(calls) else _open(call.get("encryptedValue"), _Marks)
            parts.append(replace(part, **dict(marks)) if marks else part)
        return pai.ModelResponse(parts, provider_name=self._provider)

    def _content(self, content: str | list[Json]) -> str | list[str | pai.BinaryContent]:
        if isinstance(content, str):
            return _clean(content)
        parts = [self._part(part) for part in content]
        texts = [part for part in parts if isinstance(part, str)]
        return "\n\n".join(texts) if len(texts) == len(parts) else parts

    def _part(self, part: Json) -> str | pai.BinaryContent:
        if part.get("type") == "text":
            return _clean(part.get("text") or "")
        media = read_media(part)
        usable = media.mime in IMAGE_TYPES or media.mime.startswith(("audio/", "video/", "application/pdf"))
        if self._media and usable and (data := media.decoded()):
            self.has_media = True
            return pai.BinaryContent(data, media_type=media.mime)
        return _clean(media.as_text())


def _clean(text: str) -> str:
    """Without lone surrogates, which no provider's SDK can encode."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
