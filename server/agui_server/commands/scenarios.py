"""`agui scenarios`: the scenarios of `agui serve --scenarios`, as a list or as files."""

import argparse
import asyncio
import json
from pathlib import Path

from agui.conformance import scenarios
from agui.conformance.scenarios.export import export
from agui_server.errors import SetupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", format="text")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="name and describe each scenario (the default)")
    listing.add_argument("--format", choices=["text", "json"], default="text")
    exporting = actions.add_parser("export", help="write each scenario's requests and streams, and an index.json")
    exporting.add_argument("folder", type=Path, metavar="DIR")


def run(args: argparse.Namespace) -> int:
    if args.action == "export":
        try:
            count = asyncio.run(export(args.folder))
        except OSError as error:
            raise SetupError(f"cannot write {error.filename or args.folder}: {error.strerror}") from None
        print(f"Wrote {count} scenarios to {args.folder}; index.json lists them.")
        return 0
    rows = [(stream.name, stream.description, stream.rule) for stream in scenarios.streams().values()]
    rows += [(agent.name, agent.description, None) for agent in scenarios.agents()]
    rows.sort(key=lambda row: row[2] is not None)
    if args.format == "json":
        listed = [{"name": name, "description": about, "valid": not rule, "rule": rule} for name, about, rule in rows]
        print(json.dumps({"version": 1, "scenarios": listed}, indent=2))
    else:
        for name, about, rule in rows:
            print(f"{name:<30} {about}{f' [breaks {rule}]' if rule else ''}")
    return 0
