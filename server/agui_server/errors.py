"""What can go wrong before a stream starts."""

from collections.abc import Mapping


class SetupError(ValueError):
    """The server cannot start as configured. The message names the setting, agent or target at fault."""


class HttpError(Exception):
    """Refuses a request. The message is shown to the client."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        field: str = "",
        interrupt_id: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.field = field
        self.interrupt_id = interrupt_id
        self.headers = headers
