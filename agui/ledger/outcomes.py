"""What came of a call, and the words for one that has no result of its own.

Of any call, everyone is told one of four things: it is waiting; it ran, with its result; it did not run, and now never
will; or its outcome is unknown. No text names a cause that the server cannot know.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from agui.interrupts.calls import HistoryCalls, result_id
from agui.interrupts.pause import Call, Pause
from agui.interrupts.votes import DECISION_KEY
from agui.protocol import codec
from agui.protocol.wire import Content, Event, JsonObject

STATUS_KEY = "agui:status"
"""In a result's metadata: why it is not a success. The event has no error field."""

Status = Literal["ok", "error", "denied", "cancelled", "not-run", "unknown"]

_INNER_RESULTS = "\nSubagents' calls gave:"
_MAX_QUOTING = 16
"""Each call of a step quotes the same subagents' calls, so more would only multiply the cost."""
_MAX_QUOTED_CALLS = 100
_MAX_QUOTED_CHARACTERS = 1_000


@dataclass(frozen=True, slots=True)
class Settled:
    """What came of one piece of work: a result, or new pauses. This is what the store records."""

    content: Content = ""
    status: Status = "ok"
    pauses: Sequence[Pause] = field(default=(), kw_only=True)
    data: JsonObject = field(default_factory=dict, kw_only=True)
    """What the source needs to repeat the outcome without doing the work."""


UNKNOWN = Settled("Outcome unknown: this call may or may not have taken effect. Check before repeating it.", "unknown")
TIMED_OUT = Settled(
    "Outcome unknown: the tool timed out, and may still take effect. Check before repeating it.", "unknown"
)
INTERRUPTED = Settled("Outcome unknown: the run ended before this call had a result.", "unknown")
UNCHECKED = Settled("Outcome unknown: the record of this call could not be read. Check before repeating it.", "unknown")
NO_RECORD = Settled("There is no record of this call running, and it cannot be approved now.", "unknown")
STILL_WAITING = Settled("This call has not finished: it is waiting for a later answer.", "error")
IN_BACKGROUND = Settled("The work goes on in the background.", "ok")
IN_INBOX = Settled("This call is waiting for an answer in the inbox.", "ok")

CANCELLED = "the user cancelled it"
MOVED_ON = "the conversation went on without an answer"


def stopped(why: str, status: Status = "not-run", *, begun: bool = False) -> Settled:
    """The result of a call that is closed for good. One that had `begun` may have had effects before it paused."""
    return forbidden(f"{why}.", "error" if begun and status == "not-run" else status, begun=begun)


def forbidden(reason: str, status: Status = "denied", *, begun: bool = False) -> Settled:
    """The same, with a reason that is someone else's text."""
    return Settled(f"Stopped at a pause before it finished: {reason}" if begun else f"Not run: {reason}", status)


def has_begun(pause: Pause) -> bool:
    """Whether the call that raised this pause had started. Only an approval or a limit comes before all its code."""
    return pause.root is not None or pause.kind not in ("approval", "limit")


def no_record(why: str, status: Status = "unknown") -> Settled:
    return Settled(f"There is no record of this call running: {why}.", status)


def erased(settled: Settled) -> Settled:
    """What is left of a record once its thread is deleted or rolled back."""
    if settled.pauses:
        return Settled("Outcome unknown: this call paused again, and the rest has since been erased.", "error")
    return Settled("This call was settled, but its result has since been erased.", settled.status)


def twin_of(settled: Settled) -> Settled:
    """A model may give a call the id, name and arguments of one that was regenerated."""
    return Settled(f"{UNKNOWN.content} An identical call in this thread gave: {_quoted(settled.content)}", "unknown")


def with_results(settled: Settled, results: Iterable[tuple[Call, Content]]) -> Settled:
    """A subagent's parent sees none of its calls, so where it broke off, the parent is told what they did."""
    lines = [f"{call.name}: {_quoted(content)}" for call, content in list(results)[-_MAX_QUOTED_CALLS:]]
    told = str(settled.content)
    if not (lines := [line for line in lines if f"\n{line}\n" not in f"{told}\n"]):
        return settled
    return replace(settled, content="\n".join([told if _INNER_RESULTS in told else told + _INNER_RESULTS, *lines]))


def after(earlier: Settled | None, later: Settled) -> Settled:
    """A call's later outcome. If it broke off, it keeps the results that a subagent had when it last paused."""
    if earlier and _broke_off(later) and _INNER_RESULTS not in str(later.content):
        return replace(later, content=f"{later.content}{earlier.content}")
    return later


def _broke_off(settled: Settled) -> bool:
    return settled.status == "unknown" or (settled.status != "ok" and str(settled.content).startswith("Stopped"))


def with_delegated(results: Mapping[str, Settled], history: HistoryCalls) -> dict[str, Settled]:
    """`with_results` for the latest calls among these that broke off while subagents were at work."""

    def told(key: str, settled: Settled) -> Settled:
        inner = [call for call in history.delegated(key) if call.id in results or history.has_real_result(call.id)]
        contents = [
            results[call.id].content if call.id in results else history.results[call.id]["content"] for call in inner
        ]
        return with_results(settled, zip(inner, contents, strict=True))

    quoting = [key for key, settled in results.items() if key not in history.owners and _broke_off(settled)]
    return {**results, **{key: told(key, results[key]) for key in quoting[-_MAX_QUOTING:]}}


def result_event(call_id: str, settled: Settled, subagent_run_id: str | None = None) -> Event:
    event: Event = {
        "type": "TOOL_CALL_RESULT",
        "messageId": result_id(call_id),
        "toolCallId": call_id,
        "content": settled.content,
        "role": "tool",
    }
    if settled.status != "ok":
        event["metadata"] = {STATUS_KEY: settled.status}
    if "decided" in settled.data:
        event["metadata"] = {**event.get("metadata", {}), DECISION_KEY: settled.data["decided"]}
    if subagent_run_id:
        event["subagentRunId"] = subagent_run_id
    return event


def _quoted(content: Content) -> str:
    text = content if isinstance(content, str) else codec.dumps_text(content)
    return text if len(text) <= _MAX_QUOTED_CHARACTERS else f"{text[:_MAX_QUOTED_CHARACTERS]}…"
