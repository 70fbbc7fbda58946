"""The documents that describe a server's agents."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from agui.runtime.source import Source
from agui_server.settings import Settings


def agent_path(name: str) -> str:
    return f"/agents/{quote(name, safe='')}"


def list_agents(sources: Mapping[str, Source], settings: Settings, root_path: str) -> dict[str, Any]:
    agents = [
        {
            "name": name,
            "description": source.description,
            # A path, not a whole URL: behind a proxy we do not know our public host.
            "url": quote(root_path.rstrip("/")) + agent_path(name),
            "examples": list(source.examples),
        }
        for name, source in sources.items()
    ]
    return {"agents": agents, "durable": settings.durable}


def describe_capabilities(source: Source, settings: Settings) -> dict[str, Any]:
    """What the server gives every source, with what this source declares laid over it."""
    document: dict[str, Any] = {
        "identity": {"name": source.name, **({"description": source.description} if source.description else {})},
        "humanInTheLoop": {"supported": True, "interrupts": True},
    }
    for section, declared in source.capabilities().items():
        document[section] = {**document.get(section, {}), **declared}
    if settings.durable:
        document["state"] = {**document.get("state", {}), "persistentState": True}
    # A proxied agent's own transports are not ours.
    document["transport"] = {"streaming": True, "websocket": False, "httpBinary": False, "resumable": settings.durable}
    return document
