"""Server-sent events: writes LF frames, and reads LF, CR and CRLF."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agui.protocol.codec import dumps, dumps_plain

DEFAULT_MAX_FRAME_BYTES = 32 * 1024 * 1024

_BOM = b"\xef\xbb\xbf"
_LF = 0x0A
_CR = 0x0D
_new_tuple = tuple.__new__  # Skips the Python-level constructor of a named tuple.


class Frame(NamedTuple):
    data: bytes
    id: str | None = None
    """This frame's own `id:` field; it is not carried over from earlier frames."""
    event: str | None = None


class FrameTooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"an SSE frame is larger than the limit of {limit:,} bytes")
        self.limit = limit


def encode_events(events: Sequence[Mapping[str, object]]) -> bytes:
    """One `data:` frame for each event. Raises `JsonError` for a value that has no JSON form."""
    try:
        if len(events) == 1:
            frames = b"data: %b\n\n" % dumps_plain(events[0])
        else:  # Each text is copied at once, since one that orjson returns holds kilobytes, however short it is.
            frames = b"".join([b"data: %b\n\n" % dumps_plain(event) for event in events])
    except TypeError:
        frames = b"data: %b\n\n" % b"\n\ndata: ".join(map(dumps, events))
    if frames.isascii():
        return frames
    # Readers built on str.splitlines() would break a line at U+0085, U+2028 and U+2029.
    if 0x85 in frames:
        frames = frames.replace(b"\xc2\x85", b"\\u0085")
    if 0xE2 in frames:
        frames = frames.replace(b"\xe2\x80\xa8", b"\\u2028").replace(b"\xe2\x80\xa9", b"\\u2029")
    return frames


class SSEDecoder:
    """Splits a byte stream into frames, however it is cut. Comments and frames without data are skipped.

    With `error_field`, a line `error: ...` or `{"error": ...}`, which is no part of SSE, reads as an `error` event.
    """

    __slots__ = ("_after_cr", "_at_start", "_error_field", "_limit", "_pending")

    def __init__(self, max_frame_bytes: int = DEFAULT_MAX_FRAME_BYTES, *, error_field: bool = False) -> None:
        self._error_field = error_field
        self._limit = max_frame_bytes
        self._pending = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that this chunk completes. Raises `FrameTooLarge`."""
        if self._after_cr or _CR in chunk:
            chunk = self._with_lf_only(chunk)
        pending = self._pending
        # From a model at its own pace, most reads are exactly one frame.
        line, _, after = chunk.partition(b"\n")
        if after == b"\n" and line[:6] == b"data: " and not (pending or self._at_start or len(line) > self._limit):
            return [_new_tuple(Frame, (line[6:], None, None))]
        if pending and pending[-1] == _LF:  # The blank line may straddle two chunks.
            del pending[-1]
            chunk = b"\n" + chunk
        blocks = chunk.split(b"\n\n")
        rest = blocks.pop()
        if blocks and (pending or self._at_start):
            blocks[0] = self._take_pending(blocks[0])
            if len(blocks[0]) > self._limit:
                raise FrameTooLarge(self._limit)
        if len(chunk) > self._limit and any(len(block) > self._limit for block in blocks):
            raise FrameTooLarge(self._limit)
        if rest:
            pending += rest
            if len(pending) - (pending[-1] == _LF) > self._limit:
                pending.clear()
                raise FrameTooLarge(self._limit)
        frames = []
        for block in blocks:
            if _LF not in block and (data := block.removeprefix(b"data: ")) != block:
                frames.append(_new_tuple(Frame, (data, None, None)))
            elif frame := _read_fields(block, self._error_field):
                frames.append(frame)
        return frames

    def end(self) -> list[Frame]:
        """The last frame, if the stream stopped without a blank line after it."""
        frame = _read_fields(self._take_pending(b""), self._error_field)
        return [frame] if frame else []

    def _take_pending(self, ending: bytes) -> bytes:
        block = bytes(self._pending) + ending
        self._pending.clear()
        if self._at_start:
            self._at_start = False
            return block.removeprefix(_BOM)
        return block

    def _with_lf_only(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk[-1] == _CR
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _read_fields(block: bytes, error_field: bool) -> Frame | None:
    data = []
    frame_id = event = None
    for line in block.split(b"\n"):
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            data.append(value)
        elif name == b"id" and 0 not in value:
            frame_id = value.decode(errors="replace")
        elif name == b"event":
            event = value.decode(errors="replace")
        elif error_field and name in (b"error", b'{"error"'):
            return Frame(value, None, "error")
    return Frame(b"\n".join(data), frame_id, event) if data else None
