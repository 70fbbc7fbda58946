"""Reads a stream from a file, as shells and editors save it."""

import codecs
import re
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain

from agui.conformance.report import CheckError

_READ_SIZE = 64 * 1024
_RESPONSE_HEADS = re.compile(rb"(HTTP/[\d.]+ \d{3}[^\n]*\n(?:[^\r\n][^\n]*\n)*\r?\n)+")
_FIRST_EVENT = re.compile(rb'^(data:|\{")', re.MULTILINE)
_JSON_DOCUMENT = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{\s*\n)")


def read_recording(file: BufferedIOBase) -> Iterator[bytes]:
    """The stream's bytes, a piece at a time. Undoes PowerShell's UTF-16, and skips the headers that `curl -i` adds."""
    reads = iter(lambda: file.read1(_READ_SIZE), b"")  # A slow pipe is checked as it arrives.
    first = b""
    for piece in reads:
        first += piece
        if len(first) >= _READ_SIZE or _FIRST_EVENT.search(first):
            break
    chunks: Iterator[bytes] = chain([first], reads)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, "utf-16", errors="replace"))
    first = next(chunks, b"")
    if first.startswith(b"\x1f\x8b"):
        raise CheckError("this is a gzip file; unpack it first, or pipe it through zcat")
    if _JSON_DOCUMENT.match(first):
        raise CheckError("this is a JSON document, not SSE or JSON Lines; `jq -c '.[]'` turns an array into lines")
    head = _RESPONSE_HEADS.match(first)
    yield first[head.end() :] if head else first
    yield from chunks
