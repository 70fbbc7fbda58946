"""A caller's own threads give the same inbox as a look through everyone's pauses."""

import pytest

from tests.durable.people import durable
from tests.durable.test_inbox_neighbours import Watched


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_thread_id_that_others_use_too_costs_only_ones_own_pause():
    async with durable(store=Watched()) as world:
        for person in (world.bob, world.ann, world.manager):
            await person.tab("main").say("refund A")
        expected = [item["id"] for item in await world.manager.inbox(threadId="main") if item["requester"] == "ann"]
        world.store.pauses_read = []
        assert [item["id"] for item in await world.ann.inbox(threadId="main")] == expected
        assert len(world.store.pauses_read) == len(expected) == 1


async def test_forks_and_rollbacks_are_paged_as_an_approver_sees_them():
    async with durable() as world:
        for _ in range(6):
            await world.bob.tab().say("refund B")
        forked, undone = await world.ann.tab().say("refund A"), await world.ann.tab().say("hello")
        for name in ("one", "two"):  # Their pauses are all of the same microsecond.
            await world.ann.call("POST", f"{forked.path}/fork", {"threadId": name})
        await undone.say("refund C")
        await world.ann.call("POST", f"{undone.path}/rollback", {"checkpointId": (await undone.checkpoints())[0]["id"]})

        pages = [await world.ann.get("/interrupts", limit=1)]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(await world.ann.get("/interrupts", limit=1, cursor=cursor))
        threads = [item["threadId"] for page in pages for item in page["interrupts"]]
        assert threads == [item["threadId"] for item in await world.manager.inbox() if item["requester"] == "ann"]
        assert sorted(threads) == sorted([forked.thread, "one", "two"])
