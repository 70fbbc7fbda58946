"""The stored form of claims and results, version 1. Add fields, but never change one.

claim:<batch>            who answered the batch, when, and a fingerprint of the answers
step:<batch>:<key>       one piece of its work: running under a lease, or settled
lease:<batch>:<key>      present while the holder lives
call:<scope and key>     the latest batch that claimed a call, or the result that closed it
votes:<batch>            see ballot.py
left:<scope>             when the thread last left behind more calls than are closed one by one
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NotRequired, Self, TypedDict, cast

from agui.interrupts.hashing import digest
from agui.interrupts.packing import pack_pause, unpack_pause
from agui.interrupts.pause import MAX_LIFETIME
from agui.interrupts.seal import Scope
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.stores.base import Entry, Store, StoreError

VERSION = 1
CLAIM_OUTLIVES_SEAL = 24 * 3600
CLOSING_SECONDS = MAX_LIFETIME + CLAIM_OUTLIVES_SEAL
_MAX_EARLIER = 8

ClosingCode = Literal["conflict", "stale"]


@dataclass(slots=True)
class Change:
    """One conditional write, put together from several parts."""

    entries: dict[str, Entry | None] = field(default_factory=dict)
    expect: dict[str, bytes | None] = field(default_factory=dict)
    members: dict[tuple[str, str], float | None] = field(default_factory=dict)
    """Index members to list, for so many seconds, or to take out. One that is listed may stay if the write loses."""

    def __or__(self, other: "Change") -> Self:
        """Of two entries for one key the first is written, and of two readings the first must still hold."""
        return type(self)(other.entries | self.entries, other.expect | self.expect, other.members | self.members)

    async def commit(self, store: Store) -> bool:
        if self.members:
            return await store._agui_commit(self.entries, self.expect, self.members)
        return not self.entries or await store.write(self.entries, expect=self.expect)


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    batch: str
    answers: str
    by: str
    at: int
    """Microseconds since the epoch, like `Pause.issued`."""
    until: float
    """When its records may be forgotten, in seconds since the epoch."""
    begun: Collection[str]
    edits: Mapping[str, str] | None
    """None in a claim of the first release, which also did not record a call that it held again."""

    def never_started(self, key: str) -> Settled:
        return outcomes.stopped("the server failed before it could go on", begun=key in self.begun)

    @property
    def next_batch(self) -> str:
        """The batch of the pauses that this claim's work raises. Every replay gives the same, so they share a claim."""
        return digest("after", self.batch)

    def entry(self, **fields: object) -> Entry:
        return encode(max(self.until - time.time(), 60), **fields)

    def own_entry(self) -> Entry:
        fields = {"answers": self.answers, "by": self.by, "at": self.at, "until": self.until}
        return self.entry(**fields, begun=sorted(self.begun), edits=self.edits)


class CallRecord(TypedDict):
    at: int
    marks: list[str]
    """The forms of the call. Empty if they are not known."""
    parent: NotRequired[str]
    """The message that the call was in, which tells it from an identical one."""
    batch: NotRequired[str]
    closed: NotRequired[ClosingCode]
    left: NotRequired[str]
    """The batch that was closed here. A fork shares it, and may yet claim it."""
    settled: NotRequired[JsonObject]
    voting: NotRequired[bool]
    """Only for the first release, which reads no ballot: it takes the call for claimed, and so refuses an answer."""


def claim_key(batch: str) -> str:
    return f"claim:{batch}"


def step_key(batch: str, key: str) -> str:
    return f"step:{batch}:{digest(key)}"


def lease_key(batch: str, key: str) -> str:
    return f"lease:{batch}:{digest(key)}"


def call_key(scope: Scope, key: str) -> str:
    return f"call:{digest(*scope, key)}"


def left_key(scope: Scope) -> str:
    return f"left:{digest(*scope)}"


def encode(ttl: float, **fields: object) -> Entry:
    return Entry(codec.dumps({"v": VERSION, **fields}), ttl)


def decode(raw: bytes | None) -> JsonObject | None:
    if raw is None:
        return None
    record: JsonObject = codec.loads_exact(raw)
    if (version := record.pop("v", None)) != VERSION:
        # Guessing at a newer release's record could run a tool twice.
        raise StoreError(f"a record has format version {version}; this release reads version {VERSION}")
    return record


def decode_claim(batch: str, raw: bytes | None) -> Claim | None:
    record = decode(raw)
    if record is None:
        return None
    known = {name: record[name] for name in ("answers", "by", "at", "until", "begun")}
    return Claim(batch=batch, edits=record.get("edits"), **known)


def decode_calls(raw: bytes | None) -> list[CallRecord]:
    """The records of the calls that have had one id in a thread, the latest first."""
    record = decode(raw)
    if record is None:
        return []
    earlier = record.pop("earlier", [])
    return earlier if record.get("voting") else [cast(CallRecord, record), *earlier]


def encode_calls(latest: CallRecord, raw: bytes | None, ttl: float) -> Entry:
    earlier = decode_calls(raw)[:_MAX_EARLIER]
    # Another replica's clock may be ahead, and a record that moved back in time would open a pause again.
    at = max([latest["at"], *(record["at"] for record in earlier)])
    return encode(ttl, **{**latest, "at": at}, **({"earlier": earlier} if earlier else {}))


def pack_settled(settled: Settled) -> JsonObject:
    pauses = [pack_pause(pause) for pause in settled.pauses]
    return {"content": settled.content, "status": settled.status, "pauses": pauses, "data": settled.data or None}


def unpack_settled(packed: JsonObject) -> Settled:
    pauses = [unpack_pause(pause) for pause in packed["pauses"]]
    return Settled(packed["content"], packed["status"], pauses=pauses, data=packed["data"] or {})
