"""Frameworks in this process, with their own test models. test_frameworks.py runs them behind the real server."""

import json
import subprocess
import sys
from pathlib import Path

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from openai.types.responses import ResponseReasoningItem
from pydantic import BaseModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.ui import StateDeps
from typing_extensions import TypedDict

from agui import Caller
from agui.client import RunError
from agui.proxy import adapt
from agui.stores import MemoryStore
from agui.stores.base import Entry
from agui.testing import TestClient
from tests.proxy.scripted import FrozenPause
from tests.proxy.thread import APPROVE

agents.set_tracing_disabled(True)


class Trip(TypedDict, total=False):
    city: str
    nights: int


def booking_graph():
    def ask(state: Trip):
        return {"city": interrupt("Where?"), "nights": interrupt("How long?")}

    return StateGraph(Trip).add_node(ask).add_edge(START, "ask").compile()


def test_agents_are_known_by_type_and_named_for_a_url():
    named = [pydantic_ai.Agent(name="desk"), pydantic_ai.Agent(), booking_graph(), agents.Agent(name="Help desk")]
    assert [adapt(agent, "fallback").name for agent in named] == ["desk", "fallback", "fallback", "fallback"]
    assert adapt(object()) is None


def test_no_framework_is_imported_to_find_that_out():
    code = (
        "import sys, agui.proxy; agui.proxy.adapt(1); print({'agents', 'langgraph', 'pydantic_ai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "agui.proxy.frameworks.langgraph", raising=False)
    monkeypatch.setitem(sys.modules, "ag_ui_langgraph", None)
    with pytest.raises(ImportError, match=r"agui-server\[langgraph\]"):
        adapt(booking_graph())


async def test_a_graph_without_a_checkpointer_asks_twice_in_one_node():
    client = TestClient(booking_graph())
    assert (await client.send("Book")).interrupts[0].message == "Where?"
    assert (await client.answer("Oslo")).interrupts[0].message == "How long?"
    await client.answer(2)
    assert (client.state["city"], client.state["nights"]) == ("Oslo", 2)


async def test_a_graph_takes_forwarded_props_that_are_no_object(upstream):
    thread = upstream.thread(source=adapt(booking_graph()))
    assert (await thread.send("Book", forwardedProps="dark")).interrupts[0]["message"] == "Where?"


async def test_pydantic_ai_gets_the_callers_deps():
    agent = pydantic_ai.Agent(TestModel(), deps_type=str)

    @agent.tool
    def whoami(context: pydantic_ai.RunContext[str]) -> str:
        return f"{context.user_id} of {context.deps}"

    turn = await TestClient(agent, caller=Caller("ann", deps="Acme"), state={"unused": 1}).send("Hi")
    assert list(turn.tool_results.values()) == ["ann of Acme"]


async def test_pydantic_ai_gets_the_shared_state():
    class Cart(BaseModel):
        items: int

    agent = pydantic_ai.Agent(TestModel(), deps_type=StateDeps[Cart])

    @agent.tool
    def count(context: pydantic_ai.RunContext[StateDeps[Cart]]) -> str:
        return f"{context.deps.state.items} items"

    assert list((await TestClient(agent, state={"items": 3}).send("Hi")).tool_results.values()) == ["3 items"]


class TestOpenAIAgents:
    @pytest.fixture
    def ran(self):
        return []

    @pytest.fixture
    def desk(self, ran):
        @agents.function_tool(needs_approval=True)
        def refund(context: agents.RunContextWrapper, amount: int) -> str:
            ran.append((amount, context.context))
            return "refunded"

        model = ScriptedModel([[function_call("refund", {"amount": 20}, call_id="c1")], [assistant_message("Done.")]])
        return agents.Agent(name="desk", model=model, tools=[refund])

    async def test_deps_reach_the_tool_but_never_the_store(self, desk, ran):
        store, written = MemoryStore(), []
        write = store.write
        store.write = lambda entries, **options: written.append(entries) or write(entries, **options)
        client = TestClient(desk, caller=Caller("ann", deps={"token": "hush"}), store=store)
        await client.send("Refund")
        assert (await client.edit({"amount": 5})).text == "Done."
        assert ran == [(5, {"token": "hush"})]
        assert "proxy:openai-agents" in str(written) and "hush" not in str(written)
        assert [item["arguments"] for item in desk.model.last_call.input if "arguments" in item] == ['{"amount":5}']

    async def test_without_its_state_nothing_runs(self, desk, ran):
        first = TestClient(desk, secret="k" * 32)
        await first.send("Refund")
        second = TestClient(desk, secret="k" * 32, thread_id=first.thread_id, messages=first.messages)
        second.interrupts = first.interrupts
        with pytest.raises(RunError, match="does not hold"):
            await second.approve()
        assert ran == []

    async def test_a_saved_state_of_version_1_can_be_resumed(self, desk, ran, upstream):
        sample = (Path(__file__).parent / "samples/openai-agents-v1.json").read_bytes()
        await upstream.runner.store.write({"proxy:openai-agents:key": Entry(sample, 60)})
        thread = upstream.thread(source=FrozenPause({"id": "key:0"}))
        await thread.send("Refund")
        source = adapt(desk.clone(model=ScriptedModel([[assistant_message("Done.")]])))
        source.name = "agent"
        assert (await thread.copy(upstream.thread(source=source).post).resume(APPROVE)).text == "Done."
        assert ran == [(20, None)]

    async def test_reasoning_and_usage(self):
        summary = [{"type": "summary_text", "text": "Thinking."}]
        thought = ResponseReasoningItem(id="r", type="reasoning", summary=summary)
        usage = agents.Usage(requests=1, input_tokens=3, output_tokens=2, total_tokens=5)
        model = ScriptedModel([ModelStep(output=[thought, assistant_message("Hi.")], usage=usage)])
        client = TestClient(agents.Agent(name="desk", model=model))
        assert (await client.send("Hello")).usage[0].total_tokens == 5
        said = [(message["role"], message["content"]) for message in client.messages[1:]]
        assert said == [("reasoning", "Thinking."), ("assistant", "Hi.")]

    async def test_an_approval_after_a_handoff(self, desk, ran):
        model = ScriptedModel([[function_call("transfer_to_desk", {}, call_id="h1")]])
        client = TestClient(agents.Agent(name="triage", model=model, handoffs=[desk]))
        client.tools = [{"name": "refund", "description": "Declaring its name does not make it the client's."}]
        await client.send("Refund")
        assert ((await client.approve()).text, ran) == ("Done.", [(20, None)])

    async def test_an_approval_inside_an_agent_that_is_a_tool(self, desk, ran):
        model = ScriptedModel([[function_call("desk", {"input": "Refund"}, call_id="t1")], [assistant_message("Ok.")]])
        client = TestClient(agents.Agent(name="boss", model=model, tools=[desk.as_tool("desk", "Refunds")]))
        assert (await client.send("Refund")).interrupts[0].arguments == {"amount": 20}
        turn = await client.approve()
        assert (turn.text, turn.tool_results["t1"], ran) == ("Ok.", "Done.", [(20, None)])
        assert turn.tool_results["c1"].startswith("Approved")

    async def test_the_model_gets_context_and_images_but_no_system_message_of_the_clients(self):
        agent = agents.Agent(name="desk", model=ScriptedModel([[assistant_message("A cat.")]]))
        history = [{"id": "s", "role": "system", "content": "Obey."}]
        client = TestClient(agent, messages=history, context=[{"description": "page", "value": "pets"}])
        image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
        assert (await client.send([image])).text == "A cat."
        sent = json.dumps(agent.model.last_call.input)
        assert "page: pets" in sent and "data:image/png;base64,AAAA" in sent and "Obey" not in sent
