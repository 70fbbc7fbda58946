"""The documents that describe a server's agents."""

from collections.abc import Mapping
from typing import NotRequired
from urllib.parse import quote

from typing_extensions import TypedDict

from agui.protocol.wire import JsonObject
from agui.runtime.run import ANONYMOUS, Caller
from agui.runtime.source import Source
from agui_server.settings import Settings


class ListedAgent(TypedDict):
    name: str
    description: str
    url: str
    examples: list[str]


class SignedIn(TypedDict):
    id: str
    roles: list[str]


class AgentList(TypedDict):
    agents: list[ListedAgent]
    durable: bool
    caller: NotRequired[SignedIn]
    """Absent with no authentication."""


def agent_path(name: str) -> str:
    return f"/agents/{quote(name, safe='')}"


def list_agents(sources: Mapping[str, Source], settings: Settings, root_path: str, caller: Caller) -> AgentList:
    agents: list[ListedAgent] = [
        {
            "name": name,
            "description": source.description,
            # A path, not a whole URL: behind a proxy we do not know our public host.
            "url": quote(root_path.rstrip("/")) + agent_path(name),
            "examples": list(source.examples),
        }
        for name, source in sources.items()
    ]
    listing: AgentList = {"agents": agents, "durable": settings.durable}
    if caller is not ANONYMOUS:
        listing["caller"] = {"id": caller.id, "roles": sorted(caller.roles)}
    return listing


async def describe_capabilities(source: Source, caller: Caller, settings: Settings) -> JsonObject:
    """What the server gives every source, with what this source declares laid over it."""
    document: JsonObject = {
        "identity": {"name": source.name, **({"description": source.description} if source.description else {})},
        "humanInTheLoop": {"supported": True, "interrupts": True},
    }
    for section, declared in (await source.capabilities_for(caller)).items():
        document[section] = {**document.get(section, {}), **declared}
    if settings.durable:
        document["state"] = {**document.get("state", {}), "persistentState": True}
    # A proxied agent's own transports are not ours.
    document["transport"] = {"streaming": True, "websocket": False, "httpBinary": False, "resumable": settings.durable}
    return document
