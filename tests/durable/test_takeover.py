"""A replica that is cut off from the store, or dies, while another goes on."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from agui import Agent, Context
from agui.durable import hearing, runs, service
from agui.ledger import step
from agui.models import ScriptedModel, ToolCall
from agui.stores import Entry, MemoryStore, StoreError
from tests.durable.people import durable, eventually
from tests.server.wire import ask, events_of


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
