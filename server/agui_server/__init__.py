"""Serves agents over HTTP."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agui._servable import Servable
    from agui.durable.views import DecidedBatch, InboxItem
    from agui.runtime.run import Caller
    from agui_server.app import Server
    from agui_server.errors import SetupError

__all__ = ["Caller", "DecidedBatch", "InboxItem", "Servable", "Server", "SetupError"]

_HOMES = {
    "Caller": "agui.runtime.run",
    "DecidedBatch": "agui.durable.views",
    "InboxItem": "agui.durable.views",
    "Servable": "agui._servable",
    "Server": "agui_server.app",
    "SetupError": "agui_server.errors",
}


def __getattr__(name: str) -> object:
    # On demand, so that the commands which serve nothing do not load a web framework.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)
