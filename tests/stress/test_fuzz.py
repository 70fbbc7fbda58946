import pytest

from benchmarks.fuzz.__main__ import fuzz
from benchmarks.fuzz.targets import TARGETS

INPUTS = {"sse": 5000, "seals": 10, "answers": 60}


@pytest.mark.parametrize("target", TARGETS)
async def test_no_input_hangs_crashes_or_breaks_the_stream(target):
    count = INPUTS.get(target, 150)
    assert await fuzz(target, range(count)) == count
