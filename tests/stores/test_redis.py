import asyncio
import subprocess

import pytest

from agui.stores import RedisStore, StoreError
from tests.durable.people import eventually
from tests.stores.frozen import SAMPLES, assert_holds_sample, write_sample
from tests.stores.outages import assert_all_fail, operations
from tests.support.postgres_server import find
from tests.support.redis_server import RedisServer, free_port


@pytest.fixture
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
async def store(redis):
    store = RedisStore(redis.url)
    yield store
    await store.close()


async def test_reads_and_writes_format_1(redis, store):
    for line in (SAMPLES / "redis-1.txt").read_text().splitlines()[1:]:
        redis.command(*line.split())
    await assert_holds_sample(store)
    frozen = set(redis.command("KEYS", "*"))
    redis.command("FLUSHDB")
    fresh = RedisStore(redis.url)
    await write_sample(fresh)
    assert set(redis.command("KEYS", "*")) == frozen
    assert [key for key in frozen if redis.command("PTTL", key) < 0] == [b"agui:format"]


async def test_a_newer_format_is_refused(redis, store):
    redis.command("SET", "agui:format", "2")
    with pytest.raises(StoreError, match="upgrade"):
        await store.get(["claim"])


async def test_the_first_calls_after_a_restart_work_and_nothing_is_lost(redis, store):
    await write_sample(store)
    await asyncio.gather(*operations(store))
    await asyncio.to_thread(redis.restart)
    await asyncio.gather(*operations(store))
    await assert_holds_sample(store)


async def test_every_operation_fails_while_redis_is_down(redis, store):
    await write_sample(store)
    tail = asyncio.create_task(store.read("run", 7, wait=600))
    await asyncio.sleep(0.05)
    redis.kill()
    await assert_all_fail(store)
    with pytest.raises(StoreError):
        await tail
    redis.start()
    await assert_holds_sample(store)


async def test_a_silent_redis_times_out_and_its_late_replies_reach_nobody(redis):
    store = RedisStore(redis.url, timeout=1.5)
    await write_sample(store)
    redis.freeze()
    await assert_all_fail(store)
    redis.thaw()
    await assert_holds_sample(store)


async def test_ping_fails_when_redis_is_full(redis, store):
    await store.ping()
    redis.command("CONFIG", "SET", "maxmemory", "1")
    for operation in (store.ping(), store.append("log", 1, b"", 60)):
        with pytest.raises(StoreError, match="memory"):
            await operation


async def test_a_wrong_password_is_not_repeated(redis):
    redis.command("CONFIG", "SET", "requirepass", "right")
    await RedisStore(redis.url.replace("//", "//:right@")).ping()
    with pytest.raises(StoreError, match="password") as error:
        await RedisStore(redis.url.replace("//", "//:hunter2@")).ping()
    assert "hunter2" not in str(error.value)


async def test_warns_once_of_settings_that_can_lose_a_claim(redis, store, caplog):
    await store.ping()
    assert caplog.messages == []
    redis.command("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru", "appendonly", "no")
    await asyncio.gather(*operations(RedisStore(redis.url)))
    eviction, persistence = caplog.messages
    assert "noeviction" in eviction
    assert "appendonly" in persistence


@pytest.mark.parametrize("option", ["protocol=3", "decode_responses=True", "socket_timeout=0.01&retry_on_timeout=1"])
async def test_options_meant_for_another_client_change_nothing(redis, option):
    store = RedisStore(f"{redis.url}?{option}")
    await write_sample(store)
    await asyncio.gather(*operations(store))
    await assert_holds_sample(store)


@pytest.mark.parametrize("option", ["colour", "socket_connect_timeout"])
async def test_a_bad_option_is_named(redis, option):
    with pytest.raises(StoreError, match=option):
        await RedisStore(f"{redis.url}?{option}=red").ping()


async def test_tls_checks_the_certificate(tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    names = ["-subj", "/CN=redis", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = [find("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    await asyncio.to_thread(subprocess.run, [*make, *names], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate]
    with RedisServer("--tls-port", str(port), *files):
        url = f"rediss://127.0.0.1:{port}?ssl_certfile={certificate}&ssl_keyfile={key}"
        await asyncio.gather(*operations(RedisStore(f"{url}&ssl_ca_certs={certificate}", timeout=60)))
        with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            await RedisStore(url).ping()


async def test_a_unix_socket(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "r"
    with RedisServer("--unixsocket", path):
        await RedisStore(f"unix://{path}?db=1").ping()


@pytest.mark.parametrize("command", ["time", "mget", "xadd", "xread", "zadd", "zrangebylex", "del", "unlink"])
async def test_ping_fails_where_an_access_list_lacks_a_command(redis, command):
    redis.command("ACL", "SETUSER", "app", "on", ">pw", "~agui:*", "+@all", "-@dangerous", "-cluster")
    store = RedisStore(redis.url.replace("//", "//app:pw@"))
    await store.ping()
    redis.command("ACL", "SETUSER", "app", f"-{command}")
    with pytest.raises(StoreError):
        await store.ping()


async def test_readers_that_wake_together_keep_their_connections(redis, monkeypatch):
    monkeypatch.setattr("agui.stores._redis_primary._TRIM_AFTER_SECONDS", 600)
    store, opened = RedisStore(redis.url, timeout=60), []
    for position in (1, 2):
        readers = [asyncio.create_task(store.read("run", position - 1, wait=600)) for _ in range(50)]
        await eventually(lambda: redis.command("INFO")["blocked_clients"] == 50)
        await store.append("run", position, b"x", 60)
        await asyncio.gather(*readers)
        opened.append(redis.command("INFO")["connected_clients"])
    assert min(opened) > 50 and max(opened) < 60
    await store.close()


async def test_readers_that_have_left_keep_no_connections(redis):
    store = RedisStore(redis.url, timeout=60)
    readers = [asyncio.create_task(store.read("run", 0, wait=600)) for _ in range(250)]
    await eventually(lambda: redis.command("INFO")["blocked_clients"] == 250)
    for reader in readers[:100]:
        reader.cancel()
    await store.append("run", 1, b"x", 60)
    assert await asyncio.gather(*readers[100:]) == [[(1, b"x")]] * 150
    await eventually(lambda: redis.command("INFO")["connected_clients"] <= 10)
