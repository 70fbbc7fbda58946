"""The events of a Responses stream as deltas. No I/O."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from agui.models import _failures as failures
from agui.models._failures import Failure
from agui.models._layout import GAP, Layout, Slot
from agui.models._responses_request import LAYOUT_PREFIX, MARKS
from agui.models._usage import read_usage
from agui.models.base import CallArguments, CallStart, Delta, Reasoning, Usage
from agui.protocol import codec
from agui.protocol.sse import SSEDecoder
from agui.protocol.wire import JsonObject

_Kind = Literal["reasoning", "text", "call"]

_TEXT_DELTA = "response.output_text.delta"
_TEXT_DELTA_LINE = f"event: {_TEXT_DELTA}\n".encode()
_KINDS: dict[str, _Kind] = {"reasoning": "reasoning", "message": "text", "function_call": "call"}
_DELTAS: dict[str, _Kind] = {
    _TEXT_DELTA: "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


@dataclass(slots=True)
class _Item:
    kind: _Kind
    number: int
    pieces: list[str] = field(default_factory=list)
    marks: JsonObject = field(default_factory=dict)
    gap: bool = False
    whole: bool = False


class ResponsesReader:
    def __init__(self, decoder: SSEDecoder, token_limit: object = None) -> None:
        self._decoder = decoder
        self._token_limit = token_limit
        self.done = False
        self.error: Failure | None = None
        self._completed = False
        self._usage: Usage | None = None
        self._items: list[_Item] = []
        self._known: dict[tuple[_Kind, object], _Item] = {}
        """By output index, and by id: llama.cpp gives no index, and some gateways draw a new id for each event."""
        self._latest: dict[_Kind, _Item] = {}
        self._text_id: object = self  # Of the text that is being written; at first, equal to no id.
        self._text: list[str] = []
        self._thought: object = None

    def feed(self, data: bytes) -> list[Delta]:
        out: list[Delta] = []
        # The data names its type again, and a frame of one line takes the decoder's short way.
        for frame in self._decoder.feed(data.replace(_TEXT_DELTA_LINE, b"")) if data else self._decoder.end():
            # Nearly every event is more of the same text. The rest are read again, with care.
            try:
                event = codec.loads_fast(frame.data)
                text = event["delta"]
                if event["type"] == _TEXT_DELTA and event["item_id"] == self._text_id and text and type(text) is str:
                    self._text.append(text)
                    out.append(text)
                    continue
            except codec.JsonError:
                event = None
            except (LookupError, TypeError):
                pass
            if frame.event == "error":
                self._fail(failures.from_error(frame.data))
            elif event is not None:
                self._read(event, out)
            elif frame.event != "ping" and frame.data.strip() not in (b"", b"null", b"[DONE]"):
                self._fail(failures.unreadable().because(frame.data))
            if self.done:
                break
        self.done = self.done or not data
        return out

    def read_whole(self, body: object) -> list[Delta]:
        out: list[Delta] = []
        self._read({"type": "response.completed", "response": body}, out)
        return out

    def end(self) -> list[Delta]:
        out: list[Delta] = []
        calls = [item for item in self._items if item.kind == "call"]
        if self.error is None and not (self._completed and all(call.whole for call in calls)):
            self.error = failures.cut_off()
        if self.error is None:
            slots = [
                Slot(kind=item.kind, marks=item.marks, size=_size(item), gap=item.gap)
                for item in self._items
                if item.pieces or item.kind != "text"
            ]
            out += Layout(slots=slots).signed(LAYOUT_PREFIX, calls[0].number if calls else None)
        return [*out, self._usage] if self._usage else out

    def _fail(self, error: Failure) -> None:
        self.done, self.error = True, error

    def _read(self, event: Any, out: list[Delta]) -> None:
        try:
            name = event.get("type")
            if name in _DELTAS:
                self._delta(_DELTAS[name], event, out)
            elif name in ("response.output_item.added", "response.output_item.done"):
                if kind := _KINDS.get(event["item"]["type"]):
                    self._item(kind, event, out)
            elif name in _ENDINGS:
                self._ending(name.removeprefix("response."), event["response"], out)
            elif name == "error" or event.get("error"):
                self._fail(failures.from_error(event))
        except (AttributeError, LookupError, TypeError, ValueError):
            self._fail(failures.unreadable().because(event))

    def _item(self, kind: _Kind, event: JsonObject, out: list[Delta]) -> None:
        given, is_done = event["item"], event["type"].endswith("done")
        keys = [key for key in (event.get("output_index"), given.get("id"), given.get("call_id")) if key is not None]
        item = (self._find(kind, keys) if is_done else None) or self._start(kind, given, keys, out)
        if is_done:
            self._finish(item, given, out)

    def _delta(self, kind: _Kind, event: JsonObject, out: list[Delta]) -> None:
        keys = [key for key in (event.get("output_index"), event.get("item_id")) if key is not None]
        item = self._find(kind, keys) or self._start(kind, {}, keys, out)
        self._write(item, event["delta"], out, event.get("summary_index"))
        if kind == "text" and item.pieces:
            self._text_id, self._text = event.get("item_id"), item.pieces

    def _ending(self, ending: str, response: JsonObject, out: list[Delta]) -> None:
        self.done = True
        if usage := response.get("usage"):
            self._usage = read_usage(usage, "input", "output")
        status = response.get("status") or ending if ending == "completed" else ending
        if response.get("error") or status == "failed":
            self._fail(failures.from_error({"error": response.get("error")}))
        elif status != "completed":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._fail(failures.from_finish_reason(reason) or failures.cut_off().because((status, reason)))
        elif self._token_limit and self._usage and self._usage.output_tokens == self._token_limit:
            self._fail(failures.truncated())  # llama.cpp calls such a reply completed.
        else:
            # Whatever did not stream. Matched by order, so that a changed id cannot make two calls of one.
            streamed = {kind: [item for item in self._items if item.kind == kind] for kind in _KINDS.values()}
            seen: Counter[_Kind] = Counter()
            for given in response.get("output") or ():
                if kind := _KINDS.get(given["type"]):
                    known = streamed[kind][seen[kind] : seen[kind] + 1]
                    seen[kind] += 1
                    self._finish(known[0] if known else self._start(kind, given, [], out), given, out)
            self._completed = bool(self._items) or "output" in response

    def _find(self, kind: _Kind, keys: list[object]) -> _Item | None:
        if known := next((self._known[kind, key] for key in keys if (kind, key) in self._known), None):
            return known
        latest = self._latest.get(kind)
        return latest if latest and not latest.whole and not any(type(key) is int for key in keys) else None

    def _start(self, kind: _Kind, given: JsonObject, keys: list[object], out: list[Delta]) -> _Item:
        item = self._latest[kind] = _Item(kind, len(self._items))
        if kind == "call":
            if not (given["name"] and isinstance(given["name"], str)):
                raise TypeError
            out.append(CallStart(item.number, given["name"], str(given.get("call_id") or "") or None))
        elif kind == "reasoning":
            out.append(Reasoning())  # With no text, it marks the place of the signature that comes last.
        self._items.append(item)
        self._known |= {(kind, key): item for key in keys}
        return item

    def _finish(self, item: _Item, given: JsonObject, out: list[Delta]) -> None:
        if item.whole:
            return
        item.marks = {name: given[name] for name in MARKS[item.kind] if given.get(name)}
        item.whole = given.get("status") != "incomplete"
        if item.kind == "call":
            streamed, arguments = "".join(item.pieces), given.get("arguments") or ""
            if arguments and not arguments.startswith(streamed):
                raise ValueError  # The client has seen other arguments than the model meant.
            self._write(item, arguments[len(streamed) :], out)
        elif not item.pieces:
            for position, part in enumerate(given.get("summary") or given.get("content") or ()):
                self._write(item, part.get("text") or part.get("refusal") or "", out, position)

    def _write(self, item: _Item, text: str, out: list[Delta], part: object = None) -> None:
        if not isinstance(text, str):
            raise TypeError
        if not text:
            return
        if item.kind == "call":
            out.append(CallArguments(item.number, text))
        elif item.kind == "reasoning":
            out.append(Reasoning(text if self._thought in (None, (item.number, part)) else GAP + text))
            self._thought = (item.number, part)
        else:
            if not item.pieces and self._text:
                item.gap, text = True, GAP + text
            if self._text is not item.pieces:
                self._text_id, self._text = self, item.pieces
            out.append(text)
        item.pieces.append(text)


def _size(item: _Item) -> int:
    return sum(map(len, item.pieces)) if item.kind == "text" else 0
