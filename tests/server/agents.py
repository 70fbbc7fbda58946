"""Agents for the server's tests. They talk to the test through files in the server's working folder."""

import asyncio
import json
import os
import time
from pathlib import Path

from agui import Agent, Context
from agui.models import ScriptedModel, ToolCall


def note(name, line=""):
    with Path(name).open("a") as file:
        file.write(f"{line}\n")


async def released(name):
    while not Path(name).exists():
        await asyncio.sleep(0.01)


def chunk(text):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": "reply", "delta": text}


async def echo(input, caller):
    await asyncio.sleep(0)
    yield chunk(f"{caller.id} said {input.messages[-1].content}")


async def pid(input):
    yield chunk(str(os.getpid()))


async def gated(input):
    """Says "before", waits for the file THREAD.go, says "after"."""
    try:
        yield chunk("before")
        await released(f"{input.thread_id}.go")
        yield chunk("after")
    finally:
        note(f"{input.thread_id}.ended")


async def flood(input):
    """Never ends and never awaits."""
    sent = 0
    try:
        while True:
            yield {"type": "CUSTOM", "name": "filler", "value": "x" * 10_000}
            sent += 10_000
    finally:
        note(f"{input.thread_id}.ended", sent)


def call_the_named_tool(request):
    last = request.messages[-1]
    if last["role"] == "user":
        return ToolCall("pay" if last["content"] == "pay" else "block")
    return f"Result: {last['content']}"


desk = Agent("desk", model=ScriptedModel(call_the_named_tool))


@desk.tool(approval=True)
async def pay(ctx: Context) -> str:
    """Waits while the file hold exists."""
    note("pay.began")
    while Path("hold").exists():
        await asyncio.sleep(0.01)
    note("pay.ended")
    return f"paid for {ctx.caller.id} with {ctx.deps}"


@desk.tool
def block() -> str:
    """Blocks its thread until the file unblock exists."""
    while not Path("unblock").exists():
        time.sleep(0.01)
    return "unblocked"


parrot = Agent("parrot", model=ScriptedModel(lambda request: json.dumps(request.messages[-1]["content"])))

everything = [echo, pid, gated, flood, desk, parrot]
