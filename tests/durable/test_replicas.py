"""Two real processes: two servers on one Redis, and two workers on one SQLite file."""

import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import pytest

from tests.durable.people import frames
from tests.durable.replicas import call, replicas, stream
from tests.durable.shop import TOLD
from tests.server.wire import answer, ask, events_of, http, interrupts_of, refusal, text_of
from tests.support.serving import wait_until

EVENTS, BEFORE_THE_WAIT = 10, 5


@pytest.fixture(scope="module", params=["redis", "sqlite"])
def pair(request, tmp_path_factory):
    with replicas(request.param, tmp_path_factory.mktemp("pair")) as running:
        yield running


@pytest.fixture(scope="module")
def on_redis(tmp_path_factory):
    with replicas("redis", tmp_path_factory.mktemp("redis"), AGUI_DETACHED_TIMEOUT=2) as running:
        yield running


def paused(pair, tool="pay"):
    """A new order, and the request that approves it."""
    order = uuid.uuid4().hex
    body = ask(f"{tool} {order}")
    return order, answer(body, events_of(call(pair.one, "POST", "shop", body)))


def again(body):
    return {**body, "runId": uuid.uuid4().hex}


def result_of(events):
    (content,) = [event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT"]
    return content


def decisions(served, body):
    return call(served, "GET", "shop/decisions", threadId=body["threadId"]).json()["decisions"]


def test_twenty_racing_resumes_run_the_tool_once(pair):
    order, resume = paused(pair)
    asked = len(pair.notes("model"))
    with ThreadPoolExecutor(20) as pool:
        replies = pool.map(lambda served: call(served, "POST", "shop", again(resume)), [pair.one, pair.other] * 10)
        streams = [events_of(reply) for reply in replies]
    result = f"paid for ann with None, allowed by ann: {order}"
    assert {(result_of(events), text_of(events)) for events in streams} == {(result, f"Result: {result}")}
    assert (pair.notes("ran").count(order), len(pair.notes("model")) - asked) == (1, 1)
    assert len(decisions(pair.other, resume)) == 1
    assert len(call(pair.other, "GET", f"shop/threads/{resume['threadId']}/checkpoints").json()["checkpoints"]) == 2


def test_twenty_racing_approvals_in_the_inbox_run_the_tool_once(pair):
    order, resume = paused(pair, "refund")
    (item,) = call(pair.other, "GET", "shop/interrupts", who="manager", threadId=resume["threadId"]).json()[
        "interrupts"
    ]

    def approve(served):
        return call(served, "POST", f"shop/interrupts/{item['id']}", {"status": "resolved", "payload": True}, "manager")

    with ThreadPoolExecutor(20) as pool:
        accepted, *others = sorted(pool.map(approve, [pair.one, pair.other] * 10), key=lambda reply: reply.status_code)
    assert {refusal(reply) for reply in others} == {(409, "conflict")}
    assert order in result_of(events_of(call(pair.other, "GET", "shop", runId=accepted.json()["runId"])))
    assert pair.notes("ran").count(order) == 1


def test_racing_posts_with_one_run_id_run_once(pair):
    body = ask()
    pair.touch(f"{body['threadId']}.go")
    with ThreadPoolExecutor(10) as pool:
        replies = list(
            pool.map(lambda served: frames(call(served, "POST", "teller", body)), [pair.one, pair.other] * 5)
        )
    assert replies == [replies[0]] * 10
    assert len(pair.notes(f"{body['threadId']}.runs")) == 1


@pytest.mark.parametrize("seen", range(1, EVENTS + 1))
def test_a_stream_dropped_at_any_event_goes_on_elsewhere_with_no_gap_and_no_repeat(pair, seen):
    body = ask()
    if seen > BEFORE_THE_WAIT:
        pair.touch(f"{body['threadId']}.go")
    with stream(pair.one, "teller", body) as events:
        received = list(islice(events, seen))
    with stream(pair.other, "teller", body, last_id=seen) as events:
        pair.touch(f"{body['threadId']}.go")
        received += events
    assert [number for number, _ in received] == list(range(1, EVENTS + 1))
    assert text_of(event for _, event in received) == TOLD
    assert frames(call(pair.other, "GET", "teller", runId=body["runId"], offset=-1)) == received
    assert len(pair.notes(f"{body['threadId']}.runs")) == 1


def test_a_run_is_cancelled_from_anywhere(pair):
    body = ask()
    with stream(pair.one, "teller", body) as events:
        received = list(islice(events, BEFORE_THE_WAIT))
        assert call(pair.other, "POST", "teller/cancel", body).status_code == 202
        received += events
    assert [event["type"] for _, event in received[-2:]] == ["TEXT_MESSAGE_END", "RUN_FINISHED"]
    assert received[-1][1]["outcome"] == {"type": "cancelled"}
    assert frames(call(pair.other, "GET", "teller", runId=body["runId"])) == received


def test_one_caller_sees_nothing_of_anothers(pair):
    order, resume = paused(pair)
    thread = f"shop/threads/{resume['threadId']}"
    before = call(pair.one, "GET", thread).json()
    (item,) = call(pair.one, "GET", "shop/interrupts", threadId=resume["threadId"]).json()["interrupts"]
    run = {"runId": item["runId"], "threadId": resume["threadId"]}

    def bob(method, path, body=None, **options):
        return call(pair.other, method, path, body, "bob", **options)

    refused = [
        bob("GET", "shop", runId=run["runId"]),
        bob("POST", "shop", ask(**run), headers={"Last-Event-ID": "1"}),
        bob("POST", "shop/cancel", run),
        bob("GET", thread),
        bob("GET", f"{thread}/checkpoints"),
        bob("POST", f"{thread}/fork", {}),
        bob("POST", f"{thread}/rollback", {"checkpointId": before["checkpointId"]}),
        bob("GET", f"shop/interrupts/{item['id']}"),
        bob("POST", f"shop/interrupts/{item['id']}", {"status": "resolved", "payload": True}),
    ]
    assert {reply.status_code for reply in refused} == {404}
    for name in ("threads", "interrupts", "decisions"):
        assert bob("GET", f"shop/{name}").json() == {name: []}
    assert bob("GET", "shop", threadId=run["threadId"]).json()["messages"] == []
    assert events_of(bob("POST", "shop", resume))[-1]["code"] == "unknown-interrupt"
    assert text_of(events_of(bob("POST", "shop", ask("mine", **run)))) == "Heard 1: mine"
    assert bob("DELETE", thread).status_code == 204

    assert call(pair.one, "GET", thread).json() == before
    assert interrupts_of(events_of(call(pair.one, "GET", "shop", runId=run["runId"]))) == before["interrupts"]
    assert order in result_of(events_of(call(pair.one, "POST", "shop", resume)))


def test_a_killed_process_loses_no_decision_repeats_no_tool_and_leaves_no_reader_hanging(pair):
    (done, done_resume), (cut, cut_resume), (waiting, waiting_resume) = (paused(pair) for _ in range(3))
    recorded = result_of(events_of(call(pair.one, "POST", "shop", done_resume)))
    pair.touch(f"hold-{cut}")
    story = ask()
    with stream(pair.one, "teller", story) as events, stream(pair.one, "shop", cut_resume):
        list(islice(events, BEFORE_THE_WAIT))
        wait_until(lambda: cut in pair.notes("ran"))
        pair.one.kill()
    (pair.folder / f"hold-{cut}").unlink()
    if pair.other is pair.one:
        pair.one.start()

    with stream(pair.other, "teller", story, last_id=BEFORE_THE_WAIT) as events:
        assert [(number, event["code"]) for number, event in events] == [(BEFORE_THE_WAIT + 1, "run-lost")]
    assert "activeRun" not in call(pair.other, "GET", f"teller/threads/{story['threadId']}").json()
    assert result_of(events_of(call(pair.other, "POST", "shop", again(done_resume)))) == recorded
    assert result_of(events_of(call(pair.other, "POST", "shop", again(cut_resume)))).startswith("Outcome unknown")
    assert "Outcome unknown" in call(pair.other, "GET", f"shop/threads/{cut_resume['threadId']}").text
    assert waiting in result_of(events_of(call(pair.other, "POST", "shop", waiting_resume)))
    for order, resume in ((done, done_resume), (cut, cut_resume), (waiting, waiting_resume)):
        assert (pair.notes("ran").count(order), len(decisions(pair.other, resume))) == (1, 1)
    if pair.other is not pair.one:
        pair.one.start()


def test_a_run_outlives_the_death_of_its_sibling_worker(tmp_path):
    with replicas("sqlite", tmp_path) as pair, ExitStack() as streams:
        by_worker = {}

        def start_another():
            body = ask()
            list(islice(streams.enter_context(stream(pair.one, "teller", body)), BEFORE_THE_WAIT))
            by_worker[int(*pair.notes(f"{body['threadId']}.runs"))] = body
            return len(by_worker) == 2

        wait_until(start_another, "a run on each worker")
        (killed, lost), (_, spared) = by_worker.items()
        os.kill(killed, signal.SIGKILL)
        assert events_of(call(pair.one, "GET", "teller", runId=lost["runId"]))[-1]["code"] == "run-lost"
        pair.touch(f"{spared['threadId']}.go")
        assert text_of(events_of(call(pair.one, "GET", "teller", runId=spared["runId"]))) == TOLD


def test_while_redis_is_down_no_tool_runs_and_its_restart_loses_nothing(on_redis):
    pair = on_redis
    (done, done_resume), (waiting, resume), (held, held_resume) = (paused(pair) for _ in range(3))
    recorded = result_of(events_of(call(pair.one, "POST", "shop", done_resume)))
    (item,) = call(pair.one, "GET", "shop/interrupts", threadId=resume["threadId"]).json()["interrupts"]
    pair.touch(f"hold-{held}")
    with stream(pair.one, "shop", held_resume) as events:
        wait_until(lambda: held in pair.notes("ran"))
        pair.redis.kill()
        (pair.folder / f"hold-{held}").unlink()
        during_the_outage = list(events)
    assert held in result_of(event for _, event in during_the_outage)

    assert refusal(http.get(f"{pair.other.url}/healthz")) == (503, "store-unavailable")
    assert refusal(call(pair.other, "POST", "shop", ask())) == (503, "store-unavailable")
    assert call(pair.other, "POST", f"shop/interrupts/{item['id']}", {"status": "cancelled"}).status_code == 503
    (reopened,) = interrupts_of(events_of(call(pair.other, "POST", "shop", resume)))
    assert reopened["metadata"]["agui:error"]["code"] == "store-unavailable"
    assert waiting not in pair.notes("ran")

    pair.redis.start()
    for served in (pair.one, pair.other):
        wait_until(lambda served=served: http.get(f"{served.url}/healthz").is_success)
    assert waiting in result_of(events_of(call(pair.other, "POST", "shop", resume)))
    assert result_of(events_of(call(pair.other, "POST", "shop", again(done_resume)))) == recorded
    assert frames(call(pair.other, "GET", "shop", runId=held_resume["runId"])) == during_the_outage
    assert held in result_of(events_of(call(pair.other, "POST", "shop", again(held_resume))))
    for order, body in ((done, done_resume), (waiting, resume), (held, held_resume)):
        assert (pair.notes("ran").count(order), len(decisions(pair.other, body))) == (1, 1)


def test_a_run_with_no_client_is_stopped_in_time_and_a_reader_elsewhere_keeps_one_alive(on_redis):
    watched, left = ask(), ask()
    with stream(on_redis.one, "teller", watched) as events:
        list(islice(events, BEFORE_THE_WAIT))
    with stream(on_redis.other, "teller", watched, last_id=BEFORE_THE_WAIT) as rest:
        with stream(on_redis.one, "teller", left) as events:
            list(islice(events, BEFORE_THE_WAIT))
        wait_until(lambda: "activeRun" not in call(on_redis.other, "GET", f"teller/threads/{left['threadId']}").json())
        on_redis.touch(f"{watched['threadId']}.go")
        assert list(rest)[-1][1]["outcome"] == {"type": "success"}
    assert events_of(call(on_redis.other, "GET", "teller", runId=left["runId"]))[-1]["code"] == "run-abandoned"


def test_sigterm_ends_a_replicas_own_runs_and_lets_its_readers_go(on_redis):
    own, foreign = ask(), ask()
    with stream(on_redis.one, "teller", own) as events, stream(on_redis.other, "teller", foreign) as kept:
        received = list(islice(events, BEFORE_THE_WAIT))
        next(kept)
        with stream(on_redis.one, "teller", foreign, last_id=0) as reader:
            list(islice(reader, BEFORE_THE_WAIT))
            on_redis.one.stop()
            assert list(reader) == []
        received += events
        on_redis.touch(f"{foreign['threadId']}.go")
        assert list(kept)[-1][1]["outcome"] == {"type": "success"}
    assert received[-1][1]["code"] == "shutting-down"
    assert frames(call(on_redis.other, "GET", "teller", runId=own["runId"])) == received
    on_redis.one.start()
