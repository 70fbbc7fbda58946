"""Turns pydantic's validation errors into a field's path and a sentence that quotes none of the data."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import ErrorDetails

Location = tuple[str | int, ...]

_JSON_TYPES = {
    "string_type": "a string",
    "string_unicode": "a known name",
    "int_type": "an integer",
    "bool_type": "true or false",
    "list_type": "an array",
    "dict_type": "an object",
    "model_type": "an object",
    "model_attributes_type": "an object",
    "too_short": "an array of at least one item",
}


def locate(error: ErrorDetails, document: Any) -> Location:
    """Where the error is in `document`, without the names of union members that pydantic puts in between."""
    location: list[str | int] = []
    value, steps = document, error["loc"]
    may_be_tag = True
    for position, step in enumerate(steps):
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) else None
        elif not isinstance(value, dict):
            continue
        elif may_be_tag and position < len(steps) - 1 and _is_tag_of(value, step):
            may_be_tag = False
            continue
        else:
            value = value.get(step)
        location.append(step)
        may_be_tag = True
    if error["type"].startswith("union_tag"):
        location.append(error["ctx"]["discriminator"].strip("'"))
    return tuple(location)


def _is_tag_of(value: dict[str, Any], step: str) -> bool:
    # A tool call's type is "function" too, but it is not a member of a union.
    return step != "function" and any(value.get(field) == step for field in ("type", "role", "op"))


def expectation(error: ErrorDetails) -> str:
    """What the value should have been, such as "a string"."""
    kind = error["type"]
    if kind in ("missing", "union_tag_not_found"):
        return "present"
    if kind == "union_tag_invalid":
        return f"one of {error['ctx']['expected_tags']}"
    return _JSON_TYPES.get(kind) or error["msg"].rpartition("should be ")[2]


def complaint(error: ErrorDetails) -> str:
    expected = expectation(error)
    return "is required" if expected == "present" else f"must be {expected}"


def format_path(location: Iterable[str | int]) -> str:
    """Such as `messages[2].content`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")
