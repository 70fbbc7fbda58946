"""An approval with a real model behind llama.cpp. CONTRIBUTING.md has the set-up."""

import os
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from agui import Agent
from agui.client import RunError
from agui.models import OpenAIChat, OpenAIResponses
from agui.testing import TestClient
from tests.models.provider import attachment
from tests.support.redis_server import free_port
from tests.support.serving import wait_until

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def base_url():
    program, weights = shutil.which("llama-server"), os.environ.get("AGUI_TEST_GGUF")
    if not program or not weights:
        pytest.skip("needs llama-server on PATH, and AGUI_TEST_GGUF naming the file from llama/prepare.py")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --jinja -c 2048 -t 1 -np 1 --offline"

    def is_ready():
        assert process.poll() is None, "llama-server exited"
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with subprocess.Popen([program, "-m", weights, *options.split()]) as process:
        try:
            wait_until(is_ready, "llama-server")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.fixture(params=[(OpenAIChat, "max_tokens"), (OpenAIResponses, "max_output_tokens")], ids=["chat", "responses"])
def model(request, base_url):
    api, limit = request.param
    return lambda tokens=120, **more: api("smol", base_url=base_url, settings={"temperature": 0, limit: tokens} | more)


async def test_a_real_call_pauses_and_runs_once_when_approved(model):
    # No instructions and no parallel calls: with either, a model this small fails to make the call.
    agent = Agent("desk", model=model(parallel_tool_calls=False))
    refunds = []

    @agent.tool(approval=True)
    def issue_refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        refunds.append((order_id, amount))
        return "Refunded."

    chat = TestClient(agent)
    paused = await chat.send("Refund 20 dollars on order A1.")
    assert [interrupt.arguments for interrupt in paused.interrupts] == [{"order_id": "A1", "amount": 20}]
    assert paused.usage[0].input_tokens > 0
    assert refunds == []
    resumed = await chat.approve()
    assert refunds == [("A1", 20)]
    assert list(resumed.tool_results.values()) == ["Refunded."]


async def test_a_text_only_model_answers_despite_an_image_and_a_cut_reply_fails(model):
    chat = TestClient(Agent("poet", model=model(4)))
    with pytest.raises(RunError) as error:
        await chat.send([{"type": "text", "text": "Write a poem."}, attachment("image", "data", "aGk=", "image/png")])
    assert error.value.code == "model-truncated"
    assert error.value.turn.text


async def test_a_conversation_goes_on_after_a_message_that_overflows(model):
    chat = TestClient(Agent("poet", model=model(stop=["."], tokens=200)))
    with pytest.raises(RunError) as error:
        await chat.send("many words " * 2000)
    assert error.value.code == "model-context-overflow"
    assert (await chat.send("Say hello.")).text
