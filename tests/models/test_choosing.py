"""A model for each run."""

import asyncio
import gc

import pytest

from agui import Agent, Caller
from agui.models import ScriptedModel, ToolCall
from tests.support.replica import Replica, ask_for, desk, refund, until


@pytest.mark.parametrize("is_async", [False, True])
async def test_each_caller_gets_its_own_model_once_a_run(is_async):
    models, asked = {name: ScriptedModel(ToolCall("look"), name) for name in ("ann", "bob")}, []

    def choose(ctx):
        asked.append(ctx.caller.id)
        return asyncio.sleep(0, models[ctx.caller.id]) if is_async else models[ctx.caller.id]

    agent = Agent("desk", model=choose)
    agent.tool(name="look")(lambda: "found")
    seen = await asyncio.gather(*(Replica(agent).post(ask_for("Hi"), caller=Caller(name)) for name in models))
    assert [one.text for one in seen] == sorted(asked) == ["ann", "bob"]


@pytest.mark.parametrize("choose", [lambda ctx: {}["PRIVATE"], lambda ctx: None, lambda ctx: "PRIVATE"])
async def test_a_function_that_gives_no_model_fails_the_run(choose):
    seen = await Replica(Agent("desk", model=choose)).say("Hi")
    assert (seen.code, "PRIVATE" in str(seen.events)) == ("hook-failed", False)


async def test_an_approved_call_runs_once_though_the_function_fails_on_the_resume():
    models = [ScriptedModel(refund()), None, ScriptedModel("Done.")]
    agent, ran = desk(model=lambda ctx: models.pop(0))
    server = Replica(agent)
    paused = await server.say("Refund")
    assert (await server.post(paused.answer({"approved": True}))).code == "hook-failed"
    assert ((await server.post(paused.answer({"approved": True}))).text, len(ran)) == ("Done.", 1)


async def test_a_shared_model_keeps_its_connection_until_the_agent_closes(provider):
    model = provider.model()
    agent = Agent("desk", model=lambda ctx: model)
    for _ in range(3):
        await Replica(agent).say("Hi")
    assert len(provider.peers) == 1
    await agent.close()
    await until(lambda: provider.requests[0].transport is None)


async def test_a_model_made_for_one_run_leaves_no_connection(provider):
    server = Replica(Agent("desk", model=lambda ctx: provider.model(api_key=ctx.caller.id)))
    assert [(await server.say("Hi")).text for _ in range(3)] == ["Hello"] * 3
    gc.collect()
    await until(lambda: all(request.transport is None for request in provider.requests))
