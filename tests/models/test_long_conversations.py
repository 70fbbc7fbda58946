"""Trimming when the model's context overflows."""

import json

import pytest

from agui import Agent
from agui.client import RunError
from agui.models import ModelError, ScriptedModel, ToolCall
from agui.testing import TestClient
from tests.agent.strict import assert_strict
from tests.models.provider import HELLO, STOP, fragment, start_stream, status
from tests.support.replica import Replica, desk, stand_in, user


def small_model(room, *steps):
    """Takes these steps, and then says "Hello", but only to histories of at most `room` characters."""
    steps = list(steps)

    def script(request):
        assert_strict(request.messages)
        if len(json.dumps(request.messages)) > room:
            return ModelError("Too long", code="model-context-overflow")
        return steps.pop(0) if steps else "Hello"

    return ScriptedModel(script)


def notices(seen):
    return [event["value"] for event in seen.events if event.get("name") == "agui:history-trimmed"]


def turn(number, tool="look", result="found"):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": f'{{"n": {number}}}'}}
    calling = user("") | {"role": "assistant", "toolCalls": [call]}
    return [
        user(f"Question {number}"),
        calling,
        stand_in(f"c{number}", "") | {"content": result},
        user("Answer") | {"role": "assistant"},
    ]


def shop(model, **options):
    agent = Agent("desk", model=model, **options)
    agent.tool(name="look")(lambda: "found")
    agent.tool(name="pay", approval=True)(lambda: "paid")
    return agent


async def test_a_result_that_does_not_fit_fails_its_own_turn_only(provider):
    async def limited(request):
        if len(await request.text()) > 50_000:
            return await status(400, '{"error": {"code": "context_length_exceeded"}}')(request)
        return await start_stream(request, HELLO)

    agent = Agent("desk", model=provider.model(fragment("read", "{}", id="c") + STOP, limited))
    agent.tool(name="read")(lambda: "x" * 100_000)
    chat = TestClient(agent)
    with pytest.raises(RunError, match="newest turn") as error:
        await chat.send("Read")
    assert (error.value.code, len(provider.requests)) == ("model-context-overflow", 2)
    assert (await chat.send("And?")).text == "Hello"
    assert provider.bodies[-1]["messages"][2]["content"].endswith("left out to fit the context.]")


async def test_long_old_results_go_first_and_the_clients_history_is_untouched():
    agent, history = shop(small_model(5000)), [*turn(1, result="x" * 9000), *turn(2), user("And?")]
    seen = await Replica(agent).say(messages=history)
    assert (seen.text, notices(seen)) == ("Hello", [{"shortenedResults": 1, "droppedMessages": 0}])
    assert (len(agent.model.requests[-1].messages), seen.messages[: len(history)]) == (len(history), history)


async def test_then_the_oldest_turns_but_not_what_was_approved_nor_system_messages():
    agent = shop(small_model(6000), system_messages="trust")
    turns = [message for number in range(40) for message in turn(number, *(("pay", "paid 20") if number == 3 else ()))]
    seen = await Replica(agent).say(messages=[user("Rule") | {"role": "system"}, *turns, user("And?")])
    rule, note, oldest, *_ = agent.model.requests[-1].messages
    [notice] = notices(seen)
    assert (rule["content"], oldest["content"]) == ("Rule", f"Question {notice['droppedMessages'] // 4}")
    assert note["content"].startswith(f"[{notice['droppedMessages']} earlier messages were left out")
    assert (note["content"].count('"tool"'), "paid 20" in note["content"]) == (1, True)


async def test_a_message_that_is_too_long_does_not_fail_the_next():
    chat = TestClient(shop(small_model(1000)))
    with pytest.raises(RunError):
        await chat.send("x" * 2000)
    assert (await chat.send("Sorry")).text == "Hello"


async def test_tries_are_bounded_and_even_the_approved_lines_cannot_block_a_thread():
    history = [*(message for number in range(500) for message in turn(number, "pay")), user("And?")]
    for room, code in [(2000, None), (10, "model-context-overflow")]:
        agent = shop(small_model(room))
        seen = await Replica(agent).say(messages=history)
        assert (seen.code, len(agent.model.requests)) == (code, 6)
    assert "the last 10 of 500" in agent.model.requests[-1].messages[0]["content"]


async def test_later_steps_of_a_run_start_from_the_trimmed_history():
    agent = shop(small_model(5000, ToolCall("look"), ToolCall("look")))
    seen = await Replica(agent).say(messages=[*turn(1, result="x" * 9000), user("And?")])
    assert (seen.text, len(notices(seen)), len(agent.model.requests)) == ("Hello", 1, 4)


async def test_an_approval_in_a_trimmed_conversation_runs_once():
    agent, ran = desk(model=small_model(3000, ToolCall("issue_refund", {"order_id": "A1", "amount": 20})))
    server = Replica(agent)
    paused = await server.say(messages=[*turn(1, result="x" * 9000), user("Refund")])
    done = await server.post(paused.answer({"approved": True}))
    assert (done.text, ran, agent.model.requests[-1].messages[-1]["content"]) == ("Hello", [("A1", 20)], "refunded 20")


async def test_an_overflow_after_the_reply_began_is_not_tried_again(provider):
    reply = HELLO.removesuffix(STOP) + b'data: {"error": {"code": "context_length_exceeded"}}\n\n'
    seen = await Replica(shop(provider.model(reply))).say(messages=[*turn(1), user("And?")])
    assert (seen.code, len(provider.requests)) == ("model-context-overflow", 1)


async def test_a_client_s_message_starts_a_turn_whatever_its_id():
    history = [user("x" * 3000) | {"id": f"feedback_{number}"} for number in range(3)]
    assert (await Replica(shop(small_model(4000))).say(messages=history)).text == "Hello"
