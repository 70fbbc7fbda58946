"""Checks one event against the generated schema, and keeps what a tolerant client would keep of it."""

import re
from typing import Any

from agui.conformance.report import Report, printable, show
from agui.conformance.schemas import schema_of
from agui.protocol.problems import Location, format_path
from agui.protocol.wire import Event, JsonObject, Schema

MAX_ENTRIES = 1_000_000

_BROKEN: Any = object()
_SKIPPED: Any = object()  # Of a kind that 1.0 lacks: dropped, but no reason to drop the list that holds it.
_TYPES: dict[str, tuple[type, str]] = {
    "string": (str, "a string"),
    "integer": (int, "an integer"),
    "boolean": (bool, "true or false"),
    "array": (list, "an array"),
    "object": (dict, "an object"),
}
_RETIRED_EVENTS = re.compile("THINKING_(START|END|TEXT_MESSAGE_(START|CONTENT|END))")
_FORGIVEN_NULLS = re.compile(
    r"\w+\.(rawEvent|subagentRunId|result)|RUN_STARTED\.(parentRunId|input(\.(state|forwardedProps))?)"
    r"|RUN_FINISHED\.outcome(\.pendingToolCallIds)?|RUN_ERROR\.usage|TOOL_CALL_\w+\.(parentMessageId|role)"
    r"|RUN_FINISHED\.usage\[\d+\]\.(provider|reasoningTokens|cachedInputTokens|cacheWriteInputTokens)"
)
"""The nulls of older producers that the reference client still puts up with."""


class ShapeChecker:
    def __init__(self, report: Report) -> None:
        schema = schema_of("event")
        self._definitions = {f"#/$defs/{name}": definition for name, definition in schema["$defs"].items()}
        self._events: dict[str, str] = schema["discriminator"]["mapping"]
        self._report = report
        self._is_newer = False
        self._entries = 0

    def check(self, event: Any) -> Event | None:
        """The event without its faulty optional parts; None if too little is left to go on with."""
        kind = event.get("type") if isinstance(event, dict) else None
        if not isinstance(kind, str) or not kind:
            self._report.flag("not-an-event", "an object with a type", show(event))
            return None
        if kind not in self._events:
            if _RETIRED_EVENTS.fullmatch(kind):
                self._report.flag("retired-form", "REASONING_* events", kind)
            else:
                self._flag_unknown("unknown-event", "one of the 31 event types", show(kind))
            return None
        if kind == "RUN_STARTED":
            self._read_version(event.get("protocolVersion"))
        self._entries = 0
        kept: Event = self._check_object(event, self._definitions[self._events[kind]], (kind,))
        if self._entries > MAX_ENTRIES:
            self._report.flag("event-too-large", f"at most {MAX_ENTRIES:,} fields and items", f"{self._entries:,}")
        return None if kept is _BROKEN or kept is _SKIPPED else kept

    def _read_version(self, version: object) -> None:
        # A declaration that cannot be read counts as a later one.
        self._is_newer = isinstance(version, str) and not re.fullmatch(r"0\.[\d.]+|1(\.0)*", version)
        if version is None:
            self._report.flag("undeclared-version", 'RUN_STARTED.protocolVersion to be "1.0"', "none")

    def _check(self, value: Any, schema: Schema, path: Location) -> Any:
        if "$ref" in schema:
            schema = self._definitions[schema["$ref"]]
        if "discriminator" in schema:
            return self._check_variant(value, schema["discriminator"], path)
        for option in schema.get("oneOf", (schema,)):
            if "type" not in option:
                return value
            if option["type"] == "integer" and isinstance(value, float) and value.is_integer():
                value = int(value)
            if type(value) is _TYPES[option["type"]][0]:
                return self._check_typed(value, option, path)
        expected = " or ".join(_TYPES[option["type"]][1] for option in schema.get("oneOf", (schema,)))
        return self._mistyped(path, expected, value)

    def _check_typed(self, value: Any, schema: Schema, path: Location) -> Any:
        if len(schema) == 1:
            return value
        if "properties" in schema:
            return self._check_object(value, schema, path)
        if "items" in schema:
            if len(value) < schema.get("minItems", 0):
                return self._mistyped(path, "an array of at least one item", value)
            self._entries += len(value)
            items = (self._check(item, schema["items"], (*path, index)) for index, item in enumerate(value))
            return [item for item in items if item is not _BROKEN and item is not _SKIPPED]
        allowed = [schema["const"]] if "const" in schema else schema.get("enum")
        if allowed and value not in allowed:
            return self._mistyped(path, " or ".join(map(show, allowed)), value)
        if "minimum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
            return self._mistyped(path, f"between {schema['minimum']} and {schema['maximum']}", value)
        if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
            return self._mistyped(path, "a JSON Pointer", value)
        return value

    def _check_variant(self, value: Any, discriminator: Schema, path: Location) -> Any:
        if not isinstance(value, dict):
            return self._mistyped(path, "an object", value)
        field, variants = discriminator["propertyName"], discriminator["mapping"]
        if field not in value:
            return self._missing((*path, field))
        tag = value[field]
        if not isinstance(tag, str):
            return self._mistyped((*path, field), "a string", tag)
        if tag in variants:
            return self._check_object(value, self._definitions[variants[tag]], path)
        expected = f"{format_path((*path, field))} to be one of {', '.join(variants)}"
        if tag == "binary":
            self._report.flag("retired-form", expected, show(tag))
        else:
            self._flag_unknown("unknown-variant", expected, show(tag))
        return _SKIPPED

    def _check_object(self, value: JsonObject, schema: Schema, path: Location) -> Any:
        fields, required = schema["properties"], schema["required"]
        self._entries += len(value)
        kept = {}
        verdict = None
        for name, item in value.items():
            if name not in fields:
                if not schema["additionalProperties"]:
                    self._flag_unknown("unknown-field", f"only the fields of 1.0 on {format_path(path)}", show(name))
            elif item is None and name not in required:
                where = format_path((*path, name))
                forgiven = _FORGIVEN_NULLS.fullmatch(where) is not None
                self._report.flag("null-field", f"{where} to be left out", "null", harmless=forgiven)
            elif (checked := self._check(item, fields[name], (*path, name))) is _BROKEN or checked is _SKIPPED:
                verdict = checked if name in required else verdict
            else:
                kept[name] = checked
        for name in required:
            if name not in value:
                verdict = self._missing((*path, name))
        return verdict or kept

    def _flag_unknown(self, rule: str, expected: str, actual: str) -> None:
        self._report.flag("newer-material" if self._is_newer else rule, expected, actual)

    def _mistyped(self, path: Location, expected: str, value: object) -> Any:
        self._report.flag("field-type", f"{printable(format_path(path))} to be {expected}", show(value))
        return _BROKEN

    def _missing(self, path: Location) -> Any:
        self._report.flag("missing-field", format_path(path), "no such field")
        return _BROKEN
