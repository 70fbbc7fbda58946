"""Remembered approvals. A grant is written with the claim of the answer that asks for it, so a repeat makes none.

grant:<id>                  its id is a digest of all that it is bound to
grants:<agent and caller>   their index
"""

import logging
import time
from dataclasses import asdict, dataclass
from typing import Literal, NotRequired, Protocol, Self

from typing_extensions import TypedDict

from agui.interrupts.hashing import digest
from agui.interrupts.pause import DEFAULT_LIFETIME, iso_time
from agui.interrupts.seal import Scope
from agui.ledger import records
from agui.ledger.kept import list_as_kept
from agui.ledger.records import Change
from agui.stores.base import Store, StoreError

Remember = Literal["thread", "caller"]

log = logging.getLogger("agui.runtime")


class Grantable(Protocol):
    """What a grant needs to know of a tool."""

    tool: str
    owner: str
    version: str
    remember: Remember | None
    expires_in: float | None


class GrantView(TypedDict):
    id: str
    toolName: str
    remember: Remember
    threadId: NotRequired[str]
    createdAt: str
    expiresAt: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Grant:
    id: str
    agent: str
    caller: str
    thread: str | None
    """None if it holds in all of the caller's threads."""
    tool: str
    at: float
    until: float

    def view(self) -> GrantView:
        view: GrantView = {
            "id": self.id,
            "toolName": self.tool,
            "remember": "caller" if self.thread is None else "thread",
            "createdAt": iso_time(self.at),
            "expiresAt": iso_time(self.until),
        }
        return view if self.thread is None else {**view, "threadId": self.thread}


class Grants:
    """One caller's grants with one agent."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope
        self._index = f"grants:{digest(scope.agent, scope.caller)}"

    @classmethod
    def of(cls, store: Store, agent: str, caller: str) -> Self:
        """For listing and revoking, which no thread matters to."""
        return cls(store, Scope(agent, caller, ""))

    async def making(self, tool: Grantable) -> Change:
        """Lists the grant, and returns its record to be written with the claim. That write may yet lose."""
        now, lifetime, scope = time.time(), tool.expires_in or DEFAULT_LIFETIME, self._scope
        grant = Grant(
            id=self._id(tool),
            agent=scope.agent,
            caller=scope.caller,
            thread=self._thread(tool),
            tool=tool.tool,
            at=now,
            until=now + lifetime,
        )
        await self._store.index(self._index, grant.id, lifetime)
        if grant.thread is not None:
            await list_as_kept(self._store, scope, _key(grant.id), lifetime)
        return Change({_key(grant.id): records.encode(lifetime, **asdict(grant))})

    async def find(self, tool: Grantable) -> Grant | None:
        """None also if the store is down, so that the person is asked."""
        try:
            grant = await self._one(self._id(tool)) if tool.remember else None
        except StoreError as error:
            log.error("a grant could not be read, so its call is asked about: %s", error)
            return None
        # A deploy may have shortened `expires_in`.
        return grant if grant and time.time() < grant.at + (tool.expires_in or DEFAULT_LIFETIME) else None

    async def listed(self) -> list[GrantView]:
        """The oldest first."""
        found: list[Grant] = []
        after = ""
        while members := await self._store.members(self._index, after=after):
            found += filter(None, map(self._read, await self._store.get([_key(member) for member in members])))
            after = members[-1]
        return [grant.view() for grant in sorted(found, key=lambda grant: grant.at)]

    async def revoke(self, grant_id: str) -> bool:
        """False if this caller has no such grant."""
        return await self._one(grant_id) is not None and await self._store.write({_key(grant_id): None})

    async def _one(self, grant_id: str) -> Grant | None:
        is_id = grant_id.isascii() and grant_id.isprintable() and len(grant_id) < 64
        return self._read((await self._store.get([_key(grant_id)]))[0]) if is_id else None

    def _read(self, raw: bytes | None) -> Grant | None:
        record = records.decode(raw)
        if record is None or (record["agent"], record["caller"]) != self._scope[:2] or record["until"] < time.time():
            return None
        return Grant(**{name: record[name] for name in Grant.__slots__})

    def _thread(self, tool: Grantable) -> str | None:
        return self._scope.thread if tool.remember == "thread" else None

    def _id(self, tool: Grantable) -> str:
        return f"grant_{digest(*self._scope[:2], self._thread(tool), tool.owner, tool.tool, tool.version)}"


def _key(grant_id: str) -> str:
    return f"grant:{grant_id}"
