"""The chunks of a chat-completions stream as deltas. No I/O."""

from dataclasses import dataclass
from typing import Any

import orjson

from agui.models import _failures as failures
from agui.models._chat_calls import CallAssembler
from agui.models._chat_request import DETAILS_PREFIX
from agui.models._failures import Failure
from agui.models._usage import read_usage
from agui.models.base import Delta, Reasoning
from agui.protocol import codec
from agui.protocol.sse import SSEDecoder
from agui.protocol.wire import JsonObject

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_OPEN, _CLOSE = "<think>", "</think>"
_CONTENT = b'"content":'
_MAX_UNUSED_ENVELOPES = 3

_Envelope = tuple[bytes, bytes]
"""What stands before and after the text in a chunk."""


def _text_in(data: bytes, envelope: _Envelope) -> str | None:
    head, tail = envelope
    if not (data.startswith(head) and data.endswith(tail)):
        return None
    try:
        text = orjson.loads(data[len(head) : -len(tail)])
    except orjson.JSONDecodeError:
        return None
    return text if type(text) is str else None


@dataclass(slots=True)
class Spelling:
    """The field in which a server last gave its reasoning."""

    field: str = REASONING_FIELDS[0]


class ChatReader:
    """After a failure it keeps `error` and stops, so that the deltas before it are still delivered."""

    def __init__(self, decoder: SSEDecoder, spelling: Spelling) -> None:
        self._decoder = decoder
        self.done = False
        self.error: Failure | None = None
        self._spelling = spelling
        self._said_done = False
        self._finish_reason: object = None
        self._had_choice = False
        self._usage: JsonObject | None = None
        self._calls = CallAssembler()
        self._details: dict[tuple[object, object, object], JsonObject] = {}
        self._answering = False  # Past the place where a <think> block can be.
        self._thinking = False
        self._held = ""
        self._envelope: _Envelope | None = None
        """Of reads that are one whole frame."""
        self._unused_envelopes = 0

    def feed(self, data: bytes) -> list[Delta]:
        """Most servers put every piece of text between the same bytes, and then only the text needs parsing."""
        if self._envelope:
            if text := _text_in(data, self._envelope):
                self._unused_envelopes = 0
                return [text]
            self._envelope = None
        return self._feed_frames(data)

    def _learn_envelope(self, data: bytes, text: str) -> _Envelope | None:
        """From a chunk of plain text. Some servers pad each at random, so this gives up."""
        self._unused_envelopes += 1
        head, found, tail = data.partition(_CONTENT + codec.dumps(text))
        return (head + _CONTENT, tail) if found and data.count(_CONTENT) == 1 else None

    def _feed_frames(self, data: bytes) -> list[Delta]:
        out: list[Delta] = []
        loads = codec.loads_fast
        frames = self._decoder.feed(data) if data else self._decoder.end()
        envelope: _Envelope | None = None  # Of the frames in this read.
        for frame in frames:
            if envelope and (text := _text_in(frame.data, envelope)):
                self._unused_envelopes = 0
                out.append(text)
                continue
            envelope = None
            # Nearly every chunk is a piece of text and nothing else. The rest are read again, with care.
            try:
                chunk: Any = None if frame.data == b"[DONE]" else loads(frame.data)
                choice = chunk["choices"][0]
                delta = choice["delta"]
                text = delta["content"]
                if (
                    self._answering
                    and len(delta) == 1
                    and text
                    and type(text) is str
                    and not (choice.get("finish_reason") or choice.get("index") or chunk.get("usage"))
                    and "error" not in chunk
                ):
                    out.append(text)
                    if self._unused_envelopes < _MAX_UNUSED_ENVELOPES:
                        if data == b"data: %b\n\n" % frame.data:
                            self._envelope = self._learn_envelope(data, text)
                        elif frame is not frames[-1]:
                            envelope = self._learn_envelope(frame.data, text)
                    continue
            except codec.JsonError:
                chunk = None
            except (LookupError, TypeError):
                pass
            if frame.event == "error":
                self._fail(failures.from_error(frame.data))
            elif frame.event == "ping":
                continue
            elif chunk is not None:
                self._read(chunk, out)
            elif frame.data.strip() == b"[DONE]":
                self.done = self._said_done = True
            elif frame.data.strip() not in (b"", b"null"):
                self._fail(failures.unreadable().because(frame.data))
            if self.done:
                break
        self.done = self.done or not data
        return out

    def read_whole(self, body: object) -> list[Delta]:
        out: list[Delta] = []
        self._read(body, out)
        self.done = self._said_done = True
        return out

    def _read(self, chunk: Any, out: list[Delta]) -> None:
        try:
            if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
                self._usage = dict(usage)
            if chunk.get("error") or chunk.get("object") == "error":
                self._fail(failures.from_error(chunk))
                return
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._choice(choice, out)
        except (AttributeError, LookupError, TypeError, ValueError):
            self._fail(failures.unreadable().because(chunk))

    def end(self) -> list[Delta]:
        """The last deltas. Sets `error` unless the reply was whole."""
        out: list[Delta] = []
        if self._held:
            out.append(Reasoning(self._held) if self._thinking else self._held)
        if self.error is None:
            whole = self._finish_reason or (self._said_done and self._had_choice)
            self.error = failures.from_finish_reason(self._finish_reason) if whole else failures.cut_off()
            if self._finish_reason in ("tool_calls", "function_call") and not (self._calls or self._answering):
                self.error = failures.unreadable().because("the server could not parse the model's call")
        if self.error is None:
            try:
                self._calls.end(out)
            except Failure as error:
                self._fail(error.because("a tool call with no name"))
            if any(detail.get("signature") or detail.get("data") for detail in self._details.values()):
                out.append(Reasoning(signature=DETAILS_PREFIX + codec.dumps_text(list(self._details.values()))))
        if self._usage:
            out.append(read_usage(self._usage, "prompt", "completion"))
        return out

    def _fail(self, error: Failure) -> None:
        self.done, self.error = True, error

    def _choice(self, choice: JsonObject, out: list[Delta]) -> None:
        if choice.get("error"):
            self._fail(failures.from_error(choice))
            return
        delta, is_whole = choice.get("delta"), False
        if not delta:  # Beside an empty delta, a last chunk's message repeats what was streamed.
            is_whole = not self._had_choice
            delta = (choice.get("message") if is_whole or delta is None else None) or {}
        self._had_choice = True
        if (reason := choice.get("finish_reason")) and not failures.from_finish_reason(self._finish_reason):
            self._finish_reason = reason  # The "stop" that a gateway appends does not undo a failure.
        self._reasoning(delta, out)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, str):
            self._text(content, out)
        else:  # Mistral's typed parts.
            for part in content:
                if part.get("type") == "thinking":
                    out.append(Reasoning("".join(piece.get("text", "") for piece in part["thinking"])))
                elif isinstance(part.get("text"), str):
                    self._text(part["text"], out)
        for position, fragment in enumerate(delta.get("tool_calls") or ()):
            self._calls.feed({"index": position, **fragment} if is_whole else fragment, out)
        if (function := delta.get("function_call")) and not delta.get("tool_calls"):  # The form before `tool_calls`.
            self._calls.feed({"function": function}, out)

    def _reasoning(self, delta: JsonObject, out: list[Delta]) -> None:
        visible = ""
        for piece in delta.get("reasoning_details") or ():
            detail = self._details.setdefault((piece.get("type"), piece.get("index"), piece.get("id")), {})
            for key, value in piece.items():
                if key in ("text", "summary") and value:
                    detail[key] = detail.get(key, "") + value
                    visible += value
                elif value is not None and value != "":
                    detail[key] = value
        for name in REASONING_FIELDS:  # Some servers send the same text under several of these.
            if (text := delta.get(name)) and isinstance(text, str):
                self._spelling.field, visible = name, text
                break
        if visible or delta.get("reasoning_details"):  # With no text, it marks the place of the later signature.
            out.append(Reasoning(visible))

    def _text(self, text: str, out: list[Delta]) -> None:
        """Text, less a leading <think> block: servers with no reasoning parser leave it in."""
        if not self._answering:
            text, self._held = self._held + text, ""
            start = text.lstrip()
            if not self._thinking and start.startswith(_OPEN):
                self._thinking, text = True, start[len(_OPEN) :]
            if self._thinking:
                text = self._thought(text, out)
            elif start and _OPEN.startswith(start):
                self._held, text = text, ""
            elif start:
                self._answering = True
        if text:
            out.append(text)

    def _thought(self, text: str, out: list[Delta]) -> str:
        """Emit what is inside the block, and return what follows it."""
        thought, closed, answer = text.partition(_CLOSE)
        if closed:
            self._thinking, self._answering = False, True
        elif (tag := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[tag:]):
            thought, self._held = thought[:tag], thought[tag:]
        if thought:
            out.append(Reasoning(thought))
        return answer.lstrip()
