"""A conformance kit for AG-UI 1.0, interrupts included."""

from importlib import import_module
from typing import TYPE_CHECKING

from agui.conformance.report import CaseResult, CheckError, ClientVerdict, Finding, Report

if TYPE_CHECKING:
    from agui.conformance.checks import assert_conformant, check_server, check_stream

__all__ = [
    "CaseResult",
    "CheckError",
    "ClientVerdict",
    "Finding",
    "Report",
    "assert_conformant",
    "check_server",
    "check_stream",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Loads the checker on first use, so that serving scenarios or writing schemas does not."""
        if name in __all__:
            return getattr(import_module(f"{__name__}.checks"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
