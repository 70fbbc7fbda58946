"""Shared state: the tools' copy, and the deltas that keep the client's in step."""

import json
import logging
from contextlib import suppress
from operator import itemgetter
from typing import Any

from pydantic import ValidationError

from agui.agent import state_changes
from agui.agent.diff import make_patch, same
from agui.agent.values import Shape, describe_faults, to_json
from agui.interrupts.pause import now_micros
from agui.interrupts.refusal import RunFailure
from agui.protocol import codec
from agui.protocol.wire import Event, JsonObject
from agui.runtime.run import Run

_UNREAD: Any = object()
log = logging.getLogger("agui.agent")


class SharedState:
    def __init__(self, run: Run, shape: Shape | None) -> None:
        self._run = run
        self._shape = shape
        self._sent = run.state
        self._value = _UNREAD if shape is None else read_state(shape, run.state)
        self._text: bytes | None = None
        self._plain = run.state
        self._applied: list[JsonObject] = []

    @property
    def value(self) -> Any:
        if self._value is _UNREAD:
            self._value = read_state(None, self._sent)
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value = value if self._shape is None else self._shape.read(to_json(value))

    def as_json(self) -> Any:
        """The same object until the state changes. Raises ValueError if it is no longer JSON, or of its type."""
        if self._value is _UNREAD:
            return self._plain
        text = self._as_text()
        if text != self._text:
            self._plain, self._text = self._checked(to_json(codec.loads(text))), text
        return self._plain

    async def send(self) -> None:
        try:
            now = self.as_json()
        except ValueError as error:
            log.error(
                "the state cannot be sent: %s", describe_faults(error) if isinstance(error, ValidationError) else error
            )
            raise RunFailure(
                "A tool or hook put a value in the state that does not fit it.", code="invalid-state"
            ) from error
        before = self._sent
        if now is before or (before is None and now == {}):
            return
        self._sent = now
        if same(before, now):
            return
        # A client that sent no state may have none to patch.
        events: list[Event] = [{"type": "STATE_SNAPSHOT", "snapshot": {}}] if before is None else []
        delta = make_patch({} if before is None else before, now)
        events.append({"type": "STATE_DELTA", "delta": delta} if delta else {"type": "STATE_SNAPSHOT", "snapshot": now})
        await self._run.emit(events)

    def changes_since(self, before: Any) -> JsonObject | None:
        """In a form that gives the same state however often it is applied."""
        now, before = self.as_json(), {} if before is None else before
        if now is None or now is before or same(before, now):
            return None
        if not isinstance(before, dict) or not isinstance(now, dict):
            return {"at": now_micros(), "whole": now}
        return {"at": now_micros(), **state_changes.describe(before, now)}

    def apply(self, changes: JsonObject) -> None:
        """Repeat recorded changes. For each key the latest wins, in whatever order the records are read."""
        if "whole" in changes:
            self._value = read_state(self._shape, changes["whole"])
            return
        now, keys = self.as_json(), state_changes.keys_of(changes)
        state = read_state(None, now if isinstance(now, dict) else {})
        later = sorted((item for item in self._applied if item["at"] > changes["at"]), key=itemgetter("at"))
        for item in (changes, *later):
            state_changes.repeat(item, state, keys)
        self._applied.append(changes)
        self._value = read_state(self._shape, state)

    def _as_text(self) -> bytes:
        if self._shape is not None:
            return self._shape.dump_text(self._value)
        try:
            return codec.dumps(self._value)
        except codec.JsonError:
            return codec.dumps(to_json(self._value))

    def _checked(self, plain: Any) -> Any:
        if self._shape is None:
            return plain
        # The client would send it back with every later message, and be refused each time.
        _typed(self._shape, plain)
        known = self._shape.schema.get("properties")
        if known is None or not isinstance(self._sent, dict):
            return plain
        # Keys that the type does not know are the client's own.
        return {key: item for key, item in self._sent.items() if key not in known} | plain


def read_state(shape: Shape | None, plain: Any) -> Any:
    """A copy for tools to change. Raises `RunFailure` if it does not fit its type."""
    plain = {} if plain is None else plain
    if shape is None:
        return json.loads(codec.dumps(plain))
    try:
        return _typed(shape, plain)
    except ValidationError as error:
        raise RunFailure(f"The state is not valid: {describe_faults(error)}", code="invalid-state") from error


def _typed(shape: Shape, plain: Any) -> Any:
    with suppress(ValidationError):
        return shape.read(plain)
    # A null where the type allows none is taken for an absent field.
    return shape.read(
        {key: item for key, item in plain.items() if item is not None} if isinstance(plain, dict) else plain
    )
