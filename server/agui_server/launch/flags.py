"""The flags that every command which serves has in common."""

import argparse
import os
import sys
from collections.abc import Callable


def add_server_flags(parser: argparse.ArgumentParser) -> None:
    # argparse checks a default that is text with the flag's `type`, so a bad variable is reported like a bad flag.
    group = parser.add_argument_group("server")
    group.add_argument("--host", default=_variable("AGUI_HOST", "127.0.0.1"), help="address to listen on (%(default)s)")
    group.add_argument(
        "--port",
        type=_whole_number("AGUI_PORT", 0, 65535),
        default=_variable("AGUI_PORT", "8000"),
        help="port to listen on; 0 picks a free one (%(default)s)",
    )
    group.add_argument(
        "--workers",
        type=_whole_number("AGUI_WORKERS", 1, 1024),
        default=_variable("AGUI_WORKERS", "1"),
        metavar="N",
        help="worker processes (%(default)s)",
    )
    group.add_argument("--reload", action="store_true", help="restart when a Python file changes")
    group.add_argument(
        "--playground",
        action=argparse.BooleanOptionalAction,
        help="serve the playground at / (on when the host is a loopback address)",
    )
    group.add_argument(
        "--log-level",
        type=_one_of("AGUI_LOG_LEVEL", "debug", "info", "warning", "error"),
        default=_variable("AGUI_LOG_LEVEL", "info"),
        metavar="LEVEL",
        help="debug, info, warning or error (%(default)s)",
    )
    group.add_argument(
        "--log-format",
        type=_one_of("AGUI_LOG_FORMAT", "text", "json"),
        default=_variable("AGUI_LOG_FORMAT", "text" if sys.stderr.isatty() else "json"),
        metavar="FORMAT",
        help="text or json (text on a terminal, else json)",
    )
    parser.epilog = (
        "Other settings are AGUI_* variables: AGUI_SECRET, AGUI_STORE, AGUI_API_KEYS, AGUI_CORS_ORIGINS, ..."
    )


def _variable(name: str, default: str) -> str:
    value = os.environ.get(name, "").strip()
    # Kubernetes sets AGUI_PORT=tcp://... in every pod beside a service named agui.
    return value if value and not value.startswith("tcp://") else default


def _whole_number(variable: str, least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"the flag or {variable} must be from {least} to {most}, not {text!r}")
        return int(text)

    return read


def _one_of(variable: str, *choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise argparse.ArgumentTypeError(
                f"the flag or {variable} must be one of {', '.join(choices)}, not {text!r}"
            )
        return text.lower()

    return read
