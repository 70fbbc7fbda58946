"""A Pydantic AI agent, through its own AG-UI adapter."""

import copy
import inspect
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext, ToolCallPart, ToolDefinition, ToolOutput
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.ui import StateDeps, StateHandler
from pydantic_ai.ui.ag_ui import AGUIAdapter

from agui.interrupts.pause import Call
from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.proxy.frameworks.adapter_events import in_wire_form
from agui.proxy.policy import Approvals, Policies, Ungated, tool_schemas
from agui.proxy.quirks.pydantic_ai import approved_calls, is_providers
from agui.proxy.upstream import Upstream

if TYPE_CHECKING:
    from agui.runtime.run import Run


@dataclass
class _Gate(AbstractCapability[Any]):
    """Makes the tools that have a rule pause, whichever toolset they are in."""

    policies: Policies
    run: "Run"
    approved: set[str]
    failure: Ungated | None = None

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        (await tool_schemas(self.run)).update({tool.name: tool.parameters_json_schema for tool in tool_defs})
        return tool_defs

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if ctx.tool_call_approved and call.tool_call_id in self.approved:
            self.approved.remove(call.tool_call_id)  # The model may use the id again.
        elif await self.policies.asks(
            Call(call.tool_call_id, call.tool_name, call.args_as_json_str()), self.run.caller
        ):
            if not ctx.tool_call_approved:
                raise ApprovalRequired
            self.failure = Ungated(self.run.agent, call.tool_name, "the agent approved it by itself, so it was not run")
            raise self.failure
        return args


class PydanticAISource(Upstream):
    def __init__(
        self, agent: AbstractAgent[Any, Any], name: str, description: str, approvals: Approvals | None
    ) -> None:
        tools = [name for toolset in agent.toolsets if isinstance(toolset, FunctionToolset) for name in toolset.tools]
        super().__init__(name, description, server_tools=tools, approvals=approvals)
        for tool in _output_functions(agent.output_type):
            if self._policies.find(tool):
                raise ValueError(
                    f"approvals match {tool!r}, which cannot be made to pause: it is an output function. "
                    f"Make it a tool, or put {tool!r}: False first"
                )
        self._agent = agent

    async def exchange(self, request: JsonObject, run: "Run") -> AsyncGenerator[list[Any], None]:
        deps = self._state_deps() if run.caller.deps is None else run.caller.deps
        if isinstance(deps, StateHandler):
            deps = copy.copy(deps)  # The adapter writes the client's state into it, and callers may share one.
        else:
            request = request | {"state": {}}  # The adapter would warn on every run that it has nowhere to put it.
        adapter: AGUIAdapter[Any, Any] = AGUIAdapter(self._agent, AGUIAdapter.build_run_input(codec.dumps(request)))
        gate = _Gate(self._policies, run, approved_calls(request))
        options: dict[str, Any] = {}
        if self._policies.configured:
            options = {"capabilities": [gate], "output_type": [self._agent.output_type, DeferredToolRequests]}
        events = adapter.run_stream(deps=deps, user_id=run.caller.id, **options)
        async with aclosing(in_wire_form(events, self.name)) as batches:
            async for batch in batches:
                if gate.failure:
                    raise gate.failure
                yield batch

    def _makes_pause(self, call: Call) -> bool:
        return not is_providers(call.id)

    def _state_deps(self) -> Any:
        """An agent whose deps are only its shared state needs none from the application."""
        deps_type = self._agent.deps_type
        if get_origin(deps_type) is not StateDeps:
            return None
        [state_type] = get_args(deps_type)
        is_model = isinstance(state_type, type) and issubclass(state_type, BaseModel)
        state: Any = state_type.model_construct() if is_model else {}
        return StateDeps(state)


def _output_functions(output: object) -> Iterator[str]:
    """The model calls these as tools, but they run past every tool's hooks."""
    if isinstance(output, Sequence):
        for one in output:
            yield from _output_functions(one)
        return
    function, name = (output.output, output.name) if isinstance(output, ToolOutput) else (output, None)
    if inspect.isfunction(function) or inspect.ismethod(function):
        yield name or function.__name__
