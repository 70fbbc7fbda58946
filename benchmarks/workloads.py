"""One sample of each kind of work. A sample counts only if the server did all of it."""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable

from benchmarks.contestants import Running
from benchmarks.harness.load import Route, new_run, resume_of
from benchmarks.harness.processes import Process, expect

Sample = dict[str, float]

RATE = 50
_LEAD_IN = 0.2
_OPENING = 1.5  # Seconds that the slowest peer may take to open its streams.


async def paced(server: Running, streams: int = 20, window: float = 2.0) -> Sample:
    """CPU for each delta and its delay, in the steady state: streams open before the window and close after it."""
    count = round(RATE * (_OPENING + window))
    prompts = [f"stream n={count} rate={RATE} at={index / streams}" for index in range(streams)]
    calls = await server.route.open_streams(prompts)
    await asyncio.sleep(_LEAD_IN)
    start, cpu = time.monotonic(), server.process.cpu()
    await asyncio.sleep(window)
    end, cpu = time.monotonic(), server.process.cpu() - cpu
    for call in [await call.finish() for call in calls]:
        call.check_delivered(count)
    delays = sorted(
        moment - float(event["delta"].partition("@")[2])
        for call in calls
        for moment, event in call.arrivals()
        if event["type"] == "TEXT_MESSAGE_CONTENT" and start <= moment < end
    )
    return {
        "paced_us": cpu / len(delays) * 1e6,
        "delay_p50_ms": delays[len(delays) // 2] * 1e3,
        "delay_p99_ms": delays[math.ceil(len(delays) * 0.99) - 1] * 1e3,
    }


async def burst(server: Running, deltas: int = 2000) -> Sample:
    """CPU for each delta of a whole run whose model is always ready."""
    return {"burst_us": await _cpu_of(server.process, lambda: stream_once(server.route, deltas)) / deltas * 1e6}


async def approval(server: Running, history: int) -> Sample:
    """CPU for a run that pauses and the run that resumes it."""
    return {f"approval_{history}_ms": await _cpu_of(server.process, lambda: approve_once(server.route, history)) * 1e3}


async def throughput(server: Running, clients: int = 16, window: float = 2.0) -> Sample:
    """Approvals in short chats that one process completes in a second, for clients that never rest."""

    async def keep_approving() -> int:
        count = 0
        while time.monotonic() - start < window:
            await approve_once(server.route, 10)
            count += 1
        return count

    start = time.monotonic()
    counts = await asyncio.gather(*(keep_approving() for _ in range(clients)))
    return {"approvals_per_s": sum(counts) / (time.monotonic() - start)}


async def short_run(server: Running) -> Sample:
    """CPU for a run of five deltas, in which the tools that are offered are most of the work."""
    return {"short_run_ms": await _cpu_of(server.process, lambda: stream_once(server.route, 5)) * 1e3}


async def memory(server: Running, streams: int = 2000) -> Sample:
    """Resident memory for each stream that has had one delta and waits for the next. Needs a fresh server."""
    await stream_once(server.route, 5)
    base = server.process.megabytes()
    calls = await server.route.open_streams(["stream n=1000 rate=0.001"] * streams)
    grown = server.process.megabytes() - base
    expect(not any(call.ended.is_set() for call in calls), "a stream did not stay open")
    for call in calls:
        call.leave()
    return {"base_mb": base, "stream_kb": grown * 1024 / streams}


async def startup(server: Running) -> Sample:
    """All CPU up to the end of the first streamed answer, so that imports which were put off count too."""
    await stream_once(server.route, 5)
    return {"startup_s": server.process.cpu()}


async def stream_once(route: Route, deltas: int) -> None:
    (await route.post(new_run(f"stream n={deltas}"))).check_delivered(deltas)


async def approve_once(route: Route, history: int) -> None:
    ticket = secrets.token_hex(4)
    run = new_run(f"call name=deploy ticket={ticket}", history)
    resumed = await route.post(resume_of(run, await route.post(run)))
    resumed.check_finished()
    expect(f"deployed {ticket}" in resumed.last("TOOL_CALL_RESULT").get("content", ""), "the tool did not run")
    answer = "".join(resumed.deltas())
    expect(answer == f"Read {history + 3} messages.", f"the model did not get the whole history: {answer!r}")


async def _cpu_of(process: Process, action: Callable[[], Awaitable[None]], budget: float = 0.25) -> float:
    """The mean CPU seconds of an action, repeated until the server has used the budget."""
    start, count = process.cpu(), 0
    while count == 0 or (process.cpu() - start < budget and count < 40):
        await action()
        count += 1
    await process.settle()
    return (process.cpu() - start) / count
