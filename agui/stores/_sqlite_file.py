"""The SQLite file: its format, and the statements that read and change it. Everything here blocks."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from agui.stores._names import from_bytes, to_bytes
from agui.stores.base import Entry, Members, StoreError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"agui")
PURGE_STEP = 256

_SCHEMA = (
    "CREATE TABLE records (key BLOB PRIMARY KEY, expires REAL NOT NULL, value BLOB NOT NULL)",
    "CREATE INDEX records_expiry ON records (expires)",
    "CREATE TABLE logs (name BLOB PRIMARY KEY, last INTEGER NOT NULL, expires REAL NOT NULL) WITHOUT ROWID",
    "CREATE INDEX logs_expiry ON logs (expires)",
    "CREATE TABLE entries (log BLOB NOT NULL, position INTEGER NOT NULL, value BLOB NOT NULL, UNIQUE (log, position))",
    "CREATE TABLE members (name BLOB, member BLOB, expires REAL NOT NULL, PRIMARY KEY (name, member)) WITHOUT ROWID",
    "CREATE INDEX members_expiry ON members (expires)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_NAMES_PER_QUERY = 500
_ROWS_PER_STATEMENT = 32
_creating = threading.Lock()


def connect(path: Path, timeout: float) -> sqlite3.Connection:
    """Open the file, making it first if need be. Any number of processes may do so at once."""
    # Closing any descriptor drops the process's locks on the file, so no connection may open in between.
    with _creating, suppress(FileExistsError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    db = sqlite3.connect(path, timeout=timeout, isolation_level=None)
    deadline = time.monotonic() + timeout
    try:
        while True:
            try:
                _prepare(db)
                return db
            except sqlite3.OperationalError as error:
                # SQLite does not wait for the lock when two connections switch to WAL together.
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                db.rollback()
                time.sleep(0.01)
    except BaseException:
        db.close()
        raise


def _prepare(db: sqlite3.Connection) -> None:
    empty = _is_empty(db)
    if db.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
        raise StoreError("The SQLite store needs a local file system, which can hold a write-ahead log")
    db.execute("PRAGMA fullfsync = ON")  # A plain fsync on macOS stops at the drive's cache.
    db.execute("PRAGMA journal_size_limit = 16777216")
    if empty:
        db.execute("BEGIN IMMEDIATE")
        if _is_empty(db):
            for statement in _SCHEMA:
                db.execute(statement)
        db.execute("COMMIT")


def _is_empty(db: sqlite3.Connection) -> bool:
    """Whether the file is new. Raises unless it is that, or a store in a format that this release knows."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return True
    if application != APPLICATION_ID:
        raise StoreError("The SQLite file belongs to another application; give the store a file of its own")
    if version > FORMAT:
        raise StoreError(f"The SQLite store has format {version}, and this release reads {FORMAT}; upgrade agui-server")
    return False


def _unexpired(db: sqlite3.Connection, select: str, names: Sequence[bytes]) -> Iterator[Any]:
    for start in range(0, len(names), _NAMES_PER_QUERY):
        some = names[start : start + _NAMES_PER_QUERY]
        yield from db.execute(f"{select} IN (?{',?' * (len(some) - 1)}) AND +expires > ?", (*some, time.time()))


def get(db: sqlite3.Connection, keys: Sequence[str]) -> list[bytes | None]:
    names = [to_bytes(key) for key in keys]
    several_queries = len(names) > _NAMES_PER_QUERY and not db.in_transaction
    if several_queries:
        db.execute("BEGIN")  # So that they see one moment.
    found = dict(_unexpired(db, "SELECT key, value FROM records WHERE key", names))
    if several_queries:
        db.execute("COMMIT")
    return [found.get(name) for name in names]


def write(db: sqlite3.Connection, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None]) -> bool:
    if expect and get(db, list(expect)) != list(expect.values()):
        return False
    now = time.time()
    gone = [(to_bytes(key),) for key, entry in entries.items() if entry is None]
    rows = [(to_bytes(key), now + entry.ttl, entry.value) for key, entry in entries.items() if entry is not None]
    _for_rows(db, "DELETE FROM records WHERE key IN ({})", "?", gone)
    _for_rows(db, "REPLACE INTO records VALUES {}", "(?,?,?)", rows)
    return True


def commit(
    db: sqlite3.Connection, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None], members: Members
) -> bool:
    if not write(db, entries, expect):
        return False
    now, named = time.time(), [(to_bytes(name), to_bytes(member), ttl) for (name, member), ttl in members.items()]
    listed = [(name, member, now + ttl) for name, member, ttl in named if ttl is not None]
    _for_rows(db, "REPLACE INTO members VALUES {}", "(?,?,?)", listed)
    gone = [(name, member) for name, member, ttl in named if ttl is None]
    _for_rows(db, "DELETE FROM members WHERE {}", "(name = ? AND member = ?)", gone, " OR ")
    return True


def _for_rows(
    db: sqlite3.Connection, statement: str, row: str, rows: Sequence[tuple[object, ...]], between: str = ","
) -> None:
    """Many rows to a statement, since each statement lets go of the GIL, and must win it back from the event loop."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        db.execute(statement.format(between.join([row] * len(some))), [value for values in some for value in values])


def append(db: sqlite3.Connection, log: bytes, position: int, value: bytes, ttl: float) -> None:
    now = time.time()
    renew = "UPDATE logs SET last = max(last, ?), expires = ? WHERE name = ? AND expires > ?"
    if not db.execute(renew, (position, now + ttl, log, now)).rowcount:
        drop(db, log)
        db.execute("INSERT INTO logs VALUES (?, ?, ?)", (log, position, now + ttl))
    db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", (log, position, value))


def read(db: sqlite3.Connection, log: bytes, after: int, limit: int) -> list[tuple[int, bytes]]:
    return db.execute(
        "SELECT position, value FROM logs JOIN entries ON log = name"
        " WHERE name = ? AND expires > ? AND position > ? ORDER BY position LIMIT ?",
        (log, time.time(), min(after, 2**63 - 1), limit),
    ).fetchall()


def last_positions(db: sqlite3.Connection, logs: Sequence[bytes]) -> dict[bytes, int]:
    return dict(_unexpired(db, "SELECT name, last FROM logs WHERE name", logs))


def drop(db: sqlite3.Connection, log: bytes) -> None:
    db.execute("DELETE FROM entries WHERE log = ?", (log,))
    db.execute("DELETE FROM logs WHERE name = ?", (log,))


def index(db: sqlite3.Connection, name: str, member: str, ttl: float) -> None:
    db.execute("REPLACE INTO members VALUES (?, ?, ?)", (to_bytes(name), to_bytes(member), time.time() + ttl))


def unindex(db: sqlite3.Connection, name: str, members: Sequence[str]) -> None:
    rows = [(to_bytes(name), to_bytes(member)) for member in members]
    db.executemany("DELETE FROM members WHERE name = ? AND member = ?", rows)


def members(db: sqlite3.Connection, name: str, after: str, limit: int) -> list[str]:
    rows = db.execute(
        "SELECT member FROM members WHERE name = ? AND member > ? AND +expires > ? ORDER BY member LIMIT ?",
        (to_bytes(name), to_bytes(after), time.time(), limit),
    )
    return [from_bytes(member) for (member,) in rows]


def purge(db: sqlite3.Connection) -> bool:
    """Delete a bounded number of expired rows, and say whether there may be more."""
    step = (time.time(), PURGE_STEP)
    records = db.execute(
        "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)", step
    ).rowcount
    indexed = db.execute(
        "DELETE FROM members WHERE (name, member) IN (SELECT name, member FROM members WHERE expires <= ? LIMIT ?)",
        step,
    ).rowcount
    allowance = PURGE_STEP
    for (log,) in db.execute("SELECT name FROM logs WHERE expires <= ? LIMIT ?", step).fetchall():
        allowance -= db.execute(
            "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE log = ? LIMIT ?)", (log, allowance)
        ).rowcount
        if not allowance:
            break
        db.execute("DELETE FROM logs WHERE name = ?", (log,))
    return PURGE_STEP in (records, indexed) or not allowance
