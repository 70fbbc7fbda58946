"""A SQLite file that cannot be written. No answer may be lost, and no tool may run unrecorded or twice."""

import asyncio
import resource
import sqlite3
from contextlib import closing

from benchmarks.harness.load import Json
from benchmarks.harness.processes import expect
from benchmarks.stress.rig import Rig, rigged


async def locked_file(answers: int = 50) -> str:
    async with rigged(provoked="database is locked") as rig:
        await _answer_all(rig, [await rig.pause("first")])
        with closing(sqlite3.connect(rig.server.folder / ".agui/store.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            approvals = await _refused_in_outage(rig, answers)
        await _answer_all(rig, approvals)
    return f"{answers} answers got their pause back while the file was locked, and each tool ran once afterwards"


async def full_disk(answers: int = 50) -> str:
    """A limit on the size of files stands in for the disk."""
    async with rigged({"AGUI_LOG_LEVEL": "error"}, provoked="disk I/O error") as rig:
        await _answer_all(rig, [await rig.pause("first")])
        size = (rig.server.folder / ".agui/store.db-wal").stat().st_size
        before = resource.prlimit(rig.server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(rig.server.pid, resource.RLIMIT_FSIZE, (size, before[1]))
        approvals = await _refused_in_outage(rig, answers)
        resource.prlimit(rig.server.pid, resource.RLIMIT_FSIZE, before)
        await _answer_all(rig, approvals)
    return f"{answers} answers got their pause back while the disk was full, and each tool ran once afterwards"


async def _refused_in_outage(rig: Rig, answers: int) -> list[Json]:
    approvals = [await rig.pause(f"ticket{number}") for number in range(answers)]
    calls = [await rig.route.open(approval) for approval in approvals]
    await rig.check_serving()
    for call in [await call.finish() for call in calls]:
        outcome = call.last("RUN_FINISHED").get("outcome", {})
        expect(outcome.get("type") == "interrupt", f"the pause did not come back: {call.body[-300:]!r}")
    expect(rig.effects().keys() == {"first"}, "a tool ran without a claim")
    return approvals


async def _answer_all(rig: Rig, approvals: list[Json]) -> None:
    before = rig.effects().total()
    for call in await asyncio.gather(*(rig.route.post(approval) for approval in approvals * 2)):
        expect("deployed" in call.last("TOOL_CALL_RESULT").get("content", ""), f"no result: {call.body[-300:]!r}")
    effects = rig.effects()
    expect(effects.total() == len(effects) == before + len(approvals), "a tool did not run exactly once")
