"""The agent that the real clients talk to. It keeps a ledger of what really ran and of what its models were sent.

A user message that is a JSON list of steps (see `stage.script`) makes the model take those steps.
"""

import asyncio
import json
import os
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from agui import Agent, Approval, ClientSchemas, Context, Limits, Question
from agui.models import Reply, ScriptedModel, ToolCall
from agui.models.base import ModelError
from tests.clients import page

if hours := os.environ.get("DESK_HOURS_AHEAD"):
    _true_time = time.time
    time.time = lambda: _true_time() + 3600 * float(hours)


def record(kind, **entry):
    with open("ledger.jsonl", "a") as ledger:
        ledger.write(json.dumps({"kind": kind, **entry}) + "\n")


def effect(*what):
    record("effect", what=what)


def root_model(request):
    record("model", agent="root", messages=request.messages)
    if Path("model-down").exists():
        raise ModelError("The model is down")
    asked = max(index for index, message in enumerate(request.messages) if message["role"] == "user")
    said = request.messages[asked]["content"]
    if not said.startswith("["):
        return f"You said: {said}"
    answered = sum(message["role"] == "tool" for message in request.messages[asked:])
    for step in json.loads(said):
        if answered == 0:
            return Reply(step["text"], [ToolCall(*call) for call in step["calls"]], step["reasoning"])
        answered -= len(step["calls"])
    return "Done."


class Draft(BaseModel):
    title: str


class Verdict(BaseModel):
    ok: bool


REVIEW = Question(
    "review",
    request=Draft,
    answer=Verdict,
    description="Ask for a review.",
    client_schemas=ClientSchemas(request=page.DRAFT, answer=page.VERDICT),
)


class Cart(BaseModel):
    items: list[str] = []


desk = Agent("desk", model=ScriptedModel(root_model), state=Cart, questions=[REVIEW])


@desk.tool
def lookup(order: str) -> str:
    effect("lookup", order)
    return f"{order} was delivered"


if "DESK_NEW_DEPLOY" in os.environ:

    @desk.tool(approval=True)
    def refund(order: str, amount: int, currency: str = "EUR") -> str:
        effect("refund", order, amount, currency)
        return "refunded by the new code"

else:

    @desk.tool(approval=Approval(message="Refund it?"))
    def refund(order: str, amount: int) -> str:
        if amount > 1000:
            raise RuntimeError("the bank's secret reason")
        effect("refund", order, amount)
        return f"refunded {amount} for {order}"


@desk.tool(approval=Approval(expires_in=0.001))
def flash_sale() -> str:
    effect("flash_sale")
    return "sold"


@desk.tool(approval=Approval(approver=lambda caller: caller.id == "the manager"))
def write_off() -> str:
    effect("write_off")
    return "written off"


@desk.tool(approval=True)
async def transfer() -> str:
    effect("transfer started")
    while not Path("bank-answered").exists():
        await asyncio.sleep(0.01)
    Path("bank-answered").unlink()
    effect("transfer finished")
    return "transferred"


@desk.tool
async def wait() -> None:
    await asyncio.Event().wait()


class Note(BaseModel):
    note: str


class Objection(BaseModel):
    why: str


@desk.tool(
    approval=Approval(approve_payload=Note, deny_payload=Objection),
    client_schemas=ClientSchemas(approve=page.as_zod_exports(page.NOTE), deny=page.as_zod_exports(page.OBJECTION)),
)
def close_account(ctx: Context, account: str) -> str:
    effect("close_account", account, ctx.approval.payload.note)
    return f"closed {account}"


class Place(BaseModel):
    city: str


@desk.frontend_tool(approval=True, client_schemas=ClientSchemas(output=page.as_zod_exports(page.PLACE)))
def locate(precision: str) -> Place:
    """Where the user is."""


@desk.frontend_tool(approval=True)
def read_sign() -> Place:
    """Has an output schema that the page does not know."""


class Seat(BaseModel):
    row: int
    side: Literal["window", "aisle"]


def quote(flight):
    effect("quote", flight)
    return 120


@desk.tool
async def book(ctx: Context, flight: str) -> str:
    price = await ctx.once("quote", quote, flight)
    seat = await ctx.ask(Seat, f"Which seat, at {price}?", key="seat")
    meal = await ctx.ask(str, "Which meal?", key="meal")
    effect("book", flight, price, seat.row, meal)
    return f"booked row {seat.row} with {meal}"


@desk.tool(approval=True)
async def cancel_trip(ctx: Context, trip: str) -> str:
    reason = await ctx.ask(str, "Why?", key="why")
    effect("cancel_trip", trip, reason)
    return f"cancelled {trip}"


@desk.tool
def add_item(ctx: Context, item: str) -> str:
    ctx.state.items.append(item)
    return f"added {item}"


@desk.tool(approval=True)
def check_out(ctx: Context) -> str:
    effect("check_out", *ctx.state.items)
    ctx.state.items.append("receipt")
    return "checked out"


def specialist(name, *, approval=True):
    """A subagent that looks something up, pays and files. All that only it may know says `private`."""

    def model(request):
        record("model", agent=name, messages=request.messages)
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        if not results:
            return Reply("private musing", [ToolCall("private_notes")])
        if len(results) == 1:
            return Reply("private plan", [ToolCall("private_payout", {"amount": 7})])
        if len(results) == 2:
            return Reply("private wrap-up", [ToolCall("private_filing")], "private thought")
        return f"{name} paid" if results[1] == "private receipt" else f"{name} did not pay"

    child = Agent(name, model=ScriptedModel(model), description=f"The {name} team.")

    @child.tool
    def private_notes() -> str:
        effect("notes", name)
        return "private notes"

    @child.tool(approval=approval)
    def private_payout(amount: int) -> str:
        effect("payout", name, amount)
        return "private receipt"

    @child.tool
    def private_filing() -> str:
        return "private file"

    return child


desk.subagent(specialist("billing"))
desk.subagent(specialist("claims"))
desk.subagent(specialist("petty_cash", approval=False))


def three_lookups(request):
    record("model", agent="root", messages=request.messages)
    if request.messages[-1].get("content") == "thanks":
        return "You said: thanks"
    done = sum(message["role"] == "tool" for message in request.messages)
    return ToolCall("lookup", {"order": f"A{done + 1}"}) if done < 3 else "Done."


limited = Agent("limited", model=ScriptedModel(three_lookups), limits=Limits(model_calls=2))
limited.tool(lookup)


async def by_hand(input):
    """A plain generator, which pauses at a call for each word of the first message. They name no parent message."""
    ids = {"threadId": input.thread_id, "runId": input.run_id}
    yield {"type": "RUN_STARTED", **ids}
    calls, outcome = input.messages[0].content.split(), {"type": "success"}
    if input.resume:
        effect("by_hand", *(entry.payload["approved"] for entry in input.resume))
        for call in calls:
            yield {"type": "TOOL_CALL_RESULT", "messageId": f"{call}-result", "toolCallId": call, "content": "sent"}
        yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": input.run_id, "delta": "Done."}
    elif input.messages[-1].content == "thanks":
        yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": input.run_id, "delta": "You said: thanks"}
    else:
        for call in calls:
            yield {"type": "TOOL_CALL_CHUNK", "toolCallId": call, "toolCallName": "send", "delta": "{}"}
        pauses = [{"id": call, "reason": "tool_call", "toolCallId": call} for call in calls]
        outcome = {"type": "interrupt", "interrupts": pauses}
    yield {"type": "RUN_FINISHED", **ids, "outcome": outcome}
