"""Why a request gave no finished turn."""

from agui.interrupts.refusal import Refusal


class ClientError(Exception):
    """The root of this package's errors."""


class ClientRefusal(ClientError, Refusal):
    """The answers do not match what is open, so nothing was sent."""


class HTTPError(ClientError):
    """The server refused the request before any stream began. The conversation is as it was."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"The server answered HTTP {status}: {body[:300]!r}")
        self.status = status
        self.body = body


class StreamError(ClientError):
    """The connection failed, or the stream was cut off or broke the protocol. The conversation is as it was."""
