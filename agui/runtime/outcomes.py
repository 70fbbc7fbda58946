"""What the model and the client are told of a call that has no result of its own."""

from agui.interrupts.pause import Pause
from agui.runtime.source import Settled, Status

UNKNOWN = Settled("Outcome unknown: this call may or may not have taken effect. Check before repeating it.", "unknown")
TIMED_OUT = Settled(
    "Outcome unknown: the tool timed out, and may still take effect. Check before repeating it.", "unknown"
)
INTERRUPTED = Settled("Outcome unknown: the run ended before this call had a result.", "unknown")
NEVER_MADE = Settled("Not run: the model's reply broke off.", "not-run")
UNCHECKED = Settled("Outcome unknown: the record of this call could not be read. Check before repeating it.", "unknown")
NEVER_STARTED = Settled("Not run: the server stopped before it started this call.", "not-run")
NEVER_RESUMED = Settled("Stopped at a pause before it finished: the server failed before it could go on.", "error")
UNFINISHED = Settled("This call started, then paused for an answer. It has not finished.", "error")
ERASED = Settled("This call was settled, but its result has since been erased.", "ok")
IN_BACKGROUND = Settled("The work goes on in the background.", "ok")
CANCELLED = "the user cancelled it"


def no_record(why: str, status: Status = "unknown") -> Settled:
    return Settled(f"There is no record of this call running: {why}.", status)


def stopped(pause: Pause | None, why: str, status: Status = "not-run") -> Settled:
    """The result of a call whose pause was closed. Only an approval comes before any of the tool's code."""
    if pause is None or pause.kind == "approval":
        return Settled(f"Not run: {why}.", status)
    return Settled(f"Stopped at a pause before it finished: {why}.", "error" if status == "not-run" else status)


def subagent_stopped(why: str) -> Settled:
    return Settled(f"The subagent stopped at a pause before it finished: {why}.", "error")
