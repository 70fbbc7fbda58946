"""What a run does to its thread.

The latest run owns the thread and moves it on. Any other only adds its checkpoint: one that a newer run overtook, or
one that the inbox resumed after the conversation had gone on. A refused run, or one that repeats an answer, changes
nothing, except that a new pause always reaches the inbox.
"""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import Any

from agui.durable import pauses
from agui.durable.pauses import PauseRecord
from agui.durable.runs import run_key
from agui.durable.stored import Stored
from agui.durable.thread import Checkpoint, Content, Message, Snapshot, Waiting
from agui.durable.threads import Draft, consistently
from agui.interrupts.pause import now_micros
from agui.runtime.observer import Report
from agui.runtime.run import Run
from agui.runtime.source import RunFailure
from agui.runtime.step import backoff
from agui.stores.base import Entry

MAX_THREAD_BYTES = 64 * 1024 * 1024
_CLAIMANT_SECONDS = 3.0
"""How long the run that made a claim has to take its pause, before a repeat of the answer may."""


@dataclass(slots=True, kw_only=True)
class Save:
    """A checkpoint that is ready to be written, as often as it takes."""

    id: str
    outcome: str
    content: Content
    snapshot: Snapshot
    pause: PauseRecord | None = None
    request_page: str = ""
    not_started: bool = False


class Recorder:
    def __init__(self, stored: Stored, run: Run, *, from_inbox: bool) -> None:
        self.repeats = False
        """Another run has carried out this one's answers, or is doing so."""
        self._stored = stored
        self._run = run
        self._from_inbox = from_inbox
        self._epoch: str | None = None
        self._existed = False
        self._batch: str | None = None

    async def begin(self) -> None:
        """Take the thread, and record the decision, before any of the source's code runs."""
        run, threads = self._run, self._stored.threads
        content = Content()
        snapshot = content.snapshot(run.messages, run.state)
        if content.size > MAX_THREAD_BYTES and not run.claimed:
            message = f"The thread is larger than the limit of {MAX_THREAD_BYTES:,} bytes. Start a new one."
            raise RunFailure(message, code="thread-too-large")
        seals = (self._stored.sealer.open(entry["interruptId"], run.scope) for entry in run.request["resume"])
        seal = next(filter(None, seals), None)
        self._batch = seal.batch if seal else None
        # With no call to stand after, a user's message cannot be told from the one that led to the pause.
        says_more = bool(seal and seal.pause.anchor) and not self._from_inbox
        fresh = run.claimed is not None and run.claimed.fresh
        delays = backoff()
        while True:
            draft = await threads.open(run.scope)
            thread = draft.thread
            self._epoch, paused = thread.epoch, thread.paused_on(self._batch)
            self._existed = draft.exists
            if self._from_inbox and fresh and paused is None:
                # The thread was deleted or rolled back after the claim, and this run must not bring it back.
                self._epoch = None
                await self._add_decision(draft, fresh)
                await self._stored.store.write(draft.entries)
                return
            if run.request["resume"] and not fresh:
                waiting = paused.waiting if paused else None
                self.repeats = waiting is None or await self._is_in_hand(waiting)
                if self.repeats and says_more and await consistently(self._has_new_message):
                    self.repeats, self._batch, paused = False, None, None
                elif waiting is None or (self.repeats and self._from_inbox and waiting.taker):
                    return
                elif self.repeats:
                    await asyncio.sleep(next(delays))
                    continue
            if paused and paused.waiting:
                paused.waiting.taker = run.run_id
                draft.entries[f"again:{paused.waiting.key}"] = None
            await self._add_decision(draft, fresh)
            if not self._from_inbox or (paused and paused.id == thread.checkpoint):
                draft.take(content)
                thread.current, thread.checkpoint, thread.owner, thread.streaming = snapshot, None, run.run_id, True
            if await threads.commit(draft, relist=True):
                return

    async def _has_new_message(self) -> bool:
        """Some clients cancel a pause and say something else in one request. That part is no repeat."""
        run, threads = self._run, self._stored.threads
        last = next((message for message in reversed(run.messages) if message["role"] != "tool"), None)
        if last is None or last["role"] != "user":
            return False
        stored, _ = await threads.read(run.scope, (await threads.open(run.scope)).thread.current)
        return all(message["id"] != last["id"] for message in stored)

    async def erase_work(self) -> None:
        """For a run that a rollback or a deletion overtook: what its claimed tools have recorded since."""
        if (claimed := self._run.claimed) and not self.repeats:
            await self._stored.decisions.erase_batch(self._run.scope, claimed.claim.batch, claimed.keys)

    async def _is_in_hand(self, waiting: Waiting) -> bool:
        run, stored = self._run, self._stored
        if waiting.taker:
            return await stored.runs.is_alive(run_key(run.agent, run.caller.id, waiting.taker))
        if run.claimed is None or time.time() - run.claimed.claim.at / 1_000_000 > _CLAIMANT_SECONDS:
            return False
        # A claim that was made in a fork leaves no mark on this thread's calls, and no run will come for the pause.
        return (await pauses.standing_of(stored.store, run.scope, waiting)).closed is not None

    async def _add_decision(self, draft: Draft, fresh: bool) -> None:
        run, claimed = self._run, self._run.claimed
        if claimed is None:
            return
        name = f"decision:{pauses.pause_key(run.scope, claimed.claim.batch)}"
        if fresh or await self._stored.store.get([name]) == [None]:
            draft.entries |= await self._stored.decisions.prepare(run, claimed, "inbox" if self._from_inbox else "run")

    def at_reply(self, messages: list[Message]) -> Save | None:
        """The thread as a client that was answered early holds it."""
        return None if self._epoch is None or self.repeats else self._save("success", messages)

    def at_end(self, report: Report) -> Save | None:
        run = self._run
        if self._epoch is None or (self.repeats and not report.interrupts):
            return None
        messages = run.transcript()
        save = self._save(report.outcome, messages)
        save.not_started = report.outcome == "refused" or report.code == "store-unavailable"
        if report.interrupts and not save.not_started:
            save.pause = self._pause_record(report.interrupts, messages)
            save.not_started = save.pause.batch == self._batch  # A source may give the same pauses back by itself.
            rest = {name: run.request[name] for name in ("tools", "context", "forwardedProps") if name in run.request}
            save.request_page = save.content.add({**rest, "dialect": run.dialect.name})
        return save

    def _save(self, outcome: str, messages: list[Message]) -> Save:
        content = Content()
        snapshot = content.snapshot(messages, self._run.current_state())
        return Save(id=f"cp_{secrets.token_urlsafe(12)}", outcome=outcome, content=content, snapshot=snapshot)

    def _pause_record(self, interrupts: list[dict[str, Any]], messages: list[Message]) -> PauseRecord:
        run = self._run
        plan = pauses.plan_of(interrupts, messages, self._stored.sealer, run.scope)
        opened = [item.seal.pause for item in plan.opened]
        return PauseRecord(
            agent=run.agent,
            caller=run.caller.id,
            thread=run.thread_id,
            run=run.run_id,
            batch=plan.opened[0].seal.batch,
            keys=list(plan.marks),
            issued=min(pause.issued for pause in opened),
            deadline=min(pause.deadline for pause in opened),
            interrupts=interrupts,
            arguments=[pause.anchor.arguments if pause.anchor else "" for pause in opened],
            labels=pauses.labels_of(run.request),
            had_deps=run.caller.deps is not None,
            after_reply=run.replied_early,
            for_people=any(pause.kind != "client-tool" for pause in opened),
        )

    async def write(self, save: Save) -> PauseRecord | None:
        """Returns the pause, if it is new to the inbox. Safe to repeat after a `StoreError`."""
        run, store, pause = self._run, self._stored.store, save.pause
        while True:
            draft = await self._stored.threads.open(run.scope)
            thread = draft.thread
            if thread.epoch != self._epoch and (draft.exists or self._existed or not self.repeats):
                if pause and not self.repeats:
                    await pauses.revoke(store, run.scope, [pause], "its thread was rolled back or deleted")
                return None
            if thread.find(save.id):
                return pause
            self._let_go(draft, save)
            if pause and not await pauses.is_unanswered(store, run.scope, pause):
                pause = None
            earlier = thread.paused_on(pause.batch) if pause else None
            if pause and earlier and earlier.waiting:
                if self.repeats or save.not_started or earlier.waiting.issued != pause.issued:
                    pause = None
                else:
                    earlier.waiting = None  # An upstream raised it again, so it moves to this checkpoint.
            if self.repeats and pause is None:
                return None
            if pause:
                await pauses.enter_inbox(store, pause)
            if not save.not_started:
                self._add_checkpoint(draft, save, pause)
            if await self._stored.threads.commit(draft):
                return None if earlier else pause

    def _let_go(self, draft: Draft, save: Save) -> None:
        """Close the pause that this run answered. If its work never started, the answer may be sent again."""
        thread, run_id = draft.thread, self._run.run_id
        if thread.owner == run_id:
            thread.streaming = False
        paused = thread.paused_on(self._batch)
        if paused is None or paused.waiting is None or paused.waiting.taker != run_id:
            return
        if not save.not_started:
            paused.waiting = None
            return
        paused.waiting.taker = None
        draft.entries[f"again:{paused.waiting.key}"] = Entry(b"1", max(paused.waiting.deadline - time.time(), 1))
        if thread.owner == run_id:
            thread.move_to(paused)

    def _add_checkpoint(self, draft: Draft, save: Save, pause: PauseRecord | None) -> None:
        run_id = self._run.run_id
        checkpoint = Checkpoint(id=save.id, run=run_id, at=now_micros(), outcome=save.outcome, snapshot=save.snapshot)
        if pause:
            checkpoint.waiting = pause.waiting(save.request_page)
            draft.entries[f"pause:{pause.key}"] = pause.entry()
        draft.take(save.content)
        draft.thread.checkpoints.append(checkpoint)
        if draft.thread.owner == run_id or not draft.exists:
            draft.thread.move_to(checkpoint)
