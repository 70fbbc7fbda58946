"""ag-ui-langgraph at its cheapest: checkpoints in memory, and no RAW events."""

from typing import Any

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from benchmarks.apps.openai_client import http


@tool
async def deploy(ticket: str) -> str:
    """Deploy a ticket."""
    interrupt({"question": "Deploy?"})
    return f"deployed {ticket}"


model = ChatOpenAI(model="gpt-4o", http_async_client=http, max_retries=0).bind_tools([deploy])


async def call_model(state: MessagesState) -> dict[str, Any]:
    return {"messages": [await model.ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node("model", call_model).add_node("tools", ToolNode([deploy]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
agent = LangGraphAgent(
    name="bench", graph=graph.compile(checkpointer=InMemorySaver()), emit_interrupt_outcome=True, emit_raw_events=False
)
app = FastAPI()
add_langgraph_fastapi_endpoint(app, agent, "/agent")
