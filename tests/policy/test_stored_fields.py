"""Fields that version 1 has gained, as they were first stored. Never edit the samples."""

import json
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agui.stores import Entry, MemoryStore
from tests.durable.people import eventually
from tests.policy.test_server import branch

SAMPLES = Path(__file__).parent / "samples"
TERMS_AND_EDIT = json.loads((SAMPLES / "terms-and-edit-1.json").read_text())
LEFT_BATCH = json.loads((SAMPLES / "left-batch-1.json").read_text())


@asynccontextmanager
async def two_minutes_after(sample, monkeypatch):
    now, store = time.time, MemoryStore()
    behind = now() - sample["at"] - 120
    monkeypatch.setattr(time, "time", lambda: now() - behind)
    await store.write({key: Entry(value.encode(), 3600) for key, value in sample["values"].items()})
    for name, members in sample.get("indexes", {}).items():
        for member in members:
            await store.index(name, member, 3600)
    async with branch(store=store, secret=sample["secret"], auditors="bob") as running:
        yield running


@pytest.fixture
async def world(monkeypatch):
    """With neither the retention nor the callback that the sample's server had."""
    async with two_minutes_after(TERMS_AND_EDIT, monkeypatch) as running:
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
    async with two_minutes_after(LEFT_BATCH, monkeypatch) as world:
        tab = await world.ann.tab("fork", LEFT_BATCH["messages"]).say("thanks")
    results = [message["content"] for message in tab.messages if message["role"] == "tool"]
    assert (results, world.ran) == (["pay 60 done"], [])
