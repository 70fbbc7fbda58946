"""Faults that users of the frameworks have reported, each tried on the real framework behind the proxy."""

import asyncio
import dataclasses
import json

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.models.test import TestModel

from agui import Caller
from agui.client import RunError
from agui.interrupts.seal import Scope
from agui.ledger.kept import erase_kept
from agui.testing import TestClient
from tests.proxy import scripted
from tests.proxy.lab import CONFETTI, IMAGE, PDF, attached
from tests.proxy.mock_model import SPLITS
from tests.proxy.thread import APPROVE, DENY, call_message, user

COUNTING = ["langgraph-counting", "langgraph-counting-local"]


def arguments(thread):
    return [json.loads(call["function"]["arguments"]) for call in thread.calls]


def streamed_arguments(reply):
    return json.loads("".join(event["delta"] for event in reply.of("TOOL_CALL_ARGS")))


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("graph", ["langgraph", "langgraph-subgraph"])
async def test_each_call_is_shown_once_with_its_arguments_however_the_model_splits_it(lab, graph, split):
    thread = await lab.thread(graph)
    await thread.send(f"T split:{split} refund:20 refund:30")
    assert [one["amount"] for one in arguments(thread)] == [20, 30]
    reply = await thread.resume(APPROVE, APPROVE)
    assert (sorted(reply.results), len(thread.calls)) == (["refunded 20 on A1", "refunded 30 on A1"], 2)


@pytest.mark.parametrize("split", ["whole", "head", "tail"])
async def test_a_frontend_call_ends_only_once_it_has_its_arguments(lab, split):
    reply = await (await lab.thread("langgraph-frontend")).send(f"T split:{split} confetti", tools=[CONFETTI])
    assert (streamed_arguments(reply), len(reply.outcome["pendingToolCallIds"])) == ({"colour": "red"}, 1)


@pytest.mark.parametrize(("held", "true"), [({"amount": 5}, {"amount": 5}), ({}, {"amount": 20})])
async def test_a_snapshot_outranks_the_stream_unless_it_has_no_arguments(upstream, held, true):
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": [call_message("c1", "refund", **held)]}
    thread = upstream.thread([*scripted.pause()[:-1], snapshot, scripted.pause()[-1]])
    [asked] = (await thread.send("refund")).interrupts
    assert (arguments(thread), asked["metadata"]["input"]) == ([true], true)


async def test_calls_that_a_subgraph_never_streamed_each_get_their_own_result(lab):
    thread = await lab.thread("langgraph-subgraph")
    await thread.send("T split:together refund:20 refund:30")
    await thread.resume(DENY, APPROVE)
    await thread.send("next")
    assert [["refunded" in result for result in thread.results_of(call)] for call in thread.calls] == [[False], [True]]
    assert [one["role"] for one in thread.messages[1:5]] == ["assistant", "tool", "tool", "assistant"]


async def test_a_held_call_of_a_subgraph_gets_the_arguments_that_were_lost(lab):
    thread = await lab.thread("langgraph-subgraph")
    await thread.send("T split:head lookup refund:20")
    await thread.resume(APPROVE)
    assert arguments(thread) == [{"order_id": "A1"}, {"order_id": "A1", "amount": 20}]


async def test_a_routers_call_is_neither_pending_nor_kept(lab):
    thread = await lab.thread("langgraph-router")
    assert ((await thread.send("hello")).outcome, thread.calls) == ({"type": "success"}, [])
    await thread.send("T refund:20")
    assert ((await thread.resume(APPROVE)).results, len(thread.calls)) == (["refunded 20 on A1"], 1)
    assert ((await thread.send("U fail")).code, len(thread.calls)) == ("upstream-error", 1)


async def test_only_a_declared_tool_is_left_to_the_client(upstream):
    calls = [*scripted.call("c1", name="confetti"), *scripted.call("c2", name="Route")]
    reply = await upstream.thread(scripted.run(*calls)).send("hello", tools=[CONFETTI])
    assert (reply.outcome["pendingToolCallIds"], reply.statuses) == (["c1"], ["unknown"])


@pytest.mark.parametrize("graph", ["langgraph-quiet", "langgraph-outcome-local"])
class TestAStatefulUpstream:
    async def test_an_edit_while_an_approval_is_open_closes_it(self, lab, graph):
        thread = await lab.thread(graph)
        await thread.send("T refund:250")
        old, thread.messages = thread.copy(), []
        await thread.send("T refund:150")
        assert ((await old.resume(APPROVE)).code, lab.model.heard()) == ("stale", ["T refund:150"])
        await thread.resume(APPROVE)
        assert lab.refunds() == [("A1", 150)]

    async def test_going_back_to_the_reply_before_a_regenerate(self, lab, graph):
        thread = await lab.thread(graph)
        await thread.send("one")
        first, thread.messages = thread.copy(), thread.messages[:1]
        await thread.resume()
        await first.send("two")
        assert [one["role"] for one in lab.model.requests[-1]["messages"][1:]] == ["user", "assistant", "user"]

    async def test_a_client_that_trims_its_history_loses_nothing(self, lab, graph):
        thread = await lab.thread(graph)
        for text in ("one", "two", "three"):
            thread.messages = thread.messages[-2:]
            await thread.send(text)
        assert lab.model.heard() == ["one", "two", "three"]

    async def test_the_second_message_past_an_open_approval_is_answered(self, lab, graph):
        thread = await lab.thread(graph)
        await thread.send("T refund:20")
        assert len((await thread.send("one")).interrupts) == 1
        old = thread.copy()
        assert (await thread.send("two")).text == "Reply to two."
        assert ((await old.resume(APPROVE)).error is not None, lab.refunds()) == (True, [])


@pytest.mark.parametrize("graph", COUNTING)
class TestEchoedState:
    async def test_it_changes_nothing_but_a_real_change_counts(self, lab, graph):
        thread = await lab.thread(graph)
        await thread.send("one", state={"city": "Oslo"})
        reply = await thread.send("two", state=thread.state)
        assert all(event["snapshot"]["city"] == "Oslo" for event in reply.of("STATE_SNAPSHOT"))
        await thread.send("T fail", state=thread.state)
        await thread.send("three", state=thread.state | {"city": "Rome", "turns": float(thread.state["turns"])})
        assert [thread.state[key] for key in ("log", "turns", "known")] == [["Oslo", "Oslo", "Rome"], 3, 2]

    async def test_it_is_sent_after_all_to_a_graph_that_lost_its_thread(self, lab, graph, monkeypatch):
        thread = await lab.thread(graph)
        await thread.send("one", state={"city": "Oslo"})
        monkeypatch.setattr(lab.agent("langgraph-counting"), "checkpointer", InMemorySaver())
        assert (await thread.send("two", state=thread.state)).error is None
        assert thread.state["log"] == ["Oslo", "Oslo"]


async def test_callers_who_share_their_deps_each_have_their_own_state():
    @dataclasses.dataclass
    class Deps:
        state: dict

    agent, shared, both = pydantic_ai.Agent(TestModel(), deps_type=Deps), Deps({}), asyncio.Barrier(2)

    @agent.tool
    async def whose(context: pydantic_ai.RunContext[Deps]) -> str:
        await both.wait()
        return context.deps.state["owner"]

    clients = [TestClient(agent, caller=Caller(name, deps=shared), state={"owner": name}) for name in ("ann", "bob")]
    turns = await asyncio.gather(*(client.send("Hi") for client in clients))
    assert ([list(turn.tool_results.values()) for turn in turns], shared.state) == ([["ann"], ["bob"]], {})


@pytest.mark.parametrize(
    "framework", ["pydantic", "pydantic-local", "langgraph-quiet", "langgraph-outcome-local", "openai-agents-local"]
)
async def test_only_the_refused_attachment_is_left_out_from_then_on(lab, framework):
    thread = await lab.thread(framework)
    assert (await thread.send(attached("one", IMAGE, PDF))).error
    assert (await thread.send("two")).text == "Reply to two."
    before = len(lab.model.requests)
    assert (await thread.send("three")).text == "Reply to three."
    [request] = map(json.dumps, lab.model.requests[before:])
    assert "image_url" in request and "Attached document left out" in request
    assert (lab.model.heard(), len(thread.messages[0]["content"])) == (["one", "two", "three"], 3)
    assert thread.messages[0]["content"][2]["source"] == PDF["source"]


async def test_an_outage_costs_no_attachment(lab):
    thread = await lab.thread("pydantic-local")
    await thread.send(attached("T fail", IMAGE))
    assert (await thread.send("U fail")).error
    await thread.send("again")
    assert "image_url" in json.dumps(lab.model.requests[-1])


class TestOpenAIAgents:
    async def test_attachments_are_read_as_our_own_agent_reads_them(self):
        agent = agents.Agent(name="desk", model=ScriptedModel([[assistant_message("Read.")]]))
        named = [PDF | {"metadata": {"filename": name}} for name in ("lease.pdf", "bill")]
        note = {"type": "document", "source": {"type": "data", "value": "aGk=", "mimeType": "text/plain"}}
        await TestClient(agent).send([*named, note, {"type": "image", "source": {"type": "url", "value": "file:///x"}}])
        parts = agent.model.last_call.input[0]["content"]
        assert [part.get("filename") or part["type"] for part in parts] == [
            "lease.pdf",
            "bill.pdf",
            *["input_text"] * 2,
        ]
        assert parts[2]["text"].endswith("hi")

    @pytest.mark.parametrize("wrap", [lambda agent: agent, agents.handoff], ids=["agent", "handoff"])
    async def test_a_frontend_tool_and_an_edit_after_a_handoff(self, lab, wrap):
        desk = lab.agent("openai-agents")
        triage = agents.Agent(name="triage", model=desk.model, handoffs=[wrap(desk)])
        client = TestClient(triage, tools=[CONFETTI])
        turn = await client.send("T refund:20")
        assert "confetti" in json.dumps(lab.model.requests[-1]["tools"]) and len(turn.interrupts) == 1
        await client.edit({"order_id": "A1", "amount": 5})
        assert "confetti" in json.dumps(lab.model.requests[-1]["tools"])
        assert (lab.refunds(), len(desk.tools)) == ([("A1", 5)], 2)

    @pytest.mark.parametrize("kind", ["input", "output", "tool"])
    async def test_a_tripped_guardrail_is_blocked(self, kind):
        def trip(*_):
            return agents.GuardrailFunctionOutput("secret", tripwire_triggered=True)

        guard = agents.ToolInputGuardrail(lambda _: agents.ToolGuardrailFunctionOutput.raise_exception())
        tool = agents.function_tool(lambda: "ran", name_override="look", tool_input_guardrails=[guard])
        guarded = {
            "input": {"input_guardrails": [agents.InputGuardrail(trip, run_in_parallel=False)]},
            "output": {"output_guardrails": [agents.OutputGuardrail(trip)]},
            "tool": {"tools": [tool]},
        }
        reply = function_call("look", {}, call_id="c1") if kind == "tool" else assistant_message("Hi.")
        with pytest.raises(RunError, match="guardrail") as raised:
            await TestClient(agents.Agent(name="desk", model=ScriptedModel([[reply]]), **guarded[kind])).send("Hi")
        assert raised.value.code == "blocked" and "secret" not in str(raised.value)


async def test_erasing_a_thread_erases_the_note_of_its_call_but_not_its_claim(upstream):
    store, keys = upstream.runner.store, set()
    write = store.write
    store.write = lambda entries, **options: keys.update(entries) or write(entries, **options)
    resumed = scripted.run(scripted.result())
    thread = upstream.thread(scripted.pause(), resumed, scripted.pause(), resumed)
    await thread.send("refund")
    await thread.resume(APPROVE)

    async def notes():
        return str(await store.get([key for key in keys if key.startswith("proxy:")]))

    assert "amount" in await notes()
    await erase_kept(store, Scope("agent", "ann", thread.fields["threadId"]), since=0)
    assert "amount" not in await notes()
    thread.messages = [user("refund")]
    await thread.resume()
    await thread.resume(APPROVE)
    assert len(upstream.requests) == 4  # The same ids are a new pause, and no repeat of the old answer.
