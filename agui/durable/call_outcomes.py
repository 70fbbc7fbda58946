"""What came of an answered call, in one word. It only reads the ledger, and never waits for work in progress."""

import time

from agui.durable.views import CallOutcome
from agui.interrupts.pause import Pause
from agui.interrupts.resume import Batch
from agui.interrupts.seal import Scope
from agui.ledger import records
from agui.ledger.ledger import Ledger
from agui.ledger.outcomes import Settled, has_begun
from agui.runtime.whole_stream import STREAM_KEY
from agui.stores.base import Store

FINAL = ("ran", "failed", "not-run")
"""Not "unknown": a tool that timed out may yet give its result."""


async def look_up(store: Store, scope: Scope, batch: str, key: str, *, is_call: bool) -> CallOutcome | None:
    """Follows the call through any later pauses. None if it has not started, or its records have expired."""
    begun, seen = False, set()
    while batch not in seen:
        seen.add(batch)
        names = [records.claim_key(batch), records.step_key(batch, key), records.step_key(batch, STREAM_KEY)]
        raw_claim, raw_step, raw_stream = await store.get(names)
        # What a generator asks about need not be a call. Then its work is the whole stream.
        claim, step = records.decode_claim(batch, raw_claim), records.decode((not is_call and raw_stream) or raw_step)
        if claim is None or step is None:
            return None
        if "settled" not in step:
            lease, *latest = await store.get([step["lease"], *names[1:]])
            return "running" if lease or latest != [raw_step, raw_stream] else "unknown"
        settled, begun = records.unpack_settled(step["settled"]), begun or key in claim.begun
        if not (is_call and settled.pauses):
            return outcome_of(settled, begun=begun)
        pause = settled.pauses[0]
        batch, begun = pause.batch or claim.next_batch, begun or has_begun(pause)
        if unanswered := await _if_unanswered(store, scope, batch, key, pause, begun=begun):
            return unanswered
    return "unknown"


async def _if_unanswered(
    store: Store, scope: Scope, batch: str, key: str, pause: Pause, *, begun: bool
) -> CallOutcome | None:
    standing, _ = await Ledger(store, scope).standing(Batch(id=batch, keys=[key], issued=pause.issued, begun=()))
    if standing.claim:
        return None
    return stopped(begun=begun) if standing.closed or time.time() > pause.deadline else "running"


def outcome_of(settled: Settled, *, begun: bool = False) -> CallOutcome:
    if settled.status == "ok":
        # The client runs a tool that is handed over, and the server does not see whether it does.
        return "unknown" if "hand_over" in settled.data else "failed" if "failure" in settled.data else "ran"
    if settled.status == "unknown" or str(settled.content).startswith("Outcome unknown"):
        return "unknown"
    return "failed" if settled.status == "error" else stopped(begun=begun)


def stopped(*, begun: bool) -> CallOutcome:
    """A call that had begun may have had effects, so "not-run" would be untrue of it."""
    return "failed" if begun else "not-run"
