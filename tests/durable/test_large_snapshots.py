"""The logs of a thread share their large snapshots."""

import asyncio
import base64
import random

import pytest

from tests.durable.people import durable, eventually, frames
from tests.durable.shop import notes


def noise(seed, size):
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


def picture(seed, size):
    source = {"type": "data", "value": noise(seed, size), "mimeType": "image/png"}
    return {"id": f"picture-{seed}", "role": "user", "content": [{"type": "image", "source": source}]}


async def replay(person, run, offset=-1):
    return [event for _, event in frames(await person.call("GET", runId=run, offset=offset))]


async def paused(tab, text, **fields):
    await tab.say(text, **fields)
    await tab.person.on_record(tab.body)
    return tab.body["runId"], tab.events


def stored_pieces(store):
    return [value for key in store._values.items if key.startswith("piece:") and (value := store._values.get(key))]


async def test_twenty_approvals_store_an_image_twice_and_each_replays_as_it_was_sent():
    async with durable() as world:
        tab, runs = world.ann.tab(messages=[picture(1, 5_000_000)]), []
        for number in range(20):
            runs.append(await paused(tab, f"pay {number}"))
            await tab.answer()
        await world.ann.on_record(tab.body)
        assert len(notes("ran")) == 20
        assert 10_000_000 < len(world.store.everything()) < 12_000_000
        for run, events in (runs[0], runs[-1]):
            assert await replay(world.ann, run) == events
            assert await replay(world.ann, run, len(events) - 1) == events[-1:]


async def test_a_large_state_and_text_that_is_cut_inside_a_character_replay_whole():
    state = {"text": "é\u2028\0😀" * 50_000}
    async with durable() as world:
        tab = world.ann.tab(messages=[{"id": "long", "role": "user", "content": "😀" * 100_000}])
        run, events = await paused(tab, "pay A", state=state)
        assert any("\ufffd" in piece.decode(errors="replace") for piece in stored_pieces(world.store))
        assert await replay(world.ann, run) == events


@pytest.mark.parametrize(("kind", "grown"), [("base64", 5000), ("prose", 5000), ("records", 1)])
async def test_what_follows_a_change_of_length_is_still_shared(kind, grown):
    rng = random.Random(1)
    words = [noise(number, rng.randint(4, 12)).lower() for number in range(500)]
    document = {
        "base64": noise(1, 1_000_000),
        "records": [{"id": number, "done": False, "name": rng.choice(words)} for number in range(25_000)],
        "prose": " ".join(rng.choices(words, k=130_000)),
    }[kind]
    async with durable() as world:
        for number in range(10):
            state = {"notes": "n" * grown * number, "document": document}
            await paused(world.ann.tab("one"), "pay A", state=state)
        assert 800_000 < sum(map(len, stored_pieces(world.store))) < 2_500_000


async def test_a_short_run_does_not_cut_the_life_of_a_long_runs_pieces():
    async def show(input):
        yield {"type": "STATE_SNAPSHOT", "snapshot": {"text": noise(1, 400_000)}}
        if input.messages[-1].content == "long":
            await go.wait()

    go = asyncio.Event()
    async with durable(show, run_retention=0.2) as world:
        long, short = (world.ann.at("show").tab("one") for _ in range(2))
        saying = asyncio.create_task(long.say("long"))
        before = await eventually(lambda: stored_pieces(world.store))
        await paused(short, "short")
        await asyncio.sleep(0.3)
        assert stored_pieces(world.store) == before
        go.set()
        await saying


async def test_a_rollback_erases_the_pieces_of_later_runs_alone_and_a_deletion_all():
    async with durable() as world:
        tab = world.ann.tab(messages=[picture(1, 400_000)])
        first, events = await paused(tab, "pay A")
        (checkpoint,), before = await tab.checkpoints(), stored_pieces(world.store)
        await tab.answer()
        tab.messages.append(picture(2, 400_000))
        await paused(tab, "pay B")
        assert len(stored_pieces(world.store)) > len(before) > 0
        await world.ann.call("POST", f"{tab.path}/rollback", {"checkpointId": checkpoint["id"]})
        assert sorted(stored_pieces(world.store)) == sorted(before)
        assert await replay(world.ann, first) == events
        await world.ann.call("DELETE", tab.path)
        assert noise(1, 400_000)[:100] not in world.store.everything()
        assert stored_pieces(world.store) == []


async def test_a_run_that_outlasts_its_threads_deletion_leaves_no_piece(monkeypatch):
    async def late(input):
        await eventually(lambda: deleted)
        yield {"type": "STATE_SNAPSHOT", "snapshot": {"text": noise(1, 2_000_000)}}
        sent.append(True)

    deleted, sent = [], []
    monkeypatch.setattr("agui.durable.service.POLL_SECONDS", 60)
    async with durable(late) as world:
        tab = world.ann.at("late").tab()
        saying = asyncio.create_task(tab.say("hi"))
        await eventually(lambda: "thread:" in "".join(world.store._values.items))
        deleted.append(await tab.person.call("DELETE", tab.path))
        await saying
    assert sent and world.store.written > 1_800_000
    assert stored_pieces(world.store) == []


async def test_a_lost_piece_fails_the_replay_and_sends_no_part_of_its_snapshot():
    async with durable() as world:
        run, _ = await paused(world.ann.tab(messages=[picture(1, 400_000)]), "pay A")
        await world.store.write({next(key for key in world.store._values.items if key.startswith("piece:")): None})
        events = await replay(world.ann, run)
        assert events[-1]["code"] == "run-lost"
        assert "MESSAGES_SNAPSHOT" not in [event["type"] for event in events]
