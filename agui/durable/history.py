"""What a caller does with a stored thread: restore it, roll it back, fork it, or delete it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agui.dialects import tanstack_threads
from agui.dialects.interrupt import renamed
from agui.durable import pauses
from agui.durable.decisions import Decisions
from agui.durable.pauses import PauseRecord
from agui.durable.records import DurableError, Policy
from agui.durable.runs import RunRecords, run_key
from agui.durable.thread import Checkpoint, Content, Thread, Waiting
from agui.durable.threads import Draft, Threads, consistently
from agui.durable.trail import Listeners, Trail
from agui.durable.views import Hydration
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.hashing import digest
from agui.interrupts.pause import now_micros
from agui.interrupts.resume import Resume
from agui.interrupts.seal import Scope, Sealer
from agui.ledger.kept import erase_kept
from agui.ledger.ledger import Ledger
from agui.ledger.records import Change
from agui.protocol.wire import Message, RunInput
from agui.runtime.resources import Resources
from agui.runtime.run import Caller
from agui.runtime.showing import Showing
from agui.runtime.source import Source
from agui.stores.base import Entry, Store


class Stored:
    """All that durable mode keeps in one store."""

    def __init__(self, store: Store, sealer: Sealer, policy: Policy, listeners: Listeners) -> None:
        self.store = store
        self.sealer = sealer
        self.policy = policy
        self.runs = RunRecords(store, policy)
        self.decisions = Decisions(store, policy, self.runs)
        self.trail = Trail(store, self.decisions, listeners, policy.audit_retention)
        self.threads = Threads(store, policy, self.trail)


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


async def restore_for(stored: Stored, source: Source, caller: Caller, thread_id: str) -> Restored:
    """With its open approvals as they now stand for the caller."""
    scope = Scope(source.name, caller.id, thread_id)
    restored = await restore(stored, scope)
    if (pause := restored.pause) and (seals := pause.seals(stored.sealer)):
        standing, _ = await Ledger(stored.store, scope).standing(pause.as_batch())
        source = source.within(caller, Resources())
        shown = await Showing(source, standing, caller, caller).sealed(pause.interrupts, seals, stored.sealer, scope)
        restored.pause = replace(pause, interrupts=shown)
    return restored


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
    (record,) = await pauses.load_pauses(stored.store, [waiting.key])
    if record is None:
        return None
    standing, _ = await Ledger(stored.store, scope).standing(record.as_batch())
    return record if not standing.closed or await is_stranded(stored, record) else None


async def is_stranded(stored: Stored, record: PauseRecord) -> bool:
    """Whether its answer was claimed but nothing came of it, so that it needs that answer again."""
    if not await Ledger(stored.store, record.scope).is_unstarted(record.as_batch()):
        return False
    paused = (await stored.threads.open(record.scope)).thread.paused_on(record.batch)
    return paused is not None and paused.waiting is not None and paused.waiting.taker is None


async def _revoking(stored: Stored, scope: Scope, waiting: Sequence[Waiting], why: str) -> Change:
    """A run that is carrying out answers is left to finish them."""
    change, ledger = Change(), Ledger(stored.store, scope)
    for item, record in zip(
        waiting, await pauses.load_pauses(stored.store, [item.key for item in waiting]), strict=True
    ):
        if record and not (item.taker and await stored.runs.is_alive(run_key(scope.agent, scope.caller, item.taker))):
            change |= await ledger.revoking(record.as_batch(stored.sealer), why)
    return change


async def roll_back(stored: Stored, scope: Scope, checkpoint_id: str) -> None:
    while True:
        draft = await stored.threads.existing(scope)
        thread = draft.thread
        target = _checkpoint(thread, checkpoint_id)
        kept = thread.checkpoints.index(target) + 1
        thread.checkpoints, later = thread.checkpoints[:kept], thread.checkpoints[kept:]
        waiting = [item.waiting for item in later if item.waiting]
        draft.change = await _revoking(stored, scope, waiting, "its thread was rolled back")
        draft.cause = "rolled-back"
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
        draft.change = await _revoking(stored, scope, draft.thread.waiting(), "its thread was deleted")
        draft.cause = "deleted"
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
        draft.opened = copy
    unanswered = [call.id for call in HistoryCalls(messages).unanswered()]
    draft.change |= await Ledger(stored.store, scope).copying(unanswered, new)
    draft.take(content)
    draft.thread.checkpoints.append(checkpoint)
    draft.thread.move_to(checkpoint)
    if not await stored.threads.commit(draft):
        raise DurableError("thread-exists", "A thread with the new id already exists.")


def _resealed(stored: Stored, pause: PauseRecord, new: Scope) -> PauseRecord | None:
    """The same batch for another thread. The batch id is the same, so the two share one claim."""
    seals = pause.seals(stored.sealer)
    tokens = [stored.sealer.seal(seal, new) for seal in seals]
    interrupts = [renamed(item, token) for item, token in zip(pause.interrupts, tokens, strict=False)]
    return replace(pause, thread=new.thread, interrupts=interrupts) if seals else None


def _checkpoint(thread: Thread, checkpoint_id: str | None) -> Checkpoint:
    if (found := thread.find(checkpoint_id)) is None:
        raise DurableError("unknown-checkpoint", "This thread has no such checkpoint.")
    return found


async def hydrate(
    stored: Stored, source: Source, caller: Caller, thread_id: str, *, limit: int | None, before: str | None
) -> Hydration:
    """A page of the thread, for TanStack's client."""
    scope = Scope(source.name, caller.id, thread_id)
    if limit is not None:
        # Nothing in its later requests says that they leave out what the server already has.
        await stored.store.write({_paged(scope): Entry(b"1", stored.policy.thread_retention)})
    restored = await restore_for(stored, source, caller, thread_id)
    messages, pause = tanstack_threads.ui_messages(restored.messages), restored.pause
    end = next((at for at, message in enumerate(messages) if message["id"] == before), None)
    if before is not None and end is None:
        raise DurableError("invalid-cursor", "before names no message of this thread.")
    end = len(messages) if end is None else end
    start = 0 if limit is None else max(end - limit, 0)
    return {
        "messages": messages[start:end],
        "activeRun": {"runId": restored.active_run} if restored.active_run else None,
        "interrupts": {"runId": pause.run, "pending": pause.interrupts} if pause else None,
        "page": {"truncated": True, "cursor": messages[start]["id"]} if start else {"truncated": False},
    }


async def with_stored_history(stored: Stored, scope: Scope, request: RunInput) -> list[Message]:
    """The whole history, if this thread's client has loaded it in pages and so sends only part of it."""
    if await stored.store.get([_paged(scope)]) == [None]:
        return request["messages"]
    await stored.store.write({_paged(scope): Entry(b"1", stored.policy.thread_retention)})
    restored = await restore(stored, scope)
    history = restored.messages
    for answer in Resume.read(request["resume"][:1], HistoryCalls(()), stored.sealer, scope).answers:
        if answer.pause.anchor and not (restored.pause and restored.pause.batch == answer.seal.batch):
            # The thread has gone on. Its later calls would count as ones that this client went past, and be closed.
            history = tanstack_threads.up_to_call(history, answer.pause.anchor.id)
    return tanstack_threads.merged(history, request["messages"])


def _paged(scope: Scope) -> str:
    return f"paged:{digest(*scope)}"
