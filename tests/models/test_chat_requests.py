"""What OpenAIChat sends."""

import copy

import pytest
from aiohttp import ClientError

from agui._http import Endpoint
from agui.models import ModelError, OpenAIChat
from tests.models.provider import HELLO, REFUND, STOP, attachment, delta, fragment, hear, result, status, user

CALL = {"id": "c1", "type": "function", "function": {"name": "now", "arguments": ""}}
THOUGHT = {"id": "a", "role": "assistant", "reasoning": "Hm", "toolCalls": [CALL]}
PNG = attachment("image", "data", "aGk=", "image/png")
PNG_SENT = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}


@pytest.fixture
def unsent(monkeypatch):
    """Stops each request before it leaves, and records its headers and body."""
    seen = []

    async def post(self, body, headers=None):
        seen.append(((headers or {}) | self._headers, body))
        raise ClientError

    monkeypatch.setattr(Endpoint, "post", post)
    return seen


async def test_a_whole_request(provider):
    history = [user("Hi"), {"id": "a", "role": "assistant", "toolCalls": [CALL]}, result("c1")]
    untouched = copy.deepcopy(history)
    model = provider.model(api_key="key\n", headers={"X-Title": "Desk"}, settings={"temperature": 0})
    await hear(model, *history, instructions="Be brief.", tools=[REFUND])
    [request], [body] = provider.requests, provider.bodies
    assert request.path == "/v1/chat/completions"
    assert (request.headers["authorization"], request.headers["x-title"]) == ("Bearer key", "Desk")
    function = {"name": REFUND.name, "description": REFUND.description, "parameters": REFUND.parameters}
    call = CALL | {"function": {"name": "now", "arguments": "{}"}}
    assert body == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": 0,
        "tools": [{"type": "function", "function": function}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "done"},
        ],
    }
    assert history == untouched


async def test_settings_that_are_none_or_need_tools_are_left_out(provider):
    await hear(provider.model(settings={"stream_options": None, "parallel_tool_calls": False}))
    assert provider.bodies[0].keys() == {"model", "stream", "messages"}


async def test_a_query_in_the_base_url_is_kept(provider):
    await hear(OpenAIChat("m", base_url=f"{provider.url}/deployments/d/?api-version=1"))
    assert provider.requests[0].path_qs == "/deployments/d/chat/completions?api-version=1"


@pytest.mark.parametrize(
    "options",
    [{"base_url": "localhost:11434"}, {"settings": {"stream": False}}, {"retries": -1}, {"api_key": "a\nSECRET"}],
)
def test_bad_options_fail_at_once(options):
    with pytest.raises(ValueError) as error:
        OpenAIChat("m", **options)
    assert "SECRET" not in str(error.value)


async def test_the_environments_key_goes_only_to_the_environments_url(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-env")
    await hear(provider.model())
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1/")
    for base_url in (None, f"{provider.url}/v1", f"{provider.url}/other"):
        await hear(OpenAIChat("m", base_url=base_url))
    sent = [request.headers.get("authorization") for request in provider.requests]
    assert sent == [None, "Bearer from-env", "Bearer from-env", None]


async def test_openai_needs_a_key_and_gets_no_reasoning(provider, monkeypatch, unsent):
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        await hear(OpenAIChat("m"))
    monkeypatch.setenv("OPENAI_API_KEY", "from-env")
    with pytest.raises(ModelError):
        await hear(OpenAIChat("m", retries=0), THOUGHT)
    [(headers, body)] = unsent
    assert headers["authorization"] == "Bearer from-env"
    assert b"reasoning" not in body


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"reasoning_content": "Hm"}),
        ({"reasoning_field": "reasoning"}, {"reasoning": "Hm"}),
        ({"reasoning_field": None}, {}),
    ],
)
async def test_reasoning_goes_back_with_its_turn(provider, options, expected):
    await hear(provider.model(**options), THOUGHT, result("c1"))
    assert {name: text for name, text in provider.bodies[0]["messages"][0].items() if "reason" in name} == expected


async def test_reasoning_goes_back_in_the_spelling_that_the_server_used(provider):
    model = provider.model(delta(reasoning="Hm", content="Yes") + STOP)
    await hear(model, (await hear(model)).message(), user("Sure?"))
    assert provider.bodies[1]["messages"][0] == {"role": "assistant", "content": "Yes", "reasoning": "Hm"}


async def test_deepseek_gets_the_field_even_if_the_client_dropped_the_reasoning(provider):
    await hear(provider.model(name="deepseek-reasoner"), {"id": "a", "role": "assistant", "toolCalls": [CALL]})
    assert provider.bodies[0]["messages"][0]["reasoning_content"] == ""


async def test_signed_reasoning_details_go_back_whole(provider):
    pieces = [{"text": "H"}, {"text": "m", "signature": None}, {"text": "", "signature": "S"}]
    stream = b"".join(delta(reasoning_details=[{"type": "reasoning.text", "index": 0} | piece]) for piece in pieces)
    model = provider.model(stream + fragment("now", "{}", id="c1") + STOP)
    message = (await hear(model)).message()
    await hear(model, message, message | {"reasoningSignature": "details1:[7"})
    whole, damaged = provider.bodies[1]["messages"]
    assert whole["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "S"}]
    assert "reasoning_details" not in damaged


@pytest.mark.parametrize("late", [False, True])
async def test_a_gemini_signature_goes_back_with_its_call(provider, late):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    first = fragment("a", "{}", id="c1") + fragment(**signed) if late else fragment("a", "{}", id="c1", **signed)
    model = provider.model(first + fragment("b", "{}", id="c2") + STOP, name="gemini-3-pro")
    await hear(model, (await hear(model)).message(), THOUGHT)
    kept, lost = (message["tool_calls"] for message in provider.bodies[1]["messages"])
    assert [call.get("extra_content") for call in kept] == [signed["extra_content"], None]
    assert lost[0]["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}


async def test_attachments_are_handed_on_and_never_fetched(provider):
    link = f"{provider.url}/cat.png"
    parts = [
        {"type": "text", "text": "Look"},
        PNG,
        attachment("image", "url", "data:image/png;base64,aGk="),
        attachment("image", "url", link),
        attachment("audio", "data", "aGk=", "audio/mpeg"),
        attachment("document", "data", "aGk=", "application/pdf"),
        attachment("document", "data", "aGk=", "text/csv; charset=utf-8"),
    ]
    await hear(provider.model(), user(parts))
    assert len(provider.requests) == 1
    assert provider.bodies[0]["messages"][0]["content"] == [
        parts[0],
        PNG_SENT,
        PNG_SENT,
        {"type": "image_url", "image_url": {"url": link}},
        {"type": "input_audio", "input_audio": {"data": "aGk=", "format": "mp3"}},
        {"type": "file", "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,aGk="}},
        {"type": "text", "text": "[Attached document]\nhi"},
    ]


@pytest.mark.parametrize(
    "part",
    [
        attachment("video", "data", "aGk=", "video/mp4"),
        attachment("image", "data", "aGk=", "image/tiff"),
        attachment("image", "url", "file:///PRIVATE.png"),
        attachment("document", "file", "file-PRIVATE", "application/pdf"),
        attachment("document", "data", "é", "text/plain"),
    ],
)
async def test_an_unusable_part_becomes_a_note(provider, part):
    await hear(provider.model(), user([{"type": "text", "text": "Look"}, part]))
    note = f"[Attached {part['type']} left out, because this model cannot read it]"
    assert provider.bodies[0]["messages"] == [{"role": "user", "content": f"Look\n\n{note}"}]


async def test_a_model_that_refuses_an_image_gets_a_note_instead(provider):
    assert (await hear(provider.model(status(400), HELLO, retries=0), user([PNG]))).text == "Hello"
    assert "left out" in provider.bodies[1]["messages"][0]["content"]
    with pytest.raises(ModelError, match="400"):
        await hear(provider.model(status(400)), user([PNG]))
    assert len(provider.requests) == 4


async def test_a_tools_image_follows_all_of_the_turns_results(provider):
    await hear(provider.model(), result("c1", [PNG]), result("c2"), user("And?"))
    messages = provider.bodies[0]["messages"]
    assert [message["role"] for message in messages] == ["tool", "tool", "user"]
    assert messages[2]["content"][1:] == [PNG_SENT, {"type": "text", "text": "And?"}]


async def test_half_an_emoji_is_replaced_and_other_text_is_kept(provider):
    await hear(provider.model(), user("\ud83d 😀 \\ud83d \\\ude00"))
    assert provider.bodies[0]["messages"][0]["content"] == "\ufffd 😀 \\ud83d \\\ufffd"
