"""Requests that are sent again, and tabs that the inbox has overtaken."""

import asyncio
from pathlib import Path

import pytest

from tests.durable.people import durable, eventually, frames
from tests.durable.shop import notes
from tests.server.wire import ask, events_of, refusal, text_of


def approval(tab, payload=True, **fields):
    resume = [{"interruptId": item["id"], "status": "resolved", "payload": payload} for item in tab.interrupts]
    return ask(threadId=tab.thread, **{"messages": tab.messages, "resume": resume, **fields})


async def test_a_resume_that_found_no_room_can_be_sent_again_as_it_was():
    async with durable(max_runs=1) as world:
        tab = await world.ann.tab().say("pay A")
        await world.ann.on_record(tab.body)
        other = world.ann.tab()
        running = asyncio.create_task(other.say("slow B"))
        await eventually(lambda: notes("waiting"))
        body = approval(tab)
        refused = frames(await world.ann.call("POST", body=body))
        assert "over-capacity" in str(refused)
        assert frames(await world.ann.call("POST", body=body, headers={"Last-Event-ID": "1"})) == refused[1:]
        Path("B.go").touch()
        await running
        await world.ann.on_record(other.body)
        accepted = frames(await world.ann.call("POST", body=body))
        assert text_of(event for _, event in accepted).startswith("Result: paid")
        assert frames(await world.ann.call("POST", body=body)) == accepted
        assert notes("ran") == ["A"]


async def test_a_refused_answer_can_be_corrected_under_its_run_id_and_then_runs_once(world):
    tab = await world.ann.tab().say("pay A")
    await world.ann.call("POST", body=approval(tab, "yes", runId="mine"))
    body = approval(tab, runId="mine")
    first, *others = map(frames, await asyncio.gather(*(world.ann.call("POST", body=body) for _ in range(5))))
    assert text_of(event for _, event in first).startswith("Result: paid")
    assert (others, notes("ran")) == ([first] * 4, ["A"])


async def test_a_request_that_is_told_to_come_again_may(world):
    tab = await world.ann.tab().say("pay A")
    assert (await tab.say("never mind")).code == "unanswered-interrupt"
    assert text_of(events_of(await world.ann.call("POST", body=tab.body))) == "Heard 2: never mind"


@pytest.mark.parametrize("field", ["state", "forwardedProps"])
async def test_other_input_under_a_used_run_id_is_not_taken_for_a_repeat(world, field):
    tab = await world.ann.tab().say("hello", **{field: {"page": 1}})
    assert refusal(await world.ann.call("POST", body=tab.body | {field: {"page": 2}})) == (409, "run-exists")


async def test_a_message_that_comes_with_a_late_cancel_is_answered_and_stored(world):
    tab = await world.ann.tab().say("refund A")
    await world.manager.decide(*await world.manager.inbox())
    await world.ann.settled(tab.thread)
    await tab.say("forget it", resume=[{"interruptId": tab.interrupts[0]["id"], "status": "cancelled"}])
    assert tab.text == "Heard 2: forget it"
    assert "allowed by manager" in str(tab.messages)
    assert (await world.ann.get(tab.path))["messages"] == tab.messages


async def test_a_paging_tab_that_answers_late_leaves_the_next_pause_open(world):
    tab = await (await world.ann.tab().say("hello")).say("refund A then refund B")
    await world.ann.get(threadId=tab.thread, limit=2)
    await world.manager.decide(*await world.manager.inbox())
    await world.ann.settled(tab.thread)
    (item,) = await world.manager.inbox()
    body = approval(tab, messages=tab.messages[2:])
    last = events_of(await world.ann.call("POST", body=body, headers={"X-Run-Id": body["runId"]}))[-1]
    assert await world.manager.inbox() == [item]
    assert [pause["toolCallId"] for pause in last["outcome"]["interrupts"]] == [item["toolCallId"]]
