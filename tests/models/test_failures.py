"""Errors keep their kind, a refused part of the history fails no later turn, and keys may expire."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web

from agui import Agent
from agui.client import RunError
from agui.models import ModelError, OpenAIChat, _http_model
from agui.testing import TestClient
from tests.models.provider import (
    HELLO,
    STOP,
    anthropic,
    attachment,
    delta,
    encoded,
    fragment,
    frame,
    hear,
    start_stream,
    status,
    user,
)
from tests.models.responses import events_of, said, stream


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(_http_model, "_FIRST_BACKOFF", 0)


ERRORS = [
    (429, {"code": "insufficient_quota"}, "model-out-of-credit", 1),
    (429, {"code": "rate_limit_exceeded", "message": "insufficient_quota is another error"}, "model-rate-limited", 3),
    (429, {"code": 429}, "model-rate-limited", 3),
    (402, {"code": 402}, "model-out-of-credit", 1),
    (400, {"code": "content_filter", "innererror": {}}, "model-filtered", 1),
    (400, {"code": "context_length_exceeded"}, "model-context-overflow", 1),
    (400, {"code": 400, "type": "exceed_context_size_error"}, "model-context-overflow", 1),
    (400, {"code": 400, "message": "This model's maximum context length is 8192 tokens."}, "model-context-overflow", 1),
    (413, {"code": 413}, "model-context-overflow", 1),
    (400, {"type": "invalid_request_error", "message": "Unknown parameter: context_length"}, "model-error", 1),
    (503, {"code": "server_is_overloaded"}, "model-error", 3),
    (500, "PRIVATE", "model-error", 3),
]


@pytest.mark.parametrize("api", ["model", "responses"])
@pytest.mark.parametrize("where", ["status", "first chunk", "after a preamble", "body of a 200"])
@pytest.mark.parametrize(("http", "error", "code", "attempts"), ERRORS)
async def test_an_error_keeps_its_kind_wherever_it_comes(provider, api, where, http, error, code, attempts):
    preamble = delta(role="assistant", content="") if api == "model" else encoded(events_of()[:1])
    reply = {
        "status": status(http, json.dumps({"error": error})),
        "first chunk": frame({"error": error}),
        "after a preamble": preamble + frame({"error": error}),
        "body of a 200": status(200, json.dumps({"error": error})),
    }[where]
    with pytest.raises(ModelError) as raised:
        await hear(getattr(provider, api)(reply))
    assert (raised.value.code, len(provider.requests)) == (code, attempts)


async def test_a_failed_response_with_no_output_is_tried_again(provider):
    failed = stream(status="failed", error={"code": "server_error", "message": ""})
    assert (await hear(provider.responses(failed, stream(said("Hello"))))).text == "Hello"


@pytest.mark.parametrize(
    ("http", "error", "code"),
    [
        (400, {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"}, "model-context-overflow"),
        (402, {"type": "billing_error", "message": "mock-key-1"}, "model-out-of-credit"),
        (429, {"type": "rate_limit_error", "message": "http://u:PRIVATE@a/"}, "model-rate-limited"),
    ],
)
async def test_errors_keep_their_kind_through_the_bridge(provider, caplog, http, error, code):
    provider.replies = [status(http, json.dumps({"type": "error", "error": error}))]
    with pytest.raises(ModelError) as raised:
        await hear(anthropic(provider.url))
    assert raised.value.code == code
    assert error["type"] in caplog.text
    assert "mock-key-1" not in caplog.text and "PRIVATE" not in caplog.text


async def test_the_old_function_call_delta_is_a_call(provider):
    pieces = [{"name": "now", "arguments": ""}, {"arguments": '{"a"'}, {"arguments": ": 1}"}]
    reply = b"".join(delta(function_call=piece) for piece in pieces) + delta("function_call") + STOP
    assert (await hear(provider.model(reply))).called == [(None, "now", '{"a": 1}')]


def refusing(word, refusal):
    async def respond(request):
        if word not in await request.text():
            return await start_stream(request, HELLO)
        return await (refusal(request) if callable(refusal) else start_stream(request, refusal))

    return respond


def image(data="aGk="):
    return attachment("image", "data", data, "image/png")


@pytest.mark.parametrize("refusal", [status(500), status(404), status(413), frame({"error": {"message": "No"}})])
async def test_a_text_only_model_answers_despite_an_image(provider, refusal):
    chat = TestClient(Agent("desk", model=provider.model(refusing("image_url", refusal))))
    assert [(await chat.send(content)).text for content in ([image(), image()], "And?")] == ["Hello", "Hello"]


async def test_a_passing_outage_costs_no_attachment(provider):
    await hear(provider.model(status(500), HELLO), user([image()]))
    assert "image_url" in str(provider.bodies[-1])


@pytest.mark.parametrize("bad", [{0}, {2}, {3}, {4}, {0, 2}])
async def test_only_the_bad_attachments_go(provider, bad):
    names = ["BAAD" if place in bad else "GOOD" for place in range(5)]
    parts = [*(attachment("image", "url", f"{provider.url}/{name}") for name in names[:3]), *map(image, names[3:])]
    await hear(provider.model(refusing('BAAD"', status(400))), user(parts))
    kept = [part["type"] == "image_url" for part in provider.bodies[-1]["messages"][0]["content"]]
    assert kept == [place not in bad for place in range(5)]


async def test_the_search_for_a_bad_attachment_is_bounded(provider):
    parts = [attachment("image", "url", f"{provider.url}/a"), image()] * 100
    with pytest.raises(ModelError, match="400"):
        await hear(provider.model(status(400)), user(parts))
    assert len(provider.requests) <= 23


async def test_files_keep_their_names(provider):
    pdf = attachment("document", "data", "aGk=", "application/pdf")
    names = [{"filename": "May.pdf"}, {"name": "June\nbill"}, {"filename": 7}]
    csv = attachment("document", "data", "aGk=", "text/csv") | {"metadata": {"filename": "a.csv"}}
    await hear(provider.model(), user([*(pdf | {"metadata": name} for name in names), csv]))
    *files, text = provider.bodies[0]["messages"][0]["content"]
    assert [part["file"]["filename"] for part in files] == ["May.pdf", "June bill.pdf", "document.pdf"]
    assert text["text"] == '[Attached document "a.csv"]\nhi'


async def test_a_filtered_message_does_not_take_the_next_one_with_it(provider):
    refusal = status(400, '{"error": {"code": "content_filter"}}')
    chat = TestClient(Agent("desk", model=provider.model(refusing("Rude", refusal))))
    with pytest.raises(RunError) as error:
        await chat.send("Rude")
    assert error.value.code == "model-filtered"
    assert [(await chat.send(text)).text for text in ("Sorry", "And?")] == ["Hello", "Hello"]


async def test_a_filtered_result_does_not_take_later_messages_with_it(provider):
    refusal = status(400, '{"error": {"code": "content_filter"}}')
    model = provider.model(fragment("read", "{}", index=0, id="c") + STOP, refusing("Rude", refusal))
    agent = Agent("desk", model=model)
    agent.tool(lambda: "Rude", name="read")
    chat = TestClient(agent)
    with pytest.raises(RunError) as error:
        await chat.send("Read the page")
    assert error.value.code == "model-filtered"
    assert [(await chat.send(text)).text for text in ("Never mind", "And?")] == ["Hello", "Hello"]
    assert "may have taken effect" in provider.bodies[-1]["messages"][2]["content"]


@pytest.mark.parametrize("kind", ["sync", "async", "awaitable"])
async def test_a_key_function_is_asked_for_each_request_and_its_keys_are_not_logged(provider, caplog, kind):
    keys = (f"PRIVATE-{number}" for number in itertools.count())

    async def fetch():
        return next(keys)

    async def echo(request):
        return web.Response(status=503, text=request.headers["authorization"])

    get_key = {"sync": lambda: next(keys), "async": fetch, "awaitable": lambda: asyncio.sleep(0, next(keys))}[kind]
    model = provider.model(echo, HELLO, api_key=get_key)
    await hear(model)
    await hear(model)
    assert [request.headers["authorization"] for request in provider.requests] == [
        f"Bearer PRIVATE-{n}" for n in range(3)
    ]
    assert "[hidden]" in caplog.text and "PRIVATE" not in caplog.text


@pytest.mark.parametrize("get_key", [lambda: 1 / 0, lambda: None, lambda: "", lambda: "a\nPRIVATE"])
async def test_a_key_function_that_fails_sends_nothing(provider, caplog, get_key):
    with pytest.raises(ModelError, match="key could not be obtained"):
        await hear(provider.model(api_key=get_key))
    assert (provider.requests, "PRIVATE" in caplog.text) == ([], False)


async def test_secrets_in_the_url_and_in_headers_are_not_logged(provider, caplog):
    provider.replies = [status(401, "PRIVATE-1 PRIVATE-2")]
    model = OpenAIChat("m", base_url=f"{provider.url}?key=PRIVATE-1", headers={"Authorization": "Bearer PRIVATE-2"})
    with pytest.raises(ModelError):
        await hear(model)
    assert "[hidden] [hidden]" in caplog.text
