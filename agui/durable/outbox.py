"""Work that must be done at least once, after the change that calls for it, whichever process lives to do it.

A job is written in the same conditional write as its change, so there is never one without the other. Every process
polls for jobs that are due, and takes one by putting it off for as long as a try may last.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from agui._calling import background_context
from agui.durable import records
from agui.interrupts.hashing import digest
from agui.interrupts.pause import now_micros
from agui.ledger.records import Change
from agui.protocol.wire import JsonObject
from agui.stores.base import Store, StoreError

POLL_SECONDS = 0.5
JOBS_AT_ONCE = 32
MAX_DELAY_SECONDS = 600
GIVE_UP_SECONDS = 3 * 24 * 3600
"""From the first try, so that a long outage of the server itself loses nothing."""
KEPT_SECONDS = 30 * 24 * 3600
_LEASE_SLACK = 5
_WRITE_SECONDS = 600
"""A member is listed before its job is written. After this long, that write has lost."""

log = logging.getLogger("agui.durable")


class NotDone(Exception):
    """The job is to be tried again. The message, if there is one, is logged."""


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    work: Callable[[str, JsonObject], Awaitable[object]]
    """Gets the job's id, which is the same on every try, and its body."""
    timeout: float
    busy: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    @property
    def index(self) -> str:
        return _index(self.name)


def _index(queue: str) -> str:
    return f"outbox:{queue}"


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: list[Queue] = []
        self._agents: set[str] = set()
        self._polling: asyncio.Task[None] | None = None

    def queue(self, name: str, work: Callable[[str, JsonObject], Awaitable[object]], timeout: float) -> None:
        self._queues.append(Queue(name, work, timeout))

    async def adding(self, queue: str, agent: str, body: JsonObject, *, due: int = 0) -> Change:
        """Lists a job, and returns its record to be written with its change. That write may yet lose."""
        return await self._listing(queue, f"{_tag(agent)}{secrets.token_hex(12)}", {"body": body, "tries": 0}, due)

    async def _listing(self, queue: str, job_id: str, job: JsonObject, due: int) -> Change:
        due = max(due, now_micros())
        ttl = due / 1_000_000 - time.time() + KEPT_SECONDS
        await self._store.index(_index(queue), records.oldest_first(due, job_id), ttl)
        return Change({f"job:{job_id}": records.encode(job | {"due": due}, ttl)})

    def start(self, agents: Iterable[str]) -> None:
        """Work on these agents' jobs: other servers on the store may have other agents, and tell other receivers."""
        task = self._polling
        if self._queues and (task is None or task.done() or not task.get_loop().is_running()):
            self._agents = set(map(_tag, agents))
            for queue in self._queues:
                queue.busy.clear()
            self._polling = asyncio.create_task(self._poll(), context=background_context())

    async def close(self, patience: float) -> None:
        """What is due gets one last try. The rest waits in the store."""
        if self._polling is None or self._polling.get_loop() is not asyncio.get_running_loop():
            return
        self._polling.cancel()
        self._polling = None
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._drain(self._queues)
        for task in _busy(self._queues):
            task.cancel()

    async def drain(self, agents: Iterable[str], *, only: str | None = None) -> None:
        """Without waiting for a poll, give one try to what is due, in every queue or in the one that is named."""
        self._agents = set(map(_tag, agents))
        await self._drain([queue for queue in self._queues if only in (None, queue.name)])

    async def _drain(self, queues: list[Queue]) -> None:
        """A job may lead to others, as an expiry does to messages, so the last look is made with none at work."""
        tried: set[str] = set()
        while True:
            was_idle, before = not _busy(queues), len(tried)
            for queue in queues:
                with suppress(StoreError):
                    await self._take_from(queue, tried)
            if tasks := _busy(queues):
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            elif was_idle and len(tried) == before:
                return

    async def _poll(self) -> None:
        while True:
            for queue in self._queues:
                with suppress(StoreError):
                    await self._take_from(queue, set())
            if full := [
                task for queue in self._queues if len(queue.busy) >= JOBS_AT_ONCE for task in queue.busy.values()
            ]:
                await asyncio.wait(full, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(POLL_SECONDS)

    async def _take_from(self, queue: Queue, tried: set[str]) -> None:
        """Starts the due jobs that are not in `tried`, and adds them to it."""
        now = now_micros()
        async for members in records.scan(self._store, queue.index):
            due = [member for member in members if records.time_of(member) <= now]
            ours = [member for member in due if records.key_of(member)[:_TAG_LENGTH] in self._agents]
            spent = []
            found = await self._store.get([f"job:{records.key_of(member)}" for member in ours]) if ours else []
            for member, raw in zip(ours, found, strict=True):
                job_id = records.key_of(member)
                if raw is None:
                    spent += [member] if records.time_of(member) < now - _WRITE_SECONDS * 1_000_000 else []
                elif records.decode(raw)["due"] > now:
                    spent.append(member)  # It was put off, and has a later member.
                elif job_id not in queue.busy and job_id not in tried and len(queue.busy) < JOBS_AT_ONCE:
                    tried.add(job_id)
                    queue.busy[job_id] = asyncio.create_task(self._try(queue, member, raw))
            if spent:
                await self._store.unindex(queue.index, spent)
            if len(due) < len(members) or len(queue.busy) >= JOBS_AT_ONCE:
                return

    async def _try(self, queue: Queue, member: str, raw: bytes) -> None:
        job_id, job = records.key_of(member), records.decode(raw, exact=True)
        job |= {"tries": job["tries"] + 1, "began": job.get("began", time.time())}
        try:
            taken = await self._put_off(queue, member, raw, job, queue.timeout + _LEASE_SLACK)
            if taken is None:
                return
            if not await _is_over(queue, job_id, job):
                await self._put_off(queue, *taken, job, min(2 ** (job["tries"] - 1), MAX_DELAY_SECONDS))
                return
            await self._store.write({f"job:{job_id}": None})
            await self._store.unindex(queue.index, [taken[0]])
        except StoreError as error:
            log.warning("the outbox's store failed, so a job may be done again: %s", error)
            await asyncio.sleep(POLL_SECONDS)  # A store that reads but cannot write must not be asked in a loop.
        finally:
            queue.busy.pop(job_id, None)

    async def _put_off(
        self, queue: Queue, member: str, raw: bytes, job: JsonObject, seconds: float
    ) -> tuple[str, bytes] | None:
        """The job's new member and record. None if another process has taken it."""
        job_id, due = records.key_of(member), now_micros() + int(seconds * 1_000_000)
        ((name, entry),) = (await self._listing(queue.name, job_id, job, due)).entries.items()
        if entry is None or not await self._store.write({name: entry}, expect={name: raw}):
            return None
        await self._store.unindex(queue.index, [member])
        return records.oldest_first(due, job_id), entry.value


def _busy(queues: Iterable[Queue]) -> list[asyncio.Task[None]]:
    """One that was cancelled before it began has not taken itself off."""
    return [task for queue in queues for task in queue.busy.values() if not task.done()]


async def _is_over(queue: Queue, job_id: str, job: JsonObject) -> bool:
    """Does the job. True if that worked, or it has been tried for long enough."""
    try:
        async with asyncio.timeout(queue.timeout):
            await queue.work(job_id, job["body"])
        return True
    except (NotDone, StoreError, TimeoutError) as error:
        if why := f"no answer in {queue.timeout:g} seconds" if isinstance(error, TimeoutError) else str(error):
            log.warning("%s %s failed at try %d: %s", queue.name, job_id, job["tries"], why)
    except Exception:
        log.exception("%s %s failed at try %d", queue.name, job_id, job["tries"])
    if is_too_old := bool(time.time() - job["began"] > GIVE_UP_SECONDS):
        log.error("%s %s is given up after %d tries", queue.name, job_id, job["tries"])
    return is_too_old


_TAG_LENGTH = 8


def _tag(agent: str) -> str:
    return digest(agent)[:_TAG_LENGTH]
