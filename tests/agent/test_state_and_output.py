import asyncio
import random

import jsonpatch
import pytest
from pydantic import BaseModel, Field

from agui import Agent, Context
from agui.agent.diff import make_patch
from agui.dialects import TANSTACK
from agui.models import ScriptedModel, ToolCall
from tests.support.replica import (
    Replica,
    ask_for,
    calls_then_report,
    elsewhere,
    until,
)


class Cart(BaseModel):
    items: list[str] = []
    notes: dict[str, int] = {}


def shop(*calls, approval=False):
    agent = Agent("shop", model=calls_then_report(*calls or [ToolCall("add")]), state=Cart)

    @agent.tool(approval=approval)
    def add(ctx: Context):
        ctx.state.items.append("tea")
        ctx.state.notes["a/b~c"] = 1

    return agent


async def test_changes_are_deltas_against_the_clients_real_state():
    seen = await Replica(shop()).say(state={"items": ["jam"], "notes": {}, "theirs": True})
    (event,) = seen.of("STATE_DELTA")
    assert {"op": "add", "path": "/notes/a~1b~0c", "value": 1} in event["delta"]
    assert seen.state == {"items": ["jam", "tea"], "notes": {"a/b~c": 1}, "theirs": True}


async def test_state_that_does_not_fit_is_named():
    seen = await Replica(shop()).say(state={"items": 5})
    assert (seen.code, "items" in seen.error["message"]) == ("invalid-state", True)


async def test_a_replay_repeats_the_change_whichever_state_the_client_has():
    replica = Replica(shop(approval=True))
    request = (await replica.say()).answer(True)
    done = await replica.post(request)
    for state in (request["state"], done.state):
        assert (await replica.post(request | {"state": state})).state["items"] == ["tea"]


async def test_state_crosses_a_pause_for_a_client_that_never_sends_it():
    agent = shop(ToolCall("add"), ToolCall("read"))
    agent.tool(name="read", approval=True)(lambda ctx: ctx.state.items)
    paused = await Replica(agent, dialect=TANSTACK).say(state={})
    task, events = Replica(agent, dialect=TANSTACK).start(paused.answer(True, state={}))
    await task.wait()
    assert [event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT"] == ['["tea"]']


async def test_reports_arrive_while_the_tool_runs():
    gate, agent = asyncio.Event(), Agent("desk", model=calls_then_report(ToolCall("work")))

    @agent.tool
    async def work(ctx: Context):
        ctx.state["phase"] = "half"
        await ctx.progress("Half way", done=1, total=2)
        await ctx.activity("plan", {"steps": [1]})
        await ctx.custom("ping", {"n": 1})
        await gate.wait()

    replica, request = Replica(agent), ask_for("go", state={})
    started = replica.start(request)
    await until(lambda: started[1] and started[1][-1]["type"] == "CUSTOM")
    assert [event["type"] for event in started[1][-4:]] == [
        "STATE_DELTA",
        "ACTIVITY_SNAPSHOT",
        "ACTIVITY_SNAPSHOT",
        "CUSTOM",
    ]
    gate.set()
    assert (await replica.finish(request, started)).of("ACTIVITY_SNAPSHOT")[0]["content"]["done"] == 1


@pytest.mark.parametrize(
    ("output", "steps", "result"),
    [
        (
            Cart,
            [ToolCall("agui_result", {"items": 5}), "Prose.", ToolCall("agui_result", {"items": ["tea"]})],
            {"items": ["tea"], "notes": {}},
        ),
        (list[int], [ToolCall("agui_result", {"value": [1]})], [1]),
        (list[int], ["```json\n[2]\n```"], [2]),
        (bool, [ToolCall("agui_result", {"value": False})], False),
    ],
)
async def test_structured_output_is_the_result(output, steps, result):
    seen = await Replica(Agent("desk", model=ScriptedModel(*steps), output=output)).say()
    assert (seen.finished["result"], seen.of("TOOL_CALL_START")) == (result, [])


async def test_output_that_never_fits_fails():
    assert (
        await Replica(Agent("desk", model=ScriptedModel(lambda _: "Prose."), output=Cart)).say()
    ).code == "invalid-output"


class Stock(BaseModel):
    count: int = Field(0, ge=0)
    name: str = None


async def test_state_that_would_be_refused_later_is_never_sent():
    agent = Agent("shop", model=calls_then_report(ToolCall("take")), state=Stock)
    agent.tool(name="take")(lambda ctx: setattr(ctx.state, "count", -1))
    failed = await Replica(agent).say()
    assert (failed.code, failed.state) == ("invalid-state", {"count": 0, "name": None})
    assert (await elsewhere(agent, failed.next("thanks"))).text == "Welcome."


@pytest.mark.parametrize("seed", range(30))
def test_a_patch_of_a_large_state_gives_the_new_one(seed):
    chance = random.Random(seed)
    before = {"a/b": [{"n": n, "tags": [n]} for n in range(500)], "gone": 1}
    rows = [dict(row) for row in before["a/b"]]
    at = chance.randrange(500)
    rows[at : at + chance.choice([0, 1, 3, 200])] = [{"n": "new"}] * chance.choice([0, 1, 2])
    now = {"a/b": rows, "new~": True}
    patch = make_patch(before, now)
    assert jsonpatch.apply_patch(before, patch) == now
    assert len(patch) < 12
