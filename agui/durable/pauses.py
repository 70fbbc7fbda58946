"""Open pauses, as they are stored. Whether one is still open is always asked of the ledger, which holds the claims."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

from agui.dialects.interrupt import renamed
from agui.durable import records
from agui.durable.thread import Waiting
from agui.durable.views import InboxItem
from agui.interrupts.hashing import digest
from agui.interrupts.resume import Batch
from agui.interrupts.seal import Scope, Seal, Sealer
from agui.interrupts.votes import APPROVAL_KEY
from agui.ledger.ledger import Ledger
from agui.ledger.records import Change
from agui.protocol import codec
from agui.protocol.wire import Interrupt, RunInput
from agui.runtime.ending import Report
from agui.runtime.run import Run
from agui.stores.base import Entry, Store

MAX_LABELS = 100
_ROLE = "role:"
_ID_PREFIX = "int_"
_UPSTREAM_BINDINGS = "agui:upstream"
"""Where the proxy puts an upstream's bindings, which hold that server's seal."""
_KEPT_PAST_DEADLINE = 3600
"""So that a late answer is told "expired" and not "unknown"."""


def pause_key(scope: Scope, batch: str) -> str:
    return digest("pause", *scope, batch)


def inbox_id(key: str, index: int, shown: str = "") -> str:
    """An edit gives the item a new id, so that an answer tells which arguments it is for."""
    return f"{_ID_PREFIX}{key}.{index}.{shown}".removesuffix(".")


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
    """Digests of the request's context, to filter by, and the requester's roles."""
    had_deps: bool
    after_reply: bool
    for_people: bool
    """False if it only tells a client to run its tools."""

    @classmethod
    def of(cls, run: Run, report: Report, *, after_reply: bool) -> Self:
        batch, raised = Batch.of(report.seals), [seal.pause for seal in report.seals]
        return cls(
            agent=run.agent,
            caller=run.caller.id,
            thread=run.thread_id,
            run=run.run_id,
            batch=batch.id,
            keys=list(batch.keys),
            issued=batch.issued,
            deadline=min(pause.deadline for pause in raised),
            interrupts=list(report.interrupts),
            arguments=[pause.anchor.arguments if pause.anchor else "" for pause in raised],
            labels=_labels_of(run.request) + [f"{_ROLE}{role}" for role in sorted(run.caller.roles)],
            had_deps=run.caller.deps is not None,
            after_reply=after_reply,
            for_people=any(pause.kind != "client-tool" for pause in raised),
        )

    @property
    def scope(self) -> Scope:
        return Scope(self.agent, self.caller, self.thread)

    @property
    def roles(self) -> list[str]:
        """The requester's, when the run paused."""
        return [label.removeprefix(_ROLE) for label in self.labels if label.startswith(_ROLE)]

    @property
    def key(self) -> str:
        return pause_key(self.scope, self.batch)

    @property
    def lifetime(self) -> float:
        return max(self.deadline - time.time(), 0) + _KEPT_PAST_DEADLINE

    def entry(self) -> Entry:
        return records.encode(records.values_of(self), self.lifetime)

    def waiting(self, request_page: str) -> Waiting:
        return Waiting(
            key=self.key,
            batch=self.batch,
            keys=self.keys,
            issued=self.issued,
            deadline=self.deadline,
            request=request_page,
        )

    def seals(self, sealer: Sealer) -> list[Seal]:
        """Empty if the key that made them is gone."""
        opened = [sealer.open(interrupt["id"], self.scope) for interrupt in self.interrupts]
        seals = [seal.anchored(arguments) for seal, arguments in zip(opened, self.arguments, strict=True) if seal]
        return seals if len(seals) == len(opened) else []

    def as_batch(self, sealer: Sealer | None = None) -> Batch:
        """Only the seals tell which calls had not begun."""
        seals = self.seals(sealer) if sealer else []
        return Batch.of(seals) if seals else Batch(id=self.batch, keys=self.keys, issued=self.issued, begun=self.keys)

    def item(self, index: int) -> InboxItem:
        """One interrupt as the inbox shows it, without its seal."""
        interrupt = renamed(self.interrupts[index], inbox_id(self.key, index))
        metadata = interrupt["metadata"]
        metadata.pop(_UPSTREAM_BINDINGS, None)
        if APPROVAL_KEY in metadata:  # It was stored as the requester was shown it.
            metadata[APPROVAL_KEY] = {key: item for key, item in metadata[APPROVAL_KEY].items() if key != "canAnswer"}
        return {
            **cast(InboxItem, interrupt),
            "agent": self.agent,
            "threadId": self.thread,
            "runId": self.run,
            "batchId": self.key,
            "requester": self.caller,
            "createdAt": records.timestamp(self.issued),
            "deadline": records.timestamp(self.deadline * 1_000_000),
            "afterReply": self.after_reply,
        }


def label(name: str, value: str) -> str:
    return digest(name, value, size=9)


def _labels_of(request: RunInput) -> list[str]:
    """TanStack sends no context, so plain values in `forwardedProps` count too."""
    pairs: list[tuple[str, object]] = [(item["description"], item["value"]) for item in request["context"]]
    if isinstance(props := request.get("forwardedProps"), dict):
        pairs += [(name, value) for name, value in props.items() if isinstance(value, str | int | float)]
    return [label(name, text if isinstance(text, str) else codec.dumps_text(text)) for name, text in pairs[:MAX_LABELS]]


async def load_pauses(store: Store, keys: Sequence[str]) -> list[PauseRecord | None]:
    found = await store.get([f"pause:{key}" for key in keys])
    return [PauseRecord(**records.decode(raw, exact=True)) if raw else None for raw in found]


async def closing(store: Store, sealer: Sealer, record: PauseRecord, why: str) -> Change:
    """Makes its seals stale wherever a client still holds them, and lets the inbox tell a late answer so."""
    change = await Ledger(store, record.scope).revoking(record.as_batch(sealer), why)
    return change | Change({f"closed:{record.key}": records.encode({}, record.lifetime)})


async def was_closed(store: Store, key: str) -> bool:
    return await store.get([f"closed:{key}"]) != [None]
