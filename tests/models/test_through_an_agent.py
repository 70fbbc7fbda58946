"""What a provider wants back survives a pause, and a failed reply runs nothing."""

import pytest

from agui.client import RunError
from agui.testing import TestClient
from tests.client.desk import make_desk
from tests.models.provider import HELLO, STOP, delta, fragment, frame

ARGUMENTS = '{"order_id": "A1", "amount": 20}'
CALL = fragment("issue_refund", ARGUMENTS, id="c1")
HIDDEN = [{"type": "reasoning.encrypted", "data": "c2ln"}]
SIGNED = {"google": {"thought_signature": "c2ln"}}


def chat_with(model, **options):
    agent, refunds = make_desk(**options)
    agent.model = model
    return TestClient(agent), refunds


async def turn_sent_back(provider, stream):
    chat, _ = chat_with(provider.model(stream + STOP, HELLO))
    await chat.send("Refund")
    await chat.approve()
    return provider.bodies[1]["messages"][-2]


async def test_visible_reasoning(provider):
    assert (await turn_sent_back(provider, delta(reasoning_content="Hm") + CALL))["reasoning_content"] == "Hm"


@pytest.mark.parametrize(
    "stream", [delta(reasoning_details=HIDDEN) + CALL, CALL + delta(reasoning_details=HIDDEN)], ids=["before", "after"]
)
async def test_hidden_reasoning(provider, stream):
    assert (await turn_sent_back(provider, stream))["reasoning_details"] == HIDDEN


async def test_a_calls_signature(provider):
    turn = await turn_sent_back(provider, fragment("issue_refund", ARGUMENTS, id="c1", extra_content=SIGNED))
    assert turn["tool_calls"][0]["extra_content"] == SIGNED


@pytest.mark.parametrize(
    "ending", [b"", frame({"error": {"code": 500}}), delta("length")], ids=["cut", "error", "length"]
)
async def test_no_call_of_a_failed_reply_runs(provider, ending):
    chat, refunds = chat_with(provider.model(CALL + ending, HELLO), approval=False)
    with pytest.raises(RunError):
        await chat.send("Refund")
    assert ((await chat.send("Hello?")).text, refunds) == ("Hello", [])
