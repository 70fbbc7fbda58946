"""LangGraph, through ag-ui-langgraph.

`/` has LangChain's approval middleware and the adapter's defaults, so it pauses with an `on_interrupt` event.
`/outcome` adds the standard outcome, and `/quiet` leaves out raw events, and with them the interrupt's id.
`/per-call` has the middleware's other mode, and `/tool` interrupts in the tool.
`/unstreamed` has a model that does not stream, and `/frontend` a graph that offers the client's tools to its model.
`/subgraph` has the desk inside another graph, `/router` has it after a node that picks a team with a call of its own,
and `/counting` is a graph whose state has reducers, and a key that the client never sees.
"""

import operator
from typing import Annotated

import desk
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

model = ChatOpenAI(model="mock", base_url=desk.MODEL_URL, api_key="mock")


class Count(BaseModel):
    count: int


@tool("issue_refund", description="Refund an order.")
def ask_then_refund(order_id: str, amount: int) -> str:
    answer = interrupt({"reason": "tool_call", "message": f"Refund {amount} on {order_id}?"})
    return desk.issue_refund(order_id, amount) if answer.get("approved") is True else "denied"


@tool(description="Ask the user for a number.")
def ask_user(question: str) -> str:
    if question == "typed":
        return str(interrupt("How many?", response_schema=Count).count)
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    expiry = "2020-01-01T00:00:00Z" if question == "late" else None
    asked = {"reason": "input_required", "message": question, "responseSchema": schema, "expiresAt": expiry}
    return str(interrupt(asked))


class WithTools(MessagesState):
    tools: list


def offering_client_tools():
    async def chat(state: WithTools):
        offered = [{"type": "function", "function": one} for one in state["tools"]]
        return {"messages": [await model.bind_tools(offered).ainvoke(state["messages"])]}

    return StateGraph(WithTools).add_node(chat).add_edge(START, "chat").compile(InMemorySaver())


def build(refund, *middleware, model=model):
    tools = [desk.lookup_order, refund, ask_user]
    return create_agent(model, tools, system_prompt=desk.PROMPT, middleware=middleware, checkpointer=InMemorySaver())


def with_approval(model=model, **options):
    return build(desk.issue_refund, HumanInTheLoopMiddleware({"issue_refund": True}, **options), model=model)


class Route(BaseModel):
    team: str


def around_the_desk(*before):
    graph = StateGraph(MessagesState).add_sequence([*before, ("desk", with_approval().copy({"checkpointer": None}))])
    return graph.add_edge(START, before[0].__name__ if before else "desk").compile(InMemorySaver())


async def route(state: MessagesState):
    await model.with_structured_output(Route, method="function_calling").ainvoke(state["messages"])


class Counts(MessagesState):
    log: Annotated[list, operator.add]
    turns: Annotated[int, operator.add]
    city: str
    known: int


class CountsAndMore(Counts):
    private: Annotated[int, operator.add]


def counting_graph():
    async def chat(state: CountsAndMore):
        city, reply = state["city"], await model.ainvoke(state["messages"])
        return {"messages": [reply], "log": [city], "turns": 1, "private": 1, "known": state["private"]}

    graph = StateGraph(CountsAndMore, input_schema=Counts, output_schema=Counts)
    return graph.add_node(chat).add_edge(START, "chat").compile(InMemorySaver())


def mount(path, graph, **options):
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="desk", graph=graph, **options), path)


graph, nested, routed, counting = with_approval(), around_the_desk(), around_the_desk(route), counting_graph()
app = FastAPI()
mount("/", graph)
mount("/outcome", with_approval(), emit_interrupt_outcome=True)
mount("/quiet", with_approval(), emit_raw_events=False)
mount("/per-call", with_approval(interrupt_mode="per_call"))
mount("/unstreamed", with_approval(model.model_copy(update={"disable_streaming": True})))
mount("/frontend", offering_client_tools())
mount("/subgraph", nested, emit_interrupt_outcome=True)
mount("/router", routed, emit_interrupt_outcome=True)
mount("/counting", counting, emit_raw_events=False)
mount("/tool", build(ask_then_refund), emit_interrupt_outcome=True)

if __name__ == "__main__":
    desk.serve(app)
