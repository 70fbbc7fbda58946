"""No conversation gets stuck on what a provider demands of a request."""

import copy
import json
import re

import pytest
from aiohttp import web
from jsonschema import Draft202012Validator
from pydantic import BaseModel, TypeAdapter

from agui import Agent
from agui.client import RunError
from agui.models import ModelError, ModelRequest, OpenAIChat, ToolSpec
from agui.models._chat_request import CHAT
from agui.models._profiles import Profile, find_profile
from agui.models._schemas import plain_parameters
from agui.models._shaping import shape
from agui.testing import TestClient
from tests.models.provider import HELLO, REFUND, STOP, attachment, fragment, hear, result, start_stream, status, user
from tests.models.responses import check_parameters
from tests.support.replica import Replica, desk

PNG = attachment("image", "data", "aGk=", "image/png")


def calling(call_id, name="look"):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
    return {"id": "a", "role": "assistant", "toolCalls": [call]}


async def alternating(request):
    """As the chat templates of Gemma and Mistral check it: calls and results do not count as turns."""
    messages = (await request.json())["messages"]
    messages = messages[messages[0]["role"] == "system" :]
    roles = [message["role"] for message in messages if message["role"] != "tool" and "tool_calls" not in message]
    if roles != [("user", "assistant")[turn % 2] for turn in range(len(roles))]:
        return web.Response(status=400)
    return await start_stream(request, HELLO)


async def mistral(request):
    messages = (await request.json())["messages"]
    made = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    if made != answered or len(set(made)) < len(made) or not all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in made):
        return web.Response(status=400)
    return await alternating(request)


async def test_messages_after_an_outage_are_joined(provider):
    chat = TestClient(Agent("desk", model=provider.model(status(503), alternating, retries=0)))
    with pytest.raises(RunError):
        await chat.send("One")
    assert [(await chat.send(text)).text for text in ("Two", "Three")] == ["Hello", "Hello"]
    assert provider.bodies[1]["messages"] == [{"role": "user", "content": "One\n\nTwo"}]


@pytest.mark.parametrize("options", [{"name": "mistralai/Devstral-Small"}, {"profile": "mistral"}])
async def test_mistral_takes_a_message_after_results_and_any_call_id(provider, options):
    system = {"id": "s", "role": "system", "content": "Late."}
    history = [
        user("a"),
        calling("sub_call_0123"),
        result("sub_call_0123", [PNG]),
        user("b"),
        system,
        calling("abcDEF123"),
        result("abcDEF123"),
    ]
    untouched = copy.deepcopy(history)
    await hear(provider.model(mistral, **options), *history, instructions="Early.")
    [body] = provider.bodies
    assert (body["messages"][0]["content"], body["messages"][-1]["tool_call_id"]) == ("Early.\n\nLate.", "abcDEF123")
    assert history == untouched
    with pytest.raises(ModelError):
        await hear(provider.model(mistral, name="mistral", profile="plain"), *history)


async def test_mistral_answers_a_new_message_that_cancels_a_pause(provider):
    call = fragment("issue_refund", '{"order_id": "A1", "amount": 20}', id="call_1")
    agent, ran = desk(model=provider.model(call + STOP, mistral, name="mistral-large-latest"))
    server = Replica(agent)
    paused = await server.say("Refund")
    cancel = {"interruptId": paused.interrupts[0]["id"], "status": "cancelled"}
    done = await server.say(messages=[*paused.messages, user("Never mind")], resume=[cancel])
    assert (done.text, ran) == ("Hello", [])


async def test_a_frontend_tools_name_is_mapped_and_mapped_back(provider):
    server = Replica(Agent("desk", model=provider.model(fragment("ui_open", "{}", id="c") + STOP, HELLO)))
    tools = [{"name": "ui.open", "description": "", "parameters": {"type": "object"}}]
    asked = await server.say("Open", tools=tools)
    assert asked.messages[-1]["toolCalls"][0]["function"]["name"] == "ui.open"
    await server.say(messages=[*asked.messages, result("c")], tools=tools)
    body = provider.bodies[1]
    assert body["tools"][0]["function"]["name"] == body["messages"][1]["tool_calls"][0]["function"]["name"] == "ui_open"


async def test_names_that_would_clash_stay_apart(provider):
    names = ["ui.open", "ui_open", "ui/open", "打开", "关闭", "", "3d", "x" * 70, "x" * 71]
    tools = [ToolSpec(name, "", {}) for name in names]
    sent = [tool.name for tool in shape(ModelRequest("", [], tools), Profile(), CHAT).request.tools]
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in sent)
    reply = b"".join(fragment(name, "{}", id=name, index=index) for index, name in enumerate(sent)) + STOP
    assert [name for _, name, _ in (await hear(provider.model(reply), tools=tools)).called] == names


class Node(BaseModel):
    place: tuple[float, float]
    label: tuple[str, int] | None = None
    extra: dict = {}
    children: list["Node"] = []


def branch(kind, **properties):
    return {"type": "object", "properties": {"kind": {"const": kind}, **properties}, "required": ["kind"]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (None, {}, []),
        ({"type": "object", "required": None, "$schema": "x"}, {}, []),
        (TypeAdapter(Node).json_schema(), {"place": [1, 2], "label": ["a", 1], "extra": {"a": 1}}, {"place": [1, "a"]}),
        ({"properties": {"a": {"type": "array", "items": [{"type": "string"}]}}}, {"a": ["x"]}, {"a": [1]}),
        (
            {"properties": {"items": {"type": "array"}, "o": {"type": "object"}}},
            {"items": [1], "o": {"a": 1}},
            {"o": 1},
        ),
        ({"oneOf": [branch("a", x={"type": "string"}), branch("b")]}, {"kind": "b"}, {"kind": "c"}),
        ({"allOf": [branch("a"), {"properties": {"x": {"type": "string"}}}]}, {"kind": "a"}, {"x": "a"}),
    ],
)
def test_a_schema_is_repaired_and_keeps_its_meaning(schema, good, bad):
    untouched = copy.deepcopy(schema)
    repaired = plain_parameters(schema)
    check_parameters(repaired)
    Draft202012Validator.check_schema(repaired)
    assert [Draft202012Validator(repaired).is_valid(value) for value in (good, bad)] == [True, False]
    assert ("prefixItems" in json.dumps(repaired), schema) == (False, untouched)


def test_a_good_schema_is_sent_as_it_is():
    assert json.dumps(plain_parameters(REFUND.parameters)) == json.dumps(REFUND.parameters)


@pytest.mark.parametrize(
    ("model", "host", "traits"),
    [
        ("m", "notopenai.com", {}),
        ("m", "x.openai.azure.com", {"reasoning_field": None}),
        ("deepseek/deepseek-r1", "openrouter.ai", {"reasoning_field": "reasoning"}),
        ("anthropic/claude-sonnet-5.5", "openrouter.ai", {"reasoning_field": "reasoning", "binds_thinking": True}),
        ("claude-3-5-sonnet", "", {}),
        ("claude-sonnet-4-5", "", {}),
        ("m", "api.mistral.ai", {"reasoning_field": None, "short_call_ids": True, "roles_alternate": True}),
    ],
)
def test_the_profile_of_a_model_at_a_host(model, host, traits):
    assert find_profile(model, host) == Profile(**traits)


def test_an_unknown_profile_is_refused():
    with pytest.raises(ValueError, match=r"no profile 'mistrel'.*mistral"):
        OpenAIChat("m", profile="mistrel")


async def test_a_model_that_takes_no_tools_over_chat_completions_is_explained(provider):
    with pytest.raises(ModelError, match="use OpenAIResponses"):
        await hear(provider.model(status(400), name="gpt-6-sol"), tools=[REFUND])
    for options, tools in [({}, []), ({"settings": {"reasoning_effort": "none"}}, [REFUND])]:
        with pytest.raises(ModelError, match=r"HTTP 400$"):
            await hear(provider.model(status(400), name="gpt-6-sol", **options), tools=tools)
