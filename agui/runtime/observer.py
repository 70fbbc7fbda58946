"""How the layers above a run (logs, durability, direct execution) learn what happened in it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agui.interrupts.refusal import Refusal

if TYPE_CHECKING:
    from agui.runtime.run import Run


@dataclass(slots=True, kw_only=True)
class Report:
    """The end of a run."""

    outcome: Literal["success", "interrupt", "cancelled", "error", "refused"]
    code: str | None = None
    message: str | None = None
    interrupts: list[dict[str, Any]] = field(default_factory=list)
    """The open interrupts in wire form; their ids are the seals."""
    refusals: list[Refusal] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    result: Any = None
    metadata: dict[str, Any] | None = None


class Observer:
    """Each method is awaited by the run. An exception in one is logged and changes nothing."""

    async def started(self, run: "Run") -> None:
        """The gate let the run through, and any `run.answers` are claimed. Not called for a refusal."""

    async def ending(self, run: "Run", report: Report) -> None:
        """The terminal event is about to be sent. `run.transcript()` and `run.current_state()` are final."""
