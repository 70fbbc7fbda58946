"""RFC 6902 patches that copy only the containers on each path, so a small change to a large document stays cheap."""

import re
from collections.abc import Iterable
from typing import Any

from agui.protocol.wire import PatchOperation

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


class PatchError(ValueError):
    """An operation does not apply to the document."""


def apply_patch(document: Any, operations: Iterable[PatchOperation]) -> Any:
    """The patched document, which shares all that is unchanged with `document`. Neither argument is changed."""
    draft = _Draft(document)
    for position, operation in enumerate(operations):
        try:
            draft.apply(operation)
        except PatchError as error:
            raise PatchError(f"operation {position} ({operation['op']} {operation['path'][:80]!r}): {error}") from None
    return draft.holder[""]


class _Draft:
    def __init__(self, document: Any) -> None:
        self.holder: dict[str, Any] = {"": document}  # With a parent of its own, the root is no special case.
        self._copies: dict[int, Any] = {}

    def apply(self, operation: PatchOperation) -> None:
        op, path = operation["op"], operation["path"]
        if op == "add":
            self._add(path, operation["value"])
        elif op == "remove":
            self._remove(path)
        elif op == "replace":
            parent, token = self._writable_parent(path)
            parent[_existing_key(parent, token)] = operation["value"]
        elif op == "move":
            if path.startswith(operation["from"] + "/"):
                raise PatchError("a value cannot move into itself")
            self._add(path, self._remove(operation["from"]))
        elif op == "copy":
            self._copies.clear()  # The value is about to be shared, so nothing in it may be written in place.
            self._add(path, self._get(operation["from"]))
        elif not _same_json(self._get(path), operation["value"]):
            raise PatchError("the value differs")

    def _get(self, path: str) -> Any:
        value = self.holder
        for token in _tokens(path):
            value = value[_existing_key(value, token)]
        return value

    def _add(self, path: str, value: Any) -> None:
        parent, token = self._writable_parent(path)
        if isinstance(parent, dict):
            parent[token] = value
        elif isinstance(parent, list) and token in ("-", str(len(parent))):
            parent.append(value)
        else:
            index = _existing_key(parent, token)
            parent.insert(index, value)

    def _remove(self, path: str) -> Any:
        parent, token = self._writable_parent(path)
        key = _existing_key(parent, token)
        value = parent.pop(key)
        self.holder.setdefault("", None)
        return value

    def _writable_parent(self, path: str) -> tuple[Any, str]:
        *ancestors, last = _tokens(path)
        parent: Any = self.holder
        for token in ancestors:
            key = _existing_key(parent, token)
            child = parent[key]
            if isinstance(child, dict | list) and id(child) not in self._copies:
                child = parent[key] = child.copy()
                self._copies[id(child)] = child
            parent = child
        return parent, last


def _tokens(path: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in path.split("/")]


def _existing_key(container: Any, token: str) -> Any:
    if isinstance(container, dict) and token in container:
        return token
    if isinstance(container, list) and _INDEX.fullmatch(token) and int(token) < len(container):
        return int(token)
    raise PatchError("the path does not exist")


def _same_json(left: Any, right: Any) -> bool:
    """Equality as JSON has it: true is not 1."""
    pairs = [(left, right)]
    while pairs:
        left, right = pairs.pop()
        if left is right:
            continue
        if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
            pairs += [(item, right[key]) for key, item in left.items()]
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            pairs += zip(left, right, strict=True)
        elif isinstance(left, dict | list) or isinstance(left, bool) != isinstance(right, bool) or left != right:
            return False
    return True
