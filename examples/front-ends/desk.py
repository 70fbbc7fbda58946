"""The one agent behind all four pages, with sign-in. Run it with `uvicorn desk:app`."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncGenerator
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from agui import Agent, Approval, Caller, Context
from agui.models import Model, ModelRequest, ScriptedModel, ToolCall
from agui.models.base import Delta
from agui_server import Server

# Your accounts and sessions go here. These have no passwords, and are forgotten at a restart.
ROLES = {"customer": [], "manager": ["manager"]}
sessions: dict[str, str] = {}
payments: list[dict[str, object]] = []


def script(request: ModelRequest) -> str | ToolCall:
    last = request.messages[-1]
    text = last["content"] if isinstance(last["content"], str) else json.dumps(last["content"])
    if last["role"] == "tool":
        return f"Result: {text}"
    if asked := re.search(r"(refund|credit) \$?(\d+)", text.lower()):
        return ToolCall(asked[1], {"amount": int(asked[2])})
    if "deliver" in text.lower():
        return ToolCall("book_delivery")
    if "story" in text.lower():
        return "The parcel went on and on. " * 500 + "The end."
    return "Try: Refund 20, Credit 500, Book a delivery, or Tell a story."


class SlowModel(Model):
    """Stands in for a real model, a word at a time, so that there is something to stop."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[list[Delta], None]:
        async for deltas in ScriptedModel(script).stream(request):
            for delta in deltas:
                await asyncio.sleep(0.03)
                yield [delta]


desk = Agent("desk", model=SlowModel())
Dollars = Annotated[int, Field(gt=0)]


@desk.tool(approval=Approval(message="Refund ${amount}?"))
def refund(ctx: Context, amount: Dollars) -> str:
    """Pay money back."""
    payments.append({"to": ctx.caller.id, "amount": amount})
    return f"Refunded ${amount}."


@desk.tool(approval=Approval(message="Credit ${amount}?", approver=lambda caller: "manager" in caller.roles))
def credit(ctx: Context, amount: Dollars) -> str:
    """Give store credit, which a manager must approve."""
    payments.append({"to": ctx.caller.id, "amount": amount})
    return f"Credited ${amount}."


class Delivery(BaseModel):
    address: str = Field(min_length=1)
    slot: Literal["morning", "evening"]


@desk.tool
async def book_delivery(ctx: Context) -> str:
    """Ask where and when to deliver."""
    delivery = await ctx.ask(Delivery, "Where and when?", key="delivery")
    return f"Booked {delivery.address}, {delivery.slot}."


def authenticate(request: Request) -> Caller | None:
    name = sessions.get(request.headers.get("authorization", "").removeprefix("Bearer "))
    return Caller(name, roles=ROLES[name]) if name else None


async def sign_in(request: Request) -> Response:
    if request.path_params["name"] not in ROLES:
        return Response(status_code=401)
    token = secrets.token_urlsafe()
    sessions[token] = request.path_params["name"]
    return JSONResponse({"token": token})


async def list_payments(request: Request) -> Response:
    caller = authenticate(request)
    return JSONResponse([item for item in payments if item["to"] == caller.id]) if caller else Response(status_code=401)


server = Server(desk, authenticate=authenticate, durable=True)
app = Starlette(
    routes=[
        Route("/api/sign-in/{name}", sign_in, methods=["POST"]),
        Route("/api/payments", list_payments),
        Mount("/", server),
    ]
)
