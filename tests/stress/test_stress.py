"""Each stress run at a small size. They hold their own checks, and raise if the server fails one."""

from functools import partial

import pytest

from benchmarks.stress import churn, crowds, limits, outages, stalls

RUNS = {
    "open streams leave nothing behind": partial(crowds.open_streams, 200),
    "paced streams get every delta": partial(crowds.paced_streams, 30, 25),
    "SIGTERM under load ends every stream": partial(crowds.sigterm, 20, 3),
    "stalled readers are dropped": partial(stalls.stalled_readers, 5, patience=2),
    "a model that never awaits freezes nothing": stalls.spinning_model,
    "a silent model times out": partial(stalls.silent_model, 10),
    "slow bodies are refused": partial(stalls.slow_bodies, 30, patience=2),
    "an endless line ends its run": partial(stalls.endless_line, 1),
    "a locked file loses no answer": partial(outages.locked_file, 3),
    "a full disk loses no answer": partial(outages.full_disk, 3),
    "input past each limit is refused": limits.past_the_limits,
    "churn runs no tool twice": partial(churn.churn, 600),
    "durable churn runs no tool twice": partial(churn.churn, 300, durable=True),
}


@pytest.mark.parametrize("name", RUNS)
async def test_under_stress(name):
    await RUNS[name]()
