"""How a run ended, and the events that say so. A source's pauses become sealed interrupts here."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agui.dialects.interrupt import build_interrupt
from agui.interrupts.pause import Pause
from agui.interrupts.refusal import Refusal, RunFailure
from agui.interrupts.resume import MAX_BATCH, vouch
from agui.interrupts.seal import Seal, Sealer, SealTooLarge, Shared, argument_digest
from agui.protocol.wire import Event, Interrupt, JsonObject, Outcome
from agui.runtime.run import Run
from agui.runtime.source import Ending

log = logging.getLogger("agui.runtime")


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The end of a run, for the layers above it."""

    outcome: Literal["success", "interrupt", "cancelled", "error", "refused"]
    code: str | None = None
    message: str | None = None
    refusals: Sequence[Refusal] = ()
    seals: Sequence[Seal] = ()
    interrupts: Sequence[Interrupt] = ()
    """The seals in wire form: new pauses or, after a refusal, the same ones again."""
    waiting: int = 0
    """After a vote that was not the last, the answers that are still needed. `interrupts` are then the same again."""
    pending: Sequence[str] = ()
    result: Any = None
    metadata: JsonObject | None = None


def ended(run: Run, ending: Ending, sealer: Sealer, trace: str | None) -> Report:
    if ending.cancelled:
        return Report(outcome="cancelled")
    if ending.pauses:
        seals = _seals(run, ending, trace)
        return Report(outcome="interrupt", seals=seals, interrupts=[_interrupt(run, seal, sealer) for seal in seals])
    pending = [call.id for call in ending.pending]
    return Report(outcome="success", pending=pending, result=ending.result, metadata=ending.metadata)


def refused(run: Run, refusals: Sequence[Refusal], sealer: Sealer, *, ask_again: bool) -> Report:
    """Each pause that is raised again says what was wrong with its answer."""
    faults = {refusal.interrupt_id: refusal for refusal in refusals}
    answers = run.admission.resume.answers if ask_again else ()
    interrupts = [_interrupt(run, replace(answer.seal, run_id=run.run_id), sealer) for answer in answers]
    for answer, interrupt in zip(answers, interrupts, strict=True):
        if fault := faults.get(answer.interrupt_id) or faults.get(None):
            interrupt["message"] = f"{fault} {interrupt.get('message', '')}".strip()
            interrupt["metadata"] |= fault.as_metadata()
    first = refusals[0]
    return Report(outcome="refused", code=first.code, message=str(first), refusals=refusals, interrupts=interrupts)


def counted(run: Run, waiting: int, sealer: Sealer) -> Report:
    seals = [replace(answer.seal, run_id=run.run_id) for answer in run.admission.resume.answers]
    return Report(outcome="interrupt", interrupts=[_interrupt(run, seal, sealer) for seal in seals], waiting=waiting)


def failed(error: BaseException) -> Report:
    if isinstance(error, RunFailure):
        return Report(outcome="error", code=error.code, message=str(error))
    log.error("the run failed", exc_info=error)
    return Report(outcome="error", code="internal-error", message="The agent failed. The server's log has the cause.")


def terminal_events(run: Run, report: Report) -> list[Event]:
    if report.interrupts:
        events = run.guard.before_pause(in_subagent=any("subagentRunId" in item for item in report.interrupts))
        if (state := run.current_state()) not in (None, {}):
            events.append({"type": "STATE_SNAPSHOT", "snapshot": state})
        return [*events, _finished(run, {"type": "interrupt", "interrupts": list(report.interrupts)})]
    if report.outcome == "success":
        event = _finished(run, {"type": "success"})
        if report.pending:
            event["outcome"]["pendingToolCallIds"] = list(report.pending)
        if report.result is not None:
            event["result"] = report.result
        if report.metadata is not None:
            event["metadata"] = report.metadata
        return [event]
    cancelled = _finished(run, {"type": "cancelled"})
    if report.outcome == "cancelled":
        return [cancelled]
    error: Event = {"type": "RUN_ERROR", "message": report.message or "", "code": report.code or "run-failed"}
    if run.usage:
        error["usage"] = run.usage
    if not run.request["resume"]:
        return [error]
    return run.wire.failed_resume(error, cancelled, report.refusals, run.request, run.parent_run_id or run.run_id)


def _finished(run: Run, outcome: Outcome) -> Event:
    event: Event = {"type": "RUN_FINISHED", "threadId": run.thread_id, "runId": run.run_id, "outcome": outcome}
    if run.usage:
        event["usage"] = [entry.copy() for entry in run.usage]
    return event


def _seals(run: Run, ending: Ending, trace: str | None) -> list[Seal]:
    pauses = ending.pauses
    if len(pauses) > MAX_BATCH:
        raise RunFailure(f"A run may raise at most {MAX_BATCH:,} interrupts at once.", code="pause-too-large")
    shared: Shared = {}
    if ending.carry is not None:
        shared["carry"] = ending.carry
    if ending.pending:
        shared["pending"] = [vouch(call) for call in ending.pending]
    if ending.held:
        shared["held"] = [vouch(call) for call in ending.held]
    if ending.inner:
        shared["inner"] = dict(ending.inner)
    if not run.wire.keeps_state and (state := run.current_state()):
        shared["state"] = state
    if trace:
        shared["trace"] = trace
    batch = next((pause.batch for pause in pauses if pause.batch), None) or secrets.token_urlsafe(16)
    earlier = {answer.pause.anchor.id: answer.seal for answer in run.answers if answer.pause.anchor}
    return [
        Seal(
            pause=pause,
            run_id=run.run_id,
            batch=batch,
            index=index,
            size=len(pauses),
            argument_digests=_forms(pause, earlier.get(pause.anchor.id)) if pause.anchor else (),
            shared={} if index else shared,
        )
        for index, pause in enumerate(pauses)
    ]


def _forms(pause: Pause, earlier: Seal | None) -> list[str]:
    """A client that takes no snapshots still holds an edited call as it was first sealed, so a seal may allow both.

    An approval never does: what runs is read from the history, and it must be what was shown.
    """
    forms = {argument_digest(pause.anchor.arguments)} if pause.anchor else set()
    if earlier and (pause.root or pause.kind != "approval"):
        forms.update(earlier.argument_digests)
    return sorted(forms)


def _interrupt(run: Run, seal: Seal, sealer: Sealer) -> Interrupt:
    schemas = run.wire.advertise(seal.pause, run.tools)
    return build_interrupt(seal.pause, schemas, token=_token(seal, sealer, run), run_id=run.run_id, index=seal.index)


def _token(seal: Seal, sealer: Sealer, run: Run) -> str:
    try:
        return sealer.seal(seal, run.scope)
    except SealTooLarge as error:
        if "state" not in seal.shared:
            raise RunFailure(f"The pause is too large: {error}.", code="pause-too-large") from error
    log.warning("the state is too large for a seal, and this client does not send it back")
    shared = seal.shared.copy()
    del shared["state"]
    return _token(replace(seal, shared=shared), sealer, run)
