"""The demo's agents and tools."""

import asyncio
import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agui import Agent, Approval, Context, ToolError
from agui.models import Model, ScriptedModel
from agui_server.demo import script
from agui_server.demo.orders import ORDERS, Order

VOUCHER_SECONDS = 300
SECONDS_PER_RECORD = 0.3

INSTRUCTIONS = f"""You run a shop's support desk. The orders are {", ".join(ORDERS)}; amounts are in dollars.
Look an order up before you refund it, and refund its total unless told otherwise. Call tools without asking first: a
person approves the ones that matter. If a call is denied or cancelled, say so and do not repeat it.
To investigate an order, review it, ask the courier, and offer a voucher if it is delayed."""

Dollars = Annotated[int, Field(gt=0, description="Whole dollars")]


class Delivery(BaseModel):
    address: str = Field(min_length=1, description="Street and town")
    slot: Literal["morning", "afternoon", "evening"] = Field(description="When someone is in")
    leave_at_door: bool = Field(default=False, description="Leave the parcel if nobody answers")


def make_demo(model: Model | None = None) -> Agent:
    """The support desk, on scripted models unless it is given a real one."""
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
        description="A support desk" + (f" on {model.name}." if model else ". Its model is scripted."),
        instructions=INSTRUCTIONS,
        tools=[lookup_order, change_delivery, review_order],
        examples=script.EXAMPLES,
    )
    desk.tool(approval=Approval(message="Refund ${amount} for order {order_id}?"))(issue_refund)
    voucher = Approval(message="Send a ${amount} voucher for order {order_id}?", expires_in=VOUCHER_SECONDS)
    desk.tool(approval=voucher)(send_voucher)
    desk.subagent(courier)
    return desk


def _find(order_id: str) -> Order:
    if order_id.upper() not in ORDERS:
        raise ToolError(f"there is no such order; the orders are {', '.join(ORDERS)}.")
    return ORDERS[order_id.upper()]


async def lookup_order(order_id: str) -> dict[str, Any]:
    """Find an order's item, total and status."""
    order = _find(order_id)
    return {"order_id": order_id, "item": order.item, "total": order.total, "status": order.status}


async def issue_refund(order_id: str, amount: Dollars) -> dict[str, Any]:
    """Pay money back for an order."""
    _find(order_id)
    # A new receipt for each execution, so that a replayed approval can be seen to have run once.
    return {"order_id": order_id, "amount": amount, "status": "refunded", "receipt": f"R-{secrets.token_hex(3)}"}


async def send_voucher(order_id: str, amount: Dollars) -> dict[str, Any]:
    """Send the customer a voucher, as an apology."""
    _find(order_id)
    return {"order_id": order_id, "amount": amount, "voucher": f"V-{secrets.token_hex(3)}"}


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
