"""Where a run goes: its beginning, its events and its end. The run awaits each."""

from collections.abc import Sequence

from agui.interrupts.pause import Call
from agui.interrupts.resume import Batch
from agui.ledger.grants import Grant
from agui.ledger.outcomes import Settled
from agui.ledger.records import Change
from agui.ledger.step import Work
from agui.protocol.wire import Event
from agui.runtime.ending import Report
from agui.runtime.guard import Sink
from agui.runtime.run import Run
from agui.runtime.source import Ending


class Journal:
    """This one keeps nothing, and passes events on to a client. Durable mode's keeps runs, threads and pauses."""

    keeps_pauses = False
    """A pause can be answered even if no client was sent its seal."""

    keeps_decisions_for = 0.0
    """Seconds for which a batch's id names its decision, and so must name no other batch."""

    def __init__(self, sink: Sink) -> None:
        self.events = sink
        """Called straight from the producer, maybe from several tasks at once. It blocks to slow them down."""

    async def waiting(self, run: Run) -> Sequence[Batch]:
        """The thread's open batches that this run would leave behind. Asked before each `begin`."""
        return ()

    async def begin(self, run: Run, change: Change) -> bool:
        """Write the gate's change together with the journal's own. False if the records have changed meanwhile."""
        return await change.commit(run.store)

    async def catch_up(self, run: Run) -> Ending | None:
        """In place of the source's work, send what another run has already made of the same answers."""
        return None

    async def under_grant(self, run: Run, grant: Grant, call: Call, work: Work) -> Settled | None:
        """See `Run.under_grant`."""
        return await work()

    async def end(self, run: Run, report: Report, events: list[Event]) -> None:
        """Take the last events. After an early reply it is called again, with none, when the work is over."""
        if events:
            await self.events(events)
