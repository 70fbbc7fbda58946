"""The tools of MCP servers, behind sealed approvals. Needs the extra `mcp`."""

try:
    from agui.mcp._toolset import MCP
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("mcp", "mcp_types", "httpx2"):
        raise
    raise ImportError("MCP servers need the extra mcp: pip install 'agui-server[mcp]'") from error

__all__ = ["MCP"]
