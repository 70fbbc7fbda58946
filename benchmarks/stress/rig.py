"""A server to put under stress, with its mock model, and what every stress run asks of it."""

import asyncio
import json
import re
import resource
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from benchmarks.contestants import CONTESTANTS, Contestant
from benchmarks.harness.load import Json, Route, new_run, resume_of
from benchmarks.harness.processes import AGUI, MOCK, Process, allow_many_sockets, expect, started
from benchmarks.workloads import stream_once

_SERVE = (*AGUI, "serve", "benchmarks.stress.agents:agents")
_MEMORY_CAP = 1024**3
_FAULT = re.compile('"level": "error"|Traceback|never awaited|never retrieved|Unclosed')


class Rig:
    def __init__(self, server: Process, route: Route, mock: Process) -> None:
        self.server = server
        self.route = route
        self.mock = mock

    def agent(self, name: str) -> Route:
        return Route(self.server.port, f"/agents/{name}")

    async def check_serving(self) -> None:
        await stream_once(self.route, 5)

    async def pause(self, ticket: str) -> Json:
        """Run up to an approval, and return the request that gives it."""
        run = new_run(f"call name=deploy ticket={ticket}")
        return resume_of(run, await self.route.post(run))

    def effects(self) -> Counter[str]:
        """How often the approved tool has begun, for each ticket."""
        log = self.server.folder / "effects.log"
        return Counter(log.read_text().split() if log.exists() else ())

    async def census(self) -> dict[str, int]:
        """The server's live tasks and objects, after a garbage collection."""
        counts: dict[str, int] = json.loads("".join((await self.agent("census").post(new_run(""))).deltas()))
        return counts

    async def check_drained(self, tasks: int, descriptors: int) -> None:
        """Wait until the server is back to so many tasks and open files, or fewer."""
        for _ in range(200):
            now = (await self.census())["tasks"], self.server.descriptors()
            if now[0] <= tasks and now[1] <= descriptors:
                return
            await asyncio.sleep(0.25)
        expect(False, f"{now[0]} tasks and {now[1]} open files are left, and not {tasks} and {descriptors}")

    def cap_memory(self) -> None:
        resource.prlimit(self.server.pid, resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))


@asynccontextmanager
async def rigged(
    env: Mapping[str, str] | None = None, *, proxy: bool = False, provoked: str = "a failure on purpose"
) -> AsyncIterator[Rig]:
    """At the end, the server's log must hold no error other than those that say `provoked`."""
    allow_many_sockets()
    contestant = CONTESTANTS["proxy"] if proxy else Contestant("agui", _SERVE, "/agents/desk", env or {})
    async with started(MOCK) as mock, contestant.start(mock) as (server, route):
        rig = Rig(server, route, mock)
        await rig.check_serving()
        yield rig
        faults = [line for line in server.output().splitlines() if _FAULT.search(line) and provoked not in line]
        expect(not faults, f"the server logged {len(faults)} faults, such as: {''.join(faults[:1])[-3000:]}")
