"""Digests: short ones of our own, and the schema hashes that TanStack's client recomputes."""

import binascii
import hashlib
import json
import math
import re
from typing import Any

from agui.protocol import codec

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_sorted_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def base64url(data: bytes) -> str:
    return binascii.b2a_base64(data).translate(_URL_SAFE, b"=\n").decode()


def digest(*parts: object, size: int = 16) -> str:
    """A digest of JSON values. Seals and store keys depend on it, so its output may never change."""
    text = f"[{','.join(map(_sorted_json, parts))}]"  # Part by part, since a string needs no encoder built for it.
    return base64url(hashlib.sha256(text.encode()).digest()[:size])


@codec.remembered  # Every pause of a tool has the same three schemas, and canonical JSON is slow.
def schema_hash(schema: object) -> str:
    """TanStack's hash of a schema. It hashes an absent one as the bare word `undefined`."""
    text = "undefined" if schema is None else canonical_json(schema)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def canonical_json(value: Any) -> str:
    """RFC 8785, widened to what JavaScript also prints: lone surrogates, and integers that round."""
    if isinstance(value, dict):
        keys = sorted(value, key=_utf16)
        return "{" + ",".join(f"{canonical_json(key)}:{canonical_json(value[key])}" for key in keys) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical_json, value)) + "]"
    if isinstance(value, str):
        text = json.dumps(_utf16(value).decode("utf-16-be", "surrogatepass"), ensure_ascii=False)
        return _LONE_SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    import rfc8785  # Late, for a sooner start.

    try:
        number = float(value)
    except OverflowError:
        return "null"
    return rfc8785.dumps(number).decode() if math.isfinite(number) else "null"


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")
