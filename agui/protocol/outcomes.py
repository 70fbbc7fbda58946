"""How runs and subagents end."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agui.protocol.base import Count, Omittable, WireModel
from agui.protocol.inputs import ResumeEntry
from agui.protocol.wire import JsonObject


class Interrupt(WireModel):
    """Something that a run waits for. The next run on the thread answers it in `resume`."""

    id: str
    reason: str
    message: Omittable[str] = None
    tool_call_id: Omittable[str] = None
    response_schema: Omittable[JsonObject] = None
    expires_at: Omittable[str] = None
    metadata: Omittable[JsonObject] = None
    subagent_run_id: Omittable[str] = None

    def resolve(self, payload: Any = None, *, metadata: JsonObject | None = None) -> ResumeEntry:
        """The entry that answers this interrupt. A denial is an answer too: `resolve({"approved": False})`."""
        return ResumeEntry(interrupt_id=self.id, status="resolved", payload=payload, metadata=metadata)

    def cancel(self, *, metadata: JsonObject | None = None) -> ResumeEntry:
        """The entry that closes this interrupt without an answer."""
        return ResumeEntry(interrupt_id=self.id, status="cancelled", metadata=metadata)


class SuccessOutcome(WireModel):
    type: Literal["success"] = "success"
    pending_tool_call_ids: Omittable[list[str]] = None
    """The calls that the client must run."""


class InterruptOutcome(WireModel):
    type: Literal["interrupt"] = "interrupt"
    interrupts: list[Interrupt] = Field(min_length=1)


class CancelledOutcome(WireModel):
    type: Literal["cancelled"] = "cancelled"


RunOutcome = Annotated[SuccessOutcome | InterruptOutcome | CancelledOutcome, Field(discriminator="type")]


class SubagentSuccessOutcome(WireModel):
    type: Literal["success"] = "success"


class SubagentSuspendedOutcome(WireModel):
    type: Literal["suspended"] = "suspended"
    interrupt_ids: Omittable[list[str]] = None


SubagentOutcome = Annotated[SubagentSuccessOutcome | SubagentSuspendedOutcome, Field(discriminator="type")]


class TokenUsage(WireModel):
    """One provider's and model's share of a run. The reasoning and cache counts are already inside the totals."""

    provider: Omittable[str] = None
    model: Omittable[str] = None
    input_tokens: Omittable[Count] = None
    output_tokens: Omittable[Count] = None
    total_tokens: Omittable[Count] = None
    reasoning_tokens: Omittable[Count] = None
    cached_input_tokens: Omittable[Count] = None
    cache_write_input_tokens: Omittable[Count] = None
