"""Executor handles pass between the released code and today's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.pauses import KINDS, new_order, paid
from tests.release.released import released_path
from tests.support.serving import ROOT, environment

JOB = """
import asyncio, json, sys
import agui
from tests.release import app
from tests.release.pauses import KINDS

async def step(name, order, handle):
    kind = KINDS[name]
    async with agui.Executor(getattr(app, kind.agent)) as executor:
        if handle is None:
            return (await executor.execute(kind.message(order), forwarded_props=kind.props)).handle
        try:
            return type(await executor.resume(handle, list(map(kind.accept, executor.interrupts(handle))))).__name__
        except agui.Refusal as refusal:
            return refusal.code

print(json.dumps([agui.__file__, [asyncio.run(step(*job)) for job in json.load(sys.stdin)]]))
"""
NAMES = [name for name in KINDS if name != "proxy"]


@pytest.mark.parametrize(("maker", "other"), [("old", "new"), ("new", "old")])
def test_a_handle_runs_its_tool_once_in_either_version(settings, tmp_path, maker, other):
    ledger, orders = tmp_path / "ledger", [new_order() for _ in NAMES]

    def run(version, handles):
        path = f"{released_path()}:{ROOT}" if version == "old" else ROOT
        env = environment(settings | {"LEDGER": ledger, "PYTHONPATH": path})
        jobs = json.dumps(list(zip(NAMES, orders, handles, strict=True)))
        output = subprocess.check_output([sys.executable, "-c", JOB], input=jobs, text=True, env=env, cwd=tmp_path)
        code, results = json.loads(output)
        assert Path(code).is_relative_to(ROOT / ".cache") == (version == "old")
        return results

    handles = run(maker, [None] * len(NAMES))
    results = {version: run(version, handles) for version in (other, maker)}
    assert results["new"] == ["Completed"] * len(NAMES)
    assert [paid(ledger, order) for order in orders] == [KINDS[name].total for name in NAMES]
