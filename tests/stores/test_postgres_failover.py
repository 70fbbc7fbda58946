"""A real primary, and its synchronous standby."""

import asyncio
import shutil
import subprocess

import pytest

from agui.stores import Entry, PostgresStore, StoreError
from agui_server import Server
from tests.durable.people import eventually
from tests.durable.shop import notes, shop
from tests.server.wire import SECRET, answer, ask, events_of, in_process
from tests.stores.outages import healed
from tests.support.postgres_server import AS_USER, PostgresServer, find


class Standby(PostgresServer):
    def __init__(self, primary):
        super().__init__()
        shutil.rmtree(self._data)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run(
            [find("pg_basebackup"), "-d", primary.url, "-D", self._data, *options], check=True, cwd="/", **AS_USER
        )


@pytest.fixture
async def pair():
    with PostgresServer() as primary, Standby(primary) as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        await eventually(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == ["sync"])
        yield primary, standby


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_a_promoted_standby_is_found_and_has_the_claim(pair, fault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    primary, standby = pair
    store = PostgresStore(f"postgresql://agui@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres", timeout=3)
    await healed(store)
    async with in_process(Server(shop, store=store, secret=SECRET)) as client:
        body = ask("pay A")
        resume = answer(body, events_of(await client.post("/agents/shop", json=body)))
        assert "paid for" in (await client.post("/agents/shop", json=resume)).text
        getattr(primary, fault)()
        assert (await client.get("/healthz")).status_code == 503
        standby.sql("SELECT pg_promote()")
        await healed(store)
        assert "paid for" in (await client.post("/agents/shop", json=resume)).text
    assert notes("ran") == ["A"]
    await store.close()


async def test_without_its_standby_no_tool_starts_and_no_sessions_pile_up(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    primary, standby = pair
    store = PostgresStore(f"{primary.url}?application_name=store", timeout=2)
    await healed(store)
    async with in_process(Server(shop, store=store, secret=SECRET)) as client:
        body = ask("pay A")
        resume = answer(body, events_of(await client.post("/agents/shop", json=body)))
        standby.kill()
        for _ in range(2):  # The second finds the claim, which only the primary has.
            assert "store-unavailable" in (await client.post("/agents/shop", json=resume)).text
        assert notes("ran") == []
        with pytest.raises(StoreError, match="in time"):
            await store.write({"claim": Entry(b"", 60)})
        waiting = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'store' AND state = 'active'"
        await eventually(lambda: not primary.sql(waiting))
        await asyncio.to_thread(standby.start)
        await healed(store)
        assert "paid for" in (await client.post("/agents/shop", json=resume)).text
    assert notes("ran") == ["A"]
    await store.close()
