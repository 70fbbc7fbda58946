"""Clients and models that stop, trickle, or never stop."""

import asyncio

from benchmarks.harness.load import new_run
from benchmarks.harness.processes import expect, until
from benchmarks.stress.crowds import SPARE
from benchmarks.stress.rig import rigged

MAX_MB_PER_STALLED_READER = 16
"""The kernel takes about 4 MB before a socket blocks, and the run keeps that text for its transcript."""


async def stalled_readers(readers: int = 100, patience: float = 5) -> str:
    """Each is offered 400 MB, and reads none of it."""
    async with rigged({"AGUI_CLIENT_TIMEOUT": str(patience)}) as rig:
        tasks, files, base = (await rig.census())["tasks"], rig.server.descriptors(), rig.server.megabytes()
        calls = []
        for _ in range(readers):
            calls.append(await rig.route.open(new_run("stream n=100000 pad=4000")))
            calls[-1].transport.pause_reading()
        await rig.check_serving()
        await rig.check_drained(tasks, files + 1)
        each = (rig.server.megabytes("VmHWM") - base) / readers
        expect(each < MAX_MB_PER_STALLED_READER, f"each stalled reader took {each:.1f} MB")
        for call in calls:
            call.leave()
    return f"{readers} stalled readers took {each:.1f} MB each, and were dropped with their model calls"


async def spinning_model() -> str:
    """It never awaits, and gives text or nothing but empty deltas."""
    async with rigged() as rig:
        tasks, files = (await rig.census())["tasks"], rig.server.descriptors()
        for prompt in ("word", " "):
            (call,) = await rig.agent("spinning").open_streams([prompt])
            await rig.check_serving()
            call.leave()
            await rig.check_drained(tasks, files + SPARE)
    return "other runs were served beside a model that never awaits, and it stopped when its client left"


async def silent_model(streams: int = 200) -> str:
    async with rigged() as rig:
        tasks, files = (await rig.census())["tasks"], rig.server.descriptors()
        calls = [await rig.agent("hasty").open(new_run("stream n=1000 rate=0.001")) for _ in range(streams)]
        codes = {(await call.finish()).last("RUN_ERROR").get("code") for call in calls}
        expect(codes == {"model-timeout"}, f"runs on a silent model ended with {codes}")
        await rig.check_drained(tasks, files + SPARE)
    return f"{streams} runs whose model fell silent ended with model-timeout"


async def slow_bodies(senders: int = 1000, patience: float = 3) -> str:
    """Each sends a byte now and then."""
    async with rigged({"AGUI_CLIENT_TIMEOUT": str(patience)}) as rig:
        tasks, files = (await rig.census())["tasks"], rig.server.descriptors()
        calls = [await rig.route.open_unfinished(1_000_000, b"{") for _ in range(senders)]
        await rig.check_serving()

        def all_ended_or_trickle() -> bool:
            waiting = [call for call in calls if not call.ended.is_set()]
            for call in waiting[:: max(1, len(waiting) // 20)]:
                call.transport.write(b" ")
            calls.append(calls.pop(0))
            return not waiting

        await until(all_ended_or_trickle, "the slow senders to be refused")
        # A byte that crosses the refusal on its way can reset the connection before the answer is read.
        statuses = {call.status for call in await asyncio.gather(*(call.finish() for call in calls)) if call.complete}
        expect(statuses == {408}, f"slow senders got {statuses}")
        await rig.check_drained(tasks, files + SPARE)
    return f"{senders:,} trickling bodies were refused with 408, while other runs were served"


async def endless_line(streams: int = 10) -> str:
    """From a model, and from a proxied server."""
    peaks = []
    for proxy in (False, True):
        async with rigged(proxy=proxy) as rig:
            rig.cap_memory()
            base = rig.server.megabytes()
            for call in await asyncio.gather(*(rig.route.post(new_run("endless")) for _ in range(streams))):
                code = call.last("RUN_ERROR").get("code")
                expect(call.complete and code not in (None, "internal-error"), f"it ended with {call.body[-200:]!r}")
            await rig.check_serving()
            peaks.append((rig.server.megabytes("VmHWM") - base) / streams)
    return f"an endless line ended its run, having taken {peaks[0]:.0f} MB from a model and {peaks[1]:.0f} MB proxied"
