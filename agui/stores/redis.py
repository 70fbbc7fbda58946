"""A store in Redis or Valkey, shared by any number of machines."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from agui._per_loop import PerLoop
from agui.stores import _redis_scripts as scripts
from agui.stores._addresses import split_url
from agui.stores._names import from_bytes, to_bytes
from agui.stores._rehearsal import rehearse
from agui.stores.base import Entry, Members, Store, StoreError

if TYPE_CHECKING:
    from agui.stores._redis_primary import Link, Primary

T = TypeVar("T")

_LONGEST_BLOCK = 5.0  # A longer wait is made of several, so that a dead server is noticed.
_LAST_ID = 2**63 - 1


class RedisStore(Store):
    """`url` takes redis-py's forms and options, `redis+sentinel://`, `?prefix=` and `?replicas=`.

    A write counts once `replicas` replicas have it. `timeout` bounds each operation, in seconds.
    """

    def __init__(self, url: str, *, prefix: str = "agui:", timeout: float = 5.0, replicas: int = 0) -> None:
        if find_spec("redis") is None:
            raise ImportError("The Redis store needs the 'redis' extra of agui-server, which installs redis-py")
        parts = split_url(url, "Redis")
        if parts.scheme.endswith("+sentinel") and not parts.path.strip("/"):
            raise ValueError("A Sentinel URL names its primary: redis+sentinel://host:26379,host:26379/NAME")
        prefix, count = parts.options.pop("prefix", prefix), parts.options.pop("replicas", str(replicas))
        if not count.isdecimal():
            raise ValueError("The Redis store's replicas must be a whole number")
        self._replicas = int(count)
        self._short_of_replicas = False
        self._timeout = timeout

        def primary() -> "Primary":
            from agui.stores._redis_primary import Primary

            return Primary(parts, to_bytes(prefix), timeout)

        self._primary = PerLoop(primary, lambda made: made.close())

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        return list(await self._do(lambda link: link.send("MGET", *(_key(link, f"v:{key}") for key in keys))))

    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        return await self.__write(entries, expect or {}, {})

    async def __write(
        self, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None], members: Members
    ) -> bool:
        arguments: list[int | bytes] = [len(expect), len(expect) + len(entries)]
        for value in expect.values():
            arguments += (0, b"") if value is None else (1, value)
        for entry in entries.values():
            arguments += (0, b"") if entry is None else (_milliseconds(entry.ttl), entry.value)
        names = [f"v:{key}" for key in (*expect, *entries)]
        for (index, member), ttl in members.items():
            names += _index_names(index)
            arguments += (b"" if ttl is None else _milliseconds(ttl), to_bytes(member))
        if not self._replicas:
            return bool(await self._script(scripts.WRITE, names, *arguments))
        if self._short_of_replicas:  # Else each try would leave a record of work that was then not started.
            await self._do(lambda link: self._replicated(link, ["v:\0ping"], [0, 1, 1000, b""]))
        return await self._do(lambda link: self._replicated(link, names, arguments))

    _agui_commit = __write

    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        await self._script(scripts.APPEND, [f"l:{log}"], f"{position}-0", value, _milliseconds(ttl))

    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + wait

        def xread(link: "Link") -> Awaitable[Any]:
            streams = ("COUNT", limit, "STREAMS", _key(link, f"l:{log}"), f"{min(max(after, 0), _LAST_ID)}-0")
            if block:
                return link.send_blocking("XREAD", "BLOCK", math.ceil(block * 1000), *streams)
            return link.send("XREAD", *streams)

        while limit > 0:
            block = min(max(deadline - clock(), 0), _LONGEST_BLOCK)
            if found := await self._do(xread, extra_time=block):
                return [(int(entry_id.partition(b"-")[0]), fields[b"v"]) for entry_id, fields in found[0][1]]
            if clock() >= deadline:
                break
        return []

    async def drop(self, log: str) -> None:
        await self._do(lambda link: link.send("UNLINK", _key(link, f"l:{log}")))

    async def index(self, index: str, member: str, ttl: float) -> None:
        await self._script(scripts.INDEX, _index_names(index), to_bytes(member), _milliseconds(ttl))

    async def unindex(self, index: str, members: Sequence[str]) -> None:
        if members:
            await self._script(scripts.UNINDEX, _index_names(index), *map(to_bytes, members))

    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        while (found := await self._script(scripts.MEMBERS, _index_names(index), to_bytes(after), limit)) == 0:
            pass
        return [from_bytes(member) for member in found]

    async def ping(self) -> None:
        await rehearse(self)

    async def close(self) -> None:
        await self._primary.close()

    async def _script(self, script: str, names: Sequence[str], *arguments: object) -> Any:
        from redis.exceptions import NoScriptError

        async def evaluate(link: "Link") -> Any:
            keys = [_key(link, name) for name in names]
            try:
                return await link.send("EVALSHA", _digest(script), len(keys), *keys, *arguments)
            except NoScriptError:
                return await link.send("EVAL", script, len(keys), *keys, *arguments)

        return await self._do(evaluate)

    async def _replicated(self, link: "Link", names: Sequence[str], arguments: Sequence[int | bytes]) -> bool:
        # WAIT is about its own connection's writes, and a pipeline keeps to one connection.
        pipeline = link.commands.pipeline(transaction=False)
        pipeline.execute_command("EVAL", scripts.WRITE, len(names), *(_key(link, name) for name in names), *arguments)
        pipeline.execute_command("WAIT", self._replicas, max(_milliseconds(self._timeout / 2), 1))
        written, reached = await pipeline.execute(raise_on_error=False)
        for reply in (written, reached):
            if isinstance(reply, Exception):
                raise reply  # The pipeline's own error would quote the command, with its values.
        self._short_of_replicas = reached < self._replicas
        if self._short_of_replicas:
            raise StoreError(f"A write to Redis reached {reached} of the {self._replicas} replicas that it needs")
        return bool(written)

    async def _do(self, operation: Callable[["Link"], Awaitable[T]], *, extra_time: float = 0) -> T:
        from redis.exceptions import RedisError

        from agui.stores._redis_primary import is_misdirected

        primary = await self._primary.get()
        deadline = asyncio.get_running_loop().time() + self._timeout + extra_time
        for last_try in (False, True):
            try:
                async with primary.linked() as link, asyncio.timeout_at(deadline):
                    return await operation(link)
            except TimeoutError as error:
                raise StoreError("The Redis store did not answer in time") from error
            except (RedisError, OSError) as error:
                if last_try or not is_misdirected(error):
                    raise StoreError(f"The Redis store failed: {error}") from error
        raise AssertionError("the last try returns or raises")


def _key(link: "Link", name: str) -> bytes:
    return link.prefix + to_bytes(name)


def _index_names(index: str) -> list[str]:
    return [f"i:{index}", f"x:{index}"]


def _milliseconds(ttl: float) -> int:
    return max(math.ceil(min(ttl, 1e10) * 1000), 0)


@cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()
