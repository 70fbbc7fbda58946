"""A shaped request's messages as those of chat completions."""

from agui.models._media import PDF, Media, read_media
from agui.models._profiles import Profile
from agui.models._shaping import Api
from agui.models.base import ModelMessage, ModelRequest
from agui.protocol import codec, wire
from agui.protocol.wire import JsonObject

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


def _takes(media: Media) -> bool:
    return media.is_image or (bool(media.data) and (media.mime == PDF or media.mime in _AUDIO_FORMATS))


CHAT = Api(_takes, media_in_results=False)


def chat_messages(request: ModelRequest, profile: Profile, reasoning_field: str | None) -> list[JsonObject]:
    messages: list[JsonObject] = [{"role": "system", "content": request.instructions}] if request.instructions else []
    add = messages.append
    for message in request.messages:
        role, content = message["role"], message.get("content") or ""
        if role == "tool":
            add({"role": "tool", "tool_call_id": message["toolCallId"], "content": content or message.get("error", "")})
        elif "toolCalls" in message or "reasoningSignature" in message or "reasoning" in message:
            add(_assistant(message, profile, reasoning_field))
        else:
            add({"role": role, "content": content if isinstance(content, str) else [_part(part) for part in content]})
    return messages


def _assistant(message: ModelMessage, profile: Profile, reasoning_field: str | None) -> JsonObject:
    calls = [_call(call) for call in message.get("toolCalls") or ()]
    turn: JsonObject = {"role": "assistant", "content": message.get("content") or (None if calls else "")}
    if calls:
        turn["tool_calls"] = calls
        if profile.call_signatures_required:  # Of parallel calls, Gemini signs only the first.
            calls[0].setdefault("extra_content", _signed(_UNSIGNED))
    if reasoning_field:
        if details := _details(message.get("reasoningSignature") or ""):
            turn["reasoning_details"] = details
        elif (reasoning := message.get("reasoning")) or (calls and profile.reasoning_required):
            turn[reasoning_field] = reasoning or ""
    return turn


def _part(part: wire.ContentPart) -> JsonObject:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    media = read_media(part)
    if media.is_image:
        return {"type": "image_url", "image_url": {"url": media.url}}
    if media.mime == PDF:
        return {"type": "file", "file": {"filename": media.pdf_name, "file_data": media.url}}
    return {"type": "input_audio", "input_audio": {"data": media.data, "format": _AUDIO_FORMATS[media.mime]}}


def _call(call: wire.ToolCall) -> JsonObject:
    converted: JsonObject = {"id": call["id"], "type": "function", "function": call["function"]}
    signature = call.get("encryptedValue")
    if signature and ":" not in signature:  # Gemini's are base64; one with a prefix was made by another kind of model.
        converted["extra_content"] = _signed(signature)
    return converted


def _signed(signature: str) -> JsonObject:
    return {"google": {"thought_signature": signature}}


def _details(signature: str) -> list[JsonObject] | None:
    if not signature.startswith(DETAILS_PREFIX):
        return None
    try:
        details = codec.loads(signature[len(DETAILS_PREFIX) :])
    except codec.JsonError:
        return None
    return details if isinstance(details, list) and all(isinstance(item, dict) for item in details) else None
