"""Fields that version 1 has gained, as they were first stored. Never edit the samples."""

import json
from pathlib import Path

import pytest

from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.durable.people import eventually
from tests.policy.test_server import branch

SAMPLES = Path(__file__).parent / "samples"
TERMS_AND_EDIT = json.loads((SAMPLES / "terms-and-edit-1.json").read_text())
LEFT_BATCH = json.loads((SAMPLES / "left-batch-1.json").read_text())


@pytest.fixture
async def world(monkeypatch):
    """Two minutes later, with neither the retention nor the callback that the sample's server had."""
    store = await thaw(TERMS_AND_EDIT, MemoryStore(), monkeypatch, later=120)
    async with branch(store=store, secret=TERMS_AND_EDIT["secret"], auditors="bob") as running:
        yield running


async def test_a_frozen_pause_expires_under_its_own_retention(world):
    async def entries():
        return (await world.bob.get("/decisions", threadId="expiring"))["decisions"]

    await eventually(entries)
    await world.ann.call("DELETE", "/threads/expiring")
    assert [(item["via"], item["answers"][0]["arguments"]) for item in await entries()] == [("expired", '{"amount":1}')]
    assert len(await world.store.members("outbox:on_decision")) == 1


async def test_a_frozen_result_brings_its_edit(world):
    tab = await world.ann.tab("edited", TERMS_AND_EDIT["messages"]).say("thanks")
    calls = [call["function"]["arguments"] for message in tab.messages for call in message.get("toolCalls", ())]
    assert (calls, world.ran) == (['{"amount":7}'], [])


async def test_a_frozen_closing_in_a_fork_leads_to_what_the_original_ran_later(monkeypatch):
    store = await thaw(LEFT_BATCH, MemoryStore(), monkeypatch, later=120)
    async with branch(store=store, secret=LEFT_BATCH["secret"]) as world:
        tab = await world.ann.tab("fork", LEFT_BATCH["messages"]).say("thanks")
    results = [message["content"] for message in tab.messages if message["role"] == "tool"]
    assert (results, world.ran) == (["pay 60 done"], [])
