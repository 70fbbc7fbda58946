"""The demo agent, through each of its example prompts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agui_server import Server
from agui_server.demo import make_demo
from tests.server.wire import answer, ask, events_of, in_process, interrupts_of, run, text_of
from tests.support.serving import serving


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
