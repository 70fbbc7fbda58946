"""Brings JSON into the form that its schema asks for, where that changes nothing of what it means."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import DecimalSchema

from agui.protocol import codec
from agui.protocol.base import MAX_SAFE_INTEGER
from agui.protocol.wire import Schema

_DECIMAL = "decimal"
_MAX_ALTERNATIVES = 128
"""Past this, a place in a schema counts as accepting anything. A client's schema can be of any size."""


class DecimalsMarked(GenerateJsonSchema):
    """For a schema that only `with_digits_quoted` reads. The usual one cannot tell Decimal from `float | str`."""

    def decimal_schema(self, schema: DecimalSchema) -> JsonSchemaValue:
        return {"type": _DECIMAL}


def has_decimals(marked: Schema) -> bool:
    return _DECIMAL in codec.leaves(marked)


def with_digits_quoted(value: Any, marked: Schema) -> Any:
    """Pydantic reads a JSON number through a double, and a string digit for digit."""

    def quote(leaf: Any, kinds: set[str]) -> Any:
        if not isinstance(leaf, float) or kinds & {"number", "string"}:
            return leaf
        if _DECIMAL in kinds:
            return repr(leaf)
        is_long_id = "integer" in kinds and abs(leaf) > MAX_SAFE_INTEGER
        return format(Decimal(repr(leaf)), "f") if is_long_id else leaf  # An integer's text may have no exponent.

    return _fit(value, [marked], marked, quote)


def with_strings_decoded(value: Any, schema: Schema) -> Any:
    """Models sometimes send an object or an array as the string of its JSON."""

    def decode(leaf: Any, kinds: set[str]) -> Any:
        if isinstance(leaf, str) and "string" not in kinds and kinds & {"object", "array"}:
            with suppress(codec.JsonError):
                inner = codec.loads_exact(leaf)
                if _kind_of(inner) in kinds:
                    return inner
        return leaf

    return _fit(value, [schema], schema, decode)


def _fit(value: Any, schemas: list[Any], root: Schema, change: Callable[[Any, set[str]], Any], depth: int = 0) -> Any:
    """Offers each leaf to `change`, with the JSON types that may stand there. Skips what may be anything."""
    forms = _alternatives(schemas, root)
    if not forms or depth > codec.MAX_DEPTH:
        return value
    if not isinstance(value, dict | list):
        value = change(value, {kind for form in forms for kind in _kinds(form)})
    forms = [form for form in forms if _kind_of(value) in _kinds(form)]
    if isinstance(value, list):
        return [_fit(item, [_item(form, i) for form in forms], root, change, depth + 1) for i, item in enumerate(value)]
    if isinstance(value, dict):
        if len(forms) > 1:
            forms = [form for form in forms if _could_be(value, form)] or forms
        return {
            key: _fit(item, [_field(form, key) for form in forms], root, change, depth + 1)
            for key, item in value.items()
        }
    return value


def _alternatives(schemas: list[Any], root: Schema) -> list[Schema]:
    """With references followed and unions opened. Empty if one of them names no type."""
    forms: list[Schema] = []
    waiting = list(schemas)
    for _ in range(_MAX_ALTERNATIVES):
        if not waiting:
            return forms
        schema = waiting.pop()
        if schema is False:
            continue
        if not isinstance(schema, dict):
            break
        if _kinds(schema):
            forms.append(schema)
        elif isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
            target = root
            for step in reference.split("/", 3)[1:]:
                target = _mapping(target, step)
            waiting.append(target)
        elif isinstance(members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"), list):
            waiting += members[:_MAX_ALTERNATIVES]
        else:
            break
    return []


def _kinds(schema: Schema) -> list[str]:
    kinds = schema.get("type")
    if kinds == "string" and ("const" in schema or "enum" in schema):
        return ["word"]  # It competes for no other string, as in `Decimal | Literal["all"]`.
    return [kind for kind in (kinds[:7] if isinstance(kinds, list) else [kinds]) if isinstance(kind, str)]


def _kind_of(value: Any) -> str | None:
    return "object" if isinstance(value, dict) else "array" if isinstance(value, list) else None


def _could_be(value: dict[str, Any], form: Schema) -> bool:
    """Tells the members of a union apart, by their tags and their required fields."""
    fields, required = _mapping(form, "properties"), form.get("required")
    if isinstance(required, list) and not all(isinstance(key, str) and key in value for key in required):
        return False
    return all(_mapping(fields, key).get("const", item) == item for key, item in value.items())


def _field(form: Schema, key: str) -> Any:
    if key in _mapping(form, "properties"):
        return form["properties"][key]
    if patterns := _mapping(form, "patternProperties"):
        return next(iter(patterns.values())) if len(patterns) == 1 else True
    return form.get("additionalProperties", True)


def _item(form: Schema, position: int) -> Any:
    first = form.get("prefixItems")
    return first[position] if isinstance(first, list) and position < len(first) else form.get("items", True)


def _mapping(schema: Schema, key: str) -> Schema:
    return found if isinstance(found := schema.get(key), dict) else {}
