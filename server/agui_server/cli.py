"""The `agui` command."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from agui_server.errors import SetupError

COMMANDS = {
    "serve": "Serve agents, or a demo that needs no key",
    "proxy": "Serve another AG-UI endpoint, with its stream repaired and its pauses sealed",
    "interrupts": "List, approve or deny the open interrupts of a durable server",
    "decisions": "List who decided what on a durable server, as text, JSON or CSV",
    "check": "Check an AG-UI endpoint or a recorded stream against the protocol",
    "scenarios": "List or export the fixed streams of `agui serve --scenarios`",
}
YOUNG_OBJECTS = 10_000
"""Between collections. At Python's own 700, most are spent on requests that are still in use."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if not argv or argv[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(argv)
        overview.print_help(sys.stderr)
        return 2
    name = argv[0]
    command = _load(name)
    parser = argparse.ArgumentParser(prog=f"agui {name}", description=f"{COMMANDS[name]}.")
    command.add_arguments(parser)
    try:
        return int(command.run(parser.parse_args(argv[1:])))
    except SetupError as error:
        print(f"agui {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _load(name: str) -> ModuleType:
    gc.disable()  # Imports leave next to no garbage.
    try:
        return import_module(f"agui_server.commands.{name}")
    finally:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        gc.enable()


def _overview() -> argparse.ArgumentParser:
    """Lists the commands without importing any of them."""
    from agui._version import __version__

    parser = argparse.ArgumentParser(prog="agui", description="An AG-UI server and its tools.")
    parser.add_argument("--version", action="version", version=f"agui {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
