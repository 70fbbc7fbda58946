"""The specification's rule for readers: drop what this version does not know, say so, and go on."""

from collections.abc import Callable
from typing import get_args

from agui.protocol.events import EVENT_MODELS, TextRole
from agui.protocol.upgrade import is_from_a_later_version
from agui.protocol.wire import JsonObject, Readable

_OPERATIONS = ("add", "replace", "test", "remove", "move", "copy")
_PATCHES = {"STATE_DELTA": "delta", "ACTIVITY_DELTA": "patch"}
_OUTCOMES = {"RUN_FINISHED": ("success", "interrupt", "cancelled"), "SUBAGENT_FINISHED": ("success", "suspended")}


class UnknownParts:
    """Reads one stream. What is malformed rather than unknown is left for validation to name."""

    def __init__(self, warn: Callable[[str], None], code: str) -> None:
        """`warn` is given a few words for each thing that is dropped, with the stream's own text quoted.

        `code` is that of the error which stands for an unknown outcome.
        """
        self._code = code
        self._warn = warn
        self._messages: set[str] = set()

    def without(self, event: JsonObject) -> JsonObject | None:
        """None if nothing is left. An outcome that is not known becomes an error, since it need not be a success."""
        kind = event["type"]
        if kind not in EVENT_MODELS:
            self._drop("event", kind)
            return None
        if kind in _PATCHES and isinstance(patch := event.get(_PATCHES[kind]), list):
            known = [step for step in patch if not self._is_unknown("patch operation", step, "op", _OPERATIONS)]
            return {**event, _PATCHES[kind]: known} if known or not patch else None
        if kind in _OUTCOMES and self._is_unknown("outcome", event.get("outcome"), "type", _OUTCOMES[kind]):
            kept: JsonObject = {key: event[key] for key in ("subagentRunId", "usage") if key in event}
            message = f"It ended with the outcome {event['outcome']['type'][:60]!r}, which AG-UI 1.0 does not have."
            return {**kept, "type": kind.replace("FINISHED", "ERROR"), "message": message, "code": self._code}
        if kind == "REASONING_ENCRYPTED_VALUE":
            return None if self._is_unknown("subtype", event, "subtype", ("message", "tool-call")) else event
        if kind.startswith("TEXT_MESSAGE_") and isinstance(message_id := event.get("messageId"), str):
            if self._is_unknown("role", event, "role", get_args(TextRole)):
                self._messages.add(message_id)
            return None if message_id in self._messages else event
        if kind == "MESSAGES_SNAPSHOT" and isinstance(messages := event.get("messages"), list):
            for later in filter(is_from_a_later_version, messages):
                self._drop("role", later["role"])  # Validation leaves it out.
        return event

    def notice_fields(self, given: Readable, read: Readable) -> None:
        """Warn of the fields that validation left out of an event."""
        for name in given.keys() - read.keys():
            if given[name] is not None:
                self._drop("field", f"{given['type']}.{name}")

    def _is_unknown(self, what: str, holder: object, key: str, known: tuple[str, ...]) -> bool:
        name = holder.get(key) if isinstance(holder, dict) else None
        if not isinstance(name, str) or name in known:
            return False
        self._drop(what, name)
        return True

    def _drop(self, what: str, name: str) -> None:
        self._warn(f"{what} {name[:60]!r}")
