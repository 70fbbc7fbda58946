"""The test kit, on real agents."""

import asyncio

import pytest

from agui import Agent, Approval, Caller, Context
from agui.client import RunError
from agui.models import ModelError, ScriptedModel, ToolCall
from agui.protocol import Interrupt, Tool
from agui.runtime.source import Ending, Source
from agui.testing import TestClient
from tests.client.desk import REFUND, make_desk


@pytest.mark.parametrize(
    ("method", "arguments", "ran"),
    [
        ("approve", [], [("A1", 20)]),
        ("edit", [{"order_id": "A1", "amount": 5}], [("A1", 5)]),
        ("deny", ["No"], []),
        ("cancel", [], []),
    ],
)
async def test_each_answer_and_the_turn_after_it(method, arguments, ran):
    agent, refunds = make_desk()
    async with TestClient(agent) as chat:
        assert (await chat.send("Refund")).outcome == "interrupt"
        turn = await getattr(chat, method)(*arguments)
        [result] = turn.tool_results.values()
        assert (turn.outcome, turn.text, refunds) == ("success", f"Result: {result}", ran)
        assert (await chat.send("Again")).outcome == "interrupt"
        assert refunds == ran


async def test_a_bad_edit_is_asked_again():
    agent, refunds = make_desk()
    chat = TestClient(agent)
    await chat.send("Refund")
    [again] = (await chat.edit({"order_id": "A1", "amount": "lots"})).interrupts
    assert "amount" in again.message
    await chat.approve()
    assert refunds == [("A1", 20)]


async def test_a_failure_is_raised_and_the_thread_goes_on():
    agent, refunds = make_desk(REFUND, ModelError("Down"), "Back")
    chat = TestClient(agent)
    await chat.send("Refund")
    with pytest.raises(RunError, match="Down") as error:
        await chat.approve()
    assert list(error.value.turn.tool_results.values()) == ["refunded 20"]
    assert ((await chat.send("Hello?")).text, refunds) == ("Back", [("A1", 20)])


async def test_callers_and_approvers():
    agent, refunds = make_desk(approval=Approval(approver=lambda caller: caller.id == "manager"))
    chat = TestClient(agent, caller=Caller("ann"))
    await chat.send("Refund")
    assert ((await chat.approve()).outcome, refunds) == ("interrupt", [])
    chat.approver = Caller("manager")
    assert ((await chat.approve()).outcome, len(refunds)) == ("success", 1)
    await chat.send("Again")
    chat.caller = Caller("bob")
    with pytest.raises(RunError) as error:
        await chat.approve()
    assert (error.value.code, len(refunds)) == ("unknown-interrupt", 1)


async def test_a_frontend_tool_beside_an_approval():
    agent, refunds = make_desk([ToolCall("locate"), REFUND], "Done")
    chat = TestClient(agent, tools=[Tool(name="locate", description="Where the user is.")])
    [call] = (await chat.send("Go")).pending_calls
    chat.add_result(call, "Oslo")
    assert (await chat.approve()).text == "Done"
    results = [message["content"] for message in agent.model.requests[-1].messages if message["role"] == "tool"]
    assert (results, len(refunds)) == (["Oslo", "refunded 20"], 1)


async def test_a_generator_with_its_own_interrupt():
    async def greeter(input):
        yield f"Hello {input.resume[0].payload}" if input.resume else Interrupt(id="name", reason="input_required")

    chat = TestClient(greeter)
    await chat.send("Hi")
    assert (await chat.answer("Ann")).text == "Hello Ann"


async def test_a_frameworks_agent():
    pydantic_ai = pytest.importorskip("pydantic_ai")
    chat = TestClient(pydantic_ai.Agent("test", name="theirs"))
    assert (await chat.send("Hi")).text == "success (no tool calls)"
    with pytest.raises(TypeError, match="not str"):
        TestClient("desk")


async def test_leaving_a_stream_stops_the_run():
    stopped = asyncio.Event()

    async def talker(input):
        try:
            while True:
                yield "more "
        finally:
            stopped.set()

    async with TestClient(talker).stream("Talk") as events:
        while (await anext(events)).type != "TEXT_MESSAGE_CONTENT":
            pass
    await stopped.wait()


async def test_work_after_an_early_reply_is_waited_for():
    agent, done = Agent("worker", ScriptedModel(ToolCall("export"), "Unseen")), []

    @agent.tool
    async def export(ctx: Context) -> None:
        await ctx.finish_reply("On it.")
        await asyncio.sleep(0.01)
        done.append(True)

    assert ((await TestClient(agent).send("Export")).text, done) == ("On it.", [True])


async def test_a_stream_that_does_not_conform_fails_the_test():
    class BadPatch(Source):
        name = "bad"

        async def run(self, run):
            await run.emit([{"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "/missing"}]}])
            return Ending()

    with pytest.raises(AssertionError, match="Not conformant"):
        await TestClient(BadPatch(), state={}).send("Hi")
