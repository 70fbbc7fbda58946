"""What a tool did to the state, in a form that gives the same state however often it is applied.

A record has whole top-level values in `set`. Where a large one changed a little, `inside` has only that little, as
edits: `["put", path, value]`, `["remove", path, null]`, or `["cut", path, null]`, which ends a list at that index.
"""

from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from agui.agent.diff import same
from agui.protocol import codec
from agui.protocol.wire import JsonObject

_Edit = tuple[str, list[str | int], Any]

_LARGE_BYTES = 4096
_MAX_DEPTH = 8


def describe(before: JsonObject, now: JsonObject) -> JsonObject:
    changes: JsonObject = {"set": {}, "remove": [key for key in before if key not in now]}
    for edit in _edits_within(before, now, []):
        action, path, value = edit
        if len(path) > 1:
            changes.setdefault("inside", []).append(list(edit))
        elif action == "put":
            changes["set"][path[0]] = value
    return changes


def keys_of(changes: JsonObject) -> set[str]:
    return {path[0] for _, path, _ in _recorded(changes) if isinstance(path[0], str)}


def repeat(changes: JsonObject, state: JsonObject, keys: Collection[str]) -> None:
    """Make the changes under these top-level keys, in place."""
    for action, path, value in _recorded(changes):
        if path[0] in keys:
            with suppress(LookupError, TypeError):  # The client has since taken away what held it.
                _make(action, path, deepcopy(value), state)


def _recorded(changes: JsonObject) -> list[_Edit]:
    edits: list[_Edit] = [("put", [key], item) for key, item in changes["set"].items()]
    edits += [("remove", [key], None) for key in changes["remove"]]
    return [*edits, *changes.get("inside", ())]


def _make(action: str, path: list[str | int], value: Any, holder: Any) -> None:
    *way, last = path
    for step in way:
        holder = holder[step]
    if isinstance(holder, list) and isinstance(last, int):
        if action == "cut":
            del holder[last:]
        else:
            holder[last : last + 1] = [value] if last <= len(holder) else []
    elif isinstance(holder, dict) and isinstance(last, str):
        if action == "remove":
            del holder[last]
        else:
            holder[last] = value


def _edits(before: Any, now: Any, path: list[str | int]) -> list[_Edit]:
    if same(before, now):
        return []
    alike = type(before) is type(now) and isinstance(now, dict | list)
    if alike and len(path) < _MAX_DEPTH and (size := len(codec.dumps(now))) > _LARGE_BYTES:
        edits = _edits_within(before, now, path)
        if len(codec.dumps(edits)) < size:
            return edits
    return [("put", path, now)]


def _edits_within(before: Any, now: Any, path: list[str | int]) -> list[_Edit]:
    edits: list[_Edit] = []
    if isinstance(now, dict):
        edits += [("remove", [*path, key], None) for key in before if key not in now]
    elif len(now) < len(before):
        edits.append(("cut", [*path, len(now)], None))
    known = before if isinstance(before, dict) else range(len(before))
    for key, item in now.items() if isinstance(now, dict) else enumerate(now):
        edits += _edits(before[key], item, [*path, key]) if key in known else [("put", [*path, key], item)]
    return edits
