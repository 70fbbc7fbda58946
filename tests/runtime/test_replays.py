"""A repeated answer may bring back what was recorded, and nothing more."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from agui import Agent, Approval, Before, Caller, Context, Limits
from agui.models import ScriptedModel, ToolCall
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

MANAGER = Caller("manager")
managers_only = Approval(approver=lambda caller: caller.id == "manager", editable=False)


class Note(BaseModel):
    text: str


def stalling(approval=True):
    """An idempotent tool whose first try times out."""
    agent, ran = Agent("desk", model=calls_then_report(refund())), []

    @agent.tool(approval=approval, idempotent=True, timeout=0.05)
    async def issue_refund(ctx: Context, order_id: str, amount: int):
        await ctx.ask(Note, "Why?") if approval is managers_only else None
        ran.append((amount, ctx.approval.by))
        await asyncio.sleep(3600 if len(ran) == 1 else 0)

    return agent, ran


async def test_the_answer_to_a_question_cannot_edit_the_call():
    agent, ran = stalling(managers_only)
    replica, edit = Replica(agent), {"order_id": "A1", "amount": 9999}
    asking = await replica.post((await replica.say()).answer(True), answerer=MANAGER)
    request = asking.answer({"text": "x", "editedArgs": edit})
    await replica.post(request)
    call_in(request)["function"]["arguments"] = json.dumps(edit, separators=(",", ":"))
    assert ((await replica.post(request)).code, ran) == ("unknown-interrupt", [(20, "manager")])


async def test_a_second_try_keeps_the_first_approver():
    agent, ran = stalling(Approval(approver=lambda caller: caller.id == "manager"))
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    await replica.post(request, answerer=MANAGER)
    await replica.post(request)
    assert ran == [(20, "manager")] * 2


async def test_a_second_try_that_a_hook_forbids_does_not_say_not_run():
    agent, ran = stalling()
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    await replica.post(request)
    agent.before_model(lambda ctx, call: Before(hide=["issue_refund"]))
    assert ((await replica.post(request)).results[0][:15], len(ran)) == ("Outcome unknown", 1)


async def test_leaving_a_held_call_out_of_the_history_is_refused():
    model = calls_then_report(refund("A1"), refund("B2"), refund("C3", 9999))
    agent, ran = desk(model=model, approval=Approval(when=lambda amount: amount > 100, approver=lambda caller: False))
    agent._definition.limits = Limits(tool_calls=1)
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    await replica.post(request)
    del request["messages"][1]["toolCalls"][1]
    refused = await replica.post(request)
    assert (refused.code, refused.interrupts, ran) == ("unknown-interrupt", [], [("A1", 20), ("B2", 20)])


async def test_another_call_with_the_same_id_does_not_get_the_record():
    agent, _ = desk(model=ScriptedModel(refund(id="call_0"), "Done.", refund(amount=500, id="call_0")))
    replica = Replica(agent)
    await replica.post((await replica.say()).answer(True))
    assert "no record" in (await replica.post((await replica.say()).next("thanks"))).results[0]


async def test_a_tool_that_had_begun_is_never_called_not_run():
    agent = Agent("desk", model=calls_then_report(ToolCall("it")), state=Note | dict[str, int])

    @agent.tool
    async def it(ctx: Context):
        return await ctx.ask(str, "Name?")

    paused = await Replica(agent).say()
    assert (await elsewhere(agent, paused.answer("Ada", state=[]))).faults == ["invalid-state"]
    assert (await elsewhere(agent, paused.answer(CANCEL, state=[]))).results[0].startswith("Stopped")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("retry", ["the same answers", "a new message"])
async def test_the_state_comes_back_as_the_last_tool_left_it(nested, retry):
    agent, fast_is_done = Agent("desk", model=calls_then_report(ToolCall("slow"), ToolCall("fast"))), asyncio.Event()

    @agent.tool(approval=True)
    async def slow(ctx: Context):
        await fast_is_done.wait()
        await asyncio.sleep(0.01)
        ctx.state["log"].append("slow")

    @agent.tool(approval=True)
    async def fast(ctx: Context):
        ctx.state["log"].append("fast")
        fast_is_done.set()

    root = Agent("root", model=calls_then_report(ToolCall("desk", {"task": "go"})))
    root.subagent(agent)
    replica = Replica(root if nested else agent)
    paused = await replica.say(state={"log": []})
    first = await replica.post(paused.answer(True, True))
    again = await replica.post(paused.next("thanks") if retry == "a new message" else paused.answer(True, True))
    assert again.state == first.state == {"log": sorted(first.state["log"])} and len(first.state["log"]) == 2


async def test_a_subagents_approval_is_closed_by_a_new_message_or_found_if_it_ran():
    gate = asyncio.Event()
    child, ran = desk(gate=gate)
    root = Agent("root", model=calls_then_report(ToolCall("desk", {"task": "go"})))
    root.subagent(child)
    replica = Replica(root)
    skipped, answered = await replica.say(), await replica.say()
    assert (await replica.post(skipped.next("thanks"))).code == "unanswered-interrupt"
    assert (await replica.post(skipped.answer(True))).code == "conflict"
    task, _ = replica.start(answered.answer(True))
    await until(lambda: ran)
    task.disconnect()
    await task.replied
    gate.set()
    await replica.post(answered.next("thanks"))
    assert ("refunded 20" in root.model.requests[-1].messages[2]["content"], len(ran)) == (True, 1)


async def test_a_batch_of_edits_costs_one_snapshot_and_one_recheck():
    agent, ran = desk(*[refund()] * 5)
    paused, rechecks = await Replica(agent).say(), []
    agent.before_model(lambda ctx, call: rechecks.append(call.recheck))
    done = await elsewhere(
        agent, paused.answer(*[{"approved": True, "editedArgs": {"order_id": "B", "amount": 1}}] * 5)
    )
    assert (len(done.of("MESSAGES_SNAPSHOT")), rechecks, ran) == (1, [True, False], [("B", 1)] * 5)
