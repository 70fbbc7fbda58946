"""Reading a resume: open each seal, and find what it vouches for in the client's history."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from agui.interrupts.calls import HistoryCalls
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call, Pause
from agui.interrupts.payloads import normal_payload
from agui.interrupts.seal import Scope, Seal, Sealer, Shared, argument_digest, call_tag, tag_of
from agui.interrupts.votes import ABSTAIN_KEY, Decided, Votes
from agui.protocol import codec
from agui.protocol.edits import AmbiguousNumber, edited_text
from agui.protocol.wire import ResumeEntry

MAX_BATCH = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """The pauses that one run ended on. They are answered in one request, and claimed together."""

    id: str
    keys: Sequence[str]
    """Every call that waits for it: those asked about, the subagents that they are in, and held ones."""
    issued: int
    begun: Collection[str]
    """The keys whose calls had started before they paused, of which "not run" would be untrue."""
    marks: Mapping[str, list[str]] = field(default_factory=dict)
    """Of the root agent's calls that its seals are bound to."""

    @classmethod
    def of(cls, seals: Sequence[Seal]) -> Self:
        began: dict[str, bool] = {}
        for seal in seals:
            began[seal.key] = seal.pause.call is not None and seal.pause.kind != "approval"
            if seal.pause.root:
                began[seal.pause.root.id] = True
        shared = seals[0].shared
        began = shared.get("inner", {}) | began | {call_id: False for call_id, _ in shared.get("held", ())}
        issued = min(seal.pause.issued for seal in seals)
        marks = {
            anchor.id: [_mark(anchor.name, arguments) for arguments in seal.argument_digests]
            for seal in seals
            if (anchor := seal.pause.anchor)
        }
        begun = {key for key in began if began[key]}
        return cls(id=seals[0].batch, keys=list(began), issued=issued, begun=begun, marks=marks)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A person's answer to one pause, whose seal opened."""

    interrupt_id: str
    seal: Seal
    cancelled: bool
    payload: Any
    """For an approval, always `{"approved": bool}` plus any of `reason`, `editedArgs` and `payload`."""
    failed: bool
    """The client ran its tool, and the payload describes an error."""
    intact: bool
    """The sealed call stands in the history, once and unchanged."""
    stale: bool = False
    """What it asked about has changed since."""
    abstains: bool = False
    """Whoever sent the request left this pause to others."""
    remember: object = None
    """As sent beside an approval. It asks for a grant, and is no part of the answer."""
    votes: Votes = field(default_factory=Votes)
    """Whose answer it is. The gate fills them in."""

    @property
    def decided(self) -> Decided:
        return self.votes.decided

    @property
    def pause(self) -> Pause:
        return self.seal.pause

    @property
    def key(self) -> str:
        return self.seal.key

    @cached_property
    def edit(self) -> str | None:
        """The text of the arguments, if it edits them. Only an approval can: a question's answer may have any field."""
        edit = self.payload.get("editedArgs") if isinstance(self.payload, dict) else None
        if self.pause.kind != "approval" or not isinstance(edit, dict):
            return None
        try:
            return edited_text(self.pause.shown_arguments, edit)
        except AmbiguousNumber:
            return None  # `check_payload` refuses it, and says where.

    @property
    def accepted(self) -> Any:
        """The payload as it takes effect: its edit has the digits that a browser rounded."""
        return self.payload if self.edit is None else {**self.payload, "editedArgs": codec.loads_exact(self.edit)}

    @property
    def shows_edit(self) -> bool:
        """The call stands in the history with this answer's edit, as it does once the answer has been accepted."""
        return self.pause.root is None and self.pause.call is not None and self.pause.call.arguments == self.edit

    @property
    def void(self) -> bool:
        """A cancel that is expired or stale. It must enter no tool code."""
        return self.cancelled and (self.stale or time.time() > self.pause.deadline)


@dataclass(frozen=True, slots=True, kw_only=True)
class Unopened:
    interrupt_id: str
    cancelled: bool
    call: Call | None
    """The call that the token's tag names. Nothing vouches for it."""


@dataclass(frozen=True, kw_only=True)
class Resume:
    """A request's `resume`, which may be empty."""

    history: HistoryCalls
    interrupt_ids: Sequence[str] = ()
    answers: Sequence[Answer] = ()
    """In the order of their pauses."""
    batch: Batch | None = None
    """None unless the opened seals agree on one."""
    unopened: Sequence[Unopened] = ()
    all_cancelled: bool = False

    @classmethod
    def read(cls, entries: Sequence[ResumeEntry], history: HistoryCalls, sealer: Sealer, scope: Scope) -> Self:
        if not entries:
            return cls(history=history)
        indexes: set[int] = set()
        unopened: list[ResumeEntry] = []
        found: list[Answer] = []
        for entry in entries[: MAX_BATCH + 1]:
            if (seal := sealer.open(entry["interruptId"], scope)) is None:
                unopened.append(entry)
                continue
            found.append(_answer(entry, seal, history))
            if seal.index in indexes or seal.batch != found[0].seal.batch:
                break  # It cannot be one whole batch now, and each further seal may unpack to a megabyte.
            indexes.add(seal.index)
        by_tag: dict[str | None, Call] = {}
        if unopened:
            by_tag = {call_tag(call.id): call for call in history.by_id.values()}
        found.sort(key=lambda answer: answer.seal.index)
        seals = [answer.seal for answer in found]
        return cls(
            history=history,
            interrupt_ids=[entry["interruptId"] for entry in entries],
            answers=found,
            batch=Batch.of(seals) if len({seal.batch for seal in seals}) == 1 else None,
            unopened=[
                Unopened(
                    interrupt_id=entry["interruptId"],
                    cancelled=entry["status"] == "cancelled",
                    call=by_tag.get(tag_of(entry["interruptId"])),
                )
                for entry in unopened
            ],
            all_cancelled=all(entry["status"] == "cancelled" for entry in entries),
        )

    @property
    def shared(self) -> Shared:
        return self.answers[0].seal.shared if self.answers else {}

    @cached_property
    def held(self) -> list[Call]:
        return vouched(self.shared.get("held", ()), self.history)

    @cached_property
    def pending(self) -> list[Call]:
        calls = vouched(self.shared.get("pending", ()), self.history)
        return [call for call in calls if call.id not in self.history.results]

    @cached_property
    def fingerprint(self) -> str:
        """Of the answers, and of what they answer, so that no other pause under this batch id can pass as a repeat."""
        return digest(
            [
                [item.seal.index, item.key, item.pause.kind, item.cancelled, item.failed, item.payload]
                for item in self.answers
            ]
        )

    @cached_property
    def edits(self) -> dict[str, str]:
        """Digests of the edits' own text, whose digits the fingerprint rounds."""
        return {answer.key: argument_digest(answer.edit) for answer in self.answers if answer.edit is not None}

    @cached_property
    def marks(self) -> dict[str, list[str]]:
        """For the batch's calls, the marks of the forms in which a client may hold them."""
        marks = {call.id: [mark_of(call)] for call in self.held}
        for answer in self.answers:
            call, anchor = answer.pause.call, answer.pause.anchor
            if call:
                marks[call.id] = [mark_of(call)]
            if anchor:
                marks[anchor.id] = [_mark(anchor.name, arguments) for arguments in answer.seal.argument_digests]
            if call and answer.edit is not None:
                marks[call.id].append(mark_of(call._replace(arguments=answer.edit)))
        return marks


def _answer(entry: ResumeEntry, seal: Seal, history: HistoryCalls) -> Answer:
    pause, cancelled, sent = seal.pause, entry["status"] == "cancelled", entry.get("payload")
    abstains = not cancelled and entry.get("metadata", {}).get(ABSTAIN_KEY) is True
    payload = None if cancelled or abstains else normal_payload(pause, sent)
    intact = pause.anchor is None
    call = history.by_id.get(pause.anchor.id) if pause.anchor else None
    if pause.anchor and call and call.name == pause.anchor.name and call.id not in history.repeated:
        # The first release sealed some approvals with two forms, and nothing tells which of them was shown.
        unclear = pause.kind == "approval" and not pause.root and len(seal.argument_digests) > 1
        intact = not unclear and argument_digest(call.arguments) in seal.argument_digests
        seal = seal.anchored(call.arguments)
    marks = entry.get("metadata", {}).get("tanstack")
    return Answer(
        interrupt_id=entry["interruptId"],
        seal=seal,
        cancelled=cancelled,
        payload=payload,
        failed=pause.kind == "client-tool" and isinstance(marks, dict) and marks.get("state") == "output-error",
        intact=intact,
        abstains=abstains,
        remember=sent.get("remember") if isinstance(sent, dict) else None,
    )


def mark_of(call: Call) -> str:
    """Tells a call from another that a model gave the same id."""
    return _mark(call.name, argument_digest(call.arguments))


def _mark(name: str, arguments: str) -> str:
    return digest(name, arguments, size=9)


def vouch(call: Call) -> list[str]:
    """What a seal keeps of a call that waits beside its pauses."""
    return [call.id, digest(call.name, call.arguments or "{}")]


def vouched(proofs: Sequence[Sequence[str]], history: HistoryCalls) -> list[Call]:
    """Those of a seal's calls that stand in the history, once and unchanged."""
    found = [(history.by_id.get(call_id), proof) for call_id, proof in proofs]
    return [call for call, proof in found if call and vouch(call)[1] == proof and call.id not in history.repeated]
