import asyncio
import threading
from functools import partial

from agui._calling import THREADS_PER_FUNCTION, call_off_loop
from tests.durable.people import eventually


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
