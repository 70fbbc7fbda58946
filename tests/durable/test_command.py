"""`agui interrupts`, against a real server."""

import json
import subprocess
import uuid

import pytest

from tests.durable.replicas import SETTINGS, TARGET, call
from tests.durable.shop import PEOPLE, notes
from tests.server.wire import ask, events_of
from tests.support.redis_server import free_port
from tests.support.serving import AGUI, environment, serving, wait_until


@pytest.fixture(scope="module")
def served():
    with serving(TARGET, env=SETTINGS) as running:
        yield running


def interrupts(url, *arguments, who="manager"):
    env = environment({"AGUI_URL": url, "AGUI_INBOX_KEY": PEOPLE.get(who)})
    done = subprocess.run([*AGUI, "interrupts", *arguments], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def pause(served, text):
    body = ask(text)
    call(served, "POST", "shop", body)
    listed = call(served, "GET", "shop/interrupts", threadId=body["threadId"]).json()["interrupts"]
    return body["threadId"], [item["id"] for item in listed]


def results(served, output):
    events = events_of(call(served, "GET", "shop", runId=json.loads(output)["runId"]))
    return sorted(event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT")


def test_list_then_approve_with_an_edit(served):
    thread, (name,) = pause(served, "refund \x1b[2J\u202eA")
    status, output = interrupts(served.url, "list", "--thread", thread)
    assert status == 0
    assert output.startswith(f"{name}  Allow refund?\n  refund ")
    assert all(line.isprintable() for line in output.splitlines())
    status, output = interrupts(served.url, "approve", name, who="ann")
    assert (status, "not-approver" in output) == (1, True)
    order = uuid.uuid4().hex
    status, output = interrupts(served.url, "approve", name, "--edit", json.dumps({"order": order}), "--json")
    assert results(served, output) == [f"refunded for ann with None, allowed by manager: {order}"]
    assert interrupts(served.agent_url("shop"), "list", "--thread", thread) == (0, "No open interrupts.\n")
    assert interrupts(served.url, "approve", name)[0] == 1


def test_deny_with_a_reason(served):
    _, (name,) = pause(served, "refund never")
    (result,) = results(served, interrupts(served.url, "deny", name, "--reason", "too old", "--json")[1])
    assert result.endswith("too old")
    assert "never" not in notes("ran", served.folder)


def test_nothing_of_a_batch_is_approved_unseen(served):
    _, (first, second) = pause(served, "refund yes, refund no")
    status, output = interrupts(served.url, "approve", first)
    assert (status, second in output) == (2, True)
    assert interrupts(served.url, "approve", first, second, "--deny", second)[0] == 2
    _, output = interrupts(served.url, "approve", first, "--deny", second, "--reason", "too old", "--json")
    assert [result.endswith("too old") for result in results(served, output)] == [True, False]
    assert {"yes", "no"} & set(notes("ran", served.folder)) == {"yes"}


def test_mistakes_are_named(served):
    _, (question,) = pause(served, "seat A")
    for url, arguments, who, expected, words in [
        (served.url, ["list"], None, 1, "AGUI_INBOX_KEY"),
        (served.url, ["deny", "nope"], "ann", 1, "unknown-interrupt"),
        (served.url, ["approve", question], "ann", 2, "a question"),
        (f"http://127.0.0.1:{free_port()}", ["list"], None, 2, "cannot reach"),
        ("localhost", ["list"], None, 2, "--url"),
    ]:
        status, output = interrupts(url, *arguments, who=who)
        assert (status, words in output, "Traceback" in output) == (expected, True, False), output
    with serving(TARGET) as stateless:
        assert "AGUI_DURABLE=1" in interrupts(stateless.url, "list")[1]


def test_an_approval_whose_process_died_is_taken_up_by_approving_again():
    # The server would take the answer up by itself, and might get there first.
    source = """
    from agui_server.durable import takeover
    from tests.durable.shop import everything

    takeover.LOOK_SECONDS = 3600
    """
    with serving("app.py:everything", source=source, env=SETTINGS | {"AGUI_STORE": "sqlite:///store.db"}) as served:
        thread, (name,) = pause(served, "refund A")
        (served.folder / "hold-A").touch()
        assert interrupts(served.url, "approve", name)[0] == 0
        wait_until(lambda: notes("ran", served.folder))
        assert call(served, "GET", f"shop/interrupts/{name}").status_code == 409
        served.kill()
        served.start()
        wait_until(lambda: "activeRun" not in call(served, "GET", f"shop/threads/{thread}").json())
        status, output = interrupts(served.url, "approve", name, "--json")
        assert status == 0, output
        assert results(served, output)[0].startswith("Outcome unknown")
        assert notes("ran", served.folder) == ["A"]
