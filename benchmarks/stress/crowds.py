"""Many streams at once."""

import asyncio

from benchmarks.harness.load import new_run
from benchmarks.harness.processes import expect, until
from benchmarks.stress.rig import rigged
from benchmarks.workloads import RATE

SPARE = 8
"""Open files that may come and stay, such as the store's."""


async def open_streams(streams: int = 5000) -> str:
    async with rigged() as rig:
        tasks, files, base = (await rig.census())["tasks"], rig.server.descriptors(), rig.server.megabytes()
        calls = await rig.route.open_streams(["stream n=1000 rate=0.001"] * streams)
        await rig.check_serving()
        grown = rig.server.megabytes() - base
        expect(not any(call.ended.is_set() for call in calls), "a stream did not stay open")
        for call in calls:
            call.leave()
        await rig.check_drained(tasks, files + SPARE)
    return f"{streams:,} streams stayed open in {grown:.0f} MB, and left no task or socket behind"


async def paced_streams(streams: int = 200, deltas: int = 500) -> str:
    async with rigged() as rig:
        prompts = [f"stream n={deltas} rate={RATE} at={index / streams}" for index in range(streams)]
        for call in [await call.finish() for call in await rig.route.open_streams(prompts)]:
            call.check_delivered(deltas)
    return f"{streams} streams at {RATE} deltas a second each got all their {deltas} deltas, in order"


async def sigterm(streams: int = 200, tools: int = 20) -> str:
    """With streams flowing, approved tools at work, a reader that has stalled and a body that is half sent."""
    async with rigged() as rig:
        approvals = [await rig.pause(f"slow{number}") for number in range(tools)]
        stalled = await rig.route.open(new_run("stream n=1900 pad=4000"))
        stalled.transport.pause_reading()
        unsent = await rig.route.open_unfinished(1000, b"{")
        calls = await rig.route.open_streams([f"stream n=100000 rate={RATE}"] * streams)
        working = [await rig.route.open(approval) for approval in approvals]
        await until(lambda: len(rig.effects()) == tools, "the tools to begin")
        began = asyncio.get_running_loop().time()
        rig.server.child.terminate()
        for call in [await call.finish() for call in calls]:
            expect(call.complete and call.last("RUN_ERROR").get("code") == "shutting-down", "a stream was cut")
        for call in [await call.finish() for call in working]:
            expect("deployed" in call.last("TOOL_CALL_RESULT").get("content", ""), "a claimed tool gave no result")
        await until(lambda: rig.server.child.poll() is not None, "the server to exit")
        took = asyncio.get_running_loop().time() - began
        stalled.leave()
        unsent.leave()
        expect(set(rig.effects().values()) == {1}, "a tool ran twice")
    return f"{streams} streams got a terminal event, {tools} claimed tools finished, and the exit took {took:.1f} s"
