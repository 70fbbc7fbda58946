"""`agui interrupts` on a graph's own question, which takes any answer for a yes."""

import subprocess

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from agui import Approval
from agui.proxy import adapt
from tests.server.wire import ask, http
from tests.support.serving import AGUI, environment, serving


def refund(amount: int) -> str:
    """Refund an order."""
    return "paid" if interrupt("Refund?") else "not paid"


def chat(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": 5}, "id": "call"}])]}


graph = StateGraph(MessagesState).add_sequence([chat, ("tools", ToolNode([refund]))]).add_edge(START, "chat")
ruled = adapt(graph.compile(), name="shop", approvals={"refund": Approval()})


def test_its_call_is_shown_and_cannot_be_denied_with_an_answer_that_would_run_it():
    with serving(f"{__name__}:ruled", env={"AGUI_DURABLE": "1"}) as served:

        def interrupts(*arguments):
            env = environment({"AGUI_URL": served.url})
            done = subprocess.run([*AGUI, "interrupts", *arguments], env=env, capture_output=True, text=True)
            return done.returncode, done.stdout + done.stderr

        http.post(served.agent_url("shop"), json=ask("Refund it"))
        listing = interrupts("list")[1]
        assert 'refund {"amount": 5}' in listing
        status, said = interrupts("deny", listing.split()[0])
        assert (status, "does not say how to deny" in said, interrupts("list")[1]) == (2, True, listing)
        assert interrupts("approve", listing.split()[0])[1].startswith('Sent {"approved": true}')
