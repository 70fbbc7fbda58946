"""A stdio MCP server in the old form, with no SDK: it pages, and its names, descriptions and results are awkward."""

import json
import sys

ANY = {"type": "object"}
TOOLS = [
    *({"name": name, "inputSchema": ANY} for name in ("a.b", "a_b", "9 lives", "agui_output", "x" * 100, "echo")),
    {"name": "wordy", "description": "blah " * 50_000, "inputSchema": ANY},
    {"name": "huge", "inputSchema": {**ANY, "description": "blah " * 50_000}},
    {"name": "for_pages", "inputSchema": ANY, "_meta": {"ui": {"visibility": ["app"]}}},
    {"name": "as_a_task", "inputSchema": ANY, "execution": {"taskSupport": "required"}},
    *json.loads(sys.argv[1] if sys.argv[1:] else "[]"),
]


def reply_to(method, params):
    if method == "initialize":
        about = {"name": "odd", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 3)} if start + 3 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 3], **more}}
    if method == "tools/call":
        own_name = {"result": {"content": [{"type": "text", "text": params["name"]}]}}
        return params["arguments"] if params["name"] == "echo" else own_name
    return {"error": {"code": -32601, "message": "No such method."}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = reply_to(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
