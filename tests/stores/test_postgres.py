import asyncio
import json
import secrets

import pytest

from agui.stores import Entry, PostgresStore, StoreError, _postgres_pool, _postgres_tails
from tests.durable.people import eventually
from tests.stores.frozen import SAMPLES, assert_holds_sample, write_sample
from tests.stores.outages import assert_all_fail, healed, operations
from tests.support.postgres_server import PostgresServer


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def schema():
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
async def store(postgres, schema):
    store = PostgresStore(postgres.url, schema=schema)
    yield store
    await store.close()


async def test_format_1_opens(postgres):
    postgres.sql((SAMPLES / "postgres-1.sql").read_text())
    store = PostgresStore(postgres.url)
    await assert_holds_sample(store)
    await asyncio.gather(*operations(store))


async def test_replicas_make_the_schema_at_the_same_moment(postgres):
    for turn in range(3):
        stores = [PostgresStore(f"{postgres.url}?schema=Together-{turn}", timeout=60) for _ in range(8)]
        won = await asyncio.gather(*(one.write({"c": Entry(b"", 60)}, expect={"c": None}) for one in stores))
        assert won.count(True) == 1
        await asyncio.gather(*(one.close() for one in stores))
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == ["0"]


async def test_a_newer_format_and_anothers_tables_are_refused(postgres, schema, store):
    postgres.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.logs (line text)")
    with pytest.raises(StoreError, match="another application"):
        await store.ping()
    postgres.sql(f"CREATE TABLE {schema}.format AS SELECT 2 AS version")
    with pytest.raises(StoreError, match="upgrade"):
        await store.get(["claim"])


async def test_a_role_needs_only_its_schema_and_health_shows_a_missing_right(postgres, schema):
    postgres.sql(f"CREATE ROLE {schema} LOGIN; CREATE SCHEMA {schema} AUTHORIZATION {schema}")
    store = PostgresStore(postgres.url.replace("agui@", f"{schema}:hunter2@"), schema=schema)
    await store.ping()
    postgres.sql(f"REVOKE INSERT ON {schema}.members FROM {schema}")
    with pytest.raises(StoreError, match="permission denied") as error:
        await store.ping()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("isolation", ["repeatable+read", "serializable"])
async def test_one_claim_wins_whatever_the_default_isolation(postgres, schema, isolation):
    store = PostgresStore(f"{postgres.url}?default_transaction_isolation={isolation}", schema=schema, timeout=60)
    for key in "abc":
        won = await asyncio.gather(*(store.write({key: Entry(b"", 60)}, expect={key: None}) for _ in range(20)))
        assert won.count(True) == 1


async def test_a_crash_fails_every_operation_and_loses_no_claim_even_where_commits_are_not_synced(postgres, schema):
    store = PostgresStore(f"{postgres.url}?synchronous_commit=off&pgbouncer=true", schema=schema)
    await write_sample(store)
    tail = asyncio.create_task(store.read("run", 7, wait=600))
    await store.write({"last": Entry(b"claim", 600)})
    postgres.kill()
    try:
        await assert_all_fail(store)
        with pytest.raises(StoreError):
            await tail
    finally:
        await asyncio.to_thread(postgres.start)
    assert await store.get(["last"]) == [b"claim"]
    await assert_holds_sample(store)


async def test_a_silent_server_times_out(postgres, schema):
    store = PostgresStore(postgres.url, schema=schema, timeout=2)
    await healed(store)
    await write_sample(store)
    postgres.freeze()
    try:
        await assert_all_fail(store)
    finally:
        postgres.thaw()
    await healed(store)
    await assert_holds_sample(store)


async def test_connections_to_a_server_that_takes_no_writes_are_replaced(postgres, schema):
    postgres.sql(f"CREATE ROLE {schema} LOGIN SUPERUSER")
    await PostgresStore(postgres.url, schema=schema).ping()
    postgres.sql(f"ALTER ROLE {schema} SET default_transaction_read_only = on")
    store = PostgresStore(postgres.url.replace("agui@", f"{schema}@"), schema=schema)
    with pytest.raises(StoreError, match="read-only"):
        await store.ping()
    postgres.sql(f"ALTER ROLE {schema} RESET default_transaction_read_only")
    await store.ping()


async def test_a_waiting_reader_is_notified_and_asks_nothing_meanwhile(postgres, schema, store, monkeypatch):
    monkeypatch.setattr(_postgres_tails, "_RENEW_SECONDS", 600)
    monkeypatch.setattr(_postgres_tails, "_WATCHED_SECONDS", 600)
    reader = PostgresStore(f"{postgres.url}?application_name={schema}", schema=schema)
    latest = f"SELECT max(query_start) FROM pg_stat_activity WHERE application_name = '{schema}'"
    await store.ping()
    tail = asyncio.create_task(reader.read("run", 0, wait=600))
    await eventually(lambda: postgres.sql(f"SELECT 1 FROM {schema}.logs WHERE watched_until > now()"))
    before = postgres.sql(latest)
    await asyncio.sleep(0.5)
    assert postgres.sql(latest) == before
    await store.drop("run")
    await store.append("run", 1, b"x", 60)
    assert await asyncio.wait_for(tail, 60) == [(1, b"x")]


async def test_expired_rows_are_deleted(postgres, schema, store, monkeypatch):
    monkeypatch.setattr(_postgres_pool, "PURGE_SECONDS", 0.05)
    await write_sample(store)
    await store.write({f"old{i}": Entry(b"", 0.01) for i in range(2500)})
    await store.append("old", 1, b"", 0.01)
    await store.index("old", "member", 0.01)
    counts = ";".join(f"SELECT count(*) FROM {schema}.{table}" for table in ("records", "logs", "entries", "members"))
    await eventually(lambda: postgres.sql(counts) == ["1"] * 4)
    await assert_holds_sample(store)


async def test_no_callers_text_breaks_the_view_of_decisions(postgres, schema, store):
    facts = {"thread": "a\0b \ud83d \ude00 😀 \\u0000", "at": 1, "answers": [{"status": "cancelled"}]}
    await store.write({"decision:x": Entry(json.dumps(facts).encode(), 60)})
    assert postgres.sql(f"SELECT thread_id, status FROM {schema}.decisions") == ["a�b � � 😀 \\u0000|cancelled"]


async def test_the_view_has_the_outcome_and_the_detail_that_an_audit_keeps(postgres, schema, store):
    records = {
        "decision:x": {"at": 1, "answers": [{"toolName": "pay"}, {"toolName": "ship"}]},
        "kept:x": {"answers": [{"arguments": "{}"}, {"payload": 5}]},
        "outcome:x": {"outcomes": ["ran", None]},
    }
    await store.write({name: Entry(json.dumps(value).encode(), 60) for name, value in records.items()})
    rows = postgres.sql(f"SELECT tool_name, outcome, arguments, payload FROM {schema}.decisions ORDER BY 1")
    assert rows == ["pay|ran|{}|", "ship|||5"]


async def test_no_operation_has_the_driver_query_the_catalog(postgres, schema):
    """That query is slow behind a pooler, and changes a setting in a session that others share."""
    store = PostgresStore(f"{postgres.url}?log_statement=all", schema=schema)
    before = len(postgres.log)
    await asyncio.gather(*operations(store))
    statements = postgres.log[before:]
    assert f'"{schema}".write(' in statements
    assert "pg_type" not in statements
