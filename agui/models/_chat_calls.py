"""Putting streamed tool-call fragments together, however a provider numbers and names them."""

from dataclasses import dataclass, field

from agui.models import _failures as failures
from agui.models.base import CallArguments, CallStart, Delta
from agui.protocol import codec
from agui.protocol.wire import JsonObject


@dataclass(slots=True)
class _Call:
    number: int
    id: str | None
    name: str = ""
    signature: str | None = None
    started: bool = False
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        try:
            codec.loads_fast("".join(self.arguments))
        except codec.JsonError:
            return False
        return True


class CallAssembler:
    """A call is announced with its first arguments, since until then its name may still grow."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[tuple[object, str], _Call] = {}
        self._bare_name = ""  # The name in the latest fragment, if that had no arguments.

    def __len__(self) -> int:
        return len(self._calls)

    def feed(self, fragment: JsonObject, out: list[Delta]) -> None:
        function = fragment.get("function") or {}
        name, text = function.get("name") or "", function.get("arguments")
        if not isinstance(text, str):
            text = "" if text is None else codec.dumps_text(text)
        call_id = str(fragment["id"]) if fragment.get("id") else None
        index = fragment.get("index")

        call = self._owner(index, call_id, name, text)
        named_before, self._bare_name = self._bare_name, "" if text else name
        if call and text.lstrip().startswith("{") and call.is_whole():
            if call_id and (name, text) == (call.name, "".join(call.arguments)):
                return  # The finished call, sent once more.
            if not call.started and (call_id or not (name or named_before)):
                call.arguments.clear()  # Its "{}" was a placeholder.
            elif text == "{}" and not (name or named_before):
                return  # The same, after the real arguments.
            elif name := name or named_before:
                call = None  # Whole calls in a row, under one index and no id of their own.
        if call is None:
            if self._calls:
                self._start(self._calls[-1], out)
            call = _Call(len(self._calls), call_id)
            self._calls.append(call)
        self._by_index[index] = call
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = call
            call.id = call.id or call_id

        signature = ((fragment.get("extra_content") or {}).get("google") or {}).get("thought_signature")
        signature = signature if isinstance(signature, str) else None
        if text == "null" and not call.arguments:
            text = ""
        if text:
            call.arguments.append(text)
        if call.started:
            if text or signature:
                out.append(CallArguments(call.number, text, signature))
            return
        call.signature = signature or call.signature
        if name != call.name:
            call.name += name
        if call.arguments and call.arguments != ["{}"]:
            self._start(call, out)

    def end(self, out: list[Delta]) -> None:
        for call in self._calls:
            if not call.name and (call.id or call.arguments):
                raise failures.unreadable()
            self._start(call, out)

    def _owner(self, index: object, call_id: str | None, name: str, text: str) -> _Call | None:
        """The call that a fragment continues, if any."""
        if call_id and (known := self._by_id.get((index, call_id))):
            return known
        current = self._by_index.get(index)
        if current is None:
            if name or call_id or not self._calls:
                return None
            last = self._calls[-1]  # Some gateways announce every call at index 0, and number only the arguments.
            return last if index is None or (text and last.name and not last.arguments) else None
        if call_id and (current.id or current.started):
            # A new id starts a new call, except where a server draws one for every piece of the arguments.
            return current if text and not name and not current.is_whole() else None
        is_named = current.started or current.arguments or (current.name and index is None and not current.id)
        return None if is_named and current.name and name and name != current.name else current

    def _start(self, call: _Call, out: list[Delta]) -> None:
        if call.name and not call.started:
            call.started = True
            out.append(CallStart(call.number, call.name, call.id, call.signature))
            if call.arguments:
                out.append(CallArguments(call.number, "".join(call.arguments)))
