"""Faults that users of other servers have met, from the provider's bytes to the client's."""

import asyncio
import json
import socket

import pytest

from agui import Agent, Context
from agui.protocol.fold import Fold
from agui_server import Server
from tests.models.provider import DONE, HELLO, STOP, Provider, delta, fragment, frame, start_stream, status
from tests.server.wire import SECRET, answer, ask, events_of, in_process, interrupts_of, open_stream, run, text_of
from tests.support.serving import PATIENCE, serving

KEY = "sk-only-for-tests/0123456789"
CHART = [{"name": "chart", "description": "Draws in the page."}]
APP = f"""
    import os
    from agui.models import OpenAIChat
    from tests.server.test_faults import make_agent

    agent, _ = make_agent(OpenAIChat("m", base_url=os.environ["PROVIDER"], api_key={KEY!r}))
"""


def make_agent(model):
    """The agent, and the calls that really ran."""
    agent, ran = Agent("desk", model=model), []

    @agent.tool
    def look(order: str = "any") -> str:
        ran.append(("look", order))
        return f"saw {order}"

    @agent.tool(approval=True)
    def refund(order: str = "any") -> str:
        ran.append(("refund", order))
        return f"refunded {order}"

    @agent.tool
    async def confirm(ctx: Context, order: str) -> str:
        return f"{order} {await ctx.ask(str, 'Sure?')}"

    return agent, ran


def call(name, order, call_id, **fields):
    return fragment(name, json.dumps({"order": order}), id=call_id, **fields)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def results_of(events):
    return {event["toolCallId"]: event["content"] for event in of_type(events, "TOOL_CALL_RESULT")}


def following(body, events, *messages):
    history = Fold(body["messages"])
    for event in events:
        history.apply(event)
    return {**body, "runId": ask()["runId"], "messages": [*history.messages(), *messages], "resume": []}


class Desk:
    def __init__(self, provider, client, ran):
        self.provider, self.client, self.ran = provider, client, ran

    async def post(self, body, reply=HELLO):
        """The model gives `reply`, and says hello after that."""
        self.provider.replies = [reply, HELLO]
        return events_of(await self.client.post("/agents/desk", json=body))

    def sent(self, role):
        """The messages of one role in the latest request to the provider."""
        return [message for message in self.provider.bodies[-1]["messages"] if message["role"] == role]


@pytest.fixture
async def provider():
    async with Provider() as provider:
        yield provider


@pytest.fixture
async def desk(provider):
    model = provider.model()
    agent, ran = make_agent(model)
    async with in_process(Server(agent, secret=SECRET, store="memory://")) as client:
        yield Desk(provider, client, ran)
    await model.close()


async def test_two_approved_calls_each_run_once_and_are_not_announced_again(desk):
    body = ask()
    paused = await desk.post(body, call("refund", "A", "a", index=0) + call("refund", "B", "b", index=0) + STOP)
    resumed = await desk.post(answer(body, paused, {"approved": True}))
    assert sorted(desk.ran) == [("refund", "A"), ("refund", "B")]
    assert results_of(resumed) == {"a": "refunded A", "b": "refunded B"}
    assert {event["type"] for event in resumed if event["type"].startswith("TOOL_CALL")} == {"TOOL_CALL_RESULT"}


async def test_two_questions_in_one_step_are_answered_separately(desk):
    body = ask()
    paused = await desk.post(body, call("confirm", "A", "a") + call("confirm", "B", "b") + STOP)
    resume = answer(body, paused)
    resume["resume"] = [entry | {"payload": word} for entry, word in zip(resume["resume"], ("yes", "no"), strict=True)][
        ::-1
    ]
    assert results_of(await desk.post(resume)) == {"a": "A yes", "b": "B no"}


async def test_a_pauses_snapshot_keeps_every_id_and_answers_no_frontend_call(desk):
    body = ask(tools=CHART)
    reply = delta(reasoning_content="Hm") + delta(content="Wait") + call("chart", "A", "c") + call("refund", "A", "r")
    paused = await desk.post(body, reply + STOP)
    [snapshot] = of_type(paused, "MESSAGES_SNAPSHOT")
    streamed = [event["messageId"] for event in paused if event["type"].endswith("MESSAGE_START")]
    ids = [message["id"] for message in snapshot["messages"]]
    assert ids[:3] == [body["messages"][0]["id"], *streamed]
    assert not results_of(paused)
    assert "tool" not in [message["role"] for message in snapshot["messages"]]


async def test_a_denial_without_a_reason_beside_a_free_call_leaves_no_empty_result(desk):
    body = ask()
    paused = await desk.post(body, call("look", "A", "l") + call("refund", "A", "r") + STOP)
    resumed = await desk.post(answer(body, paused, {"approved": False}))
    assert desk.ran == [("look", "A")]
    assert results_of(resumed)["r"].strip()
    assert [(item["tool_call_id"], bool(item["content"])) for item in desk.sent("tool")] == [("l", True), ("r", True)]


async def test_a_frontend_calls_signature_and_reasoning_go_back_with_its_result(desk):
    signed = {"google": {"thought_signature": "c2ln"}}
    body = ask(tools=CHART)
    events = await desk.post(body, delta(reasoning_content="Hm") + call("chart", "A", "c", extra_content=signed) + STOP)
    await desk.post(following(body, events, {"id": "drawn", "role": "tool", "toolCallId": "c", "content": "ok"}))
    [turn] = desk.sent("assistant")
    assert (turn["tool_calls"][0]["extra_content"], turn["reasoning_content"]) == (signed, "Hm")


@pytest.mark.parametrize("stored", [{}, {"arguments": ""}, {"arguments": None}])
async def test_a_call_stored_without_arguments_is_approved_and_replayed_as_an_object(desk, stored):
    body = ask()
    resume = answer(body, await desk.post(body, fragment("refund", id="r") + STOP))
    resume["messages"][-1]["toolCalls"][0]["function"] = {"name": "refund", **stored}
    await desk.post(resume)
    assert desk.ran == [("refund", "any")]
    assert desk.sent("assistant")[0]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_an_empty_run_while_an_approval_waits_runs_nothing_and_is_no_success(desk):
    body = ask()
    paused = await desk.post(body, call("refund", "A", "r") + STOP)
    events = await desk.post(following(body, paused))
    assert (events[-1]["code"], desk.ran, len(desk.provider.bodies)) == ("unanswered-interrupt", [], 1)


async def test_an_empty_run_without_history_leaves_the_approval_good(desk):
    body = ask()
    paused = await desk.post(body, call("refund", "A", "r") + STOP)
    await desk.post(ask(threadId=body["threadId"], messages=[]))
    assert (len(interrupts_of(paused)), desk.ran) == (1, [])
    await desk.post(answer(body, paused))
    assert desk.ran == [("refund", "A")]


async def test_empty_chunks_are_dropped_but_their_usage_is_read(desk):
    usage = frame({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}})
    pieces = b"".join(delta(content=text) for text in ("", "a", " ", ""))
    events = await desk.post(ask(), frame({"choices": []}) + pieces + delta("stop", content="") + usage + DONE)
    assert [event["delta"] for event in of_type(events, "TEXT_MESSAGE_CONTENT")] == ["a", " "]
    assert events[-1]["usage"][0]["totalTokens"] == 5


async def test_an_attachments_address_gets_no_connection(desk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        source = {"type": "url", "value": f"http://127.0.0.1:{listener.getsockname()[1]}/private"}
        parts = [{"type": kind, "source": source} for kind in ("image", "audio", "video", "document")]
        assert text_of(await desk.post(ask(parts))) == "Hello"
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_the_command_in_front_of_a_provider_that_misbehaves(provider):
    abandoned = asyncio.Event()

    async def byte_by_byte(request):
        response = await start_stream(request, b": processing\r\n\r\n")
        for byte in HELLO.removesuffix(DONE).replace(b"\n", b"\r\n"):
            await response.write(bytes([byte]))
            await asyncio.sleep(0)
        return response

    async def stalls(request):
        await start_stream(request, delta(content="So far"))
        try:
            await asyncio.Event().wait()
        finally:
            abandoned.set()

    def leave_early(url):
        with open_stream(url, ask()):
            pass

    with serving("app.py:agent", source=APP, env={"PROVIDER": provider.url}) as served:

        async def events_after(*replies):
            provider.replies = list(replies)
            return await asyncio.to_thread(run, served.agent_url("desk"), ask())

        busy = status(429, retry_after="0"), status(502, "<html>Bad gateway</html>", retry_after="0")
        assert text_of(await events_after(*busy, byte_by_byte)) == "Hello"

        leak = json.dumps({"error": {"message": f"Bad key {KEY}"}})
        half_done = call("look", "A", "l") + frame(json.loads(leak))
        for failure in (status(401, leak), status(200, leak), status(200, "<html>Sign in</html>"), half_done):
            events = await events_after(failure)
            assert (events[-1]["type"], events[-1]["code"]) == ("RUN_ERROR", "model-error")
            assert "saw A" not in results_of(events).values()
            assert KEY not in json.dumps(events) + served.output()

        provider.replies = [stalls]
        await asyncio.to_thread(leave_early, served.agent_url("desk"))
        await asyncio.wait_for(abandoned.wait(), PATIENCE)
