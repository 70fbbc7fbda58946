"""Agents for what the demo does not show."""

import asyncio
import json
from collections import Counter
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agui import Agent, Approval, Context, Limits
from agui.models import Reply, ScriptedModel, ToolCall, Usage
from agui_server.demo import make_demo


def obey(request):
    """Calls the tool that the message names, as in `pay {"amount": 1}`, and then repeats its result."""
    last = request.messages[-1]
    usage = Usage(input_tokens=1200, output_tokens=34)
    if last["role"] == "tool":
        return Reply(f"```\n{last['content']}\n```", usage=usage)
    name, _, arguments = last["content"].partition(" ")
    if name == "fail":
        raise RuntimeError("the model is down")
    if name == "hello":
        return "Hello."
    return Reply(calls=[ToolCall(name, arguments or "{}")], usage=usage)


class Size(StrEnum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    town: str = Field(min_length=2)


class Parcel(BaseModel):
    size: Size
    to: Address
    bill_to: Address | None = None
    weight: float | None
    note: str | None = None
    extras: list[Literal["gift", "fragile"]] = []
    labels: dict[str, int] = {}


class Tree(BaseModel):
    name: str
    left: "Tree | None" = None


class Ticket(BaseModel):
    ticket: str = Field(pattern="^T-")


class Refusal(BaseModel):
    ground: Literal["fraud", "policy"]


ANSWERS = {
    "text": str,
    "number": Annotated[float, Field(le=10)],
    "boolean": bool,
    "choice": Literal["tea", "coffee"],
    "month": Literal[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12],
    "choices": list[Literal["ham", "egg", "jam"]],
    "rows": list[list[int]],
    "parcel": Parcel,
    "tree": Tree,
}

tools = Agent("tools", model=ScriptedModel(obey))
executions = Counter()
released = asyncio.Event()


@tools.tool
async def ask(ctx: Context, kind: str) -> dict[str, Any]:
    return {"got": await ctx.ask(ANSWERS[kind], f"Which {kind}?")}


@tools.tool(approval=Approval(approve_payload=Ticket, deny_payload=Refusal, editable=False))
async def deploy(ctx: Context, service: str) -> str:
    return f"Deployed {service} under {ctx.approval.payload.ticket}"


@tools.tool(approval=Approval(editable=False))
async def bonus(to: str, amount: int = 5000) -> str:
    return f"Paid {amount} to {to}"


@tools.tool(approval=Approval(approve_payload=Ticket, deny_payload=Ticket))
async def restart() -> str:
    return "restarted"


@tools.tool(approval=Approval(message="Store {text}?"))
async def store(text: str, number: int = 0, flag: bool = False) -> dict[str, Any]:
    executions[text] += 1
    return {"text": text, "number": number, "executions": executions[text]}


@tools.tool(approval=Approval(expires_in=0.001))
async def hurry() -> str:
    return "in time"


@tools.tool(approval=True)
async def slow(ctx: Context) -> str:
    await ctx.progress("Waiting for release", done=1, total=4)
    await released.wait()
    released.clear()
    return "slow work done"


@tools.tool
async def release() -> str:
    released.set()
    return "released"


@tools.tool
async def hang(ctx: Context) -> str:
    await ctx.progress("Hanging", done=2, total=5)
    try:
        await asyncio.Event().wait()
    finally:
        executions["hang ended"] += 1


@tools.tool
async def count(name: str) -> str:
    return f"count is {executions[name]}"


boss = Agent("boss", model=ScriptedModel(obey))
boss.subagent(tools)

limited = Agent("limited", model=ScriptedModel(obey), tools=[count], limits=Limits(model_calls=1))


async def echo(input):
    """Says the message back, in small pieces."""
    text = input.messages[-1].content
    for start in range(0, len(text), 7):
        yield text[start : start + 7]


async def replay(input):
    """Sends the events that the message lists."""
    for event in json.loads(input.messages[-1].content):
        yield event


async def flood(input):
    """Many paragraphs, and then many events that cannot share a row of the timeline."""
    for number in range(1, 1001):
        for word in f"Paragraph {number} has **some** words in it, and `code` too.\n\n".split(" "):
            yield f"{word} "
    for number in range(1000):
        yield {"type": "CUSTOM", "name": "tick", "value": number}


AGENTS = [make_demo(), tools, boss, limited, echo, replay, flood]
