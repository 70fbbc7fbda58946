import asyncio
import secrets

import pytest

from agui.stores import MemoryStore, open_store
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
