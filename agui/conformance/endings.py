"""The rules for how a run ends: outcomes, usage and interrupts."""

from collections import Counter

from agui.conformance.bindings import check_bindings
from agui.conformance.report import Report, show
from agui.conformance.thread import ThreadChecker
from agui.protocol import wire

_ANNOTATIONS = frozenset({"$schema", "$id", "title", "description"})


def check_finished(event: wire.Event, thread: ThreadChecker, report: Report) -> None:
    outcome, run = event.get("outcome", wire.Outcome(type="success")), thread.run
    _check_usage(event, report)
    if outcome["type"] == "interrupt":
        _check_interrupts(outcome["interrupts"], event["runId"], thread, report)
    elif outcome["type"] == "success":
        _check_pending_calls(outcome.get("pendingToolCallIds", []), thread, report)
        if run.suspended:
            report.flag("subagent-suspended", f"an interrupt for {show(list(run.suspended))}", "a successful run")
        if run.asked_the_old_way:
            report.flag("legacy-interrupt", "an interrupt outcome after CUSTOM on_interrupt", "a successful run")


def check_failed(event: wire.Event, thread: ThreadChecker, report: Report, *, after_finish: bool) -> None:
    _check_usage(event, report)
    thread.run.failed_afterwards = after_finish
    is_for_tanstack = "tanstack" in event.get("metadata", ())
    if thread.request and thread.request["resume"] and not after_finish and not is_for_tanstack:
        report.flag("resume-jams", "RUN_FINISHED, to clear the client's open interrupts", "only RUN_ERROR")


def _check_usage(event: wire.Event, report: Report) -> None:
    for entry in event.get("usage", ()):
        inputs, outputs, total = entry.get("inputTokens"), entry.get("outputTokens"), entry.get("totalTokens")
        cached = entry.get("cachedInputTokens", 0) + entry.get("cacheWriteInputTokens", 0)
        if inputs is not None and outputs is not None and total not in (None, inputs + outputs):
            report.flag("usage-totals", f"totalTokens to be {inputs + outputs}", str(total))
        elif total is not None and total < (known := inputs or outputs or 0):
            report.flag("usage-totals", f"totalTokens to be at least {known}", str(total))
        if inputs is not None and cached > inputs:
            report.flag("usage-totals", f"cache counts within inputTokens, {inputs}", str(cached))
        if outputs is not None and entry.get("reasoningTokens", 0) > outputs:
            report.flag(
                "usage-totals", f"reasoningTokens within outputTokens, {outputs}", str(entry["reasoningTokens"])
            )


def _check_pending_calls(listed: list[str], thread: ThreadChecker, report: Report) -> None:
    run = thread.run

    def is_carried_over(call_id: str) -> bool:
        """A frontend call that an earlier run made, and that waited for an approval."""
        if call_id in run.unanswered or call_id in run.results or not run.is_resume:
            return False
        return call_id in thread.calls or not thread.knows_history

    if listed and not thread.has_forgotten:
        own = [call_id for call_id in listed if not is_carried_over(call_id)]
        if own != list(run.unanswered):
            report.flag("pending-calls", f"pendingToolCallIds to be {show(list(run.unanswered))}", show(listed))


def _check_interrupts(interrupts: list[wire.Interrupt], run_id: str, thread: ThreadChecker, report: Report) -> None:
    uses = Counter(interrupt["id"] for interrupt in interrupts)
    if repeated := [name for name, count in uses.items() if count > 1]:
        report.flag(
            "interrupt-id-repeated", "an id of its own for each interrupt", f"more than one of {show(repeated)}"
        )
    for subagent, named in thread.run.suspended.items():
        if missing := [name for name in named if name not in uses]:
            report.flag("subagent-suspended", f"the interrupts that {show(subagent)} waits for", f"no {show(missing)}")
    for interrupt in interrupts:
        call_id = interrupt.get("toolCallId")
        call = thread.calls.get(call_id) if call_id is not None else None
        if call_id is not None and call is None:
            _check_unseen_call(call_id, thread, report)
        if call and call.name in thread.frontend_tools:
            report.flag("frontend-tool-interrupt", f"a call to {show(call.name)} to be left pending", "an interrupt")
        if "expiresAt" in interrupt:
            report.flag("interrupt-expiry", "no expiresAt", show(interrupt["expiresAt"]))
    if obstacle := _obstacle_to_built_in_approval(interrupts):
        report.flag("approval-not-built-in", "approvals that assistant-ui can show itself", obstacle)
    check_bindings(interrupts, run_id, thread, report)


def _check_unseen_call(call_id: str, thread: ThreadChecker, report: Report) -> None:
    if thread.knows_history:
        report.flag("interrupt-without-call", "a toolCallId from the stream or from history", show(call_id))
    elif not thread.run.is_resume and not thread.has_forgotten:
        report.flag("interrupt-call-unseen", f"call {show(call_id)} in the stream or a snapshot", "no such call")


def _obstacle_to_built_in_approval(interrupts: list[wire.Interrupt]) -> str | None:
    if all(interrupt["reason"] != "tool_call" for interrupt in interrupts):
        return None
    if any(interrupt["reason"] != "tool_call" for interrupt in interrupts):
        return "a batch that mixes approvals with other interrupts"
    if len({interrupt.get("toolCallId") for interrupt in interrupts} - {None}) < len(interrupts):
        return "an approval without a toolCallId of its own"
    for interrupt in interrupts:
        for keyword, value in interrupt.get("responseSchema", {}).items():
            if not _is_plain_keyword(keyword, value):
                return f"a responseSchema with {show({keyword: value})}"
    return None


def _is_plain_keyword(keyword: str, value: object) -> bool:
    if keyword == "properties" and isinstance(value, dict):
        return _is_bare(value.get("approved", {}), "boolean") and _is_bare(value.get("reason", {}), "string")
    if keyword == "required":
        return value in ([], ["approved"])
    return _is_bare({keyword: value}, "object")


def _is_bare(schema: object, json_type: str) -> bool:
    if not isinstance(schema, dict) or schema.keys() - _ANNOTATIONS - {"type"}:
        return False
    declared = schema.get("type", json_type)
    return json_type in (declared if isinstance(declared, list) else [declared])
