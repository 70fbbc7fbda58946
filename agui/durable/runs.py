"""The record of each run: who may start it, whether it lives, and how to stop it from elsewhere."""

from collections.abc import Collection
from dataclasses import dataclass

from agui._replace import replace
from agui.durable import pieces, records
from agui.durable.log import UNFINISHED_SECONDS
from agui.durable.records import DurableError, Policy
from agui.interrupts.hashing import digest
from agui.interrupts.pause import now_micros
from agui.interrupts.seal import Scope
from agui.ledger.records import Change
from agui.protocol.wire import RunInput
from agui.stores.base import Entry, Store

LEASE_SECONDS = 6.0
LEASE = Entry(b"1", LEASE_SECONDS)
_STOP = Entry(b"1", 3600)


def run_key(agent: str, caller: str, run_id: str) -> str:
    return digest("run", agent, caller, run_id)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRecord:
    key: str
    run: str
    thread: str
    request: str
    """A digest that tells a repeated request from another with the same run id."""
    at: int
    events: int | None = None
    """How many there are, once the run has ended and its log is whole."""
    erased: bool = False
    refused: bool = False
    """It ended with nothing started, so its id may be used again in its thread."""


class RunRecords:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self._policy = policy

    async def register(self, scope: Scope, request: RunInput) -> tuple[RunRecord, bool]:
        """The record of the request's run, and whether this call made it. Only then may the run be started."""
        messages = request["messages"]
        rest = [request.get(name) for name in ("resume", "state", "forwardedProps")]
        record = RunRecord(
            key=run_key(scope.agent, scope.caller, request["runId"]),
            run=request["runId"],
            thread=scope.thread,
            request=digest(scope.thread, len(messages), messages[-1:], *rest),
            at=now_micros(),
        )
        name = f"run:{record.key}"
        member = records.oldest_first(record.at, record.key)
        listed = {(_index(scope), member): self._policy.run_retention + 2 * UNFINISHED_SECONDS}
        entries: dict[str, Entry | None] = {name: self._entry(record), f"alive:{record.key}": LEASE}
        raw = None
        while not await Change(entries, {name: raw}, {**listed}).commit(self._store):
            (raw,) = await self._store.get([name])
            if raw is None:
                continue
            earlier = RunRecord(**records.decode(raw))
            if earlier.refused and not earlier.erased and earlier.thread == record.thread:
                entries[f"stop:{record.key}"] = None
                continue
            await self._store.unindex(_index(scope), [member])
            if earlier.request != record.request:
                raise DurableError("run-exists", "Another request had this runId. Give each request its own.")
            return earlier, False
        if raw is not None:
            await self._store.drop(f"events:{record.key}")
        return record, True

    async def release(self, record: RunRecord) -> None:
        """Forget a run that was never started, so that its request can be sent again."""
        await self._store.write({f"run:{record.key}": None, f"alive:{record.key}": None})

    async def end(self, record: RunRecord, events: int | None, *, refused: bool) -> bool:
        """False if the run was erased meanwhile. It then keeps its lease until `end_erased`."""
        name, lease = f"run:{record.key}", f"alive:{record.key}"
        ended = self._entry(replace(record, events=events, refused=refused))
        if await self._store.write({name: ended, lease: None}, expect={name: self._entry(record).value}):
            return True
        latest = await self.find(record.key)
        if latest is None:
            await self._store.write({lease: None})
        return latest is None or latest.at != record.at or not latest.erased

    async def end_erased(self, scope: Scope, record: RunRecord) -> None:
        await self._store.drop(f"events:{record.key}")
        await pieces.erase(self._store, scope, [record.key])
        await self._store.write({f"alive:{record.key}": None})

    async def find(self, key: str) -> RunRecord | None:
        return (await self.status(key))[0]

    async def status(self, key: str) -> tuple[RunRecord | None, bool]:
        """The run's record, and whether it is still at work."""
        raw, lease = await self._store.get([f"run:{key}", f"alive:{key}"])
        return RunRecord(**records.decode(raw)) if raw else None, lease is not None

    async def is_alive(self, key: str) -> bool:
        return await self._store.get([f"alive:{key}"]) != [None]

    async def ask_to_stop(self, key: str) -> None:
        await self._store.write({f"stop:{key}": _STOP})

    async def was_asked_to_stop(self, key: str) -> bool:
        return await self._store.get([f"stop:{key}"]) != [None]

    async def erase(self, scope: Scope, *, since: int, also: Collection[str] = ()) -> None:
        """Stop a thread's later runs, and delete their events and accepted answers. Their ids stay taken."""
        first = records.oldest_first(since, "")
        async for members in records.scan(self._store, _index(scope)):
            later = [member for member in members if member >= first or records.key_of(member) in also]
            for key in map(records.key_of, later):
                if (record := await self.find(key)) and record.thread == scope.thread:
                    erased = self._entry(replace(record, erased=True))
                    await self._store.write({f"run:{key}": erased, f"stop:{key}": _STOP, f"accepted:{key}": None})
                    await self._store.drop(f"events:{key}")
            if later:
                await pieces.erase(self._store, scope, set(map(records.key_of, later)))
                await self._store.unindex(_index(scope), later)

    def _entry(self, record: RunRecord) -> Entry:
        policy = self._policy
        ttl = max(policy.thread_retention, policy.run_retention, UNFINISHED_SECONDS)
        return records.encode(records.values_of(record), ttl)


def _index(scope: Scope) -> str:
    return f"runs:{digest(*scope)}"
