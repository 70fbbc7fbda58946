"""The client against `agui serve`."""

import asyncio
from contextlib import aclosing

import pytest

from agui.client import Client, HTTPError, StreamError
from agui.testing import assert_conformant
from tests.support.serving import serving

APP = """
from tests.client.desk import make_desk

agent, refunds = make_desk()

async def ledger(input):
    yield str(len(refunds))
"""


@pytest.fixture(scope="module")
def server():
    with serving(
        "app.py:agent", "app.py:ledger", source=APP, env={"AGUI_API_KEYS": "ann:a-key-for-tests-only"}
    ) as server:
        yield server


class CheckedClient(Client):
    async def _exchange(self, request):
        events, whole = [], False
        try:
            async with aclosing(super()._exchange(request)) as batches:
                async for batch in batches:
                    events += batch
                    yield batch
            whole = True
        finally:
            if events or whole:
                assert_conformant(events, request=request, ignore=[] if whole else ["truncated"])


def connect(server, name="desk"):
    return CheckedClient(server.agent_url(name), api_key="a-key-for-tests-only")


async def test_an_approval_outlives_the_server_and_a_lost_reply(server):
    async with connect(server) as chat:
        assert (await chat.send("Refund")).text == "One moment."
        server.kill()
        with pytest.raises(StreamError):
            await chat.approve()
        await asyncio.to_thread(server.start)
        async with chat.stream(answers=[chat.interrupts[0].approve()]) as events:
            while (await anext(events)).type != "TOOL_CALL_RESULT":
                pass
        assert (await chat.approve()).text == "Result: refunded 20"
    assert (await connect(server, "ledger").send("How many?")).text == "1"


async def test_no_key(server):
    with pytest.raises(HTTPError) as error:
        await Client(server.agent_url("desk")).send("Hi")
    assert error.value.status == 401
