"""Planning a resume: open each seal, and find what it vouches for in the client's history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from agui.interrupts.answers import normal_payload
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call
from agui.interrupts.refusal import INCOMPLETE, Refusal
from agui.interrupts.seal import Scope, Seal, Sealer, argument_digest, call_tag, tag_of
from agui.protocol import codec

MAX_BATCH = 1_000


@dataclass(slots=True, kw_only=True)
class Entry:
    interrupt_id: str
    cancelled: bool
    failed: bool
    """The client says that its tool threw."""


@dataclass(slots=True, kw_only=True)
class Unopened(Entry):
    call: Call | None
    """The call that the token's tag names. Nothing vouches for it."""


@dataclass(slots=True, kw_only=True)
class Opened(Entry):
    seal: Seal
    payload: Any
    intact: bool
    """The sealed call stands in the history, once and unchanged."""
    edited: bool
    """It stands there with this entry's edit, as it does after this answer was accepted."""


class Plan:
    def __init__(self, resume: Sequence[Mapping[str, Any]], calls: HistoryCalls, sealer: Sealer, scope: Scope) -> None:
        self.interrupt_ids: list[str] = [entry["interruptId"] for entry in resume]
        self.opened: list[Opened] = []
        self.unopened: list[Unopened] = []
        self._calls = calls
        self._by_tag: dict[str | None, Call] | None = None
        indexes: set[int | None] = set()
        for entry in resume[: MAX_BATCH + 1]:
            seal = sealer.open(entry["interruptId"], scope)
            self._add(entry, seal)
            if seal and (seal.index in indexes or seal.batch != self.opened[0].seal.batch):
                break  # It cannot be one whole batch now, and each further seal may unpack to a megabyte.
            indexes.add(seal.index if seal else None)
        self.opened.sort(key=lambda item: item.seal.index)
        self.all_cancelled = all(entry["status"] == "cancelled" for entry in resume)
        self.shared: dict[str, Any] = (self.opened[0].seal.shared if self.opened else None) or {}
        self.pending = [call for call in self._vouched("pending") if call.id not in calls.results]
        self.held = self._vouched("held")
        self.holds_all = len(self.held) == len(self.shared.get("held", ()))

    @property
    def batch(self) -> str | None:
        """The batch id, if the opened seals agree on one."""
        batches = {item.seal.batch for item in self.opened}
        return batches.pop() if len(batches) == 1 else None

    def fingerprint(self) -> str:
        """Of the answers, and of what they answer, so that no other pause under this batch id can pass as a repeat."""
        return digest(
            [
                [item.seal.index, item.seal.key, item.seal.pause.kind, item.cancelled, item.failed, item.payload]
                for item in self.opened
            ]
        )

    @cached_property
    def marks(self) -> dict[str, list[str]]:
        """Everything that claiming this batch settles: each answer, the subagents they are in, and held calls.

        With each come the marks of the forms in which a client may hold its call.
        """
        marks: dict[str, list[str]] = {}
        for item in self.opened:
            seal, pause = item.seal, item.seal.pause
            marks[seal.key] = [mark_of(pause.call)] if pause.call and pause.root else []
            if anchor := pause.anchor:
                marks[anchor.id] = [_mark(anchor.name, arguments) for arguments in seal.argument_digests]
            if pause.call and (edit := _edit_in(seal, item.payload)) is not None:
                marks[seal.key].append(mark_of(pause.call._replace(arguments=edit)))
        return marks | {call.id: [mark_of(call)] for call in self.held}

    def begun(self) -> list[str]:
        """The calls that had started before they paused, of which "not run" would be untrue."""
        pauses = [item.seal.pause for item in self.opened]
        calls = [pause.root for pause in pauses] + [pause.call for pause in pauses if pause.kind != "approval"]
        return sorted({call.id for call in calls if call})

    def incomplete(self) -> Refusal | None:
        """The refusal, unless the opened seals are exactly one whole batch."""
        size = self.opened[0].seal.size
        if self.batch is None:
            return Refusal(INCOMPLETE, "The entries answer interrupts of different pauses.")
        answered = len({item.seal.index for item in self.opened})
        if answered < len(self.opened):
            return Refusal(INCOMPLETE, "An interrupt is answered more than once.")
        if answered < size or any(item.seal.size != size for item in self.opened):
            return Refusal(INCOMPLETE, f"Answer all {size} interrupts in one request; this one answers {answered}.")
        return None

    def _add(self, entry: Mapping[str, Any], seal: Seal | None) -> None:
        token, cancelled = entry["interruptId"], entry["status"] == "cancelled"
        marks = (entry.get("metadata") or {}).get("tanstack")
        failed = isinstance(marks, dict) and marks.get("state") == "output-error"
        if seal is None:
            if self._by_tag is None:
                self._by_tag = {call_tag(call.id): call for call in self._calls.by_id.values()}
            call = self._by_tag.get(tag_of(token))
            self.unopened.append(Unopened(interrupt_id=token, cancelled=cancelled, failed=False, call=call))
            return
        payload = None if cancelled else normal_payload(seal.pause, entry.get("payload"))
        intact, edited = self._place(seal, payload)
        failed = failed and seal.pause.kind == "client-tool"
        self.opened.append(
            Opened(
                interrupt_id=token,
                cancelled=cancelled,
                failed=failed,
                seal=seal,
                payload=payload,
                intact=intact,
                edited=edited,
            )
        )

    def _place(self, seal: Seal, payload: Any) -> tuple[bool, bool]:
        """Give the seal's pause its arguments from the history, if they are the sealed ones or this entry's edit."""
        sealed = seal.pause.anchor
        if sealed is None:
            return True, False
        call = self._calls.by_id.get(sealed.id)
        if call is None or call.name != sealed.name or call.id in self._calls.repeated:
            return False, False
        intact = argument_digest(call.arguments) in seal.argument_digests
        edited = not seal.pause.root and call.arguments == _edit_in(seal, payload)
        if intact or edited:
            seal.pause = replace(seal.pause, root=call) if seal.pause.root else replace(seal.pause, call=call)
        return intact, edited

    def _vouched(self, group: str) -> list[Call]:
        found = [(self._calls.by_id.get(call_id), proof) for call_id, proof in self.shared.get(group, ())]
        return [
            call for call, proof in found if call and vouch(call)[1] == proof and call.id not in self._calls.repeated
        ]


def _edit_in(seal: Seal, payload: Any) -> str | None:
    """Only an approval can edit. The answer to a question may have any field, and is checked for none of this."""
    is_edit = seal.pause.kind == "approval" and isinstance(payload, dict) and "editedArgs" in payload
    return codec.dumps_text(payload["editedArgs"]) if is_edit else None


def mark_of(call: Call) -> str:
    """Tells a call from another that a model gave the same id."""
    return _mark(call.name, argument_digest(call.arguments))


def _mark(name: str, arguments: str) -> str:
    return digest(name, arguments, size=9)


def vouch(call: Call) -> list[str]:
    """What a seal keeps of a call that waits beside its pauses."""
    return [call.id, digest(call.name, call.arguments or "{}")]
