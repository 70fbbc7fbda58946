"""Finding the Redis that takes writes, by its address, through Sentinel or in a cluster, and connecting to it."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.exceptions import MovedError, ReadOnlyError, RedisError, ResponseError

from agui.stores._addresses import Url
from agui.stores.base import StoreError

logger = logging.getLogger("agui.stores")

FORMAT = 1
_COMMAND_CONNECTIONS = 32
_IDLE_TAILS = 8
_TRIM_AFTER_SECONDS = 1.0
# No retries: a conditional write that is sent twice reports a conflict with itself.
_FIXED: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2, "socket_timeout": None}
_OVERRULED = {*_FIXED, "decode_responses", "retry_on_timeout", "retry_on_error", "timeout", "legacy_responses"}

Address = tuple[str, int | None]


class Link:
    """The connections to one server. A blocked read holds its own, outside the pool, so it cannot starve a claim."""

    def __init__(self, url: str, prefix: bytes) -> None:
        self.prefix = prefix
        self.users = 0
        self._url = url
        self._idle_tails: list[Redis] = []
        self._trimming: asyncio.Task[None] | None = None
        try:
            pool = BlockingConnectionPool.from_url(url, max_connections=_COMMAND_CONNECTIONS, timeout=None, **_FIXED)
            pool.make_connection()  # type: ignore[no-untyped-call]
        except TypeError as error:
            raise StoreError(f"The Redis URL has an option that redis-py does not know: {error}") from None
        except ValueError as error:
            raise StoreError(f"The Redis URL has a bad option: {error}") from None
        self.commands = Redis.from_pool(pool)

    async def send(self, *command: object) -> Any:
        return await _send(self.commands, *command)

    async def send_blocking(self, *command: object) -> Any:
        client = self._idle_tails.pop() if self._idle_tails else Redis.from_url(self._url, **_FIXED)
        try:
            return await _send(client, *command)
        finally:
            self._idle_tails.append(client)
            if len(self._idle_tails) > _IDLE_TAILS and self._trimming is None:
                self._trimming = asyncio.create_task(self._trim())

    async def _trim(self) -> None:
        """After a moment, since readers who are woken together are about to read again."""
        await asyncio.sleep(_TRIM_AFTER_SECONDS)
        while len(self._idle_tails) > _IDLE_TAILS:
            await asyncio.shield(_close(self._idle_tails.pop(0)))
        self._trimming = None

    async def close(self) -> None:
        if self._trimming:
            self._trimming.cancel()
        for client in (self.commands, *self._idle_tails):
            await _close(client)


class Primary:
    """One event loop's link to the primary. After any failure it is looked for again."""

    def __init__(self, url: Url, prefix: bytes, timeout: float) -> None:
        self._url = url
        self._prefix = prefix
        self._timeout = timeout
        self._options = {name: value for name, value in url.options.items() if name not in _OVERRULED}
        self._sentinel_login = ":".join(
            quote(self._options.pop(f"sentinel_{part}", ""), safe="") for part in ("username", "password")
        )
        self._known = list(url.hosts)
        self._link: Link | None = None
        self._finding = asyncio.Lock()
        self._warned = False

    @asynccontextmanager
    async def linked(self) -> AsyncIterator[Link]:
        link = self._link or await self._find()
        link.users += 1
        try:
            yield link
        except (RedisError, OSError, StoreError):  # OSError includes a timeout.
            if self._link is link:
                self._link = None
            raise
        finally:
            link.users -= 1
            if self._link is not link and not link.users:
                await link.close()

    async def close(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()

    async def _find(self) -> Link:
        async with asyncio.timeout(self._timeout), self._finding:
            untried = len(self._known)
            while self._link is None:
                address = self._known.pop(0)
                self._known.append(address)  # A silent one is not the first to be asked next time.
                untried -= 1
                try:
                    async with asyncio.timeout(self._timeout / 3 if untried else None):
                        self._link = await self._ask(address)
                except (RedisError, OSError, StoreError):
                    if not untried:
                        raise
            return self._link

    async def _ask(self, address: Address) -> Link:
        through_sentinel = self._url.scheme.endswith("+sentinel")
        link = await (self._ask_sentinel(address) if through_sentinel else self._ask_node(address))
        try:
            if through_sentinel and (await link.send("ROLE"))[0] != b"master":
                raise StoreError("The Redis that Sentinel names is not a primary; a failover may be under way")
            await self._check(link)
        except BaseException:
            await link.close()
            raise
        return link

    async def _ask_sentinel(self, address: Address) -> Link:
        _, service, *database = self._url.path.split("/")
        host = _host((address[0], address[1] or 26379))
        sentinel = Link(self._url_of(f"{self._sentinel_login}@{host}", ""), b"")
        try:
            found = await sentinel.send("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        finally:
            await sentinel.close()
        if not found:
            raise StoreError(f"Sentinel knows no primary named {service!r}")
        return self._link_to((found[0].decode(), int(found[1])), "/".join(["", *database]), self._prefix)

    async def _ask_node(self, address: Address) -> Link:
        node = self._link_to(address, self._url.path, self._prefix)
        try:
            slots = []
            with suppress(ResponseError):  # It is not in a cluster, or a proxy hides that.
                slots = await node.send("CLUSTER", "SLOTS")
            prefix = _in_one_slot(self._prefix) if slots or await _keeps_keys_apart(node) else self._prefix
        finally:
            await node.close()
        if not slots and len(self._url.hosts) > 1:
            raise StoreError("The Redis URL names several hosts, which are not a cluster; see redis+sentinel://")
        primary = address
        for first, last, *nodes in slots:
            addresses = [((host or b"").decode() or address[0], port) for host, port, *_ in nodes]
            self._known += [other for other in addresses if other not in self._known]
            if first <= key_slot(prefix) <= last:
                primary = addresses[0]
        return self._link_to(primary, self._url.path, prefix)

    def _link_to(self, address: Address, path: str, prefix: bytes) -> Link:
        login, at, _ = self._url.netloc.rpartition("@")
        return Link(self._url_of(login + at + ("" if self._url.scheme == "unix" else _host(address)), path), prefix)

    def _url_of(self, netloc: str, path: str) -> str:
        return f"{self._url.scheme.removesuffix('+sentinel')}://{netloc}{path}?{urlencode(self._options)}"

    async def _check(self, link: Link) -> None:
        marker = link.prefix + b"format"
        found = await link.send("GET", marker)
        if found is None:
            await link.send("SET", marker, FORMAT, "NX")
        elif not found.isdigit() or int(found) > FORMAT:
            raise StoreError(f"The Redis store has a format newer than this release's {FORMAT}; upgrade agui-server")
        if self._warned:
            return
        info = {}
        with suppress(ResponseError):  # An access list may forbid it.
            info = await link.send("INFO")
        self._warned = True
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            logger.warning("Redis may evict claims, and a tool could then run twice; set maxmemory-policy noeviction")
        if info.get("aof_enabled") == 0:
            logger.warning("Redis loses recent claims if it restarts; set appendonly yes and appendfsync always")


def is_misdirected(error: BaseException) -> bool:
    """Whether a server refused a command because another is the primary, so that nothing of it was done."""
    return isinstance(error, ReadOnlyError | MovedError) or str(error).startswith("MOVED ")


async def _keeps_keys_apart(node: Link) -> bool:
    try:
        await node.send("MGET", *(b"%bv:%d" % (node.prefix, number) for number in range(4)))
    except ResponseError as error:
        if "same slot" not in str(error):
            raise
        return True
    return False


def _in_one_slot(prefix: bytes) -> bytes:
    """A claim is several keys that change together, which a cluster allows only under one hash tag."""
    return prefix if re.match(rb"[^{]*\{[^}]+\}", prefix) else b"{%b}:" % (prefix.removesuffix(b":") or b"agui")


def _host(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port or 6379}" if ":" in host else f"{host}:{port or 6379}"


async def _send(client: Any, *command: object) -> Any:
    return await client.execute_command(*command)


async def _close(client: Redis) -> None:
    with suppress(Exception):  # The server may be gone, and there is nothing left to lose.
        await client.aclose()
