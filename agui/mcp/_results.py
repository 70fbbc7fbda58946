"""A server's result as ours: untrusted, and cut to size."""

import base64
from contextlib import suppress

import mcp_types as types

from agui.ledger.outcomes import Settled
from agui.protocol import codec
from agui.protocol.wire import ContentPart

MAX_TEXT = 200_000
MAX_MEDIA = 3_000_000
"""Characters of base64 in one result."""
MAX_MEDIA_PARTS = 20
_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
"""What providers take. Any other kind would fail every later model call of the thread."""
_BLOCKS = ("text", "image", "audio", "blob", "resource", "resource_link")


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were left out.]"


def settled(result: types.CallToolResult) -> Settled:
    texts: list[str] = []
    media: list[ContentPart] = []
    room = MAX_MEDIA
    for block in result.content:
        item = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(item, types.TextContent | types.TextResourceContents):
            texts.append(item.text)
        elif isinstance(item, types.ResourceLink):
            texts.append(f"[A link to {item.name}: {item.uri}]")
        else:
            data = item.blob if isinstance(item, types.BlobResourceContents) else item.data
            kind = (item.mime_type or "unknown").lower()
            fits = kind in _IMAGES and len(data) <= room and len(media) < MAX_MEDIA_PARTS and not result.is_error
            if fits and _is_base64(data := "".join(data.split())):
                room -= len(data)
                media.append({"type": "image", "source": {"type": "data", "value": data, "mimeType": kind}})
            else:
                texts.append(f"[{len(data) * 3 // 4:,} bytes of {kind[:100]} were left out.]")
    if result.structured_content is not None and not _is_told(result.structured_content, texts, bool(result.content)):
        texts.append(codec.dumps_text(result.structured_content))
    text = cut("\n".join(texts), MAX_TEXT)
    if result.is_error:
        return Settled(f"Error: {text or 'the tool failed.'}", "error")
    if media and text:
        media.insert(0, {"type": "text", "text": text})
    return Settled(media or text or "The tool gave no content.")


def _is_base64(data: str) -> bool:
    with suppress(ValueError):
        return bool(base64.b64decode(data, validate=True))
    return False


def _is_told(structured: object, texts: list[str], has_blocks: bool) -> bool:
    """Most servers give a result in both forms. SDKs wrap a value in an object of one field, and split a list."""
    if isinstance(structured, dict) and len(structured) == 1:
        (value,) = structured.values()
        if value in texts:
            return True
        if structured.keys() <= {"result", "content"}:
            items = value if isinstance(value, list) else [value]
            if items and len(items) == len(texts) and all(map(_says, texts, items)):
                return True
            if has_blocks and items and all(isinstance(item, dict) and item.get("type") in _BLOCKS for item in items):
                return True
    return any(_says(text, structured) for text in texts)


def _says(text: str, value: object) -> bool:
    with suppress(codec.JsonError):
        return text == value or codec.loads(text) == value
    return False
