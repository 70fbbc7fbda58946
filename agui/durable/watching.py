"""A thread's version, and waiting for it to change."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agui.durable.history import Stored
from agui.durable.runs import run_key
from agui.interrupts.hashing import digest
from agui.interrupts.resume import Batch
from agui.interrupts.seal import Scope
from agui.ledger.ledger import Ledger
from agui.stores.base import StoreError

LOOK_SECONDS = 0.25


async def version_of(stored: Stored, scope: Scope) -> str:
    """Read it before the thread, so that a change in between is not missed."""
    draft = await stored.threads.open(scope)
    thread = draft.thread
    # A vote, an expiry and the death of a run change what is restored without writing the thread.
    facts: list[object] = [draft.exists and thread.updated, thread.checkpoint]
    if thread.streaming and thread.owner:
        facts.append(await stored.runs.is_alive(run_key(scope.agent, scope.caller, thread.owner)))
    if (checkpoint := thread.find(thread.checkpoint)) and (waiting := checkpoint.waiting):
        batch = Batch(id=waiting.batch, keys=waiting.keys, issued=waiting.issued, begun=())
        standing, _ = await Ledger(stored.store, scope).standing(batch)
        votes = {key: [[vote.by, vote.at] for vote in cast] for key, cast in standing.ballot.votes.items()}
        facts += [standing.closed, votes, waiting.deadline < time.time()]
    return digest(facts, size=9)


async def until_changed(
    stored: Stored, scope: Scope, version: str, seconds: float, has_left: Callable[[], Awaitable[bool]]
) -> None:
    """Any replica may make the change, so the store is watched. If it fails, the next read reports that."""
    give_up_at = time.monotonic() + seconds
    with suppress(StoreError):
        while await version_of(stored, scope) == version and not await has_left():
            if (left := give_up_at - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(LOOK_SECONDS, left))
