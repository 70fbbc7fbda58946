"""The demo's agents and tools."""

import asyncio
import secrets
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agui import Agent, Approval, Caller, Context, ToolError
from agui.models import Model, ScriptedModel
from agui_server.demo import script
from agui_server.demo.orders import ORDERS, Order

CLERK_LIMIT = 100
VOUCHER_SECONDS = 300
SECONDS_PER_RECORD = 0.3

INSTRUCTIONS = f"""You run a shop's support desk. The orders are {", ".join(ORDERS)}; amounts are in dollars.
Look an order up before you refund it, and refund its total unless told otherwise. Call tools without asking first: a
person approves the ones that matter. If a call is denied or cancelled, say so and do not repeat it.
To investigate an order, review it, ask the courier, and offer a voucher if it is delayed."""

Dollars = Annotated[Decimal, Field(gt=0, lt=10**12, decimal_places=2, description="In dollars")]

_REFUND = Approval(message="Refund ${amount} for order {order_id}?")
_VOUCHER = Approval(message="Send a ${amount} voucher for order {order_id}?", expires_in=VOUCHER_SECONDS)


class Delivery(BaseModel):
    address: str = Field(min_length=1, description="Street and town")
    slot: Literal["morning", "afternoon", "evening"] = Field(description="When someone is in")
    leave_at_door: bool = Field(default=False, description="Leave the parcel if nobody answers")


def make_demo(model: Model | None = None) -> Agent:
    """The support desk, on scripted models unless it is given a real one."""
    return _desk(model, _REFUND, _VOUCHER, "", script.EXAMPLES)


def make_staffed_demo(model: Model | None = None) -> Agent:
    """The same desk for a clerk and a manager. It needs durable mode."""
    story = f" A clerk may refund up to ${CLERK_LIMIT}. For more, ask as the clerk, then answer in the manager's inbox."
    examples = (script.EXAMPLES[0], "Refund order B2 for $250", *script.EXAMPLES[1:])
    return _desk(model, replace(_REFUND, approver=_may_refund), replace(_VOUCHER, remember="thread"), story, examples)


def _may_refund(caller: Caller, requester: Caller, amount: Decimal) -> bool:
    return "manager" in caller.roles or (caller.id == requester.id and amount <= CLERK_LIMIT)


def _desk(model: Model | None, refund: Approval, voucher: Approval, story: str, examples: tuple[str, ...]) -> Agent:
    courier = Agent(
        "courier",
        model or ScriptedModel(script.courier_reply),
        description="Asks the courier where an order's parcel is.",
        instructions="You work for the courier. Track the parcel and answer in one sentence.",
        tools=[track_parcel],
    )
    desk = Agent(
        "demo",
        model or ScriptedModel(script.desk_reply),
        description="A support desk" + (f" on {model.name}." if model else ". Its model is scripted.") + story,
        instructions=INSTRUCTIONS,
        tools=[lookup_order, change_delivery, review_order],
        examples=examples,
    )
    desk.tool(approval=refund)(issue_refund)
    desk.tool(approval=voucher)(send_voucher)
    desk.subagent(courier)
    return desk


def _find(order_id: str) -> Order:
    if order_id.upper() not in ORDERS:
        raise ToolError(f"there is no such order; the orders are {', '.join(ORDERS)}.")
    return ORDERS[order_id.upper()]


def _number(amount: Decimal) -> float:
    """A result's amount is a JSON number. A double holds every digit that `Dollars` allows."""
    return float(amount) if amount % 1 else int(amount)


async def lookup_order(order_id: str) -> dict[str, Any]:
    """Find an order's item, total and status."""
    order = _find(order_id)
    return {"order_id": order_id, "item": order.item, "total": order.total, "status": order.status}


async def issue_refund(order_id: str, amount: Dollars) -> dict[str, Any]:
    """Pay money back for an order."""
    _find(order_id)
    # A new receipt for each execution, so that a replayed approval can be seen to have run once.
    receipt = f"R-{secrets.token_hex(3)}"
    return {"order_id": order_id, "amount": _number(amount), "status": "refunded", "receipt": receipt}


async def send_voucher(order_id: str, amount: Dollars) -> dict[str, Any]:
    """Send the customer a voucher, as an apology."""
    _find(order_id)
    return {"order_id": order_id, "amount": _number(amount), "voucher": f"V-{secrets.token_hex(3)}"}


async def change_delivery(ctx: Context, order_id: str) -> dict[str, Any]:
    """Ask the customer where and when to deliver an order, and book that."""
    _find(order_id)
    delivery = await ctx.ask(Delivery, f"Where and when should order {order_id} arrive?", key="delivery")
    return {"order_id": order_id, **delivery.model_dump()}


async def review_order(ctx: Context, order_id: str) -> dict[str, Any]:
    """Go through an order's records, and open a case for it."""
    order = _find(order_id)
    records: list[str] = []
    ctx.state["case"] = {"order_id": order_id, "records": records}
    for record in order.history:
        records.append(record)
        await ctx.progress(f"Reading: {record}", done=len(records), total=len(order.history))
        await asyncio.sleep(SECONDS_PER_RECORD)
    return {"order_id": order_id, "status": order.status, "records": records}


async def track_parcel(order_id: str) -> str:
    """The last scan of an order's parcel."""
    return _find(order_id).history[-1]
