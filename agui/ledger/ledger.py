"""Reading the records of a thread's calls, and preparing the writes that claim or close them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from agui.interrupts.calls import SUBAGENT_PREFIX
from agui.interrupts.hashing import digest
from agui.interrupts.pause import now_micros
from agui.interrupts.resume import Batch, Resume
from agui.interrupts.seal import Scope
from agui.ledger import outcomes, records
from agui.ledger.ballot import Ballot, ballot_key
from agui.ledger.outcomes import Settled
from agui.ledger.records import CLAIM_OUTLIVES_SEAL, CLOSING_SECONDS, CallRecord, Change, Claim
from agui.ledger.rules import Inquiry, Standing
from agui.ledger.states import State
from agui.ledger.step import Step
from agui.stores.base import Entry, Store

MAX_CLOSED_UNSEEN = 32
"""Calls that nothing vouches for cost a client nothing to make up. Past this many, one record closes them all."""


@dataclass(slots=True)
class Findings:
    results: dict[str, Settled] = field(default_factory=dict)
    change: Change = field(default_factory=Change)
    """What must be written before the results are true."""
    closes_gated: bool = False


class Ledger:
    """The records of one caller's thread with one agent."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope

    async def standing(self, batch: Batch) -> tuple[Standing, Change]:
        """With it comes a change that writes nothing, and holds only while the standing does."""
        names = [records.claim_key(batch.id), ballot_key(batch.id), records.left_key(self._scope)]
        names += map(self._call_key, batch.keys)
        raws = await self._store.get(names)
        latest = [record for raw in raws[2:] for record in records.decode_calls(raw)[:1]]
        later = [record for record in latest if record["at"] >= batch.issued]
        closed = later[-1].get("closed", "conflict") if later else None
        standing = Standing(records.decode_claim(batch.id, raws[0]), closed, Ballot.decode(raws[1]))
        return standing, Change({}, dict(zip(names, raws, strict=True)))

    def voting(self, batch: Batch, ballot: Ballot, seen: Change) -> Change:
        """Writes the ballot, unless it or the batch has changed since `standing` saw them."""
        now = time.time()
        entries: dict[str, Entry | None] = {ballot_key(batch.id): ballot.entry(now)}
        for key, votes in ballot.votes.items():
            if votes.edit is not None or votes.ended:
                record: CallRecord = {"batch": batch.id, "at": batch.issued, "marks": [], "voting": True}
                name = self._call_key(key)
                entries[name] = records.encode_calls(record, seen.expect[name], CLOSING_SECONDS)
        return Change(entries, seen.expect)

    async def is_open(self, batch: Batch) -> bool:
        return (await self.standing(batch))[0].state is State.WAITING

    async def is_unstarted(self, batch: Batch) -> bool:
        """Whether it is claimed, and none of its work has a record."""
        claim, *steps = await self._store.get(
            [records.claim_key(batch.id), *(records.step_key(batch.id, key) for key in batch.keys)]
        )
        return claim is not None and not any(steps)

    def claiming(self, resume: Resume, batch: Batch, seen: Change, by: str) -> tuple[Claim, Change]:
        """Claims the batch and its calls together, unless any of them has changed since `standing` saw it."""
        now = time.time()
        until = max(now, *(answer.pause.deadline for answer in resume.answers)) + CLAIM_OUTLIVES_SEAL
        at = max(now_micros(), batch.issued)
        claim = Claim(
            batch=batch.id, answers=resume.fingerprint, by=by, at=at, until=until, begun=batch.begun, edits=resume.edits
        )
        entries: dict[str, Entry | None] = {records.claim_key(batch.id): claim.own_entry()}
        for key in batch.keys:
            record: CallRecord = {"batch": batch.id, "at": at, "marks": resume.marks.get(key, [])}
            if key in resume.history.parents and key not in resume.history.owners:
                record["parent"] = resume.history.parents[key]
            name = self._call_key(key)
            raw = seen.expect[name]
            # An earlier record may be all that keeps another seal closed, for as long as any seal can last.
            entries[name] = records.encode_calls(record, raw, max(until - now, CLOSING_SECONDS if raw else 0))
        return claim, Change(entries, seen.expect)

    async def look_up(self, inquiries: Sequence[Inquiry]) -> Findings:
        """The result of each call that has one, waiting for work in progress. The others are closed as asked."""
        found = Findings()
        if not inquiries:
            return found
        left, names = records.left_key(self._scope), [self._call_key(inquiry.key) for inquiry in inquiries]
        raw_left, *raws = await self._store.get([left, *names])
        closing: list[tuple[Inquiry, Settled, bytes | None]] = []
        for inquiry, raw in zip(inquiries, raws, strict=True):
            recorded = await self._recorded(inquiry, records.decode_calls(raw))
            result = recorded or await self._twin(inquiry, records.decode_calls(raw)) or inquiry.otherwise
            if recorded and recorded.pauses:
                ended = outcomes.stopped(outcomes.MOVED_ON, begun=outcomes.has_begun(recorded.pauses[0]))
                result = outcomes.after(recorded, ended) if inquiry.close else outcomes.STILL_WAITING
            if result:
                found.results[inquiry.key] = result
            if result and inquiry.close and (recorded is None or recorded.pauses):
                closing.append((inquiry, result, raw))
        unseen = [inquiry for inquiry, _, raw in closing if raw is None and inquiry.batch is None]
        if len(unseen) > MAX_CLOSED_UNSEEN:
            closing = [item for item in closing if item[2] is not None or item[0].batch]
            calls = digest([[inquiry.key, inquiry.parent] for inquiry in unseen])
            if (records.decode(raw_left) or {}).get("calls") != calls:
                found.change.entries[left] = records.encode(CLOSING_SECONDS, at=now_micros(), calls=calls)
                found.closes_gated = any(inquiry.gated for inquiry in unseen)
        for inquiry, result, raw in closing:
            self._close(found.change, inquiry, result, raw)
            found.closes_gated |= inquiry.gated and result is inquiry.otherwise
        return found

    async def revoking(self, batch: Batch, why: str) -> Change:
        """Closes a batch that no run is carrying out, wherever a client still holds its seals."""
        standing, seen = await self.standing(batch)
        results = {key: outcomes.stopped(why, "cancelled", begun=key in batch.begun) for key in batch.keys}
        if standing.claim and standing.closed:
            # Its answer was claimed here, but never accepted. Sent again, it must not start what it did not.
            steps = await self._store.get([records.step_key(batch.id, key) for key in batch.keys])
            change = Change()
            for key, raw in zip(batch.keys, steps, strict=True):
                if raw is None:
                    change |= Step(self._store, standing.claim, key).forbidding(results[key])
            return change
        for key in () if standing.claim or standing.closed else batch.keys:
            self._close(
                seen,
                Inquiry(key=key, marks=batch.marks.get(key, ()), batch=batch, close="stale"),
                results[key],
                seen.expect[self._call_key(key)],
            )
        if standing.ballot.votes and not standing.claim:
            seen.entries[ballot_key(batch.id)] = standing.ballot.without_content(self._scope.thread).entry(time.time())
        return seen

    async def erase(self, batch: str, keys: Sequence[str]) -> None:
        """Blank what a batch's work returned. The claim stays, so none of it can run again."""
        claim = await self._claim_of(batch)
        if claim is None:
            return
        await self._store.write({ballot_key(batch): None})
        for raw, key in zip(await self._store.get([records.step_key(batch, key) for key in keys]), keys, strict=True):
            if (record := records.decode(raw)) and "settled" in record:
                await Step(self._store, claim, key).record(outcomes.erased(records.unpack_settled(record["settled"])))

    async def copying(self, keys: Sequence[str], fork: Scope) -> Change:
        """Gives a fork the records of these calls, so that it does not take them for not run."""
        found = zip(keys, await self._store.get([self._call_key(key) for key in keys]), strict=True)
        return Change({records.call_key(fork, key): Entry(raw, CLOSING_SECONDS) for key, raw in found if raw})

    def _call_key(self, key: str) -> str:
        return records.call_key(self._scope, key)

    def _close(self, change: Change, inquiry: Inquiry, result: Settled, raw: bytes | None) -> None:
        record: CallRecord = {
            "at": max(now_micros(), inquiry.batch.issued if inquiry.batch else 0),
            "marks": list(inquiry.marks),
            "closed": inquiry.close or "conflict",
            "settled": records.pack_settled(result),
        }
        if inquiry.batch:
            record["left"] = inquiry.batch.id
        if inquiry.parent or inquiry.sealed:  # A call that the history lacks must not pass for an equal one in another.
            record["parent"] = inquiry.parent or ""
        change.entries[self._call_key(inquiry.key)] = records.encode_calls(record, raw, CLOSING_SECONDS)
        change.expect[self._call_key(inquiry.key)] = raw

    async def _recorded(self, inquiry: Inquiry, known: Sequence[CallRecord]) -> Settled | None:
        """A call's own batch knows best. The records under its id may be of other calls, since models reuse ids."""
        batch, since = (inquiry.batch.id, inquiry.batch.issued) if inquiry.batch else (None, 0)
        settled = await self._follow(batch, inquiry.key)
        if settled is None:
            alike = [record for record in known if _is_alike(record, inquiry)]
            if inquiry.sealed:  # Its seal tells more than a closing that was made without one.
                alike = [item for item in alike if item["at"] >= since and not _is_blind(item)]
            own = [record for record in alike if inquiry.parent and record.get("parent") == inquiry.parent]
            # Its claims know more than its closing does: what a subagent had done, and what a fork did later.
            settled = await self._follow(next((item["batch"] for item in own if "batch" in item), None), inquiry.key)
            # Once a seal's claim is forgotten, any record that is left may be a later call's.
            if not own and (inquiry.batch or not inquiry.sealed):
                own = [item for item in alike if item["at"] >= since and not (inquiry.parent and "parent" in item)]
                # A closing that names no message may be of a call that an equal one replaced, and that one ran.
                if own and not inquiry.batch and any("batch" in item for item in alike[: alike.index(own[0])]):
                    own = []
            settled = settled or (await self._read(own[0], inquiry.key) if own else None)
        if settled and settled.pauses:
            closings = (
                item for item in reversed(known) if "settled" in item and item["at"] >= settled.pauses[0].issued
            )
            return next(
                (outcomes.after(settled, records.unpack_settled(item["settled"])) for item in closings), settled
            )
        return settled

    async def _twin(self, inquiry: Inquiry, known: Sequence[CallRecord]) -> Settled | None:
        """With no seal, a call in another message may be this one all the same, if its client renames messages."""
        claimed = next((record for record in known if "batch" in record and _is_alike(record, inquiry)), None)
        if inquiry.batch or inquiry.otherwise is None or claimed is None:
            return None
        settled = await self._read(claimed, inquiry.key)
        return outcomes.twin_of(settled) if settled and not settled.pauses else None

    async def _read(self, record: CallRecord, key: str) -> Settled | None:
        if "settled" in record:
            return await self._follow(record.get("left"), key) or records.unpack_settled(record["settled"])
        return await self._follow(record["batch"], key)

    async def _follow(self, batch: str | None, key: str) -> Settled | None:
        """The call's outcome under a batch's claim and, where it paused again, under those that followed."""
        settled, seen = None, set()
        while batch and batch not in seen and (claim := await self._claim_of(batch)):
            seen.add(batch)
            settled = outcomes.after(settled, await self._outcome(claim, key))
            batch = settled.pauses[0].batch if settled.pauses else None
        return settled

    async def _claim_of(self, batch: str) -> Claim | None:
        (raw,) = await self._store.get([records.claim_key(batch)])
        return records.decode_claim(batch, raw)

    async def _outcome(self, claim: Claim, key: str) -> Settled:
        step = Step(self._store, claim, key)
        while (settled := await step.read_patiently()) is None:
            if await step.forbidding().commit(self._store):
                return claim.never_started(key)
        return settled


def _is_alike(record: CallRecord, inquiry: Inquiry) -> bool:
    if "settled" in record and not record["marks"] and not inquiry.batch:
        return inquiry.key.startswith(SUBAGENT_PREFIX)  # Only a subagent's call is known by its id alone.
    return not inquiry.marks or not record["marks"] or not set(inquiry.marks).isdisjoint(record["marks"])


def _is_blind(record: CallRecord) -> bool:
    return "settled" in record and record["settled"]["status"] == "unknown"
