"""The frameworks of peers/ on the strict mock model, each alone and behind a proxy that runs in the test's own loop."""

import asyncio
import importlib
import socket
from contextlib import AsyncExitStack

import uvicorn

from agui.proxy import Remote, adapt
from tests.proxy.launch import ROUTES

IMAGE = {"type": "image", "source": {"type": "data", "value": "iVBORw0KGgo=", "mimeType": "image/png"}}
PDF = {"type": "document", "source": {"type": "data", "value": "JVBERi0xLjQ=", "mimeType": "application/pdf"}}
CONFETTI = {
    "name": "confetti",
    "description": "Throw confetti.",
    "parameters": {"type": "object", "properties": {"colour": {"type": "string"}}},
}
_OBJECTS = {
    "pydantic": ("pydantic", "agent"),
    "langgraph-outcome": ("langgraph", "graph"),
    "langgraph-subgraph": ("langgraph", "nested"),
    "langgraph-router": ("langgraph", "routed"),
    "langgraph-counting": ("langgraph", "counting"),
    "openai-agents": ("openai_agents", "agent"),
    "openai-agents-handoff": ("openai_agents", "triage"),
}


def attached(text, *parts):
    return [{"type": "text", "text": text}, *parts]


class Lab(AsyncExitStack):
    def __init__(self, model, peers, scripted):
        super().__init__()
        self.model, self.peers, self.refunds = model, peers, peers.refunds
        self.scripted = scripted
        self._origins = {}

    def agent(self, name):
        program, attribute = _OBJECTS[name]
        return getattr(importlib.import_module(f"{program}_app"), attribute)

    async def url(self, name):
        program, path = ROUTES[name]
        if program not in ("pydantic", "langgraph"):
            return self.peers.url(name)
        if program not in self._origins:
            app = importlib.import_module(f"{program}_app").app
            listener = socket.create_server(("127.0.0.1", 0))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
            serving = asyncio.create_task(server.serve([listener]))
            self.push_async_callback(asyncio.wait, [serving])
            self.callback(setattr, server, "should_exit", True)
            self._origins[program] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return self._origins[program] + path

    async def source(self, name, **options):
        """With `-local` after its name, the agent runs in process."""
        if name.endswith("-local"):
            return adapt(self.agent(name.removesuffix("-local")), **options)
        remote = Remote(await self.url(name), **options)
        self.push_async_callback(remote.close)
        return remote

    async def thread(self, name, **options):
        return self.scripted.thread(source=await self.source(name, **options))
