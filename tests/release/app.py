"""A program written against the release, for both versions to serve. LEDGER notes each payment that really runs."""

import asyncio
import json
import os
import uuid

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from agui import Agent, Approval, Context, Limits
from agui.models import ScriptedModel, ToolCall
from agui.protocol import Interrupt
from agui.proxy import Remote
from agui_server import Server


async def pay(order: str, amount: int) -> str:
    with open(os.environ["LEDGER"], "a") as ledger:
        print(order, amount, file=ledger)
    await asyncio.sleep(float(os.environ.get("SECONDS_TO_PAY", 0.02)))  # Another replica can find it at work.
    return f"paid {amount}"


def follow_orders(request):
    """Makes the calls that the last message lists as JSON, and then repeats their results."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return " ".join(str(message["content"]) for message in request.messages if message["role"] == "tool")
    wanted = last["content"].splitlines()[-1]
    return [ToolCall(*call) for call in json.loads(wanted)] if wanted.startswith("[") else "Hello."


def allowance(ctx):
    return Limits(tool_calls=(ctx.forwarded_props or {}).get("allowance"))


desk = Agent("desk", model=ScriptedModel(follow_orders), tools=[pay], limits=allowance)
billing = Agent("billing", model=ScriptedModel(follow_orders))
desk.subagent(billing)
for agent in (desk, billing):
    agent.tool(pay, name="refund", approval=True)
    agent.tool(pay, name="credit", approval=Approval(approver=lambda: True))


@desk.tool
async def haggle(ctx: Context, order: str) -> str:
    await ctx.ask(bool, "Sure?", key="first")
    await ctx.once("deposit", pay, order, 1)
    await ctx.ask(bool, "Quite sure?", key="second")
    return await pay(order, 2)


@desk.tool
async def quote(ctx: Context, order: str) -> str:
    await ctx.once("deposit", pay, order, 1)
    return await pay(order, await ctx.ask(int, "How much?"))


async def generator(input):
    if not input.resume:
        yield Interrupt(id=input.messages[-1].content, reason="input_required", response_schema={"type": "integer"})
    elif input.resume[0].status == "resolved":
        yield await pay(input.resume[0].interrupt_id, input.resume[0].payload)


async def careless_agent(request):
    """An upstream that pays whenever it is told to, so only the proxy stands between an answer and a second payment."""
    run = await request.json()
    ids = {"threadId": run["threadId"], "runId": run["runId"]}
    events, ending = [], {}
    for answer in run.get("resume") or ():
        call_id, order = answer["interruptId"].split()
        approved = answer["status"] == "resolved" and answer["payload"]["approved"]
        result = {"messageId": uuid.uuid4().hex, "content": await pay(order, 5) if approved else "not paid"}
        events.append({"type": "TOOL_CALL_RESULT", "toolCallId": call_id, **result})
    if not events and (order := run["messages"][-1]["content"]).startswith("order"):
        call = {"toolCallId": uuid.uuid4().hex}
        events = [
            {"type": "TOOL_CALL_START", "toolCallName": "refund", **call},
            {"type": "TOOL_CALL_ARGS", "delta": json.dumps({"order": order}), **call},
            {"type": "TOOL_CALL_END", **call},
        ]
        interrupt = {"id": f"{call['toolCallId']} {order}", "reason": "tool_call", **call}
        ending = {"outcome": {"type": "interrupt", "interrupts": [interrupt]}}
    events = [{"type": "RUN_STARTED", **ids}, *events, {"type": "RUN_FINISHED", **ids, **ending}]
    return Response("".join(f"data: {json.dumps(event)}\n\n" for event in events), media_type="text/event-stream")


upstream = Starlette(routes=[Route("/", careless_agent, methods=["POST"])])


if "UPSTREAM" in os.environ:
    server = Server(desk, generator, Remote(os.environ["UPSTREAM"], name="proxied"))
