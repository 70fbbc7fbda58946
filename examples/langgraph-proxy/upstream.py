"""An ordinary LangGraph agent, served by LangGraph's own AG-UI adapter. Nothing here imports agui."""

import os
import secrets

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from scripted_model import ScriptedChat


def issue_refund(order_id: str, amount: int) -> str:
    """Pay money back for an order."""
    return f"Refunded ${amount} for order {order_id}. The receipt is R-{secrets.token_hex(3)}."


approval = {
    "allowed_decisions": ["approve", "edit", "reject"],
    "description": lambda call, state, runtime: "Refund ${amount} for order {order_id}?".format_map(call["args"]),
}

graph = create_agent(
    os.environ.get("MODEL") or ScriptedChat(),
    [issue_refund],
    system_prompt="You refund orders.",
    # In this mode an interrupt carries the tool's schema, so the proxy can refuse a bad edit before the graph sees it.
    middleware=[HumanInTheLoopMiddleware({"issue_refund": approval}, interrupt_mode="per_call")],
    checkpointer=InMemorySaver(),
)

app = FastAPI()
add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="desk", graph=graph), "/")
