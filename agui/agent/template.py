"""An approval's message, as text with `{name}` for each argument. All other braces are plain text."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from agui.protocol.wire import JsonObject, Schema

# Not `str.format`, which reads attributes and refuses a message that shows some JSON.
_FIELD = re.compile(
    r"\{(?P<name>\w+)(?P<path>[.\[][^{}\s:]+)?(?:!(?P<conversion>[rsa]))?(?::(?P<spec>[^{}\s][^{}]*))?\}"
)
_NUMBER_SPEC = re.compile(r"[-+<>^=#\d,_]*(\.\d+)?[deEfFgGn%]?")
_CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "s": str, "a": ascii}
_SAMPLES = {"integer": 0, "number": 0.0, "string": ""}
_MAX_EXPONENT = 400  # Written out in full, the Decimal 1e999999999 would take a gigabyte.


def check_template(template: str, properties: Mapping[str, Schema], what: str) -> None:
    """Raises ValueError for a field that could never be filled in."""
    for field in _FIELD.finditer(template):
        name, spec = field["name"], field["spec"]
        if name not in properties:
            is_doubled = template[: field.start()].endswith("{") and template[field.end() :].startswith("}")
            if name.isidentifier() and not (is_doubled or field["path"]) and _NUMBER_SPEC.fullmatch(spec or ""):
                known = ", ".join(properties) or "none"
                raise ValueError(
                    f"{what} has {field[0]}, but the arguments are: {known}. For other text, use a function"
                )
        elif field["path"]:
            raise ValueError(f"{what} has {field[0]}; to show a part of an argument, use a function")
        elif spec and not field["conversion"] and not properties[name].keys() & {"format", "enum", "const"}:
            if (sample := _SAMPLES.get(str(properties[name].get("type")))) is None:
                continue
            try:
                format(sample, spec)
            except ValueError as error:
                raise ValueError(f"{what} has {field[0]}, which does not suit the argument's type: {error}") from None


def fill_in(template: str, arguments: JsonObject, read_values: Callable[[], Mapping[str, Any]] = dict) -> str:
    """`{name}` is the argument as it was sent. A format, as in `{day:%d %B}`, applies to its validated value."""

    def fill(field: re.Match[str]) -> str:
        name = field["name"]
        if name not in arguments or field["path"]:
            return field[0]
        shown = _CONVERSIONS[field["conversion"] or "s"](arguments[name])
        if field["spec"]:
            with suppress(Exception):  # Such as None in an optional amount. The person still sees the value.
                value = shown if field["conversion"] else read_values().get(name, arguments[name])
                if not isinstance(value, Decimal) or abs(value.adjusted()) <= _MAX_EXPONENT:
                    return format(value, field["spec"])
        return shown

    return _FIELD.sub(fill, template)
