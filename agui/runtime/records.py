"""The stored form of claims and results, version 1.

claim:<batch>            who answered the batch, when, and a fingerprint of the answers
step:<batch>:<key>       one piece of its work: running under a lease, or settled
lease:<batch>:<key>      present while the holder lives
call:<scope and key>     the latest batch that claimed a call, or the result that closed it
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agui.interrupts.hashing import digest
from agui.interrupts.packing import pack_pause, unpack_pause
from agui.interrupts.seal import Scope
from agui.protocol import codec
from agui.runtime import outcomes
from agui.runtime.source import Settled
from agui.stores.base import Entry, StoreError

VERSION = 1
CLAIM_OUTLIVES_SEAL = 24 * 3600


@dataclass(frozen=True, slots=True)
class Claim:
    batch: str
    answers: str
    by: str
    at: int
    """Microseconds since the epoch, like `Pause.issued`."""
    until: float
    """When its records may be forgotten, in seconds since the epoch."""
    begun: Sequence[str] = ()
    """The calls that had started before the pause."""

    def never_started(self, key: str) -> Settled:
        return outcomes.NEVER_RESUMED if key in self.begun else outcomes.NEVER_STARTED

    @property
    def next_batch(self) -> str:
        """The batch of the pauses that this claim's work raises. Every replay gives the same, so they share a claim."""
        return digest("after", self.batch)

    def entry(self, **fields: Any) -> Entry:
        return encode(max(self.until - time.time(), 60), **fields)


def claim_key(batch: str) -> str:
    return f"claim:{batch}"


def step_key(batch: str, key: str) -> str:
    return f"step:{batch}:{digest(key)}"


def lease_key(batch: str, key: str) -> str:
    return f"lease:{batch}:{digest(key)}"


def call_key(scope: Scope, key: str) -> str:
    return f"call:{digest(*scope, key)}"


def encode(ttl: float, **fields: Any) -> Entry:
    return Entry(codec.dumps({"v": VERSION, **fields}), ttl)


def decode(raw: bytes | None) -> dict[str, Any] | None:
    if raw is None:
        return None
    record: dict[str, Any] = json.loads(raw)
    if record.get("v") != VERSION:
        # Guessing at a newer release's record could run a tool twice.
        raise StoreError(f"a record has format version {record.get('v')}; this release reads version {VERSION}")
    return record


def decode_claim(batch: str, raw: bytes | None) -> Claim | None:
    record = decode(raw)
    if record is None:
        return None
    return Claim(batch, record["answers"], record["by"], record["at"], record["until"], record["begun"])


def pack_settled(settled: Settled) -> dict[str, Any]:
    pauses = [pack_pause(pause) for pause in settled.pauses]
    return {"content": settled.content, "status": settled.status, "pauses": pauses, "data": settled.data}


def unpack_settled(packed: dict[str, Any]) -> Settled:
    pauses = [unpack_pause(pause) for pause in packed["pauses"]]
    return Settled(packed["content"], packed["status"], pauses=pauses, data=packed["data"])
