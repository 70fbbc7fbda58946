"""Shared state: the tools' copy, and the deltas that keep the client's in step."""

import json
import logging
from typing import Any

from pydantic import ValidationError

from agui.agent.values import Shape, describe_faults, to_json
from agui.protocol.patch import PatchError, apply_patch
from agui.runtime.run import Run
from agui.runtime.source import RunFailure

_UNREAD: Any = object()
log = logging.getLogger("agui.agent")


class SharedState:
    def __init__(self, run: Run, shape: Shape | None) -> None:
        self._run = run
        self._shape = shape
        self._sent = run.state
        self._value = _UNREAD if shape is None else self._read(run.state)

    @property
    def value(self) -> Any:
        if self._value is _UNREAD:
            self._value = self._read(self._sent)
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value = value if self._shape is None else self._shape.read(to_json(value))

    def as_json(self) -> Any:
        """Raises ValueError if a tool has put in something that is not JSON, or not of the state's type."""
        if self._value is _UNREAD:
            return self._sent
        if self._shape is None:
            return to_json(self._value)
        plain = to_json(self._shape.dump(self._value))
        known = self._shape.schema.get("properties")
        if known is None or not isinstance(self._sent, dict):
            return plain
        # Keys that the type does not know are the client's own.
        return {key: item for key, item in self._sent.items() if key not in known} | plain

    async def send(self) -> None:
        if self._value is _UNREAD:
            return
        try:
            now = self.as_json()
        except ValueError as error:
            log.error("the state cannot be sent: %s", error)
            raise RunFailure(
                "A tool or hook put a value in the state that does not fit it.", code="invalid-state"
            ) from error
        before = self._sent
        if _same({} if before is None else before, now):
            return
        self._sent = now
        # A client that sent no state may have none to patch.
        events: list[dict[str, Any]] = [{"type": "STATE_SNAPSHOT", "snapshot": {}}] if before is None else []
        delta = _delta({} if before is None else before, now)
        events.append({"type": "STATE_DELTA", "delta": delta} if delta else {"type": "STATE_SNAPSHOT", "snapshot": now})
        await self._run.emit(events)

    def changes_since(self, before: Any) -> dict[str, Any] | None:
        """Top-level changes, in a form that gives the same state however often it is applied."""
        now, before = self.as_json(), {} if before is None else before
        if now is None or _same(before, now):
            return None
        if not isinstance(before, dict) or not isinstance(now, dict):
            return {"whole": now}
        changed = {key: item for key, item in now.items() if key not in before or not _same(before[key], item)}
        return {"set": changed, "remove": [key for key in before if key not in now]}

    def apply(self, changes: dict[str, Any]) -> None:
        now = self.as_json()
        kept = (
            {key: item for key, item in now.items() if key not in changes.get("remove", ())}
            if isinstance(now, dict)
            else {}
        )
        self._value = self._read(changes["whole"] if "whole" in changes else kept | changes["set"])

    def _read(self, plain: Any) -> Any:
        plain = {} if plain is None else plain
        if self._shape is None:
            return json.loads(json.dumps(plain))
        try:
            return self._shape.read(plain)
        except ValidationError as error:
            raise RunFailure(f"The state is not valid: {describe_faults(error)}", code="invalid-state") from error


def _same(left: Any, right: Any) -> bool:
    # By text too, since Python takes 1 and True for equal.
    return bool(left == right) and json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def _delta(before: Any, now: Any) -> list[dict[str, Any]] | None:
    """A patch that is known to give `now`. The library's diff is not always right about lists."""
    import jsonpatch

    try:
        patch: list[dict[str, Any]] = jsonpatch.make_patch(before, now).patch
        return patch if _same(apply_patch(before, patch), now) else None
    except (PatchError, TypeError, ValueError):
        return None
