"""What the ordering rules and the fold promise beyond agreeing with the client."""

import copy
import random

import pytest

from agui.conformance.scenarios.canned import STARTED, call, event, result, text
from agui.protocol.chunks import ChunkExpander
from agui.protocol.fold import Fold
from agui.protocol.ordering import OrderError, StreamState
from tests.protocol.random_streams import any_event, expand, ordered_stream


def test_a_rejected_event_leaves_no_trace():
    rejected = 0
    for seed in range(60):
        rng, chunks, state = random.Random(seed), ChunkExpander(), StreamState()
        events = ordered_stream(rng, tries=30)
        expanded = []
        for good in events:
            for machine in (chunks, state):
                bad = any_event(rng)
                try:
                    copy.deepcopy(machine).feed(bad)
                except OrderError:
                    rejected += 1
                    with pytest.raises(OrderError):
                        machine.feed(bad)
            for item in chunks.feed(good):
                state.feed(item)
                expanded.append(item)
        undisturbed, undisturbed_state = expand(events)
        assert expanded == undisturbed
        assert state.closing_events() == undisturbed_state.closing_events()
    assert rejected > 200


def test_closing_events_are_tagged_innermost_first_and_change_nothing():
    tag = {"subagentRunId": "s"}
    opened = [
        event("SUBAGENT_STARTED", name="n", **tag),
        event("STEP_STARTED", stepName="p", **tag),
        text("m", **tag)[0],
    ]
    state = expand([STARTED, *opened])[1]
    closing = state.closing_events()
    assert [(item["type"], item["subagentRunId"]) for item in closing] == [
        ("TEXT_MESSAGE_END", "s"),
        ("STEP_FINISHED", "s"),
        ("SUBAGENT_ERROR", "s"),
    ]
    assert state.closing_events() == closing


def test_an_error_says_what_was_expected():
    with pytest.raises(OrderError) as fault:
        expand([STARTED, text("m")[1]])
    assert (fault.value.rule, fault.value.actual) == ("not-open", "TEXT_MESSAGE_END")
    assert fault.value.expected == "TEXT_MESSAGE_START for message 'm'"


def test_a_fold_looks_at_its_history_only_when_it_must():
    fold = Fold([None])
    fold.apply(STARTED)
    assert fold.state is None
    fold.apply(event("STATE_DELTA", delta=[{"op": "add", "path": "/a", "value": 1}]))
    assert fold.state == {"a": 1}


def test_a_fold_refuses_chunks_rather_than_losing_them():
    with pytest.raises(ValueError, match="ChunkExpander"):
        Fold().apply(event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x"))


def test_results_for_every_call_of_a_long_history_are_seated():
    count, fold = 20_000, Fold()
    for n in range(count):
        for item in call(f"c{n}", "tool", "{}", parentMessageId=f"m{n}"):
            fold.apply(item)
    for n in range(count):
        fold.apply(result(f"c{n}", "done"))
    assert [message["id"] for message in fold.messages()] == [
        i for n in range(count) for i in (f"m{n}", f"c{n}-result")
    ]
