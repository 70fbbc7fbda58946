"""The demo agent, through each of its example prompts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from agui_server import Server
from agui_server.demo import make_demo
from tests.server.wire import answer, ask, events_of, in_process, interrupts_of, run, text_of
from tests.support.serving import serving, wait_until


@pytest.fixture
async def post(monkeypatch):
    monkeypatch.setattr("agui_server.demo.desk.SECONDS_PER_RECORD", 0)
    async with in_process(Server(make_demo(), store="memory://")) as client:

        async def post(body):
            events = events_of(await client.post("/agents/demo", json=body))
            assert events[-1]["type"] == "RUN_FINISHED"
            return events

        yield post


def tools_called(events):
    return [event["toolCallName"] for event in events if event["type"] == "TOOL_CALL_START"]


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        (True, "I refunded $40 for order A1"),
        ({"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}}, "I refunded $5 for order A1"),
        ({"approved": False}, "I did not make the refund for order A1"),
        (None, "I did not make the refund for order A1"),
    ],
)
async def test_a_refund_waits_for_approval_and_the_reply_fits_the_answer(post, payload, said):
    body = ask("Refund order A1")
    paused = await post(body)
    assert tools_called(paused) == ["issue_refund"]
    assert interrupts_of(paused)[0]["message"] == "Refund $40 for order A1?"
    resume = answer(body, paused, payload)
    reply = text_of(await post(resume))
    assert reply.startswith(said)
    assert text_of(await post(resume)) == reply


@pytest.mark.parametrize(
    ("asked", "amounts"),
    [
        ("order A1 for $1,000", ["1000"]),
        ("order A1 for $12.50.", ["12.50"]),
        ("$1,234,567.89, for order A1", ["1234567.89"]),
        ("order A1 for $.50", ["0.50"]),
        ("order A1 for 15 dollars", ["15"]),
        ("A1 and B2 for $5", ["5", "5"]),
        ("A1 for $5 and B2 for $7.25", ["5", "7.25"]),
    ],
)
async def test_a_refund_is_for_the_amount_that_was_written(post, asked, amounts):
    body = ask(f"Refund {asked}")
    paused = await post(body)
    assert [item["message"].split()[1] for item in interrupts_of(paused)] == [f"${amount}" for amount in amounts]
    assert text_of(await post(answer(body, paused))).startswith(f"I refunded ${amounts[0]} for")


@pytest.mark.parametrize("amount", ["$12,50", "$1.005", "$0", "$0.00", "-$5", "$-5", "$5k", "$5 or $6", "$" + "9" * 13])
async def test_an_unclear_amount_is_not_guessed(post, amount):
    assert text_of(await post(ask(f"Refund order A1 for {amount}"))).startswith("I cannot tell how much")


async def test_two_refunds_pause_as_one_batch(post):
    body = ask("Refund orders A1 and B2")
    resume = answer(body, await post(body))
    resume["resume"][0]["payload"] = False
    first, second = text_of(await post(resume)).split("\n\n")
    assert first.startswith("I did not make the refund for order A1")
    assert second.startswith("I refunded $85 for order B2")


async def test_a_change_of_delivery_asks_with_a_form(post):
    body = ask("Change the delivery of order C3")
    paused = await post(body)
    assert interrupts_of(paused)[0]["responseSchema"]["required"] == ["address", "slot"]
    resumed = await post(answer(body, paused, {"address": "1 High Street", "slot": "evening"}))
    assert text_of(resumed) == "Order C3 will go to 1 High Street, in the evening."


async def test_an_investigation_shows_the_other_kinds_of_event(post):
    body = ask("Investigate order B2")
    paused = await post(body)
    kinds = {event["type"] for event in paused}
    assert {"REASONING_MESSAGE_CONTENT", "ACTIVITY_SNAPSHOT", "STATE_DELTA", "SUBAGENT_STARTED"} <= kinds
    assert tools_called(paused) == ["review_order", "courier", "track_parcel", "send_voucher"]
    assert "| Step | Record |" in text_of(paused)
    assert "expiresAt" in interrupts_of(paused)[0]
    assert text_of(await post(answer(body, paused))).startswith("I sent a $10 voucher")


@pytest.mark.parametrize(
    ("prompt", "said"),
    [
        ("Where is order B2?", "is **delayed**"),
        ([{"type": "text", "text": "status of a1"}], "is **delivered**"),
        ("Investigate order A1", "Order A1 is delivered"),
        ("Refund order Z9", "I have no order Z9"),
        ("Investigate order Z9", "I have no order Z9"),
        ("Write me a poem", "scripted"),
        ("", "scripted"),
    ],
)
async def test_other_prompts_get_a_sensible_reply(post, prompt, said):
    assert said in text_of(await post(ask(prompt)))


@pytest.fixture(scope="module")
def demo():
    with serving() as served:
        yield served


def listing(served, **headers):
    return httpx.get(f"{served.url}/agents", headers=headers, trust_env=False)


def test_a_clerks_large_refund_waits_for_the_manager(demo):
    clerk, manager = (
        httpx.Client(base_url=demo.agent_url("demo"), headers={"Authorization": f"Bearer {it['key']}"}, trust_env=False)
        for it in listing(demo).json()["people"]
    )
    body = ask("Refund order A1 for $100.01")
    events_of(clerk.post(demo.agent_url("demo"), json=body))
    (item,) = manager.get("/interrupts").json()["interrupts"]
    approval = {"status": "resolved", "payload": True}
    assert clerk.post(f"/interrupts/{item['id']}", json=approval).status_code == 403
    assert manager.post(f"/interrupts/{item['id']}", json=approval).status_code == 202
    wait_until(lambda: "I refunded $100.01" in clerk.get(f"/threads/{body['threadId']}").text)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer anything"}])
def test_a_request_that_is_nobodys_approves_any_amount_and_may_reuse_its_ids(demo, headers):
    def post(body):
        return events_of(httpx.post(demo.agent_url("demo"), json=body, headers=headers, trust_env=False))

    for amount in (500, 600):
        body = ask(f"Refund order A1 for ${amount}") | {"threadId": "t1", "runId": "r1"}
        assert text_of(post(answer(body, post(body)))).startswith(f"I refunded ${amount}")
    assert listing(demo, **headers).json()["durable"] is False


def test_the_people_are_for_this_machine_alone(demo):
    key = {"Authorization": "Bearer demo-manager"}
    assert listing(demo, **key).json()["durable"] is True
    proxied = listing(demo, **key, Forwarded="for=192.0.2.1").json()
    assert "people" not in proxied and proxied["durable"] is False
    assert listing(demo, **key, Host=f"rebound.example:{demo.port}").status_code == 403


def test_a_demo_with_keys_of_its_own_has_no_people():
    with serving(env={"AGUI_API_KEYS": "ada:" + "k" * 32}) as served:
        assert listing(served, Authorization="Bearer demo-manager").status_code == 401
        assert "people" not in listing(served, Authorization="Bearer " + "k" * 32).json()


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"delta": {"content": f"{asked['model']} at {self.path}"}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


def test_the_command_says_that_the_model_is_scripted_and_can_swap_in_another():
    with serving() as served:
        assert "scripted" in served.output()
        assert served.agent_url("demo") in served.output()
    with HTTPServer(("127.0.0.1", 0), ChatCompletions) as model:
        threading.Thread(target=model.handle_request, daemon=True).start()
        with serving("--model", "tiny", "--base-url", f"http://127.0.0.1:{model.server_port}/v1") as served:
            assert "scripted" not in served.output()
            assert text_of(run(served.agent_url("demo"), ask())) == "tiny at /v1/chat/completions"
