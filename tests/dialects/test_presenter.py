"""The rules that the real clients in tests/clients call for, checked without Node."""

from agui.dialects import STANDARD, TANSTACK
from agui.dialects.standard import HOLDER_PREFIX


def call(call_id, parent):
    return {"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": "pay", "parentMessageId": parent}


def result(call_id):
    return {"type": "TOOL_CALL_RESULT", "toolCallId": call_id, "messageId": f"r{call_id}", "content": ""}


def snapshot_of(*ids):
    return lambda: [{"type": "MESSAGES_SNAPSHOT", "messages": [{"id": each, "role": "assistant"} for each in ids]}]


def started(events):
    return [event["messageId"] for event in events if event["type"] == "TEXT_MESSAGE_START"]


def test_a_later_silent_step_starts_its_own_message_and_keeps_the_snapshot():
    presenter = STANDARD.presenter()
    assert started(presenter.adapt([call("a", "m1"), result("a")])) == []
    assert started(presenter.adapt([call("b", "m2"), call("c", "m2")])) == ["m2"]
    assert presenter.before_pause(snapshot_of("m1", "m2"), in_subagent=False) == snapshot_of("m1", "m2")()


def test_calls_that_pause_together_stay_in_one_message_at_the_price_of_the_snapshot():
    presenter = STANDARD.presenter()
    assert started(presenter.adapt([call("a", "m1"), call("b", "m2")])) == []
    assert presenter.before_pause(snapshot_of("m1", "m2"), in_subagent=False) == []


def test_a_pause_without_a_message_gets_a_holder_only_if_a_snapshot_follows():
    events = STANDARD.presenter().before_pause(snapshot_of("old"), in_subagent=False)
    assert [event["type"] for event in events] == ["TEXT_MESSAGE_START", "TEXT_MESSAGE_END", "MESSAGES_SNAPSHOT"]
    assert started(events)[0].startswith(HOLDER_PREFIX)
    assert STANDARD.presenter().before_pause(list, in_subagent=False) == []


def test_a_resumed_subagents_text_is_caught_by_a_holder_that_no_source_sees():
    presenter = STANDARD.presenter()
    resumed = {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "billing", "parentToolCallId": "a"}
    [holder] = started(presenter.adapt([resumed, resumed | {"subagentRunId": "t"}]))
    assert presenter.before_pause(snapshot_of(holder), in_subagent=False) == []

    caught = {"id": holder, "role": "assistant", "content": "private"}
    calls = {"toolCalls": [{"id": "b"}]}
    assert STANDARD.read([caught]) == []
    assert STANDARD.read([caught | calls]) == [{"id": holder, "role": "assistant", **calls}]


def test_tanstack_gets_no_empty_messages():
    presenter = TANSTACK.presenter()
    assert started(presenter.adapt([call("a", "m1"), result("a"), call("b", "m2")])) == []
    assert presenter.before_pause(snapshot_of("m1"), in_subagent=False) == snapshot_of("m1")()


def test_a_tanstack_result_gets_its_status_back_from_the_clients_marks():
    marks = {"state": "output-error", "toolResultOutcome": "denied"}
    [row] = TANSTACK.read([{"id": "r", "role": "tool", "toolCallId": "a", "metadata": {"tanstack": marks}}])
    assert row["metadata"]["agui:status"] == "denied"
