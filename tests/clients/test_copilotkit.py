"""CopilotKit's own routes: its real client across reloads, restarts and callers, then the routes over plain HTTP."""

import json
import uuid
from contextlib import contextmanager

import httpx
import jsonschema
import pytest

from agui.conformance import assert_conformant
from tests.clients.stage import prompt, refund, serve_desk
from tests.support.clients import approve, open_chat, require_node
from tests.support.serving import wait_until

KEYS = {name: f"{name}-has-a-key-that-is-long-enough" for name in ("ann", "bob", "cy")}
API_KEYS = ",".join(f"{name}:{key}" for name, key in KEYS.items())


def signed(name):
    return {"Authorization": f"Bearer {KEYS[name]}"}


@pytest.fixture(scope="module")
def durable():
    require_node()
    with serve_desk(AGUI_DURABLE="1", AGUI_API_KEYS=API_KEYS, AGUI_MAX_BODY_BYTES="11000000") as served:
        yield served


@pytest.fixture
def thread():
    return f"a thread/{uuid.uuid4().hex}"


@contextmanager
def page(desk, thread, name="ann", *, wait=True, **options):
    """A page that has just loaded. Every stream that it gets is checked."""
    url, options = desk.server.agent_url("desk"), {"direct": True, **options}
    with open_chat("copilotkit", url, headers=signed(name), thread_id=thread, options=options) as chat:
        chat.restore(wait=wait)
        yield chat
        assert chat.view.exchanges
        for exchange in chat.view.exchanges:
            # A connection is answered with earlier runs, under their own ids.
            assert_conformant(exchange.events, request=exchange.request if exchange.url.endswith("/run") else None)


def call(desk, method, path, name="ann", **options):
    options["headers"] = {**(signed(name) if name else {}), **options.get("headers", {})}
    return httpx.request(method, desk.server.url + path, trust_env=False, timeout=60, **options)


def body(thread, messages=()):
    return {"threadId": thread, "runId": uuid.uuid4().hex, "messages": list(messages)}


def test_a_reloaded_page_has_its_history_and_its_approval_after_a_restart(durable, thread):
    with durable.chat("copilotkit", thread_id=thread, headers=signed("ann")) as chat:
        chat.send("hello")
        chat.send(prompt(refund()))
    durable.server.restart()
    with page(durable, thread) as chat:
        assert chat.view.texts == ["You said: hello", "On it."]
        assert [pause.message for pause in chat.view.pauses] == ["Refund it?"]
        chat.answer(approve())
        durable.assert_settled(chat, "refunded 5")
    with page(durable, thread) as chat:
        assert (chat.view.pauses, chat.view.text) == ([], "You said: thanks")
        assert chat.view.calls[0].results == ["refunded 5 for A1"]
    assert durable.effects == [("refund", "A1", 5)]


def test_a_subagents_approval_is_answered_after_a_reload(durable, thread):
    with durable.chat("copilotkit", thread_id=thread, headers=signed("ann")) as chat:
        assert chat.send(prompt(("billing", {"task": "pay Ann"}))).pauses
    with page(durable, thread) as chat:
        assert chat.answer(approve()).text == "Done."
    assert durable.effects == [("notes", "billing"), ("payout", "billing", 7)]


def test_a_reload_shows_what_was_answered_in_the_inbox(durable, thread):
    with page(durable, thread) as chat:
        chat.send(prompt(refund("B2")))
    [item] = call(durable, "GET", "/agents/desk/interrupts", params={"threadId": thread}).json()["interrupts"]
    assert call(durable, "POST", f"/agents/desk/interrupts/{item['id']}", json=approve()).status_code == 202
    with page(durable, thread) as chat:
        wait_until(lambda: chat.restore().text == "Done.")
        assert (chat.view.pauses, chat.view.calls[0].results) == ([], ["refunded 5 for B2"])


def test_a_reload_leaves_out_a_discarded_branch(durable, thread):
    for text in ("first", "second"):
        message = {"id": text, "role": "user", "content": text}
        call(durable, "POST", "/copilotkit/agent/desk/run", json=body(thread, [message]))
    with page(durable, thread) as chat:
        assert chat.view.texts == ["You said: second"]


def test_another_caller_sees_and_stops_nothing(durable, thread):
    with page(durable, thread) as anns:
        anns.send(prompt(("wait", {})), wait=False)
        wait_until(lambda: anns.look(wait=False).calls)
        with page(durable, thread, "bob") as bobs:
            assert (bobs.view.messages, bobs.view.pauses) == ([], [])
        run = {"runId": anns.view.exchanges[-1].request["runId"]}
        assert call(durable, "POST", f"/copilotkit/agent/desk/stop/{thread}", "bob", json=run).json() == {
            "stopped": False
        }
        assert call(durable, "POST", "/copilotkit/agent/desk/stop/other", json=run).json() == {"stopped": False}
        assert call(durable, "GET", "/copilotkit/threads?agentId=desk", "bob").json() == {"threads": []}
        assert anns.stop().exchanges[-1].events[-1]["outcome"] == {"type": "cancelled"}


def test_a_second_page_joins_a_run_and_stops_it(durable, thread):
    with page(durable, thread) as first:
        first.send(prompt(("wait", {})), wait=False)
        wait_until(lambda: first.look(wait=False).calls)
        with page(durable, thread, wait=False) as second:
            wait_until(lambda: second.look(wait=False).calls)
            assert second.stop().texts == ["On it."]
            assert first.look().exchanges[-1].events[-1]["outcome"] == {"type": "cancelled"}
            durable.assert_goes_on(second)


def test_without_durable_mode_stop_ends_the_run_and_connecting_keeps_the_chat(desk):
    with desk.chat("copilotkit") as chat:
        chat.send(prompt(("wait", {})), wait=False)
        wait_until(lambda: chat.look(wait=False).calls)
        assert call(desk, "POST", "/copilotkit/agent/desk/stop/other").json() == {"stopped": False}
        assert chat.stop().exchanges[-1].events[-1]["outcome"] == {"type": "cancelled"}
        assert chat.restore().texts == ["On it."]
        desk.assert_goes_on(chat)
    assert call(desk, "GET", "/copilotkit/info").json()["threadEndpoints"]["list"] is False


def test_the_client_lists_its_threads_in_pages(durable):
    for text in ("one", "two", "three"):
        with page(durable, text) as chat:
            chat.send(text)
    with page(durable, "new", threadsPerPage=2) as chat:
        assert [(item["id"], item["name"]) for item in chat.view.threads] == [("three", "three"), ("two", "two")]
        assert chat.more_threads().threads[2]["id"] == "one"


def test_the_client_renames_archives_and_deletes_its_threads(durable):
    odd = "a/archive"

    def listed(**options):
        with page(durable, "new", "cy", threadsPerPage=9, **options) as chat:
            return [(item["id"], item["name"], item["archived"]) for item in chat.view.threads]

    def change(*action):
        with page(durable, "new", "cy", threadsPerPage=9) as chat:
            assert chat.change_thread(*action).errors == []

    for thread in ("a", odd):
        with page(durable, thread, "cy") as chat:
            chat.send("hello")
    change("rename", odd, "<b>Käse</b>")
    change("archive", odd)
    with page(durable, odd, "cy") as chat:
        assert chat.send(prompt(refund())).pauses
    assert listed() == [("a", "hello", False)]
    assert listed(includeArchived=True) == [(odd, "<b>Käse</b>", True), ("a", "hello", False)]
    change("unarchive", odd)
    change("rename", odd, "")
    assert listed() == [(odd, "hello", False), ("a", "hello", False)]
    change("delete", odd)
    assert listed(includeArchived=True) == [("a", "hello", False)]
    assert call(durable, "GET", "/agents/desk/interrupts", "cy").json()["interrupts"] == []


def test_a_thread_that_is_renamed_during_a_run_keeps_its_name_and_the_reply(durable, thread):
    with page(durable, thread) as chat:
        chat.send(prompt(("wait", {})), wait=False)
        wait_until(lambda: chat.look(wait=False).calls)
        call(durable, "PATCH", f"/copilotkit/threads/{thread}", json={"agentId": "desk", "name": "Mine"})
        chat.stop()
    with page(durable, thread, threadsPerPage=1) as chat:
        assert (chat.view.texts, chat.view.threads[0]["name"]) == (["On it."], "Mine")


def test_only_its_owner_changes_a_thread_and_a_bad_change_is_named(durable, thread):
    def refusal(name="ann", method="PATCH", action="", **fields):
        reply = call(durable, method, f"/copilotkit/threads/{thread}{action}", name, json={"agentId": "desk", **fields})
        return reply.json()["error"]["code"], reply.json()["error"].get("field")

    call(
        durable, "POST", "/copilotkit/agent/desk/run", json=body(thread, [{"id": "m", "role": "user", "content": "a"}])
    )
    assert refusal("bob", archived=True) == refusal("bob", "POST", "/archive") == ("unknown-thread", None)
    call(durable, "DELETE", f"/copilotkit/threads/{thread}", "bob", json={"agentId": "desk"})
    assert refusal(None, "DELETE") == ("unauthorized", None)
    assert refusal(agentId="default") == ("unknown-agent", None)
    assert refusal(method="DELETE", agentId=None) == ("invalid-input", "agentId")
    assert refusal(archived="no") == ("invalid-input", "archived")
    for name in (None, 7, "x" * 1001):
        reply = call(durable, "PATCH", f"/copilotkit/threads/{thread}", json={"agentId": "desk", "name": name})
        assert reply.json()["error"]["field"] == "name"
    assert call(durable, "GET", "/copilotkit/threads?agentId=desk&includeArchived=yes").status_code == 422
    first = call(durable, "GET", "/copilotkit/threads?agentId=desk").json()["threads"][0]
    assert (first["id"], first["name"]) == (thread, "a")


def test_the_openapi_document_describes_the_thread_routes(durable, thread):
    document = call(durable, "GET", "/openapi.json").json()
    call(
        durable, "POST", "/copilotkit/agent/desk/run", json=body(thread, [{"id": "m", "role": "user", "content": "a"}])
    )
    one = "/copilotkit/threads/{threadId}"
    for method, path in (("get", "/copilotkit/threads"), ("patch", one), ("post", f"{one}/archive")):
        url = path.format(threadId=thread) + "?agentId=desk"
        reply = call(durable, method, url, json={"agentId": "desk", "name": "Mine"})
        described = document["paths"][path][method]
        schema = described["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json(), {**schema, "components": document["components"]})
        assert "401" in described["responses"]


@pytest.mark.parametrize("mode", ["0", "1"])
def test_a_forced_dialect_is_not_for_these_routes(mode):
    with serve_desk(AGUI_DIALECT="tanstack", AGUI_DURABLE=mode) as desk, desk.chat("copilotkit") as chat:
        chat.send(prompt(refund()))
        [again] = chat.answer({"status": "resolved", "payload": {"approved": "yes"}}).pauses
        assert (again.message != "Refund it?", chat.view.errors) == (True, [])
        chat.answer(approve())
        desk.assert_settled(chat, "refunded 5")


def test_a_page_of_another_origin_may_rename():
    with serve_desk(AGUI_DURABLE="1", AGUI_CORS_ORIGINS="https://app.example") as desk:
        asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "PATCH"}
        assert call(desk, "OPTIONS", "/copilotkit/threads/t", headers=asking).status_code == 200


def test_a_thread_that_the_client_could_not_read_is_refused_by_name(durable, thread):
    large = [{"id": "a", "role": "user", "content": "x" * 10_000_001}, {"id": "b", "role": "user", "content": "hi"}]
    call(durable, "POST", "/copilotkit/agent/desk/run", json=body(thread, large))
    last = call(durable, "POST", "/copilotkit/agent/desk/connect", json=body(thread)).text.strip().split("\n")[-1]
    assert json.loads(last.removeprefix("data:"))["code"] == "thread-too-large"


@pytest.mark.parametrize("action", ["run", "connect", "stop/t"])
def test_the_routes_have_the_servers_checks(durable, action):
    def refusal(agent="desk", name="ann", **options):
        return call(durable, "POST", f"/copilotkit/agent/{agent}/{action}", name, **options).json()["error"]["code"]

    assert refusal(name=None, json=body("t")) == "unauthorized"
    assert refusal("default", json=body("t")) == "unknown-agent"
    assert refusal(content=b"{") == "invalid-json"
    assert refusal(json={**body("t"), "runId": 7}) == "invalid-input"
    assert refusal(content=b" " * 11_000_001) == "body-too-large"
    assert refusal(content=b"{}", headers={"Origin": "https://other.example"}) == "cross-site-request"


def test_the_other_routes_name_what_is_wrong(durable):
    for path in ("info", "threads?agentId=desk"):
        assert call(durable, "GET", f"/copilotkit/{path}", None).status_code == 401
    assert call(durable, "GET", "/copilotkit/threads").json()["error"]["field"] == "agentId"
    assert "useSingleEndpoint" in call(durable, "POST", "/copilotkit", json={"method": "info"}).text


def test_without_authentication_threads_are_listed_on_loopback_only():
    with serve_desk(AGUI_DURABLE="1") as desk:
        path = "/copilotkit/threads?agentId=desk"
        assert call(desk, "GET", path).json() == {"threads": []}
        assert call(desk, "GET", path, headers={"Via": "1.1 gateway"}).json()["error"]["code"] == "loopback-only"
