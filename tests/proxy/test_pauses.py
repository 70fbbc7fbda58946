"""Wrapping and unwrapping an upstream's interrupts, seen from the upstream's side."""

import json
from dataclasses import asdict

import pytest

from agui.interrupts.seal import Scope
from agui.proxy.history import UNKNOWN_OUTCOME
from agui.proxy.notes import Notes, ThreadNote
from agui.stores import MemoryStore
from agui.stores.base import Entry
from tests.proxy.scripted import (
    FINISHED,
    QUESTION,
    STARTED,
    FrozenPause,
    approval,
    call,
    interrupted,
    pause,
    result,
    run,
    text,
)
from tests.proxy.thread import APPROVE, CANCEL, DENY, answer, call_message, edit, result_message, user

FLAG = {"approved": {"type": "boolean"}}


def review(*allowed):
    """How LangChain's approval middleware pauses in older adapters: no outcome, and no id."""
    value = {
        "action_requests": [{"name": "refund", "args": {"amount": 20}}],
        "review_configs": [{"action_name": "refund", "allowed_decisions": allowed}],
    }
    return {"type": "CUSTOM", "name": "on_interrupt", "value": json.dumps(value)}


def decisions_in(request):
    return request["forwardedProps"]["command"]["resume"]["decisions"]


async def test_the_upstream_gets_its_own_ids_and_the_sealed_history(upstream):
    thread = upstream.thread(pause(), run(result()))
    assert "int-c1" not in repr(await thread.send("refund"))
    thread.messages.append(result_message("c1", '{"approved":true}'))
    await thread.resume(edit(amount=5), parentRunId="made-up")
    first, second = upstream.requests
    assert (second["threadId"], second["parentRunId"]) == (first["threadId"], first["runId"])
    assert second["resume"] == [{"interruptId": "int-c1", **edit(amount=5)}]
    assert second["messages"][-1]["toolCalls"][0]["function"]["arguments"] == '{"amount":20}'
    assert thread.calls[0]["function"]["arguments"] == '{"amount":5}'


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        (None, True, {"approved": True}),
        ({"type": "boolean"}, {"approved": False, "reason": "no"}, False),
        ({"properties": FLAG}, {"approved": False, "reason": "no"}, {"approved": False, "reason": "no"}),
        ({"properties": FLAG, "additionalProperties": False}, {"approved": False, "reason": "no"}, {"approved": False}),
        (
            {"properties": FLAG, "required": ["approved", "pin"]},
            {"approved": True, "pin": 1},
            {"approved": True, "pin": 1},
        ),
        ({"properties": {"ok": {"$ref": "#/nowhere"}}}, {"ok": 1}, {"ok": 1}),
        ({"type": "no such type"}, {"ok": 1}, {"ok": 1}),
    ],
)
async def test_the_payload_has_the_shape_that_the_upstream_asked_for(upstream, schema, given, sent):
    thread = upstream.thread(pause(responseSchema=schema), run(result()))
    await thread.send("refund")
    await thread.resume(answer(given))
    assert upstream.requests[1]["resume"][0]["payload"] == sent


async def test_no_edit_is_sent_to_an_upstream_that_would_ignore_it(upstream):
    thread = upstream.thread(pause(responseSchema={"properties": FLAG}))
    await thread.send("refund")
    assert (await thread.resume(edit(amount=5))).interrupts[0]["metadata"]["agui:error"][
        "code"
    ] == "invalid-edited-args"
    assert len(upstream.requests) == 1


async def test_another_producers_bindings_stay_in_the_metadata(upstream):
    theirs = {"agui:binding": {"v": 7}, "tanstack:interruptBinding": {"v": 9}}
    [interrupt] = (await upstream.thread(pause(metadata={"acme:binding": 1} | theirs)).send("refund")).interrupts
    metadata = interrupt["metadata"]
    assert (metadata["acme:binding"], metadata["agui:upstream"]) == (1, theirs)
    assert metadata["agui:binding"]["interruptId"] == interrupt["id"]


async def test_every_call_without_a_seal_is_closed_and_results_are_only_text(upstream):
    thread = upstream.thread(run())
    thread.messages = [
        result_message("early", "before its call"),
        call_message("early"),
        call_message("twice"),
        result_message("twice", '{"\\u0061ccepted": true, "n": NaN}'),
        call_message("twice") | {"function_approvals": [{"approved": True}]},
    ]
    thread.fields["forwardedProps"] = {"theme": "dark", "node_name": "tools", "checkpointId": "x", "command": None}
    await thread.resume()
    [request] = upstream.requests
    assert [message.get("content") for message in request["messages"]] == [
        None,
        UNKNOWN_OUTCOME,
        None,
        'Result: {"\\u0061ccepted": true, "n": NaN}',
        None,
        UNKNOWN_OUTCOME,
    ]
    assert request["forwardedProps"] == {"theme": "dark"} and "function_approvals" not in str(request)


@pytest.mark.parametrize("asking", [[interrupted(approval())], [review("approve"), FINISHED], pause()[1:]])
async def test_a_call_that_the_upstream_found_in_the_clients_history_is_never_sealed(upstream, asking):
    thread = upstream.thread(*[[STARTED, *asking]] * 2)
    thread.messages = [user("please"), call_message("c1", "refund", amount=20)]
    reply = await thread.resume()
    assert (reply.code, reply.interrupts) == ("upstream-unknown-call", [])


async def test_the_client_cannot_supply_a_call_that_the_upstream_only_named(upstream):
    thread = upstream.thread([STARTED, interrupted(approval())], run())
    assert "toolCallId" not in (await thread.send("refund")).interrupts[0]
    thread.messages.append(call_message("c1", amount=9999))
    await thread.resume(APPROVE)
    assert upstream.requests[1]["messages"][1]["toolCalls"][0]["id"] != "c1"


async def test_a_call_whose_arguments_changed_upstream_is_shown_as_it_will_run(upstream):
    thread = upstream.thread(pause(), [STARTED, *call(arguments='{"amount":900}'), interrupted(approval())])
    await thread.send("refund")
    [interrupt] = (await thread.resume(APPROVE)).interrupts
    assert interrupt["metadata"]["input"] == {"amount": 900} and interrupt["toolCallId"] == thread.calls[1]["id"]


@pytest.mark.parametrize(("reason", "shown"), [("tool_call", '{"amount":20}'), ("input_required", '{"amount":5}')])
async def test_an_edited_call_that_pauses_again_can_be_answered(upstream, reason, shown):
    thread = upstream.thread(pause(), [STARTED, interrupted(approval(reason=reason))], run(result()))
    await thread.send("refund")
    await thread.resume(edit(amount=5))
    assert (await thread.resume(APPROVE)).results == ["refunded"]
    assert upstream.requests[2]["messages"][-1]["toolCalls"][0] == {
        "id": "c1",
        "type": "function",
        "function": {"name": "refund", "arguments": shown},
    }


@pytest.mark.parametrize("given", [APPROVE, DENY])
async def test_an_answer_is_not_sent_once_a_later_pause_has_its_interrupts_id(upstream, given):
    asking = [[STARTED, *call(parentMessageId=parent), interrupted(approval())] for parent in ("m1", "m2")]
    thread = upstream.thread(*asking, *[run()] * (given is DENY), run(result()))
    await thread.send("refund")
    first = thread.copy()
    thread.messages.append(result_message("c1", "made up"))  # So that the gate does not close the first call.
    await thread.send("another")
    reply = await first.resume(given)
    assert (reply.code, reply.statuses) == ((None, ["denied"]) if given is DENY else ("stale", ["not-run"]))
    assert not any("resume" in request for request in upstream.requests)
    assert (await thread.resume(APPROVE)).results[-1] == "refunded"


async def test_arguments_that_are_spelt_anew_do_not_make_a_second_claim(upstream):
    again = [STARTED, *call(arguments='{"amount": 20}'), interrupted(approval())]
    thread = upstream.thread(pause(), again, run(result()))
    reloaded = thread.copy()
    for one in (thread, reloaded):
        await one.send("refund")
    assert [(await one.resume(APPROVE)).results for one in (thread, reloaded)] == [["refunded"]] * 2
    assert len(upstream.requests) == 3


async def test_a_pause_without_an_id_is_stale_after_a_run_whose_end_was_not_seen(upstream):
    thread = upstream.thread(run(*call(), review("approve")), [STARTED])
    await thread.send("refund")
    edited = thread.copy()
    edited.messages = []
    assert (await edited.send("something else")).code == "upstream-cut-off"
    assert ((await thread.resume(APPROVE)).code, len(upstream.requests)) == ("stale", 2)


@pytest.mark.parametrize("asking", [QUESTION, pause()], ids=["without a call", "streamed again"])
async def test_a_repeat_shares_its_claim_and_a_later_pause_with_the_same_id_does_not(upstream, asking):
    thread = upstream.thread(asking, asking, run(result()), asking, run(result()))
    await thread.send("go")
    reloaded = thread.copy()
    assert len((await reloaded.resume()).interrupts) == 1
    await thread.resume(APPROVE)
    await reloaded.resume(APPROVE)
    assert len(upstream.requests) == 3
    await thread.send("again")
    await thread.resume(APPROVE)
    assert ["resume" in request for request in upstream.requests] == [False, False, True, False, True]


async def test_a_resume_that_pauses_again_under_the_same_id_is_a_new_pause(upstream):
    thread = upstream.thread(QUESTION, QUESTION, QUESTION, run(*text(["Done"])))
    await thread.send("go")
    await thread.resume(answer(1))
    reloaded = thread.copy()
    await reloaded.resume()
    assert [(await one.resume(answer(2))).text for one in (thread, reloaded)] == ["Done"] * 2
    assert len(upstream.requests) == 4


async def test_a_pause_needs_nothing_from_the_store(upstream):
    thread = upstream.thread(pause(), run(result()))
    await thread.send("refund")
    upstream.runner.store = MemoryStore()
    assert (await thread.resume(APPROVE)).results == ["refunded"]


async def test_a_thread_that_waits_for_a_spent_answer_is_left_for_a_new_one(upstream):
    thread = upstream.thread(QUESTION, [STARTED], QUESTION, run(*text(["Hi"])), run(), run())
    await thread.send("go")
    await thread.resume(answer(1))
    assert (await thread.send("hello")).text == "Hi"
    await thread.copy().resume(messages=[])
    await thread.send("more")
    threads = [request["threadId"] for request in upstream.requests]
    assert threads[0] == threads[2] != threads[3] == threads[4] == threads[5]


async def test_a_denial_goes_through_even_if_the_upstream_forgot_the_pause(upstream):
    thread = upstream.thread(pause(), [STARTED, {"type": "RUN_ERROR", "message": "unknown id"}], run(*text(["Ok"])))
    await thread.send("refund")
    reply = await thread.resume(DENY)
    assert (reply.statuses, reply.text, reply.error) == (["denied"], "Ok", None)


async def test_a_late_cancel_of_a_question_is_not_forwarded(upstream):
    late = {"id": "q", "reason": "input_required", "toolCallId": "c1", "expiresAt": "2020-01-01T00:00:00Z"}
    thread = upstream.thread([STARTED, *call(), interrupted(late)], run())
    await thread.send("go")
    assert (await thread.resume(CANCEL)).statuses == ["cancelled"]
    assert "resume" not in upstream.requests[1]


async def test_expires_in_sets_a_deadline(upstream):
    thread = upstream.thread(pause(), expires_in=1e-6)
    assert "expiresAt" in (await thread.send("refund")).interrupts[0]
    assert (await thread.resume(APPROVE)).code == "expired"


@pytest.mark.parametrize(
    ("allowed", "given", "decision"),
    [
        (["approve", "reject"], APPROVE, {"type": "approve"}),
        (["edit"], APPROVE, {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 20}}}),
        (["edit"], edit(amount=5), {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 5}}}),
        (["reject"], answer({"approved": False, "reason": "no"}), {"type": "reject", "message": "no"}),
        (["respond"], answer({"approved": False, "reason": "no"}), {"type": "respond", "message": "no"}),
        (["approve", "reject"], edit(amount=5), None),
        (["approve"], DENY, None),
        (["reject"], APPROVE, None),
    ],
)
async def test_only_a_decision_that_langgraph_allows_is_sent(upstream, allowed, given, decision):
    thread = upstream.thread(run(*call(), review(*allowed)), run())
    await thread.send("refund")
    reply = await thread.resume(given)
    assert [decisions_in(request) for request in upstream.requests[1:]] == ([[decision]] if decision else [])
    assert bool(reply.interrupts) == (decision is None)


async def test_an_action_that_langgraph_never_streamed_is_shown_as_a_call(upstream):
    thread = upstream.thread(run(review("approve")), run())
    [interrupt] = (await thread.send("refund")).interrupts
    assert (interrupt["toolCallId"], interrupt["metadata"]["input"]) == (thread.calls[0]["id"], {"amount": 20})
    await thread.resume(APPROVE)
    assert decisions_in(upstream.requests[1]) == [{"type": "approve"}]


async def test_seals_of_version_1_stay_answerable(upstream):
    private = {"id": "0" * 32, "via": "resume", "at": 0, "allowed": ["approve"]}
    thread = upstream.thread(source=FrozenPause(private))
    await thread.send("refund")
    await thread.copy(upstream.thread(run(result())).post).resume(APPROVE)
    [request] = upstream.requests
    assert (request["threadId"], request["parentRunId"]) == ("their-thread", "their-run")
    assert request["resume"][0]["payload"] == {"0" * 32: {"decisions": [{"type": "approve"}]}}


async def test_what_a_thread_holds_stays_readable():
    store = MemoryStore()
    holds = b'{"v":1,"adds":true,"turns":{"u":"c"},"reply":["a"],"paused":true,"state":{"k":"v"},"refused":["f"]}'
    await store.write({"proxy:holds:t": Entry(holds, 60), "proxy:generation:p": Entry(b'{"v":1,"generation":2}', 60)})
    notes = Notes(store, Scope("agent", "ann", "t"))
    assert {"v": 1} | asdict((await notes.thread("t")).contents) == json.loads(holds)
    assert (await notes.pause("p")).generation == 2


async def test_notes_of_version_1_stay_readable():
    store = MemoryStore()
    note = b'{"v":1,"generation":2,"state":"open","since":5,"occasion":["m"],"calls":[["c1","refund","{}"]],"held":[]}'
    await store.write({"proxy:pause:p": Entry(note, 60), "proxy:thread:t": Entry(b'{"v":1,"moves":3}', 60)})
    assert {"v": 1} | asdict(await Notes(store, Scope("agent", "ann", "t")).pause("p")) == json.loads(note)
    await store.write({"proxy:latest:t": Entry(b'{"v":1,"batch":"b","ids":["i"]}', 60)})
    assert await Notes(store, Scope("agent", "ann", "t")).thread("t") == ThreadNote(moves=3, batch="b", ids=["i"])
