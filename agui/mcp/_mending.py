"""Replies as servers really send them. The client would refuse a whole list, or a whole result, for one odd part."""

import logging
from typing import Any

import mcp_types as types
from mcp import ClientSession
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import TypeAdapter, ValidationError

from agui.agent.values import describe_faults
from agui.interrupts.schemas import rewrite
from agui.protocol import codec
from agui.protocol.wire import JsonObject

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_UNUSED = frozenset({"outputSchema", "icons"})

log = logging.getLogger("agui.mcp")


class Mender:
    """Middleware for one client."""

    def __init__(self) -> None:
        self._left_out: set[str] = set()

    async def __call__(self, message: MCPMessage[ClientSession], call_next: SendNext) -> JsonObject:
        reply = await call_next(message)
        if message.method == "tools/call":
            return _result(reply)
        if message.method != "tools/list" or not isinstance(reply.get("tools"), list):
            return reply
        reply, version = _without_nulls(reply), message.context.protocol_version or ""
        validate_server_result("tools/list", version, {**reply, "tools": []})
        tools = (_tool(item) for item in reply["tools"] if isinstance(item, dict))
        return {**reply, "tools": [tool for tool in tools if self._is_readable(tool, reply, version)]}

    def _is_readable(self, tool: JsonObject, page: JsonObject, version: str) -> bool:
        try:
            validate_server_result("tools/list", version, {**page, "tools": [tool]})
        except ValidationError as error:
            if (name := str(tool.get("name"))[:200]) not in self._left_out:
                self._left_out.add(name)
                log.error("the MCP tool %r is left out: %r", name, describe_faults(error)[:500])
            return False
        return True


def _tool(listed: JsonObject) -> JsonObject:
    tool = {key: value for key, value in _without_nulls(listed).items() if key not in _UNUSED}
    schema = tool.get("inputSchema", {})
    if isinstance(schema, dict) and not codec.is_too_deep(schema):
        tool["inputSchema"] = {"type": "object", **rewrite(schema, _without_nulls)}
    return tool


def _result(reply: JsonObject) -> JsonObject:
    if reply.keys().isdisjoint(("content", "structuredContent")):
        return reply
    result = {"content": [], **_without_nulls(reply)}
    if isinstance(result["content"], list):
        result["content"] = [_block(item) for item in result["content"]]
    return result


def _block(item: Any) -> Any:
    try:
        _BLOCK.validate_python(item, by_name=False)
    except ValidationError:
        return {"type": "text", "text": "[A part that could not be read was left out.]"}
    return item


def _without_nulls(fields: JsonObject) -> JsonObject:
    """In a schema, null is a value of `const` and `default`."""
    return {key: value for key, value in fields.items() if value is not None or key in ("const", "default")}
