"""The value of a `ctx.once` as JSON, and back."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import reduce
from types import GenericAlias
from typing import Any

from pydantic import BaseModel, TypeAdapter

from agui.agent.functions import resolve_annotation, signature_of
from agui.agent.values import to_json
from agui.protocol import codec
from agui.protocol.wire import JsonObject

_PLAIN = (str, int, float, bool, dict, list, type(None))


def pack(value: Any, function: Callable[..., Any]) -> JsonObject:
    """The value, with the first way of rebuilding it that gives an equal one. Raises TypeError rather than harm it."""
    for way in _ways(value, function):
        with suppress(Exception):  # A wrong annotation, or a type that pydantic cannot handle.
            plain = _adapter(way, function).dump_python(
                value, mode="json", round_trip=True, by_alias=False, warnings="error"
            )
            if unpack(kept := way | {"value": to_json(plain)}, function) == value:
                return kept
    if isinstance(value, BaseModel) or is_dataclass(value):
        raise TypeError(
            f"ctx.once cannot keep this {type(value).__name__}, which does not come back the same from JSON. Look for "
            "secret or excluded fields, or give the function a return annotation."
        )
    return {"value": to_json(value)}


def unpack(kept: JsonObject, function: Callable[..., Any]) -> Any:
    if "as" not in kept:
        return to_json(kept["value"])
    return _adapter(kept, function).validate_json(codec.dumps(kept["value"]), by_alias=False, by_name=True)


def _ways(value: Any, function: Callable[..., Any]) -> Iterator[JsonObject]:
    if "return" in getattr(getattr(function, "func", function), "__annotations__", ()):
        yield {"as": "annotated"}
    if type(value) not in _PLAIN:
        yield {"as": "class", "class": _name_of(type(value))}
    elif isinstance(value, list) and value and type(value[0]) not in _PLAIN:
        yield {"as": "list", "class": _name_of(type(value[0]))}


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _adapter(way: JsonObject, function: Callable[..., Any]) -> TypeAdapter[Any]:
    if way["as"] == "annotated":
        return TypeAdapter(resolve_annotation(signature_of(function).return_annotation, function, {}))
    # Only a module that is loaded already: nothing is imported on a seal's word.
    module, _, path = way["class"].partition(":")
    kind: Any = reduce(getattr, path.split("."), sys.modules[module])
    annotation: Any = GenericAlias(list, kind) if way["as"] == "list" else kind
    return TypeAdapter(annotation)
