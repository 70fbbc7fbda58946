"""A store in one SQLite file, shared by the processes of one machine."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from pathlib import Path
from typing import Any, TypeVar

from agui.stores import _sqlite_file as file
from agui.stores._futures import settle
from agui.stores._names import to_bytes
from agui.stores._sqlite_threads import Job, Reader, Stop, Worker, Writer
from agui.stores.base import Entry, Members, Store, StoreError

T = TypeVar("T")

_SLACK_SECONDS = 5.0


class _Threads:
    def __init__(self, path: Path, timeout: float) -> None:
        self.reader = Reader(path, timeout)
        self.writer = Writer(path, timeout)
        for worker in (self.reader, self.writer):  # A store that is dropped unclosed leaves no thread behind.
            weakref.finalize(self, worker.inbox.put, Stop()).atexit = False


class SQLiteStore(Store):
    """The file and its folder are made on first use. `timeout` is how many seconds to wait for another's lock."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 5.0) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("SQLiteStore needs a file; use MemoryStore (memory://) to keep nothing")
        self._given = Path(path).expanduser()
        self.path = self._given.absolute()
        self._timeout = timeout
        self._starting = threading.Lock()
        self._running: _Threads | None = None
        self._deadlines: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Deadlines] = weakref.WeakKeyDictionary()
        _stores.add(self)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._call(self._threads().reader, file.get, list(keys)) if keys else []

    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        return await self._call(self._threads().writer, file.write, dict(entries), dict(expect or {}), durable=True)

    async def _agui_commit(
        self, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None], members: Members
    ) -> bool:
        arguments = dict(entries), dict(expect), dict(members)
        return await self._call(self._threads().writer, file.commit, *arguments, durable=True)

    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        threads, name = self._threads(), to_bytes(log)
        await self._call(threads.writer, file.append, name, position, value, ttl)
        threads.reader.notify(name)

    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        arguments = (to_bytes(log), after, limit)
        if wait > 0:
            reader = self._threads().reader
            job = Job(asyncio.get_running_loop().create_future(), file.read, arguments, waits=True)
            timer = job.future.get_loop().call_later(wait, settle, job.future, None)
            reader.inbox.put(job)
            try:
                entries: list[tuple[int, bytes]] | None = await job.future
            finally:
                timer.cancel()
            if entries is not None:
                return entries
        # After a wait too: a short one can end before the thread has looked at all.
        return await self._call(self._threads().reader, file.read, *arguments)

    async def drop(self, log: str) -> None:
        await self._call(self._threads().writer, file.drop, to_bytes(log))

    async def index(self, index: str, member: str, ttl: float) -> None:
        await self._call(self._threads().writer, file.index, index, member, ttl)

    async def unindex(self, index: str, members: Sequence[str]) -> None:
        if members:
            await self._call(self._threads().writer, file.unindex, index, list(members))

    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        return await self._call(self._threads().reader, file.members, index, after, limit)

    async def ping(self) -> None:
        # Only a real write finds a full, locked or read-only file.
        await self._call(self._threads().writer, file.write, {"\0ping": Entry(b"", 0)}, {})

    async def close(self) -> None:
        threads, self._running = self._running, None
        if threads:
            for worker in (threads.reader, threads.writer):
                stopped = asyncio.get_running_loop().create_future()
                worker.inbox.put(Stop(stopped))
                await asyncio.wait([stopped], timeout=3 * self._timeout)

    def _close_before_fork(self) -> None:
        threads, self._running = self._running, None
        for worker in (threads.reader, threads.writer) if threads else ():
            worker.inbox.put(Stop())
            worker.thread.join(3 * self._timeout)

    def _threads(self) -> _Threads:
        with self._starting:
            if self._running is None:
                self._refuse_lost_slash()
                self._running = _Threads(self.path, self._timeout)
            return self._running

    def _refuse_lost_slash(self) -> None:
        """`sqlite:///data/x.db` is relative. If `/data` was meant, claims would quietly miss the volume."""
        rooted = Path("/", self._given)
        if not self.path.parent.is_dir() and rooted.parent.is_dir():
            raise StoreError(
                f"The store's path {self._given} is relative, and its folder does not exist. "
                f"For {rooted}, write four slashes: sqlite:///{rooted}"
            )

    async def _call(self, worker: Worker, statement: Callable[..., T], *arguments: Any, durable: bool = False) -> T:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        if (deadlines := self._deadlines.get(loop)) is None:
            deadlines = self._deadlines[loop] = _Deadlines()
        # A job may wait out the lock behind another batch and then for its own. Past that, the disk is stuck.
        deadlines.add(future, 2 * self._timeout + _SLACK_SECONDS)
        worker.inbox.put(Job(future, statement, arguments, durable))
        try:
            return await future
        finally:
            del deadlines[future]


class _Deadlines(dict["asyncio.Future[Any]", float]):
    """Those of one loop's jobs, the earliest first. They share a timer, which costs as much as a quick job."""

    _is_timed = False

    def add(self, future: "asyncio.Future[Any]", seconds: float) -> None:
        loop = future.get_loop()
        self[future] = loop.time() + seconds
        if not self._is_timed:
            self._give_up_on_late(loop)

    def _give_up_on_late(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_timed = False
        for future, deadline in self.items():
            if deadline > loop.time():
                self._is_timed = True
                loop.call_at(deadline, self._give_up_on_late, loop, context=Context())
                return
            settle(future, StoreError("The SQLite store did not answer in time"))


def _before_fork() -> None:
    """A child would inherit SQLite's belief that it holds locks, but not the locks, and could corrupt the file."""
    for store in list(_stores):
        store._close_before_fork()


_stores: weakref.WeakSet[SQLiteStore] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
