"""Many runs, of which most are left, cancelled, repeated or failed."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from benchmarks.harness.load import Call, Json, Route, new_run
from benchmarks.harness.processes import expect
from benchmarks.stress.crowds import SPARE
from benchmarks.stress.rig import Rig, rigged

CLIENTS = 16
MAX_GROWTH_MB = 10
MAX_GROWTH_OBJECTS = 2000


@dataclass
class Churn:
    rig: Rig
    rng: random.Random
    durable: bool
    runs: int = 0
    tickets: int = 0
    told: dict[str, set[bool]] = field(default_factory=dict)
    """For each ticket, whether clients were told that its tool ran."""

    async def work_until(self, runs: int) -> None:
        acts: list[Callable[[], Awaitable[None]]] = [self.stream, self.leave, self.free_tool, self.approval]

        async def client() -> None:
            while self.runs < runs:
                await self.rng.choice([*acts, self.cancel] if self.durable else acts)()

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def open(self, run: Json) -> Call:
        self.runs += 1
        return await self.rig.route.open(run)

    async def abandon(self, run: Json) -> None:
        call = await self.open(run)
        await asyncio.sleep(self.rng.choice([0, 0.001, 0.005, 0.02, 0.05]))
        call.leave()

    async def stream(self) -> None:
        (await (await self.open(new_run("stream n=20"))).finish()).check_delivered(20)

    async def leave(self) -> None:
        prompts = ["stream n=1000 rate=50", "stream n=1000 rate=0.01", "stream n=500", "call name=hang ticket=1"]
        await self.abandon(new_run(self.rng.choice(prompts)))

    async def cancel(self) -> None:
        run = new_run("stream n=1000 rate=50")
        call = await self.open(run)
        await call.first_delta()
        await Route(self.rig.server.port, f"{self.rig.route.path}/cancel").post({"runId": run["runId"]})
        outcome = (await call.finish()).last("RUN_FINISHED").get("outcome")
        expect(outcome == {"type": "cancelled"}, f"a cancelled run ended with {call.body[-200:]!r}")

    async def free_tool(self) -> None:
        name, ticket = self.rng.choice([("lookup", "fine"), ("lookup", "failing"), ("hang", "1")])
        call = await (await self.open(new_run(f"call name={name} ticket={ticket}"))).finish()
        call.check_finished()
        failed = "metadata" in call.last("TOOL_CALL_RESULT")
        expect(failed == (ticket != "fine"), f"{name} of {ticket} gave {call.last('TOOL_CALL_RESULT')}")

    async def approval(self) -> None:
        """One pause, answered up to three times at once, by clients that may leave, and then once more."""
        self.runs, self.tickets = self.runs + 1, self.tickets + 1
        ticket = f"{self.rng.choice(['fine', 'fine', 'failing'])}{self.tickets}"
        approve = await self.rig.pause(ticket)
        cancel = approve | {"resume": [{"interruptId": approve["resume"][0]["interruptId"], "status": "cancelled"}]}
        answers = self.rng.choices([approve, cancel], [3, 1], k=self.rng.randint(1, 3))
        await asyncio.gather(*(self.answer(ticket, answer, stays=self.rng.random() < 0.5) for answer in answers))
        await self.answer(ticket, approve, stays=True)

    async def answer(self, ticket: str, request: Json, *, stays: bool) -> None:
        request = request | {"runId": f"run{self.runs}"}
        if not stays:
            return await self.abandon(request)
        call = await (await self.open(request)).finish()
        if self.durable and call.status == 409:  # The thread has a run at work.
            return None
        result = call.last("TOOL_CALL_RESULT")
        expect(call.complete and result, f"an answer got no result: HTTP {call.status} {call.body[-300:]!r}")
        status = result.get("metadata", {}).get("agui:status", "ok")
        expect(status != "unknown", f"the outcome of {ticket} was lost")
        self.told.setdefault(ticket, set()).add(status in ("ok", "error"))
        return None


async def churn(runs: int = 50_000, *, durable: bool = False, seed: int = 0) -> str:
    """Growth is measured from the first fifth of the runs, by when caches and pools are full."""
    async with rigged({"AGUI_DURABLE": "1", "AGUI_DETACHED_TIMEOUT": "0.2"} if durable else {}) as rig:
        # Idle connections to the model are kept for a while, and the store's threads and timers come on first use.
        tasks, files = (await rig.census())["tasks"] + 2, rig.server.descriptors() + SPARE + 4 * CLIENTS
        work, marks = Churn(rig, random.Random(seed), durable), []
        for goal in (runs // 5, runs):
            await work.work_until(goal)
            await rig.check_drained(tasks, files)
            marks.append((rig.server.megabytes(), (await rig.census())["objects"]))
        megabytes, objects = (after - before for before, after in zip(*marks, strict=True))
        expect(megabytes < MAX_GROWTH_MB, f"memory grew by {megabytes:.1f} MB")
        expect(objects < MAX_GROWTH_OBJECTS, f"{objects} more objects are alive")
        effects = rig.effects()
        expect(set(effects.values()) == {1}, f"an approved tool ran twice: {effects.most_common(1)}")
        misled = [ticket for ticket, ran in work.told.items() if ran != {ticket in effects}]
        expect(not misled, f"clients were misinformed of {misled[:5]}")
    return (
        f"{work.runs:,} runs; {len(effects):,} approved tools ran, each once; "
        f"memory {megabytes:+.1f} MB, objects {objects:+}, no task or socket left"
    )
