"""A generator and a framework's graph act on the digits that were shown, not on those that a browser rounded."""

import orjson
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from typing_extensions import TypedDict

from agui.protocol import codec
from agui.testing import TestClient
from tests.proxy.conftest import upstream  # noqa: F401
from tests.proxy.scripted import STARTED, approval, call, interrupted, result, run
from tests.proxy.thread import edit

ACCOUNT, ROUNDED = 1834567890123456789, 1834567890123456800
CALL = call(arguments=f'{{"account":{ACCOUNT},"amount":250.10}}', parentMessageId="m1")


async def test_an_upstream_is_sent_the_shown_account(upstream):  # noqa: F811
    thread = upstream.thread([STARTED, *CALL, interrupted(approval())], run(result()))
    await thread.send("refund")
    await thread.resume(edit(account=ROUNDED, amount=5))
    assert upstream.requests[1]["resume"][0]["payload"]["editedArgs"] == {"account": ACCOUNT, "amount": 5}


async def test_a_generator_is_given_the_shown_account_as_plain_json():
    given = []

    async def desk(request):
        if request.resume:
            given.append(orjson.dumps(request.resume[0].payload["editedArgs"]))
            yield result()
            return
        for event in CALL:
            yield event
        schema = {"type": "object", "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}}}
        yield interrupted(approval(responseSchema=schema))

    chat = TestClient(desk)
    await chat.send("refund")
    await chat.edit({"account": ROUNDED, "amount": 250.1})
    assert given == [b'{"account":%d,"amount":250.1}' % ACCOUNT]


async def test_a_graph_can_checkpoint_an_answer_that_kept_its_digits():
    class Offer(TypedDict, total=False):
        price: float

    graph = StateGraph(Offer).add_node("ask", lambda state: {"price": interrupt("Price?")}).add_edge(START, "ask")
    chat = TestClient(graph.compile())
    await chat.send("sell")
    await chat.answer(codec.Number("19.90"))
    assert chat.state["price"] == 19.9
