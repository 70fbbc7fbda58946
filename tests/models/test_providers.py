"""OpenAIChat, and Pydantic AI's Anthropic and OpenAI Responses models, against aimock."""

import json
import subprocess
import sys

import pytest
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from agui.models import ModelError, OpenAIChat, ScriptedModel
from agui.models.resolve import as_model
from tests.models.provider import REFUND, attachment, capture, hear, result, status, user
from tests.support.aimock import AIMock

ORDERS = [{"order_id": "A1", "amount": 20}, {"order_id": "B2", "amount": 30}]
CALLS = [{"name": "issue_refund", "arguments": order} for order in ORDERS]
FIXTURES = [
    {"match": {"hasToolResult": True}, "response": {"content": "All done."}},
    {"match": {"userMessage": "refund"}, "response": {"toolCalls": CALLS}},
    {"match": {"userMessage": "think"}, "response": {"content": "Yes", "reasoning": "Hm", "reasoningSignature": "SIG"}},
    {"match": {"userMessage": "long"}, "response": {"content": "And so", "finishReason": "length"}},
    {"match": {"userMessage": "cut"}, "response": {"toolCalls": CALLS}, "truncateAfterChunks": 4, "latency": 5},
    {"match": {"userMessage": "fail"}, "response": {"error": {"message": "PRIVATE"}, "status": 401}},
]


def chat(url):
    return OpenAIChat("m", base_url=f"{url}/v1", retries=0)


def anthropic(url):
    client = AsyncAnthropic(base_url=url, api_key="mock", max_retries=0)
    return as_model(AnthropicModel("claude-sonnet-5-5", provider=AnthropicProvider(anthropic_client=client)))


def responses(url):
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key="mock", max_retries=0)
    return as_model(OpenAIResponsesModel("gpt-6.1-sol", provider=OpenAIProvider(openai_client=client)))


@pytest.fixture(scope="module")
def mock():
    with AIMock(FIXTURES) as mock:
        yield mock


@pytest.fixture(params=[chat, anthropic, responses])
def model(request, mock):
    return request.param(mock.url)


async def test_parallel_calls_and_the_turn_after_them(model, mock):
    history = [user("refund both \ud83d")]
    first = await hear(model, *history, instructions="Be brief.", tools=[REFUND])
    assert [(name, json.loads(arguments)) for _, name, arguments in first.called] == [(REFUND.name, o) for o in ORDERS]
    ids = [call_id for call_id, _, _ in first.called]
    history += [first.message(), *map(result, ids)]
    assert (await hear(model, *history, instructions="Be brief.", tools=[REFUND])).text == "All done."
    sent = mock.requests()[-1]["messages"]
    assert (sent[0]["role"], sent[0]["content"]) == ("system", "Be brief.")
    assert [call["id"] for message in sent for call in message.get("tool_calls", ())] == ids
    assert [message["tool_call_id"] for message in sent if message["role"] == "tool"] == ids


async def test_reasoning(model):
    heard = await hear(model, user("think"))
    assert (heard.reasoning, heard.text) == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("prompt", "message"), [("long", "token limit|complete"), ("cut", "model"), ("fail", "HTTP 401")]
)
async def test_failures(model, prompt, message):
    with pytest.raises(ModelError, match=message) as error:
        await hear(model, user(prompt), tools=[REFUND])
    assert "PRIVATE" not in str(error.value)


async def test_anthropic_gets_its_signed_thinking_back(mock, provider):
    thought = (await hear(anthropic(mock.url), user("think"))).message()
    provider.replies = [capture("anthropic")]
    for message in (thought, thought | {"reasoningSignature": "pai1:{"}):
        await hear(anthropic(provider.url), user("think"), message, user("Sure?"))
    signed, damaged = (body["messages"][1]["content"] for body in provider.bodies)
    assert signed[0] == {"type": "thinking", "thinking": "Hm", "signature": "SIG"}
    assert [block["type"] for block in damaged] == ["text"]


async def test_responses_gets_its_reasoning_item_back_with_the_item_after_it(mock, provider):
    thought = (await hear(responses(mock.url), user("think"))).message()
    provider.replies = [capture("responses")]
    await hear(responses(provider.url), user("think"), thought, user("Sure?"))
    _, reasoning, answer, _ = provider.bodies[0]["input"]
    assert (reasoning["type"], reasoning["id"][:2], answer["id"][:3]) == ("reasoning", "rs", "msg")


@pytest.mark.parametrize("make", [anthropic, responses])
async def test_a_stream_that_just_stops_is_no_success(provider, make):
    provider.replies = [b"\n\n".join(capture(make.__name__).split(b"\n\n")[:4]) + b"\n\n"]
    with pytest.raises(ModelError):
        await hear(make(provider.url), tools=[REFUND])


@pytest.mark.parametrize("make", [anthropic, responses])
async def test_no_url_is_downloaded_and_inline_data_is_sent(provider, make):
    provider.replies = [capture(make.__name__)]
    kinds = {"image": "image/png", "document": "text/plain", "audio": "audio/mpeg", "video": "video/mp4"}
    links = [attachment(kind, "url", f"{provider.url}/{kind}", mime) for kind, mime in kinds.items()]
    await hear(make(provider.url), user([*links, attachment("image", "data", "aW1hZ2U=", "image/png")]))
    assert [request.method for request in provider.requests] == ["POST"]
    sent = json.dumps(provider.bodies)
    assert (sent.count("left out"), sent.count("aW1hZ2U=")) == (4, 1)


@pytest.mark.parametrize(("mime", "refusals"), [("video/mp4", []), ("image/png", [status(400)])])
async def test_media_that_the_model_refuses_become_notes(provider, mime, refusals):
    provider.replies = [*refusals, capture("anthropic")]
    await hear(anthropic(provider.url), user([attachment(mime[:5], "data", "aGk=", mime)]))
    assert "left out" in json.dumps(provider.bodies[-1])


async def test_arguments_that_come_as_an_object():
    [(_, name, arguments)] = (await hear(as_model(TestModel()), tools=[REFUND])).called
    assert (name, json.loads(arguments).keys()) == ("issue_refund", {"order_id", "amount"})


async def test_a_wrapped_models_own_exception_stays_private():
    async def stream(messages, info):
        yield {0: DeltaToolCall("issue_refund", '{"order')}
        raise RuntimeError("PRIVATE")

    with pytest.raises(ModelError, match=r"^The model call failed$"):
        await hear(as_model(FunctionModel(stream_function=stream)), tools=[REFUND])


async def test_a_string_is_resolved_by_pydantic_ai(mock, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", mock.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "mock")
    model = as_model("anthropic:claude-sonnet-5-5")
    assert (model.provider, model.name) == ("anthropic", "claude-sonnet-5-5")
    assert (await hear(model, user("think"))).text == "Yes"


def test_our_models_pass_and_other_things_are_named():
    ours = ScriptedModel()
    assert as_model(ours) is ours
    with pytest.raises(TypeError, match=r"OpenAIChat\('gpt-5-mini'\)"):
        as_model("gpt-5-mini")
    with pytest.raises(TypeError, match="not NoneType"):
        as_model(None)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['pydantic_ai'] = None; import agui.models.resolve as r; r.as_model('a:b')"
    assert (
        "'pydantic-ai' extra" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
