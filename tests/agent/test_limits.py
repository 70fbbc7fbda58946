import pytest

from agui import Agent, Before, Limits
from agui.models import Reply, ScriptedModel, ToolCall, Usage
from tests.support.replica import (
    CANCEL,
    Replica,
    call_in,
    calls_then_report,
    desk,
    elsewhere,
    refund,
)


def endless(limits):
    agent = Agent(
        "desk", model=ScriptedModel(lambda _: Reply(calls=[ToolCall("work")], usage=Usage(40, 10))), limits=limits
    )
    done = []
    agent.tool(name="work")(lambda: done.append(1))
    return agent, done


def figures(seen):
    return seen.interrupts[-1]["metadata"]["agui:limit"]


@pytest.mark.parametrize(
    ("name", "maximum", "used"), [("model_calls", 30, 30), ("tool_calls", 2, 2), ("tokens", 70, 100)]
)
async def test_a_limit_pauses_with_its_figures_and_continuing_grants_the_same_again(name, maximum, used):
    agent, done = endless(lambda ctx: Limits(**{name: maximum}))
    paused = await Replica(agent).say()
    first = len(done)
    again = await elsewhere(agent, paused.answer({"approved": True, "maximum": 999}))
    assert figures(paused) == figures(again) == {"name": name, "maximum": maximum, "used": used}
    assert len(done) == 2 * first


@pytest.mark.parametrize("answer", [False, CANCEL])
async def test_declining_ends_the_turn(answer):
    agent, done = endless(Limits(tool_calls=1))
    stopped = await elsewhere(agent, (await Replica(agent).say()).answer(answer))
    assert (stopped.outcome, stopped.results[0][:7], len(done), len(agent.model.requests)) == (
        "cancelled",
        "Not run",
        1,
        2,
    )


async def test_a_new_message_starts_a_new_turn():
    agent, _ = desk(refund("A1"), refund("B2"), approval=False)
    agent._definition.limits = Limits(tool_calls=1)
    assert (await elsewhere(agent, (await Replica(agent).say()).answer(CANCEL, then=["thanks"]))).text == "Welcome."


async def test_what_was_spent_is_carried_across_an_approval():
    agent, _ = desk()
    agent._definition.limits = Limits(model_calls=1)
    assert figures(await elsewhere(agent, (await Replica(agent).say()).answer(True)))["used"] == 1


async def test_held_calls_run_once_and_only_as_the_model_made_them():
    agent, ran = desk(refund("A1"), refund("B2"), refund("C3"), approval=False)
    agent._definition.limits = Limits(tool_calls=1)
    replica = Replica(agent)
    paused = await replica.say()
    forged = paused.answer(True)
    for position in (1, 2):
        call_in(forged, position)["function"]["arguments"] = '{"order_id": "X", "amount": 9999}'
    await elsewhere(agent, forged)
    for again in [await replica.post(paused.answer(True)) for _ in range(2)]:
        assert (await replica.post(again.answer(True))).outcome == "success"
    assert ran == [("A1", 20), ("B2", 20), ("C3", 20)]


async def test_a_held_call_still_needs_its_approval():
    agent, ran = desk(refund("A1"), refund("B2"))
    agent._definition.limits = Limits(tool_calls=1)
    second = await elsewhere(agent, (await Replica(agent).say()).answer(True, True))
    assert ([item["reason"] for item in second.interrupts], ran) == (["tool_call"], [("A1", 20)])


async def test_the_whole_tree_shares_the_limits():
    child, done = endless(None)
    root = Agent("root", model=calls_then_report(ToolCall("desk", {"task": "go"})), limits=Limits(model_calls=3))
    root.subagent(child)
    paused = await Replica(root).say()
    assert (len(done), "subagentRunId" in paused.interrupts[0]) == (2, True)
    again = await elsewhere(root, paused.answer(True))
    assert ((await elsewhere(root, again.answer(False))).outcome, len(done)) == ("cancelled", 5)


async def test_subagent_calls_are_counted_apart():
    root = Agent(
        "root", model=calls_then_report(*[ToolCall("child", {"task": "go"})] * 2), limits=Limits(subagent_calls=1)
    )
    root.subagent(Agent("child", model=ScriptedModel("One.", "Two.")))
    paused = await Replica(root).say()
    assert figures(paused)["name"] == "subagent_calls"
    assert (await elsewhere(root, paused.answer(True))).text == "One. | Two."


async def test_a_held_call_that_is_hidden_meanwhile_does_not_run():
    agent, ran = desk(refund("A1"), refund("B2"), approval=False)
    agent._definition.limits = Limits(tool_calls=1)
    paused = await Replica(agent).say()
    agent.before_model(lambda ctx, call: Before(hide=["issue_refund"]))
    assert ((await elsewhere(agent, paused.answer(True))).results[0][:7], len(ran)) == ("Not run", 1)


async def test_a_call_that_the_client_would_run_anyway_is_not_held():
    agent, _ = desk(refund(), ToolCall("paint", id="front"), approval=False)
    agent._definition.limits = Limits(tool_calls=1)
    assert (await Replica(agent).say(tools=[{"name": "paint", "description": ""}])).pending == ["front"]
