"""An RFC 6902 patch between two states, at a cost that grows with their size and no faster."""

import json
from typing import Any

from agui.protocol import codec, wire
from agui.protocol.patch import PatchError, apply_patch

Patch = list[wire.PatchOperation]

_MAX_LIST_CHANGES = 64


def same(left: Any, right: Any) -> bool:
    if left != right:
        return False
    # By text too, since Python takes 1 and True for equal.
    return codec.dumps(left) == codec.dumps(right) or json.dumps(left, sort_keys=True) == json.dumps(
        right, sort_keys=True
    )


def make_patch(before: Any, now: Any) -> Patch | None:
    """A patch that is known to give `now`, or None. Lists are compared by `==`, which takes 1 for True."""
    try:
        patch = _diff(before, now, "")
        return patch if same(apply_patch(before, patch), now) else None
    except (PatchError, TypeError, ValueError):
        return None


def _diff(before: Any, now: Any, path: str) -> Patch:
    if same(before, now):
        return []
    if type(before) is not type(now) or not isinstance(now, dict | list):
        return [{"op": "replace", "path": path, "value": now}]
    return _diff_objects(before, now, path) if isinstance(now, dict) else _diff_lists(before, now, path)


def _diff_objects(before: dict[str, Any], now: dict[str, Any], path: str) -> Patch:
    def at(key: str) -> str:
        return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"

    patch: Patch = [{"op": "remove", "path": at(key)} for key in before if key not in now]
    for key, value in now.items():
        patch += (
            _diff(before[key], value, at(key)) if key in before else [{"op": "add", "path": at(key), "value": value}]
        )
    return patch


def _diff_lists(before: list[Any], now: list[Any], path: str) -> Patch:
    shorter = min(len(before), len(now))
    start = next((i for i in range(shorter) if before[i] != now[i]), shorter)
    tail = next((i for i in range(shorter - start) if before[-1 - i] != now[-1 - i]), shorter - start)
    old, new = before[start : len(before) - tail], now[start : len(now) - tail]
    if max(len(old), len(new)) > _MAX_LIST_CHANGES:
        return [{"op": "replace", "path": path, "value": now}]
    patch = [step for i, pair in enumerate(zip(old, new, strict=False), start) for step in _diff(*pair, f"{path}/{i}")]
    patch += [{"op": "remove", "path": f"{path}/{start + len(new)}"} for _ in old[len(new) :]]
    return patch + [{"op": "add", "path": f"{path}/{start + i}", "value": new[i]} for i in range(len(old), len(new))]
