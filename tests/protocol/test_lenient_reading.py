"""Requests and streams that are not plain 1.0, but whose meaning is clear."""

import json

import pytest
from ag_ui.core import RunAgentInput

from agui.client.turn import TurnReader
from agui.conformance import check_stream
from agui.protocol.reading import read_input

IDS = {"threadId": "t", "runId": "r"}
STARTED = {"type": "RUN_STARTED", **IDS, "protocolVersion": "1.0"}
FINISHED = {"type": "RUN_FINISHED", **IDS}
CALL = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
IMAGE = {"type": "image", "source": {"type": "data", "value": "AA==", "mimeType": "image/png"}}
BODY = {
    **IDS,
    "parentRunId": "p",
    "forwardedProps": {"left_alone": 1},
    "messages": [
        {"id": "1", "role": "user", "content": [IMAGE]},
        {"id": "2", "role": "assistant", "toolCalls": [CALL]},
        {"id": "3", "role": "tool", "toolCallId": "c", "content": "paid"},
        {"id": "4", "role": "user", "content": "thanks"},
    ],
    "resume": [{"interruptId": "i", "status": "resolved", "payload": {"edited_args": 1}}],
}


def test_a_body_as_the_official_sdk_dumps_it_by_default():
    dumped = RunAgentInput.model_validate(BODY).model_dump_json()
    assert '"thread_id"' in dumped
    assert read_input(dumped.encode()) == read_input(BODY)


@pytest.mark.parametrize("spell", [str.upper, str.title])
def test_a_role_in_any_letter_case(spell):
    messages = [{**message, "role": spell(message["role"])} for message in BODY["messages"]]
    assert read_input({**BODY, "messages": messages}) == read_input(BODY)


def read(*events):
    reader = TurnReader(read_input({**IDS, "messages": [], "state": {}}))
    for event in (STARTED, *events):
        reader.feed(event)
    return reader


def test_the_client_drops_what_is_unknown_warns_once_and_goes_on(caplog):
    delta = {"type": "STATE_DELTA", "delta": [{"op": "merge", "path": ""}, {"op": "add", "path": "/n", "value": 1}]}
    reader = read(delta, delta, {"type": "HOLOGRAM"}, {**FINISHED, "mood": "good"})
    assert (reader.end().outcome, reader.fold.state) == ("success", {"n": 1})
    assert [record.args[0] for record in caplog.records] == [
        "patch operation 'merge'",
        "event 'HOLOGRAM'",
        "field 'RUN_FINISHED.mood'",
    ]


def test_the_client_never_takes_an_unknown_outcome_for_a_success():
    reader = read({**FINISHED, "outcome": {"type": "deferred"}})
    assert reader.end().outcome == "error"
    assert "deferred" in reader.error["message"]


def test_the_client_keeps_the_type_of_an_encrypted_value():
    text = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "hi"}
    value = {"encryptedValue": "x", "encryptedValueType": "vendor"}
    reader = read(text, {"type": "REASONING_ENCRYPTED_VALUE", "subtype": "message", "entityId": "m", **value}, FINISHED)
    assert reader.fold.messages()[0].items() >= value.items()


@pytest.mark.parametrize("comment", ["# recorded", "// recorded", ": recorded"])
@pytest.mark.parametrize("piece", [1, 10_000])
def test_json_lines_with_comments(comment, piece):
    data = "\n".join([comment, "", json.dumps(STARTED), comment, json.dumps(FINISHED)]).encode()
    report = check_stream(data[at : at + piece] for at in range(0, len(data), piece))
    assert (report.events, report.findings) == (2, [])
