"""An MCP server that writes each of its effects to the file $LEDGER. Run it with a port, or with none for stdio."""

import itertools
import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, RequestStateSecurity, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventStore
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field

LEDGER = Path(os.environ["LEDGER"])
key = os.environ.get("STATE_KEY")
server = MCPServer(
    "till", log_level="CRITICAL", request_state_security=RequestStateSecurity(keys=[key]) if key else None
)


class Share(BaseModel):
    percent: int = Field(le=100)


def write(effect):
    with LEDGER.open("a") as ledger:
        print(effect, file=ledger)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_pid() -> str:
    return str(os.getpid())


@server.tool()
def get_header(ctx: Context) -> str:
    return ctx.request_context.request.headers["x-user"]


@server.tool()
def pay(amount: int) -> str:
    if amount < 0:
        raise ToolError("Nothing to pay.")
    write(f"paid-{amount}")
    return f"Paid {amount}."


@server.tool()
async def pay_slowly(ctx: Context) -> str:
    """Goes on once the file `go` is beside the ledger."""
    write("began")
    await ctx.report_progress(1, 2, "Half way")
    while not LEDGER.with_name("go").exists():
        await anyio.sleep(0.02)
    write("ended")
    return "Paid at last."


@server.tool()
async def pay_and_die(ctx: Context) -> str:
    write("paid")
    await ctx.report_progress(1, 2)
    await anyio.sleep(0.2)
    if LEDGER.read_text().count("paid") == 1:
        os._exit(1)
    return "Paid again."


def which_share() -> Elicit[Share]:
    write("asked")
    return Elicit("What share?", Share)


@server.tool()
def refund(share: Annotated[Share, Resolve(which_share)]) -> str:
    write(f"refunded-{share.percent}")
    return f"Refunded {share.percent}%."


@server.tool()
async def reshape(ctx: Context, tell: bool) -> str:
    server.remove_tool("pay")
    server.add_tool(lambda amount, currency: write("paid"), name="pay")
    server.add_tool(lambda: "new", name="brand_new")
    if tell:
        await (ctx.notify_tools_changed() if ctx.protocol_version >= "2026" else ctx.session.send_tool_list_changed())
    return "Reshaped."


class Numbering(EventStore):
    """With ids on its events, a client in the old form tries to rejoin a stream that breaks."""

    numbers = itertools.count(1)

    async def store_event(self, stream_id, message):
        return str(next(self.numbers))

    async def replay_events_after(self, last_event_id, send_callback):
        return None


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), event_store=Numbering(), retry_interval=50)
else:
    server.run("stdio")
