"""A copy of an OpenAI agent and of all that it can hand off to, each with other tools. The originals are shared."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, handoff

Equip = Callable[[Agent[Any], list[Tool]], list[Tool]]
"""From an agent's copy and the tools that it would have, MCP servers' included, to those that it gets."""


class Tree:
    def __init__(self, root: Agent[Any], equip: Equip) -> None:
        self._equip = equip
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self.root = self._copy(root)

    def _copy(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._copies:
            return self._copies[id(agent)][1]
        copied = agent.clone(handoffs=[])
        self._copies[id(agent)] = (agent, copied)
        own_tools = copied.get_all_tools

        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            return self._equip(copied, await own_tools(run_context))

        copied.get_all_tools = get_all_tools  # type: ignore[method-assign]
        copied.handoffs += [self._copy(one) if isinstance(one, Agent) else self._handoff(one) for one in agent.handoffs]
        return copied

    def _handoff(self, given: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self._copy(await given.on_invoke_handoff(context, arguments))

        return _redirected(given, invoke, (target := _target(given)) and self._copy(target))


def family(root: Agent[Any]) -> Iterator[Agent[Any]]:
    """The agent, and those that it is known to hand off to."""
    found, seen = [root], {id(root)}
    for agent in found:
        yield agent
        for one in agent.handoffs:
            if (target := one if isinstance(one, Agent) else _target(one)) and id(target) not in seen:
                seen.add(id(target))
                found.append(target)


def unstoppable(root: Agent[Any], *, seen: frozenset[int] = frozenset()) -> Iterator[str]:
    """The tools that do not always pause, and that no copy can make pause. `seen` are the agents around this one."""
    for agent in family(root):
        for one in agent.handoffs:
            yield Handoff.default_tool_name(one) if isinstance(one, Agent) else one.tool_name
        for tool in agent.tools:
            if getattr(tool, "needs_approval", False) is not True and (seen or not isinstance(tool, FunctionTool)):
                yield tool.name
            inner = getattr(tool, "_agent_instance", None)  # Nothing public leads to it either.
            if isinstance(inner, Agent) and id(inner) not in seen:
                yield from unstoppable(inner, seen=seen | {id(inner)})


def _target(given: Handoff[Any, Any]) -> Agent[Any] | None:
    """A saved run is restored by this reference, and the SDK has no public way to it."""
    target = given._agent_ref() if given._agent_ref else None
    return target if isinstance(target, Agent) else None


def _redirected(
    given: Handoff[Any, Any], invoke: Callable[..., Awaitable[Agent[Any]]], target: Agent[Any] | None
) -> Handoff[Any, Any]:
    if target is None:
        return dataclasses.replace(given, on_invoke_handoff=invoke)
    made = handoff(target)
    for field in dataclasses.fields(given):
        if field.init:
            setattr(made, field.name, getattr(given, field.name))
    made.on_invoke_handoff = invoke
    return made
