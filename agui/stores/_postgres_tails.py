"""Waking the readers that wait for a log in PostgreSQL. One task and one connection serve all of a loop's readers."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from contextvars import Context

import asyncpg

from agui.stores import _postgres_sql as sql
from agui.stores._futures import settle
from agui.stores._postgres_pool import Pool
from agui.stores.base import StoreError

_RENEW_SECONDS = 5.0
_WATCHED_SECONDS = 3 * _RENEW_SECONDS
_POLL_SECONDS = 0.1


class Tails:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._readers: dict[bytes, dict[asyncio.Future[None], int]] = {}
        self._new: set[bytes] = set()
        self._stirred = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    async def wait(self, log: bytes, after: int, seconds: float) -> None:
        """Return once the log may have an entry past `after`, or the time is up."""
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()
        self._readers.setdefault(log, {})[woken] = after
        self._new.add(log)
        self._stirred.set()
        if self._watching is None:
            self._watching = asyncio.create_task(self._watch(), context=Context())
        timer = loop.call_later(seconds, settle, woken, None)
        try:
            await woken
        finally:
            timer.cancel()
            del self._readers[log][woken]
            if not self._readers[log]:
                del self._readers[log]

    async def close(self) -> None:
        if watching := self._watching:
            watching.cancel()
            await asyncio.wait([watching])

    async def _watch(self) -> None:
        connection = None
        outcome: StoreError | None = None
        try:
            async with self._pool.bounded():
                connection = await self._pool.connect()
                # A pooler makes up the process id that it gives a client, and does not pass notifications on.
                direct = connection.get_server_pid() == await connection.fetchval("SELECT pg_backend_pid()")
                if direct:
                    await connection.add_listener(self._pool.schema, self._notified)
                    connection.add_termination_listener(self._stir)
            await (self._listen(connection) if direct else self._poll())
        except StoreError as error:
            outcome = error
        finally:
            self._watching = None
            if connection is not None:
                connection.terminate()
            for log in self._readers:  # They read again, and start another watch if they must.
                self._wake(log, outcome)

    async def _listen(self, connection: "asyncpg.Connection[asyncpg.Record]") -> None:
        clock = asyncio.get_running_loop().time
        while True:
            renew_at = clock() + _RENEW_SECONDS
            self._new = set(self._readers)
            while clock() < renew_at:
                if connection.is_closed():
                    return
                self._stirred.clear()
                logs, self._new = self._new, set()
                await self._look(sql.WATCH, logs, _WATCHED_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(renew_at):
                        await self._stirred.wait()
            if not self._readers:
                return
            async with self._pool.bounded():
                await connection.execute("SELECT")  # A connection that died in silence would just never notify.

    async def _poll(self) -> None:
        clock = asyncio.get_running_loop().time
        needed_at = clock()
        while self._readers or clock() - needed_at < _RENEW_SECONDS:
            if self._readers:
                needed_at = clock()
            self._new.clear()
            await self._look(sql.LAST_POSITIONS, self._readers)
            await asyncio.sleep(_POLL_SECONDS)

    async def _look(self, statement: str, logs: Collection[bytes], *arguments: object) -> None:
        for log, last, *_ in await self._pool.fetch(statement, sql.array(logs), *arguments) if logs else ():
            for woken, after in self._readers.get(log, {}).items():
                if last > after:
                    settle(woken, None)

    def _notified(self, connection: object, pid: int, channel: str, payload: object) -> None:
        with suppress(ValueError):  # Another application uses the channel too.
            self._wake(bytes.fromhex(str(payload)), None)

    def _stir(self, connection: object) -> None:
        self._stirred.set()

    def _wake(self, log: bytes, outcome: StoreError | None) -> None:
        for woken in self._readers.get(log, ()):
            settle(woken, outcome)
