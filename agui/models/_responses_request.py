"""A shaped request's messages as the input items of the Responses API."""

from collections.abc import Iterator

from agui.models._layout import Layout, read_layout
from agui.models._media import PDF, read_media
from agui.models._profiles import Profile
from agui.models._shaping import Api
from agui.models.base import ModelMessage, ModelRequest
from agui.protocol import wire
from agui.protocol.wire import JsonObject

LAYOUT_PREFIX = "responses1:"
MARKS = {"reasoning": ("id", "summary", "content", "encrypted_content"), "text": ("id", "phase"), "call": ("id",)}
"""The fields of an item that go back. A client holds them meanwhile, so no others are taken from it."""

RESPONSES = Api(lambda media: media.is_image or (bool(media.data) and media.mime == PDF))


def input_items(request: ModelRequest, profile: Profile) -> list[JsonObject]:
    items: list[JsonObject] = []
    for message in request.messages:
        role, content = message["role"], message.get("content") or ""
        if not isinstance(content, str):
            content = [input_part(part) for part in content]
        if role == "tool":
            output = content or message.get("error", "")
            items.append({"type": "function_call_output", "call_id": message["toolCallId"], "output": output})
        elif "toolCalls" in message or "reasoningSignature" in message:
            items += _reply(message, profile)
        else:
            items.append({"type": "message", "role": role, "content": content})
    return items


def _reply(message: ModelMessage, profile: Profile) -> Iterator[JsonObject]:
    """OpenAI refuses reasoning without the item that followed it, and an item's id without its reasoning."""
    layout = read_layout(message, LAYOUT_PREFIX)
    parts = list((layout if layout.fits(message) else Layout()).arrange(message))
    while parts and parts[-1][0].kind == "reasoning":
        parts.pop()
    thoughts = [slot.marks for slot, _ in parts if slot.kind == "reasoning"]
    # With nothing stored, reasoning can go back only with its own content.
    kept = bool(thoughts) and all(
        marks.get("encrypted_content") or (profile.reasoning_field and marks.get("content")) for marks in thoughts
    )
    for slot, value in parts:
        marks = {name: slot.marks[name] for name in MARKS[slot.kind] if name in slot.marks and (kept or name != "id")}
        if not isinstance(value, str):
            yield {"type": "function_call", "call_id": value["id"], **value["function"], **marks}
        elif slot.kind == "text" and "id" in marks:
            content = [{"type": "output_text", "text": value, "annotations": []}]
            yield {"type": "message", "role": "assistant", "status": "completed", "content": content, **marks}
        elif slot.kind == "text":
            yield {"type": "message", "role": "assistant", "content": value, **marks}
        elif kept:
            yield {"type": "reasoning", "summary": [], **marks}


def input_part(part: wire.ContentPart) -> JsonObject:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    media = read_media(part)
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": "auto"}
    return {"type": "input_file", "filename": media.pdf_name, "file_data": media.url}
