"""One caller's inbox does not suffer from other callers' pauses."""

import pytest

from agui import Caller
from tests.durable.people import Switched, durable
from tests.durable.shop import notes
from tests.server.wire import refusal


@pytest.mark.parametrize("fault", [lambda: {}["password"], lambda: Caller("manager")], ids=["raises", "wrong caller"])
async def test_a_requester_who_cannot_be_loaded_hides_only_their_own_pauses(caplog, fault):
    broken = set()
    async with durable(load_caller=lambda name: fault() if name in broken else Caller(name)) as world:
        tab = await world.bob.tab().say("refund B")
        await world.bob.tab().say("refund C")
        await world.ann.tab().say("refund A")
        hidden, _, anns = await world.manager.inbox()
        broken.add("bob")
        assert await world.manager.inbox() == [anns]
        assert caplog.text.count("load_caller failed for 'bob'") == 1
        assert (len(await world.ann.inbox()), len(await world.bob.inbox())) == (1, 2)
        for reply in (
            await world.manager.call("GET", f"/interrupts/{hidden['id']}"),
            await world.manager.decide(hidden),
        ):
            assert refusal(reply) == (503, "tools-unavailable") and "password" not in reply.text
        assert notes("ran") == []
        broken.clear()
        assert (await world.manager.decide(hidden)).status_code == 202
        await world.bob.settled(tab.thread)
        assert notes("ran") == ["B"]


class Counting(Switched):
    reads = 0

    async def get(self, keys):
        self.reads += any(key.startswith("votes:") for key in keys)
        return await super().get(keys)


async def test_others_pauses_cost_no_reads_of_their_own():
    async with durable(store=Counting()) as world:
        await world.bob.tab().say("pay B")
        for verb in ("pay", "refund") * 3:
            await world.ann.on_record((await world.ann.tab().say(f"{verb} A")).body)
        world.store.reads = 0
        assert (len(await world.bob.inbox()), world.store.reads) == (1, 2)  # All ballots, then his own standing.


@pytest.fixture
def short_scans(monkeypatch):
    monkeypatch.setattr("agui.durable.records._SCAN_STEP", 2)
    monkeypatch.setattr("agui.durable.inbox.MAX_SCANNED", 2)
    monkeypatch.setattr("agui.durable.inbox.MAX_SCANNED_IF_EMPTY", 4)


async def test_a_page_looks_further_for_its_first_item(world, short_scans):
    for person in (world.ann, world.ann, world.ann, world.bob):
        await person.tab().say("pay A")
    page = await world.bob.get("/interrupts")
    assert ([item["requester"] for item in page["interrupts"]], page.get("nextCursor")) == (["bob"], None)


@pytest.mark.parametrize("same_moment", [False, True])
async def test_an_empty_pages_cursor_skips_nothing(world, short_scans, monkeypatch, same_moment):
    if same_moment:
        monkeypatch.setattr("agui.durable.records.oldest_first", lambda micros, key: f"{1:016d}.{key}")
    for _ in range(5):
        await world.ann.tab().say("pay A")
    keys = [item["batchId"] for item in await everything_for(world.ann)]
    first = await world.bob.get("/interrupts")
    assert (len(keys), first["interrupts"]) == (5, [])
    assert same_moment or first["nextCursor"].endswith("." + "z" * 22)
    assert [item["batchId"] for item in await world.ann.inbox(cursor=first["nextCursor"])] == keys[4:]


async def everything_for(person, cursor=""):
    page = await person.get("/interrupts", cursor=cursor)
    return page["interrupts"] + (await everything_for(person, page["nextCursor"]) if "nextCursor" in page else [])
