"""A run's claimed work. It runs in tasks of its own, so that it finishes whatever happens to the run."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from agui.runtime.records import Claim
from agui.runtime.source import Settled
from agui.runtime.step import Step, Work
from agui.stores.base import Store


class ClaimedWork:
    def __init__(
        self, store: Store, claim: Claim, keys: Sequence[str], *, fresh: bool, on_started: Callable[[], None]
    ) -> None:
        self.claim = claim
        self.keys = keys
        self.fresh = fresh
        """This run made the claim, and does not repeat another's answers."""
        self.unstarted = set(keys) if fresh else set()
        """While any is left, cancelling the run would strand work that was claimed."""
        self.outcomes: dict[str, asyncio.Future[Settled]] = {}
        self.jobs: list[asyncio.Task[None]] = []
        self._store = store
        self._on_started = on_started

    def start(
        self,
        key: str,
        work: Work,
        *,
        idempotent: bool = False,
        timeout: float | None = None,
        includes: Sequence[str] = (),
    ) -> asyncio.Task[None]:
        outcome = self.outcomes[key] = asyncio.get_running_loop().create_future()

        def tell(settled: Settled) -> None:
            if not outcome.done():
                outcome.set_result(settled)

        def ended(job: asyncio.Task[None]) -> None:
            error = None if job.cancelled() else job.exception()
            if error is not None and not outcome.done():
                outcome.set_exception(error)
                outcome.exception()  # The run may be gone; that is no reason for asyncio to log it.
            outcome.cancel()

        step = Step(self._store, self.claim, key, includes)
        job = asyncio.create_task(step.perform(work, tell, idempotent=idempotent, timeout=timeout, fresh=self.fresh))
        job.add_done_callback(ended)
        self.jobs.append(job)
        self.mark_started([key, *includes])
        return job

    def abandon(self, key: str) -> Work:
        """Work that only records that the real work will not be started. To `settle` it finds an earlier outcome."""

        async def work() -> Settled:
            return self.claim.never_started(key)

        return work

    async def record(self, key: str, settled: Settled) -> None:
        step = Step(self._store, self.claim, key)
        await step.record(step.stamp(settled))

    def mark_started(self, keys: Iterable[str]) -> None:
        if self.unstarted:
            self.unstarted.difference_update(keys)
            self._on_started()

    def results(self) -> dict[str, Settled]:
        """The final results known so far."""
        known = {key: item for key, item in self.outcomes.items() if item.done() and not item.cancelled()}
        return {key: item.result() for key, item in known.items() if not item.exception() and not item.result().pauses}
