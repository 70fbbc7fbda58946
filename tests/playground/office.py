"""A durable server's agent, with rules that tell people apart. What its tools really did is in the file `paid`."""

import asyncio
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field, field_validator

from agui import Agent, Approval, Context
from agui.models import ScriptedModel, ToolCall


def script(request):
    """Calls what the message lists, as in `pay {"amount": 1}; wire {"amount": 2}`, and repeats the last result."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return f"Done: {last['content']}"
    if isinstance(last["content"], list):
        files = [part for part in last["content"] if part["type"] != "text"]
        return "Got " + ", ".join(f"{part['type']} of {len(part['source']['value'])}" for part in files)
    return [ToolCall(*call.split(" ", 1)) for call in last["content"].split("; ") if "{" in call] or "Hello."


office = Agent("office", model=ScriptedModel(script))
spare = Agent("spare", model=ScriptedModel("Hello."))
AGENTS = [office, spare]


def paid(*what):
    with open("paid", "a") as file:
        print(*what, file=file)
    return " ".join(map(str, what))


def is_manager(caller):
    return caller.id == "manager"


@office.tool(approval=Approval(approver=is_manager, message="Wire {amount}?"))
def wire(amount: int) -> str:
    return paid("wire", amount)


@office.tool(approval=Approval(approver=lambda caller: caller.id == "bob"))
def ship(order: str) -> str:
    return paid("ship", order)


@office.tool(
    approval=Approval(approver=lambda caller: caller.id in ("bob", "manager"), count=2, message="Pay {total}?")
)
def payroll(total: int) -> str:
    return paid("payroll", total)


@office.tool(approval=Approval(approver=is_manager, expires_in=4))
def hurry() -> str:
    return paid("hurry")


@office.tool(approval=Approval(approver=is_manager))
async def transfer(ctx: Context) -> str:
    return await slow(ctx)


@office.tool(approval=True)
async def slow(ctx: Context) -> str:
    await ctx.progress("At the bank")
    paid("began")
    while "release" not in Path("paid").read_text():
        await asyncio.sleep(0.05)
    return paid("ended")


@office.tool(approval=True)
def pay(amount: int = 500, note: str = "urgent", due: date | None = None) -> str:
    return paid("pay", amount, repr(note), due)


@office.tool(approval=Approval(remember="thread"))
def tip(amount: int) -> str:
    return paid("tip", amount)


@office.tool(approval=Approval(editable=["amount"]))
def refund(account: str, amount: Decimal) -> str:
    return paid("refund", account, amount)


@office.tool(approval=True)
def book(at: datetime, alarm: time | None = None) -> str:
    return paid("book", at.isoformat(), alarm)


class Line(BaseModel):
    sku: str = Field(min_length=2)
    count: int = Field(1, ge=1)


@office.tool(approval=True)
def order(lines: list[Line]) -> str:
    return paid("order", *(f"{line.count}x{line.sku}" for line in lines))


class Claim(BaseModel):
    name: str
    days: int = Field(le=30)
    notes: list[str] = [f"note {number}" for number in range(12)]
    code: str = Field(pattern="^C-")

    @field_validator("name")
    @classmethod
    def _is_known(cls, name):
        if name == "nobody":
            raise ValueError("is not on the payroll")
        return name


@office.tool
async def claim(ctx: Context) -> str:
    answer = await ctx.ask(Claim, "Which claim?")
    return paid("claim", answer.name, answer.days, answer.code)
