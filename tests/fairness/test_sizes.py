"""Memory and storage grow in line with what is new."""

import asyncio
import copy
import threading
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agui import After, Agent, Context
from agui.agent import equipment, state_changes
from agui.durable.thread import Content
from agui.models import ScriptedModel, ToolCall
from agui.protocol import codec
from agui.protocol.patch import apply_patch
from agui_server import Server
from agui_server.bodies import LARGE_BYTES
from tests.durable.people import Switched, eventually
from tests.server.wire import SECRET, answer, ask, events_of, in_process


def test_paging_many_short_messages_takes_memory_in_line_with_their_size():
    messages = [{"id": str(i), "role": "user", "content": "hi"} for i in range(20_000)]
    content = Content()
    tracemalloc.start()
    try:
        content.snapshot(messages, None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * content.size


@pytest.mark.parametrize("route", ["", "/ai-sdk"])
async def test_others_are_served_while_a_large_body_is_read(monkeypatch, route):
    began, served, real = threading.Event(), threading.Event(), codec.has_more_values

    def slow(body, limit):
        if len(body) > LARGE_BYTES:
            began.set()
            assert served.wait(60)
        return real(body, limit)

    monkeypatch.setattr(codec, "has_more_values", slow)
    text = "x" * LARGE_BYTES
    chat = {"id": "t", "messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": text}]}]}
    agent = Agent("desk", model=ScriptedModel(lambda request: "Hello."))
    async with in_process(Server(agent, store="memory://", secret=SECRET)) as client:
        large = asyncio.create_task(client.post(f"/agents/desk{route}", json=chat if route else ask(text)))
        await eventually(began.is_set)
        assert "Hello." in (await client.post("/agents/desk", json=ask("hi"))).text
        served.set()
        assert "Hello." in (await large).text


async def test_an_approval_stores_its_change_to_a_large_state_and_a_repeat_gets_it():
    agent = Agent("list", model=ScriptedModel([ToolCall("tick", {})], "Done.", "Done."))

    @agent.tool(approval=True)
    async def tick(ctx: Context) -> str:
        ctx.state["board"]["cards"][7]["done"] = True
        return "ticked"

    state = {"board": {"cards": [{"text": "x" * 200, "done": False} for _ in range(5000)]}}
    store = Switched()
    async with in_process(Server(agent, store=store, secret=SECRET)) as client:
        body = {**ask("tick"), "state": state}
        resume = {**answer(body, events_of(await client.post("/agents/list", json=body))), "state": state}
        for _ in range(2):
            events = events_of(await client.post("/agents/list", json=resume))
            (delta,) = [event["delta"] for event in events if event["type"] == "STATE_DELTA"]
            assert [i for i, card in enumerate(apply_patch(state, delta)["board"]["cards"]) if card["done"]] == [7]
    assert store.written < 5000


VALUES = st.recursive(
    st.sampled_from([None, True, 1, "a", "x" * 5000]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)
LARGE = "x" * 5000
STATES = st.fixed_dictionaries(
    {"list": st.lists(VALUES, max_size=4).map(lambda items: [LARGE, *items])},
    optional={"map": st.dictionaries(st.sampled_from("abc"), VALUES).map(lambda d: {"z": LARGE, **d}), "any": VALUES},
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(STATES, STATES, STATES)
def test_recorded_changes_give_the_new_state_however_often_they_are_made(before, now, unrelated):
    changes = codec.loads(codec.dumps(state_changes.describe(before, now)))
    state, keys = copy.deepcopy(before), state_changes.keys_of(changes)
    for _ in range(2):
        state_changes.repeat(changes, state, keys)
        assert state_changes.same(state, now)
    state_changes.repeat(changes, copy.deepcopy(unrelated), keys)


async def test_frontend_tools_are_not_read_again_for_each_answer_that_names_one(monkeypatch):
    def ask_first(ctx, reply):
        return After(require_approval={call.id: "Sure?" for call in reply.calls})

    made, real = [], equipment.DeclaredTool
    monkeypatch.setattr(equipment, "DeclaredTool", lambda item: made.append(item) or real(item))
    tools = [{"name": f"t{i}", "description": "d", "parameters": {"type": "object"}} for i in range(50)]
    agent = Agent("ui", model=ScriptedModel([ToolCall(f"t{i}", {}) for i in range(20)]))
    agent.after_model(ask_first)
    async with in_process(Server(agent, store="memory://", secret=SECRET)) as client:
        body = {**ask("go"), "tools": tools}
        resume = {**answer(body, events_of(await client.post("/agents/ui", json=body))), "tools": tools}
        made.clear()
        assert events_of(await client.post("/agents/ui", json=resume))[-1]["type"] == "RUN_FINISHED"
    assert len(resume["resume"]) == 20
    assert len(tools) <= len(made) <= 3 * len(tools)
