"""Our two models, and Pydantic AI's Anthropic and OpenAI Responses models, against aimock."""

import json
import subprocess
import sys

import pytest
from openai import AsyncOpenAI
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider

from agui import Agent
from agui.models import ModelError, OpenAIChat, OpenAIResponses, ScriptedModel, ToolSpec
from agui.models.resolve import as_model
from agui.testing import TestClient
from tests.models.provider import REFUND, anthropic, anthropic_stream, attachment, capture, hear, result, status, user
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


def our_responses(url):
    return OpenAIResponses("m", base_url=f"{url}/v1", retries=0)


def responses(url):
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key="mock", max_retries=0)
    return as_model(OpenAIResponsesModel("gpt-6.1-sol", provider=OpenAIProvider(openai_client=client)))


@pytest.fixture(scope="module")
def mock():
    with AIMock(FIXTURES) as mock:
        yield mock


@pytest.fixture(params=[chat, our_responses, anthropic, responses])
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
    for message in (thought, thought | {"reasoningSignature": "pai2:{"}):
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
    with pytest.raises(TypeError, match=r"OpenAIResponses\('m'\)"):
        as_model("m")
    with pytest.raises(TypeError, match="not NoneType"):
        as_model(None)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['pydantic_ai'] = None; import agui.models.resolve as r; r.as_model('a:b')"
    assert (
        "'pydantic-ai' extra" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )


INTERLEAVED = [
    ("think", "One", "S1"),
    ("text", "First."),
    ("call", "c1", "{}"),
    ("think", "Two", "S2"),
    ("text", "Next."),
    ("call", "c2", "{}"),
]


@pytest.mark.parametrize("blocks", [INTERLEAVED, [block for block in INTERLEAVED if block[0] != "think"]])
async def test_a_reply_goes_back_in_its_own_order_and_a_failed_tool_is_an_error(provider, blocks):
    provider.replies = [anthropic_stream(*blocks), anthropic_stream(("text", "Done."))]
    agent, outcomes = Agent("desk", model=anthropic(provider.url)), [1, 0]
    agent.tool(name="issue_refund", approval=True)(lambda: 1 / outcomes.pop())
    chat = TestClient(agent)
    assert (await chat.send("Refund")).text == "First.\n\nNext."
    await chat.approve()
    _, reply, results = provider.bodies[1]["messages"]
    assert [block.get("thinking") or block.get("text") or block["id"] for block in reply["content"]] == [
        block[1] for block in blocks
    ]
    assert sorted(block["is_error"] for block in results["content"]) == [False, True]


async def test_neighbouring_texts_are_one_sentence(provider):
    provider.replies = [anthropic_stream(("text", "It is "), ("text", "blue."))]
    assert (await hear(anthropic(provider.url))).text == "It is blue."


async def test_a_signature_from_before_order_was_kept_still_goes_back(provider):
    provider.replies = [capture("anthropic")]
    signature = 'pai1:{"thoughts":[{"provider_name":"anthropic","content":"Hm","signature":"SIG"}]}'
    await hear(
        anthropic(provider.url),
        user("a"),
        {"id": "a", "role": "assistant", "content": "Yes", "reasoningSignature": signature},
        user("b"),
    )
    assert [block.get("signature") or block["text"] for block in provider.bodies[0]["messages"][1]["content"]] == [
        "SIG",
        "Yes",
    ]


async def test_anthropics_word_that_it_dropped_thinking_reaches_later_requests(provider):
    dropped = [{"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1.content.0"}]
    provider.replies = [anthropic_stream(("text", "Yes"), input_transformations=dropped)]
    model = anthropic(provider.url)
    await hear(model, user("Hi"), (await hear(model)).message(), user("Sure?"))
    assert provider.bodies[1]["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}


async def test_the_bridge_maps_tool_names_and_tells_file_names(provider):
    provider.replies = [anthropic_stream(("call", "c", "{}"))]
    pdf = attachment("document", "data", "aGk=", "application/pdf") | {"metadata": {"filename": "May.pdf"}}
    heard = await hear(anthropic(provider.url), user([pdf]), tools=[ToolSpec("issue.refund", "", {})])
    assert (provider.bodies[0]["tools"][0]["name"], heard.called[0][1]) == ("issue_refund", "issue.refund")
    assert "May.pdf" in str(provider.bodies[0]["messages"])
