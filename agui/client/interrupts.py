"""Interrupts as the side that answers them sees them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field

from agui.client.errors import ClientRefusal
from agui.client.requests import as_json
from agui.interrupts.refusal import INCOMPLETE
from agui.interrupts.votes import ABSTAIN_KEY, APPROVAL_KEY
from agui.protocol import codec, wire
from agui.protocol.inputs import ResumeEntry
from agui.protocol.outcomes import Interrupt


class OpenInterrupt(Interrupt):
    """An interrupt with the call that it is about. Each method makes an entry for a resume; none sends anything."""

    tool_name: str | None = Field(default=None, exclude=True)
    arguments: Any = Field(default=None, exclude=True)

    def approve(self, *, payload: object = None, remember: bool = False) -> ResumeEntry:
        """With `remember`, for the tool's later calls too, if its setting allows that."""
        return self._decide(True, payload=payload, remember=remember or None)

    def edit(self, arguments: Mapping[str, object], *, payload: object = None) -> ResumeEntry:
        """Approve, with these in place of all the arguments."""
        return self._decide(True, editedArgs=dict(arguments), payload=payload)

    def deny(self, reason: str | None = None, *, payload: object = None) -> ResumeEntry:
        return self._decide(False, reason=reason, payload=payload)

    def answer(self, value: object) -> ResumeEntry:
        """Answer a question. The value may be a Pydantic model or a dataclass."""
        return self.resolve(as_json(value))

    def abstain(self) -> ResumeEntry:
        """Leave it to someone else, in a batch of which this person can answer only a part."""
        return ResumeEntry(interrupt_id=self.id, status="resolved", metadata={ABSTAIN_KEY: True})

    def _decide(self, approved: bool, **fields: object) -> ResumeEntry:
        return self.answer(
            {"approved": approved} | {name: value for name, value in fields.items() if value is not None}
        )


def calls_by_id(messages: Iterable[wire.Message]) -> dict[str, wire.ToolCall]:
    return {call["id"]: call for message in messages for call in message.get("toolCalls", ())}


def open_interrupts(interrupts: Sequence[wire.Interrupt], messages: Iterable[wire.Message]) -> list[OpenInterrupt]:
    opened = [OpenInterrupt.model_validate(interrupt) for interrupt in interrupts]
    calls = calls_by_id(messages) if opened else {}
    for interrupt in opened:
        if call := calls.get(interrupt.tool_call_id or ""):
            interrupt.tool_name = call["function"]["name"]
            with suppress(codec.JsonError):
                interrupt.arguments = codec.loads_exact(call["function"]["arguments"] or "{}")
        metadata = interrupt.metadata or {}
        if isinstance(approval := metadata.get(APPROVAL_KEY), dict) and "editedBy" in approval:
            interrupt.arguments = metadata.get("input")  # The history shows an edit only once the call is decided.
    return opened


def resume_entries(
    interrupts: Sequence[Interrupt], answers: Iterable[ResumeEntry | wire.Readable]
) -> list[wire.ResumeEntry]:
    """The answers in wire form. Raises `ClientRefusal` unless each open interrupt has exactly one."""
    entries = [ResumeEntry.model_validate(answer) for answer in answers]
    given = Counter(entry.interrupt_id for entry in entries)
    wanted = Counter({interrupt.id for interrupt in interrupts})
    if given.keys() - wanted.keys():
        raise ClientRefusal("unknown-interrupt", "An answer names an interrupt that is not open.")
    if given != wanted:
        raise ClientRefusal(
            INCOMPLETE, f"Each open interrupt needs one answer or cancel: {len(wanted)} open, {len(entries)} given."
        )
    return [as_json(entry) for entry in entries]
