"""A replica that is cut off from the store, or dies, while another goes on."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from agui import Agent, Approval, Caller, Context
from agui.durable import hearing, runs, service
from agui.ledger import step
from agui.models import ScriptedModel, ToolCall
from agui.stores import Entry, MemoryStore, StoreError
from agui_server.durable import takeover
from tests.durable.people import durable, eventually
from tests.durable.replicas import call, replicas
from tests.server.wire import answer, ask, events_of
from tests.support.serving import wait_until


class Line(MemoryStore):
    """One replica's way to a shared store, which can be cut."""

    def __init__(self, store):
        vars(self).update(vars(store), cut=False, cut_at=None)

    async def get(self, keys):
        if self.cut:
            raise StoreError("cut")
        return await super().get(keys)

    async def write(self, entries, *, expect=None):
        self.cut = self.cut or any(name.startswith(self.cut_at or ()) for name in entries)
        if self.cut:
            raise StoreError("cut")
        return await super().write(entries, expect=expect)


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(takeover, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(step, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr(step, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(service, "_RENEW_SECONDS", 0.1)
    for module in (runs, service):
        monkeypatch.setattr(module, "LEASE", Entry(b"1", 2.0))


class Desk:
    def __init__(self, approval=True):
        self.ran, self.go = [], asyncio.Event()
        self.agent = Agent("shop", model=ScriptedModel(self.reply))

        @self.agent.tool(approval=approval)
        async def pay(ctx: Context, order: str) -> str:
            self.ran.append((order, ctx.deps, ctx.approval.by))
            return f"paid {order}"

        @self.agent.tool
        async def work() -> str:
            self.ran.append("work")
            await self.go.wait()
            return "again"

    def reply(self, request):
        text = request.messages[-1]["content"]
        return {"pay": [ToolCall("pay", {"order": "A"})], "again": [ToolCall("work", {})]}.get(text, f"Saw: {text}")


@asynccontextmanager
async def two(agent, **options):
    shared = MemoryStore()
    async with durable(agent, store=Line(shared), **options) as one, durable(agent, store=Line(shared), **options) as b:
        try:
            yield one, b
        finally:
            one.store.cut, one.store.cut_at = False, None


async def last_words(person, thread):
    restored = await person.get(f"/threads/{thread}")
    return restored["messages"][-1].get("content") if "activeRun" not in restored else None


async def accepted_and_cut_off(one, approvers=("manager",)):
    """The answer is claimed, and the line is cut before its call can start."""
    body = ask("pay")
    await one.ann.call("POST", "", body)
    one.store.cut_at = "lease:"
    for name in approvers:
        (item,) = await getattr(one, name).inbox()
        reply = await getattr(one, name).decide(item)
        assert reply.status_code == 202, reply.text
    return body["threadId"], reply.json().get("runId")


MANAGER = Approval(approver=lambda caller: caller.id == "manager")


async def test_a_call_that_had_not_started_is_run_by_another_replica(short_leases):
    desk = Desk(MANAGER)
    async with two(desk.agent, load_caller=lambda name: Caller(name, deps="db")) as (one, other):
        thread, _ = await accepted_and_cut_off(one)
        await eventually(lambda: last_words(other.ann, thread))
        assert await last_words(other.ann, thread) == "Saw: paid A"
        assert await other.manager.inbox() == []
        await eventually(lambda: is_forgotten(other.store))
    assert desk.ran == [("A", "db", "manager")]


async def test_the_last_of_several_votes_is_taken_up_too(short_leases):
    desk = Desk(Approval(approver=lambda caller: caller.id != "ann", count=2))
    async with two(desk.agent) as (one, other):
        thread, _ = await accepted_and_cut_off(one, ("bob", "manager"))
        assert await eventually(lambda: last_words(other.ann, thread)) == "Saw: paid A"
    assert desk.ran == [("A", None, "manager")]


async def is_forgotten(store):
    return not await store.members("accepted")


@pytest.mark.parametrize("why", ["cancelled", "requester gone", "loader fails"])
async def test_a_call_that_cannot_go_on_is_reported_as_not_run(short_leases, monkeypatch, why):
    monkeypatch.setattr("agui.durable.accepted._TURN", Entry(b"1", 0.3))
    desk, people = Desk(MANAGER), {"ann": Caller("ann")}
    async with two(desk.agent, load_caller=people.get if why == "requester gone" else people.__getitem__) as pair:
        one, other = pair
        thread, run = await accepted_and_cut_off(one)
        if why == "cancelled":
            await other.ann.call("POST", "/cancel", {"runId": run})
        else:
            people.clear()
        assert (await eventually(lambda: last_words(other.ann, thread))).startswith("Not run")
        one.store.cut, one.store.cut_at = False, None
    assert desk.ran == []


def test_the_outcome_of_a_call_whose_process_was_killed_reaches_the_chat(tmp_path):
    with replicas("redis", tmp_path) as pair:
        body = ask("refund A")
        call(pair.one, "POST", "shop", body)
        (item,) = call(pair.one, "GET", "shop/interrupts", who="manager").json()["interrupts"]
        pair.touch("hold-A")
        yes = {"status": "resolved", "payload": True}
        assert call(pair.one, "POST", f"shop/interrupts/{item['id']}", yes, "manager").status_code == 202
        wait_until(lambda: pair.notes("ran"))
        pair.one.kill()
        wait_until(
            lambda: "Result: Outcome unknown" in call(pair.other, "GET", f"shop/threads/{body['threadId']}").text
        )
        assert pair.notes("ran") == ["A"]


@pytest.mark.parametrize("lease", ["cancelling", "ended"])
async def test_a_cancel_stops_a_run_whose_replica_is_cut_off_before_its_next_tool(short_leases, lease):
    desk = Desk()
    async with two(desk.agent) as (one, other):
        body = ask("again")
        running = asyncio.create_task(one.ann.call("POST", "", body))
        await eventually(lambda: desk.ran)
        one.store.cut = True

        async def cancelled():
            return (await other.ann.call("POST", "/cancel", body)).json()["status"] == lease

        async def lapsed():
            return "activeRun" not in await other.ann.get(f"/threads/{body['threadId']}")

        await eventually(lapsed if lease == "ended" else cancelled)
        assert lease == "cancelling" or await cancelled()
        await asyncio.sleep(hearing.TRUSTED_SECONDS)
        desk.go.set()
        await eventually(lambda: len(desk.agent.model.requests) == 2)
        await asyncio.sleep(0.2)
        one.store.cut = False
        assert events_of(await running)[-1]["outcome"] == {"type": "cancelled"}
    assert desk.ran == ["work"]


async def test_a_run_that_stays_cut_off_ends_instead_of_starting_a_tool(monkeypatch):
    monkeypatch.setattr(hearing, "PATIENCE_SECONDS", 0.2)
    desk = Desk()
    async with two(desk.agent) as (one, _):
        running = asyncio.create_task(one.ann.call("POST", "", ask("again")))
        await eventually(lambda: desk.ran)
        one.store.cut = True
        await asyncio.sleep(hearing.TRUSTED_SECONDS + 0.05)
        desk.go.set()
        assert events_of(await running)[-1]["code"] == "store-unavailable"
    assert desk.ran == ["work"]


@pytest.mark.parametrize("moves_on", [False, True])
async def test_a_stored_thread_gets_the_result_of_a_tool_that_outlasts_a_cancel(moves_on):
    desk = Desk()
    desk.agent = Agent("shop", model=ScriptedModel(desk.reply))

    @desk.agent.tool(approval=True)
    async def pay(order: str) -> str:
        desk.ran.append(order)
        await desk.go.wait()
        return "paid"

    async def contents():
        return [message.get("content") for message in (await world.ann.get(f"/threads/{body['threadId']}"))["messages"]]

    async def outcome():
        return (await world.ann.get("/decisions"))["decisions"][0]["answers"][0]["outcome"] == "ran"

    async def has_result():
        return await contents() == ["pay", None, "paid"]

    async with durable(desk.agent) as world:
        body = ask("pay")
        resume = answer(body, events_of(await world.ann.call("POST", "", body)))
        running = asyncio.create_task(world.ann.call("POST", "", resume))
        await eventually(lambda: desk.ran)
        await world.ann.call("POST", "/cancel", resume)
        await running
        if moves_on:
            await world.ann.call("POST", "", ask("start again", threadId=body["threadId"]))
        desk.go.set()
        await eventually(outcome if moves_on else has_result)
        if moves_on:
            assert await contents() == ["start again", "Saw: start again"]
