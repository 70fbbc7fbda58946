"""Durable mode with subagents, and with a source that is not our agent."""

import asyncio
import sys
from unittest.mock import ANY

import pytest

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
            assert await world.ann.get(tab.path) == before | {"updatedAt": ANY, "version": ANY}
            await asyncio.to_thread(upstream.start)
            assert (await world.ann.decide(*inbox)).status_code == 202
            assert (await world.ann.settled(tab.thread))["messages"][-1]["content"].startswith("Result: paid")
            assert (notes("ran"), await world.ann.inbox()) == (["A"], [])


async def test_the_seal_of_an_upstream_stays_out_of_the_inbox(tmp_path):
    seen = []
    with serving("tests.durable.shop:shop", folder=tmp_path) as upstream:
        async with durable(Remote(upstream.agent_url("shop"), name="shop"), on_pause=seen.append) as world:
            await world.ann.tab().say("pay A")
            (item,) = await world.ann.inbox()
            assert "agui1." not in str([await world.ann.get(f"/interrupts/{item['id']}"), await eventually(seen.copy)])


NAGGING = """
import json
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

async def run(request):
    body = await request.json()
    ids = {"threadId": body["threadId"], "runId": body["runId"]}
    asking = {"type": "interrupt", "interrupts": [{"id": "colour", "reason": "input_required"}]}
    outcome = {"type": "success"} if body.get("resume") else asking
    events = [{"type": "RUN_STARTED", **ids}, {"type": "RUN_FINISHED", **ids, "outcome": outcome}]
    return Response("".join(f"data: {json.dumps(event)}\\n\\n" for event in events), media_type="text/event-stream")

app = Starlette(routes=[Route("/", run, methods=["POST"])])
"""


async def test_a_pause_that_an_upstream_raises_again_is_a_new_one_of_the_thread():
    seen = []
    with serving("app:app", source=NAGGING, command=(sys.executable, "-m", "uvicorn")) as upstream:
        async with durable(Remote(f"{upstream.url}/", name="shop"), on_pause=seen.append) as world:
            tab = await (await world.ann.tab().say("hi")).say("are you there?")
            assert (await world.ann.get(tab.path))["interrupts"] == tab.interrupts != []
            (item,) = await world.ann.inbox()
            await world.ann.on_record((await world.ann.decide(item, "red")).json())
            assert [point["current"] for point in await tab.checkpoints()] == [False, False, True]
            assert (len(seen), await world.ann.inbox()) == (2, [])


@pytest.mark.parametrize("how", ["rollback", "delete"])
async def test_the_saved_state_of_an_openai_agent_is_erased_with_its_pause(how):
    import agents
    from agents import testing

    def pay(order: str) -> str:
        return order

    agents.set_tracing_disabled(True)
    steps = [[testing.assistant_message("Hello.")], [testing.function_call("pay", {"order": "A"}, call_id="c1")]]
    tools = [agents.function_tool(pay, needs_approval=True)]
    async with durable(agents.Agent(name="shop", model=testing.ScriptedModel(steps), tools=tools)) as world:
        tab = await (await world.ann.tab().say("hi")).say("SECRET")
        assert tab.interrupts
        undo = {"checkpointId": (await tab.checkpoints())[0]["id"]}
        await world.ann.call(*(("POST", f"{tab.path}/rollback", undo) if how == "rollback" else ("DELETE", tab.path)))
        assert "SECRET" not in world.store.everything()
