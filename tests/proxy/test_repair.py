"""What the client gets from an upstream whose stream is old, sloppy or broken."""

import logging
import random

import pytest

from tests.proxy.scripted import FINISHED, STARTED, approval, call, frames, interrupted, pause, result, run, text
from tests.proxy.thread import APPROVE, answer, call_message, result_message, user

START, CONTENT, END = text(["Hi"])


@pytest.mark.parametrize(
    ("stream", "repair"),
    [
        (frames(run(START, CONTENT, END), end="\r\n\r\n"), None),
        (b"\xef\xbb\xbf: ping\n\ndata:\n\n" + frames(run(START, CONTENT, END)).rstrip(), None),
        (frames(run(START, CONTENT, END)) + b"data: [DONE]\n\n", "done-marker=1"),
        (run(START | {"name": None, "timestamp": None}, CONTENT, END), "null-field=2"),
        (run(START, CONTENT | {"timestamp": 1.5}, END), "older-form=1"),
        (run(START, {"type": "TEXT_MESSAGE_CONTENT", "message_id": "m", "delta": "Hi"}, END), "snake-case=1"),
        (
            run(
                {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "H"},
                {"type": "TEXT_MESSAGE_CHUNK", "delta": "i"},
            ),
            "chunk=2",
        ),
        (run(CONTENT, END), "missing-start=1"),
        (run(START, CONTENT), "missing-end=1"),
        (run(START, START, CONTENT, END), "repeated-start=1"),
        (run(START, CONTENT, END, END), "stray-end=1"),
        (run(START, CONTENT | {"delta": ""}, CONTENT, END), "empty-delta=1"),
        ([START, STARTED, CONTENT, END, FINISHED], "before-run-started=1"),
        (run() + run(START, CONTENT, END), "run-started-again=1"),
        (run(result("never-made"), START, CONTENT, END), "stray-result=1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_stream_with_one_right_reading_is_mended_and_the_repair_logged(upstream, caplog, stream, repair):
    caplog.set_level(logging.INFO, "agui.proxy")
    reply = await upstream.thread(stream).send("hello")
    assert (reply.text, reply.outcome, reply.error) == ("Hi", {"type": "success"}, None)
    assert (reply.types[1], reply.types[-2]) == ("TEXT_MESSAGE_START", "TEXT_MESSAGE_END")
    assert [record.getMessage().partition("repaired: ")[2] for record in caplog.records] == [repair] * bool(repair)


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        (b"", "upstream-cut-off"),
        (b"data: [DONE]\n\n", "upstream-cut-off"),
        (b'data: {"type":"TEXT_MESS', "upstream-cut-off"),
        (b"data: oops\n\n" + frames([FINISHED]), "upstream-invalid-stream"),
        (frames([{"type": ""}, FINISHED]), "upstream-invalid-stream"),
        (frames([[1], FINISHED]), "upstream-invalid-stream"),
        (frames([CONTENT | {"delta": 5}, FINISHED]), "upstream-invalid-stream"),
        (frames([call()[1], FINISHED]), "upstream-invalid-stream"),
        (frames([*call()[:2], *call(), FINISHED]), "upstream-invalid-stream"),
        (frames([interrupted()]), "upstream-invalid-stream"),
        (frames([interrupted(approval(), approval())]), "upstream-invalid-stream"),
        (frames([FINISHED | {"outcome": {"type": "paused"}}]), "upstream-invalid-stream"),
        (b'data: {"type":"NEW","x":' + b"[" * 300 + b"]" * 300 + b"}\n\n", "upstream-cut-off"),
        (frames([{"type": "RUN_ERROR", "message": "no"}]), "upstream-error"),
        (frames([{"type": "RUN_ERROR", "error": {"message": "no"}, "code": 429}]), "429"),
        (frames([FINISHED, {"type": "RUN_ERROR", "message": "no", "code": "late"}]), "late"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_rest_fails_clearly_and_keeps_what_came_before(upstream, tail, code):
    reply = await upstream.thread(frames([STARTED, START, CONTENT]) + tail).send("hello")
    assert (reply.text, reply.code, reply.outcome) == ("Hi", code, {})


async def test_a_traceback_does_not_reach_the_client(upstream):
    message = 'Broke.\nTraceback (most recent call last):\n  File "app.py"'
    reply = await upstream.thread([{"type": "RUN_ERROR", "message": message}]).send("hello")
    assert reply.error["message"] == "The upstream failed: Broke."


async def test_older_reasoning_results_and_usage(upstream):
    kinds = ["START", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "END"]
    thinking = [{"type": f"THINKING_{kind}", "delta": "hm"} for kind in kinds]
    answered = {"type": "TOOL_CALL_RESULT", "toolCallId": "c1", "content": {"id": 2**70}}
    thread = upstream.thread([STARTED, *thinking, *call()[:2], answered, FINISHED | {"usage": {"promptTokens": 3}}])
    reply = await thread.send("hello")
    assert [(one["role"], one.get("content")) for one in thread.messages[1:]] == [
        ("reasoning", "hm"),
        ("assistant", None),
        ("tool", f'{{"id":{2**70}}}'),
    ]
    assert reply.events[-1]["usage"] == [{"inputTokens": 3}]


async def test_the_draft_form_of_an_interrupt(upstream):
    draft = FINISHED | {"outcome": "interrupt", "interrupt": {"id": "i1", "reason": "upload", "payload": {"n": 1}}}
    thread = upstream.thread([STARTED, draft], run())
    assert (await thread.send("hello")).interrupts[0]["metadata"]["payload"] == {"n": 1}
    await thread.resume(answer("here"))
    assert upstream.requests[1]["resume"] == [{"interruptId": "i1", "status": "resolved", "payload": "here"}]


@pytest.mark.parametrize("raw_events", [False, True])
async def test_nulls_in_data_pass_but_raw_only_on_request(upstream, raw_events):
    passing = [{"type": "STATE_SNAPSHOT", "snapshot": {"x": None}}]
    stream = run(*passing, {"type": "RAW", "event": "secret"}, START, CONTENT | {"rawEvent": "secret"}, END)
    reply = await upstream.thread(stream, raw_events=raw_events).send("hello")
    assert reply.events[1:2] == passing
    assert repr(reply).count("secret") == (2 if raw_events else 0)


ADD = {"op": "add", "path": "/n", "value": 1}


@pytest.mark.parametrize(
    ("sent", "kept", "named"),
    [
        ([{"type": "FROM_THE_FUTURE"}], [], "event 'FROM_THE_FUTURE'"),
        ([{"type": "STATE_DELTA", "delta": [{"op": "merge"}]}], [], "operation 'merge'"),
        ([{"type": "STATE_DELTA", "delta": [{"op": "inc"}, ADD]}], [{"type": "STATE_DELTA", "delta": [ADD]}], "'inc'"),
        ([{"type": "STATE_DELTA", "delta": [ADD], "why": 1}], [{"type": "STATE_DELTA", "delta": [ADD]}], ".why'"),
        ([{"type": "REASONING_ENCRYPTED_VALUE", "subtype": "run"}], [], "subtype 'run'"),
        ([text(["x"], "n")[0] | {"role": "narrator"}, *text(["x"], "n")[1:]], [], "role 'narrator'"),
    ],
)
async def test_what_is_unknown_is_dropped_with_one_warning_and_the_run_goes_on(upstream, caplog, sent, kept, named):
    thread = upstream.thread(*[run(*sent, *text(["Hi"], name)) for name in "ab"])
    for _ in range(2):
        reply = await thread.send("hello")
        assert (reply.events[1:-4], reply.text, reply.outcome) == (kept, "Hi", {"type": "success"})
    assert [named in record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [True]


async def test_the_type_of_an_encrypted_value_goes_to_the_client_and_back(upstream):
    sealed = {"encryptedValue": "x", "encryptedValueType": "vendor.v1"}
    event = {"type": "REASONING_ENCRYPTED_VALUE", "subtype": "message", "entityId": "m", **sealed}
    thread = upstream.thread(run(*text(["Hi"]), event), run())
    assert event in (await thread.send("hello")).events
    await thread.send("again")
    assert sealed.items() <= upstream.requests[1]["messages"][1].items()


async def test_a_subagents_unknown_outcome_is_no_success(upstream):
    started = {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "billing"}
    ended = {"type": "SUBAGENT_FINISHED", "subagentRunId": "s", "outcome": {"type": "parked"}}
    reply = await upstream.thread(run(started, ended)).send("hello")
    assert reply.types == ["RUN_STARTED", "SUBAGENT_STARTED", "SUBAGENT_ERROR", "RUN_FINISHED"]


async def test_a_call_announced_again_on_resume_is_shown_once(upstream):
    thread = upstream.thread(pause(), run(*call(), result()))
    await thread.send("refund")
    assert (await thread.resume(APPROVE)).types == ["RUN_STARTED", "TOOL_CALL_RESULT", "RUN_FINISHED"]


async def test_a_call_that_only_a_snapshot_has_can_be_approved(upstream):
    said = user("refund")
    made = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    shown = snapshot(said, {"id": "a", "role": "assistant", "toolCalls": [made]})
    thread = upstream.thread([STARTED, shown, interrupted(approval())], run(result()))
    thread.messages = [said]
    assert (await thread.resume()).interrupts[0]["toolCallId"] == "c1"
    await thread.resume(APPROVE)
    assert (thread.calls, thread.results_of(made)) == ([made], ["refunded"])


def snapshot(*messages):
    return {"type": "MESSAGES_SNAPSHOT", "messages": messages}


def reply_of(content, message_id):
    return {"id": message_id, "role": "assistant", "content": content}


async def test_a_turn_that_only_a_snapshot_has_is_streamed_once(upstream):
    history = [user("hello"), reply_of("Before.", "a"), user("look")]
    turn = [call_message("c1") | {"content": "Looking. "}, result_message("c1", "found"), reply_of("Done.", "b")]
    thread = upstream.thread(run(snapshot(*history, turn[0]), snapshot(*history, *turn), snapshot(*history, *turn)))
    reply = await thread.resume(messages=history)
    assert (reply.text, reply.results, len(reply.of("TOOL_CALL_START"))) == ("Looking. Done.", ["found"], 1)
    assert thread.messages == history + turn


async def test_a_finished_call_that_only_a_snapshot_has_is_streamed(upstream):
    said = user("look")
    thread = upstream.thread(run(snapshot(said, call_message("c1"), result_message("c1", "found"))))
    assert (await thread.resume(messages=[said])).results == ["found"]


@pytest.mark.parametrize("streamed", [text(["Hi."], "other"), text(["Hi"], "x") + text(["."], "y"), text(["Hi."])[:2]])
async def test_text_that_was_streamed_is_not_repeated_for_a_snapshot(upstream, streamed):
    said = user("hello")
    thread = upstream.thread(run(*streamed, snapshot(said, reply_of("Hi.", "m"))))
    assert (await thread.resume(messages=[said])).text == "Hi."


async def test_a_thread_that_is_restored_by_a_snapshot_is_not_a_new_reply(upstream):
    thread = upstream.thread(run(snapshot(user("hello"), reply_of("Hi.", "m"))))
    assert ((await thread.resume()).text, len(thread.messages)) == ("", 2)


async def test_a_snapshot_may_rewrite_history(upstream):
    summary = [{"id": "s", "role": "assistant", "content": "In short."}]
    thread = upstream.thread(run({"type": "MESSAGES_SNAPSHOT", "messages": summary}))
    await thread.send("hello")
    assert thread.messages == summary


async def test_no_shuffle_of_events_gives_the_client_a_bad_stream(upstream):
    """`Thread` checks every stream that it gets."""
    chance = random.Random(4)
    pool = [
        *text(["a", "b"]), *text(["c"], "n"), *call(), *call("c2", parentMessageId="m"), result(), result("c2"),
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "n", "delta": "d"},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c1", "toolCallName": "refund", "delta": "{}"},
        {"type": "STEP_STARTED", "stepName": "s"}, {"type": "STEP_FINISHED", "stepName": "s"},
        {"type": "MESSAGES_SNAPSHOT", "messages": []}, STARTED, FINISHED,
    ]  # fmt: skip
    endings = [FINISHED, interrupted(approval()), interrupted(approval(), approval("c2"))]
    source, outcomes = upstream.remote(), set()
    for _ in range(150):
        thread = upstream.thread(source=source)
        for _ in range(3):
            events = [event for event in pool if chance.random() < 0.8]
            for _ in range(chance.randrange(3)):
                events.insert(chance.randrange(len(events)), chance.choice(pool))
            upstream.replies = [[*events, chance.choice(endings)]] * 4
            answers = [answer({"approved": chance.random() < 0.5}) for _ in thread.interrupts]
            reply = await (thread.resume(*answers) if answers else thread.send("go"))
            assert reply.code not in ("internal-error", "invalid-event"), reply
            outcomes.add(reply.code or reply.outcome["type"])
    assert outcomes >= {"success", "interrupt", "upstream-invalid-stream"}
