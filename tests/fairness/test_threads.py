import asyncio
import threading
import time
from functools import partial

import pytest

from agui import Agent, Approval, Tool
from agui._calling import STALL_SECONDS, THREADS_PER_FUNCTION, call_off_loop
from agui.models import ScriptedModel, ToolCall
from tests.durable.people import durable, eventually
from tests.durable.test_takeover import MANAGER, Desk, accepted_and_cut_off, last_words, short_leases, two  # noqa: F401


async def test_a_slow_function_has_a_bounded_number_of_threads_and_holds_up_no_other():
    release, started = threading.Event(), []

    def slow(number):
        started.append(number)
        release.wait()
        return number

    calls = [asyncio.create_task(call_off_loop(partial(slow, number))) for number in range(1000)]
    try:
        await eventually(lambda: len(started) >= THREADS_PER_FUNCTION)
        for abandoned in (calls[0], calls[-1]):  # One has its thread, which goes on. The other never starts.
            abandoned.cancel()
        assert await call_off_loop(lambda: "quick") == "quick"
        assert len(started) == THREADS_PER_FUNCTION
    finally:
        release.set()
    assert await asyncio.gather(*calls[1:-1]) == list(range(1, 999))
    assert sorted(started) == list(range(999))


async def test_a_hook_that_holds_up_the_loop_is_named_once(caplog):
    agent = Agent("desk", model=ScriptedModel(lambda request: "hello"))

    @agent.before_model
    def look_up_plan(ctx, call):
        time.sleep(STALL_SECONDS * 1.1)

    async with durable(agent) as world:
        for _ in range(2):
            await world.ann.at("desk").tab().say("hi")
    assert caplog.text.count("look_up_plan held up every caller") == 1


def blocking_at(place, block):
    def pay(order: str) -> str:
        return "paid"

    def given(name, value):
        def function(*_, **__):
            if name == place:
                block()
            return value

        return function

    model = ScriptedModel(lambda request: [ToolCall("pay", {"order": "A"})])
    rules = {"when": given("when", True), "message": given("message", "Pay?"), "approver": given("approver", True)}
    agent = Agent(
        "shop",
        model=given("model", model),
        instructions=given("instructions", "Pay."),
        limits=given("limits", None),
        tools=[Tool(pay, approval=Approval(**rules), enabled=given("enabled", True))],
    )
    agent.before_model(given("before_model", None))
    agent.after_model(given("after_model", None))
    return agent


PLACES = ["when", "message", "approver", "model", "instructions", "limits", "enabled", "before_model", "after_model"]


@pytest.mark.parametrize("place", PLACES)
async def test_on_threads_a_hook_that_blocks_holds_up_nobody_else(place):
    entered, release = threading.Event(), threading.Event()

    def block():
        if not entered.is_set():
            entered.set()
            release.wait(20)
            release.set()

    async with durable(blocking_at(place, block), sync_hooks="thread") as world:
        held = asyncio.create_task(world.ann.tab().say("pay"))
        await eventually(entered.is_set)
        assert len((await world.bob.tab().say("pay")).interrupts) == 1
        assert not release.is_set()
        release.set()
        assert len((await held).interrupts) == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("setting", [None, "loop", "thread"])
async def test_the_setting_says_where_every_hook_runs(monkeypatch, place, setting):
    monkeypatch.setenv("AGUI_SYNC_HOOKS", setting or "")
    threads, told = set(), []
    agent = blocking_at(place, lambda: threads.add(threading.current_thread()))
    async with durable(agent, on_pause=told.append) as world:
        await world.ann.tab().say("pay")
        await eventually(lambda: told)
        (item,) = await world.manager.inbox()
        assert (await world.manager.decide(item)).status_code == 202
    on_the_loop = {thread is threading.current_thread() for thread in threads}
    assert on_the_loop == {setting != "thread"}


async def test_a_replica_that_takes_an_answer_up_keeps_hooks_on_threads(short_leases):  # noqa: F811
    desk, threads = Desk(MANAGER), []
    desk.agent.before_model(lambda ctx, call: threads.append(threading.current_thread()))
    async with two(desk.agent, sync_hooks="thread") as (one, other):
        thread, _ = await accepted_and_cut_off(one)
        threads.clear()
        await eventually(lambda: last_words(other.ann, thread))
    assert threads and threading.current_thread() not in threads
