"""Durable mode with subagents, and with a source that is not our agent."""

import asyncio
from unittest.mock import ANY

from agui import Agent
from agui.models import ScriptedModel, ToolCall
from agui.proxy import Remote
from tests.durable.people import durable, eventually, frames
from tests.durable.shop import notes, shop
from tests.server.agents import chunk, note
from tests.support.serving import serving


async def test_a_subagents_pause_goes_to_its_approver():
    def delegate(request):
        last = request.messages[-1]
        (parameter,) = request.tools[0].parameters["properties"]
        return ToolCall("shop", {parameter: last["content"]}) if last["role"] == "user" else last["content"]

    lead = Agent("lead", model=ScriptedModel(delegate))
    lead.subagent(shop)
    async with durable(lead) as world:
        ann, manager = world.ann.at("lead"), world.manager.at("lead")
        tab = await ann.tab().say("refund A")
        (item,) = await manager.inbox()
        assert item["metadata"]["input"] == {"order": "A"}
        assert (await manager.decide(item)).status_code == 202
        assert (await ann.settled(tab.thread))["messages"][-1]["content"].endswith("manager: A")
        assert (await tab.answer()).text.endswith("manager: A")
        assert notes("ran") == ["A"]


async def asker(input):
    if input.resume:
        note("ran")
        yield chunk(f"SECRET {input.resume[0].payload} with {input.forwarded_props}")
    else:
        outcome = {"type": "interrupt", "interrupts": [{"id": "colour", "reason": "input_required"}]}
        yield {"type": "RUN_FINISHED", "threadId": input.thread_id, "runId": input.run_id, "outcome": outcome}


async def test_a_generators_pause_is_resumed_with_its_request_and_erased_with_its_thread():
    async with durable(asker) as world:
        ann = world.ann.at("asker")
        tab = await ann.tab().say("hi", forwardedProps={"plan": "gold"})
        run = (await ann.decide(*await ann.inbox(), "red")).json()
        frames(await ann.call("GET", runId=run["runId"]))
        assert (await tab.answer("red")).text == "SECRET red with {'plan': 'gold'}"
        assert len(notes("ran")) == 1
        await ann.call("DELETE", tab.path)
        assert "SECRET" not in world.store.everything()


async def test_an_answer_that_could_not_reach_the_upstream_comes_back_to_the_inbox(tmp_path):
    with serving("tests.durable.shop:shop", folder=tmp_path) as upstream:
        async with durable(Remote(upstream.agent_url("shop"), name="shop")) as world:
            tab = await world.ann.tab().say("pay A")
            inbox, before = await world.ann.inbox(), await world.ann.get(tab.path)
            await asyncio.to_thread(upstream.stop)
            assert (await world.ann.decide(*inbox)).status_code == 202
            assert await eventually(world.ann.inbox) == inbox
            assert await world.ann.get(tab.path) == before | {"updatedAt": ANY}
            await asyncio.to_thread(upstream.start)
            assert (await world.ann.decide(*inbox)).status_code == 202
            assert (await world.ann.settled(tab.thread))["messages"][-1]["content"].startswith("Result: paid")
            assert (notes("ran"), await world.ann.inbox()) == (["A"], [])
