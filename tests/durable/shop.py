"""Agents for the durable tests. They talk to the test through files in the working folder."""

import asyncio
import os
from pathlib import Path

from agui import Agent, Approval, Context
from agui.models import ScriptedModel, ToolCall
from tests.server.agents import chunk, note, released

PEOPLE = {name: f"key-of-{name}" for name in ("ann", "bob", "manager")}


def notes(name, folder="."):
    path = Path(folder, name)
    return path.read_text().splitlines() if path.exists() else []


async def obey(request):
    """A message such as "pay A, refund B" calls those tools. A result that ends in "then pay C" leads to that call."""
    note("model")
    last = request.messages[-1]
    text = last["content"] if isinstance(last["content"], str) else "pictures"
    orders = text if last["role"] == "user" else text.partition("then ")[2]
    words = [order.split(" ", 1) for order in orders.split(", ")]
    if calls := [ToolCall(name, {"order": rest[0]}) for name, *rest in words if name in TOOLS and rest]:
        return calls
    if last["role"] == "user":
        return f"Heard {sum(message['role'] == 'user' for message in request.messages)}: {text}"
    return f"Result: {text}"


shop = Agent("shop", model=ScriptedModel(obey))
TOOLS = ("pay", "refund", "audit", "hurry", "seat", "report", "slow", "count")


async def carry_out(ctx, verb, order):
    note("ran", order)
    while Path(f"hold-{order}").exists():
        await asyncio.sleep(0.01)
    return f"{verb} for {ctx.caller.id} with {ctx.deps}, allowed by {ctx.approval.by}: {order}"


@shop.tool(approval=True)
async def pay(ctx: Context, order: str) -> str:
    return await carry_out(ctx, "paid", order)


@shop.tool(approval=Approval(approver=lambda caller: caller.id == "manager"))
async def refund(ctx: Context, order: str) -> str:
    return await carry_out(ctx, "refunded", order)


@shop.tool(approval=Approval(approver=lambda caller: caller.id == "bob"))
async def audit(ctx: Context, order: str) -> str:
    return await carry_out(ctx, "audited", order)


@shop.tool(approval=Approval(expires_in=0.2))
async def hurry(ctx: Context, order: str) -> str:
    return await carry_out(ctx, "hurried", order)


@shop.tool
async def seat(ctx: Context, order: str) -> str:
    return f"seat {await ctx.ask(int, 'Which seat?')}"


@shop.tool
async def report(ctx: Context, order: str) -> str:
    await ctx.finish_reply("It is under way.")
    await released("report.go")
    return f"reported, {order}"


@shop.tool
async def slow(order: str) -> str:
    note("waiting", order)
    await released(f"{order}.go")
    return f"waited for {order}"


@shop.tool
async def count(ctx: Context, order: str) -> str:
    ctx.state["last"] = order
    return "counted"


async def teller(input):
    """Says three words, waits for the file THREAD.go, and says three more."""
    note(f"{input.thread_id}.runs", os.getpid())
    for word in ("one ", "two ", "three "):
        yield chunk(word)
    await released(f"{input.thread_id}.go")
    for word in ("four ", "five\n\nid: 1\n ", "six"):
        yield chunk(word)


async def bulk(input):
    for _ in range(int(input.messages[-1].content)):
        yield {"type": "CUSTOM", "name": "filler", "value": "x" * 100_000}


TOLD = "one two three four five\n\nid: 1\n six"
everything = [shop, teller, bulk]
