"""The ways in which an upstream fails, as a client is told of them."""

from typing import Final

from agui.interrupts.refusal import NotStarted, RunFailure
from agui.protocol.codes import ForeignCode

UNAVAILABLE: Final = "upstream-unavailable"
TIMEOUT: Final = "upstream-timeout"
CUT_OFF: Final = "upstream-cut-off"
INVALID_STREAM: Final = "upstream-invalid-stream"
FAILED: Final = "upstream-error"
BLOCKED: Final = "blocked"
UNVOUCHED: Final = "upstream-unknown-call"

MAX_MESSAGE_CHARACTERS = 1000


class UpstreamFailure(RunFailure):
    """The upstream may or may not have acted on the request."""


class UpstreamError(UpstreamFailure):
    """The upstream itself ended the run with `RUN_ERROR`."""


class NotDelivered(NotStarted):
    """The upstream did not take the request, so nothing ran."""


def reported_failure(message: str, code: str | None) -> UpstreamError:
    """An upstream words its `RUN_ERROR` for clients, so the text goes on, but never a traceback."""
    text = message.partition("Traceback (most recent call last)")[0].partition("\n    at ")[0].strip()
    text = f"The upstream failed: {text[:MAX_MESSAGE_CHARACTERS]}" if text else "The upstream failed."
    return UpstreamError(text, code=ForeignCode(code) if code else FAILED)


def may_be_about_content(failure: RunFailure) -> bool:
    """Whether the upstream answered, and so may take a request with less in it."""
    return failure.code == FAILED or (isinstance(failure, UpstreamError) and failure.code != BLOCKED)
