"""One event loop's connections to PostgreSQL. They make the schema on first use, and delete what has expired."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

import asyncpg

from agui.stores import _postgres_sql as sql
from agui.stores.base import StoreError

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

logger = logging.getLogger("agui.stores")

PURGE_SECONDS = 30.0
_CANCEL_SECONDS = 1.0
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_MADE_ALREADY = (
    asyncpg.UniqueViolationError,
    asyncpg.DuplicateSchemaError,
    asyncpg.DuplicateTableError,
    asyncpg.DuplicateObjectError,
)


class Pool:
    def __init__(self, urls: Sequence[str], schema: str, connections: int, timeout: float) -> None:
        """`urls` has one for each server that may be the primary."""
        self.schema = schema
        self._urls = list(urls)
        self._timeout = timeout
        self._pool = asyncpg.create_pool(min_size=0, max_size=connections, connect=self.connect, reset=_as_it_is)
        self._abandoning: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()
        self._purging: asyncio.Task[None] | None = None

    async def fetch(self, statement: str, *arguments: object) -> list[asyncpg.Record]:
        async with self.bounded():
            if self._purging is None:
                await self._open()
            while True:
                # Both mean that nothing was written. The first comes where the default isolation is a stricter one.
                with suppress(asyncpg.SerializationError, asyncpg.DeadlockDetectedError):
                    return await self._fetch(statement, *arguments)

    async def connect(self, *_: object, **options: Any) -> "asyncpg.Connection[asyncpg.Record]":
        """A new connection, which is the caller's to end. Given several hosts, asyncpg never gets past a silent one."""
        # A statement with a name belongs to one session, and behind a pooler the next may run in another.
        connect = partial(asyncpg.connect, statement_cache_size=0, **options)
        *others, last = self._urls
        for url in others:
            with suppress(*_FAILURES):  # OSError includes a timeout.
                return await connect(url, timeout=self._timeout / 3)
            self._urls.remove(url)
            self._urls.append(url)  # It is not the first to be asked next time.
        return await connect(last)

    @asynccontextmanager
    async def bounded(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError as error:
            raise StoreError("The PostgreSQL store did not answer in time") from error
        except _FAILURES as error:
            # Without the error's detail, which can quote a row.
            raise StoreError(f"The PostgreSQL store failed: {str(error).partition(chr(10))[0]}") from error

    async def close(self) -> None:
        if self._purging is not None:
            self._purging.cancel()
            await asyncio.wait([self._purging])
        if self._abandoning:
            await asyncio.wait(self._abandoning)
        with suppress(asyncpg.InterfaceError):  # It was never opened.
            self._pool.terminate()
        await asyncio.sleep(0)  # Sockets close on the loop's next turn.

    async def _fetch(self, statement: str, *arguments: object) -> list[asyncpg.Record]:
        connection, abandoning = await self._pool.acquire(), None
        try:
            text = statement.format(schema=f'"{self.schema}"')
            if statement is sql.CREATE:
                await connection.execute(text)
                return []
            return await connection.fetch(text, *arguments)
        except asyncpg.ReadOnlySQLTransactionError:
            await self._pool.expire_connections()  # The address may lead to the new primary by now.
            raise
        except asyncio.CancelledError:
            self._abandoning.add(abandoning := asyncio.create_task(self._abandon(connection), context=Context()))
            abandoning.add_done_callback(self._abandoning.discard)
            raise
        finally:
            if abandoning is None:
                await self._pool.release(connection)

    async def _abandon(self, connection: "PoolConnectionProxy[asyncpg.Record]") -> None:
        """Let the cancel arrive: a session that waits for a lock or a standby does not notice a closed socket.

        The connection is not used again, since a late cancel could end its next commit's wait for the standby.
        """
        with suppress(*_FAILURES):
            try:
                await asyncio.wait_for(connection.close(), _CANCEL_SECONDS)
            except TimeoutError:
                await self._pool.expire_connections()  # The server is silent, and each would cost a timeout.

    async def _open(self) -> None:
        async with self._opening:
            if self._purging is not None:
                return
            await self._pool
            if (version := await self._version()) > sql.FORMAT:
                raise StoreError(
                    f"The PostgreSQL store has format {version}, and this release reads {sql.FORMAT}; "
                    "upgrade agui-server"
                )
            if (await self._fetch("SHOW fsync"))[0][0] == "off":
                logger.warning("PostgreSQL loses recent claims if its machine stops; set fsync = on")
            self._purging = asyncio.create_task(self._purge(), context=Context())

    async def _version(self) -> int:
        with suppress(asyncpg.UndefinedTableError):
            return int((await self._fetch(sql.VERSION))[0][0])
        # It is one transaction. Of replicas that start together one wins, and the others wait for it and then fail.
        with suppress(*_MADE_ALREADY):
            await self._fetch(sql.CREATE)
        try:
            return int((await self._fetch(sql.VERSION))[0][0])
        except asyncpg.UndefinedTableError:
            raise StoreError(
                f"The schema {self.schema} holds another application's tables; give the store its own with ?schema="
            ) from None

    async def _purge(self) -> None:
        while True:
            await asyncio.sleep(PURGE_SECONDS)
            with suppress(StoreError):
                for statement in sql.PURGES:
                    while await self.fetch(statement):
                        pass


async def _as_it_is(connection: object) -> None:
    """No statement changes its session, so a connection goes back to the pool without a round trip."""
