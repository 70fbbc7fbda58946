import asyncio
import threading
import time
from functools import partial

from agui import Agent
from agui._calling import STALL_SECONDS, THREADS_PER_FUNCTION, call_off_loop
from agui.models import ScriptedModel
from tests.durable.people import durable, eventually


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
