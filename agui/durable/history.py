"""What a caller does with a stored thread: restore it, roll it back, fork it, or delete it."""

import secrets
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agui.durable import pauses
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError
from agui.durable.runs import run_key
from agui.durable.stored import Stored
from agui.durable.thread import Checkpoint, Content, Message, Thread, Waiting
from agui.durable.threads import Draft, consistently
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import MAX_LIFETIME, now_micros
from agui.interrupts.seal import Scope
from agui.runtime.kept import erase_kept
from agui.runtime.records import CLAIM_OUTLIVES_SEAL, call_key
from agui.stores.base import Entry


@dataclass(slots=True, kw_only=True)
class Restored:
    thread: Thread | None
    messages: list[Message]
    """While a run is active, the history that it began with. Its replay gives the rest."""
    state: Any
    active_run: str | None
    pause: PauseRecord | None


async def restore(stored: Stored, scope: Scope) -> Restored:
    return await consistently(partial(_restore, stored, scope))


async def _restore(stored: Stored, scope: Scope) -> Restored:
    draft = await stored.threads.open(scope)
    thread = draft.thread
    messages, state = await stored.threads.read(scope, thread.current)
    owner = thread.owner if thread.streaming else None
    alive = owner and await stored.runs.is_alive(run_key(scope.agent, scope.caller, owner))
    if owner and not alive and (await stored.threads.open(scope)).raw != draft.raw:
        return await _restore(stored, scope)  # It ended just now.
    checkpoint = thread.find(thread.checkpoint)
    return Restored(
        thread=thread if draft.exists else None,
        messages=messages,
        state=state,
        active_run=owner if alive else None,
        pause=await _open_pause(stored, scope, checkpoint.waiting if checkpoint else None),
    )


async def _open_pause(stored: Stored, scope: Scope, waiting: Waiting | None) -> PauseRecord | None:
    """One that was answered in a fork stays: answering it here is what brings its recorded results to this thread."""
    if waiting is None or waiting.deadline * 1_000_000 < now_micros():
        return None
    standing = await pauses.standing_of(stored.store, scope, waiting)
    if standing.closed and not (standing.claim and await pauses.is_stranded(stored.store, waiting)):
        return None
    return (await pauses.load_pauses(stored.store, [waiting.key]))[0]


async def roll_back(stored: Stored, scope: Scope, checkpoint_id: str) -> None:
    while True:
        draft = await stored.threads.existing(scope)
        thread = draft.thread
        target = _checkpoint(thread, checkpoint_id)
        kept = thread.checkpoints.index(target) + 1
        thread.checkpoints, later = thread.checkpoints[:kept], thread.checkpoints[kept:]
        waiting = [item.waiting for item in later if item.waiting]
        await pauses.revoke(stored.store, scope, waiting, "its thread was rolled back")
        if target.waiting and target.waiting.taker:
            target.waiting = None
        undone = {*(item.run for item in later), thread.owner or target.run} - {target.run}
        thread.move_to(target)
        thread.owner, thread.epoch = None, secrets.token_urlsafe(9)
        if await stored.threads.commit(draft, relist=True):
            break
    await stored.runs.erase(scope, since=target.at, also={run_key(scope.agent, scope.caller, run) for run in undone})
    await stored.decisions.erase(scope, since=target.at, runs=undone)
    await erase_kept(stored.store, scope, since=target.at)


async def delete(stored: Stored, scope: Scope) -> None:
    while (draft := await stored.threads.open(scope)).exists:
        await pauses.revoke(stored.store, scope, draft.thread.waiting(), "its thread was deleted")
        if await stored.threads.remove(draft):
            break
    await stored.runs.erase(scope, since=0)
    await stored.decisions.erase(scope, since=0)
    await erase_kept(stored.store, scope, since=0)


async def fork(stored: Stored, scope: Scope, new_thread: str, checkpoint_id: str | None) -> None:
    await consistently(partial(_fork, stored, scope, scope._replace(thread=new_thread), checkpoint_id))


async def _fork(stored: Stored, scope: Scope, new: Scope, checkpoint_id: str | None) -> None:
    thread = (await stored.threads.existing(scope)).thread
    latest = thread.checkpoint or (thread.checkpoints[-1].id if thread.checkpoints else None)
    origin = _checkpoint(thread, checkpoint_id or latest)
    messages, state = await stored.threads.read(scope, origin.snapshot)
    draft, content = Draft(new, None), Content()
    checkpoint = replace(origin, at=now_micros(), snapshot=content.snapshot(messages, state), waiting=None)
    pause = await _open_pause(stored, scope, origin.waiting)
    if pause and origin.waiting and (copy := _resealed(stored, pause, new)):
        (request,) = await stored.threads.read_pages(scope, [origin.waiting.request])
        checkpoint.waiting = copy.waiting(content.add(request))
        draft.entries[f"pause:{copy.key}"] = copy.entry()
        await pauses.enter_inbox(stored.store, copy)
    draft.entries |= await _call_records(stored, scope, new, messages)
    draft.take(content)
    draft.thread.checkpoints.append(checkpoint)
    draft.thread.move_to(checkpoint)
    if not await stored.threads.commit(draft):
        raise DurableError("thread-exists", "A thread with the new id already exists.")


def _resealed(stored: Stored, pause: PauseRecord, new: Scope) -> PauseRecord | None:
    """The same batch for another thread. The batch id is the same, so the two share one claim."""
    interrupts = []
    for interrupt in pause.interrupts:
        if (seal := stored.sealer.open(interrupt["id"], pause.scope)) is None:
            return None
        interrupts.append(pauses.renamed(interrupt, stored.sealer.seal(seal, new)))
    return replace(pause, thread=new.thread, interrupts=interrupts)


async def _call_records(stored: Stored, scope: Scope, new: Scope, messages: list[Message]) -> dict[str, Entry]:
    """What became of calls that have no result at the checkpoint, so that the fork does not take them for not run."""
    calls = [call.id for call in HistoryCalls(messages).unanswered()]
    found = await stored.store.get([call_key(scope, call) for call in calls])
    ttl = MAX_LIFETIME + CLAIM_OUTLIVES_SEAL
    return {call_key(new, call): Entry(raw, ttl) for call, raw in zip(calls, found, strict=True) if raw}


def _checkpoint(thread: Thread, checkpoint_id: str | None) -> Checkpoint:
    if (found := thread.find(checkpoint_id)) is None:
        raise DurableError("unknown-checkpoint", "This thread has no such checkpoint.")
    return found
