"""The client against exact bytes, as servers other than ours send them."""

import asyncio

import pytest
from ag_ui.core import RunAgentInput

from agui.client import Client, ClientError, HTTPError, RunError, StreamError
from agui.interrupts.refusal import Refusal
from agui.protocol import ContextItem, ImagePart, TextPart, Tool, UrlSource
from tests.models.provider import Provider, frame, start_stream, status
from tests.support.redis_server import free_port

IDS = {"threadId": "t", "runId": "r"}
START = frame({"type": "RUN_STARTED", **IDS})
ERROR = frame({"type": "RUN_ERROR", "message": "No.", "code": "nope"})


def finish(outcome=None, **fields):
    return frame({"type": "RUN_FINISHED", **IDS, "outcome": outcome, **fields})


def say(text, message_id="m", **fields):
    return frame({"type": "TEXT_MESSAGE_CHUNK", "messageId": message_id, "delta": text, **fields})


def call(name, call_id):
    return frame({"type": "TOOL_CALL_CHUNK", "toolCallId": call_id, "toolCallName": name, "delta": '{"n":1}'})


def pause(*call_ids):
    interrupts = [{"id": f"i-{call_id}", "reason": "tool_call", "toolCallId": call_id} for call_id in call_ids]
    return finish({"type": "interrupt", "interrupts": interrupts})


PAUSED = START + call("refund", "c1") + pause("c1")
FINISHED = START + say("Done") + finish()


@pytest.fixture
async def server():
    async with Provider() as server:
        yield server


def client_of(server, *replies, **options):
    server.replies = list(replies)
    return Client(server.url, **options)


async def test_a_request_is_what_the_official_models_accept(server):
    context = [ContextItem(description="Page", value="Orders")]
    client = client_of(server, FINISHED, api_key="key", headers={"X-Tenant": "a"}, thread_id="t", context=context)
    await client.send([TextPart(text="Look"), ImagePart(source=UrlSource(value="https://example.com/a.png"))])
    await client.send("Half an emoji: \ud83d")
    first, second = server.bodies
    assert RunAgentInput.model_validate(first).messages[0].content[1].source.type == "url"
    assert (first["threadId"], first["context"]) == ("t", [{"description": "Page", "value": "Orders"}])
    assert first["runId"] != second["runId"]
    assert "resume" not in first
    assert [message["content"] for message in second["messages"][1:]] == ["Done", "Half an emoji: \ud83d"]
    assert [server.requests[0].headers[name] for name in ("authorization", "x-tenant")] == ["Bearer key", "a"]
    assert len(server.peers) == 1


async def test_loose_streams_are_read(server):
    events = [
        START,
        b": ping\n\n",
        frame({"type": "FROM_THE_FUTURE"}),
        say("One", extra=1, name=None),
        say("Two", "m2"),
        say("Aside", "m3", subagentRunId="s"),
        frame({"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/b", "value": 2}]}),
        finish({"type": "success"}, result=[1], usage=[{"inputTokens": 3}]),
        b"data: [DONE]",
    ]
    client = client_of(server, b"".join(events).replace(b"\n", b"\r\n"), state={"a": 1})
    turn = await client.send("Hi")
    assert (turn.outcome, turn.text, turn.result, turn.usage[0].input_tokens) == ("success", "One\n\nTwo", [1], 3)
    assert client.state == {"a": 1, "b": 2}
    assert turn.events[2].delta == "One"


@pytest.mark.parametrize(
    ("method", "arguments", "entry"),
    [
        ("approve", [], {"payload": {"approved": True}}),
        ("deny", ["Too much"], {"payload": {"approved": False, "reason": "Too much"}}),
        ("edit", [{"n": None}], {"payload": {"approved": True, "editedArgs": {"n": None}}}),
        ("answer", [False], {"payload": False}),
        ("cancel", [], {"status": "cancelled"}),
    ],
)
async def test_each_way_to_answer(server, method, arguments, entry):
    client = client_of(server, PAUSED, FINISHED)
    [interrupt] = (await client.send("Refund")).interrupts
    assert (interrupt.tool_name, interrupt.arguments) == ("refund", {"n": 1})
    assert (await getattr(client, method)(*arguments)).text == "Done"
    assert server.bodies[1]["resume"] == [{"interruptId": "i-c1", "status": "resolved"} | entry]
    assert client.interrupts == []
    with pytest.raises(RuntimeError, match="no open interrupt"):
        await getattr(client, method)(*arguments)


async def test_answers_that_do_not_cover_the_interrupts_are_not_sent(server):
    client = client_of(server, START + call("a", "c1") + call("b", "c2") + pause("c1", "c2"), FINISHED)
    first, second = (await client.send("Both")).interrupts
    stranger = {"interruptId": "other", "status": "cancelled"}
    for attempt in (
        client.send("Never mind"),
        client.edit({}),
        client.resume(first.approve(), first.deny()),
        client.resume(first.approve(), second.approve(), stranger),
    ):
        with pytest.raises(Refusal) as refused:
            await attempt
        assert isinstance(refused.value, ClientError)
    await client.send("Never mind", answers=[first.cancel(), second.cancel()])
    assert len(server.bodies) == 2
    assert [message.get("content") for message in client.messages if message["role"] == "user"] == [
        "Both",
        "Never mind",
    ]


async def test_a_frontend_call_beside_an_interrupt(server):
    stream = START + call("locate", "c1") + call("refund", "c2") + say("Wait") + pause("c2")
    client = client_of(server, stream, FINISHED, tools=[Tool(name="locate", description="")])
    [pending] = (await client.send("Go")).pending_calls
    client.add_result(pending, {"city": "Oslo"}, error="approximate")
    await client.approve()
    sent = server.bodies[1]["messages"][2]
    assert (sent["toolCallId"], sent["content"], sent["error"]) == ("c1", '{"city":"Oslo"}', "approximate")


@pytest.mark.parametrize(("closing", "still_open"), [(finish({"type": "cancelled"}), 0), (b"", 1)])
async def test_an_error_is_raised_even_after_run_finished(server, closing, still_open):
    client = client_of(server, PAUSED, START + say("So far") + closing + ERROR)
    await client.send("Refund")
    with pytest.raises(RunError, match=r"No\. \(nope\)") as error:
        await client.approve()
    assert (error.value.code, error.value.turn.outcome, error.value.turn.text) == ("nope", "error", "So far")
    assert len(client.interrupts) == still_open


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (START + say("So f"), "without RUN_FINISHED"),
        (FINISHED + START, "without RUN_FINISHED"),
        (b"", "without RUN_FINISHED"),
        (status(200, "<html></html>"), "without RUN_FINISHED"),
        (FINISHED[:-10], "could not be read"),
        (say("Early") + FINISHED, "RUN_STARTED"),
        (START + frame({"type": "TEXT_MESSAGE_END", "messageId": "m"}), "TEXT_MESSAGE_START"),
        (START + frame({"type": "TEXT_MESSAGE_START", "messageId": 1}), "messageId"),
        (START + frame([1]), "broke the protocol"),
    ],
)
async def test_a_broken_stream_is_an_error_and_the_same_call_can_be_made_again(server, reply, message):
    client = client_of(server, PAUSED, reply, FINISHED)
    await client.send("Refund")
    with pytest.raises(StreamError, match=message):
        await client.approve()
    await client.approve()
    assert server.bodies[1] | {"runId": ""} == server.bodies[2] | {"runId": ""}


async def test_http_errors_and_no_server(server):
    with pytest.raises(HTTPError) as error:
        await client_of(server, status(401, "Who?")).send("Hi")
    assert (error.value.status, error.value.body) == (401, "Who?")
    with pytest.raises(StreamError, match="connection failed"):
        await Client(f"http://127.0.0.1:{free_port()}").send("Hi")


async def test_events_arrive_as_they_come_and_leaving_closes_the_connection(server):
    closed = asyncio.Event()

    async def endless(request):
        await start_stream(request, START + say("Hel"))
        try:
            await asyncio.Event().wait()
        finally:
            closed.set()

    client = client_of(server, endless)
    async with client.stream("Hi") as events:
        assert [(await anext(events)).type for _ in range(3)][-1] == "TEXT_MESSAGE_CONTENT"
        with pytest.raises(RuntimeError, match="in progress"):
            await client.send("Too soon")
    await closed.wait()
    assert client.messages == []
    with pytest.raises(StreamError, match="in time"):
        await client_of(server, endless, timeout=0.2).send("Hi")


async def test_a_reader_that_stops_at_run_finished_keeps_the_turn(server):
    client = client_of(server, PAUSED)
    async with client.stream("Refund") as events:
        async for event in events:
            if event.type == "RUN_FINISHED":
                break
    assert [interrupt.id for interrupt in client.interrupts] == ["i-c1"]


def test_a_mistyped_option_is_an_error():
    with pytest.raises(TypeError, match="'threadId'"):
        Client("http://127.0.0.1:1", threadId="t")
