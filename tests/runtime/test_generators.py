import asyncio

import pytest
from ag_ui import core as official

from agui.protocol import Interrupt, RunAgentInput, TextMessageContentEvent
from agui.runtime.generator import GeneratorSource
from tests.support.replica import (
    Replica,
    ask_for,
    entry,
    until,
)

CALL = {"type": "TOOL_CALL_CHUNK", "toolCallId": "c1", "toolCallName": "pay", "delta": '{"amount": 5}'}


def serve(*items):
    async def agent(input):
        for item in items:
            if isinstance(item, Exception):
                raise item
            yield item

    return Replica(GeneratorSource(agent))


def paying(seen, fail=False):
    async def payer(input: RunAgentInput, caller):
        if not input.resume:
            yield CALL
            yield Interrupt(id="mine", reason="tool_call", tool_call_id="c1")
            return
        seen.append((caller.id, input.parent_run_id, input.resume[0].to_wire()))
        await asyncio.sleep(0.01)
        if fail:
            raise RuntimeError("a secret")
        yield {"type": "TOOL_CALL_RESULT", "messageId": "m", "toolCallId": "c1", "content": "paid"}
        yield "All "
        yield "done."

    return Replica(GeneratorSource(payer))


async def test_text_and_events_of_both_libraries_make_one_whole_run():
    seen = await serve(
        official.RunStartedEvent(thread_id="theirs", run_id="theirs"),
        "One ",
        "two ",
        official.TextMessageStartEvent(message_id="m"),
        TextMessageContentEvent(message_id="m", delta="three"),
        {"type": "RUN_FINISHED", "threadId": "theirs", "runId": "theirs", "result": {"n": 3}},
    ).say()
    assert (seen.text, seen.finished["result"], seen.finished["threadId"]) == ("One two three", {"n": 3}, "thread")


@pytest.mark.parametrize(
    ("items", "code"),
    [
        ([RuntimeError("a secret")], "internal-error"),
        ([{"type": "TEXT_MESSAGE_END", "messageId": "never opened"}], "invalid-event"),
        ([{"type": "TOOL_CALL_START"}], "invalid-event"),
        ([42], "invalid-event"),
        ([{"type": "RUN_ERROR", "message": "No.", "code": "mine"}, "unheard"], "mine"),
        ([Interrupt(id="i", reason="x"), Interrupt(id="i", reason="x")], "invalid-event"),
    ],
)
async def test_a_failure_is_one_error_after_what_was_sent(items, code):
    seen = await serve("Hello", *items).say()
    assert (seen.text, seen.types[-2:], seen.code) == ("Hello", ["TEXT_MESSAGE_END", "RUN_ERROR"], code)
    assert "secret" not in seen.error["message"]


async def test_its_interrupt_is_sealed_and_its_resume_runs_once():
    seen = []
    replica = paying(seen)
    paused = await replica.say()
    assert (await replica.post(paused.next(resume=[entry("mine", True)]))).code == "unknown-interrupt"
    replies = await asyncio.gather(*(replica.post(paused.answer(True)) for _ in range(3)))
    assert [(reply.results, reply.text) for reply in replies] == [(["paid"], "All done.")] * 3
    assert seen == [("alice", paused.request["runId"], entry("mine", {"approved": True}))]
    assert (await replica.post(paused.answer(False))).results == ["paid"]


async def test_a_failed_resume_is_not_run_again():
    seen = []
    replica = paying(seen, fail=True)
    paused = await replica.say()
    for _ in range(2):
        failed = await replica.post(paused.answer(True))
        assert (failed.code, failed.results[0][:15]) == ("internal-error", "Outcome unknown")
    assert len(seen) == 1


async def test_a_resume_finishes_without_its_client():
    seen = []
    replica = paying(seen)
    paused = await replica.say()
    task, _ = replica.start(paused.answer(True))
    await until(lambda: seen)
    task.disconnect()
    await task.wait()
    assert ((await replica.post(paused.answer(True))).text, len(seen)) == ("All done.", 1)


async def test_an_answer_is_checked_against_its_schema():
    replica = serve(Interrupt(id="q", reason="input_required", response_schema={"type": "integer"}))
    paused = await replica.say()
    assert (await replica.post(paused.answer("three"))).faults == ["invalid-payload"]
    assert (await replica.post(paused.answer(3))).faults == [None]


async def test_a_call_from_the_clients_history_is_never_sealed():
    history = (await serve(CALL).say()).next()
    assert (await serve(Interrupt(id="i", reason="tool_call", tool_call_id="c1")).post(history)).code == "invalid-event"


async def test_a_generator_that_never_awaits_can_still_be_stopped():
    async def endless(input):
        while True:
            yield "x"

    replica, request = Replica(GeneratorSource(endless)), ask_for("go")
    started = replica.start(request)
    await until(lambda: started[1])
    started[0].cancel()
    assert (await replica.finish(request, started)).outcome == "cancelled"
