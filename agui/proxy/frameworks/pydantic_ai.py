"""A Pydantic AI agent, through its own AG-UI adapter."""

import copy
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.ui import StateDeps, StateHandler
from pydantic_ai.ui.ag_ui import AGUIAdapter

from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.proxy.frameworks.adapter_events import in_wire_form
from agui.proxy.upstream import Upstream

if TYPE_CHECKING:
    from agui.runtime.run import Run


class PydanticAISource(Upstream):
    def __init__(self, agent: AbstractAgent[Any, Any], name: str, description: str) -> None:
        tools = [name for toolset in agent.toolsets if isinstance(toolset, FunctionToolset) for name in toolset.tools]
        super().__init__(name, description, server_tools=tools)
        self._agent = agent

    def exchange(self, request: JsonObject, run: "Run") -> AsyncGenerator[list[Any], None]:
        deps = self._state_deps() if run.caller.deps is None else run.caller.deps
        if isinstance(deps, StateHandler):
            deps = copy.copy(deps)  # The adapter writes the client's state into it, and callers may share one.
        else:
            request = request | {"state": {}}  # The adapter would warn on every run that it has nowhere to put it.
        adapter: AGUIAdapter[Any, Any] = AGUIAdapter(self._agent, AGUIAdapter.build_run_input(codec.dumps(request)))
        return in_wire_form(adapter.run_stream(deps=deps, user_id=run.caller.id), self.name)

    def _state_deps(self) -> Any:
        """An agent whose deps are only its shared state needs none from the application."""
        deps_type = self._agent.deps_type
        if get_origin(deps_type) is not StateDeps:
            return None
        [state_type] = get_args(deps_type)
        is_model = isinstance(state_type, type) and issubclass(state_type, BaseModel)
        state: Any = state_type.model_construct() if is_model else {}
        return StateDeps(state)
