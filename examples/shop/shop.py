"""A shop's refunds: one manager for a small one, two for a large one, and never whoever asked."""

import re

from agui import Agent, Approval, Caller, Context
from agui.models import ModelRequest, ScriptedModel, ToolCall


def script(request: ModelRequest) -> str | ToolCall:
    last = request.messages[-1]
    if last["role"] == "tool":
        return str(last["content"])
    if asked := re.search(r"(\d+) for (\w+)", str(last["content"])):
        return ToolCall("refund", {"amount": int(asked[1]), "order": asked[2]})
    return 'Try "Refund 1500 for A1".'


def another_manager(caller: Caller, requester: Caller) -> bool:
    return "manager" in caller.roles and caller.id != requester.id


agent = Agent("shop", model=ScriptedModel(script), examples=["Refund 40 for A1", "Refund 1500 for B2"])


@agent.tool(
    approval=Approval(
        message="Refund {amount} for order {order}?",
        approver=another_manager,
        count=lambda amount: 2 if amount > 1000 else 1,
    )
)
def refund(ctx: Context, order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} for {order}, as {ctx.caller.id} asked."
