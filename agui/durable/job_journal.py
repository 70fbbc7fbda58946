"""The executor's journal. It differs only for a handle whose answers another run has already carried out.

A chat is then just brought up to date. A job also needs to know how that run ended, and may be trying again.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile

from agui.durable.frames import events_in
from agui.durable.history import restore
from agui.durable.journal import DurableJournal
from agui.durable.pauses import pause_key
from agui.durable.records import DurableError
from agui.durable.replay import Replay
from agui.durable.runs import run_key
from agui.interrupts.refusal import RunFailure
from agui.protocol.codes import ForeignCode
from agui.protocol.wire import Event, Message
from agui.runtime.run import Run
from agui.runtime.source import Ending

_BROKEN_OFF = ("error", "cancelled")


class JobJournal(DurableJournal):
    async def _says_more(self, run: Run) -> bool:
        return await super()._says_more(run) or await self._tries_again(run)

    async def _tries_again(self, run: Run) -> bool:
        """The run that took the answers broke off, and the thread has got no further. So the model may go on."""
        batch, restored = run.admission.resume.batch, await restore(self._stored, run.scope)
        entry = await self._stored.decisions.get(run.agent, pause_key(run.scope, batch.id)) if batch else None
        if entry is None or restored.thread is None or restored.active_run:
            return False
        # A crash leaves no checkpoint, so the first one after the decision's run may be a later try's.
        checkpoints = restored.thread.checkpoints
        since = list(dropwhile(lambda item: item.run != entry["runId"], checkpoints)) or checkpoints[-1:]
        is_stuck = bool(since) and all(item.outcome in _BROKEN_OFF for item in since)
        return is_stuck and _last_asked(restored.messages) == _last_asked(run.messages)

    async def catch_up(self, run: Run) -> Ending | None:
        ending = await super().catch_up(run)
        if ending is None or ending.pauses:
            return ending
        thread = (await self._stored.threads.open(run.scope)).thread
        last = thread.find(thread.checkpoint) or next(reversed(thread.checkpoints), None)
        if last and last.outcome == "cancelled":
            return Ending(cancelled=True)
        if last and last.outcome == "error":
            raise RunFailure("The answers were carried out already, and the thread's last run failed.")
        if last and (finished := await self._finished(run, last.run)):
            return Ending(result=finished.get("result"), metadata=finished.get("metadata"))
        if self._source.capabilities().get("output", {}).get("structuredOutput"):
            message = "The answers were carried out already, by a run whose output is no longer kept."
            raise RunFailure(message, code=ForeignCode("run-expired"))  # No stream of a server has this code.
        return ending

    async def _finished(self, run: Run, run_id: str) -> Event | None:
        """Only a run's last event has its output. None once its log has expired."""
        stored, events = self._stored, list[Event]()

        async def keep(frames: bytes) -> None:
            events[:] = events_in(frames)

        if record := await stored.runs.find(run_key(run.agent, run.caller.id, run_id)):
            replay = Replay(stored.store, stored.runs, stored.policy, record, (record.events or 1) - 1)
            with suppress(DurableError):
                await replay.check()
                await replay.play(keep)
        return events[-1] if events and events[-1]["type"] == "RUN_FINISHED" else None


def _last_asked(messages: Sequence[Message]) -> str | None:
    return next((message["id"] for message in reversed(messages) if message["role"] == "user"), None)
