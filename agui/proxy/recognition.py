"""Knows a framework's agent by its type, without importing a framework that is not already loaded."""

import re
import sys
from importlib import import_module
from typing import Any, NamedTuple

from agui.proxy.policy import Approvals
from agui.runtime.source import Source


class _Framework(NamedTuple):
    module: str
    agent_type: str
    source: str
    extra: str


_FRAMEWORKS = (
    _Framework("pydantic_ai.agent", "AbstractAgent", "pydantic_ai.PydanticAISource", "pydantic-ai"),
    _Framework("langgraph.pregel", "Pregel", "langgraph.LangGraphSource", "langgraph"),
    _Framework("ag_ui_langgraph", "LangGraphAgent", "langgraph.LangGraphSource", "langgraph"),
    _Framework("agents", "Agent", "openai_agents.OpenAIAgentsSource", "openai-agents"),
)
_FIT_FOR_A_URL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_UNNAMED_GRAPH = "LangGraph"


def adapt(agent: object, name: str | None = None, *, approvals: Approvals | None = None) -> Source | None:
    """A source for a Pydantic AI agent, a compiled LangGraph graph or an OpenAI Agents SDK agent; otherwise None.

    `name` is used if the agent has no name of its own that fits in a URL. `approvals` are rules for its tools, by shell
    patterns. They make a Pydantic AI or OpenAI agent pause; a graph must do that itself.
    """
    for framework in _FRAMEWORKS:
        agent_type = getattr(sys.modules.get(framework.module), framework.agent_type, None)
        # `agents` is also a common name for an application's own module.
        if framework.module == "agents" and "agents.run_state" not in sys.modules:
            continue
        if isinstance(agent_type, type) and isinstance(agent, agent_type):
            own = getattr(agent, "name", None)
            if isinstance(own, str) and own != _UNNAMED_GRAPH and _FIT_FOR_A_URL.fullmatch(own):
                name = own
            description = getattr(agent, "description", None) or getattr(agent, "handoff_description", None)
            source: Source = _source_type(framework)(agent, name or "agent", str(description or ""), approvals)
            return source
    return None


def _source_type(framework: _Framework) -> Any:
    module, _, name = framework.source.partition(".")
    try:
        return getattr(import_module(f"agui.proxy.frameworks.{module}"), name)
    except ImportError as error:
        raise ImportError(f"Serving this agent needs the extra agui-server[{framework.extra}]: {error}") from error
