"""Between a developer's Python values and JSON."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from agui.agent.fitting import DecimalsMarked, has_decimals, with_digits_quoted
from agui.interrupts.schemas import rewrite
from agui.protocol import codec
from agui.protocol.wire import Schema

_FRACTION = re.compile(rb"\d[.eE]")
_LONG_FRACTION = re.compile(rb"\d{16}\.|\d[eE]")


class Shape:
    """A type that JSON from outside is checked against."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.schema: Schema = self._adapter.json_schema()

    def read(self, value: Any) -> Any:
        """Raises `ValidationError`. It goes through text, where strict types accept their JSON forms."""
        text = codec.dumps(value)
        if _FRACTION.search(text) and (self._has_decimals or _LONG_FRACTION.search(text)):
            with suppress(TypeError):  # A validator that comes before a Decimal may expect a number, as it was sent.
                return self._adapter.validate_json(codec.dumps(with_digits_quoted(value, self._marked)))
        return self._adapter.validate_json(text)

    @cached_property
    def accepts_none(self) -> bool:
        try:
            self.read(None)
        except Exception:  # The developer's own validator may raise anything.
            return False
        return True

    @cached_property
    def _marked(self) -> Schema:
        return self._adapter.json_schema(schema_generator=DecimalsMarked)

    @cached_property
    def _has_decimals(self) -> bool:
        return has_decimals(self._marked)

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True, warnings="error")

    def dump_text(self, value: Any) -> bytes:
        try:
            return self._adapter.dump_json(value, by_alias=True, warnings="error")
        except PydanticSerializationError:
            # An array library's number may stand in a typed field. Read back, it is of the field's own type.
            loose = self._adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False)
            if not any(hasattr(leaf, "tolist") for leaf in codec.leaves(loose)):
                raise
            return self._adapter.dump_json(self.read(to_json(loose)), by_alias=True, warnings="error")

    def untitled_schema(self) -> Schema:
        """For a model: titles only repeat the names, and cost tokens."""
        schema: Schema = rewrite(self.schema, lambda part: {key: item for key, item in part.items() if key != "title"})
        return schema


def first_fault(error: ValidationError) -> tuple[list[str | int], str]:
    """The path and a description, which does not repeat the value."""
    first = error.errors(include_input=False, include_url=False, include_context=False)[0]
    return list(first["loc"]), f"is not valid ({first['msg'][:200]})"


def describe_faults(error: ValidationError) -> str:
    faults = error.errors(include_input=False, include_url=False, include_context=False)[:10]
    return "; ".join(f"{'.'.join(map(str, item['loc']))[:100] or 'value'}: {item['msg'][:200]}" for item in faults)


def to_json(value: Any) -> Any:
    """A copy made of plain JSON. Raises ValueError if the value has no JSON form."""
    if isinstance(value, Iterator):
        raise ValueError("an iterator has no JSON form; return a list")
    try:
        plain = codec.loads(codec.dumps_plain(value))
    except TypeError:
        plain = codec.loads_exact(_unusual_text(value))
    if codec.is_too_deep(plain, codec.MAX_DEPTH // 2):
        raise ValueError(f"the value is nested more than {codec.MAX_DEPTH // 2} levels deep")
    return plain


def _unusual_text(value: Any) -> str:
    try:
        return codec.dumps_text(value)
    except codec.JsonError:
        return codec.dumps_text(to_jsonable_python(value, fallback=_from_array_library))


def _from_array_library(value: Any) -> Any:
    """The scalars and arrays of numpy, and of the libraries that follow it."""
    if not hasattr(value, "tolist"):
        raise ValueError(f"a value of type {type(value).__name__} has no JSON form")
    is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"  # Its `tolist` may give nanoseconds.
    return (value.astype(str) if is_time else value).tolist()
