"""`Agent`: what a developer declares. It holds no data of any run."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args, overload

from agui.agent import checking, pauses
from agui.agent.approval import Approval
from agui.agent.context import Context
from agui.agent.history import APPROVE_PREFIX, SystemMessages
from agui.agent.hooks import Hook
from agui.agent.limits import Limits
from agui.agent.model_choice import ModelChoice, ModelFunction
from agui.agent.output import Output
from agui.agent.questions import QUESTION_PREFIX, Question
from agui.agent.tools import RESERVED_PREFIX, VALID_NAME, Tool, approval_of, function_tool
from agui.agent.turn import run_turn
from agui.agent.values import Shape
from agui.interrupts.pause import ClientSchemas, Pause
from agui.models.base import Model
from agui.models.resolve import ModelLike
from agui.runtime.run import Run
from agui.runtime.source import Answer, Caller, Ending, Source

Function = TypeVar("Function", bound=Callable[..., Any])


class Agent(Source):
    """A model in a loop with tools.

    `model` is one of `agui.models`, or a Pydantic AI model or model name. It, `instructions` and `limits` may be
    functions of the `Context`. `state` and `output` are types. `system_messages` says what becomes of those in the
    client's history: `drop` them, pass them as `user` messages, or `trust` them.
    """

    def __init__(
        self,
        name: str,
        model: ModelLike | ModelFunction,
        *,
        instructions: str | Callable[[Context], Any] = "",
        description: str = "",
        tools: Sequence[Callable[..., Any]] = (),
        state: Any = None,
        output: Any = None,
        questions: Sequence[Question] = (),
        max_questions: int = 3,
        limits: Limits | Callable[[Context], Any] | None = None,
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
        self.name = name
        self._model = ModelChoice(model)
        self.instructions = instructions or ""
        self.description = description
        self.examples = tuple(examples)
        self.output_type = output
        self._state = None if state is None else Shape(state)
        self._output = None if output is None else Output(output)
        self._limits = limits
        self._max_questions = max_questions
        self._max_steps = max_steps
        self._max_retries = max_retries
        self._system_messages = system_messages
        self._tools: dict[str, Tool] = {}
        self._questions: dict[str, Question] = {}
        self._before: list[Hook] = []
        self._after: list[Hook] = []
        self._buffer_text = False
        for function in tools:
            self.tool(function)
        for question in questions:
            self._add_question(question)

    @property
    def model(self) -> Model | ModelFunction:
        return self._model.given

    @model.setter
    def model(self, model: ModelLike | ModelFunction) -> None:
        self._model = ModelChoice(model)

    @overload
    def tool(self, function: Function, /) -> Function: ...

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
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        timeout: float | None = None,
        idempotent: bool = False,
        client_schemas: ClientSchemas | None = None,
    ) -> Any:
        """Register a sync or async function as a tool. Its schema comes from its signature and docstring.

        An `idempotent` tool may be run again when the outcome of an approved call is unknown.
        """
        settings = {"timeout": timeout, "idempotent": idempotent, "client_schemas": client_schemas}
        return self._register(function, name=name, description=description, approval=approval_of(approval), **settings)

    @overload
    def frontend_tool(self, function: Function, /) -> Function: ...

    @overload
    def frontend_tool(
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        client_schemas: ClientSchemas | None = None,
    ) -> Callable[[Function], Function]: ...

    def frontend_tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
        client_schemas: ClientSchemas | None = None,
    ) -> Any:
        """Declare a tool that the client runs. The body is never called; the return annotation checks the output."""
        settings = {"frontend": True, "client_schemas": client_schemas}
        return self._register(function, name=name, description=description, approval=approval_of(approval), **settings)

    def subagent(
        self,
        agent: "Agent",
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool | Approval = False,
    ) -> None:
        """Offer another agent as a tool that takes a `task`. It shares this run's caller, state and limits."""
        if not isinstance(agent, Agent):
            raise TypeError(f"a subagent must be an Agent, not {type(agent).__name__}")

        def delegate(task: str) -> None:
            """Args:
            task: What to do, with all that is needed for it. The subagent sees nothing else of this conversation.
            """

        description = description or agent.description or f"Hand a task to the agent {agent.name}."
        self._register(
            delegate, name=name or agent.name, description=description, approval=approval_of(approval), subagent=agent
        )

    def before_model(self, hook: Function, /) -> Function:
        """Register `hook(ctx, call: ModelCall) -> Before | None`, sync or async."""
        self._before.append(hook)
        return hook

    @overload
    def after_model(self, hook: Function, /) -> Function: ...

    @overload
    def after_model(self, /, *, buffer_text: bool = False) -> Callable[[Function], Function]: ...

    def after_model(self, hook: Hook | None = None, /, *, buffer_text: bool = False) -> Any:
        """Register `hook(ctx, reply: ModelReply) -> After | None`. With `buffer_text`, text waits for it."""

        def register(hook: Hook) -> Hook:
            self._after.append(hook)
            self._buffer_text = self._buffer_text or buffer_text
            return hook

        return register if hook is None else register(hook)

    # The rest is the source interface, which only the runtime calls.

    async def run(self, run: Run) -> Ending:
        return await run_turn(self, run)

    def needs_approval(self, tool: str, run: Run) -> bool:
        name = tool.removeprefix(APPROVE_PREFIX)
        found = self._tools.get(name) or next(
            (item._tools[name] for item in self._family() if name in item._tools), None
        )
        if found is None or found.approval is None:
            return tool.startswith(APPROVE_PREFIX)
        # Under its own name, a standard client's frontend call is one that was approved and handed over.
        return not found.frontend or run.dialect.holds_calls or tool.startswith(APPROVE_PREFIX)

    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        return pauses.restore(self, pause, run)

    async def permits(self, pause: Pause, requester: Caller, answerer: Caller) -> bool:
        return await checking.permits(self, pause, requester, answerer)

    async def check(self, answer: Answer, run: Run) -> Any:
        return await checking.check(self, answer, run)

    async def close(self) -> None:
        for member in self._family():
            await member._model.close()

    def capabilities(self) -> dict[str, Any]:
        tools = list(self._tools.values())
        items = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools]
        subagents = [{"name": tool.subagent.name, "description": tool.description} for tool in tools if tool.subagent]
        pausing = ("supported", "approvals", "interrupts", "approveWithEdits")
        return {
            "tools": {"supported": True, "items": items, "parallelCalls": True, "clientProvided": True},
            "state": {"snapshots": True, "deltas": True},
            "output": {"structuredOutput": self._output is not None},
            "humanInTheLoop": dict.fromkeys(pausing, True),
            **({"multiAgent": {"supported": True, "delegation": True, "subagents": subagents}} if subagents else {}),
        }

    def _family(self) -> list["Agent"]:
        """This agent and all that it can reach."""
        family = [self]
        for member in family:
            children = dict.fromkeys(tool.subagent for tool in member._tools.values())
            family += [child for child in children if child is not None and child not in family]
        return family

    def _register(self, function: Callable[..., Any] | None, **settings: Any) -> Any:
        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            tool = function_tool(function, **settings)
            if not VALID_NAME.fullmatch(tool.name) or tool.name.startswith(RESERVED_PREFIX):
                rule = f"up to 64 letters, digits, - or _, not starting with {RESERVED_PREFIX}"
                raise ValueError(f"{tool.name!r} cannot name a tool; give it a name= of {rule}")
            if tool.name in self._tools:
                raise ValueError(f"the agent {self.name} already has a tool called {tool.name}")
            self._tools[tool.name] = tool
            return function

        return register if function is None else register(function)

    def _add_question(self, question: Question) -> None:
        if question.name in self._questions:
            raise ValueError(f"the agent {self.name} already has a question called {question.name}")
        self._questions[question.name] = question

        async def ask(ctx: Context, request: Any) -> Any:
            return await ctx.ask(question, request, key=question.name)

        if question.offered:
            self._tools[QUESTION_PREFIX + question.name] = Tool(
                name=QUESTION_PREFIX + question.name,
                description=question.description,
                parameters=question._request.untitled_schema(),
                read_values=lambda parsed: {"request": question._request.read(parsed)},
                function=ask,
                context_parameter="ctx",
            )
