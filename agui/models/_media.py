"""Attachments in a message. None is ever fetched: a model gets the bytes, the link, or a note in its place."""

import base64
import re
from typing import NamedTuple

from agui.protocol import wire

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_MAX_LINK_IN_NOTE = 500
_MAX_NAME = 200


class Media(NamedTuple):
    kind: str
    mime: str
    data: str | None = None
    """In base64."""
    link: str | None = None
    """Only http or https: a local model server would read a `file:` URL from its own disk."""
    name: str = ""

    @property
    def is_image(self) -> bool:
        """Of a type that every provider with vision reads, or at a link."""
        return self.kind == "image" if self.link else bool(self.data) and self.mime in IMAGE_TYPES

    @property
    def url(self) -> str:
        return self.link or f"data:{self.mime};base64,{self.data}"

    @property
    def pdf_name(self) -> str:
        """OpenAI tells a file's type by its name."""
        return self.name if self.name.lower().endswith(".pdf") else f"{self.name or 'document'}.pdf"

    @property
    def title(self) -> str:
        return f'Attached {self.kind} "{self.name}"' if self.name else f"Attached {self.kind}"

    def decoded(self) -> bytes | None:
        try:
            return base64.b64decode(self.data) if self.data else None
        except ValueError:
            return None

    def as_text(self) -> str:
        """What a model that cannot take the part is told: a text file's content, or that something was left out."""
        if self.mime.startswith(_TEXT_TYPES) and (content := self.decoded()):
            return f"[{self.title}]\n{content.decode(errors='replace')}"
        where = f": {self.link}" if self.link and len(self.link) <= _MAX_LINK_IN_NOTE else ""
        return f"[{self.title} left out, because this model cannot read it{where}]"


def read_media(part: wire.ContentPart) -> Media:
    """A provider's file handle gives neither data nor link: a client could name any file in the server's account."""
    source = part.get("source") or wire.PartSource(type="file", value="")
    kind, value = str(part.get("type", "file"))[:20], source.get("value") or ""
    mime = source.get("mimeType") or ""
    data = link = None
    if source.get("type") in ("data", "url") and (inline := _DATA_URL.match(value)):
        mime, data = inline[1] or mime, value[inline.end() :]
    elif source.get("type") == "data":
        data = value
    elif source.get("type") == "url" and value[:8].lower().startswith(("http://", "https://")):
        link = value
    mime = mime.partition(";")[0].strip().lower()
    return Media(kind, "image/jpeg" if mime == "image/jpg" else mime, data, link, _name(part.get("metadata")))


def text_part(text: str) -> wire.ContentPart:
    return {"type": "text", "text": text}


def as_parts(content: wire.Content) -> list[wire.ContentPart]:
    return [text_part(content)] if isinstance(content, str) else content


def joined(parts: list[wire.ContentPart]) -> wire.Content:
    """Plain text where there is nothing else, since text-only servers take no list."""
    parts = [part for part in parts if part["type"] != "text" or part.get("text")]
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts) or "(empty)"
    return parts


def _name(metadata: object) -> str:
    given = metadata.get("filename") or metadata.get("name") if isinstance(metadata, dict) else None
    return " ".join(given[-_MAX_NAME:].split()) if isinstance(given, str) else ""
