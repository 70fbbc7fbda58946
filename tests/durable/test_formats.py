"""What version 1 stored must be read for ever. samples/v1.json is a whole store, and is never made again."""

import json
from pathlib import Path

import pytest

from agui.stores import Entry
from tests.durable.frozen import thaw
from tests.durable.people import Switched, durable, frames
from tests.durable.shop import notes
from tests.server.wire import refusal

SAMPLE = json.loads((Path(__file__).parent / "samples" / "v1.json").read_text())


@pytest.fixture
async def frozen(monkeypatch):
    store = await thaw(SAMPLE, Switched(), monkeypatch)
    async with durable(store=store) as world:
        yield world


def without_additions(reply):
    if isinstance(reply, dict):
        added = {"agui:approval", "version"}
        added |= {"agent"} if "via" in reply else {"outcome"} if "interruptId" in reply else set()
        return {name: without_additions(item) for name, item in reply.items() if name not in added}
    return list(map(without_additions, reply)) if isinstance(reply, list) else reply


async def test_it_reads_as_it_did(frozen):
    for path, expected in SAMPLE["replies"].items():
        assert without_additions(await frozen.ann.get(path)) == expected
    replayed = frames(await frozen.ann.call("GET", runId=SAMPLE["run"]["runId"]))
    assert [event for _, event in replayed] == SAMPLE["events"]
    assert frames(await frozen.ann.call("POST", body=SAMPLE["run"])) == replayed


async def test_its_open_pause_can_be_found_and_answered(frozen):
    (item,) = await frozen.manager.inbox(threadId="thread-1", **{"context.team": "red"})
    assert (await frozen.manager.decide(item)).status_code == 202
    restored = await frozen.ann.settled("thread-1")
    assert (notes("ran"), restored["state"]) == (["B"], {"step": 2})


async def test_a_later_version_is_refused_and_left_alone(frozen):
    later = {key: value.replace('{"v":1', '{"v":2', 1).encode() for key, value in SAMPLE["values"].items()}
    await frozen.store.write({key: Entry(value, 3600) for key, value in later.items()})
    for method, path in (("GET", "/interrupts"), ("GET", "/threads/thread-1"), ("DELETE", "/threads/thread-1")):
        assert refusal(await frozen.ann.call(method, path)) == (503, "store-unavailable")
    assert await frozen.store.get(list(later)) == list(later.values())
