"""Answers that the inbox took, kept until their run has ended. No client is attached that would send them again."""

import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from agui.durable import records
from agui.durable.history import Stored
from agui.durable.pauses import PauseRecord, load_pauses
from agui.durable.runs import RunRecord
from agui.durable.thread import Checkpoint, Content, Thread
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import now_micros
from agui.ledger import outcomes
from agui.ledger.ledger import Ledger
from agui.ledger.rules import Inquiry
from agui.protocol.fold import Fold
from agui.protocol.wire import ResumeEntry
from agui.stores.base import Entry

_INDEX = "accepted"
_KEPT_SECONDS = 7 * 24 * 3600
_TURN = Entry(b"1", 5.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Accepted:
    key: str
    """Of the run that was started for it."""
    run: str
    pause: str
    resume: Sequence[ResumeEntry]
    tries: int
    """To take it up, so far."""


class AcceptedAnswers:
    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._store = stored.store

    async def note(self, run: RunRecord, pause: str, resume: Sequence[ResumeEntry], tries: int = 0) -> None:
        """Before the run starts. Whether the answer was then accepted is told by the thread, which names its taker."""
        await self._store.index(_INDEX, run.key, _KEPT_SECONDS)
        await self._write(Accepted(key=run.key, run=run.run, pause=pause, resume=resume, tries=tries))

    async def orphans(self) -> AsyncIterator[tuple[Accepted, PauseRecord]]:
        """Those whose run died at work. Those whose run has ended are forgotten on the way."""
        async for keys in records.scan(self._store, _INDEX):
            leases = await self._store.get([f"alive:{key}" for key in keys])
            over = [key for key, lease in zip(keys, leases, strict=True) if lease is None]
            done = []
            for key, raw in zip(over, await self._store.get([f"accepted:{key}" for key in over]), strict=True):
                accepted = Accepted(**records.decode(raw, exact=True)) if raw else None
                (pause,) = await load_pauses(self._store, [accepted.pause]) if accepted else [None]
                if accepted and pause and _taken(await self._thread(pause), pause, accepted):
                    yield accepted, pause
                else:
                    done.append(key)
            if done:
                await self._store.write({f"accepted:{key}": None for key in done})
                await self._store.unindex(_INDEX, done)

    async def take_turn(self, accepted: Accepted) -> bool:
        """Whether this replica may try now. It only saves work: the thread lets one run take the answer."""
        name = f"taking:{accepted.key}"
        if not await self._store.write({name: _TURN}, expect={name: None}):
            return False
        await self._write(replace(accepted, tries=accepted.tries + 1))
        return True

    async def report(self, accepted: Accepted, pause: PauseRecord) -> None:
        """Where no run can go on, give the thread each call's outcome. One that had not started now never will."""
        threads, scope, batch = self._stored.threads, pause.scope, pause.as_batch(self._stored.sealer)
        inquiries = [
            Inquiry(key=key, batch=batch, sealed=True, otherwise=outcomes.UNKNOWN, close="conflict")
            for key in batch.keys
        ]
        found = await Ledger(self._store, scope).look_up(inquiries)
        draft = await threads.open(scope)
        if (paused := _taken(draft.thread, pause, accepted)) is None:
            return
        messages, state = await threads.read(scope, paused.snapshot)
        history, fold = HistoryCalls(messages), Fold(messages)
        for key, result in outcomes.with_delegated(found.results, history).items():
            if key in history.by_id and key not in history.results:
                fold.apply(outcomes.result_event(key, result, history.owners.get(key)))
        content = Content()
        snapshot = content.snapshot(fold.messages(), state)
        ended = Checkpoint(
            id=f"cp_{secrets.token_urlsafe(12)}", run=accepted.run, at=now_micros(), outcome="error", snapshot=snapshot
        )
        paused.waiting, draft.change = None, found.change
        draft.take(content)
        draft.thread.checkpoints.append(ended)
        if draft.thread.owner == accepted.run:
            draft.thread.move_to(ended)
        await threads.commit(draft)  # If it has changed meanwhile, the answer is an orphan again at the next look.

    async def _thread(self, pause: PauseRecord) -> Thread:
        return (await self._stored.threads.open(pause.scope)).thread

    async def _write(self, accepted: Accepted) -> None:
        values = records.values_of(accepted)
        await self._store.write({f"accepted:{accepted.key}": records.encode(values, _KEPT_SECONDS)})


def _taken(thread: Thread, pause: PauseRecord, accepted: Accepted) -> Checkpoint | None:
    paused = thread.paused_on(pause.batch)
    return paused if paused and paused.waiting and paused.waiting.taker == accepted.run else None
