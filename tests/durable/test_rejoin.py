import asyncio
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from agui import Caller
from agui.durable import log, replay, service
from tests.durable.people import durable, eventually, frames
from tests.durable.shop import TOLD, notes, teller
from tests.server.wire import ask, events_of, in_process, refusal, text_of


def told():
    body = ask()
    Path(f"{body['threadId']}.go").touch()
    return body


async def test_a_repeated_post_replays_and_never_runs_again(world):
    ann, body = world.ann.at("teller"), told()
    first, *others = map(frames, await asyncio.gather(*(ann.call("POST", body=body) for _ in range(5))))
    assert [number for number, _ in first] == list(range(1, len(first) + 1))
    assert text_of(event for _, event in first) == TOLD
    assert others == [first] * 4
    assert frames(await ann.call("GET", runId=body["runId"], offset=-1)) == first
    assert frames(await ann.call("GET", runId=body["runId"], offset=4)) == first[4:]
    assert frames(await ann.call("GET", headers={"Last-Event-ID": "6"}, runId=body["runId"], offset=-1)) == first[6:]
    await ann.on_record(body)
    assert (await ann.call("GET", runId=body["runId"], offset=len(first))).status_code == 204
    assert len(notes(f"{body['threadId']}.runs")) == 1


async def test_what_cannot_be_rejoined_is_refused_and_runs_nothing(world):
    ann, body = world.ann.at("teller"), told()
    assert refusal(await ann.call("POST", body=body, headers={"Last-Event-ID": "3"})) == (404, "unknown-run")
    assert notes(f"{body['threadId']}.runs") == []
    await ann.call("POST", body=body)
    await ann.on_record(body)
    for changed in ({"threadId": "other"}, {"messages": ask("more")["messages"]}):
        assert refusal(await ann.call("POST", body=body | changed)) == (409, "run-exists")
    assert refusal(await ann.call("POST", body=body, headers={"Last-Event-ID": "x"})) == (422, "invalid-input")
    assert refusal(await ann.call("GET", runId=body["runId"], offset=999)) == (422, "invalid-offset")
    assert refusal(await ann.call("GET", runId=body["runId"], offset=-2)) == (422, "invalid-input")
    assert refusal(await ann.call("GET")) == (422, "invalid-input")
    assert refusal(await ann.call("POST", "/cancel", {"runId": 5})) == (422, "invalid-input")
    assert refusal(await ann.call("POST", "/cancel", [])) == (400, "invalid-json")


async def test_a_run_id_stays_taken_after_its_events_expire():
    async with durable(run_retention=0.05) as world:
        ann, body = world.ann.at("teller"), told()
        await ann.call("POST", body=body)
        await ann.on_record(body)
        await asyncio.sleep(0.06)
        assert refusal(await ann.call("POST", body=body)) == (410, "run-expired")
        assert len(notes(f"{body['threadId']}.runs")) == 1


async def test_a_request_that_found_no_room_can_be_sent_again():
    async with durable(max_runs=1) as world:
        ann, first, second = world.ann.at("teller"), ask(), told()
        running = asyncio.create_task(ann.call("POST", body=first))
        await eventually(lambda: notes(f"{first['threadId']}.runs"))
        assert refusal(await ann.call("POST", body=second)) == (429, "over-capacity")
        joined = asyncio.create_task(ann.call("GET", runId=first["runId"]))
        Path(f"{first['threadId']}.go").touch()
        assert frames(await joined) == frames(await running)
        await ann.on_record(first)
        assert text_of(events_of(await ann.call("POST", body=second))) == TOLD


async def test_the_log_is_written_in_chunks_and_before_the_last_event(world, monkeypatch):
    monkeypatch.setattr(log, "FLUSH_SECONDS", 3600)
    monkeypatch.setattr(service, "FLUSH_SECONDS", 3600)
    sent = frames(await world.ann.at("teller").call("POST", body=told()))
    assert world.store.appends == 1
    assert f"id: {len(sent)}\n" in world.store.everything()


async def test_a_fast_producer_waits_for_the_log(world):
    ann, body = world.ann.at("bulk"), ask("50")
    sent = frames(await ann.call("POST", body=body))
    ((chunks, _),) = world.store._logs.items.values()
    assert max(len(chunk) for _, chunk in chunks) < log.FULL_BYTES + 200_000
    assert frames(await ann.call("GET", runId=body["runId"])) == sent


async def test_a_run_has_a_size_limit(world, monkeypatch):
    monkeypatch.setattr(service, "MAX_RUN_BYTES", 100)
    assert events_of(await world.ann.at("teller").call("POST", body=ask()))[-1]["code"] == "run-too-large"


async def test_an_outage_spares_the_live_stream_and_the_record_catches_up(world):
    ann, body = world.ann.at("teller"), ask()
    running = asyncio.create_task(ann.call("POST", body=body))
    await eventually(lambda: notes(f"{body['threadId']}.runs"))
    world.store.down = True
    Path(f"{body['threadId']}.go").touch()
    sent = frames(await running)
    assert sent[-1][1]["outcome"] == {"type": "success"}
    assert refusal(await ann.call("POST", body=told())) == (503, "store-unavailable")
    world.store.down = False
    assert frames(await ann.call("GET", runId=body["runId"])) == sent
    assert (await ann.settled(body["threadId"]))["messages"][-1]["content"] == TOLD


async def test_a_reader_gives_up_on_a_store_that_stays_down(world, monkeypatch):
    monkeypatch.setattr(replay, "STORE_PATIENCE_SECONDS", 0)
    ann, body = world.ann.at("teller"), ask()
    running = asyncio.create_task(ann.call("POST", body=body))
    await eventually(lambda: world.store.appends)
    joined = asyncio.create_task(ann.call("GET", runId=body["runId"]))
    await eventually(lambda: any(key.startswith("watched:") for key in world.store._values.items))
    world.store.down = True
    number, last = frames(await joined)[-1]
    assert (number, last["code"]) == (None, "store-unavailable")
    world.store.down = False
    await ann.call("POST", "/cancel", body)
    assert events_of(await running)[-1]["outcome"] == {"type": "cancelled"}


@pytest.mark.parametrize("landed", [True, False])
async def test_a_failed_append_leaves_no_gap_and_no_repeat(world, landed):
    append = world.store.append

    async def fail_once(*arguments):
        world.store.append = append
        if landed:
            await append(*arguments)
        Path(f"{body['threadId']}.go").touch()
        raise log.StoreError("the reply was lost")

    world.store.append = fail_once
    ann, body = world.ann.at("teller"), ask()
    sent = frames(await ann.call("POST", body=body))
    assert frames(await ann.call("GET", runId=body["runId"])) == sent


async def test_a_route_of_the_application_rejoins_and_hydrates():
    async with durable(teller) as world:

        async def chat(request):
            return await world.server.respond(request, caller=Caller("ann"))

        async with in_process(Starlette(routes=[Route("/chat", chat, methods=["GET", "POST"])])) as client:
            body = told()
            sent = frames(await client.post("/chat", json=body))
            assert frames(await client.get("/chat", params={"runId": body["runId"], "offset": -1})) == sent
            hydrated = (await client.get("/chat", params={"threadId": body["threadId"]})).json()
            assert hydrated["messages"][-1]["parts"] == [{"type": "text", "content": TOLD}]


async def test_a_reader_who_has_all_of_an_early_reply_does_not_wait_for_the_work(world):
    tab = await world.ann.tab().say("report A")
    async with asyncio.timeout(5):
        assert (await world.ann.call("GET", runId=tab.body["runId"], offset=len(tab.events))).status_code == 204
    Path("report.go").touch()
