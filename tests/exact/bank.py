"""An agent whose model makes the call that the user spells out, as a tool's name and the text of its arguments."""

from decimal import Decimal

from pydantic import BaseModel

from agui import Agent, Approval, Context
from agui.models import ScriptedModel, ToolCall


def obey(request):
    last = request.messages[-1]
    if last["role"] != "user":
        return f"Result: {last['content']}"
    name, _, arguments = last["content"].partition(" ")
    return ToolCall(name, arguments) if arguments else "Welcome."


bank = Agent("bank", model=ScriptedModel(obey))


class Slot(BaseModel):
    day: str


@bank.tool(approval=Approval(message="Pay {amount} to {account}?"))
def pay(account: int, amount: Decimal) -> str:
    return f"paid {amount} to {account}"


@bank.tool(approval=Approval(editable=["amount"]))
def pay_fixed(account: int, amount: Decimal) -> str:
    return pay(account, amount)


@bank.tool(approval=True)
def pay_all(accounts: list[int]) -> str:
    return f"paid {accounts}"


@bank.tool(approval=Approval(approve_payload=Decimal))
async def haggle(ctx: Context, amount: Decimal) -> str:
    first, second = await ctx.ask(Decimal, "Offer?"), await ctx.ask(Decimal, "Again?")
    return f"{amount} {ctx.approval.payload} {first} {second}"


@bank.tool(approval=Approval(message="Book {slot} for {fee:.2f}?", approve_payload=Slot | None))
def book(ctx: Context, slot: Slot, fee: Decimal = Decimal(5)) -> str:
    return f"booked {slot.day} with {ctx.approval.payload}"
