"""`Toolset`: tools that are looked up for each run and caller."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from agui.agent.context import Context
from agui.agent.tools import Tool
from agui.runtime.policy import Policy

log = logging.getLogger("agui.agent")


class Unreachable(Exception):
    """An outage whose cause the toolset has logged itself."""


class Toolset(ABC):
    """Tools that depend on the caller, or live elsewhere. If a method raises, the run goes on without them."""

    _opening: asyncio.Task[None] | None = None
    _knows_its_policies = False
    """No tool of it has an approver rule that `_policies` lacks."""

    @abstractmethod
    async def tools(self, ctx: Context) -> Sequence[Tool]:
        """Asked once in a run. For capabilities and the inbox, `ctx` has a caller and deps, but no thread."""

    async def open(self) -> None:  # noqa: B027
        """Called before the first `tools`, and again if it raised."""

    async def close(self) -> None:  # noqa: B027
        """Called when the agent closes, if it was opened."""

    def _identity(self) -> str:
        """What tells it from an agent's other toolsets, on every replica."""
        return type(self).__qualname__

    def _apart(self, tool: Tool) -> Tool | None:
        """The tool under another name, for when its own is taken. None if it has no other."""
        return None

    def _policies(self, tool: str | None) -> Iterable[Policy]:
        """Those that are known before any tool is: all, or those that a tool of this name may have."""
        return ()

    async def _opened(self) -> None:
        task = self._opening
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._opening = asyncio.create_task(self.open())
        if not task.done() or task.exception():
            await asyncio.shield(task)

    async def _closed(self) -> None:
        task, self._opening = self._opening, None
        if task is not None and task.cancel():
            await asyncio.wait([task])
        if task is not None and not task.cancelled() and not task.exception():
            await self.close()


class Mount:
    """A toolset in one agent. Its tools are marked, so that no approval can pass to another toolset's namesake."""

    def __init__(self, toolset: Toolset, earlier: Iterable["Mount"]) -> None:
        self.toolset = toolset
        identity = toolset._identity()
        self._origin = f"{identity}#{sum(mount.toolset._identity() == identity for mount in earlier)}"
        self._latest: tuple[list[Tool], dict[str, Tool]] = [], {}

    async def tools(self, ctx: Context) -> dict[str, Tool] | None:
        """By name, and read-only. None if it cannot be reached."""
        try:
            await self.toolset._opened()
            listed = list(await self.toolset.tools(ctx))
            if listed != self._latest[0]:
                if not all(isinstance(tool, Tool) for tool in listed):
                    raise TypeError("a toolset gives a list of Tool objects; wrap a function as Tool(function)")
                table = {tool.name: tool.of_origin(self._origin) for tool in listed}
                if len(table) < len(listed):
                    raise ValueError("a toolset gave two tools of one name")
                self._latest = listed, table
        except Unreachable:
            return None
        except Exception:
            log.exception("the toolset %s failed, so its tools are left out", type(self.toolset).__name__)
            return None
        return self._latest[1]

    def apart(self, tool: Tool) -> Tool | None:
        renamed = self.toolset._apart(tool)
        return renamed and renamed.of_origin(self._origin)
