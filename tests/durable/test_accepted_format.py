"""The `accepted:` and `taking:` records of an inbox answer, as they were first stored. Never edit the sample.

It is a whole store. One replica died before the call could start, and another just after it took its turn to retry.
"""

import json
from pathlib import Path

import pytest

from agui.stores import MemoryStore
from agui_server.durable import takeover
from tests.durable.frozen import thaw
from tests.durable.people import durable, eventually
from tests.durable.test_takeover import MANAGER, Desk, is_forgotten, last_words

SAMPLE = json.loads((Path(__file__).parent / "samples" / "accepted-1.json").read_text())
(TURN,) = [key for key in SAMPLE["values"] if key.startswith("taking:")]


class Watched(MemoryStore):
    turns_refused = 0

    async def write(self, entries, *, expect=None):
        written = await super().write(entries, expect=expect)
        self.turns_refused += TURN in entries and not written
        return written


@pytest.fixture
async def store(monkeypatch):
    monkeypatch.setattr(takeover, "LOOK_SECONDS", 0.05)
    return await thaw(SAMPLE, Watched(), monkeypatch)


async def test_a_frozen_answer_is_carried_out_once_the_frozen_turn_is_over(store):
    desk = Desk(MANAGER)
    async with durable(desk.agent, store=store, secret=SAMPLE["secret"]) as world:
        assert await world.manager.inbox() == []
        await eventually(lambda: store.turns_refused >= 2)
        assert desk.ran == []
        await store.write({TURN: None})
        assert await eventually(lambda: last_words(world.ann, SAMPLE["thread"])) == "Saw: paid A"
        await eventually(lambda: is_forgotten(store))
    assert desk.ran == [("A", None, "manager")]
