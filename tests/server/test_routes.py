"""The routes, in process: bodies, errors, discovery, health, caps and logs."""

import asyncio
import json
import logging
import random

import jsonschema
import pytest

from agui.protocol import AgentCapabilities
from agui.stores import MemoryStore, StoreError
from agui_server import Server
from agui_server.logs import JsonLines
from tests.server.agents import chunk, desk, echo
from tests.server.wire import answer, ask, events_of, in_process, interrupts_of, refusal, text_of


@pytest.fixture
async def client():
    server = Server(echo, desk, store="memory://", max_body_bytes=100_000)
    async with in_process(server) as client:
        yield client
    await server.close()


async def test_either_url_resumes_and_the_resume_url_does_nothing_else(client):
    for path in ("/agents/desk", "/agents/desk/resume", "/agents/desk/"):
        body = ask("pay")
        resume = answer(body, events_of(await client.post("/agents/desk", json=body)))
        assert text_of(events_of(await client.post(path, json=resume))).startswith("Result: paid")
    for body in (ask(), ask(resume=[]), ask(resume=None)):
        response = await client.post("/agents/desk/resume", json=body)
        assert refusal(response) == (422, "invalid-input")
        assert response.json()["error"]["field"] == "resume"


async def test_every_error_has_one_shape(client):
    assert refusal(await client.post("/agents/nobody", json=ask())) == (404, "unknown-agent")
    assert refusal(await client.get("/agents/nobody/capabilities")) == (404, "unknown-agent")
    assert refusal(await client.get("/nothing")) == (404, "not-found")
    wrong_method = await client.put("/agents/echo")
    assert refusal(wrong_method) == (405, "method-not-allowed")
    assert "POST" in wrong_method.headers["allow"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"", 400, "JSON"),
        (b'{"threadId": ', 400, "JSON"),
        (b"\xff\xfe\xfd", 400, "JSON"),
        (b"[]", 400, "object"),
        (b'{"runId": "r", "messages": []}', 422, "threadId"),
        (
            b'{"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": 7}]}',
            422,
            "messages[0]",
        ),
        (b'{"threadId": "t", "runId": "r", "messages": [], "state": %b}' % (b"[" * 500 + b"]" * 500), 422, "deep"),
        (b"[" * 20_000 + b"]" * 20_000, 400, "deep"),
        (b" " * 100_001, 413, "AGUI_MAX_BODY_BYTES"),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
async def test_a_bad_body_is_refused_with_its_cause(client, body, status, named):
    response = await client.post("/agents/echo", content=body, headers={"Content-Type": "application/json"})
    assert refusal(response)[0] == status
    assert named in response.json()["error"]["message"]


async def test_a_body_with_a_byte_order_mark_and_half_an_emoji_is_served(client):
    body = b"\xef\xbb\xbf" + json.dumps(ask("\ud83d")).encode()
    response = await client.post(
        "/agents/echo", content=body, headers={"Content-Type": "Application/JSON; charset=utf-8"}
    )
    assert events_of(response)[-1]["type"] == "RUN_FINISHED"


async def test_a_compressed_body_is_named_as_the_cause(client):
    response = await client.post("/agents/echo", json=ask(), headers={"Content-Encoding": "gzip"})
    assert refusal(response) == (415, "unsupported-media-type")


async def test_no_mutation_of_a_body_gives_a_server_error(client):
    seeded, statuses = random.Random(1), set()
    valid = json.dumps(
        ask(tools=[{"name": "t", "description": "d"}], state={"a": [1]}, threadId="t", runId="r")
    ).encode()
    for _ in range(300):
        start = seeded.randrange(len(valid))
        filler = seeded.choice([b"", b"null", b"[", b'"', b"\\ud800", b"\x00", b"1e999", b"{}"])
        body = valid[:start] + filler + valid[start + seeded.randrange(4) :]
        statuses.add((await client.post("/agents/echo", content=body)).status_code)
    assert statuses == {200, 400, 422}


async def test_agents_are_listed_with_their_urls(client):
    listing = (await client.get("/agents")).json()
    assert [(agent["name"], agent["url"]) for agent in listing["agents"]] == [
        ("echo", "/agents/echo"),
        ("desk", "/agents/desk"),
    ]
    assert listing["durable"] is False


async def test_capabilities_join_the_servers_with_the_agents(client):
    document = (await client.get("/agents/desk/capabilities")).json()
    assert AgentCapabilities.model_validate(document).to_wire() == document
    assert document["identity"]["name"] == "desk"
    assert document["transport"]["streaming"] is True
    assert document["humanInTheLoop"]["interrupts"] is True
    assert {tool["name"] for tool in document["tools"]["items"]} == {"pay", "block"}


async def test_the_openapi_document_describes_what_is_really_sent(client):
    document = (await client.get("/openapi.json")).json()

    def check(value, described):
        (content,) = described["content"].values()
        jsonschema.validate(value, {**content["schema"], "components": document["components"]})

    for path, operations in document["paths"].items():
        for method, operation in {} if "/ai-sdk" in path else operations.items():
            body = ask("pay") if method == "post" else None
            response = await client.request(method, path.format(name="desk", threadId="t"), json=body)
            streamed = response.headers["content-type"].startswith("text/event-stream")
            for value in events_of(response) if streamed else [response.json()]:
                check(value, operation["responses"][str(response.status_code)])
    described = document["paths"]["/agents/{name}"]["post"]["requestBody"]
    check(ask(), described)
    with pytest.raises(jsonschema.ValidationError):
        check({"messages": []}, described)


async def test_health_follows_the_store():
    class Flaky(MemoryStore):
        down = False

        async def ping(self):
            if self.down:
                raise StoreError("redis://user:password@host refused")

    store = Flaky()
    async with in_process(Server(echo, store=store)) as client:
        assert (await client.get("/healthz")).json() == {"status": "ok"}
        store.down = True
        response = await client.get("/healthz")
    assert refusal(response) == (503, "store-unavailable")
    assert "password" not in response.text


async def test_caps_answer_429_but_give_a_resume_its_pauses_back():
    entered, release = asyncio.Semaphore(0), asyncio.Event()

    async def wait(input):
        entered.release()
        await release.wait()
        yield chunk("done")

    keys = {"ann": "a", "bob": "b", "cy": "c"}
    server = Server(wait, desk, store="memory://", api_keys=keys, max_runs=2, max_runs_per_caller=1)
    async with in_process(server) as client:

        def post(caller, agent, body):
            return client.post(f"/agents/{agent}", json=body, headers={"Authorization": f"Bearer {keys[caller]}"})

        async def occupy(caller):
            held = asyncio.create_task(post(caller, "wait", ask()))
            await entered.acquire()
            return held

        body = ask("pay")
        resume = answer(body, events_of(await post("ann", "desk", body)))
        held = [await occupy("ann")]
        own_cap = await post("ann", "wait", ask())
        assert refusal(own_cap) == (429, "over-capacity")
        assert own_cap.headers["retry-after"] == "1"
        held.append(await occupy("bob"))
        assert "limit of 2" in (await post("cy", "wait", ask())).text

        again = events_of(await post("ann", "desk", resume))
        assert len(interrupts_of(again)) == 1
        assert not text_of(again)

        release.set()
        await asyncio.gather(*held)
        assert "paid" in text_of(events_of(await post("ann", "desk", answer(resume, again))))


async def test_the_default_cap_for_one_caller_spares_an_open_server(monkeypatch):
    monkeypatch.setattr("agui_server.runs.DEFAULT_RUNS_PER_CALLER", 2)

    async def slow(input):
        await asyncio.sleep(0.05)
        yield chunk("done")

    for api_keys, expected in ((None, [200, 200, 200]), ("ann:a", [200, 200, 429])):
        async with in_process(Server(slow, store="memory://", api_keys=api_keys)) as client:
            posts = [client.post("/agents/slow", json=ask(), headers={"Authorization": "Bearer a"}) for _ in range(3)]
            assert sorted(response.status_code for response in await asyncio.gather(*posts)) == expected


async def test_logs_hold_ids_and_outcomes_but_no_content_or_seal(client, caplog):
    caplog.set_level(logging.INFO, "agui")
    body = ask("pay", threadId='t\nlevel="error"', state={"card": "4111"})
    resume = answer(body, events_of(await client.post("/agents/desk", json=body)), {"approved": True, "reason": "4111"})
    await client.post("/agents/desk", json=resume)
    await client.post("/agents/desk", json={**resume, "resume": [{**resume["resume"][0], "payload": False}]})

    records = [record for record in caplog.records if record.name == "agui.server"]
    lines = [json.loads(JsonLines().format(record)) for record in records]
    assert [(line["event"], line.get("outcome"), line.get("code")) for line in lines] == [
        ("run started", None, None),
        ("run ended", "interrupt", None),
        ("run started", None, None),
        ("run ended", "success", None),
        ("run ended", "refused", "conflict"),
    ]
    assert {line["thread_id"] for line in lines} == {body["threadId"]}
    assert lines[3]["parent_run_id"] == body["runId"]
    assert all("\n" not in record.getMessage() for record in records)
    for private in ('"4111"', "=4111", "paid", resume["resume"][0]["interruptId"]):
        assert private not in caplog.text + json.dumps(lines)
