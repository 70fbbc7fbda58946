import asyncio
import json
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from agui.durable import journal, thread
from tests.durable.people import bearer, durable, eventually
from tests.durable.shop import notes
from tests.server.wire import ask, refusal


async def roll_back(tab, position):
    checkpoint = (await tab.checkpoints())[position]
    response = await tab.person.call("POST", f"{tab.path}/rollback", {"checkpointId": checkpoint["id"]})
    assert response.status_code == 200, response.text
    return response.json()


async def fork(tab, **body):
    response = await tab.person.call("POST", f"{tab.path}/fork", body)
    assert response.status_code == 201, response.text
    return await tab.person.reload(response.json()["threadId"])


async def test_a_reload_restores_messages_state_and_the_open_pause(world):
    tab = await world.ann.tab().say("count A", state={})
    await tab.say("pay B", state={"last": "A"})
    restored = await world.ann.get(tab.path)
    assert (restored["messages"], restored["interrupts"]) == (tab.messages, tab.interrupts)
    assert (restored["state"], restored["title"]) == ({"last": "A"}, "count A")
    assert restored["interruptedRunId"] == tab.body["runId"]
    again = await (await world.ann.reload(tab.thread)).answer()
    restored = await world.ann.get(tab.path)
    assert (restored["messages"], restored["interrupts"], notes("ran")) == (again.messages, [], ["B"])
    assert [item["outcome"] for item in await tab.checkpoints()] == ["success", "interrupt", "success"]


async def test_an_active_run_is_restored_as_its_input_and_its_id(world):
    tab = world.ann.tab()
    running = asyncio.create_task(tab.say("slow A"))
    await eventually(lambda: notes("waiting"))
    restored = await world.ann.get(tab.path)
    assert (restored["activeRun"], restored["messages"]) == ({"runId": tab.body["runId"]}, tab.body["messages"])
    Path("A.go").touch()
    await running
    assert "activeRun" not in await world.ann.get(tab.path)


async def test_a_run_that_was_overtaken_only_adds_its_checkpoint(world):
    old = world.ann.tab()
    running = asyncio.create_task(old.say("slow A"))
    await eventually(lambda: notes("waiting"))
    new = await world.ann.tab(old.thread).say("hello")
    Path("A.go").touch()
    await running
    assert (await world.ann.get(old.path))["messages"] == new.messages
    assert [item["current"] for item in await old.checkpoints()] == [True, False]


@pytest.mark.parametrize(("payload", "code"), [(True, None), (False, "conflict"), (None, None)])
async def test_a_stale_tab_changes_nothing(world, payload, code):
    tab = await world.ann.tab().say("pay A")
    stale = tab.copy()
    await (await tab.answer()).say("thanks")
    before, asked = await world.ann.get(tab.path), len(notes("model"))
    await stale.answer(payload)
    assert stale.code == code
    assert code or stale.messages == tab.messages
    assert await world.ann.get(tab.path) == before
    assert (notes("ran"), len(notes("model")), await world.ann.inbox()) == (["A"], asked, [])


async def test_a_refused_answer_changes_nothing(world):
    tab = await world.ann.tab().say("pay A")
    before, inbox = await world.ann.get(tab.path), await world.ann.inbox()
    await tab.answer({"approved": "yes"})
    assert (await world.ann.get(tab.path), await world.ann.inbox()) == (before, inbox)
    await tab.answer()
    assert (await world.ann.get(tab.path))["messages"] == tab.messages
    assert await world.ann.inbox() == []


async def test_a_pause_that_the_chat_went_past_is_closed_everywhere(world):
    tab = await world.ann.tab().say("pay A")
    (item,) = await world.ann.inbox()
    assert (await tab.say("never mind")).code == "unanswered-interrupt"
    assert ((await world.ann.get(tab.path))["interrupts"], await world.ann.inbox()) == ([], [])
    assert refusal(await world.ann.decide(item)) == (409, "conflict")
    assert notes("ran") == []


async def test_rollback_makes_later_pauses_stale_and_erases_content_but_not_claims(world):
    tab = await world.ann.tab().say("hello")
    kept = tab.messages
    answered = (await tab.say("pay SECRET-1")).copy()
    erased_run = (await tab.answer()).body
    await tab.say("pay SECRET-2")
    assert "SECRET-1" in world.store.everything()

    restored = await roll_back(tab, 0)
    assert (restored["messages"], restored["interrupts"], await world.ann.inbox()) == (kept, [], [])
    assert len(await tab.checkpoints()) == 1
    assert "SECRET" not in world.store.everything()
    assert refusal(await world.ann.call("POST", body=erased_run)) == (410, "run-erased")
    assert (await tab.answer()).code == "stale"
    assert "erased" in (await answered.answer()).text
    assert notes("ran") == ["SECRET-1"]
    assert (await world.ann.get(tab.path))["messages"] == kept
    assert (await (await world.ann.reload(tab.thread)).say("again")).text == "Heard 2: again"


async def test_rollback_to_an_answered_pause_does_not_reopen_it(world):
    tab = await (await world.ann.tab().say("pay A")).answer()
    assert (await roll_back(tab, 0))["interrupts"] == []
    assert (await (await world.ann.reload(tab.thread)).say("and?")).code is None
    assert (notes("ran"), await world.ann.inbox()) == (["A"], [])


@pytest.mark.parametrize("how", ["rollback", "delete"])
async def test_a_run_under_way_is_stopped_and_brings_nothing_back(world, how):
    tab = await world.ann.tab().say("hello")
    running = asyncio.create_task(tab.say("slow SECRET"))
    await eventually(lambda: notes("waiting"))
    await (roll_back(tab, 0) if how == "rollback" else world.ann.call("DELETE", tab.path))
    assert (await running).events[-1]["outcome"] == {"type": "cancelled"}
    await eventually(lambda: "SECRET" not in world.store.everything())
    assert len((await world.ann.get("/threads"))["threads"]) == (how == "rollback")


async def test_deletion_erases_content_and_revokes_pauses_but_keeps_claims_and_who_decided(world):
    tab = await world.ann.tab().say("pay SECRET-1")
    answered = tab.copy()
    await (await tab.answer({"approved": True, "reason": "SECRET-2"})).say("pay SECRET-3")
    for _ in range(2):
        assert (await world.ann.call("DELETE", tab.path)).status_code == 204
    assert "SECRET" not in world.store.everything()
    assert refusal(await world.ann.call("GET", tab.path)) == (404, "unknown-thread")
    assert (await world.ann.get("/threads"), await world.ann.inbox()) == ({"threads": []}, [])
    (decision,) = (await world.ann.get("/decisions"))["decisions"]
    assert (decision["decidedBy"], decision["answers"][0]["approved"], decision["erased"]) == ("ann", True, True)
    assert (await tab.answer()).code == "stale"
    await answered.answer({"approved": True, "reason": "SECRET-2"})
    assert notes("ran") == ["SECRET-1"]
    assert refusal(await world.ann.call("GET", tab.path)) == (404, "unknown-thread")


@pytest.mark.parametrize("first", [0, 1])
async def test_a_fork_has_a_new_seal_and_shares_the_claim(world, first):
    original = await world.ann.tab().say("pay A")
    tabs = [original, await fork(original)]
    assert tabs[1].messages == original.messages
    assert tabs[1].interrupts[0]["id"] != original.interrupts[0]["id"]
    assert original.interrupts[0]["id"] not in str(tabs[1].interrupts)
    await tabs[first].answer()
    assert await world.ann.inbox() == []
    second = await (await world.ann.reload(tabs[1 - first].thread)).answer()
    assert second.text == tabs[first].text
    assert notes("ran") == ["A"]
    for tab in (tabs[first], second):
        assert (await world.ann.get(tab.path))["messages"] == tab.messages


async def test_a_fork_cannot_answer_differently_and_outlives_its_original(world):
    original = await world.ann.tab().say("pay A")
    one, other = await fork(original, threadId="one"), await fork(original)
    await world.ann.call("DELETE", original.path)
    assert (await one.answer()).text.startswith("Result: paid")
    assert (await other.answer(False)).code == "conflict"
    assert notes("ran") == ["A"]


async def test_a_fork_from_before_an_answer_knows_that_the_call_ran(world):
    tab = await (await world.ann.tab().say("pay A")).answer()
    copy = await fork(tab, checkpointId=(await tab.checkpoints())[0]["id"])
    assert copy.interrupts == []
    assert (await copy.say("well?")).code is None
    assert any(message["role"] == "tool" and message["content"].startswith("paid") for message in copy.messages)


async def test_bad_requests_about_threads(world):
    tab = await world.ann.tab().say("hello")
    for path, body, expected in [
        (f"{tab.path}/fork", {"threadId": tab.thread}, (409, "thread-exists")),
        (f"{tab.path}/fork", {"checkpointId": "x"}, (404, "unknown-checkpoint")),
        (f"{tab.path}/rollback", {"checkpointId": "x"}, (404, "unknown-checkpoint")),
        (f"{tab.path}/rollback", None, (422, "invalid-input")),
        ("/threads/nope/fork", None, (404, "unknown-thread")),
    ]:
        assert refusal(await world.ann.call("POST", path, body)) == expected
    for query in ({"limit": 0}, {"limit": "²"}, {"cursor": "x"}):
        assert refusal(await world.ann.call("GET", "/threads", **query)) == (422, "invalid-input")
    assert (await world.ann.get(tab.path))["messages"] == tab.messages


async def test_threads_are_listed_by_last_use_a_page_at_a_time(world):
    tabs = [await world.ann.tab(name).say(f"in {name}") for name in ("a", "b/c", "d é")]
    await tabs[0].say("more")
    first = await world.ann.get("/threads", limit=2)
    rest = await world.ann.get("/threads", limit=2, cursor=first["nextCursor"])
    assert [item["threadId"] for item in first["threads"] + rest["threads"]] == ["a", "d é", "b/c"]
    assert "nextCursor" not in rest
    assert (await world.ann.get("/threads/b%2Fc"))["title"] == "in b/c"


async def test_a_turn_of_a_long_thread_writes_only_what_is_new(world):
    tab, costs = world.ann.tab(), []
    for turn in range(120):
        before = world.store.written
        await tab.say(f"{turn} " + "x" * 3000)
        costs.append(world.store.written - before)
    assert sum(costs[-20:]) < 1.2 * sum(costs[50:70])
    pages = sum(len(value) for key, (value, _) in world.store._values.items.items() if key.startswith("page:"))
    assert pages < 2 * len(str(tab.messages))
    assert len(await tab.checkpoints()) == thread.MAX_CHECKPOINTS
    assert (await roll_back(tab, 0))["messages"] == tab.messages[: 2 * 71]


async def test_a_thread_in_use_keeps_its_oldest_messages_and_an_idle_one_expires(monkeypatch):
    start, skipped = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: start() + skipped[0])
    async with durable(thread_retention=1000, run_retention=10) as world:
        tab = await world.ann.tab().say("SECRET" * 3000)
        for _ in range(4):
            skipped[0] += 900
            await tab.say("still here")
            assert (await world.ann.get(tab.path))["messages"] == tab.messages
        skipped[0] += 1001
        assert refusal(await world.ann.call("GET", tab.path)) == (404, "unknown-thread")
        assert await world.ann.get("/threads") == {"threads": []}


async def test_a_thread_has_a_size_limit(world, monkeypatch):
    monkeypatch.setattr(journal, "MAX_THREAD_BYTES", 1000)
    tab = await world.ann.tab().say("hello")
    assert (await tab.copy().say("x" * 1000)).code == "thread-too-large"
    assert (await world.ann.get(tab.path))["messages"] == tab.messages


async def test_odd_text_and_numbers_survive(world):
    body = ask("lone \ud800 and \u2028", state={"big": 10**30})
    content = json.dumps(body)
    await world.client.post("/agents/shop", content=content, headers=bearer("ann"))
    restored = await world.ann.get(f"/threads/{body['threadId']}")
    assert (restored["messages"][0], restored["state"]) == (body["messages"][0], body["state"])


@pytest.mark.parametrize("name", ["a/", "a\n", "a\nb", "a/checkpoints", "a%2F", "a?b#c", "é/:" * 80])
async def test_any_thread_id_names_its_own_thread_and_no_other(world, name):
    plain = await world.ann.tab("a").say("plain")
    await world.ann.tab(name).say("odd")
    path = f"/threads/{quote(name, safe='')}"
    assert (await world.ann.get(path)).get("threadId") == name
    assert len((await world.ann.get(f"{path}/checkpoints"))["checkpoints"]) == 1
    assert (await world.ann.call("DELETE", path)).status_code == 204
    assert [item["threadId"] for item in (await world.ann.get("/threads"))["threads"]] == [plain.thread]


@pytest.mark.parametrize("how", ["rollback", "delete"])
async def test_a_tool_that_was_still_at_work_leaves_no_result_behind(world, how):
    tab = await (await world.ann.tab().say("hello")).say("refund SECRET")
    Path("hold-SECRET").touch()
    run = (await world.manager.decide(*await world.manager.inbox())).json()
    await eventually(lambda: notes("ran"))
    await (roll_back(tab, 0) if how == "rollback" else world.ann.call("DELETE", tab.path))
    Path("hold-SECRET").unlink()
    await world.ann.on_record(run)
    assert "SECRET" not in world.store.everything()
    assert "erased" in (await tab.answer()).text
    assert notes("ran") == ["SECRET"]


async def test_a_deletion_just_after_a_claim_is_not_undone_by_its_run(world):
    tab = await world.ann.tab().say("refund SECRET")
    write = world.store.write

    async def delete_after_the_claim(entries, *, expect=None):
        written = await write(entries, expect=expect)
        if any(key.startswith("claim:") for key in entries):
            await world.ann.call("DELETE", tab.path)
        return written

    world.store.write = delete_after_the_claim
    await world.ann.on_record((await world.manager.decide(*await world.manager.inbox())).json())
    assert refusal(await world.ann.call("GET", tab.path)) == (404, "unknown-thread")
    assert "SECRET" not in world.store.everything()
    assert [item["decidedBy"] for item in (await world.ann.get("/decisions"))["decisions"]] == ["manager"]


async def test_rollback_erases_a_run_that_began_before_the_checkpoint_and_ended_after_it(world):
    tab = await world.ann.tab().say("refund A")
    Path("hold-A").touch()
    run = (await world.manager.decide(*await world.manager.inbox(), {"approved": True, "reason": "SECRET"})).json()
    await world.ann.tab(tab.thread).say("meanwhile")
    Path("hold-A").unlink()
    await world.ann.on_record(run)
    await roll_back(tab, 1)
    assert not any(text in world.store.everything() for text in ("SECRET", "refunded for"))


async def test_a_run_id_that_is_free_again_gets_its_own_checkpoint(monkeypatch):
    start, skipped = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: start() + skipped[0])
    async with durable(thread_retention=100_000) as world:
        tab = world.ann.tab()
        for run in ("first", "second", "first"):
            await world.ann.on_record((await tab.say("hello", runId=run)).body)
            assert (await world.ann.get(tab.path))["messages"] == tab.messages
            skipped[0] += 60_000
