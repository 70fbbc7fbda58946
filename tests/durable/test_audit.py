"""The decisions as an audit trail."""

import asyncio
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from agui import Agent, Approval, Context
from agui.durable import outbox
from agui.models import ScriptedModel, ToolCall
from agui.stores import SQLiteStore, StoreError, memory
from tests.durable.people import Switched, durable, eventually
from tests.durable.shop import notes

AUDITED = {"auditors": "bob", "audit_retention": 86400 * 365}


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(outbox, "POLL_SECONDS", 0.02)


async def entries(person, /, **query):
    return (await person.get("/decisions", **query))["decisions"]


async def outcomes(person, **query):
    return [answer["outcome"] for entry in await entries(person, **query) for answer in entry["answers"]]


def until_equal(read, wanted):
    async def is_equal():
        return await read() == wanted

    return eventually(is_equal)


def forget_claims(store):
    for key in [key for key in store._values.items if key.startswith(("claim:", "step:", "call:"))]:
        store._values.remove(key)


@pytest.mark.parametrize("setting", [{"auditors": "bob"}, {"auditor": lambda caller: caller.id == "bob"}])
async def test_an_auditor_sees_every_decision_and_can_answer_nothing(setting):
    async with durable(**setting) as world:
        await (await world.ann.tab().say("pay A")).answer()
        await (await world.manager.tab().say("pay B")).answer(False)
        await world.ann.tab().say("refund C")
        assert [entry["requester"] for entry in await entries(world.bob)] == ["manager", "ann"]
        assert [entry["requester"] for entry in await entries(world.ann)] == ["ann"]
        assert await entries(world.ann, person="manager") == await world.bob.inbox() == []


@pytest.mark.parametrize("removal", ["delete", "rollback"])
@pytest.mark.parametrize("retention", [None, 3600])
async def test_only_a_retention_keeps_a_denial_whole(removal, retention):
    async with durable(auditors="bob", audit_retention=retention) as world:
        tab = await (await world.ann.tab().say("hello")).say("refund 900")
        await world.manager.decide(*await world.manager.inbox(), {"approved": False, "reason": "fraud"})
        await world.ann.settled(tab.thread)
        if removal == "delete":
            await world.ann.call("DELETE", tab.path)
        else:
            await world.ann.call("POST", f"{tab.path}/rollback", {"checkpointId": (await tab.checkpoints())[0]["id"]})
        (entry,) = await entries(world.bob)
        (answer,) = entry["answers"]
        assert (entry["erased"], answer["outcome"], answer["approved"]) == (not retention, "not-run", False)
        assert ("900" in answer.get("arguments", ""), "fraud" in str(answer)) == (bool(retention),) * 2


async def test_a_retention_outlasts_threads_and_claims(monkeypatch):
    async with durable(**AUDITED) as world:
        await (await world.ann.tab().say("pay A")).answer()
        await eventually(lambda: '"outcomes"' in world.store.everything())
        before = await entries(world.bob)
        for days, expected in ((364, before), (366, [])):
            monkeypatch.setattr(memory, "time", SimpleNamespace(time=lambda days=days: time.time() + days * 86400))
            assert await entries(world.bob) == await entries(world.ann) == expected


async def test_each_call_has_its_outcome_after_the_ledger_has_forgotten_it():
    names = ("works", "breaks", "denied", "late")
    agent = Agent("shop", model=ScriptedModel([ToolCall(name, {}) for name in names], "Done."))
    finish = asyncio.Event()

    async def late() -> str:
        await finish.wait()
        return "late"

    agent.tool(lambda: "done", name="works", approval=True)
    agent.tool(lambda: 1 / 0, name="breaks", approval=True)
    agent.tool(lambda: "done", name="denied", approval=True)
    agent.tool(late, approval=Approval(), timeout=0.05)
    async with durable(agent) as world:
        await world.ann.tab().say("go")
        items = await world.ann.inbox()
        resume = [{"interruptId": item["id"], "status": "resolved", "payload": n != 2} for n, item in enumerate(items)]
        await world.ann.call("POST", f"/interrupts/{items[0]['id']}", {"resume": resume})
        await until_equal(lambda: outcomes(world.ann), ["ran", "failed", "not-run", "unknown"])
        finish.set()
        await eventually(lambda: '["ran","failed","not-run","ran"]' in world.store.everything())
        forget_claims(world.store)
        assert await outcomes(world.ann) == ["ran", "failed", "not-run", "ran"]


async def test_a_call_is_running_until_it_has_run():
    async with durable(**AUDITED) as world:
        await world.ann.tab().say("refund A")
        Path("hold-A").touch()
        await world.manager.decide(*await world.manager.inbox())
        await eventually(lambda: notes("ran"))
        assert await outcomes(world.bob) == ["running"]
        Path("hold-A").unlink()
        await until_equal(lambda: outcomes(world.bob), ["ran"])


@pytest.mark.parametrize(("answer", "outcome"), [(7, "ran"), (None, "failed")])
async def test_an_approved_call_is_followed_through_its_question(answer, outcome):
    agent = Agent("shop", model=ScriptedModel(ToolCall("book", {}), "Done."))

    @agent.tool(approval=True)
    async def book(ctx: Context) -> int:
        return await ctx.ask(int, "Which seat?")

    async with durable(agent, **AUDITED) as world:
        tab = await (await world.ann.tab().say("go")).answer()
        assert await outcomes(world.bob) == ["running"]
        await tab.answer(answer)
        await eventually(lambda: world.store.everything().count(f'"outcomes":["{outcome}"]') == 2)
        forget_claims(world.store)
        assert await outcomes(world.bob) == [outcome] * 2


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
async def test_pauses_that_nobody_answers_are_entries(kind):
    async with durable(store=Switched() if kind == "memory" else SQLiteStore("s.db"), **AUDITED) as world:
        await (await world.ann.tab("moved-on").say("refund A")).say("never mind")
        tab = await world.ann.tab("deleted").say("refund B")
        await world.ann.call("DELETE", tab.path)
        tab = await (await world.ann.tab("rolled-back").say("hello")).say("refund C")
        await world.ann.call("POST", f"{tab.path}/rollback", {"checkpointId": (await tab.checkpoints())[0]["id"]})
        tab = await world.ann.tab("expired").say("hurry D")
        await until_equal(lambda: outcomes(world.bob), ["not-run"] * 4)
        assert (await tab.copy().answer()).code == "expired"
        await tab.say("too late")
        found = (await entries(world.bob))[::-1]
    assert [entry.get("cause", entry["via"]) for entry in found] == [entry["threadId"] for entry in found]
    assert [entry["answers"][0]["arguments"] for entry in found] == [f'{{"order":"{order}"}}' for order in "ABCD"]
    assert ({entry["decidedBy"] for entry in found}, notes("ran")) == ({None}, [])


async def test_with_no_audit_setting_only_answers_are_entries(world):
    tab = await (await world.ann.tab().say("refund secret")).say("never mind")
    await world.ann.call("DELETE", tab.path)
    assert await entries(world.ann) == []


async def test_without_a_retention_a_deletion_leaves_no_arguments_anywhere():
    async with durable(auditors="bob") as world:
        tab = await (await (await world.ann.tab().say("refund secret1")).say("no")).say("refund secret2")
        await world.ann.on_record(tab.body)
        await world.ann.call("DELETE", tab.path)
        assert [entry["erased"] for entry in await entries(world.bob)] == [True, True]
        assert "secret" not in world.store.everything()


async def test_an_expiry_is_withdrawn_if_a_call_with_a_longer_deadline_then_runs():
    async with durable(**AUDITED) as world:
        tab = await world.ann.tab().say("hurry A, pay B")
        await until_equal(lambda: outcomes(world.bob), ["not-run"] * 2)
        first, second = (item["id"] for item in tab.interrupts)
        resume = [
            {"interruptId": first, "status": "cancelled"},
            {"interruptId": second, "status": "resolved", "payload": True},
        ]
        await tab._run(tab.messages, resume=resume)
        assert (await outcomes(world.bob), notes("ran")) == (["not-run", "ran"], ["B"])


async def test_filters_and_pages():
    async with durable(**AUDITED) as world:
        await (await world.ann.tab("1").say("pay A")).answer()
        await world.ann.tab("2").say("refund B")
        await asyncio.sleep(0.002)  # Times are shown to the millisecond.
        await world.manager.decide(*await world.manager.inbox())
        await asyncio.sleep(0.002)
        await (await world.manager.tab("3").say("pay C")).answer()
        middle = (await entries(world.bob))[1]["decidedAt"]

        async def threads(**query):
            return "".join(entry["threadId"] for entry in await entries(world.bob, **query))

        assert (await threads(since=middle), await threads(until=middle)) == ("32", "1")
        assert await threads(since=middle.replace("Z", " 00:00"), toolName="pay") == "3"
        assert (await threads(person="manager"), await threads(threadId="2")) == ("32", "2")
        assert (await threads(since="0001-01-01", until="9999-12-31"), await threads(until="1960-01-01")) == ("321", "")
        page = await world.bob.get("/decisions", limit=1, toolName="pay", until="2199-01-01")
        assert await threads(cursor=page["nextCursor"], toolName="pay", until="2199-01-01") == "1"
        assert (await world.bob.call("GET", "/decisions", since="Monday")).json()["error"]["field"] == "since"


async def test_on_decision_gets_each_entry_and_is_tried_again():
    told = []

    async def on_decision(entry):
        told.append(entry["via"])
        if len(told) == 1:
            raise RuntimeError("the ledger is down")

    async with durable(on_decision=on_decision) as world:
        await (await world.ann.tab().say("pay A")).answer()
        await eventually(lambda: len(told) == 2)
        await world.ann.tab().say("hurry B")
        await eventually(lambda: len(told) == 3)
    assert told == ["run", "run", "expired"]


async def test_callbacks_that_hang_delay_nobody():
    stuck, waiting = threading.Event(), []

    def hang(item):
        waiting.append(item)
        stuck.wait(60)

    async with durable(on_decision=hang, on_pause=hang) as world:
        for order in range(20):
            assert str(order) in (await (await world.ann.tab().say(f"pay {order}")).answer()).text
        await eventually(lambda: len(waiting) == 40)
        stuck.set()


def with_policy(approval):
    agent = Agent(
        "shop",
        model=ScriptedModel(
            lambda request: "ok" if request.messages[-1]["role"] == "tool" else ToolCall("pay", {"amount": 9})
        ),
    )

    @agent.tool(approval=approval)
    def pay(amount: int) -> int:
        return amount

    return agent


@pytest.mark.parametrize("ending", ["approved", "deleted"])
async def test_every_vote_is_on_record_and_its_voter_sees_the_entry(ending):
    agent = with_policy(Approval(approver=lambda caller: caller.id != "ann", count=2))
    async with durable(agent, audit_retention=3600) as world:
        tab = await world.ann.tab().say("go")
        await world.bob.decide(*await world.bob.inbox(), {"approved": True, "reason": "looks fine"})
        await world.manager.decide(*await world.manager.inbox(), {"approved": True, "editedArgs": {"amount": 5}})
        if ending == "approved":
            await world.bob.decide(*await world.bob.inbox())
            await world.ann.settled(tab.thread)
        await world.ann.call("DELETE", tab.path)
        (entry,) = await entries(world.manager)
    (answer,) = entry["answers"]
    votes = [(vote["by"], vote["void"], vote["edited"]) for vote in answer["votes"]]
    assert votes[:2] == [("bob", True, False), ("manager", False, True)]
    assert (answer["arguments"].replace(" ", ""), answer["editedBy"]) == ('{"amount":9}', "manager")
    assert [answer["votes"][0]["payload"]["reason"], answer["votes"][1]["payload"]["editedArgs"]] == [
        "looks fine",
        {"amount": 5},
    ]
    expected = (["manager", "bob"], "ran") if ending == "approved" else (["manager"], "not-run")
    assert (answer["approvedBy"], answer["outcome"]) == expected


async def test_each_use_of_a_grant_is_an_entry_or_does_not_happen():
    class Choosy(Switched):
        takes_entries = True

        async def write(self, entries, *, expect=None):
            if not self.takes_entries and any(key.startswith("decision:") for key in entries):
                raise StoreError("full")
            return await super().write(entries, expect=expect)

    async with durable(with_policy(Approval(remember="thread")), store=Choosy()) as world:
        tab = await (await world.ann.tab().say("go")).answer({"approved": True, "remember": True})
        assert (await tab.say("again")).interrupts == []
        use, _ = await entries(world.ann)
        assert (use["via"], use["decidedBy"], use["answers"][0]["outcome"]) == ("grant", "ann", "ran")
        world.store.takes_entries = False
        assert len((await tab.say("again")).interrupts) == 1
        await world.ann.call("DELETE", tab.path)
        assert [entry["erased"] for entry in await entries(world.ann)] == [True, True]
