"""AG-UI messages as the messages of a chat-completions request."""

import re
from dataclasses import dataclass
from typing import Any

from agui.models._media import IMAGE_TYPES, read_media
from agui.models.base import ModelRequest
from agui.protocol import codec

Json = dict[str, Any]

DETAILS_PREFIX = "details1:"
"""Marks a reasoning signature that holds OpenRouter's `reasoning_details` as JSON."""
_UNSIGNED = "skip_thought_signature_validator"  # What Gemini accepts for a call whose signature was lost.
_AUDIO_FORMATS = {
    "audio/wav": "wav",
    "audio/x-wav": "wav",
    "audio/wave": "wav",
    "audio/mpeg": "mp3",
    "audio/mp3": "mp3",
}
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


@dataclass(slots=True, kw_only=True)
class Quirks:
    """What one provider wants back from its earlier replies."""

    reasoning_field: str | None
    reasoning_required: bool = False
    signatures_required: bool = False


class ChatMessages:
    def __init__(self, request: ModelRequest, quirks: Quirks, *, media: bool = True) -> None:
        self._quirks = quirks
        self._media = media
        self.has_media = False
        self.messages: list[Json] = (
            [{"role": "system", "content": request.instructions}] if request.instructions else []
        )
        add = self.messages.append
        from_tools: list[Json] = []
        for message in request.messages:
            role, content = message["role"], message.get("content") or ""
            if role == "tool":
                if not isinstance(content, str):
                    content = self._tool_text(content, from_tools)
                content = content or message.get("error") or ""
                add({"role": "tool", "tool_call_id": message["toolCallId"], "content": content})
                continue
            if from_tools:
                add(_attachments(from_tools))
                from_tools = []
            if role == "assistant" and ("toolCalls" in message or "reasoning" in message or not content):
                add(self._assistant(message))
            else:
                add({"role": role, "content": content if isinstance(content, str) else self._content(content)})
        if from_tools:
            add(_attachments(from_tools))

    def _assistant(self, message: Json) -> Json:
        calls = [_call(call) for call in message.get("toolCalls") or ()]
        turn: Json = {"role": "assistant", "content": message.get("content") or (None if calls else "")}
        quirks = self._quirks
        if calls:
            turn["tool_calls"] = calls
            if quirks.signatures_required:  # Of parallel calls, Gemini signs only the first.
                calls[0].setdefault("extra_content", _signed(_UNSIGNED))
        if quirks.reasoning_field:
            if details := _details(message.get("reasoningSignature") or ""):
                turn["reasoning_details"] = details
            elif (reasoning := message.get("reasoning")) or (calls and quirks.reasoning_required):
                turn[quirks.reasoning_field] = reasoning or ""
        return turn

    def _content(self, parts: list[Json]) -> str | list[Json]:
        converted = [self._part(part) for part in parts]
        if all(part["type"] == "text" for part in converted):  # Text-only servers take no list.
            return "\n\n".join(part["text"] for part in converted)
        return [part for part in converted if part.get("text") != ""]

    def _tool_text(self, parts: list[Json], attachments: list[Json]) -> str:
        """A tool message holds only text, so its media follow the turn's results in a user message."""
        converted = [self._part(part) for part in parts]
        attachments += [part for part in converted if part["type"] != "text"]
        return "\n\n".join(part.get("text", "[Attachment: see the next user message]") for part in converted)

    def _part(self, part: Json) -> Json:
        if part.get("type") == "text":
            return {"type": "text", "text": part.get("text") or ""}
        media = read_media(part)
        inline = media.data and f"data:{media.mime};base64,{media.data}"
        native: Json | None = None
        if media.link and media.kind == "image":
            native = {"type": "image_url", "image_url": {"url": media.link}}
        elif inline and media.mime in IMAGE_TYPES:
            native = {"type": "image_url", "image_url": {"url": inline}}
        elif inline and media.mime in _AUDIO_FORMATS:
            native = {"type": "input_audio", "input_audio": {"data": media.data, "format": _AUDIO_FORMATS[media.mime]}}
        elif inline and media.mime == "application/pdf":
            native = {"type": "file", "file": {"filename": "document.pdf", "file_data": inline}}
        if native is None or not self._media:
            return {"type": "text", "text": media.as_text()}
        self.has_media = True
        return native


def encode(body: Json) -> bytes:
    """JSON without lone surrogates. Browsers make them by cutting an emoji in half, and providers refuse them."""
    try:
        return codec.dumps_plain(body)
    except TypeError:
        return _ESCAPES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], codec.dumps(body))


def _attachments(parts: list[Json]) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": "[Attachments from the tool results]"}, *parts]}


def _call(call: Json) -> Json:
    function = call["function"]
    converted = {
        "id": call["id"],
        "type": "function",
        "function": {"name": function["name"], "arguments": function.get("arguments") or "{}"},
    }
    signature = call.get("encryptedValue")
    if signature and ":" not in signature:  # Gemini's are base64; one with a prefix was made by another kind of model.
        converted["extra_content"] = _signed(signature)
    return converted


def _signed(signature: str) -> Json:
    return {"google": {"thought_signature": signature}}


def _details(signature: str) -> list[Json] | None:
    if not signature.startswith(DETAILS_PREFIX):
        return None
    try:
        details = codec.loads(signature[len(DETAILS_PREFIX) :])
    except codec.JsonError:
        return None
    return details if isinstance(details, list) and all(isinstance(item, dict) for item in details) else None
