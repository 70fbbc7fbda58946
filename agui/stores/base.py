"""The interface that every store implements. It holds bytes; what they mean is decided above it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class StoreError(Exception):
    """The store could not be reached or written. The write may or may not have happened."""


class Entry(NamedTuple):
    value: bytes
    ttl: float
    """Seconds until the store forgets it."""


Members = Mapping[tuple[str, str], float | None]
"""By index and member: the seconds for which to list it, or None to take it out."""


class Store(ABC):
    """Expiring values, logs and indexes. Every method raises `StoreError`, in bounded time, when the store is down."""

    shared: bool = True
    """Whether other processes can see what this one writes."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "_agui_commit" not in vars(cls):  # A subclass of one of ours may change `write`, and must see each one.
            cls._agui_commit = Store._agui_commit  # type: ignore[method-assign]

    # The prefix keeps it from any helper of a subclass.
    async def _agui_commit(
        self, entries: Mapping[str, Entry | None], expect: Mapping[str, bytes | None], members: Members
    ) -> bool:
        """A write, with the members that list its records. Our databases do it all in one round trip.

        A reader skips a member that has no record, but never finds a record that has no member. Hence the order.
        """
        for (index, member), ttl in members.items():
            if ttl is not None:
                await self.index(index, member, ttl)
        if not await self.write(entries, expect=expect):
            return False
        for (index, member), ttl in members.items():
            if ttl is None:
                await self.unindex(index, [member])
        return True

    @abstractmethod
    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        """The values of any number of keys, in order, as they all were at one moment."""

    @abstractmethod
    async def write(
        self, entries: Mapping[str, Entry | None], *, expect: Mapping[str, bytes | None] | None = None
    ) -> bool:
        """Write all entries atomically and durably; `None` deletes one.

        Writes nothing and returns False unless each key of `expect` holds exactly that value (`None`: is absent).
        """

    @abstractmethod
    async def append(self, log: str, position: int, value: bytes, ttl: float) -> None:
        """Add to a log that has one writer, whose positions start above 0 and only rise. Renews the log's expiry."""

    @abstractmethod
    async def read(self, log: str, after: int, *, limit: int = 256, wait: float = 0) -> list[tuple[int, bytes]]:
        """Entries past position `after`, waiting up to `wait` seconds for the first."""

    @abstractmethod
    async def drop(self, log: str) -> None:
        """Delete a log."""

    @abstractmethod
    async def index(self, index: str, member: str, ttl: float) -> None:
        """Put a member in a sorted set for `ttl` seconds."""

    @abstractmethod
    async def unindex(self, index: str, members: Sequence[str]) -> None:
        """Take members out of a sorted set."""

    @abstractmethod
    async def members(self, index: str, *, after: str = "", limit: int = 100) -> list[str]:
        """Unexpired members that sort after `after`, in the order of their UTF-8 bytes."""

    @abstractmethod
    async def ping(self) -> None:
        """Raise `StoreError` unless the store can take a claim now, and do all else that an approval needs."""

    @abstractmethod
    async def close(self) -> None:
        """Release connections. A store that is used again reconnects."""
