"""An agent with 200 tools: its own or, with BENCH_MCP, the same ones on an MCP server, which this module also is."""

import os
import sys

from agui import Agent, Before, Context, ModelCall, Tool, Toolset
from agui.models import OpenAIChat

NAMES = [f"look_up_{number}" for number in range(200)]


def look_up(key: str, limit: int = 10) -> str:
    """Look a key up."""
    return key


def _tools() -> list[Tool | Toolset]:
    if not os.environ.get("BENCH_MCP"):
        return [Tool(look_up, name=name) for name in NAMES]
    from agui.mcp import MCP

    return [MCP([sys.executable, __file__], connect_timeout=120)]


if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("bench", log_level="ERROR")
    for name in NAMES:
        server.add_tool(look_up, name=name)
    server.run("stdio")
else:
    agent = Agent("bench", model=OpenAIChat("gpt-4o"), tools=_tools())

    @agent.before_model
    def has_them_all(ctx: Context, call: ModelCall) -> Before | None:
        return None if len(call.tools) == len(NAMES) else Before(block="A run without its tools is no sample.")
