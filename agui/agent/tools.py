"""A tool: its arguments, its settings, and the function that does its work."""

import copy
import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

from pydantic import ValidationError

from agui._calling import call_off_loop
from agui.agent.approval import Approval, approval_of
from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.fitting import with_strings_decoded
from agui.agent.functions import developer_names, resolve_annotation, signature_of
from agui.agent.policy import ApprovalPolicy
from agui.agent.questions import QUESTION_PREFIX, Question
from agui.agent.signature import from_annotations, from_schema, properties_of
from agui.agent.values import Shape, describe_faults
from agui.interrupts.hashing import digest
from agui.interrupts.pause import ClientSchemas
from agui.interrupts.schemas import shape_digest
from agui.models.base import ToolSpec
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Schema

RESERVED_PREFIX = "agui_"
VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_QUOTED_JSON = re.compile(r'"(\s|\\[nrt])*[\[{]')

Enabled = bool | Callable[[Context], object]

log = logging.getLogger("agui.agent")


class Tool:
    """A sync or async function that a model may call. Its arguments come from its signature, or from a JSON `schema`.

    An `idempotent` tool may be run again when the outcome of an approved call is unknown. `enabled` may be a function
    of the `Context`, asked once in a run. A run's calls to tools that are not `parallel` go one at a time, in order.
    `predict_state` maps keys of the state to arguments, which a page may show there while the model writes them.
    """

    name: str
    description: str
    parameters: Schema
    approval: Approval | None = None
    timeout: float | None = None
    idempotent: bool = False
    client_schemas: ClientSchemas | None = None
    enabled: Enabled = True
    parallel: bool = True
    predict_state: Mapping[str, str] = MappingProxyType({})

    # The rest is for the runtime.
    read_values: Callable[[JsonObject], dict[str, Any]] = dict
    """Validates parsed arguments into the function's keyword arguments."""
    frontend: bool = False
    output: Shape | None = None
    origin: str | None = None
    """Of a toolset's tool: which toolset."""
    policy: ApprovalPolicy | None = None
    payloads: Mapping[bool, Shape] = MappingProxyType({})
    """The type of the payload, for approving (True) and denying (False)."""
    _marked: Self | None = None

    def __init__(
        self,
        function: Callable[..., object],
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        schema: Schema | None = None,
        approval: bool | Approval = False,
        timeout: float | None = None,
        idempotent: bool = False,
        client_schemas: ClientSchemas | None = None,
        enabled: Enabled = True,
        parallel: bool = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a tool is a function, a Tool or a Toolset, not {type(function).__name__}")
        self.name = name = name or getattr(function, "__name__", "")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"the tool {name} is a generator; return its result, and report progress with ctx.progress")
        if not VALID_NAME.fullmatch(name) or name.startswith(RESERVED_PREFIX):
            rule = f"up to 64 letters, digits, - or _, not starting with {RESERVED_PREFIX}"
            raise ValueError(f"{name!r} cannot name a tool; give it a name= of {rule}")
        if timeout is not None and timeout <= 0:
            raise ValueError(f"the timeout of {name} must be above 0 seconds")
        signature = from_annotations(function, name) if schema is None else from_schema(function, name, schema)
        self.description = signature.description if description is None else description
        self.parameters, self.read_values = signature.parameters, signature.read_values
        self._function, self._context_parameter = function, signature.context_parameter
        self.timeout, self.idempotent, self.client_schemas = timeout, idempotent, client_schemas
        self.enabled, self.parallel = enabled, parallel
        if predict_state is not None:
            self._predict(predict_state)
        self._gate(approval_of(approval))

    def _predict(self, arguments: Mapping[str, str]) -> None:
        if not isinstance(arguments, Mapping):
            raise TypeError(f"the predict_state of {self.name} must map keys of the state to names of arguments")
        for argument in arguments.values():
            if argument not in properties_of(self.parameters):
                raise ValueError(f"the predict_state of {self.name} names {argument!r}, which is not an argument")
        self.predict_state = dict(arguments)

    def _gate(self, approval: Approval | None) -> None:
        self.approval = approval
        if approval is None:
            return
        parameters = {"properties": properties_of(self.parameters)}
        self.policy = ApprovalPolicy(approval, tool=self.name, parameters=parameters, read=self.read_arguments)
        given = {True: approval.approve_payload, False: approval.deny_payload}
        self.payloads = {
            approved: Shape(annotation) for approved, annotation in given.items() if annotation is not None
        }

    def perform(self, values: dict[str, Any], context: Callable[[], Context]) -> Awaitable[object]:
        if self._context_parameter:
            values = {**values, self._context_parameter: context()}
        return call_off_loop(self._function, **values)

    def of_origin(self, origin: str) -> Self:
        if self._marked is None or self._marked.origin != origin:
            marked = copy.copy(self)
            marked.origin, marked._marked = origin, None
            vars(marked).pop("version", None)
            self._marked = marked
        return self._marked

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @cached_property
    def version(self) -> str:
        """Changes when a pause raised for this tool can no longer be trusted to mean the same."""
        payloads = [self.payloads[branch].schema if branch in self.payloads else None for branch in (True, False)]
        # The first release would run the call on one approval. This makes it stale there.
        counts = {"count": True} if self.policy and self.policy.counts else {}
        shape = shape_digest(self.parameters, *payloads, {"frontend": self.frontend, **counts})
        return shape if self.origin is None else digest(shape, self.origin, size=9)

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


class FrontendTool(Tool):
    """One that the client runs. The function is never called; its return annotation checks the output."""

    frontend = True

    def __init__(self, function: Callable[..., object], /, **options: Any) -> None:
        super().__init__(function, **options)
        returns = resolve_annotation(signature_of(function).return_annotation, function, developer_names())
        if returns not in (Any, type(None)):
            self.output = Shape(returns)


class DeclaredTool(Tool):
    """A frontend tool from the request. The client checks its arguments."""

    frontend = True

    def __init__(self, declaration: Mapping[str, Any]) -> None:
        self.name, self.description = declaration["name"], declaration.get("description", "")
        given = declaration.get("parameters")
        self.parameters = given if isinstance(given, dict) and given else {"type": "object", "properties": {}}


class QuestionTool(Tool):
    def __init__(self, question: Question) -> None:
        self.name, self.description = QUESTION_PREFIX + question.name, question.description
        self.parameters = question._request.untitled_schema()
        self.read_values = lambda parsed: {"request": question._request.read(parsed)}
        self._question = question

    def perform(self, values: dict[str, Any], context: Callable[[], Context]) -> Awaitable[object]:
        return context().ask(self._question, values["request"], key=self._question.name)
