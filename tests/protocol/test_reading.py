import datetime
import json
import random
from pathlib import Path

import jsonschema
import pytest

from agui.conformance.schemas import schema_of
from agui.protocol import CustomEvent, RunAgentInput, TextMessageEndEvent, codec
from agui.protocol.reading import EventError, InputError, UnknownEvent, event_to_wire, read_input
from tests.protocol.mutation import mutate

RECORDED = [json.loads(line) for line in (Path(__file__).parent / "recorded_requests.jsonl").read_bytes().splitlines()]
STRICT = jsonschema.Draft202012Validator(schema_of("run-agent-input"))
USER = {"id": "u", "role": "user", "content": "hi"}


def body(*messages, **fields):
    return json.dumps({"threadId": "t", "runId": "r", "messages": list(messages), **fields}).encode()


def with_call(**function):
    return {"id": "a", "role": "assistant", "toolCalls": [{"id": "c", "type": "function", "function": function}]}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("sent", RECORDED, ids=lambda sent: sent["client"])
def test_what_real_clients_send_is_read_without_loss(sent):
    request = read_input(json.dumps(sent["body"]).encode())
    assert request == {"tools": [], "context": [], "resume": [], **sent["body"]}
    assert RunAgentInput.model_validate(sent["body"]).to_wire()["messages"] == request["messages"]


def test_nulls_and_unknown_fields_are_dropped():
    nulls = dict.fromkeys(["state", "tools", "context", "resume", "forwardedProps", "parentRunId", "protocolVersion"])
    silent = {"id": "a", "role": "assistant"}
    sent = body(USER | {"name": None, "parts": []}, silent | {"content": None, "toolCalls": None}, later=1, **nulls)
    assert read_input(b"\xef\xbb\xbf" + sent) == {
        "threadId": "t",
        "runId": "r",
        "messages": [USER, silent],
        "tools": [],
        "context": [],
        "resume": [],
    }


def test_users_data_is_kept_exactly():
    data = {"null": None, "big": 2**70, "\ud800": ["\ud83d", None]}
    fields = {
        "state": data,
        "forwardedProps": data,
        "resume": [{"interruptId": "\ud800", "status": "resolved", "payload": data}],
        "tools": [{"name": "n", "description": "", "parameters": data}],
    }
    messages = [USER | {"content": "\ud83d"}, with_call(name="f", arguments='{ "a": 5.0 }') | {"metadata": data}]
    echoed = codec.loads(codec.dumps(read_input(body(*messages, **fields))))
    assert echoed == json.loads(body(*messages, context=[], **fields))
    assert type(echoed["state"]["big"]) is int


@pytest.mark.parametrize("number", [2**64, -(2**63) - 1, 1e30])
def test_a_huge_number_alone_is_kept_exactly(number):
    request = read_input(body(USER, USER | {"metadata": {"n": [number]}}))
    assert repr(request["messages"][1]["metadata"]["n"]) == repr([number])


@pytest.mark.parametrize("function", [{}, {"arguments": None}, {"arguments": ""}])
def test_a_call_may_lack_arguments(function):
    assert read_input(body(with_call(name="f", **function)))["messages"] == [with_call(name="f", arguments="")]


def test_older_and_later_forms_become_strict_messages():
    image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    parts = [
        {"type": "binary", "mimeType": "application/pdf", "url": "https://example.com/a", "filename": "a.pdf"},
        {"type": "binary", "mimeType": "audio/wav", "data": "BBBB", "url": None},
        {"type": "binary", "mimeType": "image/png", "data": "AAAA"},
        image,
        {"type": "hologram"},
        {"type": "image", "source": {"type": "telepathy"}},
    ]
    result = {"id": "t", "role": "tool", "toolCallId": "c", "error": "failed"}
    sent = body({"id": "x", "role": "narrator"}, USER | {"content": parts}, result, tools=[{"name": "n"}])
    request = read_input(sent)
    pdf = {"type": "url", "value": "https://example.com/a", "mimeType": "application/pdf"}
    kept = [
        {"type": "document", "source": pdf, "metadata": {"filename": "a.pdf"}},
        {"type": "audio", "source": {"type": "data", "value": "BBBB", "mimeType": "audio/wav"}},
        image,
    ]
    assert request["messages"] == [USER | {"content": kept}, result | {"content": ""}]
    assert RunAgentInput.model_validate_json(sent).to_wire() | {"resume": []} == request


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (b"{secret", "The request body is not valid JSON"),
        (b'["secret"]', "The request body must be a JSON object"),
        (b'{"thread": "secret", "runId": "r", "messages": []}', "threadId is required"),
        (b'{"threadId": "t", "runId": "r"}', "messages is required"),
        (body(messages="secret"), "messages must be an array"),
        (body(runId=7), "runId must be a string"),
        (body(threadId="secret" * 200), "threadId is longer than the limit of 1,024 characters"),
        (body(USER, "secret"), "messages[1] must be an object"),
        (body({"id": "x", "role": "narrator"}, {"id": "secret"}), "messages[1].role is required"),
        (body(USER | {"content": {"secret": 1}}), "messages[0].content must be a string or an array of parts"),
        (body(USER | {"content": [{"type": "text", "text": 1}]}), "messages[0].content[0].text must be a string"),
        (body(with_call(name="f", arguments={})), "messages[0].toolCalls[0].function.arguments must be a string"),
        (body(*[USER | {"name": "n"}] * 300, USER | {"id": 1}), "messages[300].id must be a string"),
        (body(resume=[{"interruptId": "i", "status": "secret"}]), "resume[0].status must be 'resolved' or 'cancelled'"),
        (body(resume={"interruptId": "secret"}), "resume must be an array"),
        (body(tools="secret"), "tools must be an array"),
        (body(state=nested(128)), "state is nested more than 128 levels deep"),
        (body(USER | {"metadata": {"secret": nested(200)}}), "messages is nested more than 128"),
        (b'{"secret":' + b"[" * 100_000, "The request body is not valid JSON: nested more than 128"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field_and_quotes_nothing(sent, message):
    with pytest.raises(InputError) as refusal:
        read_input(sent)
    assert str(refusal.value).startswith(message)
    assert message.startswith(refusal.value.path or "The request body")
    assert "secret" not in str(refusal.value)


def test_counts_have_limits_far_above_a_long_history():
    history = [USER, with_call(name="f", arguments="{}")] * 10_000
    assert read_input(body(*history))["messages"] == history
    with pytest.raises(InputError, match="limit of 200,000 messages"):
        read_input(body(messages=[0] * 200_001))
    with pytest.raises(InputError, match="limit of 2,000,000 fields"):
        read_input(body(state=[0] * 2_000_000))
    for name in ("toolCalls", "tool_calls"):
        with pytest.raises(InputError, match="limit of 25,000 tool calls"):
            read_input(body(*[{"id": "a", "role": "assistant", name: [0] * 12_501}] * 2))
    with pytest.raises(InputError, match="limit of 10,000 parts"):
        read_input(body({**USER, "content": [0] * 10_001}))


def test_the_deepest_accepted_body_can_be_echoed():
    request = read_input(body(state=nested(127)))
    assert event_to_wire({"type": "RUN_STARTED", "threadId": "t", "runId": "r", "input": request})["input"]["state"]


def test_a_mutated_request_is_refused_or_comes_out_strictly_valid():
    rng, accepted = random.Random(0), 0
    parts = [{"type": "text", "text": "a"}, {"type": "binary", "mimeType": "image/png", "data": "AA"}]
    samples = [sent["body"] for sent in RECORDED] + [json.loads(body(USER | {"content": parts}))] * 5
    for _ in range(600):
        sent = mutate(rng, rng.choice(samples))
        before = json.dumps(sent)
        try:
            request = read_input(sent)
        except InputError:
            continue
        accepted += 1
        STRICT.validate(request)
        assert read_input(before.encode()) == request == read_input(request)
        assert json.dumps(sent) == before
    assert 100 < accepted < 550


def test_an_event_becomes_plain_json_that_shares_nothing():
    value = {"day": datetime.date(2030, 1, 2), "items": [None]}
    for event in (
        CustomEvent(name="n", value=value),
        {"type": "CUSTOM", "name": "n", "value": value, "timestamp": None},
    ):
        wire = event_to_wire(event)
        assert wire == {"type": "CUSTOM", "name": "n", "value": {"day": "2030-01-02", "items": [None]}}
        assert wire["value"]["items"] is not value["items"]


def test_a_bad_event_is_refused_with_its_field():
    changed = TextMessageEndEvent(message_id="m")
    changed.message_id = 7
    circular = []
    circular.append(circular)
    for event, message in [
        (changed, "TEXT_MESSAGE_END: messageId must be a string"),
        ({"type": "TEXT_MESSAGE_CONTENT", "message_id": "m", "delta": "x"}, "messageId is required"),
        ({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": 1}, "delta must be a string"),
        ({"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "a"}]}, r"delta\[0\].path must be a JSON Pointer"),
        ({"type": "CUSTOM", "name": "n", "value": object()}, "cannot be written as JSON"),
        ({"type": "CUSTOM", "name": "n", "value": circular}, "cannot be written as JSON"),
        ({"name": "n"}, "needs a type"),
        ("text", "not str"),
    ]:
        with pytest.raises(EventError, match=message):
            event_to_wire(event)
    with pytest.raises(UnknownEvent):
        event_to_wire({"type": "ADDED_LATER"})
