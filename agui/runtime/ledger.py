"""Claiming a batch, and finding out what became of a call."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agui.interrupts.pause import MAX_LIFETIME, now_micros
from agui.interrupts.resume import Plan
from agui.interrupts.seal import Scope
from agui.runtime import outcomes, records
from agui.runtime.records import CLAIM_OUTLIVES_SEAL, Claim
from agui.runtime.source import Settled
from agui.runtime.step import LEASE_SECONDS, Step, backoff
from agui.stores.base import Entry, Store


@dataclass(slots=True)
class Standing:
    """What the store knew of a batch at one moment."""

    batch: str
    claim: Claim | None
    closed: str | None
    """The refusal code, if one of its calls was closed or claimed elsewhere after the pause was raised."""
    seen: dict[str, bytes | None]


@dataclass(slots=True, kw_only=True)
class Inquiry:
    key: str
    otherwise: Settled | None = None
    """The result to give if none is recorded."""
    close: str | None = None
    """If the call has no final result, record `otherwise`, and refuse its earlier seals with this code."""
    batch: str | None = None
    issued: int = 0
    """With an opened seal, its batch and time: an older record is of another call that had the same id."""
    marks: Sequence[str] = ()
    """The forms of the call, if known. A record of none of them is of another call too."""

    def is_about(self, record: Mapping[str, Any]) -> bool:
        differs = self.marks and record["marks"] and set(self.marks).isdisjoint(record["marks"])
        return record["at"] >= self.issued and not differs


class Ledger:
    """The records of one caller's thread with one agent."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope

    async def standing(self, batch: str, keys: Iterable[str], issued: int) -> Standing:
        names = [records.claim_key(batch), *(records.call_key(self._scope, key) for key in keys)]
        raws = await self._store.get(names)
        later = [record for raw in raws[1:] if (record := records.decode(raw)) and record["at"] >= issued]
        closed = later[0].get("closed", "conflict") if later else None
        return Standing(batch, records.decode_claim(batch, raws[0]), closed, dict(zip(names, raws, strict=True)))

    async def claim(self, standing: Standing, plan: Plan, *, by: str, issued: int, deadline: float) -> Claim | None:
        """Claim the batch and its calls together. None if any of them changed since `standing` was read."""
        until = max(deadline, time.time()) + CLAIM_OUTLIVES_SEAL
        claim = Claim(standing.batch, plan.fingerprint(), by, max(now_micros(), issued), until, plan.begun())
        entries = {
            records.call_key(self._scope, key): claim.entry(batch=claim.batch, at=claim.at, marks=marks)
            for key, marks in plan.marks.items()
        }
        entries[records.claim_key(claim.batch)] = claim.entry(
            answers=claim.answers, by=by, at=claim.at, until=until, begun=claim.begun
        )
        return claim if await self._store.write(entries, expect=standing.seen) else None

    async def recorded(self, inquiries: Sequence[Inquiry]) -> dict[str, Settled]:
        """The recorded results, by key, waiting for work in progress. Calls without one are closed as asked."""
        while inquiries:
            names = [records.call_key(self._scope, inquiry.key) for inquiry in inquiries]
            found: dict[str, Settled] = {}
            closing: dict[str, Entry] = {}
            seen = dict(zip(names, await self._store.get(names), strict=True))
            for name, inquiry in zip(names, inquiries, strict=True):
                settled = await self._look_up(inquiry, seen[name])
                if settled is not None:
                    found[inquiry.key] = outcomes.UNFINISHED if settled.pauses else settled
                said = found.get(inquiry.key, inquiry.otherwise)
                if inquiry.close and said and (settled is None or settled.pauses):
                    closing[name] = records.encode(
                        MAX_LIFETIME + CLAIM_OUTLIVES_SEAL,
                        closed=inquiry.close,
                        marks=inquiry.marks,
                        settled=records.pack_settled(said),
                        at=max(now_micros(), inquiry.issued),
                    )
            if not closing or await self._store.write(closing, expect={name: seen[name] for name in closing}):
                return found
        return {}

    async def erase(self, batch: str, keys: Sequence[str]) -> None:
        """Blank what a batch's work returned. The claim stays, so none of it can run again."""
        claim = await self._claim_of(batch)
        if claim is None:
            return
        for raw, key in zip(await self._store.get([records.step_key(batch, key) for key in keys]), keys, strict=True):
            if (record := records.decode(raw)) and "settled" in record:
                status = record["settled"]["status"]
                await Step(self._store, claim, key).record(replace(outcomes.ERASED, status=status))

    async def _look_up(self, inquiry: Inquiry, raw: bytes | None) -> Settled | None:
        record = records.decode(raw)
        batch = inquiry.batch
        if record is not None and inquiry.is_about(record):
            if "closed" in record:
                return records.unpack_settled(record["settled"])
            batch = record["batch"]
        claim = await self._claim_of(batch) if batch else None
        return await self._outcome(claim, inquiry.key) if claim else None

    async def _claim_of(self, batch: str) -> Claim | None:
        (raw,) = await self._store.get([records.claim_key(batch)])
        return records.decode_claim(batch, raw)

    async def _outcome(self, claim: Claim, key: str) -> Settled:
        step, delays = Step(self._store, claim, key), backoff()
        # Whoever made the claim may be about to start. After one lease, it is taken for dead.
        patient_until = min(claim.at / 1_000_000, time.time()) + LEASE_SECONDS
        while True:
            _, settled = await step.read()
            if settled is not None:
                return settled
            if time.time() < patient_until:
                await asyncio.sleep(next(delays))
            elif await step.forbid():
                return claim.never_started(key)


def said(inquiries: Sequence[Inquiry], found: Mapping[str, Settled]) -> dict[str, Settled]:
    """The result for each inquiry that has one: a recorded result always wins."""
    return {item.key: result for item in inquiries if (result := found.get(item.key, item.otherwise)) is not None}
