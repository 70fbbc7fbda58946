"""Why a resume was not accepted."""

from collections.abc import Sequence
from typing import Any

BAD_ANSWER = frozenset({"invalid-payload", "invalid-edited-args", "invalid-tool-output"})
FINAL = frozenset({"unknown-interrupt", "expired", "stale", "conflict"})
"""Codes after which the pause can no longer be answered, only cancelled."""
INCOMPLETE = "incomplete-batch"
ERROR_KEY = "agui:error"


class Refusal(Exception):
    """A resume that runs nothing. Unless the code is final, the same pauses stay open.

    The message is shown to the client, so it names fields but never repeats their values.
    """

    def __init__(self, code: str, message: str, *, path: Sequence[str | int] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.path = tuple(path)
        self.interrupt_id: str | None = None
        """The entry at fault; None when it is the batch."""

    def as_metadata(self) -> dict[str, Any]:
        """What an interrupt that is raised again says about this."""
        return {ERROR_KEY: {"code": self.code, "message": str(self), "path": list(self.path)}}
