"""Open pauses, as they are stored. Whether one is still open is always asked of the ledger, which holds the claims."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from agui.durable import records
from agui.durable.thread import Message, Waiting
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call, Pause
from agui.interrupts.resume import Plan
from agui.interrupts.seal import Scope, Sealer
from agui.protocol import codec
from agui.runtime.ledger import Inquiry, Ledger, Standing
from agui.runtime.source import Settled
from agui.stores.base import Entry, Store

Interrupt = dict[str, Any]

MAX_LABELS = 100
_ID_PREFIX = "int_"
_UPSTREAM_BINDINGS = "agui:upstream"
"""Where the proxy puts an upstream's bindings, which hold that server's seal."""
_KEPT_PAST_DEADLINE = 3600
"""So that a late answer is told "expired" and not "unknown"."""


def pause_key(scope: Scope, batch: str) -> str:
    return digest("pause", *scope, batch)


def inbox_id(key: str, index: int) -> str:
    return f"{_ID_PREFIX}{key}.{index}"


def key_in(interrupt_id: str) -> str:
    return interrupt_id.removeprefix(_ID_PREFIX).partition(".")[0]


@dataclass(slots=True, kw_only=True)
class PauseRecord:
    agent: str
    caller: str
    thread: str
    run: str
    batch: str
    keys: list[str]
    issued: int
    deadline: float
    """When the first of its interrupts lapses."""
    interrupts: list[Interrupt]
    arguments: list[str]
    """Of each interrupt's call, which its seal has only as a digest."""
    labels: list[str]
    """Digests of the request's context, to filter by."""
    had_deps: bool
    after_reply: bool
    for_people: bool
    """False if it only tells a client to run its tools."""

    @property
    def scope(self) -> Scope:
        return Scope(self.agent, self.caller, self.thread)

    @property
    def key(self) -> str:
        return pause_key(self.scope, self.batch)

    def entry(self) -> Entry:
        return records.encode(asdict(self), max(self.deadline - time.time(), 0) + _KEPT_PAST_DEADLINE)

    def waiting(self, request_page: str) -> Waiting:
        return Waiting(
            key=self.key,
            batch=self.batch,
            keys=self.keys,
            issued=self.issued,
            deadline=self.deadline,
            request=request_page,
        )

    def pauses(self, sealer: Sealer) -> list[Pause]:
        """Empty if the key that sealed them is gone."""
        pauses = []
        for interrupt, arguments in zip(self.interrupts, self.arguments, strict=True):
            if (seal := sealer.open(interrupt["id"], self.scope)) is None:
                return []
            pause = seal.pause
            if pause.anchor:
                call = Call(pause.anchor.id, pause.anchor.name, arguments)
                pause = replace(pause, root=call) if pause.root else replace(pause, call=call)
            pauses.append(pause)
        return pauses

    def item(self, index: int) -> dict[str, Any]:
        """One interrupt as the inbox shows it, without its seal."""
        interrupt = renamed(self.interrupts[index], inbox_id(self.key, index))
        interrupt["metadata"].pop(_UPSTREAM_BINDINGS, None)
        return {
            **interrupt,
            "agent": self.agent,
            "threadId": self.thread,
            "runId": self.run,
            "batchId": self.key,
            "requester": self.caller,
            "createdAt": records.timestamp(self.issued),
            "deadline": records.timestamp(self.deadline * 1_000_000),
            "afterReply": self.after_reply,
        }


def renamed(interrupt: Interrupt, new_id: str) -> Interrupt:
    """The interrupt under another id, in its bindings too."""
    metadata = {
        name: {**value, "interruptId": new_id}
        if isinstance(value, dict) and value.get("interruptId") == interrupt["id"]
        else value
        for name, value in interrupt["metadata"].items()
    }
    return {**interrupt, "id": new_id, "metadata": metadata}


def plan_of(interrupts: Sequence[Interrupt], messages: Sequence[Message], sealer: Sealer, scope: Scope) -> Plan:
    """What a batch's seals say, placed in a history."""
    entries = [{"interruptId": interrupt["id"], "status": "cancelled"} for interrupt in interrupts]
    return Plan(entries, HistoryCalls(messages), sealer, scope)


def label(name: str, value: str) -> str:
    return digest(name, value, size=9)


def labels_of(request: Mapping[str, Any]) -> list[str]:
    """TanStack sends no context, so plain values in `forwardedProps` count too."""
    pairs = [(item["description"], item["value"]) for item in request["context"]]
    if isinstance(props := request.get("forwardedProps"), dict):
        pairs += [(name, value) for name, value in props.items() if isinstance(value, str | int | float)]
    return [label(name, text if isinstance(text, str) else codec.dumps_text(text)) for name, text in pairs[:MAX_LABELS]]


async def load_pauses(store: Store, keys: Sequence[str]) -> list[PauseRecord | None]:
    found = await store.get([f"pause:{key}" for key in keys])
    return [PauseRecord(**records.decode(raw)) if raw else None for raw in found]


async def standing_of(store: Store, scope: Scope, pause: PauseRecord | Waiting) -> Standing:
    return await Ledger(store, scope).standing(pause.batch, pause.keys, pause.issued)


async def is_unanswered(store: Store, scope: Scope, pause: PauseRecord | Waiting) -> bool:
    standing = await standing_of(store, scope, pause)
    return not standing.claim and not standing.closed


async def is_stranded(store: Store, pause: PauseRecord | Waiting) -> bool:
    """Of a pause that was claimed in its own thread: whether nothing came of that, and it needs its answer again."""
    decision, again = await store.get([f"decision:{pause.key}", f"again:{pause.key}"])
    return decision is None or again is not None


async def revoke(store: Store, scope: Scope, pauses: Iterable[PauseRecord | Waiting], why: str) -> None:
    """Make the seals of unanswered pauses stale, wherever a client still holds them."""
    result = Settled(f"Stopped while it waited for an answer: {why}.", "cancelled")
    for pause in pauses:
        if await is_unanswered(store, scope, pause):
            await Ledger(store, scope).recorded(
                [
                    Inquiry(key=key, otherwise=result, close="stale", batch=pause.batch, issued=pause.issued)
                    for key in pause.keys
                ]
            )


def inbox_index(agent: str, thread: str | None) -> str:
    return f"inbox:{digest(agent, thread)}"


async def enter_inbox(store: Store, record: PauseRecord) -> None:
    """Before the record is written: a member without a record is skipped, but a record without one is never seen."""
    ttl = record.deadline - time.time()
    if record.for_people and ttl > 0:
        for thread in (None, record.thread):
            await store.index(inbox_index(record.agent, thread), records.oldest_first(record.issued, record.key), ttl)


async def leave_inbox(store: Store, scope: Scope, closed: Sequence[Waiting]) -> None:
    members = [records.oldest_first(item.issued, item.key) for item in closed]
    for thread in (None, scope.thread) if members else ():
        await store.unindex(inbox_index(scope.agent, thread), members)
