"""The lists of open pauses, as they were first stored. Never edit the sample."""

import json
from pathlib import Path

from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.durable.people import durable
from tests.durable.shop import notes

SAMPLE = json.loads((Path(__file__).parent / "samples" / "inbox-1.json").read_text())


async def test_frozen_pauses_are_listed_for_their_people_and_leave_when_answered(monkeypatch):
    store = await thaw(SAMPLE, MemoryStore(), monkeypatch)

    async def threads(person, **query):
        return list(dict.fromkeys(item["threadId"] for item in await person.inbox(**query)))

    async with durable(store=store, secret=SAMPLE["secret"]) as world:
        assert await threads(world.ann) == ["one", "three"]
        assert await threads(world.bob) == ["one", "two", "four"]
        assert await threads(world.manager) == ["one", "four"]
        (item,) = await world.manager.inbox(threadId="four")
        assert (await world.manager.decide(item)).status_code == 202
        await world.bob.settled("four")
    assert notes("ran") == ["E"]
    left = [member for name in SAMPLE["indexes"] for member in await store.members(name)]
    assert left and not any(member.endswith(item["batchId"]) for member in left)
