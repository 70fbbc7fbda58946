"""What the proxy keeps in the store about an upstream's threads and pauses.

A resume works without it. It tells a repeated interrupt from a new one, and an open pause from one that was replaced.
"""

import hashlib
import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from agui.interrupts.pause import MAX_LIFETIME, now_micros
from agui.interrupts.seal import Scope
from agui.ledger.kept import keep
from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.stores.base import Entry, Store, StoreError

logger = logging.getLogger("agui.proxy")

VERSION = 1
_LIFETIME = MAX_LIFETIME + 2 * 24 * 3600  # Longer than any claim, so that a generation is never used twice.


def digest(*parts: object) -> str:
    return hashlib.sha256(codec.dumps(parts)).hexdigest()[:32]


@dataclass(slots=True, kw_only=True)
class PauseNote:
    """The latest pause that the upstream raised under one identity."""

    generation: int = 0
    """How many different pauses had this identity before."""
    state: Literal["open", "sent", "closed"] = "open"
    """Whether an answer went upstream, and whether the upstream then finished the run."""
    since: int = 0
    """When it came to that state, in microseconds."""
    occasion: list[str | None] = field(default_factory=list)
    """The messages in which the upstream made the calls."""
    calls: list[list[str] | None] = field(default_factory=list)
    """The call of each interrupt, as the upstream made it."""
    held: list[list[str]] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Contents:
    """What the upstream's thread holds. All text in it is digests."""

    adds: bool = False
    """The upstream adds each request to the thread that it keeps."""
    turns: dict[str, str] = field(default_factory=dict)
    """The user's latest messages in order, each id with its content."""
    reply: list[str] = field(default_factory=list)
    """The ids of the messages that followed, if their run finished."""
    paused: bool = False
    state: dict[str, str] = field(default_factory=dict)
    """Each key with the value that the client was last shown."""
    refused: list[str] = field(default_factory=list)
    """The attachments that it gets a note in place of."""


@dataclass(slots=True, kw_only=True)
class ThreadNote:
    moves: int = 0
    """Grows whenever the conversation goes on in a new upstream thread, and names that thread."""
    batch: str | None = None
    """The pause that the upstream raised last, or None if that is not known."""
    ids: list[str] = field(default_factory=list)
    """The upstream's ids of its interrupts. An empty one stands for an interrupt without an id."""
    contents: Contents = field(default_factory=Contents)


class Notes:
    def __init__(self, store: Store, scope: Scope, decisions_kept_for: float = 0) -> None:
        self._decisions_kept_for = decisions_kept_for
        self._store = store
        self._scope = scope

    async def pause(self, identity: str) -> PauseNote | None:
        """Of one that was erased with its thread only the generation is left, since its claim is too."""
        fields, left = await self._read(f"proxy:pause:{identity}", f"proxy:generation:{identity}")
        if fields:
            return PauseNote(**fields)
        return PauseNote(generation=left["generation"], state="closed") if left else None

    async def keep_pause(self, identity: str, note: PauseNote) -> None:
        await self._write(
            f"proxy:generation:{identity}", {"generation": note.generation}, longer=self._decisions_kept_for
        )
        await self._write(f"proxy:pause:{identity}", asdict(note), erasable=True)

    async def mark(self, identity: str, generation: int, state: Literal["sent", "closed"]) -> PauseNote | None:
        """Say how far an answer has come, unless a later pause has taken the note. Returns the note as it was."""
        note = await self.pause(identity)
        if note and note.generation > generation:
            return None
        marked = replace(note or PauseNote(), generation=generation, state=state, since=now_micros())
        await self.keep_pause(identity, marked)
        return note

    async def thread(self, thread: str) -> ThreadNote:
        moves, latest, contents = await self._read(
            *(f"proxy:{kind}:{thread}" for kind in ("thread", "latest", "holds"))
        )
        return ThreadNote(**moves, **latest, contents=Contents(**contents))

    async def keep_contents(self, thread: str, contents: Contents) -> None:
        await self._write(f"proxy:holds:{thread}", asdict(contents))

    async def keep_moves(self, thread: str, moves: int) -> None:
        await self._write(f"proxy:thread:{thread}", {"moves": moves})

    async def keep_latest(self, thread: str, batch: str | None, ids: list[str]) -> None:
        await self._write(f"proxy:latest:{thread}", {"batch": batch, "ids": ids})

    async def _read(self, *keys: str) -> list[JsonObject]:
        """The fields of each note; none for one that is missing or cannot be read."""
        try:
            values = await self._store.get(keys)
        except StoreError as error:
            logger.warning("could not read a note from the store: %s", error)
            return [{} for _ in keys]
        notes: list[JsonObject] = [codec.loads(value) if value else {} for value in values]
        return [fields if fields.pop("v", None) == VERSION else {} for fields in notes]

    async def _write(self, key: str, fields: JsonObject, *, erasable: bool = False, longer: float = 0) -> None:
        entry = Entry(codec.dumps({"v": VERSION} | fields), _LIFETIME + longer)
        try:
            await (keep(self._store, self._scope, key, entry) if erasable else self._store.write({key: entry}))
        except StoreError as error:
            logger.warning("could not write a note to the store: %s", error)
