"""Who may call: keys, `authenticate`, other web sites, and a server inside a FastAPI application."""

import json
import threading
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.testclient import TestClient

from agui_server import Caller, Server
from tests.server.agents import desk, echo
from tests.server.wire import answer, ask, events_of, in_process, refusal, text_of

APP, OTHER = "https://app.example.com", "https://other.example.net"
GUARDED = [("POST", "/agents/echo"), ("POST", "/agents/echo/resume"), ("POST", "/agents/nobody")]
GUARDED += [("GET", "/agents"), ("GET", "/agents/echo/capabilities"), ("GET", "/openapi.json")]


def client_of(base_url="http://localhost", **settings):
    return in_process(Server(echo, store="memory://", **settings), base_url)


async def heard_by(client, **headers):
    return text_of(events_of(await client.post("/agents/echo", json=ask(), headers=headers))).removesuffix(" said hi")


async def test_api_keys_guard_every_route_but_health():
    async with client_of(api_keys="ann:key:1, bob:key2,ann:key3") as client:
        for method, path in GUARDED:
            for header in ("", "Bearer", "Bearer key", "Basic key2", "key2", "Bearer ké".encode()):
                response = await client.request(method, path, headers={"Authorization": header})
                assert refusal(response) == (401, "unauthorized")
                assert response.headers["www-authenticate"] == "Bearer"
        assert (await client.get("/healthz")).status_code == 200
        assert await heard_by(client, authorization="Bearer key:1") == "ann"
        assert await heard_by(client, authorization="bearer  key2") == "bob"
        assert await heard_by(client, authorization="Bearer key3") == "ann"


def judge(request):
    user = request.headers.get("x-user")
    if user == "banned":
        raise HTTPException(403, "Banned", headers={"X-Why": "spam"})
    if user == "crash":
        raise RuntimeError("password=hunter2")
    return {"ann": Caller("ann"), "truthy": True}.get(user)


def sync_judge(request):
    assert threading.current_thread() is not threading.main_thread()
    return judge(request)


async def async_judge(request):
    return judge(request)


@pytest.mark.parametrize("authenticate", [sync_judge, async_judge, lambda request: async_judge(request)])
async def test_authenticate_admits_only_a_caller(authenticate):
    async with client_of(authenticate=authenticate, api_keys={"robot": "key"}) as client:
        assert await heard_by(client, **{"x-user": "ann"}) == "ann"
        assert await heard_by(client, authorization="Bearer key") == "robot"
        for method, path in GUARDED:
            assert refusal(await client.request(method, path)) == (401, "unauthorized")
        banned = await client.get("/agents", headers={"x-user": "banned"})
        assert refusal(banned) == (403, "forbidden")
        assert (banned.json()["error"]["message"], banned.headers["x-why"]) == ("Banned", "spam")
        for user in ("crash", "truthy"):
            response = await client.get("/agents", headers={"x-user": user})
            assert refusal(response) == (500, "internal-error")
            assert "hunter2" not in response.text


@pytest.mark.parametrize(
    ("content_type", "headers", "status"),
    [
        ("text/plain", {"Origin": OTHER, "Sec-Fetch-Site": "cross-site"}, 403),
        ("text/plain;application/json", {"Origin": "null"}, 403),
        ("application/x-www-form-urlencoded", {"Origin": OTHER}, 403),
        ("multipart/form-data; boundary=x", {"Sec-Fetch-Site": "same-site"}, 403),
        (None, {"Origin": OTHER}, 403),
        ("text/plain", {}, 415),
        ("application/x-www-form-urlencoded", {}, 200),  # curl -d
        (None, {}, 200),
        ("application/json", {"Origin": "http://localhost:5173"}, 200),  # through a development proxy
    ],
)
async def test_a_form_of_another_site_starts_no_run(content_type, headers, status):
    async with client_of() as client:
        labelled = {**headers, "Content-Type": content_type} if content_type else headers
        assert (await client.post("/agents/echo", content=json.dumps(ask()), headers=labelled)).status_code == status


@pytest.mark.parametrize(
    ("host", "settings", "status"),
    [
        ("rebound.example.net:8000", {}, 403),
        ("localhost.example.net.:8000", {}, 403),
        ("[::1:8000", {}, 400),
        ("rebound.example.net:8000", {"allowed_hosts": "Rebound.example.net"}, 200),
        ("rebound.example.net:8000", {"api_keys": "ann:key"}, 200),
        ("localhost:8000", {}, 200),
        ("app.localhost:8000", {}, 200),
        ("[::1]:8000", {}, 200),
        ("0.0.0.0:8000", {}, 200),
        ("host.docker.internal:8000", {}, 200),
        ("chat.example.com", {}, 200),  # a reverse proxy that passes Host on
    ],
)
async def test_an_open_loopback_server_refuses_a_rebound_name(host, settings, status):
    async with client_of("http://127.0.0.1:8000", **settings) as client:
        headers = {"Host": host, "Authorization": "Bearer key", "X-Forwarded-For": "127.0.0.1"}
        assert (await client.post("/agents/echo", json=ask(), headers=headers)).status_code == status


async def preflight(client, origin, path="/agents/echo"):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,x-run-id"}
    return await client.options(path, headers={"Origin": origin, **asked})


async def test_cors_is_off_by_default():
    async with client_of() as client:
        assert "access-control-allow-origin" not in (await preflight(client, APP)).headers
        assert "access-control-allow-origin" not in (await client.get("/agents", headers={"Origin": APP})).headers


async def test_cors_is_for_listed_origins_and_covers_errors():
    async with client_of(cors_origins="HTTPS://App.example.com:443/", api_keys="ann:key") as client:
        allowed = await preflight(client, APP)
        assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, APP)
        assert "x-run-id" in allowed.headers["access-control-allow-headers"]
        assert "access-control-allow-origin" not in (await preflight(client, OTHER)).headers
        for key, status in (("key", 200), ("wrong", 401)):
            headers = {"Origin": APP, "Authorization": f"Bearer {key}"}
            response = await client.post("/agents/echo", json=ask(), headers=headers)
            assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, APP)


async def test_the_wildcard_origin_never_gets_credentials():
    async with client_of(cors_origins="*") as client:
        cookie = await client.get("/agents", headers={"Origin": OTHER, "Cookie": "a=b"})
        for response in (await preflight(client, OTHER), cookie):
            # Older Starlette names the origin if there is a cookie. Without credentials, that allows no more.
            assert response.headers["access-control-allow-origin"] in ("*", OTHER)
            assert "access-control-allow-credentials" not in response.headers


async def test_a_mounted_server_keeps_its_prefix_its_errors_and_the_applications_cors():
    app = FastAPI()
    app.state.user = "ann"
    app.add_middleware(CORSMiddleware, allow_origins=[APP], allow_methods=["*"], allow_headers=["*"])
    app.mount("/ai", Server(echo, store="memory://", authenticate=lambda request: Caller(request.app.state.user)))
    async with in_process(app) as client:
        (agent,) = (await client.get("/ai/agents/")).json()["agents"]
        assert agent["url"] == "/ai/agents/echo"
        assert (await preflight(client, APP, agent["url"])).status_code == 200
        response = await client.post(agent["url"], json=ask(), headers={"Origin": APP, "Sec-Fetch-Site": "cross-site"})
        assert text_of(events_of(response)) == "ann said hi"
        assert refusal(await client.get("/ai/nothing")) == (404, "not-found")
        assert (await client.get("/ai/openapi.json")).json()["servers"] == [{"url": "/ai"}]


def test_respond_serves_a_route_of_the_application_with_its_caller():
    app, server = FastAPI(), Server(echo, desk, api_keys="robot:key")

    def current_user(x_user: Annotated[str, Header()]):
        return x_user

    @app.post("/chat")
    async def chat(request: Request, user: Annotated[str, Depends(current_user)]):
        await request.body()  # as a signature check would
        return await server.respond(request, caller=Caller(user, deps="a card"), agent=desk)

    @app.post("/keyed/{name}")
    async def keyed(request: Request, name: str):
        return await server.respond(request, agent=name)

    client = TestClient(app)  # a new event loop for each request, and no lifespan
    body = ask("pay")
    resume = answer(body, events_of(client.post("/chat", json=body, headers={"x-user": "ann"})))
    assert events_of(client.post("/chat", json=resume, headers={"x-user": "bob"}))[-1]["code"] == "unknown-interrupt"
    paid = events_of(client.post("/chat", json=resume, headers={"x-user": "ann"}))
    assert text_of(paid) == "Result: paid for ann with a card"
    assert refusal(client.post("/chat", json={}, headers={"x-user": "ann"})) == (422, "invalid-input")
    assert refusal(client.post("/keyed/echo", json=ask())) == (401, "unauthorized")
    assert refusal(client.post("/keyed/x", json=ask(), headers={"Authorization": "Bearer key"})) == (
        404,
        "unknown-agent",
    )


def test_a_server_works_again_after_its_lifespan_has_ended():
    server = Server(desk)
    for _ in range(2):
        with TestClient(server) as client:
            body = ask("pay")
            resume = answer(body, events_of(client.post("/agents/desk", json=body)))
            assert "paid" in text_of(events_of(client.post("/agents/desk", json=resume)))


async def test_respond_says_when_it_needs_to_be_told_the_agent():
    with pytest.raises(TypeError, match="agent= one of echo, desk"):
        await Server(echo, desk, store="memory://").respond(Request({"type": "http"}))
