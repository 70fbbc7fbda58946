"""The states of a call, and the one way in which a run moves its calls through them.

    PROPOSED ──────────────────────────▶ RUNNING ──▶ SETTLED
       │                                 ▲    │
       ▼            an answer            │    │ it asks, or is held again
    HELD, WAITING ─────────────▶ CLAIMED ┘    ▼
       │                            │       HELD, WAITING
       └─────────▶ CLOSED ◀─────────┘

Between runs, a call that is held or waiting exists only in its seal. The store has a record of it from the moment
that it is claimed or closed, and `rules.judge` decides which of those two may happen. A claimed call starts only
through `Calls.settle`, which takes its step in the store first. That is why it runs at most once.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto

from agui.interrupts.calls import SUBAGENT_PREFIX
from agui.interrupts.refusal import NotStarted
from agui.interrupts.votes import Decided
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.ledger.records import Claim
from agui.ledger.step import Step, Work
from agui.stores.base import Store


class State(Enum):
    PROPOSED = auto()
    """The model made it, and none of its code has run."""
    HELD = auto()
    """It waits for other calls' pauses, without one of its own."""
    WAITING = auto()
    """A person is asked about it."""
    CLAIMED = auto()
    """Its batch was answered, and that answer is the only one that counts."""
    RUNNING = auto()
    SETTLED = auto()
    """It has a result. A denial is one, and so is "outcome unknown"."""
    CLOSED = auto()
    """It was left unanswered, and now never will be."""


MOVES: Mapping[State, frozenset[State]] = {
    State.PROPOSED: frozenset({State.HELD, State.WAITING, State.RUNNING, State.SETTLED}),
    State.HELD: frozenset({State.CLAIMED, State.CLOSED}),
    State.WAITING: frozenset({State.CLAIMED, State.CLOSED}),
    State.CLAIMED: frozenset({State.RUNNING, State.CLOSED}),
    State.RUNNING: frozenset({State.SETTLED, State.WAITING, State.HELD}),
    State.SETTLED: frozenset(),
    State.CLOSED: frozenset(),
}


def state_after(settled: Settled) -> State:
    return State.SETTLED if not settled.pauses else State.HELD if settled.data.get("held") else State.WAITING


class Calls:
    """The calls of one run. Claimed work has tasks of its own, so that it finishes whatever happens to the run."""

    def __init__(self, store: Store, on_free: Callable[[], None]) -> None:
        self.claim: Claim | None = None
        self.keys: Sequence[str] = ()
        """Of the claimed calls."""
        self.fresh = False
        """This run made the claim, and does not repeat another's answers."""
        self.decided: Mapping[str, Decided] = {}
        """Who decided each call in which anyone but the requester had a say. It is recorded with the result."""
        self.edits: Mapping[str, str] = {}
        """The arguments of edited calls. They are recorded too, for a client that still has the old ones."""
        self.late: dict[str, Settled] = {}
        """Results that came after their call had timed out."""
        self.jobs: list[asyncio.Task[None]] = []
        self._store = store
        self._on_free = on_free
        self._claiming = False
        self._states: dict[str, State] = {}
        self._unstarted: dict[str, None] = {}
        self._begun: set[str] = set()
        self._foregone: set[str] = set()
        self._outcomes: dict[str, asyncio.Future[Settled]] = {}

    def propose(self, key: str) -> None:
        self._states.setdefault(key, State.PROPOSED)

    def move(self, key: str, state: State) -> None:
        before = self._states.get(key, State.PROPOSED)
        if state not in MOVES[before]:
            raise RuntimeError(f"a call cannot go from {before.name} to {state.name}")
        self._states[key] = state
        if state is State.RUNNING:
            self._begun.add(key)
        if before is State.CLAIMED:
            del self._unstarted[key]
            self._on_free()

    def if_cut_off(self, key: str) -> Settled:
        """The result of a call that this run streamed, if the run ends now with no pause."""
        state = self._states.get(key)
        # Where claimed work paused, the pause is recorded, and the same answer again would raise it.
        recorded = self.claim is not None and (key in self.keys or key.startswith(SUBAGENT_PREFIX))
        if state in (State.HELD, State.WAITING) and not recorded:
            return outcomes.stopped("the reply ended before anyone could be asked", begun=key in self._begun)
        if state is State.PROPOSED:  # The model may have failed, or the run may have been stopped.
            return outcomes.stopped("the reply ended before it could start")
        return outcomes.INTERRUPTED

    def if_replied(self, key: str, *, inbox: bool) -> Settled:
        """What a client is told of a call if the reply ends now, and the run goes on."""
        state = self._states.get(key)
        if state in (State.HELD, State.WAITING):
            return outcomes.IN_INBOX if inbox else self.if_cut_off(key)
        return outcomes.IN_BACKGROUND if state is State.RUNNING and key not in self._foregone else outcomes.INTERRUPTED

    @property
    def bound(self) -> bool:
        """While true, stopping the run could strand an answer that it has accepted."""
        return self._claiming or (self.fresh and bool(self._unstarted))

    @contextmanager
    def claiming(self, fresh: bool) -> Iterator[None]:
        self._claiming = fresh
        self._on_free()
        try:
            yield
        finally:
            self._claiming = False
            self._on_free()

    def take(self, claim: Claim, keys: Sequence[str], *, fresh: bool) -> None:
        self.claim, self.keys, self.fresh = claim, keys, fresh
        self._states |= dict.fromkeys(keys, State.CLAIMED)
        self._unstarted = dict.fromkeys(keys)

    def unstarted(self) -> list[str]:
        return list(self._unstarted)

    async def settle(
        self,
        key: str,
        work: Work,
        *,
        idempotent: bool = False,
        timeout: float | None = None,
        includes: Sequence[str] = (),
        with_run: bool = False,
        foregone: bool = False,
    ) -> Settled:
        """Do claimed work at most once, anywhere, or return its recorded outcome. It finishes even if the run does not.

        Work that only leads to other claimed work, as a subagent's does, is cancelled `with_run`. Work that itself
        does the work of other keys `includes` them, and gives the outcome of each to `record`. Work that is `foregone`
        only has its outcome recorded, and runs nothing.
        """
        if foregone:
            self._foregone.add(key)
        job = self._start(key, work, idempotent, timeout, includes)
        try:
            return await asyncio.shield(self._outcomes[key])
        except asyncio.CancelledError:
            if with_run:
                job.cancel()
            raise

    async def recall(self, key: str) -> Settled:
        """The outcome of claimed work that another run did. If none has started it, none will."""
        self._give_up(key)
        return await asyncio.shield(self._outcomes[key])

    async def unless_held_again(self, key: str) -> Settled | None:
        """The outcome of a held call that must not start here, or None.

        The first release recorded nothing when it held a call again, so under its claims a call without a record may
        have run under a later one.
        """
        claim = self._claimed()
        if claim.edits is not None:
            return None
        return await Step(self._store, claim, key).read_patiently() or outcomes.UNKNOWN

    async def record(self, key: str, settled: Settled) -> None:
        step = Step(self._store, self._claimed(), key)
        await step.record(step.stamp(self.signed(key, settled)))

    def signed(self, key: str, settled: Settled) -> Settled:
        notes = {
            name: known[key] for name, known in (("decided", self.decided), ("edit", self.edits)) if known.get(key)
        }
        return replace(settled, data={**settled.data, **notes}) if notes else settled

    def wind_up(self) -> list[asyncio.Future[Settled]]:
        """For a run that broke off: give up what it claimed and never started, and return all outcomes to come."""
        for key in self.unstarted() if self.fresh else ():
            self._give_up(key)
        return list(self._outcomes.values())

    async def had_effect(self) -> bool:
        """Once all claimed work that was begun has an outcome, whether any of it got as far as starting."""
        if self._outcomes:
            await asyncio.wait(self._outcomes.values())
        return any(item.cancelled() or not isinstance(item.exception(), NotStarted) for item in self._outcomes.values())

    def results(self) -> dict[str, Settled]:
        """The final results of claimed work that are known so far."""
        known = {key: item for key, item in self._outcomes.items() if item.done() and not item.cancelled()}
        return {key: item.result() for key, item in known.items() if not item.exception() and not item.result().pauses}

    def _claimed(self) -> Claim:
        if self.claim is None:
            raise RuntimeError("this run has no claim")
        return self.claim

    def _give_up(self, key: str) -> None:
        async def never_started() -> Settled:
            return self._claimed().never_started(key)

        self._start(key, never_started, False, None, ())

    def _start(
        self, key: str, work: Work, idempotent: bool, timeout: float | None, includes: Sequence[str]
    ) -> asyncio.Task[None]:
        step = Step(self._store, self._claimed(), key, includes)
        for started in (key, *includes):
            if self._states.get(started) is not State.RUNNING or started in self._outcomes:
                self.move(started, State.RUNNING)
        outcome = self._outcomes[key] = asyncio.get_running_loop().create_future()

        async def signed_work() -> Settled:
            return self.signed(key, await work())

        def tell(settled: Settled) -> None:
            if not outcome.done():
                self.move(key, state_after(settled))
                outcome.set_result(settled)
            elif settled is not outcome.result():
                self.late[key] = settled

        def ended(job: asyncio.Task[None]) -> None:
            error = None if job.cancelled() else job.exception()
            if error is not None and not outcome.done():
                outcome.set_exception(error)
                outcome.exception()  # The run may be gone; that is no reason for asyncio to log it.
            outcome.cancel()

        job = asyncio.create_task(
            step.perform(signed_work, tell, idempotent=idempotent, timeout=timeout, fresh=self.fresh)
        )
        job.add_done_callback(ended)
        self.jobs.append(job)
        return job
