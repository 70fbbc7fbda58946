import asyncio
from pathlib import Path

import httpx
import jsonschema
import pytest

from agui import Caller
from agui_server import Server
from tests.durable.people import durable, eventually, frames
from tests.durable.shop import PEOPLE, notes, shop
from tests.server.wire import SECRET, ask, refusal


async def test_a_manager_approves_what_the_chat_user_cannot(world):
    tab = await world.ann.tab().say("refund A")
    seal = tab.interrupts[0]["id"]
    assert (await tab.answer()).interrupts[0]["metadata"]["agui:error"]["code"] == "not-approver"
    (own,), (item,) = await world.ann.inbox(), await world.manager.inbox()
    waiting = {"agui:approval": {"canAnswer": False, "needed": 1, "approvedBy": []}}
    assert own == {**item, "canAnswer": False, "metadata": item["metadata"] | waiting}
    assert (item["requester"], item["threadId"], item["metadata"]["input"]) == ("ann", tab.thread, {"order": "A"})
    fetched = await world.manager.get(f"/interrupts/{item['id']}")
    assert fetched == {**item, "batch": [item]}
    assert seal.rpartition(".")[2] not in str(fetched)
    assert refusal(await world.ann.decide(item)) == (403, "not-approver")
    assert notes("ran") == []

    accepted = await world.manager.decide(item)
    assert accepted.status_code == 202
    assert await world.manager.inbox() == []
    events = frames(await world.ann.call("GET", runId=accepted.json()["runId"]))
    assert events[0][1]["parentRunId"] == item["runId"]
    restored = await world.ann.get(tab.path)
    assert restored["messages"][-1]["content"] == "Result: refunded for ann with None, allowed by manager: A"
    for person in (world.ann, world.manager):
        (decision,) = (await person.get("/decisions", threadId=tab.thread))["decisions"]
        assert (decision["decidedBy"], decision["requester"], decision["via"]) == ("manager", "ann", "inbox")
        assert decision["answers"][0]["interruptId"] == item["id"]
        assert decision["decidedAt"] >= item["createdAt"]
        assert refusal(await person.decide(item)) == (409, "conflict")
    assert await world.bob.get("/decisions") == {"decisions": []}
    assert refusal(await world.bob.decide(item)) == (404, "unknown-interrupt")


async def test_the_chat_catches_up_with_the_next_pause_and_it_is_asked_once(world):
    tab = await world.ann.tab().say("refund A then refund B")
    await world.manager.decide(*await world.manager.inbox())
    restored = await world.ann.settled(tab.thread)
    await tab.answer()
    assert tab.messages == restored["messages"]
    (item,) = await world.manager.inbox()
    assert item["toolCallId"] == tab.interrupts[0]["toolCallId"]
    await world.manager.decide(item)
    assert (await tab.answer()).text.endswith("manager: B")
    assert notes("ran") == ["A then refund B", "B"]


async def test_racing_approvers_get_one_acceptance(world):
    tab = await world.ann.tab().say("refund A")
    (item,) = await world.manager.inbox()
    replies = await asyncio.gather(*(world.manager.decide(item, turn % 2 == 0) for turn in range(10)))
    assert sorted(reply.status_code for reply in replies) == [202] + [409] * 9
    await world.ann.settled(tab.thread)
    assert len(await tab.checkpoints()) == 2
    assert len((await world.ann.get("/decisions"))["decisions"]) == 1


async def test_a_batch_is_answered_whole_and_a_bad_answer_leaves_it_open(world):
    tab = await world.ann.tab().say("refund A, refund B")
    first, second = await world.manager.inbox(limit=1)
    path = f"/interrupts/{first['id']}"

    def both(payload):
        answers = {first["id"]: payload, second["id"]: {"approved": False, "reason": "too late"}}
        resume = [{"interruptId": name, "status": "resolved", "payload": value} for name, value in answers.items()]
        return world.manager.call("POST", path, {"resume": resume})

    assert refusal(await world.manager.decide(first)) == (422, "incomplete-batch")
    assert refusal(await both({"approved": "yes"})) == (422, "invalid-payload")
    bad_edit = await both({"approved": True, "editedArgs": {"order": []}})
    assert refusal(bad_edit) == (422, "invalid-edited-args")
    assert bad_edit.json()["error"].items() >= {"interruptId": first["id"], "field": "order"}.items()
    for body in ({}, {"status": "maybe"}, {"resume": 5}, {"resume": [{}]}):
        assert refusal(await world.manager.call("POST", path, body)) == (422, "invalid-input")
    assert await world.manager.inbox() == [first, second]
    assert (await both({"approved": True, "editedArgs": {"order": "C"}})).status_code == 202
    assert "too late" in str((await world.ann.settled(tab.thread))["messages"])
    assert notes("ran") == ["C"]
    (decision,) = (await world.manager.get("/decisions"))["decisions"]
    assert [(item["approved"], item["edited"]) for item in decision["answers"]] == [(True, True), (False, False)]


async def test_nobody_sees_or_answers_what_is_not_theirs(world):
    await world.ann.tab().say("audit A, refund B")
    audit, refund = await world.ann.inbox()
    for person, own in ((world.bob, audit), (world.manager, refund)):
        assert [(item["id"], item["canAnswer"]) for item in await person.inbox()] == [(own["id"], True)]
    assert refusal(await world.manager.call("GET", f"/interrupts/{audit['id']}")) == (404, "unknown-interrupt")
    resume = [{"interruptId": item["id"], "status": "resolved", "payload": True} for item in (audit, refund)]
    path = f"/interrupts/{refund['id']}"
    assert refusal(await world.manager.call("POST", path, {"resume": resume})) == (403, "not-approver")
    assert refusal(await world.manager.at("teller").call("GET", path)) == (404, "unknown-interrupt")
    withdrawn = [{**entry, "status": "cancelled"} for entry in resume]
    assert (await world.ann.call("POST", path, {"resume": withdrawn})).status_code == 202
    await world.ann.settled(audit["threadId"])
    assert (notes("ran"), await world.ann.inbox()) == ([], [])


async def test_the_requester_answers_their_part_and_then_the_manager_theirs(world):
    tab = await world.ann.tab().say("pay A, refund B")
    assert await world.manager.inbox() == []
    assert (await world.ann.decide(*await world.ann.inbox())).status_code == 202
    assert (await world.manager.decide(*await eventually(world.manager.inbox))).status_code == 202
    restored = await world.ann.settled(tab.thread)
    assert (notes("ran"), restored["interrupts"], await world.ann.inbox()) == (["A", "B"], [], [])
    assert (await tab.answer()).messages == restored["messages"]


async def test_a_question_is_answered_through_the_inbox(world):
    tab = await world.ann.tab().say("seat A")
    (item,) = await world.ann.inbox()
    assert refusal(await world.ann.decide(item, "front")) == (422, "invalid-payload")
    payload = {"value": 7} if item["responseSchema"]["type"] == "object" else 7
    assert (await world.ann.decide(item, payload)).status_code == 202
    assert (await world.ann.settled(tab.thread))["messages"][-1]["content"] == "Result: seat 7"


async def test_filters_and_pages(world):
    tabs = [
        await person.tab().say(
            f"refund {at}", context=[{"description": "team", "value": team}], forwardedProps={"n": at}
        )
        for at, (person, team) in enumerate([(world.ann, "red"), (world.bob, "red"), (world.ann, "blue")])
    ]

    async def orders(person=world.manager, **query):
        return "".join(item["metadata"]["input"]["order"] for item in await person.inbox(**query))

    assert (await orders(), await orders(world.ann), await orders(world.bob)) == ("012", "02", "1")
    assert (await orders(threadId=tabs[1].thread), await orders(runId=tabs[2].body["runId"])) == ("1", "2")
    assert await orders(**{"context.team": "red"}) == "01"
    assert await orders(**{"context.team": "red", "context.n": "1"}) == "1"
    page = await world.manager.get("/interrupts", limit=2)
    assert (len(page["interrupts"]), await orders(cursor=page["nextCursor"])) == (2, "2")
    for tab in tabs:
        await tab.answer(None)
    first = await world.ann.get("/decisions", limit=1)
    rest = await world.ann.get("/decisions", limit=1, cursor=first["nextCursor"])
    assert [item["threadId"] for item in first["decisions"] + rest["decisions"]] == [tabs[2].thread, tabs[0].thread]


async def test_an_expired_pause_leaves_the_inbox():
    seen = []
    async with durable(on_pause=seen.append) as world:
        tab = await world.ann.tab().say("hurry A")
        await asyncio.sleep(0.25)
        assert (await world.ann.inbox(), (await world.ann.get(tab.path))["interrupts"]) == ([], [])
        (item,) = await eventually(lambda: seen)
        assert refusal(await world.ann.decide(item)) == (410, "expired")
        assert notes("ran") == []


def with_deps(request):
    name = request.headers["authorization"].removeprefix("Bearer key-of-")
    return Caller(name, deps=f"session of {name}")


async def test_the_tool_gets_the_requesters_deps_and_never_the_approvers():
    async def load(caller_id):
        return Caller(caller_id, deps=f"account of {caller_id}") if caller_id != "bob" else None

    async with durable(api_keys=None, authenticate=with_deps, load_caller=load) as world:
        tab = await world.ann.tab().say("refund A")
        await world.bob.tab().say("refund B")
        assert "session of" not in world.store.everything()
        (item,) = await world.manager.inbox()
        await world.manager.decide(item)
        assert "for ann with account of ann" in (await world.ann.settled(tab.thread))["messages"][-1]["content"]


async def test_deps_that_cannot_be_loaded_leave_the_pause_open():
    async with durable(api_keys=None, authenticate=with_deps) as world:
        await world.ann.tab().say("refund A")
        (item,) = await world.manager.inbox()
        assert refusal(await world.manager.decide(item)) == (501, "no-caller-loader")
        assert (await world.manager.inbox(), notes("ran")) == ([item], [])


async def test_the_callback_fires_once_for_each_pause_and_cannot_harm_the_run(caplog):
    seen = []

    async def on_pause(item):
        seen.append(item)
        raise RuntimeError("the pager is broken")

    async with durable(on_pause=on_pause) as world:
        tab = await world.ann.tab().say("pay A, pay B")
        await tab.answer("nonsense")
        listed = await world.ann.inbox()
        assert all(item.pop("canAnswer") and item["metadata"]["agui:approval"].pop("canAnswer") for item in listed)
        assert seen == listed
        await tab.answer()
        assert (len(seen), sorted(notes("ran"))) == (2, ["A", "B"])
        assert "on_pause failed" in caplog.text


@pytest.mark.parametrize("chat_goes_on", [False, True])
async def test_a_pause_after_an_early_reply_lands_in_the_inbox(world, chat_goes_on):
    tab = await world.ann.tab().say("report then refund A")
    assert tab.events[-1]["outcome"] == {"type": "success"}
    restored = await world.ann.get(tab.path)
    assert (restored["messages"], "activeRun" in restored) == (tab.messages, False)
    if chat_goes_on:
        await tab.say("meanwhile")
    Path("report.go").touch()
    (item,) = await eventually(world.manager.inbox)
    assert item["afterReply"]
    run = (await world.manager.decide(item)).json()
    assert frames(await world.ann.call("GET", runId=run["runId"]))[-1][1]["outcome"] == {"type": "success"}
    last = (await world.ann.get(tab.path))["messages"][-1]["content"]
    assert last.startswith("Heard 2: meanwhile" if chat_goes_on else "Result: refunded")
    assert notes("ran") == ["A"]


async def test_background_work_can_be_cancelled(world):
    tab = await world.ann.tab().say("report then refund A")
    assert (await world.ann.call("POST", "/cancel", tab.body)).status_code == 202

    async def outcomes():
        return [item["outcome"] for item in await tab.checkpoints()] == ["success", "cancelled"]

    assert await eventually(outcomes)


async def test_an_answer_whose_decision_could_not_be_stored_runs_nothing_until_it_is_sent_again(world):
    tab = await world.ann.tab().say("refund A")
    (item,) = await world.manager.inbox()
    write = world.store.write

    async def fail_at_the_decision(entries, *, expect=None):
        world.store.down = any(key.startswith("decision:") for key in entries)
        return await write(entries, expect=expect)

    world.store.write = fail_at_the_decision
    assert refusal(await world.manager.decide(item)) == (503, "store-unavailable")
    world.store.write, world.store.down = write, False
    assert (notes("ran"), await world.manager.inbox()) == ([], [item])
    assert (await world.manager.decide(item)).status_code == 202
    await world.ann.settled(tab.thread)
    assert notes("ran") == ["A"]
    assert len((await world.ann.get("/decisions"))["decisions"]) == 1


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [("127.0.0.1", {}, 200), ("203.0.113.9", {}, 403), ("127.0.0.1", {"X-Forwarded-For": "203.0.113.9"}, 403)],
)
async def test_an_open_server_lists_only_on_loopback(peer, headers, status):
    server = Server(shop, durable=True, store="memory://", secret=SECRET)
    transport = httpx.ASGITransport(server, client=(peer, 1))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
        await client.post("/agents/shop", json=ask("pay A", threadId="t"))
        for path in ("interrupts", "threads", "decisions"):
            assert (await client.get(f"/agents/shop/{path}")).status_code == status
        assert (await client.post("/agents/shop/interrupts/x", json={"status": "cancelled"})).status_code == (
            404 if status == 200 else 403
        )
        assert (await client.get("/agents/shop/threads/t")).status_code == 200
    await server.close()


async def test_every_route_needs_credentials_and_matches_the_openapi_document(world):
    headers = {"Authorization": f"Bearer {PEOPLE['ann']}"}
    document = (await world.client.get("/openapi.json", headers=headers)).json()
    for schema in document["components"]["schemas"].values():
        if "properties" in schema:
            schema["additionalProperties"] = False  # So that a field which the document lacks is a failure.
    tab = await (await world.ann.tab().say("pay A")).answer()
    await tab.say("pay B")
    (item,) = await world.ann.inbox()
    body = {"runId": tab.body["runId"], "checkpointId": (await tab.checkpoints())[-1]["id"], "status": "cancelled"}
    operations = [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/agents/") and operation["operationId"] not in ("run", "resume") and "/ai-sdk" not in path
    ]
    assert len(operations) == 16
    for method, path, operation in sorted(operations, key=lambda entry: ("get", "post", "delete").index(entry[0])):
        url = path.format(name="shop", threadId=tab.thread, interruptId=item["id"], grantId="none")
        url += f"?threadId={tab.thread}"
        assert (await world.client.request(method, url, json=body)).status_code == 401
        response = await world.client.request(method, url, json=body, headers=headers)
        assert response.status_code == 404 if "grantId" in path else response.is_success, (url, response.text)
        if described := operation["responses"][str(response.status_code)].get("content"):
            schema = {**described["application/json"]["schema"], "components": document["components"]}
            jsonschema.validate(response.json(), schema)
    routed = {(method.lower(), route.path_format) for route in world.server._router.routes for method in route.methods}
    documented = {(method, path) for path, methods in document["paths"].items() for method in methods}
    served = {route for route in routed if route[0] != "head" and route[1].startswith(("/agents", "/copilotkit/"))}
    assert served == documented - {("get", "/healthz")}
    capabilities = await world.ann.get("/capabilities")
    assert (capabilities["transport"]["resumable"], capabilities["state"]["persistentState"]) == (True, True)


@pytest.mark.parametrize("scanned", [2, 2000])
async def test_a_cursor_names_nobody_elses_pause(world, monkeypatch, scanned):
    monkeypatch.setattr("agui.durable.inbox.MAX_SCANNED", scanned)
    monkeypatch.setattr("agui.durable.records.SCAN_STEP", 2)
    for person in (world.ann, world.bob, world.ann):
        await person.tab().say("pay A")
    (others,) = await world.bob.inbox()
    first = await world.ann.get("/interrupts", limit=1)
    assert others["batchId"] not in str(first)
    (second,) = await world.ann.inbox(cursor=first["nextCursor"])
    assert first["interrupts"][0]["threadId"] != second["threadId"]
