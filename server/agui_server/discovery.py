"""The documents that describe a server's agents."""

from collections.abc import Mapping
from urllib.parse import quote

from typing_extensions import TypedDict

from agui.protocol.wire import JsonObject
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.settings import Settings


class ListedAgent(TypedDict):
    name: str
    description: str
    url: str
    examples: list[str]


class AgentList(TypedDict):
    agents: list[ListedAgent]
    durable: bool


def agent_path(name: str) -> str:
    return f"/agents/{quote(name, safe='')}"


def list_agents(sources: Mapping[str, Source], settings: Settings, root_path: str) -> AgentList:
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
    return {"agents": agents, "durable": settings.durable}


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
