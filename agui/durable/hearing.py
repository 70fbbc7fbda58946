"""Whether a run would know of a cancel that another replica has accepted. While it would not, no new tool starts."""

import asyncio
import time

from agui.interrupts.refusal import RunFailure

TRUSTED_SECONDS = 1.0
PATIENCE_SECONDS = 30.0
_CHECK_SECONDS = 0.05


class Hearing:
    def __init__(self) -> None:
        self._until = time.monotonic() + TRUSTED_SECONDS

    @property
    def is_deaf(self) -> bool:
        return time.monotonic() > self._until

    def heard(self, asked_at: float) -> None:
        """The store had no cancel for this run, when it was asked at that time."""
        self._until = asked_at + TRUSTED_SECONDS

    async def regained(self) -> None:
        """A cancel ends the wait by ending the run."""
        began = time.monotonic()
        # Compared with `began`, not with now, or a slow store would keep every tool from starting.
        while self._until < began:
            if time.monotonic() - began > PATIENCE_SECONDS:
                message = "The store is unavailable, so the run was stopped before its next tool."
                raise RunFailure(message, code="store-unavailable")
            await asyncio.sleep(_CHECK_SECONDS)
