"""A thread's head, and how its content is cut into pages.

A page is named by its digest, and a history is cut at the same places each time. So checkpoints share all their pages
but the last, and a save writes only what is new.
"""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from agui.durable import records
from agui.interrupts.hashing import base64url
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Message

PAGE_BYTES = 8 * 1024
MAX_CHECKPOINTS = 50
MAX_PAUSED_CHECKPOINTS = 200
"""A checkpoint with an open pause is kept beyond the usual number, up to this many in all."""
_TITLE_CHARACTERS = 80


@dataclass(slots=True, kw_only=True)
class Snapshot:
    """A history and its state, as the names of their pages."""

    pages: list[str] = field(default_factory=list)
    state: str | None = None
    messages: int = 0
    title: str = ""


@dataclass(slots=True, kw_only=True)
class Waiting:
    """The batch of interrupts that a checkpoint ended on."""

    key: str
    batch: str
    keys: list[str]
    """The calls that it holds, as the ledger names them."""
    issued: int
    deadline: float
    request: str
    """The page with the rest of the request, for a resume that no client sends."""
    taker: str | None = None
    """The run that is carrying out its answers."""


@dataclass(slots=True, kw_only=True)
class Checkpoint:
    id: str
    run: str
    at: int
    outcome: str
    snapshot: Snapshot
    waiting: Waiting | None = None


@dataclass(slots=True, kw_only=True)
class Thread:
    id: str
    created: int
    updated: int
    epoch: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    """Changes with a rollback, so that a run from before it saves nothing."""
    current: Snapshot = field(default_factory=Snapshot)
    checkpoint: str | None = None
    """The checkpoint that `current` is, unless a run has begun since."""
    owner: str | None = None
    """The id of the latest run. Only it moves `current`."""
    streaming: bool = False
    checkpoints: list[Checkpoint] = field(default_factory=list)
    listed: str = ""
    """Its member in the caller's list of threads."""
    pages_until: float = 0
    name: str = ""
    """The title that its owner gave it."""
    archived: bool = False

    @property
    def title(self) -> str:
        return self.name or self.current.title

    def find(self, checkpoint_id: str | None) -> Checkpoint | None:
        return next((item for item in self.checkpoints if item.id == checkpoint_id), None)

    def paused_on(self, batch: str | None) -> Checkpoint | None:
        return next((item for item in self.checkpoints if item.waiting and item.waiting.batch == batch), None)

    def waiting(self) -> list[Waiting]:
        return [item.waiting for item in self.checkpoints if item.waiting]

    def move_to(self, checkpoint: Checkpoint) -> None:
        self.current, self.checkpoint, self.streaming = checkpoint.snapshot, checkpoint.id, False

    def pages(self) -> set[str]:
        snapshots = [self.current, *(item.snapshot for item in self.checkpoints)]
        states = [snapshot.state for snapshot in snapshots if snapshot.state]
        return {*states, *(item.request for item in self.waiting())}.union(*(item.pages for item in snapshots))

    def prune(self, now: float) -> None:
        for item in self.checkpoints:
            if item.waiting and item.waiting.deadline < now:
                item.waiting = None
        older = [item for item in self.checkpoints[:-MAX_CHECKPOINTS] if item.waiting or item.id == self.checkpoint]
        self.checkpoints = (older + self.checkpoints[-MAX_CHECKPOINTS:])[-MAX_PAUSED_CHECKPOINTS:]


class Content:
    """Pages that are about to be stored."""

    def __init__(self) -> None:
        self.pages: dict[str, bytes] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self.pages.values()))

    def snapshot(self, messages: Sequence[Message], state: object) -> Snapshot:
        return Snapshot(
            pages=[self._add(b"[%b]" % b",".join(group)) for group in _groups(messages)],
            state=None if state is None else self.add(state),
            messages=len(messages),
            title=_title(messages),
        )

    def add(self, value: object) -> str:
        return self._add(codec.dumps(value))

    def _add(self, text: bytes) -> str:
        name = base64url(hashlib.sha256(text).digest()[:12])
        self.pages[name] = b'{"v":%d,"content":%b}' % (records.VERSION, text)
        return name


def _groups(messages: Sequence[Message]) -> Iterator[list[bytes]]:
    """One page at a time, since each text that orjson returns holds kilobytes, however short it is."""
    group: list[bytes] = []
    room = PAGE_BYTES
    for text in map(codec.dumps, messages):
        if group and len(text) > room:
            yield group
            group, room = [], PAGE_BYTES
        group.append(text)
        room -= len(text)
    if group:
        yield group


def _title(messages: Sequence[Message]) -> str:
    content = next((message["content"] for message in messages if message["role"] == "user"), "")
    text = content if isinstance(content, str) else next((part["text"] for part in content if "text" in part), "")
    return " ".join(text[: 4 * _TITLE_CHARACTERS].split())[:_TITLE_CHARACTERS]


def pack_thread(thread: Thread) -> JsonObject:
    """Each snapshot lists only the pages that it does not share with the one before."""
    before: list[str] = []

    def packed(snapshot: Snapshot) -> JsonObject:
        nonlocal before
        shared = _first_difference(before, snapshot.pages)
        before = snapshot.pages
        return _fields(snapshot) | {"shared": shared, "pages": snapshot.pages[shared:]}

    checkpoints = [
        _fields(item) | {"snapshot": packed(item.snapshot), "waiting": item.waiting and _fields(item.waiting)}
        for item in thread.checkpoints
    ]
    # Left out unless set, since a replica of the release before them refuses a field that it does not know.
    fields = {key: value for key, value in _fields(thread).items() if value or key not in ("name", "archived")}
    return fields | {"checkpoints": checkpoints, "current": packed(thread.current)}


def unpack_thread(record: JsonObject) -> Thread:
    before: list[str] = []

    def unpacked(fields: JsonObject) -> Snapshot:
        nonlocal before
        before = before[: fields.pop("shared")] + fields["pages"]
        return Snapshot(**fields | {"pages": before})

    checkpoints = [
        Checkpoint(
            **item | {"snapshot": unpacked(item["snapshot"]), "waiting": item["waiting"] and Waiting(**item["waiting"])}
        )
        for item in record["checkpoints"]
    ]
    record.update(checkpoints=checkpoints, current=unpacked(record["current"]))
    return Thread(**record)


def _first_difference(one: list[str], other: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _fields(value: Snapshot | Waiting | Checkpoint | Thread) -> JsonObject:
    return {name: getattr(value, name) for name in value.__slots__}
