"""A store in Redis or Valkey, shared by any number of machines."""

import asyncio
import hashlib
import logging
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from agui._per_loop import PerLoop
from agui.stores import _redis_scripts as scripts
from agui.stores._names import from_bytes, to_bytes
from agui.stores.base import Entry, Store, StoreError

logger = logging.getLogger("agui.stores")

FORMAT = 1
_COMMAND_CONNECTIONS = 32
_LONGEST_BLOCK = 5.0  # A longer wait is made of several, so that a dead server is noticed.
_LAST_ID = 2**63 - 1


class _Clients:
    """A blocked read holds its connection, so reads have their own pool and cannot starve a claim."""

    def __init__(self, url: str) -> None:
        from redis.asyncio import BlockingConnectionPool, ConnectionPool, Redis
        from redis.asyncio.retry import Retry
        from redis.backoff import NoBackoff

        # No retries: a conditional write that is sent twice reports a conflict with itself.
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2, "socket_timeout": None}
        bounded = BlockingConnectionPool.from_url(url, max_connections=_COMMAND_CONNECTIONS, timeout=None, **options)
        self.commands = Redis.from_pool(bounded)
        self.tails = Redis.from_pool(ConnectionPool.from_url(url, max_connections=2**31, **options))

    async def close(self) -> None:
        for client in (self.commands, self.tails):
            with suppress(Exception):  # The server may be gone, and there is nothing left to lose.
                await client.aclose()


class RedisStore(Store):
    """`url` takes redis-py's forms and options, and `?prefix=`. `timeout` bounds each operation, in seconds."""

    def __init__(self, url: str, *, prefix: str = "agui:", timeout: float = 5.0) -> None:
        if find_spec("redis") is None:
            raise ImportError("The Redis store needs the 'redis' extra of agui-server, which installs redis-py")
        address, _, query = url.partition("?")
        try:
            _ = urlsplit(address).port
        except ValueError:  # Its message would quote what may be part of a password.
            raise ValueError("The Redis URL has no valid port; a password must be percent-encoded") from None
        options = dict(parse_qsl(query))
        self._prefix = to_bytes(options.pop("prefix", prefix))
        self._timeout = timeout
        self._checked = False
        self._clients = PerLoop(lambda: _Clients(f"{address}?{urlencode(options)}"), _Clients.close)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        async with self._connected() as clients:
            return list(await _send(clients.commands, "MGET", *(self._key(b"v:", key) for key in keys)))

    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        expect = expect or {}
        arguments: list[int | bytes] = [len(expect)]
        for value in expect.values():
            arguments += (0, b"") if value is None else (1, value)
        for entry in entries.values():
            arguments += (0, b"") if entry is None else (_milliseconds(entry.ttl), entry.value)
        keys = [self._key(b"v:", key) for key in (*expect, *entries)]
        return bool(await self._script(scripts.WRITE, keys, *arguments))

    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        await self._script(scripts.APPEND, [self._key(b"l:", log)], f"{position}-0", value, _milliseconds(ttl))

    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + wait
        streams = ("COUNT", limit, "STREAMS", self._key(b"l:", log), f"{min(max(after, 0), _LAST_ID)}-0")
        while limit > 0:
            block = min(max(deadline - clock(), 0), _LONGEST_BLOCK)
            async with self._connected(extra_time=block) as clients:
                if block:
                    found = await _send(clients.tails, "XREAD", "BLOCK", math.ceil(block * 1000), *streams)
                else:
                    found = await _send(clients.commands, "XREAD", *streams)
            if found:
                return [(int(entry_id.partition(b"-")[0]), fields[b"v"]) for entry_id, fields in found[0][1]]
            if clock() >= deadline:
                break
        return []

    async def drop(self, log: str) -> None:
        async with self._connected() as clients:
            await _send(clients.commands, "UNLINK", self._key(b"l:", log))

    async def index(self, index: str, member: str, ttl: float) -> None:
        await self._script(scripts.INDEX, self._index_keys(index), to_bytes(member), _milliseconds(ttl))

    async def unindex(self, index: str, members: Sequence[str]) -> None:
        if members:
            await self._script(scripts.UNINDEX, self._index_keys(index), *map(to_bytes, members))

    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        while (found := await self._script(scripts.MEMBERS, self._index_keys(index), to_bytes(after), limit)) == 0:
            pass
        return [from_bytes(member) for member in found]

    async def ping(self) -> None:
        # PING succeeds on a replica and on a server that is out of memory, and neither can take a claim.
        await self.write({"\0ping": Entry(b"", 1)})

    async def close(self) -> None:
        await self._clients.close()

    def _key(self, kind: bytes, name: str) -> bytes:
        return self._prefix + kind + to_bytes(name)

    def _index_keys(self, index: str) -> list[bytes]:
        return [self._key(b"i:", index), self._key(b"x:", index)]

    async def _script(self, script: str, keys: Sequence[bytes], *arguments: object) -> Any:
        from redis.exceptions import NoScriptError

        async with self._connected() as clients:
            try:
                return await _send(clients.commands, "EVALSHA", _digest(script), len(keys), *keys, *arguments)
            except NoScriptError:
                return await _send(clients.commands, "EVAL", script, len(keys), *keys, *arguments)

    @asynccontextmanager
    async def _connected(self, extra_time: float = 0) -> AsyncIterator[_Clients]:
        from redis.exceptions import RedisError

        clients = await self._clients.get()
        try:
            async with asyncio.timeout(self._timeout + extra_time):
                if not self._checked:
                    await self._check(clients.commands)
                yield clients
        except TimeoutError as error:
            raise StoreError("The Redis store did not answer in time") from error
        except (RedisError, OSError) as error:
            raise StoreError(f"The Redis store failed: {error}") from error

    async def _check(self, client: Any) -> None:
        from redis.exceptions import ResponseError

        marker = self._prefix + b"format"
        found = await client.get(marker)
        if found is None:
            await client.set(marker, FORMAT, nx=True)
        elif not found.isdigit() or int(found) > FORMAT:
            raise StoreError(f"The Redis store has a format newer than this release's {FORMAT}; upgrade agui-server")
        info = {}
        with suppress(ResponseError):  # An access list may forbid it.
            info = await client.info()
        if self._checked:  # Another operation got here first.
            return
        self._checked = True
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            logger.warning("Redis may evict claims, and a tool could then run twice; set maxmemory-policy noeviction")
        if info.get("aof_enabled") == 0:
            logger.warning("Redis loses recent claims if it restarts; set appendonly yes and appendfsync always")


async def _send(client: Any, *command: object) -> Any:
    return await client.execute_command(*command)


def _milliseconds(ttl: float) -> int:
    return max(math.ceil(min(ttl, 1e10) * 1000), 0)


@cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()
