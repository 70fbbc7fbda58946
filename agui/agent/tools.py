"""A tool: its schema from a function's signature, and its settings."""

import inspect
import logging
import re
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

from agui.agent.approval import Approval
from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.fitting import with_strings_decoded
from agui.agent.functions import developer_names, resolve_annotation, signature_of
from agui.agent.policy import ApprovalPolicy
from agui.agent.values import Shape, describe_faults
from agui.interrupts.pause import ClientSchemas
from agui.interrupts.schemas import shape_digest
from agui.models.base import ToolSpec
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Schema

RESERVED_PREFIX = "agui_"
VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_QUOTED_JSON = re.compile(r'"(\s|\\[nrt])*[\[{]')
_CONTEXT_TEXT = re.compile(r"""(\w+\.)*((Optional|Annotated)\[|None \| )?['"]?(\w+\.)*Context\b""")

log = logging.getLogger("agui.agent")


@dataclass(kw_only=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Schema
    read_values: Callable[[JsonObject], dict[str, Any]] = dict
    """Validates parsed arguments into the function's keyword arguments."""
    function: Callable[..., Any] | None = None
    context_parameter: str | None = None
    frontend: bool = False
    output: Shape | None = None
    approval: Approval | None = None
    timeout: float | None = None
    idempotent: bool = False
    client_schemas: ClientSchemas | None = None
    policy: ApprovalPolicy | None = field(default=None, init=False)
    payloads: dict[bool, Shape] = field(default_factory=dict)
    """The type of the payload, for approving (True) and denying (False)."""

    def __post_init__(self) -> None:
        if self.timeout is not None and self.timeout <= 0:
            raise ValueError(f"the timeout of {self.name} must be above 0 seconds")
        approval = self.approval
        if approval is None:
            return
        self.policy = ApprovalPolicy(approval, tool=self.name, parameters=self.parameters, read=self.read_arguments)
        for approved, annotation in ((True, approval.approve_payload), (False, approval.deny_payload)):
            if annotation is not None:
                self.payloads[approved] = Shape(annotation)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @cached_property
    def version(self) -> str:
        """Changes when a pause raised for this tool can no longer be trusted to mean the same."""
        payloads = [self.payloads[branch].schema if branch in self.payloads else None for branch in (True, False)]
        # The first release would run the call on one approval. This makes it stale there.
        counts = {"count": True} if self.policy and self.policy.counts else {}
        return shape_digest(self.parameters, *payloads, {"frontend": self.frontend, **counts})

    def read_arguments(self, text: str) -> dict[str, Any]:
        """The validated arguments. Raises only `ToolError`, with a message for the model."""
        try:
            return self.read_values(parse_arguments(self.repaired(text)))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_faults(error)}") from error
        except ToolError:
            raise
        except Exception as error:
            log.exception("checking the arguments of the tool %s raised", self.name)
            raise ToolError("the arguments could not be checked.") from error

    def repaired(self, text: str) -> str:
        """With any object or array decoded that came as a string where none may stand. Otherwise the same text."""
        if not _QUOTED_JSON.search(text):
            return text
        try:
            sent = codec.loads_exact(text)
        except codec.JsonError:
            return text
        decoded = with_strings_decoded(sent, self.parameters)
        if codec.is_too_deep(decoded) or decoded == sent:
            return text
        if self.read_values is not dict:
            with suppress(Exception):  # The tool's own validator may take the string.
                self.read_values(parse_arguments(text))
                return text
        return codec.dumps_text(decoded)


def parse_arguments(text: str) -> JsonObject:
    try:
        parsed = codec.loads_exact(text.strip() or "{}")
    except codec.JsonError as error:
        raise ToolError(f"Invalid arguments: not JSON ({error}).") from error
    if not isinstance(parsed, dict) or codec.is_too_deep(parsed, codec.MAX_DEPTH // 2):
        raise ToolError(f"Invalid arguments: expected a JSON object, at most {codec.MAX_DEPTH // 2} levels deep.")
    return parsed


def declared_tool(declaration: Mapping[str, Any]) -> Tool:
    """A frontend tool from the request. The client checks its arguments."""
    parameters = declaration.get("parameters")
    if not isinstance(parameters, dict) or not parameters:
        parameters = {"type": "object", "properties": {}}
    return Tool(
        name=declaration["name"], description=declaration.get("description", ""), parameters=parameters, frontend=True
    )


def function_tool(function: Callable[..., Any], *, name: str | None, description: str | None, **settings: Any) -> Tool:
    name = name or getattr(function, "__name__", "")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"the tool {name} is a generator; return its result, and report progress with ctx.progress")
    signature, names = signature_of(function), developer_names()
    docstring = docstring_parser.parse(
        inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
    )
    notes = {item.arg_name: item.description for item in docstring.params if item.description}
    fields: dict[str, Any] = {}
    context_parameter = None
    for parameter in signature.parameters.values():
        if isinstance(function, partial) and parameter.name in function.keywords:
            continue  # Bound by the developer, so neither shown to the model nor open to it.
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the tool {name} cannot take {parameter}: a model passes every argument by name")
        annotation = _type_of(parameter, function, names)
        if any((typing.get_origin(part) or part) is Context for part in (annotation, *typing.get_args(annotation))):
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

    if settings.get("frontend") and (
        returns := resolve_annotation(signature.return_annotation, function, names)
    ) not in (
        Any,
        type(None),
    ):
        settings["output"] = Shape(returns)
    return Tool(
        name=name,
        description=(docstring.description or "").strip() if description is None else description,
        parameters=shape.untitled_schema(),
        read_values=read_values,
        function=None if settings.get("frontend") else function,
        context_parameter=context_parameter,
        **settings,
    )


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
