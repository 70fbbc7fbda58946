"""An agent that does what its user's message spells out, and writes what really ran to a file."""

import asyncio
import itertools
import json
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from agui import Agent, Approval, Context, Limits
from agui.models import ModelError, Reasoning, Reply, ScriptedModel, ToolCall


def script(request):
    """A message is JSON: a list of calls, each a name and its arguments' text. Anything else is echoed."""
    last = request.messages[-1]
    note("heard", request.messages)
    if last["role"] == "tool":
        results = itertools.takewhile(lambda message: message["role"] == "tool", reversed(request.messages))
        return " | ".join(reversed([str(message["content"]) for message in results]))
    text = last["content"] if isinstance(last["content"], str) else "a file"
    if text == "fail":
        return ModelError("The model is down.")
    if not text.startswith("["):
        return Reply(f"You said: {text}", reasoning="Thinking.")
    return [ToolCall(name, arguments) for name, arguments in json.loads(text)]


class Signing(ScriptedModel):
    async def stream(self, request):
        async for deltas in super().stream(request):
            yield [Reasoning(delta.text, "signed") if isinstance(delta, Reasoning) else delta for delta in deltas]


def note(kind, value):
    with Path(kind).open("a") as file:
        print(json.dumps(value), file=file)


class Seat(BaseModel):
    row: int


class Place(BaseModel):
    city: str


def build(name, **options):
    agent = Agent(name, model=Signing(script), **options)

    @agent.tool(approval=True)
    async def refund(amount: Decimal, account: int = 0) -> str:
        note("ran", ["refund", str(amount), account])
        return f"refunded {amount}"

    @agent.tool(approval=Approval(approver=lambda caller: caller.id == "meg"))
    async def wire(amount: int) -> str:
        note("ran", ["wire", amount])
        return f"wired {amount}"

    @agent.tool
    async def count(ctx: Context) -> dict:
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        await ctx.progress("Counting")
        return {"n": ctx.state["n"]}

    @agent.tool
    async def book(ctx: Context) -> str:
        seat = await ctx.ask(Seat, "Which row?")
        meal = await ctx.ask(str, "Which meal?")
        note("ran", ["book", seat.row, meal])
        return f"row {seat.row}, {meal}"

    @agent.tool(approval=True)
    async def slow(name: str) -> str:
        note("ran", ["slow"])
        while not Path(name).exists():
            await asyncio.sleep(0.01)
        return "finished"

    @agent.frontend_tool(approval=True)
    def locate() -> Place: ...

    @agent.frontend_tool(predict_state={"draft": "text"})
    def write(text: str) -> str: ...

    return agent


desk, limited = build("desk"), build("limited", limits=Limits(tool_calls=1))
desk.subagent(build("billing"))


async def foreign(request):
    """What another framework may send, and our own agent does not."""
    plan = {"messageId": "plan", "activityType": "plan"}
    yield {"type": "ACTIVITY_SNAPSHOT", **plan, "content": {"done": 1}}
    yield {"type": "ACTIVITY_DELTA", **plan, "patch": [{"op": "replace", "path": "/done", "value": 2}]}
    yield {"type": "ACTIVITY_SNAPSHOT", **plan, "content": {"done": 0}, "replace": False}
    yield {"type": "REASONING_MESSAGE_START", "messageId": "thought", "role": "reasoning"}
    yield {"type": "REASONING_ENCRYPTED_VALUE", "subtype": "message", "entityId": "thought", "encryptedValue": "signed"}
    yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": "thought", "delta": "Thinking."}
    yield {"type": "REASONING_MESSAGE_END", "messageId": "thought"}
    yield {"type": "TOOL_CALL_CHUNK", "toolCallId": "call", "toolCallName": "look", "delta": "{}"}
    yield {"type": "TOOL_CALL_RESULT", "toolCallId": "call", "messageId": "theirs", "content": "seen"}
    yield "Done."


AGENTS = [desk, limited, foreign]
