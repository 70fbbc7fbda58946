import asyncio

import pytest

from agui import Agent, Context
from agui.models import ModelError, ScriptedModel, ToolCall
from tests.support.replica import (
    CANCEL,
    Replica,
    call_in,
    calls_then_report,
    desk,
    elsewhere,
    refund,
    until,
)


def over(child, count=1, name="root", **options):
    root = Agent(name, model=calls_then_report(*[ToolCall(child.name, {"task": "refund"})] * count))
    root.subagent(child, **options)
    return root


async def test_an_approval_surfaces_and_the_answer_gets_back():
    child, ran = desk(ToolCall("look"), refund())
    child.tool(name="look")(lambda: ran.append("look"))
    root = over(child)
    paused = await Replica(root).say()
    (interrupt,), (started,) = paused.interrupts, paused.of("SUBAGENT_STARTED")
    assert interrupt["subagentRunId"] == started["subagentRunId"]
    assert paused.of("SUBAGENT_FINISHED")[0]["outcome"]["type"] == "suspended"
    assert "MESSAGES_SNAPSHOT" not in paused.types
    done = await elsewhere(root, paused.answer({"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}}))
    assert (done.text, ran) == ("null | refunded 5", ["look", ("A1", 5)])
    await elsewhere(root, done.next("thanks"))
    assert "issue_refund" not in str(root.model.requests[-1].messages)


async def test_the_clients_copy_of_the_inner_call_counts_for_nothing():
    child, ran = desk()
    paused = await Replica(root := over(child)).say()
    outer, inner = paused.answer(True), paused.answer(True)
    call_in(outer, 0)["function"]["arguments"] = '{"task": "other"}'
    call_in(inner, 1)["function"]["arguments"] = '{"order_id": "A1", "amount": 9999}'
    assert (await elsewhere(root, outer)).code == "unknown-interrupt"
    await elsewhere(root, inner)
    assert ran == [("A1", 20)]


async def test_two_nested_subagents_with_two_pauses_each_are_one_batch():
    child, ran = desk(refund("A1"), refund("B2"))
    root = over(over(child, name="middle"), count=2)
    paused = await Replica(root).say()
    assert len({item["subagentRunId"] for item in paused.interrupts}) == 2
    replica = Replica(root)
    for _ in range(2):
        done = await replica.post(paused.answer(True, False, CANCEL, True))
        assert (done.outcome, len(done.results) >= 6) == ("success", True)
    assert sorted(ran) == [("A1", 20), ("B2", 20)]


async def test_a_replay_gets_the_subagents_next_pause_with_the_same_claim():
    child, ran = desk(model=ScriptedModel(refund("A1"), refund("B2"), "Both done."))
    replica = Replica(over(child))
    paused = await replica.say()
    for again in [await replica.post(paused.answer(True)) for _ in range(2)]:
        assert (await replica.post(again.answer(True))).text == "Both done."
    assert ran == [("A1", 20), ("B2", 20)]


async def test_a_subagent_may_need_approval_and_then_ask():
    child = Agent("child", model=calls_then_report(ToolCall("name")))

    @child.tool
    async def name(ctx: Context):
        return await ctx.ask(str, "Name?")

    root = over(child, approval=True)
    asking = await elsewhere(root, (await Replica(root).say()).answer(True))
    assert (await elsewhere(root, asking.answer("Ada"))).text == "Ada"


async def test_a_subagents_failure_is_a_tool_error():
    seen = await Replica(over(Agent("child", model=ScriptedModel(ModelError("Down."))))).say()
    assert (seen.of("SUBAGENT_ERROR")[0]["code"], seen.text) == ("model-error", "Error: the subagent failed. Down.")


@pytest.mark.parametrize(("answer", "code"), [(True, "stale"), (CANCEL, None)])
async def test_a_subagent_that_is_gone(answer, code):
    child, ran = desk()
    paused = await Replica(over(child)).say()
    seen = await elsewhere(Agent("root", model=calls_then_report()), paused.answer(answer))
    assert (seen.code, len(seen.results), ran) == (code, 2, [])


async def test_an_agent_that_calls_itself_runs_out_of_depth():
    agent = Agent("self", model=calls_then_report(ToolCall("self", {"task": "again"})))
    agent.subagent(agent)
    assert "at most 8 deep" in (await Replica(agent).say()).text


async def test_cancelling_stops_the_whole_tree_but_for_claimed_tools():
    gate, stopped = asyncio.Event(), []

    async def thinks_for_ever(request):
        try:
            await asyncio.Future()
        finally:
            stopped.append("model")

    slow, slow_ran = desk(gate=gate)
    quick, _ = desk(model=ScriptedModel(refund(), thinks_for_ever, "Quick."))
    root = Agent("root", model=calls_then_report(ToolCall("slow", {"task": "x"}), ToolCall("quick", {"task": "x"})))
    root.subagent(slow, name="slow")
    root.subagent(quick, name="quick")
    replica = Replica(root)
    request = (await replica.say()).answer(True, True)
    started = replica.start(request)
    await until(lambda: slow_ran and len(quick.model.requests) == 2)
    started[0].cancel()
    assert (await replica.finish(request, started)).outcome == "cancelled"
    await until(lambda: stopped)
    gate.set()
    await started[0].wait()
    assert len(slow.model.requests) == 1
    assert ((await replica.post(request)).text, len(slow_ran)) == ("refunded 20 | Quick.", 1)
