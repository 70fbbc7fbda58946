"""Every row of the refusal table, judged by what really ran."""

import time
from typing import Any

import pytest

from agui import Agent, Approval, Caller
from agui.dialects import STANDARD, TANSTACK
from agui.interrupts.refusal import Refusal
from agui.models import ToolCall
from tests.support.replica import (
    CANCEL,
    OTHER_KEY,
    FlakyStore,
    Replica,
    call_in,
    calls_then_report,
    desk,
    elsewhere,
    entry,
    refund,
    stand_in,
)

DAY = 24 * 3600
both_dialects = pytest.mark.parametrize("dialect", [STANDARD, TANSTACK], ids=lambda dialect: dialect.name)


@pytest.fixture
def wait(monkeypatch):
    def move_clock(seconds):
        earlier = time.time
        monkeypatch.setattr(time, "time", lambda: earlier() + seconds)

    return move_clock


def tanstack_errors(seen):
    assert seen.types == ["RUN_STARTED", "RUN_ERROR"]
    return [
        (item["code"], item["scope"], item["retryable"])
        for item in seen.error["metadata"]["tanstack"]["interruptErrors"]
    ]


async def assert_closed(replica, request, code, **options):
    """The refusal is final, and the thread goes on."""
    seen = await replica.post(request, **options)
    assert seen.code == code
    if replica.dialect is TANSTACK:
        assert set(tanstack_errors(seen)) == {(code, "item", False)}
        cancels = [entry(item["interruptId"], CANCEL) for item in request["resume"]]
        seen = await replica.post(seen.next(resume=cancels), **options)
        assert seen.outcome == "success"
    else:
        assert (seen.outcome, seen.types[-1]) == ("cancelled", "RUN_ERROR")
    assert seen.results
    assert (await replica.post(seen.next("thanks"), **options)).text == "Welcome."
    return seen


def edit(**arguments):
    return {"approved": True, "editedArgs": arguments}


@both_dialects
@pytest.mark.parametrize(
    ("payload", "code"),
    [
        *((bad, "invalid-payload") for bad in ("true", 1, None, [], {}, {"approved": "true"}, {"approved": 1})),
        ({"approved": True, "reason": 5}, "invalid-payload"),
        (edit(order_id="A1", amount="a secret"), "invalid-edited-args"),
        (edit(amount=5), "invalid-edited-args"),
        (edit(order_id="A1", amount=5, admin=True), "invalid-edited-args"),
        ({"approved": True, "editedArgs": "{}"}, "invalid-edited-args"),
    ],
)
async def test_a_bad_answer_runs_nothing_of_its_batch_and_can_be_corrected(dialect, payload, code):
    agent, ran = desk(refund("A1"), refund("B2"))
    replica = Replica(agent, dialect=dialect)
    paused = await replica.say()
    refused = await replica.post(paused.answer(True, payload))
    assert ran == []
    assert "a secret" not in str(refused.events)
    if dialect is TANSTACK:
        assert tanstack_errors(refused) == [(code, "item", False)]
    else:
        assert refused.faults == [None, code]
        await replica.post(refused.answer(True, True))
    assert (await replica.post(paused.answer(True, True))).outcome == "success"
    assert len(ran) == 2


@pytest.mark.parametrize(("editable", "allowed"), [(False, []), (["amount"], [("A1", 5)])])
async def test_edits_can_be_limited(editable, allowed):
    agent, ran = desk(approval=Approval(editable=editable))
    replica = Replica(agent)
    paused = await replica.say()
    assert ("editedArgs" in paused.interrupts[0]["responseSchema"]["properties"]) is bool(editable)
    assert (await replica.post(paused.answer(edit(order_id="B2", amount=20)))).faults == ["invalid-edited-args"]
    await replica.post(paused.answer(edit(order_id="A1", amount=5)))
    assert ran == allowed


async def test_a_repeated_pause_keeps_its_deadline(wait):
    agent, ran = desk(approval=Approval(expires_in=100))
    replica = Replica(agent)
    paused = await replica.say()
    wait(60)
    again = await replica.post(paused.answer("hm"))
    assert again.interrupts[0]["expiresAt"] == paused.interrupts[0]["expiresAt"]
    wait(60)
    await assert_closed(replica, again.answer(True), "expired")
    assert ran == []


@both_dialects
@pytest.mark.parametrize("code", ["store-unavailable", "over-capacity"])
async def test_a_passing_fault_leaves_the_pause_open(dialect, code):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect, store=FlakyStore())
    paused = await replica.say()
    replica.store.down = code == "store-unavailable"
    refused = await replica.post(paused.answer(True), busy=None if replica.store.down else Refusal(code, "Busy."))
    assert ran == []
    replica.store.down = False
    if dialect is TANSTACK:
        assert (refused.code, tanstack_errors(refused)) == (code, [("server", "batch", True)])
    else:
        assert refused.faults == [code]
    await replica.post((paused if dialect is TANSTACK else refused).answer(True))
    assert len(ran) == 1


@both_dialects
@pytest.mark.parametrize("picks", [[0], [0, 0], [0, 1, 1], [0, 3]])
async def test_a_partial_repeated_or_mixed_batch_is_refused_and_the_seals_stay_good(dialect, picks):
    agent, ran = desk(refund("A1"), refund("B2"))
    replica = Replica(agent, dialect=dialect)
    paused, other = await replica.say(), await replica.say()
    entries = paused.answer(True, True)["resume"] + other.answer(True, True)["resume"]
    refused = await replica.post(paused.next(resume=[entries[pick] for pick in picks]))
    assert (refused.types, refused.code, ran) == (["RUN_STARTED", "RUN_ERROR"], "incomplete-batch", [])
    if dialect is TANSTACK:
        assert tanstack_errors(refused) == [("incomplete-batch", "batch", False)]
    await replica.post(paused.answer(True, True))
    assert len(ran) == 2


def change_arguments(request):
    call_in(request)["function"]["arguments"] = '{"order_id": "A1", "amount": 9999}'


def change_tool(request):
    call_in(request)["function"]["name"] = "other"


def repeat_call(request):
    request["messages"].append({"id": "again", "role": "assistant", "toolCalls": [call_in(request)]})


def make_up_call(request):
    call_in(request)["id"] = "made-up"
    request["resume"][0]["interruptId"] = "int-made-up"


def make_up_id(request):
    request["resume"][0]["interruptId"] = "agui1.AAAAAAAA.AAAA"


def change_thread(request):
    request["threadId"] = "another"


@both_dialects
@pytest.mark.parametrize(
    "tamper", [change_arguments, change_tool, repeat_call, make_up_call, make_up_id, change_thread]
)
async def test_a_forged_resume_is_unknown(dialect, tamper):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect)
    request = (await replica.say()).answer(True)
    tamper(request)
    await assert_closed(replica, request, "unknown-interrupt")
    assert ran == []


@both_dialects
async def test_a_seal_opens_only_for_its_caller_agent_and_key(dialect):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect)
    request = (await replica.say()).answer(True)
    other_agent, other_ran = desk()
    other_agent.name = "other"
    await assert_closed(replica, request, "unknown-interrupt", caller=Caller("mallory"))
    await assert_closed(Replica(other_agent, dialect=dialect, store=replica.store), request, "unknown-interrupt")
    lost = await assert_closed(Replica(agent, dialect=dialect, keys=[OTHER_KEY]), request, "unknown-interrupt")
    assert "no record" in lost.results[0]
    assert ran + other_ran == []
    await replica.post(request)
    assert len(ran) == 1


@both_dialects
async def test_the_default_deadline_is_a_day(dialect, wait):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect)
    early, late = await replica.say(), await replica.say()
    wait(DAY - 60)
    await replica.post(early.answer(True))
    wait(120)
    assert (await assert_closed(replica, late.answer(True), "expired")).results[0].startswith("Not run")
    assert (await replica.post(early.answer(True))).text == "refunded 20"
    assert len(ran) == 1


@pytest.mark.parametrize("payload", [True, CANCEL])
async def test_a_seal_older_than_any_claim_is_not_called_not_run(wait, payload):
    agent, _ = desk()
    paused = await Replica(agent).say()
    wait(3 * DAY)
    assert "no record" in (await elsewhere(agent, paused.answer(payload))).results[0]


@both_dialects
@pytest.mark.parametrize("still_there", [True, False])
async def test_a_changed_or_removed_tool_makes_the_pause_stale_but_it_can_be_cancelled(dialect, still_there):
    replica, ran = Replica(desk()[0], dialect=dialect), []
    first, second = await replica.say(), await replica.say()
    replica.source = Agent("desk", model=calls_then_report())
    if still_there:
        replica.source.tool(name="issue_refund", approval=True)(lambda order_id, amount, currency="EUR": ran.append(1))
    await assert_closed(replica, first.answer(True), "stale")
    assert "cancelled" in (await replica.post(second.answer(CANCEL))).text
    assert ran == []


async def test_rewording_a_tool_does_not_make_it_stale():
    paused = await Replica(desk()[0]).say()
    agent, ran = desk(description="Now with a description.")
    await elsewhere(agent, paused.answer(True))
    assert len(ran) == 1


@both_dialects
@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (False, True, "denied"),
        (CANCEL, True, "cancelled"),
        (True, False, "refunded 20"),
        (True, edit(order_id="A1", amount=99), "refunded 20"),
    ],
)
async def test_a_second_different_answer_is_a_conflict_and_gets_the_first_result(dialect, first, second, said):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect)
    paused = await replica.say()
    await replica.post(paused.answer(first))
    assert said in (await assert_closed(replica, paused.answer(second), "conflict")).results[0]
    assert ran == ([("A1", 20)] if first is True else [])


@pytest.mark.parametrize("payload", [True, CANCEL])
async def test_a_recorded_result_wins_over_a_lost_key(payload):
    agent, ran = desk()
    replica = Replica(agent)
    paused = await replica.say()
    await replica.post(paused.answer(True))
    assert (await elsewhere(agent, paused.answer(payload), keys=[OTHER_KEY], store=replica.store)).results == [
        "refunded 20"
    ]
    assert len(ran) == 1


async def test_a_cancel_that_does_not_open_still_revokes_the_seal():
    agent, ran = desk()
    replica = Replica(agent)
    paused = await replica.say()
    assert (await elsewhere(agent, paused.answer(CANCEL), keys=[OTHER_KEY], store=replica.store)).outcome == "success"
    await assert_closed(replica, paused.answer(True), "conflict")
    assert ran == []


async def test_saying_not_run_makes_it_so():
    agent, ran = desk()
    replica = Replica(agent)
    paused = await replica.say()
    tampered = paused.answer(True)
    change_arguments(tampered)
    assert (await replica.post(tampered)).results[0].startswith("Not run")
    await assert_closed(replica, paused.answer(True), "conflict")
    assert ran == []


@both_dialects
@pytest.mark.parametrize("more", [["thanks"], []])
async def test_a_request_that_skips_an_approval_closes_it(dialect, more):
    agent, ran = desk()
    replica = Replica(agent, dialect=dialect)
    paused = await replica.say()
    refused = await replica.post(paused.next(*more))
    assert (refused.types, refused.code) == (["RUN_STARTED", "TOOL_CALL_RESULT", "RUN_ERROR"], "unanswered-interrupt")
    for seen in (refused, paused):  # Whether or not the client kept the result.
        assert (await replica.post(seen.next("thanks"))).text == "Welcome."
    await assert_closed(replica, paused.answer(True), "conflict")
    assert ran == []


async def test_an_old_answer_does_not_approve_a_new_call():
    agent, ran = desk()
    replica = Replica(agent)
    old = await replica.say()
    new = await replica.post((await replica.post(old.answer(True))).next("again"))
    assert (await replica.post(new.next(resume=old.answer(True)["resume"]))).code == "unanswered-interrupt"
    assert len(ran) == 1


async def test_an_approval_in_the_history_is_inert():
    agent, ran = desk()
    paused = await Replica(agent).say()
    claim = stand_in(paused.interrupts[0]["toolCallId"], {"approved": True, "pendingExecution": True})
    assert (await elsewhere(agent, paused.next(claim))).code == "unanswered-interrupt"
    assert ran == []


async def test_any_other_dangling_call_is_an_unknown_outcome_and_never_runs():
    paused = await Replica(desk()[0]).say()
    agent, ran = desk(approval=False)
    done = await elsewhere(agent, paused.next("thanks"))
    assert (done.text, ran) == ("Welcome.", [])
    assert agent.model.requests[0].messages[2]["content"].startswith("Outcome unknown")


async def test_too_many_entries_are_refused_before_any_is_judged():
    seen = await Replica(desk()[0]).say(resume=[entry(str(number), CANCEL) for number in range(1001)])
    assert seen.code == "incomplete-batch"


@pytest.mark.parametrize(("shown", "edited"), [(True, 1), ({"on": [0]}, {"on": [False]})])
async def test_an_edit_cannot_swap_a_locked_flag_for_a_number(shown, edited):
    agent, ran = Agent("desk", model=calls_then_report(ToolCall("put", {"value": shown, "note": ""}))), []

    @agent.tool(approval=Approval(editable=["note"]))
    def put(value: Any, note: str):
        ran.append(value)

    paused = await Replica(agent).say()
    refused = await elsewhere(agent, paused.answer(edit(value=edited, note="")))
    assert (refused.faults, ran) == (["invalid-edited-args"], [])
