"""`agui check`: a recorded stream, or a live server."""

import argparse
import asyncio
import math
import sys
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

from agui.conformance import catalog, output
from agui.conformance.checks import ServerOptions, check_server, check_stream, is_url
from agui.conformance.recordings import read_recording
from agui.conformance.report import CheckError, Interrupted, Report
from agui.protocol import codec
from agui_server.errors import SetupError

_LIVE_OPTIONS = [name for name in ServerOptions.__annotations__ if name != "path"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 if there are no errors, 1 if there are, and 2 if the check could not run."
    add = parser.add_argument
    add("target", nargs="?", metavar="FILE|-|URL", help="SSE or JSON Lines, standard input, or an agent's URL")
    add("--strict", action="store_true", help="fail on warnings too")
    add("--format", choices=["text", "json", "junit"], default="text")
    add("--only", action="extend", type=_names, default=[], metavar="ID,...", help="only these rules or cases")
    add("--ignore", action="extend", type=_names, default=[], metavar="ID,...", help="not these rules or cases")
    add("--list-rules", action="store_true", help="list the rules and the live cases")
    add("--request", type=Path, metavar="FILE", help="the JSON request that a recorded stream answers")
    add = parser.add_argument_group("for a URL").add_argument
    add("--prompt", help="an ordinary message (default: hello)")
    add("--pause-prompt", metavar="PROMPT", help="a message that makes the agent pause")
    add("--batch-prompt", metavar="PROMPT", help="a message that raises two interrupts at once")
    add("--approve", action="store_true", default=None, help="also approve, WHICH RUNS THE SERVER'S REAL TOOLS")
    add("--approve-payload", type=_json, metavar="JSON", help='the answer that approves (default: {"approved": true})')
    add("--deny-payload", type=_json, metavar="JSON", help='the answer that denies (default: {"approved": false})')
    add("-H", "--header", dest="headers", action="append", type=_header, metavar="'NAME: VALUE'")
    add("--timeout", type=_seconds, metavar="SECONDS", help="for each request (default: 60)")


def run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if args.list_rules:
        print(catalog.as_json() if args.format == "json" else catalog.as_text())
        return 0
    if args.target is None:
        raise SetupError("give a file, - for standard input, or a URL")
    try:
        report = _check(args)
    except Interrupted as stop:
        print(output.as_unfinished(stop.report), file=sys.stdout if args.format == "text" else sys.stderr)
        raise
    except CheckError as error:
        raise SetupError(str(error)) from None
    except OSError as error:
        hint = "; a URL starts with http:// or https://" if ":" in args.target else ""
        raise SetupError(f"cannot read {error.filename or args.target}: {error.strerror}{hint}") from None
    if args.format == "text":
        print(output.as_text(report))
    else:
        print((output.as_json if args.format == "json" else output.as_junit)(report, _without_secrets(args.target)))
    return 0 if report.ok else 1


def _check(args: argparse.Namespace) -> Report:
    common = {"strict": args.strict, "only": args.only, "ignore": args.ignore}
    live = {name: value for name in _LIVE_OPTIONS if (value := getattr(args, name)) is not None}
    if is_url(args.target):
        if args.request:
            raise SetupError("--request is for a recorded stream, not a URL")
        live["headers"] = dict(live.get("headers", ()))
        return asyncio.run(check_server(args.target, **common, **live))
    if live:
        raise SetupError(f"--{next(iter(live)).replace('_', '-').replace('headers', 'header')} needs a URL")
    if args.target == "-" and sys.stdin is None:
        raise SetupError("standard input is closed")
    stream = read_recording(cast(BufferedIOBase, sys.stdin.buffer)) if args.target == "-" else Path(args.target)
    return check_stream(stream, request=args.request.read_bytes() if args.request else None, **common)


def _without_secrets(target: str) -> str:
    """Reports end up in CI logs, and a URL may hold a password or a key."""
    if not is_url(target):
        return target
    url = urlsplit(target)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _json(text: str) -> Any:
    try:
        return codec.loads(text)
    except codec.JsonError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon or len(name.split()) != 1:
        raise argparse.ArgumentTypeError("a header looks like 'Authorization: Bearer KEY'")
    return name.strip(), value.strip()


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError("a timeout is a positive number of seconds")
    return seconds
