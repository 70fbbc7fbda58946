"""One piece of claimed work: started at most once, under a lease, and recorded."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from agui.interrupts.refusal import NotStarted
from agui.ledger import outcomes, records
from agui.ledger.outcomes import Settled
from agui.ledger.records import Change, Claim
from agui.stores.base import Entry, Store, StoreError

LEASE_SECONDS = 8.0
RENEW_SECONDS = 2.0
STORE_PATIENCE_SECONDS = 5.0
LATE_SECONDS = 600.0
"""How long work may go on after its timeout, and how long a result is offered to a store that is down."""

Work = Callable[[], Awaitable[Settled]]
log = logging.getLogger("agui.runtime")


def backoff() -> Iterator[float]:
    delay = 0.01
    while True:
        yield delay
        delay = min(delay * 1.5, 0.25)


class Step:
    _renewal: asyncio.Handle | asyncio.Task[None]

    def __init__(self, store: Store, claim: Claim, key: str, includes: Sequence[str] = ()) -> None:
        self._store = store
        self._claim = claim
        self._key = records.step_key(claim.batch, key)
        self._never_started = claim.never_started(key)
        self._lease = records.lease_key(claim.batch, key)
        self._included = [records.step_key(claim.batch, other) for other in includes]
        self._running = claim.entry(lease=self._lease, holder=secrets.token_urlsafe(9), started=time.time())

    async def read(self) -> tuple[bytes | None, Settled | None]:
        """The raw record and the outcome, waiting while a live holder is at work. Both are None if it never started."""
        delays = backoff()
        while True:
            (raw,) = await self._store.get([self._key])
            record = records.decode(raw)
            if record is None or raw == self._running.value:
                return raw, None
            if "settled" in record:
                return raw, records.unpack_settled(record["settled"])
            # The lease is read first: a holder that finishes drops it and writes the result together.
            lease, latest = await self._store.get([record["lease"], self._key])
            if lease is None and latest == raw:
                return raw, outcomes.UNKNOWN
            await asyncio.sleep(next(delays))

    async def read_patiently(self) -> Settled | None:
        """Whoever made the claim may be about to start. After one lease, it is taken for dead."""
        patient_until = min(self._claim.at / 1_000_000, time.time()) + LEASE_SECONDS
        delays = backoff()
        while (settled := (await self.read())[1]) is None and time.time() < patient_until:
            await asyncio.sleep(next(delays))
        return settled

    async def record(self, settled: Settled, *, expect: Mapping[str, bytes | None] | None = None) -> bool:
        return await self._store.write({self._key: self._entry(settled), self._lease: None}, expect=expect)

    def forbidding(self, settled: Settled | None = None) -> Change:
        """Records that it never started, unless it just did."""
        return Change({self._key: self._entry(settled or self._never_started)}, {self._key: None})

    def _entry(self, settled: Settled) -> Entry:
        return self._claim.entry(settled=records.pack_settled(settled), ended=time.time())

    async def perform(
        self, work: Work, tell: Callable[[Settled], None], *, idempotent: bool, timeout: float | None, fresh: bool
    ) -> None:
        """Do the work unless someone has, and `tell` the outcome as soon as it is known. More may follow that."""
        recorded = await self._acquire(idempotent, fresh)
        if recorded is not None:
            return tell(recorded)
        self._renew_later()
        try:
            if settled := await (work() if timeout is None else self._in_time(work, tell, timeout)):
                await self._keep(self.stamp(settled), tell)
        except NotStarted:
            with suppress(StoreError):
                await self._write_if_mine(dict.fromkeys([self._key, self._lease, *self._included]))
            raise
        except BaseException:
            await self._give_up(outcomes.UNKNOWN)
            raise
        finally:
            self._renewal.cancel()
        return None

    async def _in_time(self, work: Work, tell: Callable[[Settled], None], timeout: float) -> Settled | None:
        """After the timeout the work goes on, and only a real result is still worth recording."""
        working = asyncio.ensure_future(work())
        try:
            await asyncio.wait([working], timeout=timeout)
            if working.done():
                return working.result()
            await self._give_up(outcomes.TIMED_OUT)
            tell(outcomes.TIMED_OUT)
            await asyncio.wait([working], timeout=LATE_SECONDS)
            return working.result() if working.done() and not working.result().pauses else None
        finally:
            working.cancel()

    def stamp(self, settled: Settled) -> Settled:
        """Tie new pauses to this claim."""
        if not settled.pauses:
            return settled
        claim = self._claim
        pauses = [
            replace(
                pause,
                batch=claim.next_batch if pause.batch in (None, claim.batch) else pause.batch,
                # Another replica's clock may be behind, and a seal older than the claim would be a conflict.
                issued=max(pause.issued, claim.at + 1),
            )
            for pause in settled.pauses
        ]
        return replace(settled, pauses=pauses)

    async def _acquire(self, idempotent: bool, fresh: bool) -> Settled | None:
        """Take the lease, or return what an earlier holder made of the work."""
        failing_since = None
        for delay in backoff():
            try:
                raw, settled = (None, None) if fresh else await self.read()
                if settled is not None and not (idempotent and settled.status == "unknown"):
                    return settled
                entries = dict.fromkeys([self._key, *self._included], self._running)
                # A write that raised may have landed all the same; then `raw` is our own record.
                expect = dict.fromkeys(entries, raw)
                if await self._store.write(entries | {self._lease: Entry(b"1", LEASE_SECONDS)}, expect=expect):
                    return None
                if self._included and raw is None and not fresh and (await self.read())[0] is None:
                    return self._never_started  # One of its calls was declared not run meanwhile.
            except StoreError as error:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > STORE_PATIENCE_SECONDS:
                    log.error("the store failed before claimed work could start: %s", error)
                    message = "The store is unavailable, so the call was not started. Send the answer again."
                    raise NotStarted(message, code="store-unavailable") from error
                await asyncio.sleep(delay)
            fresh = False
        raise AssertionError("backoff never ends")

    def _renew_later(self) -> None:
        """A timer first, since most work ends before it needs a task."""

        def begin() -> None:
            self._renewal = asyncio.create_task(self._renew())

        self._renewal = asyncio.get_running_loop().call_later(RENEW_SECONDS, begin)

    async def _renew(self) -> None:
        while True:
            with suppress(StoreError):
                await self._write_if_mine({self._lease: Entry(b"1", LEASE_SECONDS)})
            await asyncio.sleep(RENEW_SECONDS)

    async def _keep(self, settled: Settled, tell: Callable[[Settled], None]) -> None:
        """Record a real result. The client gets it even if the store is down, and the store is tried again."""
        give_up_at = time.monotonic() + LATE_SECONDS
        while True:
            try:
                await self.record(settled)
                return
            except StoreError as error:
                if time.monotonic() > give_up_at:
                    log.error("a result could not be recorded, so its outcome stays unknown: %s", error)
                    return
            finally:
                tell(settled)
            await asyncio.sleep(0.5)

    async def _give_up(self, settled: Settled) -> None:
        with suppress(StoreError):
            await self.record(settled, expect={self._key: self._running.value})

    async def _write_if_mine(self, entries: Mapping[str, Entry | None]) -> None:
        await self._store.write(entries, expect={self._key: self._running.value})
