"""Between a developer's Python values and JSON."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from agui.interrupts.pause import Schema
from agui.interrupts.schemas import rewrite
from agui.protocol import codec


class Shape:
    """A type that JSON from outside is checked against."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.schema: Schema = self._adapter.json_schema()

    def read(self, value: Any) -> Any:
        """Raises `ValidationError`. It goes through text, where strict types accept their JSON forms."""
        return self._adapter.validate_json(codec.dumps(value))

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True, warnings="error")

    def dump_text(self, value: Any) -> bytes:
        return self._adapter.dump_json(value, by_alias=True, warnings="error")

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
        text = codec.dumps(value)
    except codec.JsonError:
        text = codec.dumps(to_jsonable_python(value))
    plain = codec.loads(text)
    if codec.is_too_deep(plain, codec.MAX_DEPTH // 2):
        raise ValueError(f"the value is nested more than {codec.MAX_DEPTH // 2} levels deep")
    return plain
