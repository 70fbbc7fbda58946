"""Keeps the benchmark working. Nothing here depends on how fast anything is."""

import json

import pytest

from benchmarks import publishing, workloads
from benchmarks.chart import chart
from benchmarks.contestants import CONTESTANTS
from benchmarks.harness.load import Call
from benchmarks.harness.processes import MOCK, ROOT, Failed, started
from benchmarks.race import race
from benchmarks.report import report


@pytest.mark.parametrize("name", CONTESTANTS)
async def test_each_contestant_delivers_every_delta_and_runs_its_tool(name):
    if name == "tanstack" and not (ROOT / "benchmarks/node_modules/@tanstack/ai").exists():
        pytest.skip("needs Node, and npm ci in benchmarks/")
    async with started(MOCK) as mock, CONTESTANTS[name].start(mock) as server:
        await workloads.stream_once(server.route, 300)
        if name not in ("proxy", "ai-sdk") and "short-run" not in CONTESTANTS[name].only:
            await workloads.approve_once(server.route, 10)
        assert (await workloads.memory(server, streams=3))["base_mb"] > 0


async def test_a_race_gives_a_figure_for_each_server():
    samples = await race(["paced", "approval-10", "throughput", "startup"], ["floor", "agui", "sqlite"], rounds=1)
    assert samples["delay_p99_ms"].keys() == {"floor", "agui", "direct"}
    assert all(samples[metric]["agui"][0] > 0 for metric in ("paced_us", "approval_10_ms", "startup_s"))
    assert samples["approvals_per_s"].keys() == {"sqlite"}
    assert "Paced: agui ÷ floor" in report(samples)


@pytest.mark.parametrize("deltas", [[" 0", " 2"], [" 0", " 2", " 1"], [" 0", " 1", " 1", " 2"]])
def test_a_lost_reordered_or_repeated_delta_fails_the_sample(deltas):
    call = Call()
    for event in [*({"type": "TEXT_MESSAGE_CONTENT", "delta": delta} for delta in deltas), {"type": "RUN_FINISHED"}]:
        call.on_body(f"data: {json.dumps(event)}\n\n".encode())
    call.on_message_complete()
    with pytest.raises(Failed, match="deltas"):
        call.check_delivered(3)


def test_a_missed_target_is_reported_as_missed():
    text = report({"paced_us": {"floor": [10], "agui": [21], "fastapi": [63]}})
    assert "| Paced: agui ÷ floor | at most 1.4 | 2.10 | **no** |" in text
    assert "| Paced: FastAPI by hand ÷ agui | at least 2.5 | 3.00 | yes |" in text


def test_the_page_and_its_chart_show_the_stored_results():
    results = json.loads(publishing.RESULTS.read_text())
    assert report(results["samples"]) in publishing.PAGE.read_text()
    assert publishing.CHART.read_text() == chart(results["samples"])
