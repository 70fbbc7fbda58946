"""Attachments in a message. None is ever fetched: a model gets the bytes, the link, or a note in its place."""

import base64
import re
from typing import Any, NamedTuple

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_MAX_LINK_IN_NOTE = 500


class Media(NamedTuple):
    kind: str
    mime: str
    data: str | None = None
    """In base64."""
    link: str | None = None
    """Only http or https: a local model server would read a `file:` URL from its own disk."""

    def decoded(self) -> bytes | None:
        try:
            return base64.b64decode(self.data) if self.data else None
        except ValueError:
            return None

    def as_text(self) -> str:
        """What a model that cannot take the part is told: a text file's content, or that something was left out."""
        if self.mime.startswith(_TEXT_TYPES) and (content := self.decoded()):
            return f"[Attached {self.kind}]\n{content.decode(errors='replace')}"
        where = f": {self.link}" if self.link and len(self.link) <= _MAX_LINK_IN_NOTE else ""
        return f"[Attached {self.kind} left out, because this model cannot read it{where}]"


def read_media(part: dict[str, Any]) -> Media:
    """A provider's file handle gives neither data nor link: a client could name any file in the server's account."""
    source = part.get("source") or {}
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
    return Media(kind, "image/jpeg" if mime == "image/jpg" else mime, data, link)
