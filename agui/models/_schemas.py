"""A tool's JSON Schema in a form that providers accept. Arguments are still checked against the original."""

from typing import Any

from agui.protocol import codec
from agui.protocol.wire import Schema

_UNIONS = ("anyOf", "oneOf", "allOf")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_NOT_AT_THE_ROOT = (*_UNIONS, "$ref", "$schema", "enum", "not")


@codec.remembered
def plain_parameters(schema: object) -> Schema:
    """An object with `properties`, and no union at its root."""
    root = schema if isinstance(schema, dict) else {}
    merged = _resolved(root, root)
    properties = dict(_as_dict(merged.get("properties")))
    required = _as_list(merged.get("required"))
    offered: dict[str, list[Any]] = {}
    for union in _UNIONS:
        for branch in _as_list(merged.get(union)):
            branch = _resolved(_as_dict(branch), root)
            required = required + _as_list(branch.get("required")) if union == "allOf" else required
            for name, value in _as_dict(branch.get("properties")).items():
                offered.setdefault(name, []).append(value)
    for name, values in offered.items():
        properties.setdefault(name, values[0] if all(value == values[0] for value in values) else {"anyOf": values})
    flat = {key: value for key, value in merged.items() if key not in _NOT_AT_THE_ROOT}
    repaired: Schema = _repaired(flat | {"type": "object", "properties": properties, "required": required})
    return repaired


def _resolved(schema: Schema, root: Schema) -> Schema:
    """With the definition that it refers to, if any, in place."""
    group, _, name = str(schema.get("$ref", "")).removeprefix("#/").partition("/")
    return _as_dict(_as_dict(root.get(group)).get(name)) | schema


def _repaired(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if value is not None or key in ("default", "const")}
    if not _as_list(schema.get("required")):
        schema.pop("required", None)
    kinds = _as_list(schema.get("type")) or [schema.get("type")]
    if "object" in kinds and "properties" not in schema:
        # llama.cpp takes an object with `properties` as closed, unless it is told otherwise.
        schema = {"additionalProperties": True, **schema, "properties": {}}
    if "array" in kinds or "prefixItems" in schema:
        _give_one_item_type(schema)
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            schema[key] = {name: _repaired(item) for name, item in value.items()}
        elif key in _UNIONS and isinstance(value, list):
            schema[key] = [_repaired(item) for item in value]
        elif key in ("items", "additionalProperties"):
            schema[key] = _repaired(value)
    return schema


def _give_one_item_type(schema: Schema) -> None:
    """A tuple, in either draft's spelling, becomes an array of any of its members."""
    items = schema.get("items")
    members = _as_list(schema.pop("prefixItems", items))
    choices = [*members, items] if isinstance(items, dict) else members
    if all(choice == choices[0] for choice in choices):
        schema["items"] = choices[0] if choices else {}
        return
    schema["items"] = {"anyOf": choices}
    order = ", ".join(str(_as_dict(member).get("type", "value")) for member in members)
    schema["description"] = f"{schema.get('description', '')} In this order: {order}.".lstrip()


def _as_dict(value: object) -> Schema:
    return value if isinstance(value, dict) else {}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
