"""The terms on which a tool's calls are approved, as a source tells them to the gate."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from agui.ledger.grants import Remember
from agui.protocol.wire import JsonObject
from agui.runtime.run import Caller

MAX_COUNT = 100


class Policy(ABC):
    """Arguments are JSON text: the call's own, or an edit. No method raises, and a rule that does so refuses."""

    tool: str
    owner: str
    """The agent that has the tool. With `tool` and `version`, this is what a grant is bound to."""
    version: str
    editable: bool | Collection[str]
    expires_in: float | None
    remember: Remember | None
    counts: bool
    """A call may need more than one person."""

    @abstractmethod
    async def permits(self, arguments: str, requester: Caller, answerer: Caller) -> bool: ...

    @abstractmethod
    async def might_permit(self, answerer: Caller) -> bool:
        """False only if they can answer no call of another requester, whatever its arguments."""

    @abstractmethod
    async def needed(self, arguments: str, requester: Caller) -> int:
        """How many different people must approve."""

    @abstractmethod
    async def describe(self, arguments: str, requester: Caller) -> str:
        """The approval's message."""

    @abstractmethod
    def defaults(self, arguments: str) -> JsonObject:
        """The values that the tool takes for the arguments that are left out."""

    @abstractmethod
    def locked(self, shown: str, edit: str) -> str | None:
        """An argument that the edit changes, and may not."""
