import json

import pytest

from agui import Agent, Context
from agui.client import Client
from agui.conformance import assert_conformant
from agui.models import OpenAIChat, ScriptedModel, ToolCall
from agui.testing import TestClient
from tests.examples.running import uvicorn

MODEL = OpenAIChat("never-called", base_url="http://127.0.0.1:9/v1")


@pytest.fixture(scope="module")
def dojo():
    with uvicorn("dojo", "dojo:server") as served:
        yield served


async def ask(dojo, agent, **options):
    async with Client(dojo.agent_url(agent), **options) as client:
        turn = await client.send("Go")
    assert_conformant(turn.wire_events)
    return client, turn


async def test_chat_and_a_server_tool(dojo):
    assert (await ask(dojo, "agentic_chat"))[1].text == "Hello from agui."
    [result] = (await ask(dojo, "backend_tool_rendering"))[1].tool_results.values()
    assert json.loads(result)["city"] == "Oslo"


@pytest.mark.parametrize(
    ("agent", "tool"),
    [
        ("agentic_chat", "change_background"),
        ("human_in_the_loop", "generate_task_steps"),
        ("tool_based_generative_ui", "generate_haiku"),
    ],
)
async def test_the_pages_tools(dojo, agent, tool):
    client, turn = await ask(dojo, agent, tools=[{"name": tool, "description": ""}])
    [call] = turn.pending_calls
    client.add_result(call, "shown")
    async with client:
        assert (call.function.name, (await client.resume()).text) == (tool, "Done: shown")


async def test_steps_are_completed_one_by_one(dojo):
    client, turn = await ask(dojo, "agentic_generative_ui")
    assert sum(event["type"].startswith("STATE_") for event in turn.wire_events) >= 4
    assert [step["status"] for step in client.state["steps"]] == ["completed"] * 3


async def test_both_sides_edit_the_state(dojo):
    client, _ = await ask(dojo, "shared_state", state={"recipe": {"ingredients": [{"name": "Tomato"}]}})
    assert [item["name"] for item in client.state["recipe"]["ingredients"]] == ["Tomato", "Basil"]


async def test_predicted_state_is_announced_before_the_call_and_left_to_the_page(dojo):
    tools = [{"name": "write_document", "description": ""}]
    client, turn = await ask(dojo, "predictive_state_updates", state={}, tools=tools)
    announced, started = (event for event in turn.wire_events if event["type"] in ("CUSTOM", "TOOL_CALL_START"))
    assert (announced["name"], started["toolCallName"]) == ("PredictState", "write_document")
    assert announced["value"] == [{"state_key": "document", "tool": "write_document", "tool_argument": "document"}]
    assert client.state == {}
    [call] = turn.pending_calls
    client.add_result(call, '{"accepted": true}')
    async with client:
        assert "accepted" in (await client.resume()).text


async def test_a_server_tool_predicts_state_too_and_changes_it_only_once_approved():
    agent = Agent("writer", model=ScriptedModel([ToolCall("write", {"text": "Once"})], "Done."))

    @agent.tool(approval=True, predict_state={"document": "text"})
    def write(ctx: Context, text: str) -> None:
        ctx.state["document"] = text

    async with TestClient(agent, state={}) as client:
        turn = await client.send("Go")
        assert ([event["name"] for event in turn.wire_events if "name" in event], client.state) == (
            ["PredictState"],
            {},
        )
        await client.approve()
    assert client.state == {"document": "Once"}


@pytest.mark.parametrize(("given", "cause"), [({"document": "txet"}, "txet"), ("text", "map")])
def test_a_prediction_must_name_an_argument(given, cause):
    def write(text: str) -> None: ...

    with pytest.raises((TypeError, ValueError), match=cause):
        Agent("writer", model=MODEL).tool(write, predict_state=given)


def test_an_agent_declares_reasoning_and_the_attachments_that_its_model_is_sent():
    declared = Agent("writer", model=MODEL).capabilities()
    assert declared["reasoning"] == {"supported": True, "streaming": True, "encrypted": True}
    assert declared["multimodal"]["input"] == {"image": True, "audio": True, "video": False, "pdf": True}
    assert "input" not in Agent("writer", model=lambda ctx: MODEL).capabilities()["multimodal"]
