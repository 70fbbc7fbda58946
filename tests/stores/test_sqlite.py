import asyncio
import gc
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from agui.stores import Entry, SQLiteStore, StoreError, _sqlite_file, open_store
from tests.stores.frozen import SAMPLES, assert_holds_sample, write_sample

CLAIM = {"claim": Entry(b"1", 600)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
async def store(path):
    store = SQLiteStore(path)
    yield store
    await store.close()


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def load_sample(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((SAMPLES / "sqlite-1.sql").read_text())


def python(program, *arguments):
    prelude = "import asyncio, os, sys\nfrom agui.stores import *\nstore = SQLiteStore(sys.argv[1], timeout=60)\n"
    command = [sys.executable, "-c", prelude + program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


async def test_reads_and_writes_format_1(path, store, tmp_path):
    load_sample(path)
    await assert_holds_sample(store)
    fresh = SQLiteStore(tmp_path / "fresh.db")
    await write_sample(fresh)
    await fresh.close()
    for query in ("SELECT sql FROM sqlite_master", "PRAGMA user_version", "PRAGMA application_id"):
        assert sql(fresh.path, query) == sql(path, query)


async def test_a_newer_format_is_refused(path, store):
    load_sample(path)
    sql(path, "PRAGMA user_version = 2")
    with pytest.raises(StoreError, match=r"format 2.*upgrade"):
        await store.get(["claim"])


async def test_another_applications_database_is_left_alone(path, store):
    sql(path, "CREATE TABLE users (name)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another application"):
        await store.write(CLAIM)
    assert path.read_bytes() == before


async def test_a_file_that_is_no_database(path, store):
    path.write_text("not a database " * 100)
    with pytest.raises(StoreError, match="not a database"):
        await store.ping()


async def test_only_the_owner_can_read_the_files(tmp_path):
    store = SQLiteStore(tmp_path / "new" / "store.db")
    await store.write(CLAIM)
    modes = {file.name: file.stat().st_mode & 0o777 for file in store.path.parent.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    await store.close()


async def test_an_absolute_path_that_lost_its_slash_is_not_taken_as_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="four slashes"):
        await open_store(f"sqlite://{tmp_path}/store.db").ping()


async def test_writes_are_synced_and_appends_are_not(store, monkeypatch):
    levels = []
    for name in ("write", "append"):
        monkeypatch.setattr(_sqlite_file, name, lambda db, *_: levels.extend(*db.execute("PRAGMA synchronous")))
    for _ in range(2):
        await store.write(CLAIM)
        await store.append("log", 1, b"", 60)
    assert levels == [2, 1, 2, 1]


async def test_a_locked_file_fails_writes_but_not_reads_and_recovers(path):
    store = SQLiteStore(path, timeout=0.2)
    await store.write(CLAIM)
    with closing(sqlite3.connect(path, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        writes = asyncio.gather(
            store.ping(), *(store.write({"claim": None}) for _ in range(100)), return_exceptions=True
        )
        assert await store.get(["claim"]) == [b"1"]
        assert all(isinstance(error, StoreError) and "locked" in str(error) for error in await writes)
    assert await store.write({"claim": None}, expect={"claim": b"1"})
    await store.close()


async def test_one_bad_write_does_not_fail_those_committed_with_it(store):
    writes = [store.write({f"k{i}": Entry(object() if i == 5 else b"1", 60)}) for i in range(10)]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(outcomes.pop(5), StoreError)
    assert outcomes == [True] * 9


def test_a_full_disk_is_an_error_that_loses_nothing(path):
    program = """
import resource
async def main():
    await store.write({"claim": Entry(b"1", 600)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    try:
        await store.write({"claim": None, "large": Entry(bytes(1_000_000), 600)})
    except StoreError:
        print(await store.get(["claim", "large"]))
asyncio.run(main())
"""
    assert python(program, path).communicate()[0] == "[b'1', None]\n"


def test_processes_that_start_together_share_each_claim_and_a_kill_loses_none(path):
    program = """
async def main():
    print(flush=True)
    sys.stdin.readline()
    for i in range(30):
        if await store.write({str(i): Entry(b"", 600)}, expect={str(i): None}):
            print(i, flush=True)
    os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    processes = [python(program, path) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    won = [int(claim) for process in processes for claim in process.communicate()[0].split()]
    assert sorted(won) == list(range(30))
    assert [process.returncode for process in processes] == [-9] * 4
    assert sql(path, "SELECT count(*) FROM records") == [(30,)]


async def test_expired_rows_are_purged_in_steps(path, store):
    many = range(1, 3 * _sqlite_file.PURGE_STEP)
    await write_sample(store)
    await store.write({f"k{i}": Entry(b"", 0) for i in many})
    await asyncio.gather(*(store.index("index", f"m{i}", 0) for i in many))
    await asyncio.gather(*(store.append("log", i, b"", 0 if i == many[-1] else 600) for i in many))
    await store.close()

    def counts():
        return [sql(path, f"SELECT count(*) FROM {table}")[0][0] for table in ("records", "members", "entries", "logs")]

    before = counts()
    with closing(_sqlite_file.connect(path, 5)) as db:
        assert _sqlite_file.purge(db)
    assert counts() == [*(count - _sqlite_file.PURGE_STEP for count in before[:3]), 2]
    await store.drop("anything")
    async with asyncio.timeout(60):
        while counts() != [1, 1, 1, 1]:
            await asyncio.sleep(0.02)
    await assert_holds_sample(store)


async def test_a_dropped_store_leaves_no_thread(path):
    before = set(threading.enumerate())
    await SQLiteStore(path).write(CLAIM)
    gc.collect()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_no_connection_crosses_a_fork(path):
    program = """
def claim(key):
    return asyncio.run(store.write({key: Entry(b"", 600)}, expect={key: None}))
claim("before")
if os.fork() == 0:
    print(os.path.exists(sys.argv[1] + "-wal"), claim("before"), claim("after"), flush=True)
    os._exit(0)
os.wait()
print(claim("after"))
"""
    assert python(program, path).communicate()[0].split() == ["False", "False", "True", "False"]


async def test_each_job_on_a_stuck_disk_fails_at_its_own_time_and_later_ones_work(tmp_path, monkeypatch):
    monkeypatch.setattr("agui.stores.sqlite._SLACK_SECONDS", 0.2)
    store, unstuck, read = SQLiteStore(tmp_path / "store.db", timeout=0.01), threading.Event(), _sqlite_file.get
    with monkeypatch.context() as stuck:
        stuck.setattr(_sqlite_file, "get", lambda db, keys: unstuck.wait(30) and read(db, keys))
        first = asyncio.create_task(store.get(["a"]))
        await asyncio.sleep(0.1)
        for job in (first, asyncio.create_task(store.get(["b"])), store.get(["c"])):
            with pytest.raises(StoreError, match="did not answer in time"):
                await job
    unstuck.set()
    monkeypatch.undo()
    assert await store.get(["a"]) == [None]
    await store.close()
