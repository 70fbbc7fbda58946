"""What durable mode stores, version 1. A name holds only digests, so no caller can spell another's.

run:<run>, alive:<run>, stop:<run>, watched:<run>   a run, its lease, a request to cancel it, and a reader's presence
accepted:<run>, taking:<run>                        the inbox's answers that it carries out; a replica's turn to retry
events:<run>                                        its log
thread:<thread>, page:<thread>:<digest>             a thread's head, and its content
paged:<thread>                                      its client loads pages, and sends only new messages
pause:<pause>                                       an open batch of interrupts
closed:<pause>                                      it was left unanswered, and now cannot be
decision:<pause>, detail:<pause>                    who answered it and when; what was asked and answered
kept:<pause>, outcome:<pause>                       that detail, under an audit retention; what came of its calls
open:<pause>, ended:<pause>                         a batch whose end is yet to be told, and one whose end has been
job:<job>                                           work in the outbox

Indexes: accepted, runs:<thread>, threads:<agent and caller>, decided:<agent and caller>, audit:<agent>,
decisions:<thread>, outbox:<queue>, and those of inbox_index.py. pieces.py has records and an index too.
"""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from agui.interrupts.pause import iso_time
from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.stores.base import Entry, Store, StoreError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

VERSION = 1
_END_OF_TIME = 10**16 - 1
SCAN_STEP = 200
_CURSOR_CHARACTERS = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """How long things last, in seconds."""

    thread_retention: float = 30 * 24 * 3600
    run_retention: float = 3600
    detached_timeout: float = 600
    audit_retention: float | None = None


class DurableError(Exception):
    """Refuses a request. The message is shown to the client."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.field = ""
        self.interrupt_id: str | None = None


def encode(values: Mapping[str, object], ttl: float) -> Entry:
    return Entry(codec.dumps({"v": VERSION, **values}), ttl)


def values_of(record: "DataclassInstance") -> dict[str, object]:
    """Unlike `asdict`, it copies nothing."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def decode(raw: bytes, *, exact: bool = False) -> JsonObject:
    """With `exact`, numbers keep their digits."""
    record: JsonObject = codec.loads_exact(raw) if exact else codec.loads(raw)
    check_version(record.pop("v", None))
    return record


def check_version(version: object) -> None:
    if version != VERSION:
        raise StoreError(f"a durable record has format version {version}; this release reads version {VERSION}")


def oldest_first(micros: int, key: str) -> str:
    """An index member that sorts by time."""
    return f"{micros:016d}.{key}"


def newest_first(micros: int, key: str) -> str:
    return oldest_first(_END_OF_TIME - micros, key)


def just_past(member: str, shown: int = _CURSOR_CHARACTERS) -> str:
    """A cursor that sorts right after a member without giving away its key, which may be another caller's."""
    moment, _, key = member.partition(".")
    return f"{moment}.{key[:shown].ljust(len(key), 'z')}"


def cursor_between(member: str, following: str) -> str:
    """It has none of the first one's key, unless both are of the same microsecond."""
    return just_past(member) if time_of(following) == time_of(member) else just_past(member, 0)


def time_of(member: str) -> int:
    """Of a member that `oldest_first` made."""
    return int(member.partition(".")[0])


def key_of(member: str) -> str:
    return member.partition(".")[2]


async def scan(store: Store, index: str, after: str = "") -> AsyncIterator[list[str]]:
    """The rest of an index, some members at a time."""
    while members := await store.members(index, after=after, limit=SCAN_STEP):
        yield members
        if len(members) < SCAN_STEP:
            return
        after = members[-1]


def timestamp(micros: float) -> str:
    return iso_time(micros / 1_000_000)
