"""Fields and records that version 1 gained after the first release. Never edit the sample; add another."""

import json
import time
from pathlib import Path

import httpx
import pytest

from agui.stores import Entry, MemoryStore
from agui_server import Server
from tests.runtime.frozen import SOURCES
from tests.support.replica import Replica

SAMPLE = json.loads((Path(__file__).parent / "samples/version-1-additions.json").read_text())


@pytest.fixture(autouse=True)
def a_minute_later(monkeypatch):
    shift, now = SAMPLE["time"] + 60 - time.time(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + shift)


async def store_with(records):
    store = MemoryStore()
    await store.write({key: Entry(value.encode(), 3600) for key, value in records.items()})
    return store


@pytest.mark.parametrize("name", SAMPLE["cases"])
async def test_a_frozen_request_gets_what_it_got(name):
    case = SAMPLE["cases"][name]
    source, ran = SOURCES[case["source"]]()
    seen = await Replica(source, keys=[SAMPLE["key"]], store=await store_with(case["records"])).post(case["request"])
    assert (seen.code, len(seen.interrupts), [list(item) for item in ran]) == (case["code"], case["asks"], case["runs"])
    assert all(result.startswith(start) for result, start in zip(seen.results, case["results"], strict=True))


async def test_the_inbox_still_knows_a_pause_that_was_left_behind():
    case, (source, ran) = SAMPLE["closed"], SOURCES["approval"]()
    server = Server(source, durable=True, secret=case["key"], store=await store_with(case["records"]))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost") as http:
        reply = await http.post(f"/agents/desk/interrupts/{case['id']}", json={"status": "resolved", "payload": True})
    await server.close()
    assert (reply.status_code, reply.json()["error"]["code"], ran) == (409, "stale", [])
