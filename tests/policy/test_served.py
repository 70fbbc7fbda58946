"""`agui interrupts` and the real clients, against a real server."""

import csv
import io
import json
import subprocess

import pytest

from tests.policy.bank import KEYS
from tests.server.wire import SECRET, ask, http
from tests.support.clients import CLIENTS, approve, open_chat
from tests.support.serving import AGUI, environment, serving

SETTINGS = {
    "AGUI_DURABLE": "1",
    "AGUI_SECRET": SECRET,
    "AGUI_API_KEYS": ",".join(f"{name}:{key}" for name, key in KEYS.items()),
}


@pytest.fixture(scope="module")
def served():
    with serving("tests.policy.bank:bank", env=SETTINGS) as running:
        yield running


def bearer(who):
    return {"Authorization": f"Bearer {KEYS[who]}"}


def interrupts(served, who, *arguments):
    env = environment({"AGUI_URL": served.url, "AGUI_INBOX_KEY": KEYS[who]})
    done = subprocess.run([*AGUI, "interrupts", *arguments], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def listed(served, who, thread):
    reply = http.get(f"{served.agent_url('bank')}/interrupts", params={"threadId": thread}, headers=bearer(who))
    return [item["id"] for item in reply.json()["interrupts"]]


def pause(served, text, who="ann"):
    body = ask(text)
    http.post(served.agent_url("bank"), json=body, headers=bearer(who))
    return body["threadId"], listed(served, who, body["threadId"])


def test_votes_an_edit_and_parts_from_a_terminal(served):
    thread, (audit, wire) = pause(served, "audit 1, wire 5000")
    assert interrupts(served, "meg", "approve", wire, "--edit", '{"amount": 4000}') == (
        0,
        "Approved. Nothing runs yet: it waits for 2 more answers.\n",
    )
    status, output = interrupts(served, "max", "approve", wire)
    assert (status, '{"amount": 4000}' in output, "(conflict)" in output) == (1, True, True)
    _, output = interrupts(served, "max", "list", "--thread", thread)
    assert output.endswith("  Approved by 1 of 2: meg\n  Edited by meg\n")
    assert json.loads(interrupts(served, "max", "approve", output.split()[0], "--json")[1])["waiting"] == 1
    assert "goes on as run" in interrupts(served, "bob", "deny", audit)[1]


def test_grants_from_a_terminal(served):
    _, (pay,) = pause(served, "pay 1", "bob")
    assert interrupts(served, "bob", "approve", pay, "--remember")[0] == 2
    thread, (post,) = pause(served, "post 1", "bob")
    assert interrupts(served, "bob", "list", "--thread", thread)[1].endswith("later calls, in every thread.\n")
    assert interrupts(served, "bob", "approve", post, "--remember")[0] == 0
    assert pause(served, "post 2", "bob")[1] == []
    name, described = interrupts(served, "bob", "grants")[1].split("  ")
    assert described.startswith("post, in every thread, until ")
    assert interrupts(served, "ann", "revoke", name)[0] == 1
    assert interrupts(served, "bob", "revoke", name) == (0, "Revoked.\n")
    assert pause(served, "post 3", "bob")[1] != []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stock_approve_button_works_on_a_tool_that_may_be_remembered(served, client):
    with open_chat(client, served.agent_url("bank"), headers=bearer("ann")) as chat:
        (plain,) = chat.send("pay 1").pauses
        chat.answer(approve())
        for _ in range(2):
            (remembering,) = chat.send("tip 1").pauses
            view = chat.answer(approve())
            assert (remembering.ui, view.errors, view.pauses) == (plain.ui, [], [])
            assert view.calls[-1].results == ["tip 1 done"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_vote_in_a_chat_is_counted_and_the_chat_later_gets_the_result(served, client):
    thread = f"votes-{client}"
    with open_chat(client, served.agent_url("bank"), headers=bearer("meg"), thread_id=thread) as chat:
        chat.send("wire 5000")
        view = chat.answer(approve())
        assert (view.errors, len(view.pauses)) == ([], 1)
        path = f"{served.agent_url('bank')}/interrupts/{listed(served, 'max', thread)[0]}"
        assert "runId" in http.post(path, json=approve(), headers=bearer("max")).json()
        view = chat.answer(approve())
        assert (view.errors, view.pauses, view.calls[-1].results) == ([], [], ["wire 5000 done"])


def test_decisions_name_the_people_of_each_call(served):
    def decisions(thread, *arguments):
        env = environment({"AGUI_URL": served.url, "AGUI_INBOX_KEY": KEYS["ann"]})
        return subprocess.check_output([*AGUI, "decisions", "--thread", thread, *arguments], env=env, text=True)

    thread, (wire, refund, audit) = pause(served, "wire 5000, refund 7, audit 1")
    interrupts(served, "meg", "approve", wire, refund)
    edited = {"status": "resolved", "payload": {"approved": True, "editedArgs": {"amount": 4000}}}
    http.post(f"{served.agent_url('bank')}/interrupts/{wire}", json=edited, headers=bearer("max"))
    interrupts(served, "mia", "deny", listed(served, "mia", thread)[0], "--reason", "fraud")
    assert interrupts(served, "ann", "list", "--thread", thread)[1].count("It needs another approver.") == 1
    interrupts(served, "bob", "approve", audit)
    assert [line.partition("for ann: ")[2] for line in decisions(thread).splitlines()] == [
        "denied by mia (edited by max) (approved by max) (fraud)",
        "approved by meg",
        "approved by bob",
    ]
    row = next(csv.DictReader(io.StringIO(decisions(thread, "--csv"))))
    told = [row[name] for name in ("decidedBy", "deniedBy", "editedBy", "edited", "editedArgs")]
    assert told == ["mia", "mia", "max", "true", '{"amount":4000}']
