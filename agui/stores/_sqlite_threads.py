"""The two threads behind a SQLite store. Reads have their own, so that they never wait for a lock or an fsync."""

import asyncio
import logging
import queue
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agui.stores import _sqlite_file as file
from agui.stores._futures import settle_from_thread
from agui.stores.base import StoreError

logger = logging.getLogger("agui.stores")

POLL_INTERVAL = 0.02
PURGE_INTERVAL = 30.0


class Job(NamedTuple):
    future: "asyncio.Future[Any]"
    statement: Callable[..., Any]
    arguments: tuple[Any, ...]
    durable: bool = False
    waits: bool = False
    """A read that stays parked until its log grows or its future is done."""


class Stop(NamedTuple):
    future: "asyncio.Future[None] | None" = None


class Worker(ABC):
    """A thread with one connection, which takes whatever has queued up as one batch."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.inbox: queue.SimpleQueue[Job | Stop | None] = queue.SimpleQueue()
        self._path = path
        self._timeout = timeout
        self._db: sqlite3.Connection | None = None
        self.thread = threading.Thread(target=self._serve, name="agui-sqlite", daemon=True)
        self.thread.start()

    @abstractmethod
    def _patience(self) -> float | None:
        """How long to wait for a job before calling `_work` with none."""

    @abstractmethod
    def _work(self, jobs: list[Job]) -> None: ...

    def _stopping(self) -> None:  # noqa: B027
        pass

    def _serve(self) -> None:
        stop = None
        while stop is None:
            stop = self._take_batch()
        self._stopping()
        self._disconnect()
        if stop.future:
            settle_from_thread(stop.future, None)

    def _take_batch(self) -> Stop | None:
        try:
            items = [self.inbox.get(timeout=self._patience())]
        except queue.Empty:
            items = []
        items += [self.inbox.get() for _ in range(self.inbox.qsize())]
        self._work([item for item in items if isinstance(item, Job)])
        return next((item for item in items if isinstance(item, Stop)), None)

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = file.connect(self._path, self._timeout)
        return self._db

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()  # Which also rolls back.
            self._db = None

    def _fail(self, jobs: list[Job], cause: Exception) -> None:
        self._disconnect()
        for job in jobs:
            error = StoreError(str(cause) if isinstance(cause, StoreError) else f"The SQLite store failed: {cause}")
            error.__cause__ = cause
            settle_from_thread(job.future, error)


def _is_outage(error: Exception) -> bool:
    """Whether an error is the file's fault, and so would hit every job, rather than one job's."""
    return isinstance(error, sqlite3.OperationalError | OSError | StoreError)


class Writer(Worker):
    """Commits each batch as one transaction, so that writers who arrive together share an fsync."""

    _purge_at = 0.0
    _synchronous: tuple[sqlite3.Connection, bool] | None = None

    def _patience(self) -> float | None:
        # The pause between steps of a long purge lets other processes take the lock.
        return None if self._db is None else max(self._purge_at - time.monotonic(), POLL_INTERVAL)

    def _work(self, jobs: list[Job]) -> None:
        if jobs:
            self._commit(jobs)
        if self._db is not None and time.monotonic() >= self._purge_at:
            self._purge()

    def _begin(self, durable: bool) -> sqlite3.Connection:
        db = self._connection()
        if self._synchronous != (db, durable):
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._synchronous = (db, durable)
        db.execute("BEGIN IMMEDIATE")
        return db

    def _commit(self, jobs: list[Job]) -> None:
        try:
            db = self._begin(any(job.durable for job in jobs))
            results = [job.statement(db, *job.arguments) for job in jobs]
            db.execute("COMMIT")
        except Exception as error:
            if len(jobs) == 1 or _is_outage(error):
                self._fail(jobs, error)
                return
            self._disconnect()
            for job in jobs:
                self._commit([job])
        else:
            for job, result in zip(jobs, results, strict=True):
                settle_from_thread(job.future, result)

    def _purge(self) -> None:
        more = False
        try:
            db = self._begin(durable=False)
            more = file.purge(db)
            db.execute("COMMIT")
        except Exception as error:
            self._disconnect()
            logger.warning("Could not purge the SQLite store: %s", error)
        self._purge_at = 0.0 if more else time.monotonic() + PURGE_INTERVAL


class Reader(Worker):
    """Runs reads, and watches the logs that parked reads wait on, with one query for all of them."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.parked: dict[bytes, list[Job]] = {}
        self.grown: set[bytes] = set()
        self._poll_at = 0.0
        self._data_version = -1
        super().__init__(path, timeout)

    def notify(self, log: bytes) -> None:
        """This process appended to a log, so its readers need not wait for the next poll."""
        if log in self.parked:
            self.grown.add(log)
            self.inbox.put(None)

    def _patience(self) -> float | None:
        return max(self._poll_at - time.monotonic(), 0) if self.parked else None

    def _work(self, jobs: list[Job]) -> None:
        while self.grown:
            jobs += self.parked.pop(self.grown.pop(), ())
        if self.parked and time.monotonic() >= self._poll_at:
            jobs += self._poll()
        for done, job in enumerate(jobs):
            try:
                result = job.statement(self._connection(), *job.arguments)
            except Exception as error:
                if _is_outage(error):
                    self._fail(jobs[done:], error)
                    return
                self._fail([job], error)
                continue
            if job.waits and not result:
                self.parked.setdefault(job.arguments[0], []).append(job)
            else:
                settle_from_thread(job.future, result)

    def _poll(self) -> list[Job]:
        """Unpark the reads whose logs have grown, and forget those that nobody waits for any more."""
        self._poll_at = time.monotonic() + POLL_INTERVAL
        try:
            db = self._connection()
            (version,) = db.execute("PRAGMA data_version").fetchone()
            last = file.last_positions(db, list(self.parked)) if version != self._data_version else {}
        except Exception as error:
            self._fail(self._unpark_all(), error)
            return []
        self._data_version = version
        ready = []
        parked: dict[bytes, list[Job]] = {}
        for job in self._unpark_all():
            log, after, _ = job.arguments
            if last.get(log, after) > after:
                ready.append(job)
            elif not job.future.done():
                parked.setdefault(log, []).append(job)
        self.parked = parked
        return ready

    def _unpark_all(self) -> list[Job]:
        parked, self.parked = self.parked, {}
        return [job for jobs in parked.values() for job in jobs]

    def _disconnect(self) -> None:
        super()._disconnect()
        self._data_version = -1  # Versions compare within one connection only.

    def _stopping(self) -> None:
        for job in self._unpark_all():
            settle_from_thread(job.future, [])
