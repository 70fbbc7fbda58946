"""The stdio MCP server that the frozen question was asked by. Its tool may never change.

It takes back only states of its own $EPOCH, and writes each state that it is sent to the file $LEDGER.
"""

import os
from pathlib import Path

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

EPOCH = os.environ["EPOCH"]


def question(key, kind, message, state):
    schema = {"type": "object", "properties": {key: {"type": kind}}, "required": [key]}
    form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))
    return types.InputRequiredResult(input_requests={key: form}, request_state=state)


async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[types.Tool(name="refund", input_schema={"type": "object"})])


async def call_tool(ctx, params):
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        print(params.request_state, file=ledger)
    if params.request_state is None:
        return question("percent", "integer", "What share?", f"{EPOCH}:")
    epoch, percent = params.request_state.split(":")
    if epoch != EPOCH:
        raise MCPError(types.INVALID_PARAMS, "This state has expired.")
    if not percent:
        return question("reason", "string", "Why?", f"{EPOCH}:{params.input_responses['percent'].content['percent']}")
    reason = params.input_responses["reason"].content["reason"]
    return types.CallToolResult(content=[types.TextContent(text=f"Refunded {percent}%: {reason}")])


async def serve():
    server = Server("frozen", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(serve)
