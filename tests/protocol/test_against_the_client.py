"""The state machine and the fold, compared with the real `@ag-ui/client` on seeded streams."""

import copy
import json
import random

import pytest

from agui.protocol.chunks import ChunkExpander
from agui.protocol.fold import Fold
from agui.protocol.sse import encode_events
from tests.protocol.random_streams import FINISHED, any_event, document, expand, history, is_in_order, ordered_stream
from tests.protocol.reference import reference_client

STREAMS = 300


@pytest.fixture(scope="module")
def streams():
    return [ordered_stream(random.Random(seed)) for seed in range(STREAMS)]


def restates_a_repeated_id(event, fold):
    """The client then holds one object in two places, and a later event changes both. We do not copy that."""
    if event["type"] != "MESSAGES_SNAPSHOT":
        return False
    held = [message["id"] for message in fold.messages()]
    return any(held.count(message["id"]) > 1 for message in event["messages"])


def test_the_fold_holds_what_the_client_holds(streams):
    rng = random.Random(1)
    starts = [{"messages": history(rng), "state": document(rng)} for _ in streams]
    verdicts = reference_client(start | {"body": encode_events(s)} for start, s in zip(starts, streams, strict=True))
    compared = 0
    for seed, (start, events, verdict) in enumerate(zip(starts, streams, verdicts, strict=True)):
        given = copy.deepcopy((start, events))
        fold, handed_out, aliased = Fold(**start), [], False
        for event in expand(events)[0]:
            aliased = aliased or restates_a_repeated_id(event, fold)
            fold.apply(event)
            if seed % 2 and rng.random() < 0.2:
                view = (fold.messages(), fold.state)
                handed_out.append((view, copy.deepcopy(view)))
        assert verdict["error"] is None, seed
        assert aliased or fold.messages() == verdict["messages"], seed
        compared += not aliased
        assert json.dumps(fold.state, sort_keys=True) == json.dumps(verdict["state"], sort_keys=True), seed
        assert (start, events) == given
        assert all(view == as_it_was for view, as_it_was in handed_out)
    assert compared > STREAMS / 2


def test_the_state_machine_rejects_what_the_client_rejects_and_no_more(streams):
    rng = random.Random(2)
    trials = [[*events[: rng.randrange(len(events) + 1)], any_event(rng)] for events in streams for _ in range(4)]
    verdicts = reference_client({"body": encode_events(events)} for events in trials)
    for events, verdict in zip(trials, verdicts, strict=True):
        assert is_in_order(events) == (verdict["error"] is None), (verdict["error"], events)
    assert 0.2 < sum(map(is_in_order, trials)) / len(trials) < 0.8


def test_closing_events_let_any_run_finish(streams):
    closed = []
    for events in streams:
        chunks = ChunkExpander()
        expanded = [item for event in events for item in chunks.feed(event)] + chunks.end()
        if is_in_order(expanded) and (state := expand(expanded)[1]).phase == "running":
            closed.append([*expanded, *state.closing_events(), FINISHED])
    assert len(closed) > STREAMS / 2
    assert all(map(is_in_order, closed))
    assert {verdict["error"] for verdict in reference_client({"body": encode_events(s)} for s in closed)} == {None}
