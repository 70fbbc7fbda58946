"""A copy of an OpenAI agent and of all that it can hand off to, each with other tools. The originals are shared."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from agents import Agent, Handoff, RunContextWrapper, Tool, handoff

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
