"""Rewriting JSON Schemas, and checking a value against one."""

import re
from collections.abc import Callable
from typing import Any

from agui.interrupts.hashing import digest
from agui.protocol import codec
from agui.protocol.wire import Schema

_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_NESTED = frozenset(
    {"items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
_PROSE = frozenset({"title", "description", "examples"})
_MAX_INLINED = 500


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` to every subschema, innermost first. Property names and constants are left alone."""
    if isinstance(schema, list):
        return [rewrite(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            copy[keyword] = {name: rewrite(item, change) for name, item in value.items()}
        elif keyword in _NESTED:
            copy[keyword] = rewrite(value, change)
    return change(copy)


@codec.remembered  # Every pause of a tool has the same ones.
def self_contained(schema: Schema) -> Schema:
    """The schema with its references written out, so that it can be put inside another.

    A recursive reference becomes "any value"; so do all after the first few hundred, which bounds the size.
    """
    definitions = {
        f"#/{key}/{name}": item for key in ("$defs", "definitions") for name, item in schema.get(key, {}).items()
    }
    inlined = 0

    def expand(node: Any, inside: frozenset[str]) -> Any:
        def inline(part: Schema) -> Schema:
            nonlocal inlined
            reference = part.pop("$ref", None)
            if reference in inside or not isinstance(definitions.get(reference), dict) or inlined >= _MAX_INLINED:
                return part
            inlined += 1
            return {**expand(definitions[reference], inside | {reference}), **part}

        return rewrite(node, inline)

    root = {key: value for key, value in schema.items() if key not in ("$defs", "definitions", "$schema")}
    expanded: Schema = expand(root, frozenset())
    return expanded


def shape_digest(*schemas: Schema | None) -> str:
    """A digest of what the schemas accept. Rewording a description does not change it."""
    return digest(rewrite(list(schemas), lambda part: {k: v for k, v in part.items() if k not in _PROSE}), size=9)


def check_schema(schema: Schema, what: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    if not isinstance(schema, dict):
        raise TypeError(f"{what} must be a dict")
    try:
        # Formats are not checked: a pattern that only JavaScript can read is no reason to refuse a schema.
        validator: Any = validator_for(schema, default=Draft202012Validator)
        validator.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"{what} is no JSON Schema: at {error.json_path}, {error.message[:200]}") from None


def find_fault(value: Any, schema: Schema) -> tuple[list[str | int], str] | None:
    """The path of the first thing wrong with the value and a description that does not repeat it, or None."""
    from jsonschema.exceptions import best_match

    from agui.interrupts._validating import TooCostly, first_error

    # At each `$schema` jsonschema would go back to its own validator, which has no bounds.
    bare = rewrite(schema, lambda part: {key: item for key, item in part.items() if key != "$schema"})
    try:
        first = first_error(value, bare, dialect_of=schema)
    except TooCostly as costly:
        return [], str(costly)
    except re.error:
        return None  # For unevaluatedProperties, jsonschema reads patterns itself.
    if first is None:
        return None
    error = best_match([first])
    path: list[str | int] = list(error.absolute_path)
    if error.validator == "required":
        return [*path, next(name for name in error.validator_value if name not in error.instance)], "is required"
    if error.validator in ("anyOf", "oneOf", "not", None):
        return path, "fits none of the allowed forms"
    return path, f"does not meet {error.validator}: {str(error.validator_value)[:200]}"
