"""A store in PostgreSQL, shared by any number of machines."""

import asyncio
import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from agui._per_loop import PerLoop
from agui.stores import _postgres_sql as sql
from agui.stores._addresses import split_url
from agui.stores._names import from_bytes, to_bytes
from agui.stores._rehearsal import rehearse
from agui.stores.base import Entry, Members, Store, StoreError

if TYPE_CHECKING:
    from asyncpg import Record

_LAST_POSITION = 2**63 - 1
_LONGEST_TTL = 1e10
_OTHER_DRIVERS_OPTIONS = ("pgbouncer", "connect_timeout")  # asyncpg would send them to the server as settings.


class _Connections:
    def __init__(self, urls: Sequence[str], schema: str, connections: int, timeout: float) -> None:
        from agui.stores._postgres_pool import Pool
        from agui.stores._postgres_tails import Tails

        self.pool = Pool(urls, schema, connections, timeout)
        self.tails = Tails(self.pool)

    async def close(self) -> None:
        await self.tails.close()
        await self.pool.close()


class PostgresStore(Store):
    """`url` takes asyncpg's options, `?schema=` and `?connections=`. `timeout` bounds each operation, in seconds."""

    def __init__(self, url: str, *, schema: str = "agui", connections: int = 10, timeout: float = 5.0) -> None:
        if find_spec("asyncpg") is None:
            raise ImportError("The PostgreSQL store needs the 'postgres' extra of agui-server, which installs asyncpg")
        parts = split_url(url, "PostgreSQL")
        options = {name: value for name, value in parts.options.items() if name not in _OTHER_DRIVERS_OPTIONS}
        self._schema = schema = options.pop("schema", schema)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,62}", schema):
            raise ValueError("The PostgreSQL store's schema must be a name of at most 63 letters, digits, _ and -")
        size = options.pop("connections", str(connections))
        if not size.isdecimal() or int(size) < 1:
            raise ValueError("The PostgreSQL store's connections must be a whole number above 0")
        options.setdefault("target_session_attrs", "primary")  # A standby may not have the latest claims.
        login, at, hosts = parts.netloc.rpartition("@")
        urls = [f"postgresql://{login}{at}{host}{parts.path}?{urlencode(options)}" for host in hosts.split(",")]
        self._write_failed = False
        self._connections = PerLoop(lambda: _Connections(urls, schema, int(size), timeout), _Connections.close)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        hashed = [_key(key) for key in keys]
        found = {row[0]: row[1] for row in await self._fetch(sql.GET, sql.array(hashed))} if keys else {}
        return [found.get(key) for key in hashed]

    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        return await self.__write(entries, expect or {}, {})

    async def __write(
        self, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None], members: Members
    ) -> bool:
        try:
            # While a standby is missing, each try would leave a record of work that was then not started.
            if self._write_failed:
                await self._fetch(sql.WRITE, *_records({"\0ping": Entry(b"", 1)}, {}))
                self._write_failed = False
            statement, more = (sql.COMMIT, _members(members)) if members else (sql.WRITE, ())
            (row,) = await self._fetch(statement, *_records(entries, expect), *more)
        except StoreError:
            self._write_failed = True
            raise
        return bool(row[0])

    _agui_commit = __write

    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        await self._fetch(sql.APPEND, _key(log), position, value, _seconds(ttl), self._schema)

    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        clock = asyncio.get_running_loop().time
        key, after, deadline = _key(log), min(max(after, 0), _LAST_POSITION), clock() + wait
        while limit > 0:
            rows = await self._fetch(sql.READ, key, after, limit)
            if rows or clock() >= deadline:
                return [(row[0], row[1]) for row in rows]
            await (await self._connections.get()).tails.wait(key, after, deadline - clock())
        return []

    async def drop(self, log: str) -> None:
        await self._fetch(sql.DROP, _key(log))

    async def index(self, index: str, member: str, ttl: float) -> None:
        await self._fetch(sql.INDEX, _key(index), to_bytes(member), _seconds(ttl))

    async def unindex(self, index: str, members: Sequence[str]) -> None:
        if members:
            await self._fetch(sql.UNINDEX, _key(index), sql.array(map(to_bytes, members)))

    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        return [from_bytes(row[0]) for row in await self._fetch(sql.MEMBERS, _key(index), to_bytes(after), limit)]

    async def ping(self) -> None:
        await rehearse(self)

    async def close(self) -> None:
        await self._connections.close()

    async def _fetch(self, statement: str, *arguments: object) -> "list[Record]":
        return await (await self._connections.get()).pool.fetch(statement, *arguments)


def _records(entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None]) -> Sequence[object]:
    return (
        sql.array(map(_key, entries)),
        [name[:200].encode("unicode_escape").decode() for name in entries],
        sql.array(b"" if entry is None else entry.value for entry in entries.values()),
        [None if entry is None else str(_seconds(entry.ttl)) for entry in entries.values()],
        sql.array(map(_key, expect)),
        sql.array(expect.values()),
    )


def _members(members: Members) -> Sequence[object]:
    return (
        sql.array(_key(index) for index, _ in members),
        sql.array(to_bytes(member) for _, member in members),
        [None if ttl is None else str(_seconds(ttl)) for ttl in members.values()],
    )


def _key(name: str) -> bytes:
    return hashlib.sha256(to_bytes(name)).digest()


def _seconds(ttl: float) -> float:
    return min(max(ttl, 0), _LONGEST_TTL)
