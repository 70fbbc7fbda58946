import asyncio
import secrets

import pytest

from agui.ledger.records import Change
from agui.stores import Entry, MemoryStore, open_store
from agui.stores.contract import CHECKS, check_store
from tests.support.postgres_server import PgBouncer, PostgresServer
from tests.support.redis_server import RedisServer

LONG = 600


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=["memory", "sqlite", "redis", "postgres", "pgbouncer"])
def url(request, tmp_path):
    if request.param in ("memory", "sqlite"):
        return {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/store.db"}[request.param]
    apart = "schema" if request.param in ("postgres", "pgbouncer") else "prefix"
    return f"{request.getfixturevalue(request.param).url}?{apart}=t{secrets.token_hex(4)}"


@pytest.mark.parametrize("check", CHECKS)
async def test_contract(check, url):
    await check_store(check, lambda: open_store(url))


async def test_a_store_that_checks_and_then_writes_fails_the_contract():
    class Racy(MemoryStore):
        async def write(self, entries, *, expect=None):
            if expect and await self.get(list(expect)) != list(expect.values()):
                return False
            await asyncio.sleep(0)
            return await super().write(entries)

    with pytest.raises(AssertionError):
        await check_store("one_of_many_racing_claims_wins", Racy)


@pytest.mark.filterwarnings("error")
def test_a_store_outlives_its_event_loop(url):
    store = open_store(url)
    for position in (1, 2, 3):
        asyncio.run(store.append("log", position, b"x", LONG))
        assert asyncio.run(store.read("log", position, wait=0.01)) == []
    assert len(asyncio.run(store.read("log", 0))) == 3


async def test_a_change_lists_and_unlists_with_its_write(url):
    store, odd = open_store(url), "b\0é\ud800"
    try:
        listed = {("one", "a"): LONG, ("one", odd): LONG, ("two", "a"): LONG, ("two", "brief"): 0.05}
        assert await Change({"key": Entry(b"1", LONG)}, {"key": None}, listed).commit(store)
        await asyncio.sleep(0.1)
        assert (await store.members("one"), await store.members("two")) == (["a", odd], ["a"])

        moved = {("one", "a"): None, ("one", "never there"): None, ("two", "c"): LONG}
        assert not await Change({"key": None}, {"key": b"0"}, moved).commit(store)
        assert (await store.get(["key"]), await store.members("one")) == ([b"1"], ["a", odd])

        assert await Change({"key": None}, {"key": b"1"}, moved).commit(store)
        assert (await store.get(["key"]), await store.members("one")) == ([None], [odd])
        assert await store.members("two") == ["a", "c"]

        many = [f"{number:04d}" for number in range(1500)]
        for ttl, left in ((LONG, many), (None, [])):
            assert await Change({"key": None}, {}, {("many", member): ttl for member in many}).commit(store)
            assert await store.members("many", limit=2000) == left
    finally:
        await store.close()


async def test_a_subclass_of_our_store_sees_every_write_and_may_have_helpers(url):
    seen, store = [], open_store(url)

    class Noting(type(store)):
        async def write(self, entries, *, expect=None):
            self._commit(entries)
            return await super().write(entries, expect=expect)

        def _commit(self, entries):
            self._write(entries)

        def _write(self, entries):
            seen.extend(entries)

    store.__class__ = Noting
    assert await Change({"key": Entry(b"1", LONG)}, {}, {("one", "a"): LONG}).commit(store)
    assert (seen, await store.members("one")) == (["key"], ["a"])
    await store.close()
