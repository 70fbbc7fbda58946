"""Durable mode's journal: what a run does to its log, its thread and its pauses.

The latest run owns the thread and moves it on, closing the pauses that it leaves behind. Any other only adds its
checkpoint: one that a newer run overtook, or one that the inbox resumed after an early reply. Of the runs that bring
one answer, the one that the thread names as its `taker` carries it out, and the others are caught up afterwards.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agui.durable import pauses
from agui.durable.catch_up import catch_up
from agui.durable.hearing import Hearing
from agui.durable.history import Stored
from agui.durable.log import LogWriter
from agui.durable.pauses import PauseRecord
from agui.durable.replay import Write
from agui.durable.runs import RunRecord, run_key
from agui.durable.thread import Checkpoint, Content, Snapshot, Waiting
from agui.durable.threads import Draft, consistently
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import Call, now_micros
from agui.interrupts.refusal import RunFailure
from agui.interrupts.resume import Batch
from agui.interrupts.seal import Scope
from agui.ledger import outcomes
from agui.ledger.grants import Grant
from agui.ledger.ledger import Ledger
from agui.ledger.outcomes import Settled, result_event
from agui.ledger.records import Change
from agui.ledger.step import LATE_SECONDS, Work, backoff
from agui.protocol.fold import Fold
from agui.protocol.wire import Event, Message
from agui.runtime.ending import Report
from agui.runtime.journal import Journal
from agui.runtime.run import Run
from agui.runtime.source import Ending, Source
from agui.stores.base import StoreError

MAX_THREAD_BYTES = 64 * 1024 * 1024
ALREADY_ANSWERED = "This interrupt was already answered."

log = logging.getLogger("agui.durable")


@dataclass(slots=True, kw_only=True)
class _Save:
    """A checkpoint that is ready to be written, as often as it takes."""

    id: str
    outcome: str
    content: Content
    snapshot: Snapshot
    pause: PauseRecord | None = None
    request_page: str = ""
    not_started: bool = False
    """The run's answers had no effect, so their pause is open again."""


async def _nowhere(_: bytes) -> None:
    pass


class DurableJournal(Journal):
    """Events go straight to `write`, and to the log behind it. Without `write`, the run is the inbox's."""

    keeps_pauses = True

    def __init__(
        self,
        stored: Stored,
        scope: Scope,
        record: RunRecord,
        source: Source,
        write: Write | None,
        announce: Callable[[PauseRecord], None],
    ) -> None:
        super().__init__(self._log_and_send)
        self.keeps_decisions_for = max(stored.policy.thread_retention, stored.policy.audit_retention or 0)
        self.record = record
        self.log = LogWriter(stored.store, scope, record.key, stored.policy.run_retention)
        self.detached_at = time.monotonic() if write is None else None
        self.hearing = Hearing()
        self._stored = stored
        self._source = source
        self._write = write or _nowhere
        self._from_inbox = write is None
        self._announce = announce
        self._draft: Draft | None = None
        self._left: list[PauseRecord] = []
        self._epoch: str | None = None
        """The thread's, once this run may have changed it."""
        self._began = False
        self._repeats = False
        """Another run has carried out this one's answers."""
        self._on_the_side = False
        """It goes on from an early reply, beside whatever the conversation has done since."""
        self._unsaved: list[_Save] = []
        self._saving = asyncio.Lock()
        self._last_write: asyncio.Task[None] | None = None
        self._last_checkpoint: str | None = None
        self._broke_off = False
        self._refused = False
        self._stored_whole = False

    # The beginning.

    async def waiting(self, run: Run) -> Sequence[Batch]:
        self._draft = await self._stored.threads.open(run.scope)
        own = run.admission.resume.batch
        others = [item.key for item in self._draft.thread.waiting() if not own or item.batch != own.id]
        found = await pauses.load_pauses(self._stored.store, others) if others else []
        self._left = [record for record in found if record and not record.after_reply]
        return [record.as_batch(self._stored.sealer) for record in self._left]

    async def begin(self, run: Run, change: Change) -> bool:
        """One write makes the claim, records the decision and takes the thread, before any tool's code runs."""
        assert self._draft is not None
        draft, admission, stored = self._draft, run.admission, self._stored
        thread, batch = draft.thread, admission.resume.batch
        paused = thread.paused_on(batch.id) if batch else None
        waiting = paused.waiting if paused else None
        taken = not admission.fresh and waiting is not None and await self._is_taken(run, waiting)
        if self._from_inbox and (taken or waiting is None):
            raise RunFailure(ALREADY_ANSWERED, code="conflict")
        decided = batch is not None and not admission.fresh and await stored.decisions.exists(run.scope, batch.id)
        is_late = batch is not None and not admission.fresh and (taken or waiting is None)
        self._repeats = is_late and (decided or draft.exists) and not await self._says_more(run)
        if self._repeats and taken and waiting:
            await self._until_let_go(run, waiting)
            return False
        if self._repeats:
            self._epoch = thread.epoch if draft.exists else None
            change |= await self._deciding(run, decided)
            self._began = await change.commit(stored.store)
            return self._began

        content = Content()
        snapshot = content.snapshot(run.messages, run.state)
        if content.size > MAX_THREAD_BYTES and not admission.claim:
            message = f"The thread is larger than the limit of {MAX_THREAD_BYTES:,} bytes. Start a new one."
            raise RunFailure(message, code="thread-too-large")
        change |= await self._deciding(run, decided)
        succeeds_owner = waiting is not None and waiting.taker is not None and waiting.taker == thread.owner
        if waiting and not taken:
            waiting.taker = run.run_id
        is_behind = paused is not None and paused.id != thread.checkpoint and not succeeds_owner
        self._on_the_side = self._from_inbox and is_behind
        if not self._on_the_side:
            change |= await self._leave_behind(run, draft)
            draft.take(content)
            thread.current, thread.checkpoint, thread.owner, thread.streaming = snapshot, None, run.run_id, True
        draft.change = change
        self._epoch = thread.epoch  # Before the write, which may land though it raises.
        self._began = await stored.threads.commit(draft, relist=True)
        self._epoch = thread.epoch if self._began else None
        return self._began

    async def catch_up(self, run: Run) -> Ending | None:
        return await catch_up(self._stored, self._source, run) if self._repeats and run.guard.snapshots else None

    async def under_grant(self, run: Run, grant: Grant, call: Call, work: Work) -> Settled | None:
        return await self._stored.trail.under_grant(run, grant, call, work)

    async def _deciding(self, run: Run, decided: bool) -> Change:
        """A repeat may be the first that this thread hears of a claim: one made in a fork, or outside durable mode."""
        if run.admission.claim is None or decided:
            return Change()
        return await self._stored.trail.answering(run, run.admission.claim, "inbox" if self._from_inbox else "run")

    async def _is_taken(self, run: Run, waiting: Waiting) -> bool:
        if waiting.taker in (None, run.run_id):
            return False
        return await self._stored.runs.is_alive(run_key(run.agent, run.caller.id, str(waiting.taker)))

    async def _until_let_go(self, run: Run, waiting: Waiting) -> None:
        for delay in backoff():
            await asyncio.sleep(delay)
            paused = (await self._stored.threads.open(run.scope)).thread.paused_on(waiting.batch)
            if not (paused and paused.waiting and await self._is_taken(run, paused.waiting)):
                return

    async def _says_more(self, run: Run) -> bool:
        """Some clients cancel a pause and say something else in one request. That part is no repeat."""
        last = next((message for message in reversed(run.messages) if message["role"] != "tool"), None)
        # With no call to stand after, a user's message cannot be told from the one that led to the pause.
        if last is None or last["role"] != "user" or not run.admission.resume.answers[0].pause.anchor:
            return False

        async def stored_messages() -> list[Message]:
            threads = self._stored.threads
            return (await threads.read(run.scope, (await threads.open(run.scope)).thread.current))[0]

        return all(message["id"] != last["id"] for message in await consistently(stored_messages))

    async def _leave_behind(self, run: Run, draft: Draft) -> Change:
        change = Change()
        for record in self._left:
            paused = draft.thread.paused_on(record.batch)
            if paused and paused.waiting and not await self._is_taken(run, paused.waiting):
                paused.waiting, draft.cause = None, "moved-on"
                change |= await pauses.closing(self._stored.store, self._stored.sealer, record, outcomes.MOVED_ON)
        return change

    # The events.

    def detach(self) -> None:
        """The client left. The run goes on, for a bounded time."""
        self._write, self.detached_at = _nowhere, time.monotonic()

    def _log_and_send(self, events: list[Event]) -> Awaitable[None]:
        frames = self.log.add(events)
        if self.log.full or self.hearing.is_deaf:
            return self._send_and_wait(frames, events)
        return self._write(frames)

    async def _send_and_wait(self, frames: bytes, events: list[Event]) -> None:
        await self._write(frames)
        if self.log.full:
            await self.log.make_room()
        if any(event["type"] == "TOOL_CALL_END" for event in events):  # Its tool starts once this returns.
            await self.hearing.regained()

    # The end.

    async def end(self, run: Run, report: Report, events: list[Event]) -> None:
        # In a task of its own, since a tool that replies early may be cancelled while it waits for this.
        self._last_write = asyncio.create_task(self._end(run, report, events))
        await asyncio.shield(self._last_write)

    async def _end(self, run: Run, report: Report, events: list[Event]) -> None:
        refused = report.outcome == "refused" or (report.code == "store-unavailable" and not self._began)
        self._refused = refused and not run.guard.replied_early
        if self._epoch is not None and (not self._repeats or report.seals):
            await self._save(run, self._checkpoint(run, report, events, not_started=refused))
        if events:
            frames = self.log.add(events)
            self.log.closed = True
            # A client that is told to send its request again may do so at once.
            await (self._store_the_rest(run) if self._refused else self.log.flush())
            await self._write(frames)

    def _checkpoint(self, run: Run, report: Report, events: list[Event], *, not_started: bool) -> _Save:
        messages = run.transcript()
        if not run.guard.closed:  # An early reply. The thread is to be as its client now holds it.
            messages = _with_events(messages, events)
        content = Content()
        snapshot = content.snapshot(messages, run.current_state())
        save = _Save(id=f"cp_{secrets.token_urlsafe(12)}", outcome=report.outcome, content=content, snapshot=snapshot)
        save.not_started = not_started
        self._last_checkpoint, self._broke_off = save.id, report.outcome in ("cancelled", "error")
        if report.seals:
            save.pause = PauseRecord.of(run, report, after_reply=run.guard.replied_early or self._on_the_side)
            answered = run.admission.resume.batch
            save.not_started = answered is not None and save.pause.batch == answered.id  # An upstream gave them back.
            rest = {name: item for name, item in run.request.items() if name in ("tools", "context", "forwardedProps")}
            save.request_page = content.add({**rest, "dialect": run.wire.name})
        return save

    async def _save(self, run: Run, save: _Save | None = None) -> bool:
        """Write checkpoints in order. False if the store failed, and some are left for later."""
        self._unsaved += [save] if save else []
        async with self._saving:
            while self._unsaved:
                try:
                    pause = await self._write_checkpoint(run, self._unsaved[0])
                except StoreError as error:
                    log.log(logging.ERROR if save else logging.DEBUG, "a thread could not be saved yet: %s", error)
                    return False
                del self._unsaved[0]
                if pause and pause.for_people:
                    self._announce(pause)
        return True

    async def _write_checkpoint(self, run: Run, save: _Save) -> PauseRecord | None:
        """Returns the pause, if it is new to the inbox. Safe to repeat after a `StoreError`."""
        store, sealer = self._stored.store, self._stored.sealer
        while True:
            draft, pause = await self._stored.threads.open(run.scope), save.pause
            thread = draft.thread
            if thread.epoch != self._epoch:
                if pause is None or self._repeats:
                    return None
                if await (await pauses.closing(store, sealer, pause, "its thread was rolled back or deleted")).commit(
                    store
                ):
                    return None
                continue
            if thread.find(save.id):
                return pause if pause and thread.paused_on(pause.batch) else None
            self._let_go(run, draft, save)
            is_known = pause is not None and thread.paused_on(pause.batch) is not None
            if pause and (is_known or not await Ledger(store, run.scope).is_open(pause.as_batch())):
                pause = None
            if self._repeats and pause is None:
                return None
            if pause and not (thread.owner == run.run_id or pause.after_reply or self._repeats):
                # A later run moved the thread on while this one was at work.
                draft.change |= await pauses.closing(store, sealer, pause, outcomes.MOVED_ON)
                pause = None
            if not save.not_started:
                _add_checkpoint(run, draft, save, pause)
            if await self._stored.threads.commit(draft):
                return pause

    def _let_go(self, run: Run, draft: Draft, save: _Save) -> None:
        """Close the pause that this run answered. If its work never started, the answer may be sent again."""
        thread, batch = draft.thread, run.admission.resume.batch
        if thread.owner == run.run_id:
            thread.streaming = False
        paused = thread.paused_on(batch.id) if batch else None
        if paused is None or paused.waiting is None or paused.waiting.taker != run.run_id:
            return
        if not save.not_started:
            paused.waiting = None
            return
        paused.waiting.taker = None
        if thread.owner == run.run_id:
            thread.move_to(paused)

    async def finish(self, run: Run) -> None:
        """After the run, see all of it stored, however long the store is down for within reason."""
        give_up_at = time.monotonic() + LATE_SECONDS
        try:
            if self._last_write:
                await asyncio.wait([self._last_write])
            while not await self._store_the_rest(run) and time.monotonic() < give_up_at:
                await asyncio.sleep(0.5)
            with suppress(StoreError):
                await self._stored.trail.after_run(run, self._left)
                await self._add_late_results(run)
        finally:
            self.log.abandon()

    async def _add_late_results(self, run: Run) -> None:
        """A claimed tool may outlast a stop or its timeout. If the thread still ends there, it gets the result."""
        late = run.calls.late
        results = [event for event in (run.cut_off() if self._broke_off else ()) if event["toolCallId"] not in late]
        if self._last_checkpoint is None or not (results or late):
            return
        history = HistoryCalls(messages := run.transcript())
        results += [result_event(key, late[key], history.owners.get(key)) for key in late if key in history.by_id]
        messages = [message for message in messages if message.get("toolCallId") not in late]
        content = Content()
        snapshot = content.snapshot(_with_events(messages, results), run.current_state())
        while True:
            draft = await self._stored.threads.open(run.scope)
            checkpoint = draft.thread.find(self._last_checkpoint)
            if checkpoint is None or draft.thread.checkpoint != checkpoint.id:
                return
            checkpoint.snapshot = snapshot
            draft.take(content)
            draft.thread.move_to(checkpoint)
            if await self._stored.threads.commit(draft):
                return

    async def _store_the_rest(self, run: Run) -> bool:
        if self._stored_whole:
            return True
        if not (await self._save(run) and await self.log.flush()):
            return False
        runs, whole = self._stored.runs, self.log.closed and not self.log.abandoned
        try:
            if not await runs.end(self.record, self.log.count if whole else None, refused=self._refused):
                # A rollback or a deletion overtook it, and its claimed tools may have recorded more since.
                if run.calls.claim and not self._repeats:
                    await self._stored.decisions.erase_batch(run.scope, run.calls.claim.batch, run.calls.keys)
                await runs.end_erased(run.scope, self.record)
        except StoreError:
            return False
        self._stored_whole = True
        return True


def _with_events(messages: list[Message], events: Sequence[Event]) -> list[Message]:
    fold = Fold(messages)
    for event in events:
        fold.apply(event)
    return fold.messages()


def _add_checkpoint(run: Run, draft: Draft, save: _Save, pause: PauseRecord | None) -> None:
    checkpoint = Checkpoint(id=save.id, run=run.run_id, at=now_micros(), outcome=save.outcome, snapshot=save.snapshot)
    if pause:
        checkpoint.waiting = pause.waiting(save.request_page)
        draft.opened = pause
    draft.take(save.content)
    draft.thread.checkpoints.append(checkpoint)
    if draft.thread.owner == run.run_id:
        draft.thread.move_to(checkpoint)
