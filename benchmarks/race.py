"""Runs the workloads in rounds. Each round takes the contestants in a new order, so that noise hits them alike."""

import os
import random
import sys
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.contestants import CONTESTANTS, Running
from benchmarks.harness.load import Route
from benchmarks.harness.processes import MOCK, allow_many_sockets, started

Samples = dict[str, dict[str, list[float]]]
"""By metric, then by contestant."""

DIRECT = "direct"
"""The mock model read with no server in between: the delay that the rig itself has."""


class Workload(NamedTuple):
    measure: Callable[[Running], Awaitable[workloads.Sample]]
    rounds: int
    without: Collection[str] = ()
    fresh: bool = False
    """Each sample needs a server that has just started."""
    everyone: bool = True
    """Otherwise, just the contestants that are `only` for it."""


# The mock's AG-UI side has no tools, so the proxy takes part in no approval.
WORKLOADS = {
    "paced": Workload(workloads.paced, 9),
    "burst": Workload(workloads.burst, 9),
    "approval-10": Workload(partial(workloads.approval, history=10), 25, ["proxy"]),
    "approval-2000": Workload(partial(workloads.approval, history=2000), 15, ["proxy"]),
    "approval-20000": Workload(partial(workloads.approval, history=20_000), 5, ["proxy", "langgraph"]),
    "throughput": Workload(workloads.throughput, 5, everyone=False),
    "short-run": Workload(workloads.short_run, 15, everyone=False),
    "startup": Workload(workloads.startup, 9, fresh=True),
    "memory": Workload(workloads.memory, 1, fresh=True),
}


async def race(chosen: Sequence[str], names: Sequence[str], rounds: int | None = None) -> Samples:
    allow_many_sockets()
    # The server has one core to itself. The mock and the load share another.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    samples: Samples = {}
    async with AsyncExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        mock = await stack.enter_async_context(started(MOCK))
        warm = {DIRECT: Running(mock, Route(mock.port, "/agui"))}
        for name in names:
            warm[name] = await stack.enter_async_context(CONTESTANTS[name].start(mock, cores[-1]))
            await _warm_up(name, warm[name].route)
        for title in chosen:
            workload = WORKLOADS[title]
            field = [name for name in names if _takes_part(name, title)]
            field += [DIRECT] * (title == "paced")
            for number in range(rounds or workload.rounds):
                print(f"{title}, round {number + 1}", file=sys.stderr)
                for name in random.Random(number).sample(field, len(field)):
                    async with AsyncExitStack() as one:
                        server = warm[name]
                        if workload.fresh:
                            server = await one.enter_async_context(CONTESTANTS[name].start(mock, cores[-1]))
                        for metric, value in (await _sample(name, workload, server)).items():
                            samples.setdefault(metric, {}).setdefault(name, []).append(round(value, 3))
    return samples


def _takes_part(name: str, title: str) -> bool:
    workload, only = WORKLOADS[title], CONTESTANTS[name].only
    return title in only if only else workload.everyone and name not in workload.without


async def _warm_up(name: str, route: Route) -> None:
    for _ in range(CONTESTANTS[name].warm_ups):
        await workloads.stream_once(route, 500)
        for call in await route.open_streams([f"stream n=50 rate=100 at={index / 20}" for index in range(20)]):
            await call.finish()
        if _takes_part(name, "approval-10") or _takes_part(name, "throughput"):
            await workloads.approve_once(route, 200)


async def _sample(name: str, workload: Workload, server: Running) -> workloads.Sample:
    try:
        sample = await workload.measure(server)
    except Exception as error:
        error.add_note(f"The server was {name}. Its last output:\n{server.process.output()[-1500:]}")
        raise
    await server.process.settle()
    return {metric: value for metric, value in sample.items() if name != DIRECT or metric.startswith("delay")}
