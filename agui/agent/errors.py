"""Exceptions that tools raise and catch."""


class ToolError(Exception):
    """Tells the model, and the client, what went wrong in a tool. Other exceptions' text stays in the log."""


class AskCancelled(Exception):
    """The person cancelled a question. If the tool does not catch it, the call's result says so."""

    def __init__(self, key: str) -> None:
        super().__init__(f"the question {key!r} was cancelled")
        self.key = key
