"""`agui proxy`: serves another AG-UI endpoint."""

import argparse
import os

from agui.proxy import Remote
from agui_server.app import Server
from agui_server.errors import SetupError
from agui_server.launch.approvers import add_approver_flag, read_approvers
from agui_server.launch.flags import add_server_flags
from agui_server.launch.process import launch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="the endpoint that takes a run as a POST")
    parser.add_argument("--name", default="agent", help="serve it at /agents/NAME (%(default)s)")
    parser.add_argument("--description", default="", metavar="TEXT", help="shown in the list of agents")
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this header upstream; repeatable. For keys use AGUI_UPSTREAM_HEADERS, one header a line",
    )
    parser.add_argument(
        "--forward-header",
        action="append",
        default=[],
        metavar="NAME",
        help="pass this request header on; repeatable. None is passed by default",
    )
    parser.add_argument(
        "--server-tool",
        action="append",
        default=[],
        metavar="NAME",
        help="a tool of the upstream that a client declares too, and so is not a frontend tool; repeatable",
    )
    parser.add_argument("--connect-timeout", type=float, metavar="S", help="seconds to wait for a connection")
    parser.add_argument("--idle-timeout", type=float, metavar="S", help="seconds of upstream silence that end a run")
    parser.add_argument("--expires-in", type=float, metavar="S", help="seconds for which a pause can be answered")
    parser.add_argument("--raw-events", action="store_true", help="keep RAW events and rawEvent fields")
    add_approver_flag(parser)
    add_server_flags(parser)


def run(args: argparse.Namespace) -> int:
    return launch(build, args)


def build(args: argparse.Namespace) -> Server:
    seconds = {name: getattr(args, name) for name in ("connect_timeout", "idle_timeout", "expires_in")}
    try:
        remote = Remote(
            args.url,
            name=args.name,
            description=args.description,
            headers=_headers([*os.environ.get("AGUI_UPSTREAM_HEADERS", "").splitlines(), *args.header]),
            forward_headers=args.forward_header,
            server_tools=args.server_tool,
            raw_events=args.raw_events,
            approvals=read_approvers(args.approver),
            **{name: value for name, value in seconds.items() if value is not None},
        )
    except ValueError as error:
        raise SetupError(str(error)) from None
    return Server(remote)


def _headers(lines: list[str]) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines):
        name, colon, value = line.partition(":")
        if not colon or not name.strip():
            raise SetupError("--header and each line of AGUI_UPSTREAM_HEADERS must be NAME: VALUE")
        headers[name.strip().lower()] = value.strip()
    return headers
