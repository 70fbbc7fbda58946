"""The order of a reply's parts, and the provider's marks on each.

An AG-UI message has one text and a list of calls, but providers want a reply back as they gave it. Its layout travels
as a signature. That holds no text and no arguments, so a hook's or an approver's change is what the model reads.
"""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from agui.models.base import CallArguments, Delta, ModelMessage, Reasoning
from agui.protocol import wire

GAP = "\n\n"
"""Between the separate texts of a reply, in the message that the client gets."""


class Slot(BaseModel):
    model_config = ConfigDict(defer_build=True)

    kind: Literal["reasoning", "text", "call"]
    marks: wire.JsonObject = {}
    size: int = 0
    """Of a text, in characters, with its gap."""
    gap: bool = False


class Layout(BaseModel):
    model_config = ConfigDict(defer_build=True)

    slots: list[Slot] = []
    marks: wire.JsonObject = {}

    def signed(self, prefix: str, first_call: int | None) -> list[Delta]:
        """With no reasoning to carry it, the first call does: a client would show an empty thought."""
        signature = prefix + self.model_dump_json(exclude_defaults=True)
        if self.marks or any(slot.kind == "reasoning" for slot in self.slots):
            return [Reasoning(signature=signature)]
        if first_call is not None and any(slot.kind == "text" for slot in self.slots):
            return [CallArguments(first_call, signature=signature)]
        return []

    def fits(self, message: ModelMessage) -> bool:
        """Whether the message has the calls that were given, and a place for its text."""
        kinds = [slot.kind for slot in self.slots]
        has_text = bool(message.get("content"))
        return kinds.count("call") == len(message.get("toolCalls", ())) and ("text" in kinds) == has_text

    def arrange(self, message: ModelMessage) -> Iterator[tuple[Slot, str | wire.ToolCall]]:
        """Each slot with its text or call. A message that does not fit has its reasoning first, and no other marks."""
        text, calls, slots = message.get("content") or "", message.get("toolCalls", []), self.slots
        if not self.fits(message):
            own = [Slot(kind="text")] * bool(text) + [Slot(kind="call")] * len(calls)
            slots = [slot for slot in slots if slot.kind == "reasoning"] + own
        unchanged, remaining = sum(slot.size for slot in slots if slot.kind == "text") == len(text), iter(calls)
        for slot in slots:
            if slot.kind == "text":
                piece, text = (text[: slot.size], text[slot.size :]) if unchanged else (text, "")
                if piece := piece.removeprefix(GAP) if slot.gap else piece:
                    yield slot, piece
            else:
                yield slot, next(remaining) if slot.kind == "call" else ""


def read_layout(message: ModelMessage, prefix: str) -> Layout:
    """An empty one, if the message has none of this kind, or a client damaged it."""
    on_call = [call.get("encryptedValue") for call in message.get("toolCalls", [])[:1]]
    for signature in (message.get("reasoningSignature"), *on_call):
        if signature and signature.startswith(prefix):
            try:
                return Layout.model_validate_json(signature[len(prefix) :])
            except ValidationError:
                break
    return Layout()
