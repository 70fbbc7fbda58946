"""The desk with its plain tools on an MCP server. The real client reaches it through memory, so the clock can jump."""

import asyncio
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from agui.mcp import MCP
from tests.rules import desk

APPROVAL = ContextVar("approval")


def remote(deploy):
    return [name for name in deploy.tools if name not in ("quote", "book", "export")]


class Server:
    """The client's writing end. It is called in the sender's task, so each effect knows the request that led to it."""

    def __init__(self, deploy, replies):
        self.deploy, self.replies, self.tasks = deploy, replies, []

    async def send(self, sent):
        if getattr(sent.message, "id", None) is not None:
            self.tasks.append(asyncio.create_task(self.answer(sent.message)))

    async def answer(self, request):
        reply = {"jsonrpc": "2.0", "id": request.id, "result": await self.result(request.method, request.params)}
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self.replies.send(SessionMessage(jsonrpc_message_adapter.validate_python(reply)))

    async def result(self, method, params):
        if method == "initialize":
            about = {"name": "desk", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            return {"tools": [self.listed(name) for name in remote(self.deploy) if name != self.deploy.drops]}
        text = await desk.effect(params["name"], **params["arguments"], approval=APPROVAL.get())
        return {"content": [{"type": "text", "text": text}]}

    def listed(self, name):
        needed = {"ref": {"type": "integer"}, "amount": {"type": "integer"}}
        more = {"currency": {"type": "string"}} if name == self.deploy.reshapes else {}
        return {"name": name, "inputSchema": {"type": "object", "properties": needed | more, "required": list(needed)}}

    async def aclose(self):
        pass

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        pass


@asynccontextmanager
async def transport(link):
    """Stands in for `Link._transport`."""
    replies, received = anyio.create_memory_object_stream(100)
    with replies, received:
        yield received, Server(link.address.headers["deploy"], replies)


class Desk(MCP):
    async def _call(self, own, shown, ctx, arguments):
        APPROVAL.set(ctx.approval)
        return await super()._call(own, shown, ctx, arguments)


def agent(deploy):
    """Not cached, since each process has its own connections."""
    approval = {name: deploy.approval(name) for name in remote(deploy)}
    server = Desk(
        "http://127.0.0.1/", headers={"deploy": deploy}, approval=approval, idempotent=["charge"], legacy=True
    )
    return desk.build(deploy, "desk", [server], remote(deploy))
