"""What an agent has to work with for one caller: its deps, and the tools that its rules and toolsets give.

Each is looked up once in a run, however many frames and checks need it.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from agui._calling import call_hook
from agui.agent.context import Context, OutsideRun
from agui.agent.definition import Definition
from agui.agent.tools import RESERVED_PREFIX, DeclaredTool, Tool
from agui.agent.tree import Tree
from agui.interrupts.refusal import Refusal, RunFailure
from agui.runtime.resources import Resources
from agui.runtime.run import Caller, Run

log = logging.getLogger("agui.agent")


@dataclass(frozen=True, slots=True)
class Kit:
    tools: Mapping[str, Tool]
    whole: bool = True
    """False during an outage, when a tool that is missing may yet exist."""


def unavailable() -> Refusal:
    return Refusal("tools-unavailable", "The tool cannot be reached just now. Send the answer again.")


async def deps_of(root: Definition, caller: Caller, resources: Resources) -> Any:
    """Raises `RunFailure`."""
    if (opener := root.deps) is None:
        return caller.deps

    async def enter() -> Any:
        try:
            return await resources.enter(opener(caller))
        except Exception:
            log.exception("entering the deps of the agent %s raised", root.name)
            return RunFailure("What the tools need cannot be reached just now.", code="tools-unavailable")

    deps = await resources.once("deps", enter)
    if isinstance(deps, RunFailure):
        raise deps
    return deps


async def kit_in_run(root: Definition, agent: Definition, run: Run) -> Kit:
    """For before the run has frames."""
    if agent.has_fixed_tools:
        return Kit(agent.tools)
    try:
        deps = await deps_of(root, run.caller, run.resources)
        return await kit_of(agent, run.caller, run.resources, Context(Tree(run, root.state, deps)))
    except RunFailure as error:  # The run will be refused for the same cause.
        if error.code == "invalid-state":
            return await kit_outside_run(root, agent, run.caller, run.resources)
        return Kit(agent.tools, whole=False)


def known_kit(agent: Definition, caller: Caller, resources: Resources | None) -> Kit:
    kit: Kit | None = resources.get((agent, caller.id, frozenset(caller.roles))) if resources else None
    return kit or Kit(agent.tools, whole=False)


async def kit_outside_run(root: Definition, agent: Definition, caller: Caller, resources: Resources) -> Kit:
    """Capabilities and the inbox hold the deps only while they look."""

    async def look() -> Kit:
        held = Resources()
        state: object = {}
        with suppress(ValueError):
            state = root.state.read({}) if root.state else {}
        try:
            return await _resolve(agent, OutsideRun(caller, await deps_of(root, caller, held), state))
        except RunFailure:
            return Kit({name: tool for name, tool in agent.tools.items() if tool.enabled is True}, whole=False)
        finally:
            await held.close()

    return (
        Kit(agent.tools)
        if agent.has_fixed_tools
        else await resources.once((agent, caller.id, frozenset(caller.roles)), look)
    )


async def kit_of(agent: Definition, caller: Caller, resources: Resources, ctx: Context) -> Kit:
    return await resources.once((agent, caller.id, frozenset(caller.roles)), partial(_resolve, agent, ctx))


def with_declared(kit: Kit, root: Definition, run: Run) -> Kit:
    """Only the root has the client's tools. TanStack also declares server tools, even a subagent's, to type them."""
    if not run.tools:
        return kit
    taken = {name for member in root.family() for name in member.tools}.union(kit.tools)
    free = (item for item in run.tools if item["name"] not in taken and not item["name"].startswith(RESERVED_PREFIX))
    return Kit({**kit.tools, **{item["name"]: DeclaredTool(item) for item in free}}, kit.whole)


async def _resolve(agent: Definition, ctx: Context) -> Kit:
    looking = [mount.tools(ctx) for mount in agent.toolsets]
    tables = await asyncio.gather(*looking) if len(looking) > 1 else [await one for one in looking]
    seen = set(agent.tools)
    for names in filter(None, tables):
        # Remembered, so that a name does not come and go with another toolset's outages.
        if clashes := seen.intersection(names) - agent.clashes:
            agent.clashes |= clashes
            log.warning("the agent %s has several tools called %s", agent.name, ", ".join(sorted(clashes)))
        seen.update(names)
    tools, whole = dict(agent.tools), None not in tables
    for mount, table in zip(agent.toolsets, tables, strict=True):
        if table and agent.clashes.isdisjoint(table):
            tools |= table
            continue
        for tool in (table or {}).values():
            tool = (mount.apart(tool) if tool.name in agent.clashes else None) or tool
            tools.setdefault(tool.name, tool)
    for tool in [tool for tool in tools.values() if tool.enabled is not True]:
        enabled = await _is_enabled(tool, ctx)
        whole = whole and enabled is not None
        if not enabled:
            del tools[tool.name]
    return Kit(tools, whole)


async def _is_enabled(tool: Tool, ctx: Context) -> bool | None:
    try:
        return bool(await call_hook(tool.enabled, ctx) if callable(tool.enabled) else tool.enabled)
    except Exception:
        log.exception("the enabled rule of the tool %s raised", tool.name)
        return None
