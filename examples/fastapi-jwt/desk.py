"""An agent whose tool knows who is logged in."""

import re

from accounts import User

from agui import Agent, Approval, Context, ToolError
from agui.models import ModelRequest, ScriptedModel, ToolCall


def script(request: ModelRequest) -> str | ToolCall:
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    order = re.search(r"\b[A-Z][0-9]+\b", str(last["content"]))
    return ToolCall("refund", {"order_id": order[0]}) if order else 'Try "Refund order A1".'


# For a real model: model=OpenAIResponses(NAME), from agui.models
agent = Agent("desk", model=ScriptedModel(script), instructions="You refund orders.", examples=["Refund order A1"])


@agent.tool(approval=Approval(message="Refund order {order_id}?"))
def refund(ctx: Context[User], order_id: str) -> str:
    """Refund one of the user's orders in full."""
    user = ctx.deps  # from the token, never from the model
    if order_id not in user.orders:
        raise ToolError(f"{user.name} has no order {order_id}.")
    return f"Refunded ${user.orders[order_id]} to {user.name}."
