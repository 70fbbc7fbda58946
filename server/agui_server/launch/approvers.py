"""The flag `--approver 'PATTERN=WHO'`."""

import argparse
import logging
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from agui._servable import source_of
from agui.agent.approval import Approval
from agui.agent.source import AgentSource
from agui.agent.tools import Tool
from agui.runtime.source import Source
from agui.runtime.who import Who
from agui_server.errors import SetupError

logger = logging.getLogger("agui.server")


def add_approver_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--approver",
        action="append",
        default=[],
        metavar="PATTERN=WHO",
        help="tools that match need the approval of one of WHO: caller ids and role:NAME, separated by commas",
    )


def read_approvers(flags: Iterable[str]) -> dict[str, Approval]:
    """By pattern, in the order given. A pattern that is given twice has the people of both."""
    people: dict[str, Who] = {}
    for flag in flags:
        pattern, equals, listed = (part.strip() for part in flag.partition("="))
        if not (pattern and equals):
            raise SetupError(f"--approver takes PATTERN=WHO, such as 'refund=role:manager', not {flag!r}")
        try:
            who = Who.parse(listed)
        except ValueError as error:
            raise SetupError(f"--approver {flag!r} {error}") from None
        earlier = people.get(pattern, who)
        people[pattern] = Who(earlier.ids | who.ids, earlier.roles | who.roles)
    return {pattern: Approval(approver=who) for pattern, who in people.items()}


class Approvers:
    """The flags of `agui serve`. One that is known to guard less than it seems to stops the start."""

    def __init__(self, flags: Iterable[str]) -> None:
        self._approvals = read_approvers(flags)
        self._adapted: dict[Source, frozenset[str]] = {}
        """Each with the tools that it is known to have."""

    def source_of(self, candidate: object, name: str | None) -> Source | None:
        """A framework's agent takes its rules as it is adapted."""
        if self._approvals:
            from agui.proxy import adapt
            from agui.proxy.upstream import Upstream

            if isinstance(source := adapt(candidate, name, approvals=self._approvals), Upstream):
                self._adapted[source] = source._settings.server_tools
                return source
        return source_of(candidate, name)

    def apply(self, sources: Iterable[Source]) -> None:
        """Give our own agents' tools their approvers."""
        if not (approvals := self._approvals):
            return
        tools = _tools_of(source for source in sources if source not in self._adapted)
        names = sorted({tool.name for tool in tools}.union(*self._adapted.values()))
        for pattern in approvals:
            if any(fnmatchcase(name, pattern) for name in names):
                continue
            if not self._adapted:
                raise SetupError(f"--approver {pattern!r} matches no tool of: {', '.join(names)}")
            # A graph's tools, and those of MCP servers, are known only once they are called.
            logger.warning("--approver %r matches none of the tools known so far, so check its spelling", pattern)
        for tool in tools:
            if given := next((item for pattern, item in approvals.items() if fnmatchcase(tool.name, pattern)), None):
                own = tool.approval or given
                if own is not given and (own.approver or own.remember):
                    raise SetupError(
                        f"--approver matches {tool.name}, whose code already gives it an approver or remember"
                    )
                tool._gate(replace(own, approver=given.approver))


def _tools_of(sources: Iterable[Source]) -> list[Tool]:
    tools: dict[Tool, None] = {}
    for source in sources:
        if not isinstance(source, AgentSource):
            raise SetupError(
                f"--approver cannot reach the tools of {source.name}. Name an Agent or a framework's agent as the "
                "target, or give adapt or Remote approvals= in code"
            )
        for member in source._agent.family():
            if member.toolsets:
                raise SetupError(f"--approver cannot see the toolsets of {member.name}; give those approval= in code")
            tools |= dict.fromkeys(member.tools.values())
    return list(tools)
