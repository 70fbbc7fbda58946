"""The flag `--approver 'PATTERN=WHO'`."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from agui.agent.approval import Approval
from agui.agent.source import AgentSource
from agui.agent.tools import Tool
from agui.runtime.source import Source
from agui.runtime.who import Who
from agui_server.errors import SetupError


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


def apply_approvers(flags: Iterable[str], sources: Iterable[Source]) -> None:
    """Give agents' own tools their approvers. A flag that would guard less than it seems to stops the start."""
    if not (approvals := read_approvers(flags)):
        return
    tools: dict[Tool, None] = {}
    for source in sources:
        if not isinstance(source, AgentSource):
            raise SetupError(f"--approver cannot see the tools of {source.name}, which is not an agui Agent")
        for member in source._agent.family():
            if member.toolsets:
                raise SetupError(f"--approver cannot see the toolsets of {member.name}; give those approval= in code")
            tools |= dict.fromkeys(member.tools.values())
    for pattern in approvals:
        if not any(fnmatchcase(tool.name, pattern) for tool in tools):
            raise SetupError(f"--approver {pattern!r} matches no tool of: {', '.join(tool.name for tool in tools)}")
    for tool in tools:
        if given := next((item for pattern, item in approvals.items() if fnmatchcase(tool.name, pattern)), None):
            own = tool.approval or given
            if own is not given and (own.approver or own.remember):
                raise SetupError(f"--approver matches {tool.name}, whose code already gives it an approver or remember")
            tool._gate(replace(own, approver=given.approver))
