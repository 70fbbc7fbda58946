"""One caller's inbox does not suffer from other callers' pauses."""

import asyncio

import pytest

from agui import Agent, Approval, Caller, Tool, Toolset
from agui.models import ScriptedModel
from tests.durable.people import Switched, durable
from tests.durable.shop import notes, obey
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


class Watched(Switched):
    def __init__(self):
        super().__init__()
        self.pauses_read, self.lists = [], set()

    async def index(self, index, member, ttl):
        self.lists.add(index)
        await super().index(index, member, ttl)

    async def get(self, keys):
        self.pauses_read += [key for key in keys if key.startswith("pause:")]
        return await super().get(keys)


async def test_someone_whom_no_rule_names_reads_only_their_own_pauses():
    async with durable(store=Watched()) as world:
        for verb in ("pay", "refund") * 3:
            await world.bob.tab().say(f"{verb} B")
            if verb == "refund":
                await world.ann.tab().say("refund A")
        expected = [item["id"] for item in await world.manager.inbox() if item["requester"] == "ann"]
        world.store.pauses_read = []
        assert [item["id"] for item in await world.ann.inbox()] == expected
        assert len(world.store.pauses_read) == len(expected) == 3
        first = await world.ann.get("/interrupts", limit=1)
        assert [item["id"] for item in await world.ann.inbox(cursor=first["nextCursor"])] == expected[1:]


@pytest.mark.parametrize("step", [2, 200])
async def test_an_approver_reads_only_their_own_pauses_and_those_of_their_tools(monkeypatch, step):
    monkeypatch.setattr("agui.durable.records.SCAN_STEP", step)
    async with durable(store=Watched()) as world:
        expected = []
        for _ in range(3):
            for person, text, is_bobs in [
                (world.ann, "audit A", True),
                (world.ann, "pay A", False),
                (world.bob, "pay B", True),
                (world.manager, "refund M", False),
                (world.bob, "audit B", True),  # In two of his lists.
            ]:
                tab = await person.tab().say(text)
                expected += [tab.thread] * is_bobs
        world.store.pauses_read = []
        assert [item["threadId"] for item in await world.bob.inbox()] == expected
        assert len(world.store.pauses_read) == len(expected)
        for limit in (1, 2, 4):
            assert [item["threadId"] for item in await everything_for(world.bob, limit=limit)] == expected


async def test_a_pause_that_ends_leaves_every_list():
    async with durable(store=Watched()) as world:
        tabs = [await world.ann.tab().say("refund A, audit B") for _ in range(3)]
        await world.ann.tab(tabs[0].thread).say("An edited message")
        await tabs[1].answer(None)
        await world.ann.call("DELETE", tabs[2].path)
        await world.ann.on_record(tabs[1].body)
        names = [name for name in world.store.lists if name.startswith(("asked:", "topics:", "inbox:"))]
        assert len(names) == 6
        assert [member for name in names for member in await world.store.members(name)] == []


class Shelf(Toolset):
    def __init__(self, *tools):
        self._tools = tools

    async def tools(self, ctx):
        return self._tools


def _raises(caller):
    raise KeyError


@pytest.mark.parametrize(
    ("approver", "wrap", "might"),
    [
        (None, None, False),
        (lambda caller: caller.id == "meg", None, False),
        (lambda user: user.id == "meg", None, False),
        (lambda caller: caller.id == "ann", None, True),
        (lambda caller, amount: (amount or 0) > 5, None, True),
        (lambda caller, requester: False, None, True),
        (lambda caller, **arguments: bool(arguments), None, True),
        (_raises, None, True),
        (None, Shelf, True),
    ],
)
async def test_others_pauses_are_skipped_only_when_no_rule_could_let_the_caller_in(approver, wrap, might):
    def refund(amount: int) -> str:
        return "ok"

    tool = Tool(refund, approval=Approval(approver=approver))
    agent = Agent("desk", model=ScriptedModel("Hello"), tools=[wrap(tool) if wrap else tool])
    assert await agent._source().might_permit(Caller("ann")) is might


async def test_requesters_are_loaded_side_by_side():
    both = asyncio.Barrier(2)

    async def load(name):
        await both.wait()
        return Caller(name)

    async with durable(load_caller=load) as world:
        for person in (world.ann, world.bob):
            await person.tab().say("refund A")
        assert [item["requester"] for item in await world.manager.inbox()] == ["ann", "bob"]


@pytest.fixture
def short_scans(monkeypatch):
    monkeypatch.setattr("agui.durable.records.SCAN_STEP", 2)
    monkeypatch.setattr("agui.durable.inbox.MAX_SCANNED", 2)
    monkeypatch.setattr("agui.durable.inbox.MAX_SCANNED_IF_EMPTY", 4)


@pytest.fixture
async def world():
    """Its rule takes the requester, so it must be asked about every pause."""

    def pay(order: str) -> str:
        return "paid"

    tool = Tool(pay, approval=Approval(approver=lambda caller, requester: caller.id == requester.id))
    async with durable(Agent("shop", model=ScriptedModel(obey), tools=[tool])) as world:
        yield world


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


async def everything_for(person, cursor="", limit=100):
    page = await person.get("/interrupts", cursor=cursor, limit=limit)
    rest = await everything_for(person, page["nextCursor"], limit) if "nextCursor" in page else []
    return page["interrupts"] + rest
