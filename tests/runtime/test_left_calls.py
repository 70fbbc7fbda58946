"""Histories with more unanswered calls than one request looks up."""

import pytest

from agui import Agent
from agui.client import RunError
from agui.interrupts.resume import MAX_BATCH
from agui.models import ScriptedModel
from agui.testing import TestClient


def desk():
    agent = Agent("desk", model=ScriptedModel("Hello"))
    agent.tool(lambda: "paid", name="pay", approval=True)
    agent.tool(lambda: "found", name="look")
    return agent


def reply(message_id, name, call_ids):
    calls = [{"id": key, "type": "function", "function": {"name": name, "arguments": "{}"}} for key in call_ids]
    return {"id": message_id, "role": "assistant", "toolCalls": calls}


async def test_the_second_try_is_answered_however_many_calls_were_left():
    chat = TestClient(desk(), messages=[reply("a", "pay", [f"c{i}" for i in range(MAX_BATCH + 1)])])
    with pytest.raises(RunError) as refused:
        await chat.send("Hi")
    assert refused.value.code == "unanswered-interrupt"
    assert (await chat.send("Hi")).text == "Hello"


async def test_subagents_calls_are_not_quoted_for_every_call_of_their_step():
    inner = [f"sub_{i}" for i in range(100)]
    results = [{"id": f"sub_r{key}", "role": "tool", "toolCallId": key, "content": "x" * 1000} for key in inner]
    messages = [reply("a", "look", [f"c{i}" for i in range(250)]), reply("sub_a", "look", inner), *results]
    told = (await TestClient(desk(), messages=messages).send("Hi")).tool_results
    assert len(told) == 250 and all(text.startswith("Outcome unknown") for text in told.values())
    assert sum("Subagents' calls gave" in text for text in told.values()) == 16
