"""What every store must do. `other` is a second connection to the same data, as another process would have."""

import asyncio
import secrets

import pytest

from agui.stores import Entry, open_store
from tests.support.redis_server import RedisServer

LONG = 600
SHORT = 0.05
ODD_NAMES = ["", "a\0b", "a", "\ud83d", "é", "😀", "{tag} *?[", "'; DROP TABLE records; --", "k" * 5000]


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "redis"])
def url(request, tmp_path):
    if request.param == "redis":
        return f"{request.getfixturevalue('redis').url}?prefix={secrets.token_hex(4)}:"
    return {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/store.db"}[request.param]


@pytest.fixture
async def store(url):
    store = open_store(url)
    yield store
    await store.close()


@pytest.fixture
async def other(url, store):
    other = open_store(url) if store.shared else store
    yield other
    await other.close()


async def outlive_short_entries():
    await asyncio.sleep(2 * SHORT)


async def test_values_come_back_exactly_and_in_order(store, other):
    values = {"empty": b"", "binary": bytes(range(256)), "large": secrets.token_bytes(3_000_000)}
    assert await store.write({key: Entry(value, LONG) for key, value in values.items()}) is True
    found = await other.get(["large", "missing", "empty", "binary", "empty"])
    assert found == [values["large"], None, b"", values["binary"], b""]
    assert await store.get([]) == []


async def test_any_text_is_a_name(store):
    await store.write({name: Entry(b"%d" % i, LONG) for i, name in enumerate(ODD_NAMES)})
    for i, name in enumerate(ODD_NAMES):
        await store.append(name, 1, b"%d" % i, LONG)
        await store.index(name, f"m{name}", LONG)
    for i, name in enumerate(ODD_NAMES):
        assert await store.get([name]) == [b"%d" % i]
        assert await store.read(name, 0) == [(1, b"%d" % i)]
        assert await store.members(name) == [f"m{name}"]


async def test_thousands_of_keys_in_one_call(store):
    keys = [f"k{i}" for i in range(9000)]
    assert await store.write({key: Entry(key.encode(), LONG) for key in keys}, expect=dict.fromkeys(keys))
    assert await store.get(keys) == [key.encode() for key in keys]


@pytest.mark.parametrize(
    ("expect", "holds"),
    [
        ({"a": b"1", "empty": b"", "absent": None}, True),
        ({"a": b"2"}, False),
        ({"a": None}, False),
        ({"empty": None}, False),
        ({"absent": b""}, False),
        ({"a": b"1", "absent": b"1"}, False),
    ],
)
async def test_a_conditional_write_is_all_or_nothing(store, expect, holds):
    await store.write({"a": Entry(b"1", LONG), "empty": Entry(b"", LONG)})
    assert await store.write({"a": None, "new": Entry(b"n", LONG)}, expect=expect) is holds
    assert await store.get(["a", "new"]) == ([None, b"n"] if holds else [b"1", None])


async def test_one_of_many_racing_claims_wins(store, other):
    claims = [(store, other)[i % 2].write({"c": Entry(b"%d" % i, LONG)}, expect={"c": None}) for i in range(200)]
    won = await asyncio.gather(*claims)
    assert won.count(True) == 1
    assert await store.get(["c"]) == [b"%d" % won.index(True)]


async def test_an_expired_value_is_absent_and_a_rewrite_sets_a_new_expiry(store):
    await store.write({"old": Entry(b"1", SHORT), "renewed": Entry(b"1", SHORT), "shortened": Entry(b"1", LONG)})
    await store.write({"renewed": Entry(b"2", LONG), "shortened": Entry(b"2", SHORT), "past": Entry(b"2", -1)})
    await outlive_short_entries()
    assert await store.write({"x": Entry(b"", LONG)}, expect={"old": None})
    assert await store.get(["old", "renewed", "shortened", "past"]) == [None, b"2", None, None]


async def test_a_log_is_read_in_pages(store, other):
    for position in (1, 2, 10, 10, 2**40):
        await store.append("log", position, b"%d" % position, LONG)
    assert await other.read("log", -1, limit=2) == [(1, b"1"), (2, b"2")]
    assert await other.read("log", 3) == [(10, b"10"), (2**40, b"%d" % 2**40)]
    assert await other.read("log", 2**40) == await other.read("log", 10**30) == []
    assert await other.read("log", 0, limit=1, wait=1e-9) == [(1, b"1")]
    assert await other.read("missing", 0, wait=SHORT) == []


async def test_tails_see_every_entry_once(store, other):
    async def tail(reader):
        seen = [0]
        while seen[-1] < 100:
            entries = await reader.read("log", seen[-1], wait=60)
            assert entries
            seen += [position for position, _ in entries]
        return seen

    tails = asyncio.gather(*(tail(reader) for reader in (store, other) * 3))
    for position in range(1, 101):
        await store.append("log", position, b"x", LONG)
        await asyncio.sleep(0.001)
    assert await tails == [list(range(101))] * 6


async def test_waiting_readers_hold_up_nothing_and_can_be_cancelled(store):
    readers = [asyncio.create_task(store.read(f"log{i}", 0, wait=60)) for i in range(150)]
    await asyncio.sleep(SHORT)
    assert await store.write({"claim": Entry(b"1", LONG)})
    await store.append("log7", 1, b"x", LONG)
    assert await readers.pop(7) == [(1, b"x")]
    for reader in readers:
        assert reader.cancel()
    await asyncio.wait(readers)
    await store.append("log8", 1, b"y", LONG)
    assert await store.read("log8", 0, wait=60) == [(1, b"y")]
    assert await store.read("log9", 0, wait=SHORT) == []


async def test_an_append_sets_the_whole_logs_expiry(store):
    await store.append("kept", 1, b"a", 2)
    await store.append("kept", 2, b"b", LONG)
    await store.append("gone", 1, b"a", LONG)
    await store.append("gone", 2, b"b", SHORT)
    await asyncio.sleep(2.05)
    assert await store.read("kept", 0) == [(1, b"a"), (2, b"b")]
    assert await store.read("gone", 0) == []
    await store.append("gone", 3, b"c", LONG)
    assert await store.read("gone", 0) == [(3, b"c")]


async def test_a_dropped_log_starts_afresh(store):
    await store.append("log", 5, b"old", LONG)
    await store.drop("log")
    await store.drop("missing")
    await store.append("log", 1, b"new", LONG)
    assert await store.read("log", 0) == [(1, b"new")]


async def test_members_are_paged_in_byte_order(store, other):
    names = ["b", "a", "B", "é", "\uffff", "😀", "a\0", "(", "+", "a"]
    for name in names:
        await store.index("index", name, LONG)
    await store.unindex("index", ["b", "never there"])
    await store.unindex("index", [])
    expected = sorted(set(names) - {"b"}, key=str.encode)
    first = await other.members("index", limit=4)
    assert (first, await other.members("index", after=first[-1])) == (expected[:4], expected[4:])
    assert await other.members("missing") == []


async def test_expired_members_do_not_shorten_a_page(store):
    await store.index("index", "y", SHORT)
    await store.index("index", "y", LONG)
    await store.index("index", "z", LONG)
    await asyncio.gather(*(store.index("index", f"a{i}", 0.5) for i in range(600)))
    await asyncio.sleep(0.55)
    assert await store.members("index", limit=2) == ["y", "z"]


async def test_a_closed_store_reconnects(store):
    await store.write({"a": Entry(b"1", LONG)})
    await store.close()
    await store.close()
    await store.ping()
    assert await store.get(["a"]) == [b"1"]


@pytest.mark.filterwarnings("error")
def test_a_store_outlives_its_event_loop(url):
    store = open_store(url)
    for position in (1, 2, 3):
        asyncio.run(store.append("log", position, b"x", LONG))
        assert asyncio.run(store.read("log", position, wait=0.01)) == []
    assert len(asyncio.run(store.read("log", 0))) == 3
