"""Why a resume was not accepted, or a run failed."""

from collections.abc import Sequence
from typing import Final, Literal, cast

from agui.protocol.codes import ErrorCode, ForeignCode
from agui.protocol.wire import JsonObject

BAD_ANSWER = frozenset({"invalid-payload", "invalid-edited-args", "invalid-tool-output"})
FINAL = frozenset({"unknown-interrupt", "expired", "stale", "conflict"})
"""Codes after which the pause can no longer be answered, only cancelled."""
INCOMPLETE: Final = "incomplete-batch"
ERROR_KEY = "agui:error"


class Refusal(Exception):
    """A resume that runs nothing. Unless the code is final, the same pauses stay open.

    The message is shown to the client, so it names fields but never repeats their values.
    """

    def __init__(
        self, code: ErrorCode | Literal["invalid-handle"], message: str, *, path: Sequence[str | int] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.path = tuple(path)
        self.interrupt_id: str | None = None
        """The entry at fault; None when it is the batch."""

    def as_metadata(self) -> JsonObject:
        """What an interrupt that is raised again says about this."""
        return {ERROR_KEY: {"code": self.code, "message": str(self), "path": list(self.path)}}


def about(interrupt_id: str, refusal: Refusal) -> Refusal:
    refusal.interrupt_id = interrupt_id
    return refusal


class RunFailure(Exception):
    """Ends the run with a `RUN_ERROR`. The message is shown to the client."""

    def __init__(self, message: str, *, code: ErrorCode | ForeignCode = "run-failed") -> None:
        super().__init__(message)
        self.code = code

    def as_refusal(self) -> Refusal:
        """For a failure before any answer took effect. No foreign code has run by then, so the code is ours."""
        return Refusal(cast(ErrorCode, self.code), str(self))


class NotStarted(RunFailure):
    """Work failed before it could have any effect, so the same request may be sent again."""
