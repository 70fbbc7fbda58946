"""Checks a stream as its bytes arrive: SSE or JSON Lines."""

import re
from collections.abc import Iterator
from typing import Literal

from agui.conformance.events import EventChecker, Listener
from agui.conformance.report import Report, show
from agui.protocol import codec, wire
from agui.protocol.sse import DEFAULT_MAX_FRAME_BYTES, Frame, FrameTooLarge, SSEDecoder

MAX_FRAME_CHARACTERS = 10 * 1024 * 1024
"""What the reference client will buffer."""

_BOM = b"\xef\xbb\xbf"
_OPENING_BYTES = 1024
_MAX_PREAMBLE_BYTES = 16 * 1024
_COMMENT = (b"#", b"//", b":")
_LEADING_COMMENTS = re.compile(rb"(?:\s*(?:#|/|:)[^\r\n]*)*\s*")


class _LineDecoder:
    """JSON Lines, behind the interface of `SSEDecoder`. People add comment lines to such files."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        *lines, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0] = bytes(self._pending) + lines[0]
            self._pending.clear()
        self._pending += rest
        if len(self._pending) > DEFAULT_MAX_FRAME_BYTES:
            raise FrameTooLarge(DEFAULT_MAX_FRAME_BYTES)
        return [Frame(line) for line in lines if line.strip() and not line.lstrip().startswith(_COMMENT)]

    def end(self) -> list[Frame]:
        return self.feed(b"\n")


class StreamChecker:
    """Adds what it finds to `report`. `request` is the request that the stream answers, from `read_input`."""

    def __init__(
        self,
        report: Report,
        request: wire.RunInput | None = None,
        *,
        framing: Literal["detect", "sse"] = "detect",
        listener: Listener | None = None,
    ) -> None:
        self._report = report
        self._events = EventChecker(report, request, listener)
        self._decoder: SSEDecoder | _LineDecoder | None = SSEDecoder() if framing == "sse" else None
        self._undecided = b""
        self._opening = b""
        self._seen_cr = False
        self.gave_up = False
        """The rest of the stream need not be read."""

    def feed(self, chunk: bytes) -> None:
        if self.gave_up:
            return
        self._opening += chunk[: _OPENING_BYTES - len(self._opening)]
        if self._decoder is None:
            chunk = self._undecided = self._undecided + chunk
            start = chunk.removeprefix(_BOM).lstrip()
            first = _LEADING_COMMENTS.sub(b"", start, count=1)
            if len(chunk) < _MAX_PREAMBLE_BYTES and (not first or _BOM.startswith(chunk)):
                return
            is_json = first[:1] in (b"{", b"[")
            self._decoder, chunk = (_LineDecoder(), start) if is_json else (SSEDecoder(), chunk)
        try:
            for frame in self._frames(self._decoder, chunk):
                self.feed_json(frame.data)
        except FrameTooLarge as error:
            self.gave_up = True  # There is no telling where the next frame starts without reading all of this one.
            self._flag_ahead("event-too-large", "a frame that the client can buffer", f"over {error.limit:,} bytes")

    def feed_json(self, data: bytes) -> None:
        """Takes one event's JSON text, without any framing."""
        self._report.events += 1
        if len(data) > MAX_FRAME_CHARACTERS - len("data: \n"):
            self._check_length(data)
        try:
            if data.startswith(_BOM):
                raise codec.JsonError("a byte-order mark inside a frame")
            value = codec.loads(data)
        except codec.JsonError as error:
            arrived = f"{show(data[:100].decode(errors='replace'))} ({error})" if data else "an empty frame"
            self._report.flag("invalid-json", "one JSON object", arrived)
            return
        if b"\n" in data:
            self._report.flag("multiline-data", "one data line", str(data.count(b"\n") + 1))
        self._events.feed(value)

    def end(self) -> None:
        if self.gave_up:
            return
        for frame in self._decoder.end() if self._decoder else ():
            self.feed_json(frame.data)
        if self._report.events:
            self._report.events += 1
            self._events.end()
            self._report.events -= 1
        else:
            opening = self._opening.decode(errors="replace").strip()
            self._flag_ahead("empty-stream", "an event", f"no data frame in {show(opening)}" if opening else "nothing")

    def _frames(self, decoder: SSEDecoder | _LineDecoder, chunk: bytes) -> Iterator[Frame]:
        if isinstance(decoder, SSEDecoder) and not self._seen_cr and (first := chunk.find(b"\r")) >= 0:
            self._seen_cr = True
            yield from decoder.feed(chunk[:first])
            self._flag_ahead("line-ending", "LF", "CR or CRLF")
            chunk = chunk[first:]
        yield from decoder.feed(chunk)

    def _check_length(self, data: bytes) -> None:
        length = len("data: \n") + len(data.decode(errors="replace").encode("utf-16-le")) // 2  # As JavaScript counts.
        if length > MAX_FRAME_CHARACTERS:
            self._report.flag("event-too-large", f"at most {MAX_FRAME_CHARACTERS:,} characters", f"{length:,}")

    def _flag_ahead(self, rule: str, expected: str, actual: str) -> None:
        """Reports at the position of the event that would come next."""
        self._report.events += 1
        self._report.flag(rule, expected, actual)
        self._report.events -= 1
