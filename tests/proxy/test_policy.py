"""`approvals=` on real frameworks, behind a durable server. Judged by the refunds that really ran."""

import json
import time

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.toolsets import FunctionToolset

from agui import Approval
from agui.proxy import Remote, adapt
from agui_server import Server
from tests.durable.people import Switched, durable
from tests.proxy.thread import APPROVE, Thread, edit, over_http
from tests.release.released import released_path
from tests.support.serving import AGUI, serving

PAUSING = ["pydantic", "langgraph", "langgraph-outcome-local", "openai-agents-local"]
FREE = ["pydantic", "openai-agents"]

agents.set_tracing_disabled(True)


def is_manager(caller):
    return caller.id == "manager"


@pytest.fixture
def desk(lab):
    """Serves a framework's agent, by its name or as an object, with one rule for refunds."""

    async def serve(agent, pattern="issue_*", **rule):
        options = {"approvals": {pattern: Approval(**rule)}}
        source = await lab.source(agent, **options) if isinstance(agent, str) else adapt(agent, **options)
        source.name = "shop"
        return await lab.enter_async_context(durable(source))

    return serve


def never_pausing(lab, framework):
    """The desk with no approval of its own."""
    agent = lab.agent(framework)
    from desk import issue_refund, lookup_order

    if framework == "pydantic":
        return pydantic_ai.Agent(agent.model, toolsets=[FunctionToolset([issue_refund, lookup_order])])
    tools = [agents.function_tool(issue_refund), agents.function_tool(lookup_order)]
    return agents.Agent(name="triage", model=agent.model, handoffs=[agents.handoff(agent.clone(tools=tools))])


async def decide(person, tab, payload=True):
    [item] = await person.inbox()
    response = await person.decide(item, payload)
    await tab.person.settled(tab.thread)
    return response


def error_of(tab):
    return tab.interrupts[0]["metadata"]["agui:error"]["code"]


@pytest.mark.parametrize("framework", PAUSING)
class TestWhereTheUpstreamPauses:
    async def test_only_the_approver_may_answer_and_it_is_on_record(self, lab, desk, framework):
        world = await desk(framework, approver=is_manager, message="Refund {amount:.2f}?")
        tab = await world.ann.tab().say("T refund:20")
        assert tab.interrupts[0]["message"] == "Refund 20.00?"
        assert (error_of(await tab.answer()), await world.bob.inbox(), lab.refunds()) == ("not-approver", [], [])
        await decide(world.manager, tab)
        [decision] = (await world.manager.get("/decisions"))["decisions"]
        assert (decision["decidedBy"], lab.refunds()) == ("manager", [("A1", 20)])

    async def test_two_people_and_an_edit_within_what_is_editable(self, lab, desk, framework):
        world = await desk(framework, approver=lambda caller: caller.id != "ann", count=2, editable=["amount"])
        tab = await world.ann.tab().say("T refund:20")
        other = {"approved": True, "editedArgs": {"order_id": "B2", "amount": 20}}
        assert (await decide(world.bob, tab, other)).status_code == 422
        less = {"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}}
        assert ((await decide(world.bob, tab, less)).json()["waiting"], lab.refunds()) == (1, [])
        await decide(world.manager, tab)
        assert lab.refunds() == [("A1", 5)]

    async def test_a_remembered_approval_answers_later_pauses(self, lab, desk, framework):
        world = await desk(framework, remember="thread")
        tab = await world.ann.tab().say("T refund:20")
        await tab.answer({"approved": True, "remember": True})
        await tab.say("U refund:30 refund:40")
        assert (tab.text, sorted(lab.refunds())) == ("Done with U.", [("A1", 20), ("A1", 30), ("A1", 40)])
        assert [one["role"] for one in tab.messages[-5:]] == ["user", "assistant", "tool", "tool", "assistant"]
        assert len((await world.ann.tab().say("V refund:50")).interrupts) == 1


async def test_a_grant_ends_with_the_schema_of_a_tool_whose_pause_shows_none():
    def refund(amount: int) -> str:
        return "done"

    def wider(amount: int, currency: str) -> str:
        return "done"

    def release(function, **arguments):
        allow = agents.ToolInputGuardrail(lambda _: agents.ToolGuardrailFunctionOutput.allow())
        tool = agents.function_tool(function, name_override="refund", tool_input_guardrails=[allow])
        model = ScriptedModel([[function_call("refund", arguments, call_id="c1")], [assistant_message("Done.")]])
        agent = agents.Agent(name="shop", model=model, tools=[tool])
        return durable(adapt(agent, approvals={"refund": Approval(remember="caller")}), store=store)

    store = Switched()
    async with release(refund, amount=20) as world:
        await (await world.ann.tab().say("Refund")).answer({"approved": True, "remember": True})
    async with release(refund, amount=30) as world:
        assert (await world.ann.tab().say("Refund")).text == "Done."
    async with release(wider, amount=30, currency="EUR") as world:
        assert len((await world.ann.tab().say("Refund")).interrupts) == 1


async def test_a_rule_sets_the_deadline_and_forbids_edits(lab, monkeypatch):
    thread = await lab.thread("pydantic", approvals={"issue_refund": Approval(expires_in=60, editable=False)})
    [asked] = (await thread.send("T refund:20")).interrupts
    assert "expiresAt" in asked and "editedArgs" not in asked["responseSchema"]["properties"]
    refused = await thread.resume(edit(order_id="A1", amount=5))
    assert refused.interrupts[0]["metadata"]["agui:error"]["code"] == "invalid-edited-args"
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert ((await thread.resume(APPROVE)).code, lab.refunds()) == ("expired", [])


async def test_an_edit_cannot_pass_what_its_approver_may_approve(lab):
    rule = Approval(approver=lambda caller, amount: amount <= 50)
    thread = await lab.thread("langgraph", approvals={"issue_refund": rule})
    await thread.send("T refund:20")
    refused = await thread.resume(edit(order_id="A1", amount=9999))
    assert (refused.interrupts[0]["metadata"]["agui:error"]["code"], lab.refunds()) == ("not-approver", [])


class TestAQuestionInsideATool:
    async def test_it_needs_the_tools_approver(self, lab, desk):
        world = await desk("langgraph-tool", approver=is_manager)
        tab = await world.ann.tab().say("T refund:20")
        assert (error_of(await tab.answer({"approved": True})), lab.refunds()) == ("not-approver", [])
        await decide(world.manager, tab, {"approved": True})
        assert ((await world.ann.reload(tab.thread)).text, lab.refunds()) == ("Done with T.", [("A1", 20)])

    @pytest.mark.parametrize("repeated", [False, True])
    async def test_declaring_the_tool_does_not_make_it_the_clients(self, lab, desk, repeated):
        world = await desk("langgraph-tool", approver=is_manager)
        tab = await world.ann.tab().say("T refund:20") if repeated else world.ann.tab()
        await tab.say("T refund:20", tools=[{"name": "issue_refund", "description": "Refund."}])
        await tab.answer({"approved": True})
        assert (lab.refunds(), error_of(tab)) == ([], "not-approver")
        await decide(world.manager, tab, {"approved": True})
        assert lab.refunds() == [("A1", 20)]

    @pytest.mark.parametrize("lost_with", ["its thread", "the store"])
    async def test_one_whose_note_is_lost_is_left_behind(self, lab, desk, lost_with):
        world = await desk("langgraph-tool", approver=is_manager)
        tab = await world.ann.tab().say("T refund:20")
        if lost_with == "its thread":
            await world.ann.call("DELETE", tab.path)
        else:
            world = await desk("langgraph-tool", approver=is_manager)
        tab = await world.ann.tab(tab.thread, tab.messages).say("next")
        assert (tab.interrupts, tab.text, lab.refunds()) == ([], "Reply to next.", [])

    async def test_it_cannot_stand_for_two_people(self, lab, desk):
        world = await desk("langgraph-tool", approver=is_manager, count=2)
        assert ((await world.ann.tab().say("T refund:20")).code, lab.refunds()) == ("ungated-tool", [])

    async def test_one_from_before_the_rule_is_stale(self, lab):
        thread = await lab.thread("langgraph-tool")
        await thread.send("T refund:20")
        ruled = await lab.thread("langgraph-tool", approvals={"issue_refund": Approval(approver=is_manager)})
        assert ((await thread.copy(ruled.post).resume(APPROVE)).code, lab.refunds()) == ("stale", [])


async def test_a_question_that_names_one_call_needs_the_approvers_of_the_others(lab, desk):
    lab.agent("langgraph-outcome")
    from desk import issue_refund, lookup_order
    from langgraph_app import model

    async def chat(state):
        return {"messages": [await model.bind_tools([lookup_order, issue_refund]).ainvoke(state["messages"])]}

    def review(state):
        interrupt({"message": "Go on?", "tool_call_id": state["messages"][-1].tool_calls[0]["id"]})

    graph = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").add_edge("tools", "chat")
    graph.add_sequence([review, ("tools", ToolNode([lookup_order, issue_refund]))])
    graph.add_conditional_edges("chat", tools_condition, {"tools": "review", "__end__": "__end__"})
    world = await desk(graph.compile(InMemorySaver()), approver=is_manager)
    tab = await (await world.ann.tab().say("T lookup refund:20")).answer()
    assert (lab.refunds(), error_of(tab)) == ([], "not-approver")
    (item,) = await world.manager.inbox()
    assert item["message"].startswith("Go on? Your answer may run: issue_refund {")
    assert item["metadata"]["input"] == {"order_id": "A1", "amount": 20}
    await decide(world.manager, tab)
    assert ((await world.ann.reload(tab.thread)).text, lab.refunds()) == ("Done with T.", [("A1", 20)])
    (entry,) = (await world.manager.get("/decisions", toolName="issue_refund"))["decisions"]
    assert json.loads(entry["answers"][0]["arguments"]) == item["metadata"]["input"]

    # This graph goes on whatever its answer, so the requester's cancel must not reach it.
    tab = await (await world.ann.tab().say("U lookup refund:30")).answer(None)
    assert (tab.code, tab.interrupts, lab.refunds()) == (None, [], [])
    assert ((await tab.say("next")).text, lab.refunds()) == ("Reply to next.", [])


async def test_a_question_in_a_graphs_first_step_is_the_callers(desk):
    def ask(state):
        return {"messages": [("ai", interrupt("Which order?"))]}

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(InMemorySaver())
    tab = await (await desk(graph, approver=is_manager)).ann.tab().say("Refund it")
    assert (await tab.answer("order A1")).text == "order A1"


@pytest.mark.parametrize("framework", FREE)
async def test_in_process_a_matching_tool_is_made_to_pause(lab, desk, framework):
    world = await desk(never_pausing(lab, framework), when=lambda amount: amount > 50, approver=is_manager)
    tab = await world.ann.tab().say("T refund:20 lookup")
    assert (tab.text, lab.refunds()) == ("Done with T.", [("A1", 20)])
    await tab.say("U refund:60")
    assert (error_of(await tab.answer()), lab.refunds()) == ("not-approver", [])
    await decide(world.manager, tab, {"approved": True, "editedArgs": {"order_id": "A1", "amount": 55}})
    assert lab.refunds() == [("A1", 55)]


async def test_a_pydantic_agent_cannot_approve_for_the_approver(lab, desk):
    free = never_pausing(lab, "pydantic")
    itself = HandleDeferredToolCalls(lambda context, requests: requests.build_results(approve_all=True))
    world = await desk(pydantic_ai.Agent(free.model, toolsets=free.toolsets, capabilities=[itself]))
    assert ((await world.ann.tab().say("T refund:20")).code, lab.refunds()) == ("ungated-tool", [])


@pytest.mark.parametrize("framework", ["pydantic", "langgraph", "langgraph-subgraph-local"])
async def test_a_matching_tool_that_runs_with_no_pause_ends_the_run(lab, caplog, framework):
    thread = await lab.thread(framework, approvals={"lookup_*": True})
    reply = await thread.send("T lookup")
    assert (reply.code, reply.results, reply.text) == ("ungated-tool", ["A1: delivered"], "")
    assert any(one.levelname == "ERROR" and "lookup_order" in one.getMessage() for one in caplog.records)
    assert (await thread.send("next")).text == "Reply to next."


async def test_one_that_runs_beside_an_approved_call_is_reported_after_its_result(lab):
    thread = await lab.thread("langgraph", approvals={"lookup_*": True})
    await thread.send("T lookup refund:20")
    reply = await thread.resume(APPROVE)
    assert (reply.code, sorted(reply.results)) == ("ungated-tool", ["A1: delivered", "refunded 20 on A1"])


@pytest.mark.parametrize(("order", "code"), [("B2", None), ("A1", "ungated-tool")])
async def test_when_is_judged_on_the_true_arguments(lab, order, code):
    thread = await lab.thread("langgraph", approvals={"lookup_*": Approval(when=lambda order_id: order_id == order)})
    assert (await thread.send("T split:whole lookup")).code == code


def test_what_cannot_be_enforced_is_refused_at_the_start():
    wipe = agents.function_tool(lambda: "gone", name_override="wipe_disk")
    boss = agents.Agent(name="boss", tools=[agents.Agent(name="inner", tools=[wipe]).as_tool("helper", "Helps")])
    searcher = agents.Agent(name="searcher", tools=[agents.WebSearchTool()])
    ending = pydantic_ai.Agent(output_type=[str, is_manager, pydantic_ai.ToolOutput(error_of, name="wipe_disk")])
    for agent, pattern in ((boss, "wipe_*"), (searcher, "*"), (ending, "wipe_*"), (ending, "is_manager")):
        with pytest.raises(ValueError, match="cannot be made to pause"):
            adapt(agent, approvals={pattern: True})
    assert adapt(searcher, approvals={"web_search": False, "*": True})
    for rule, words in ((Approval(approve_payload=str), "payload"), (Approval(when=lambda ctx: True), "ctx")):
        with pytest.raises((TypeError, ValueError), match=words):
            Remote("http://127.0.0.1/", approvals={"*": rule})
    with pytest.raises(ValueError, match="durable"):
        Server(Remote("http://127.0.0.1/", approvals={"*": Approval(approver=is_manager, count=2)}))


async def test_the_command_takes_approvers_and_the_release_refuses_its_pauses(lab, tmp_path):
    env = {"AGUI_API_KEYS": "ann:key-of-ann,meg:key-of-meg", "AGUI_STORE": f"sqlite:///{tmp_path}/agui.db"}
    env |= {"AGUI_SECRET": "a key that both versions have with 32 characters or more"}
    url, command = await lab.url("pydantic"), (*AGUI, "proxy")
    today = lab.enter_context(serving(url, "--approver", "issue_*=meg", command=command, env=env))
    old = lab.enter_context(serving(url, command=command, env=env | {"PYTHONPATH": released_path()}))
    ann, meg = (Thread(over_http(today.agent_url("agent"), name)) for name in ("ann", "meg"))
    await ann.send("T refund:20")
    assert "not-approver" in json.dumps((await ann.resume(APPROVE)).interrupts)
    assert "cannot be approved" in json.dumps(
        (await ann.copy(over_http(old.agent_url("agent"))).resume(APPROVE)).events
    )
    await meg.send("T refund:30")
    await meg.resume(APPROVE)
    assert lab.refunds() == [("A1", 30)]
