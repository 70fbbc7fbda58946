"""An approved tool runs at most once, and its result is never lost or denied."""

import asyncio

import pytest

from agui.dialects import STANDARD, TANSTACK
from agui.interrupts.seal import Scope
from agui.ledger import step
from agui.ledger.ledger import Ledger
from agui.models import ModelError, ScriptedModel
from agui.stores import open_store
from tests.support.replica import (
    CANCEL,
    FlakyStore,
    Replica,
    desk,
    refund,
    stand_in,
    until,
)


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
async def test_twelve_identical_resumes_at_once(kind, tmp_path):
    gate = asyncio.Event()
    agent, ran = desk(gate=gate)
    stores = (
        [open_store(f"sqlite:///{tmp_path}/s.db") for _ in range(3)] if kind == "sqlite" else [open_store("memory://")]
    )
    replicas = [Replica(agent, store=stores[number % len(stores)]) for number in range(12)]
    paused = await replicas[0].say()
    racing = asyncio.gather(*(replica.post(paused.answer(True)) for replica in replicas))
    await until(lambda: ran)
    gate.set()
    assert [seen.results for seen in await racing] == [["refunded 20"]] * 12
    assert len(ran) == 1
    for store in stores:
        await store.close()


async def test_racing_different_answers_all_hear_of_one_outcome(tmp_path):
    agent, ran = desk()
    replica = Replica(agent, store=open_store(f"sqlite:///{tmp_path}/s.db"))
    for shift in range(4):
        ran.clear()
        paused = await replica.say()
        requests = [paused.answer(True), paused.answer(False), paused.answer(CANCEL), paused.next("thanks")]
        seen = await asyncio.gather(*map(replica.post, requests[shift:] + requests[:shift]))
        results = {item.results[0] for item in seen}
        if ran:
            assert (len(ran), results) == (1, {"refunded 20"})
        else:  # A new message has no seal, so it is told less than the answers that come after it.
            assert all(result.startswith(("Not run", "There is no record")) for result in results)
    await replica.store.close()


async def test_both_spellings_of_an_answer_are_one_answer():
    agent, ran = desk()
    replica = Replica(agent)
    paused = await replica.say()
    assert [(await replica.post(paused.answer(yes))).outcome for yes in (True, {"approved": True})] == ["success"] * 2
    assert len(ran) == 1


@pytest.mark.parametrize("dialect", [STANDARD, TANSTACK])
async def test_a_model_failure_after_the_tool_can_be_retried_with_the_edited_history(dialect):
    agent, ran = desk(model=ScriptedModel(refund(), ModelError("The model is down."), "Done."))
    replica = Replica(agent, dialect=dialect)
    request = (await replica.say()).answer({"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}})
    failed = await replica.post(request)
    if dialect is TANSTACK:
        assert (failed.events[1]["name"], failed.types[-2:]) == (
            "interrupts:committed",
            ["TOOL_CALL_RESULT", "RUN_ERROR"],
        )
    else:
        assert failed.types[-3:] == ["TOOL_CALL_RESULT", "RUN_FINISHED", "RUN_ERROR"]
    retried = await replica.post(failed.next(resume=request["resume"]))
    assert (retried.results, retried.text, ran) == (["refunded 5"], "Done.", [("A1", 5)])


@pytest.mark.parametrize("left", [[], [{"approved": True}], [{"approved": True, "pendingExecution": True}]])
async def test_a_lost_reply_followed_by_a_new_message_finds_the_result(left):
    gate = asyncio.Event()
    agent, ran = desk(gate=gate)
    replica = Replica(agent)
    paused = await replica.say()
    task, _ = replica.start(paused.answer(True))
    await until(lambda: ran)
    task.disconnect()
    later = asyncio.ensure_future(
        replica.post(paused.next(*(stand_in(paused.interrupts[0]["toolCallId"], item) for item in left), "thanks"))
    )
    await task.replied
    gate.set()
    assert ((await later).results, (await later).text, len(ran)) == (["refunded 20"], "Welcome.", 1)
    assert agent.model.requests[-1].messages[2]["content"] == "refunded 20"


@pytest.mark.parametrize("ticks", range(14))
async def test_whenever_the_client_leaves_a_claim_is_carried_out(ticks, tmp_path):
    class Slow(FlakyStore):
        async def write(self, entries, **options):
            written = await super().write(entries, **options)
            await asyncio.sleep(0)
            return written

    agent, ran = desk(refund("A1"), refund("B2"))
    replica = Replica(agent, store=Slow())
    request = (await replica.say()).answer(True, True)
    task, _ = replica.start(request)
    for _ in range(ticks):
        await asyncio.sleep(0)
    task.disconnect()
    await task.wait()
    assert len(ran) == (2 if task.run.calls.claim else 0)
    assert (await replica.post(request)).results == ["refunded 20"] * 2
    assert len(ran) == 2


async def test_a_cancelled_run_ends_at_once_while_its_claimed_tool_finishes():
    gate = asyncio.Event()
    agent, ran = desk(gate=gate)
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    started = replica.start(request)
    await until(lambda: ran)
    started[0].cancel()
    cancelled = await replica.finish(request, started)
    assert (cancelled.outcome, cancelled.results) == ("cancelled", [])
    gate.set()
    assert (await replica.post(cancelled.next("thanks"))).results == ["refunded 20"]


async def test_a_shutdown_delivers_the_result_before_its_error():
    gate = asyncio.Event()
    agent, ran = desk(gate=gate)
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    started = replica.start(request)
    await until(lambda: ran)
    asyncio.get_running_loop().call_later(0.05, gate.set)
    await replica.runner.shutdown(60)
    seen = await replica.finish(request, started)
    assert (seen.results, seen.outcome, seen.code) == (["refunded 20"], "cancelled", "shutting-down")


async def test_a_timeout_is_an_unknown_outcome_until_the_late_result_replaces_it():
    gate = asyncio.Event()
    agent, ran = desk(gate=gate, timeout=0.02)
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    started = replica.start(request)
    for seen in (await replica.finish(request, started), await replica.post(request)):
        assert seen.results[0].startswith("Outcome unknown")
    gate.set()
    await started[0].wait()
    assert ((await replica.post(request)).results, len(ran)) == (["refunded 20"], 1)


async def test_an_idempotent_tool_is_tried_again_after_an_unknown_outcome():
    gate = asyncio.Event()
    agent, ran = desk(gate=gate, timeout=0.02, idempotent=True)
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    await replica.post(request)
    await replica.post(request)
    gate.set()
    await until(lambda: not replica.runner.active)
    assert ((await replica.post(request)).results, len(ran)) == (["refunded 20"], 2)


async def test_a_live_holder_keeps_its_lease(monkeypatch):
    monkeypatch.setattr(step, "RENEW_SECONDS", 0.01)
    renewals, gate = [], asyncio.Event()
    agent, _ = desk(gate=gate)
    replica = Replica(agent, store=FlakyStore())
    replica.store.fail_write = lambda entries: renewals.extend(key for key in entries if len(entries) == 1)
    first = asyncio.ensure_future(replica.post((await replica.say()).answer(True)))
    await until(lambda: len(renewals) > 2)
    gate.set()
    await first
    assert all(key.startswith("lease:") for key in renewals)


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("failing", range(3), ids=["claim", "start", "result"])
async def test_one_failed_write_neither_loses_nor_repeats_the_work(failing, lands):
    agent, ran = desk()
    replica, writes = Replica(agent, store=FlakyStore()), iter(range(1000))
    replica.store.lands, replica.store.fail_write = lands, lambda entries: next(writes) == failing
    request = (await replica.say()).answer(True)
    first = await replica.post(request)
    assert first.faults == ["store-unavailable"] if failing == 0 else first.results == ["refunded 20"]
    assert ((await replica.post(request)).results, len(ran)) == (["refunded 20"], 1)


async def test_work_that_the_store_would_not_start_can_be_sent_again(monkeypatch):
    monkeypatch.setattr(step, "STORE_PATIENCE_SECONDS", 0.02)
    agent, ran = desk()
    replica = Replica(agent, store=FlakyStore())
    replica.store.fail_write = lambda entries: any(key.startswith("step:") for key in entries)
    request = (await replica.say()).answer(True)
    assert ((await replica.post(request)).faults, ran) == (["store-unavailable"], [])
    del replica.store.fail_write
    assert ((await replica.post(request)).results, len(ran)) == (["refunded 20"], 1)


async def test_erasing_a_result_keeps_its_claim():
    agent, ran = desk()
    replica = Replica(agent)
    request = (await replica.say()).answer(True)
    task, _ = replica.start(request)
    await task.wait()
    await Ledger(replica.store, Scope("desk", "alice", "thread")).erase(
        task.run.answers[0].seal.batch, [task.run.answers[0].key]
    )
    assert "erased" in (await replica.post(request)).results[0]
    assert len(ran) == 1
