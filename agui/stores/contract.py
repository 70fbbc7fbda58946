"""What every store must do, as checks that any test runner can run. See "Your own store" in docs/stores.md."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from agui.stores.base import Entry, Store

__all__ = ["CHECKS", "check_store"]

_Check = Callable[[Store, Store], Awaitable[None]]
_LONG = 600
_SHORT = 0.05
_ODD_NAMES = ["", "a\0b", "a", "\ud83d", "é", "😀", "{tag} *?[", "'; DROP TABLE records; --", "k" * 5000]
_checks: dict[str, _Check] = {}


async def check_store(name: str, connect: Callable[[], Store]) -> None:
    """Run one of `CHECKS`, which raises `AssertionError` if the store breaks the contract.

    Each call of `connect` gives another connection to the same data, as another process would have. It starts empty.
    """
    store = connect()
    other = connect() if store.shared else store
    try:
        await _checks[name](store, other)
    finally:
        await store.close()
        await other.close()


def _check(check: _Check) -> _Check:
    _checks[check.__name__.lstrip("_")] = check
    return check


@_check
async def _values_come_back_exactly_and_in_order(store: Store, other: Store) -> None:
    values = {"empty": b"", "binary": bytes(range(256)), "large": secrets.token_bytes(3_000_000)}
    assert await store.write({key: Entry(value, _LONG) for key, value in values.items()}) is True
    found = await other.get(["large", "missing", "empty", "binary", "empty"])
    assert found == [values["large"], None, b"", values["binary"], b""]
    assert await store.get([]) == []


@_check
async def _any_text_is_a_name(store: Store, other: Store) -> None:
    await store.write({name: Entry(b"%d" % i, _LONG) for i, name in enumerate(_ODD_NAMES)})
    for i, name in enumerate(_ODD_NAMES):
        await store.append(name, 1, b"%d" % i, _LONG)
        await store.index(name, f"m{name}", _LONG)
    for i, name in enumerate(_ODD_NAMES):
        assert await store.get([name]) == [b"%d" % i]
        assert await store.read(name, 0) == [(1, b"%d" % i)]
        assert await store.members(name) == [f"m{name}"]


@_check
async def _thousands_of_keys_in_one_call(store: Store, other: Store) -> None:
    keys = [f"k{i}" for i in range(9000)]
    assert await store.write({key: Entry(key.encode(), _LONG) for key in keys}, expect=dict.fromkeys(keys))
    assert await store.get(keys) == [key.encode() for key in keys]


@_check
async def _a_conditional_write_is_all_or_nothing(store: Store, other: Store) -> None:
    await store.write({"a": Entry(b"1", _LONG), "empty": Entry(b"", _LONG)})
    unmet: list[dict[str, bytes | None]] = [{"a": b"2"}, {"a": None}, {"empty": None}, {"absent": b""}]
    unmet.append({"a": b"1", "absent": b"1"})
    for expect in unmet:
        assert await store.write({"a": None, "new": Entry(b"n", _LONG)}, expect=expect) is False, expect
        assert await store.get(["a", "new", "absent"]) == [b"1", None, None], expect
    met: dict[str, bytes | None] = {"a": b"1", "empty": b"", "absent": None}
    assert await store.write({"a": None, "new": Entry(b"n", _LONG)}, expect=met) is True
    assert await store.get(["a", "new", "absent"]) == [None, b"n", None]


@_check
async def _of_two_writes_that_exclude_each_other_one_wins(store: Store, other: Store) -> None:
    for turn in range(30):
        a, b = f"a{turn}", f"b{turn}"
        won = await asyncio.gather(
            store.write({a: Entry(b"", _LONG)}, expect={b: None}), other.write({b: Entry(b"", _LONG)}, expect={a: None})
        )
        assert sorted(won) == [False, True]


@_check
async def _a_read_sees_all_of_a_write_or_none(store: Store, other: Store) -> None:
    keys = [f"k{i}" for i in range(600)]
    for turn in range(8):
        writing = asyncio.create_task(store.write(dict.fromkeys(keys, Entry(b"%d" % turn, _LONG))))
        while not writing.done():
            assert len(set(await other.get(keys))) == 1
            await asyncio.sleep(0)
        assert await writing


@_check
async def _long_members_that_begin_alike_are_kept_apart_and_in_order(store: Store, other: Store) -> None:
    head = secrets.token_hex(3000)
    for tail in "cab":
        await store.index("index", head + tail, _LONG)
    assert await store.members("index", after=head + "a", limit=1) == [head + "b"]
    await store.unindex("index", [head + "b"])
    assert await store.members("index") == [head + "a", head + "c"]


@_check
async def _one_of_many_racing_claims_wins(store: Store, other: Store) -> None:
    claims = [(store, other)[i % 2].write({"c": Entry(b"%d" % i, _LONG)}, expect={"c": None}) for i in range(200)]
    won = await asyncio.gather(*claims)
    assert won.count(True) == 1
    assert await store.get(["c"]) == [b"%d" % won.index(True)]


@_check
async def _a_value_expires_as_its_last_write_says(store: Store, other: Store) -> None:
    await store.write({"old": Entry(b"1", _SHORT), "renewed": Entry(b"1", _SHORT), "shortened": Entry(b"1", _LONG)})
    await store.write({"renewed": Entry(b"2", _LONG), "shortened": Entry(b"2", _SHORT), "past": Entry(b"2", -1)})
    await asyncio.sleep(2 * _SHORT)
    assert await store.write({"x": Entry(b"", _LONG)}, expect={"old": None})
    assert await store.get(["old", "renewed", "shortened", "past"]) == [None, b"2", None, None]


@_check
async def _a_log_is_read_in_pages(store: Store, other: Store) -> None:
    for position in (1, 2, 10, 10, 2**40):
        await store.append("log", position, b"%d" % position, _LONG)
    assert await other.read("log", -1, limit=2) == [(1, b"1"), (2, b"2")]
    assert await other.read("log", 3) == [(10, b"10"), (2**40, b"%d" % 2**40)]
    assert await other.read("log", 2**40) == await other.read("log", 10**30) == []
    assert await other.read("log", 0, limit=1, wait=1e-9) == [(1, b"1")]
    assert await other.read("missing", 0, wait=_SHORT) == []


@_check
async def _tails_see_every_entry_once(store: Store, other: Store) -> None:
    async def tail(reader: Store) -> list[int]:
        seen = [0]
        while seen[-1] < 100:
            entries = await reader.read("log", seen[-1], wait=60)
            assert entries
            seen += [position for position, _ in entries]
        return seen

    tails = asyncio.gather(*(tail(reader) for reader in (store, other) * 3))
    for position in range(1, 101):
        await store.append("log", position, b"x", _LONG)
        await asyncio.sleep(0.001)
    assert await tails == [list(range(101))] * 6


@_check
async def _waiting_readers_hold_up_nothing_and_can_be_cancelled(store: Store, other: Store) -> None:
    readers = [asyncio.create_task(store.read(f"log{i}", 0, wait=60)) for i in range(150)]
    await asyncio.sleep(_SHORT)
    assert await store.write({"claim": Entry(b"1", _LONG)})
    await store.append("log7", 1, b"x", _LONG)
    assert await readers.pop(7) == [(1, b"x")]
    for reader in readers:
        assert reader.cancel()
    await asyncio.wait(readers)
    await store.append("log8", 1, b"y", _LONG)
    assert await store.read("log8", 0, wait=60) == [(1, b"y")]
    assert await store.read("log9", 0, wait=_SHORT) == []


@_check
async def _an_append_sets_the_whole_logs_expiry(store: Store, other: Store) -> None:
    await store.append("kept", 1, b"a", 2)
    await store.append("kept", 2, b"b", _LONG)
    await store.append("gone", 1, b"a", _LONG)
    await store.append("gone", 2, b"b", _SHORT)
    await asyncio.sleep(2.05)
    assert await store.read("kept", 0) == [(1, b"a"), (2, b"b")]
    assert await store.read("gone", 0) == []
    await store.append("gone", 3, b"c", _LONG)
    assert await store.read("gone", 0) == [(3, b"c")]


@_check
async def _a_dropped_log_starts_afresh(store: Store, other: Store) -> None:
    await store.append("log", 5, b"old", _LONG)
    await store.drop("log")
    await store.drop("missing")
    await store.append("log", 1, b"new", _LONG)
    assert await store.read("log", 0) == [(1, b"new")]


@_check
async def _members_are_paged_in_byte_order(store: Store, other: Store) -> None:
    names = ["b", "a", "B", "é", "\uffff", "😀", "a\0", "(", "+", "a"]
    for name in names:
        await store.index("index", name, _LONG)
    await store.unindex("index", ["b", "never there"])
    await store.unindex("index", [])
    expected = sorted(set(names) - {"b"}, key=str.encode)
    first = await other.members("index", limit=4)
    assert (first, await other.members("index", after=first[-1])) == (expected[:4], expected[4:])
    assert await other.members("missing") == []


@_check
async def _expired_members_do_not_shorten_a_page(store: Store, other: Store) -> None:
    await store.index("index", "y", _SHORT)
    await store.index("index", "y", _LONG)
    await store.index("index", "z", _LONG)
    for hundred in range(6):
        await asyncio.gather(*(store.index("index", f"a{hundred}.{i}", 0.5) for i in range(100)))
    await asyncio.sleep(0.55)
    assert await store.members("index", limit=2) == ["y", "z"]


@_check
async def _a_closed_store_reconnects(store: Store, other: Store) -> None:
    await store.write({"a": Entry(b"1", _LONG)})
    await store.close()
    await store.close()
    await store.ping()
    assert await store.get(["a"]) == [b"1"]


CHECKS: tuple[str, ...] = tuple(_checks)
"""The names of the checks."""
