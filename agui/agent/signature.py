"""A tool's arguments: from its function's signature, or from a JSON Schema."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, create_model

from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.functions import developer_names, resolve_annotation, signature_of
from agui.agent.values import Shape
from agui.interrupts.schemas import check_schema, find_fault
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Schema

_CONTEXT_TEXT = re.compile(r"""(\w+\.)*((Optional|Annotated)\[|None \| )?['"]?(\w+\.)*Context\b""")


@dataclass(frozen=True, slots=True)
class Signature:
    description: str
    parameters: Schema
    read_values: Callable[[JsonObject], dict[str, Any]]
    context_parameter: str | None


class SchemaFault(ToolError):
    def __init__(self, path: Sequence[str | int], problem: str) -> None:
        super().__init__(f"Invalid arguments: {'.'.join(map(str, path))[:100] or 'the object'} {problem}.")
        self.path, self.problem = path, problem


def checked(schema: Schema, parsed: JsonObject) -> JsonObject:
    """With plain floats, since other people's encoders refuse ours."""
    if found := find_fault(parsed, schema):
        raise SchemaFault(*found)
    plain: JsonObject = codec.rounded(parsed)
    return plain


def from_annotations(function: Callable[..., Any], name: str) -> Signature:
    names, (description, notes) = developer_names(), _docstring(function)
    fields: dict[str, Any] = {}
    context_parameter = None
    for parameter in _open_parameters(function):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the tool {name} cannot take {parameter}: a model passes every argument by name")
        annotation = _type_of(parameter, function, names)
        if _is_context(annotation):
            context_parameter = parameter.name
            continue
        note = Field(description=notes[parameter.name]) if parameter.name in notes else Field()
        # Under an alias, since an argument may have a name that a pydantic field may not, such as `json`.
        described = Annotated[annotation, note, Field(alias=parameter.name)]  # type: ignore[valid-type]
        fields[f"argument_{parameter.name}"] = (
            described,
            ... if parameter.default is parameter.empty else parameter.default,
        )
    try:
        # "NaN" compares false with everything, which would take it past a rule such as `amount > 50`.
        shape = Shape(create_model("Arguments", __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields))
    except PydanticUserError as error:
        raise TypeError(
            f"an argument of the tool {name} has a type that cannot come from JSON: {error.message}"
        ) from error

    def read_values(parsed: JsonObject) -> dict[str, Any]:
        return {key.removeprefix("argument_"): value for key, value in shape.read(parsed)}

    return Signature(description, shape.untitled_schema(), read_values, context_parameter)


def from_schema(function: Callable[..., Any], name: str, schema: Schema) -> Signature:
    check_schema(schema, f"the schema of the tool {name}")
    if schema.get("type", "object") != "object":
        raise ValueError(f"the schema of the tool {name} must be of an object, with a property for each argument")
    schema = {"type": "object", **schema}
    properties, names, parameters = properties_of(schema), developer_names(), _open_parameters(function)
    named = {item.name: item for item in parameters if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)}
    context_parameter = next((key for key, item in named.items() if _is_context(_type_of(item, function, names))), None)
    named.pop(context_parameter or "", None)
    takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters)
    closed = {context_parameter, *(function.keywords if isinstance(function, partial) else ())}
    for key in properties:
        if key in closed or not (takes_any or key in named):
            raise TypeError(f"the schema of the tool {name} has {key!r}, which its function cannot be given")
    # Filled in here, so that rules judge the values that the function will get.
    defaults = {key: item["default"] for key, item in properties.items() if "default" in item and key in named}
    defaults = {key: item.default for key, item in named.items() if item.default is not item.empty} | defaults

    def read_values(parsed: JsonObject) -> dict[str, Any]:
        values = defaults | checked(schema, parsed)
        for key in parsed.keys() - properties.keys():
            if key in closed or not takes_any or key in named:
                raise SchemaFault([key], "is no argument of this tool")
        if missing := named.keys() - values.keys():
            raise SchemaFault([min(missing)], "is required")
        return values

    return Signature(_docstring(function)[0], schema, read_values, context_parameter)


def properties_of(schema: Schema) -> dict[str, Schema]:
    """A property's schema may also be `true`."""
    return {name: item if isinstance(item, dict) else {} for name, item in schema.get("properties", {}).items()}


def _docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and what is said of each parameter."""
    text = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
    if "\n" not in text and ":" not in text:
        return text.strip(), {}  # It has no sections, and the parser is slow to load.
    import docstring_parser

    parsed = docstring_parser.parse(text)
    notes = {item.arg_name: item.description for item in parsed.params if item.description}
    return (parsed.description or "").strip(), notes


def _open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """One that the developer has bound is neither shown to the model nor open to it."""
    bound = function.keywords if isinstance(function, partial) else {}
    return [item for item in signature_of(function).parameters.values() if item.name not in bound]


def _is_context(annotation: object) -> bool:
    return any((typing.get_origin(part) or part) is Context for part in (annotation, *typing.get_args(annotation)))


def _type_of(parameter: inspect.Parameter, function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """`Context` is known by its text too, since it or its deps are often imported only for the type checker."""
    annotation = parameter.annotation
    if annotation is parameter.empty and parameter.name == "ctx":
        return Context
    if isinstance(annotation, str) and re.match(r"(agui\.)?Context\[", annotation):
        return Context
    try:
        return resolve_annotation(annotation, function, names)
    except NameError:
        parts = [typing.get_origin(part) or part for part in (annotation, *typing.get_args(annotation))]
        texts = [getattr(part, "__forward_arg__", part) for part in parts]
        is_named = any(isinstance(text, str) and _CONTEXT_TEXT.match(text) for text in texts)
        if is_named or Context in parts or parameter.name == "ctx":
            return Context
        raise
