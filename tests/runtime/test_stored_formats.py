"""Seals and records of version 1 open in every later release. Never edit the sample; add one for a new version."""

import json
import time
from pathlib import Path

import pytest

from agui.stores import MemoryStore
from agui.stores.base import Entry
from tests.runtime.frozen import SOURCES
from tests.support.replica import Replica

SAMPLE = json.loads((Path(__file__).parent / "samples/version-1.json").read_text())


@pytest.fixture(autouse=True)
def a_minute_later(monkeypatch):
    shift, now = SAMPLE["time"] + 60 - time.time(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + shift)


async def replica_with(source, records):
    store = MemoryStore()
    await store.write({key: Entry(value.encode(), 3600) for key, value in records.items()})
    return Replica(source, keys=[SAMPLE["key"]], store=store)


@pytest.mark.parametrize("recorded", [False, True], ids=["seals", "records"])
@pytest.mark.parametrize("name", SAMPLE["cases"])
async def test_a_frozen_resume_gives_what_it_gave(name, recorded):
    case = SAMPLE["cases"][name]
    for resume in case["resumes"]:
        source, ran = SOURCES[name]()
        seen = await (await replica_with(source, case["records"] if recorded else {})).post(resume["request"])
        assert (seen.text, [item["message"] for item in seen.interrupts]) == (resume["text"], resume["asks"])
        assert json.loads(json.dumps(ran)) == ([] if recorded else resume["runs"])


async def test_a_frozen_closure_still_revokes_its_seals():
    source, ran = SOURCES["approval"]()
    replica = await replica_with(source, SAMPLE["closed"]["records"])
    assert ((await replica.post(SAMPLE["closed"]["request"])).code, ran) == ("conflict", [])


async def test_a_record_of_a_newer_release_is_not_guessed_at():
    case = SAMPLE["cases"]["approval"]
    source, ran = SOURCES["approval"]()
    replica = await replica_with(source, {key: text.replace('"v":1', '"v":2') for key, text in case["records"].items()})
    assert (set((await replica.post(case["resumes"][0]["request"])).faults), ran) == ({"store-unavailable"}, [])
