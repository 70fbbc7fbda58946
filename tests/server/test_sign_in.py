"""Bearer tokens of an identity provider."""

import asyncio
import sys
import time
from types import SimpleNamespace

import pytest

from agui import Agent, Approval, Caller, Context
from agui.models import ScriptedModel, ToolCall
from agui_server import Server, SetupError, tokens
from tests.durable.people import durable, eventually
from tests.server.wire import SECRET, ask, events_of, http
from tests.support.outside import Provider, variables
from tests.support.serving import serving, wait_until

mirror = Agent("mirror", model=ScriptedModel(lambda request: "ok" if request.messages[1:] else ToolCall("look", {})))
gated = Agent("gated", model=mirror.model)


def look(ctx: Context) -> str:
    return f"{ctx.caller.id} {sorted(ctx.caller.roles)}"


mirror.tool(look)
gated.tool(look, approval=Approval(approver=lambda caller, requester: "boss" in caller.roles and requester.roles))


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0)
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + clock.ahead))
    return clock


def sign_in(world, token, agent="mirror"):
    return world.client.post(f"/agents/{agent}", json=ask("hi"), headers={"Authorization": f"bearer {token}"})


async def who(world, token):
    response = await sign_in(world, token)
    if response.status_code != 200:
        return response.status_code
    return next(event["content"] for event in events_of(response) if event["type"] == "TOOL_CALL_RESULT")


@pytest.mark.parametrize(
    ("claim", "claims", "roles"),
    [
        (None, {"roles": ["b", "a", 7]}, ["a", "b"]),
        (None, {"roles": "not a manager"}, ["not a manager"]),
        (None, {}, []),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}, "roles": ["b"]}, ["a"]),
        ("https://example.com/roles", {"https://example.com/roles": ["a"]}, ["a"]),
        ("scope", {"scope": "a b"}, ["a", "b"]),
    ],
)
async def test_a_token_names_its_caller_and_roles(provider, claim, claims, roles):
    async with durable(mirror, jwt_roles_claim=claim, **provider.settings) as world:
        assert await who(world, provider.token("auth0|7", aud=["other", "shop"], **claims)) == f"auth0|7 {roles}"
        assert await who(world, "key-of-ann") == "ann []"


async def test_a_bad_token_is_refused_with_its_cause(provider):
    stranger = Provider()
    provider.published += [{"kty": "oct", "k": "c2VjcmV0" * 8, "kid": "shared"}, {"kty": "odd"}, None]
    bad = [
        ("expired", provider.token("ann", exp=time.time() - 10)),
        ("not valid yet", provider.token("ann", nbf=time.time() + 600)),
        ("another audience", provider.token("ann", aud="bank")),
        ("another issuer", provider.token("ann", iss="https://id.example.com")),
        *(("needs the claims", provider.token("ann", **{name: None})) for name in ("exp", "iss", "aud")),
        ("needs the claims", provider.token(None)),
        ("sub is empty", provider.token("")),
        ("no key", stranger.token("ann", kid=provider.key_id)),
        ("public-key", provider.token("ann", key="", algorithm="none")),
        ("public-key", provider.token("ann", key="secret" * 8, algorithm="HS256", kid="shared")),
        *(("well-formed", text) for text in ("junk", "a.b.c", "W10.W10.W10")),
        ("needs a token", ""),
    ]
    async with durable(mirror, api_keys=None, **provider.settings) as world:
        for cause, token in bad:
            response = await sign_in(world, token)
            assert (response.status_code, cause in response.text) == (401, True), (cause, response.text)
            assert response.headers["www-authenticate"].startswith("Bearer")
        assert await who(world, provider.token("ann", kid=None)) == "ann []"


async def test_a_new_key_works_at_once_and_a_withdrawn_one_ends(provider, clock):
    async with durable(mirror, **provider.settings) as world:
        old = provider.token("ann")
        assert await asyncio.gather(*(who(world, old) for _ in range(5))) == ["ann []"] * 5
        provider.rotate("RS256")
        assert (await who(world, provider.token("bo")), len(provider.requests)) == ("bo []", 2)
        assert await who(world, provider.token("bo", algorithm="PS256")) == 401
        del provider.published[0]
        clock.ahead = tokens.FRESH_SECONDS + 1
        assert await who(world, old) == 401


async def test_made_up_key_ids_do_not_flood_the_provider(provider, monkeypatch):
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: 0))
    async with durable(mirror, **provider.settings) as world:
        assert {await who(world, provider.token("ann", kid=f"k{n}")) for n in range(20)} == {401}
    assert len(provider.requests) == 2


async def test_an_outage_of_the_provider(provider, clock):
    token, provider.status = provider.token("ann"), 500
    async with durable(mirror, **provider.settings) as world:
        assert (await sign_in(world, token)).json()["error"]["code"] == "sign-in-unavailable"
        provider.status, clock.ahead = 200, 2
        assert await who(world, token) == "ann []"
        provider.status, clock.ahead = 500, 3600
        assert (await who(world, token), await who(world, provider.token("ann", kid="new"))) == ("ann []", 503)
        clock.ahead = tokens.OUTAGE_SECONDS + 60
        assert await who(world, token) == 503


@pytest.mark.parametrize(
    ("load_caller", "roles"), [(None, "['clerk']"), (lambda name: Caller(name, roles=["today's"]), '["today\'s"]')]
)
async def test_a_run_from_the_inbox_has_the_requesters_roles(provider, load_caller, roles):
    ann, boss = (
        provider.token("ann", roles=["clerk"]),
        {"Authorization": f"Bearer {provider.token('bo', roles='boss')}"},
    )
    async with durable(gated, load_caller=load_caller, **provider.settings) as world:
        await sign_in(world, ann, "gated")
        (item,) = (await world.client.get("/agents/gated/interrupts", headers=boss)).json()["interrupts"]
        answer = {"status": "resolved", "payload": True}
        await world.client.post(f"/agents/gated/interrupts/{item['id']}", json=answer, headers=boss)

        async def results():
            thread = (await world.ann.at("gated").get(f"/threads/{item['threadId']}"))["messages"]
            return [message["content"] for message in thread if message["role"] == "tool"]

        assert await eventually(results) == [f"ann {roles}"]


def test_a_role_guards_a_tool_from_the_command_line(provider):
    env = variables(provider.settings | {"durable": 1})
    with serving("tests.server.test_sign_in:mirror", "--approver", "lo*=role:manager", env=env) as served:

        def call(who, method, path="", body=None):
            headers = {"Authorization": f"Bearer {provider.token(who, roles=[who])}"}
            return http.request(method, served.agent_url("mirror") + path, json=body, headers=headers)

        call("clerk", "POST", body=ask("hi", threadId="t"))
        (item,) = call("manager", "GET", "/interrupts").json()["interrupts"]
        answer = "POST", f"/interrupts/{item['id']}", {"status": "resolved", "payload": True}
        assert [call(who, *answer).status_code for who in ("clerk", "manager")] == [403, 202]
        wait_until(lambda: "clerk ['clerk']" in call("clerk", "GET", "/threads/t").text)


JWT = {"jwt_jwks_url": "https://id.example.com/keys", "jwt_issuer": "me", "jwt_audience": "shop"}
HOOK = {"webhook_url": "https://example.com/hunter2", "webhook_secret": "whsec_" + "aHVudGVy" * 5}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (JWT | {"jwt_audience": None}, "AGUI_JWT_JWKS_URL .* needs AGUI_JWT_AUDIENCE"),
        (JWT | {"jwt_issuer": None}, "needs AGUI_JWT_ISSUER"),
        ({"jwt_issuer": "me"}, "AGUI_JWT_ISSUER .* needs AGUI_JWT_JWKS_URL"),
        (JWT | {"jwt_jwks_url": "http://id.example.com/keys"}, "must be https"),
        (JWT | {"authenticate": lambda request: None}, "AGUI_JWT_JWKS_URL and authenticate"),
        (HOOK, "AGUI_WEBHOOK_URL .* needs durable mode"),
        (HOOK | {"durable": True, "webhook_secret": None}, "needs AGUI_WEBHOOK_SECRET"),
        (HOOK | {"durable": True, "webhook_secret": "hunter2"}, "^webhook_secret must be whsec_"),
        (HOOK | {"webhook_url": "hunter2"}, "^webhook_url must be a URL"),
        ({"history": "server"}, "AGUI_HISTORY .* needs durable mode"),
        ({"audit_retention": 60}, "AGUI_AUDIT_RETENTION .* needs durable mode"),
        ({"auditors": "ann"}, "AGUI_AUDITORS .* needs durable mode"),
        ({"auditor": bool}, "auditor needs durable mode"),
        ({"on_decision": print}, "on_decision needs durable mode"),
        ({"auditors": "ann", "durable": True}, "Auditors need authentication"),
        ({"auditor": "ann", "durable": True}, "auditor must be a function"),
    ],
)
def test_a_wrong_combination_stops_the_start(settings, message):
    with pytest.raises(SetupError, match=message) as raised:
        Server(mirror, secret=SECRET, store="memory://", **settings)
    assert "hunter2" not in str(raised.value)


def test_a_role_that_nobody_can_have_brings_a_warning(caplog):
    Server(mirror, secret=SECRET, store="memory://", durable=True, api_keys="ann:key", auditors="role:finance")
    assert "AGUI_AUDITORS names a role" in caplog.text


def test_without_pyjwt_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "agui_server.tokens")
    monkeypatch.setitem(sys.modules, "jwt", None)
    with pytest.raises(SetupError, match=r"agui-server\[jwt\]"):
        Server(mirror, **JWT)
