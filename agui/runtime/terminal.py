"""The events that end a run."""

from agui.dialects.standard import Event
from agui.interrupts.refusal import INCOMPLETE
from agui.runtime.guard import Guard
from agui.runtime.observer import Report
from agui.runtime.run import Run


def finished(run: Run, outcome: Event) -> Event:
    event = {"type": "RUN_FINISHED", "threadId": run.thread_id, "runId": run.run_id, "outcome": outcome}
    return event | ({"usage": [dict(entry) for entry in run.usage]} if run.usage else {})


def terminal_events(run: Run, guard: Guard, report: Report) -> list[Event]:
    if report.interrupts:
        in_subagent = any("subagentRunId" in item for item in report.interrupts)
        events = guard.before_pause(in_subagent=in_subagent)
        if (state := run.current_state()) not in (None, {}):
            events.append({"type": "STATE_SNAPSHOT", "snapshot": state})
        return [*events, finished(run, {"type": "interrupt", "interrupts": report.interrupts})]
    if report.outcome == "cancelled":
        return [finished(run, {"type": "cancelled"})]
    if report.outcome == "success":
        event = finished(run, {"type": "success"} | ({"pendingToolCallIds": report.pending} if report.pending else {}))
        extras = {"result": report.result, "metadata": report.metadata}
        return [event | {key: value for key, value in extras.items() if value is not None}]
    return _error_events(run, report)


def _error_events(run: Run, report: Report) -> list[Event]:
    error: Event = {"type": "RUN_ERROR", "message": report.message, "code": report.code}
    resumed = bool(run.request["resume"])
    if resumed and not run.dialect.keeps_refused_pauses and report.code != INCOMPLETE:
        # Only RUN_FINISHED clears these clients' pending interrupts; without it no later message can be sent.
        return [finished(run, {"type": "cancelled"}), error]
    if run.usage:
        error["usage"] = run.usage
    if resumed and report.refusals:
        metadata = run.dialect.refusal_metadata(report.refusals, run.request, run.parent_run_id or run.run_id)
        error |= {"metadata": metadata} if metadata else {}
    return [error]
