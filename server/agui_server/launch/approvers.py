"""The flag `--approver 'PATTERN=WHO'`."""

import argparse
from collections.abc import Iterable

from agui.agent.approval import Approval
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
