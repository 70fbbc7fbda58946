"""Real primaries, replicas, Sentinels and clusters."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, suppress

import pytest
import redis

from agui.stores import Entry, StoreError, open_store
from agui.stores.contract import check_store
from agui.stores.redis import RedisStore
from agui_server import Server
from tests.durable.people import eventually
from tests.durable.shop import notes, shop
from tests.server.wire import SECRET, answer, ask, events_of, in_process
from tests.stores.frozen import assert_holds_sample, write_sample
from tests.stores.outages import healed, operations
from tests.support.redis_server import RedisServer, Sentinel, free_port


@pytest.fixture
async def pair():
    with RedisServer() as primary, RedisServer("--replicaof", "127.0.0.1", str(primary.port)) as replica:
        await eventually(lambda: replica.command("INFO")["master_link_status"] == "up")
        await healed(RedisStore(primary.url, replicas=1))
        yield primary, replica


@asynccontextmanager
async def address_of(server):
    """Like a DNS name: new connections go to the current server, and open ones stay where they are."""
    current = [server]

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", current[0].port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    listener = await asyncio.start_server(forward, "127.0.0.1", 0)
    yield f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}", current
    listener.close()


@pytest.mark.parametrize("replicas", [0, 1])
async def test_the_first_write_after_a_failover_works(pair, replicas):
    primary, replica = pair
    async with address_of(primary) as (url, current):
        store = RedisStore(url, replicas=replicas)
        await write_sample(store)
        await asyncio.gather(*operations(store))
        primary.command("FAILOVER")
        await eventually(lambda: primary.command("INFO").get("master_link_status") == "up")
        current[0] = replica
        assert await store.write({"new": Entry(b"", 60)}, expect={"new": None})
        await asyncio.gather(*operations(store))
        await assert_holds_sample(store)
        await store.close()


async def test_sentinel_leads_to_the_new_primary(pair):
    primary, replica = pair
    with Sentinel(primary, "requirepass w@tch") as sentinel:
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
        with pytest.raises(StoreError, match="no primary named 'other'"):
            await open_store(f"redis+sentinel://{hosts}/other?sentinel_password=w%40tch").ping()
        store = open_store(f"redis+sentinel://{hosts}/main/2?sentinel_password=w%40tch")
        await write_sample(store)
        await eventually(lambda: replica.command("INFO").get("db2", {}).get("keys") == 5)
        await eventually(lambda: "+slave" in sentinel.log)
        primary.kill()
        await healed(store)
        await assert_holds_sample(store)


async def test_no_tool_starts_until_the_replica_has_its_claim(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    primary, replica = pair
    store = RedisStore(f"{primary.url}?replicas=1", timeout=2)
    async with in_process(Server(shop, store=store, secret=SECRET)) as client:
        body = ask("pay A")
        resume = answer(body, events_of(await client.post("/agents/shop", json=body)))
        replica.freeze()
        for _ in range(2):
            assert "store-unavailable" in (await client.post("/agents/shop", json=resume)).text
        assert ((await client.get("/healthz")).status_code, notes("ran")) == (503, [])
        replica.thaw()
        await healed(store)
        assert "paid for" in (await client.post("/agents/shop", json=resume)).text
    primary.kill()
    replica.command("REPLICAOF", "NO", "ONE")
    async with in_process(Server(shop, store=replica.url, secret=SECRET)) as client:
        assert "paid for" in (await client.post("/agents/shop", json=resume)).text
    assert notes("ran") == ["A"]


async def test_hosts_that_are_no_cluster_are_refused(pair):
    with pytest.raises(StoreError, match="not a cluster"):
        await open_store("redis://" + ",".join(f"127.0.0.1:{server.port}" for server in pair)).ping()


async def test_a_cluster_works_through_any_node_and_a_failover():
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        options = ("--cluster-enabled", "yes", "--cluster-node-timeout", "5000", "--cluster-port")
        nodes = seed, owner, spare = [stack.enter_context(RedisServer(*options, str(bus))) for bus in buses]
        seed.command("CLUSTER", "ADDSLOTS", 0)
        owner.command("CLUSTER", "ADDSLOTSRANGE", 1, 16383)
        for node in (seed, spare):
            node.command("CLUSTER", "MEET", "127.0.0.1", owner.port, buses[1])
        await eventually(lambda: all(b"cluster_state:ok" in node.command("CLUSTER", "INFO") for node in nodes))
        spare.command("CLUSTER", "REPLICATE", owner.command("CLUSTER", "MYID"))
        await check_store("tails_see_every_entry_once", lambda: open_store(f"{seed.url}?prefix=other:"))

        store = open_store(f"{seed.url}?replicas=1")
        await healed(store)
        await write_sample(store)
        await asyncio.gather(*operations(store))
        await assert_holds_sample(open_store(f"{owner.url}?prefix={{agui}}:"))
        # A primary gives no vote to a node that it does not yet know as a replica.
        await eventually(lambda: all(b"slave" in node.command("CLUSTER", "NODES") for node in nodes))

        async def has_failed_over():
            # Redis gives a failover up after five seconds, and does not try again.
            if spare.command("INFO")["role"] == "slave":
                with suppress(redis.ResponseError):
                    spare.command("CLUSTER", "FAILOVER")
                await asyncio.sleep(1)
            return owner.command("INFO")["role"] == "slave"

        await eventually(has_failed_over)
        await healed(store)
        await assert_holds_sample(store)
