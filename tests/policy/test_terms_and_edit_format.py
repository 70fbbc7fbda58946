"""A pause's `terms` and a result's `edit`, as they were first stored. Never edit the sample."""

import json
from pathlib import Path

import pytest

from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.durable.people import eventually
from tests.policy.test_server import branch

SAMPLE = json.loads((Path(__file__).parent / "samples" / "terms-and-edit-1.json").read_text())


@pytest.fixture
async def world(monkeypatch):
    """Two minutes later, with neither the retention nor the callback that the sample's server had."""
    store = await thaw(SAMPLE, MemoryStore(), monkeypatch, later=120)
    async with branch(store=store, secret=SAMPLE["secret"], auditors="bob") as running:
        yield running


async def test_a_frozen_pause_expires_under_its_own_retention(world):
    async def entries():
        return (await world.bob.get("/decisions", threadId="expiring"))["decisions"]

    await eventually(entries)
    await world.ann.call("DELETE", "/threads/expiring")
    assert [(item["via"], item["answers"][0]["arguments"]) for item in await entries()] == [("expired", '{"amount":1}')]
    assert len(await world.store.members("outbox:on_decision")) == 1


async def test_a_frozen_result_brings_its_edit(world):
    tab = await world.ann.tab("edited", SAMPLE["messages"]).say("thanks")
    calls = [call["function"]["arguments"] for message in tab.messages for call in message.get("toolCalls", ())]
    assert (calls, world.ran) == (['{"amount":7}'], [])
