"""`Agent`: what a developer declares. It holds no data of any run."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, get_args, overload

from typing_extensions import TypeVar

from agui.agent.approval import Approval
from agui.agent.context import Context, State
from agui.agent.definition import Definition
from agui.agent.history import SystemMessages
from agui.agent.hooks import After, Before, ModelCall, ModelReply
from agui.agent.limits import Limits
from agui.agent.model_choice import ModelChoice, ModelFunction
from agui.agent.output import Output as OutputTool
from agui.agent.questions import Question
from agui.agent.source import AgentSource
from agui.agent.tools import FrontendTool, QuestionTool, Tool
from agui.agent.toolset import Mount, Toolset
from agui.agent.values import Shape
from agui.interrupts.pause import ClientSchemas
from agui.models.base import Model
from agui.models.resolve import ModelLike
from agui.protocol.wire import JsonObject
from agui.runtime.run import Caller
from agui.runtime.source import HasSource, Source

if TYPE_CHECKING:
    from typing_extensions import TypeForm

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
Deps = TypeVar("Deps", default=Any)
Output = TypeVar("Output", default=Any)
BeforeResult = TypeVar("BeforeResult", bound=Before | Awaitable[Before | None] | None)
AfterResult = TypeVar("AfterResult", bound=After | Awaitable[After | None] | None)


class _Declared(Generic[Value]):
    """An attribute that lives in the definition, so that a change reaches every server and parent that has it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, agent: "Agent[Any, Any, Any]", owner: type) -> Value:
        value: Value = self if agent is None else getattr(agent._definition, self._name)
        return value

    def __set__(self, agent: "Agent[Any, Any, Any]", value: Value) -> None:
        setattr(agent._definition, self._name, value)


class Agent(HasSource, Generic[Deps, State, Output]):
    """A model in a loop with tools.

    `model` is one of `agui.models`, or a Pydantic AI model or model name. It, `instructions` and `limits` may be
    functions of the `Context`. `state` and `output` are types. `system_messages` says what becomes of those in the
    client's history: `drop` them, pass them as `user` messages, or `trust` them. `deps` opens, for one run,
    what its tools and hooks find in `ctx.deps`.
    """

    name: _Declared[str] = _Declared()
    instructions: _Declared[str | Callable[[Context[Deps, State]], str | Awaitable[str | None] | None]] = _Declared()
    description: _Declared[str] = _Declared()
    examples: _Declared[Sequence[str]] = _Declared()
    output_type: _Declared[Any] = _Declared()

    def __init__(
        self,
        name: str,
        model: ModelLike | Callable[[Context[Deps, State]], ModelLike | Awaitable[ModelLike]],
        *,
        instructions: str | Callable[[Context[Deps, State]], str | Awaitable[str | None] | None] = "",
        description: str = "",
        tools: Sequence[Callable[..., object] | Tool | Toolset] = (),
        deps: Callable[[Caller], AbstractAsyncContextManager[Deps]] | None = None,
        state: "TypeForm[State] | None" = None,
        output: "TypeForm[Output] | None" = None,
        questions: Sequence[Question] = (),
        max_questions: int = 3,
        limits: Limits | Callable[[Context[Deps, State]], Limits | Awaitable[Limits | None] | None] | None = None,
        max_steps: int | None = None,
        max_retries: int = 2,
        system_messages: SystemMessages = "drop",
        examples: Sequence[str] = (),
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError("an agent needs a name")
        if system_messages not in get_args(SystemMessages):
            raise ValueError("system_messages is 'drop', 'user' or 'trust'")
        if max_questions < 1 or max_retries < 0 or (max_steps is not None and max_steps < 1):
            raise ValueError("max_questions and max_steps must be at least 1, and max_retries at least 0")
        if deps is not None and (
            not callable(deps) or inspect.isasyncgenfunction(deps) or inspect.iscoroutinefunction(deps)
        ):
            raise TypeError("deps takes the caller and gives an async context manager, as @asynccontextmanager does")
        self._definition = Definition(
            name=name,
            model=ModelChoice(model),
            instructions=instructions or "",
            description=description,
            examples=tuple(examples),
            output_type=output,
            state=None if state is None else Shape(state),
            output=None if output is None else OutputTool(output),
            limits=limits,
            max_questions=max_questions,
            max_steps=max_steps,
            max_retries=max_retries,
            system_messages=system_messages,
            deps=deps,
        )
        for item in tools:
            if isinstance(item, Toolset):
                self._definition.toolsets.append(Mount(item, self._definition.toolsets))
            else:
                self._add(item if isinstance(item, Tool) else Tool(item))
        for question in questions:
            self._add_question(question)

    @property
    def model(self) -> Model | ModelFunction:
        return self._definition.model.given

    @model.setter
    def model(self, model: ModelLike | ModelFunction) -> None:
        self._definition.model = ModelChoice(model)

    @overload
    def tool(
        self,
        function: Function,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        timeout: float | None = None,
        idempotent: bool = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        parallel: bool = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> Function: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        timeout: float | None = None,
        idempotent: bool = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        parallel: bool = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Callable[..., object] | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        timeout: float | None = None,
        idempotent: bool = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        parallel: bool = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> object:
        """Register a sync or async function as a `Tool`. Its schema comes from its signature and docstring."""
        settings = {
            "timeout": timeout,
            "idempotent": idempotent,
            "client_schemas": client_schemas,
            "parallel": parallel,
            "predict_state": predict_state,
        }
        return self._register(
            Tool, function, name=name, description=description, approval=approval, enabled=enabled, **settings
        )

    @overload
    def frontend_tool(
        self,
        function: Function,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> Function: ...

    @overload
    def frontend_tool(
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> Callable[[Function], Function]: ...

    def frontend_tool(
        self,
        function: Callable[..., object] | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        client_schemas: ClientSchemas | None = None,
        enabled: bool | Callable[[Context[Deps, State]], object] = True,
        predict_state: Mapping[str, str] | None = None,
    ) -> object:
        """Declare a tool that the client runs. The body is never called; the return annotation checks the output."""
        settings = {
            "approval": approval,
            "client_schemas": client_schemas,
            "enabled": enabled,
            "predict_state": predict_state,
        }
        return self._register(FrontendTool, function, name=name, description=description, **settings)

    def subagent(
        self,
        agent: "Agent[Any, Any, Any]",
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
    ) -> None:
        """Offer another agent as a tool that takes a `task`. It shares this run's caller, deps, state and limits."""
        if not isinstance(agent, Agent):
            kind = type(agent)
            raise TypeError(
                f"a subagent must be an agui.Agent, not {kind.__module__.partition('.')[0]}.{kind.__name__}"
            )
        if agent._definition.deps not in (None, self._definition.deps):
            raise ValueError(f"a subagent shares its parent's deps; give {self.name} the deps= of {agent.name}")

        def delegate(task: str) -> None:
            """Args:
            task: What to do, with all that is needed for it. The subagent sees nothing else of this conversation.
            """

        description = description or agent.description or f"Hand a task to the agent {agent.name}."
        self._add(Tool(delegate, name=name or agent.name, description=description, approval=approval))
        self._definition.subagents[name or agent.name] = agent._definition

    def before_model(
        self, hook: Callable[[Context[Deps, State], ModelCall], BeforeResult], /
    ) -> Callable[[Context[Deps, State], ModelCall], BeforeResult]:
        """Register a hook, sync or async, that sees each model call before it is made."""
        self._definition.before.append(hook)
        return hook

    @overload
    def after_model(
        self, hook: Callable[[Context[Deps, State], ModelReply], AfterResult], /, *, buffer_text: bool = False
    ) -> Callable[[Context[Deps, State], ModelReply], AfterResult]: ...

    @overload
    def after_model(
        self, /, *, buffer_text: bool = False
    ) -> Callable[
        [Callable[[Context[Deps, State], ModelReply], AfterResult]],
        Callable[[Context[Deps, State], ModelReply], AfterResult],
    ]: ...

    def after_model(self, hook: Callable[..., object] | None = None, /, *, buffer_text: bool = False) -> object:
        """Register a hook, sync or async, that judges each reply. With `buffer_text`, text waits for it."""

        def register(hook: Callable[..., object]) -> Callable[..., object]:
            self._definition.after.append(hook)
            self._definition.buffer_text |= buffer_text
            return hook

        return register if hook is None else register(hook)

    def capabilities(self) -> JsonObject:
        """This agent's part of the capabilities document, with only the tools that every caller has."""
        return self._source().capabilities()

    async def close(self) -> None:
        """Release its models and toolsets, and its subagents'. A server does this when it closes."""
        await self._source().close()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ |= {**self.__dict__, "_definition": replace(self._definition)}
        return twin

    def _source(self) -> Source:
        return AgentSource(self._definition)

    def _register(self, kind: type[Tool], function: Callable[..., object] | None, **settings: Any) -> object:
        def register(function: Callable[..., object]) -> Callable[..., object]:
            self._add(kind(function, **settings))
            return function

        return register if function is None else register(function)

    def _add(self, tool: Tool) -> None:
        if tool.name in self._definition.tools:
            raise ValueError(f"the agent {self.name} already has a tool called {tool.name}")
        self._definition.tools[tool.name] = tool
        self._definition.has_switches |= tool.enabled is not True

    def _add_question(self, question: Question) -> None:
        if question.name in self._definition.questions:
            raise ValueError(f"the agent {self.name} already has a question called {question.name}")
        self._definition.questions[question.name] = question
        if question.offered:
            self._add(QuestionTool(question))
