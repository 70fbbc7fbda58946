"""Version 2 of a log's chunk, as it was first stored. Never edit the sample. Its pieces are small, to keep it short."""

import json
from pathlib import Path

from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.durable.people import durable, frames

SAMPLE = json.loads((Path(__file__).parent / "samples" / "log-2.json").read_text())
PIECES = [key for key in SAMPLE["values"] if key.startswith("piece:")]


async def test_a_frozen_log_replays_whole_and_its_pieces_go_with_its_thread(monkeypatch):
    store = await thaw(SAMPLE, MemoryStore(), monkeypatch)
    async with durable(store=store) as world:
        replayed = frames(await world.ann.call("GET", runId=SAMPLE["run"], offset=-1))
        assert replayed == list(enumerate(SAMPLE["events"], 1))
        assert (await world.ann.call("DELETE", "/threads/one")).status_code == 204
    assert await store.get(PIECES) == [None] * 6
