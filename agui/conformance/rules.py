"""Every rule that a stream is checked against. The ids are stable."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

REFERENCE, COPILOTKIT, ASSISTANT_UI, TANSTACK = CLIENTS = ("@ag-ui/client", "CopilotKit", "assistant-ui", "TanStack AI")
STANDARD_CLIENTS = (REFERENCE, COPILOTKIT, ASSISTANT_UI)
"""The reference client, and the two that read streams through it."""


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    group: str
    severity: Severity
    summary: str
    breaks: tuple[str, ...] = ()
    """Clients that fail on such a stream."""
    hurts: tuple[str, ...] = ()
    """Clients that carry on, but show or keep the wrong thing."""


_Entry = tuple[Severity, str, tuple[str, ...], tuple[str, ...]]


def _fatal(summary: str, breaks: tuple[str, ...] = STANDARD_CLIENTS) -> _Entry:
    return "error", summary, breaks, ()


def _forbidden(summary: str, hurts: tuple[str, ...] = ()) -> _Entry:
    return "error", summary, (), hurts


def _warning(summary: str, *, breaks: tuple[str, ...] = (), hurts: tuple[str, ...] = ()) -> _Entry:
    return "warning", summary, breaks, hurts


_GROUPS = {
    "Framing": {
        "empty-stream": _fatal("A stream holds at least one event.", CLIENTS),
        "truncated": _forbidden("The last run ends with RUN_FINISHED or RUN_ERROR.", CLIENTS),
        "line-ending": _fatal("SSE lines end with LF, not CR or CRLF."),
        "invalid-json": _fatal("Each frame is one JSON value in UTF-8: no empty data and no [DONE].", CLIENTS),
        "event-too-large": _fatal("An event has at most 10 Mi characters and a million protocol fields and items."),
        "multiline-data": _warning("An event is on one data line.", breaks=(TANSTACK,)),
    },
    "Fields": {
        "not-an-event": _fatal("An event is an object with a type."),
        "missing-field": _fatal("Required fields are present."),
        "field-type": _fatal("A field has the type and range that the schema gives."),
        "null-field": _fatal("An absent field is left out, never null."),
        "unknown-field": _forbidden("A known object has only the fields of 1.0."),
        "unknown-variant": _forbidden("Roles, parts, outcomes and patch operations are of kinds that 1.0 has."),
        "unknown-event": _forbidden("An event is one of the 31 types of 1.0."),
        "retired-form": _forbidden("The THINKING_* events and binary parts of 0.x are not sent."),
        "newer-material": _warning(
            "A run that declares a later version sends nothing that a 1.0 client drops.", hurts=STANDARD_CLIENTS
        ),
        "undeclared-version": _warning("RUN_STARTED has a protocolVersion; without one it reads as a 0.x producer."),
    },
    "Ordering": {
        "first-event": _fatal("A stream begins with RUN_STARTED or RUN_ERROR."),
        "nested-run": _fatal("A run ends before the next one starts."),
        "after-terminal": _fatal("Only a new run follows a run's end, or RUN_ERROR after RUN_FINISHED."),
        "already-open": _fatal("A message, call, reasoning span or step is not started while it is open."),
        "not-open": _fatal("Content and end events name something that is open."),
        "open-at-finish": _fatal("Everything is closed before RUN_FINISHED."),
        "chunk-start": _fatal("A first chunk has its id, and a tool call's has the tool's name."),
        "chunk-mismatch": _fatal("A later chunk does not change the role, name or parent."),
        "chunk-ambiguous": _fatal("A chunk without an id or an owner has only one item that it can continue."),
    },
    "Subagents": {
        "owner-mismatch": _fatal("An item stays with the agent that opened it, and a call with its message."),
        "subagent-reused": _fatal("A subagentRunId is started once in a run."),
        "subagent-parent": _fatal("A subagent's parent was started in this run."),
        "subagent-late-start": _forbidden("SUBAGENT_STARTED comes before that subagent's events."),
        "subagent-suspended": _forbidden("A suspended subagent's run does not succeed, and raises its interrupts."),
    },
    "History and state": {
        "run-identity": _forbidden("Runs keep the request's thread, each has its own runId, and ends as it started."),
        "message-id-reused": _forbidden(
            "A message id names one message, and a replayed run does not stream it again.", STANDARD_CLIENTS
        ),
        "call-reopened": _forbidden("A call that is started again keeps its tool and its parent message."),
        "call-restreamed": _warning(
            "A call is streamed once: 1.0 appends further arguments, but the client replaces them.", hurts=(REFERENCE,)
        ),
        "result-without-call": _forbidden("A result answers a call made earlier, in the stream or in history."),
        "result-repeated": _warning("A call gets one result; a second one stays in history too.", hurts=(REFERENCE,)),
        "snapshot-drops-messages": _warning(
            "A messages snapshot holds the whole conversation; what it leaves out is deleted.", hurts=CLIENTS
        ),
        "patch-failed": _forbidden("A patch applies to the state or activity that the client holds.", STANDARD_CLIENTS),
        "activity-baseline": _forbidden("An activity gets a snapshot before any delta.", STANDARD_CLIENTS),
    },
    "Outcomes and interrupts": {
        "pending-calls": _forbidden("pendingToolCallIds lists exactly the unanswered calls, in order."),
        "usage-totals": _forbidden("totalTokens is input plus output, and no part exceeds its total."),
        "interrupt-id-repeated": _forbidden("Interrupt ids are unique in a run.", CLIENTS),
        "interrupt-without-call": _forbidden("An interrupt's toolCallId names a call.", (ASSISTANT_UI,)),
        "interrupt-call-unseen": _warning(
            "An interrupt's call is in the stream, when there is no history to look in.", hurts=(ASSISTANT_UI,)
        ),
        "legacy-interrupt": _warning(
            "A pause is an interrupt outcome, not only a CUSTOM on_interrupt event.",
            breaks=(REFERENCE, ASSISTANT_UI, TANSTACK),
        ),
        "frontend-tool-interrupt": _warning(
            "A frontend tool is left pending, not raised as an interrupt.", hurts=(COPILOTKIT, ASSISTANT_UI)
        ),
        "frontend-tool-answered": _warning(
            "A call to a tool in the request gets no result, unless the server has its own tool of that name.",
            hurts=(COPILOTKIT,),
        ),
        "interrupt-expiry": _warning(
            "An interrupt has no expiresAt: once it passes, CopilotKit 1.83 cannot even cancel.", hurts=(COPILOTKIT,)
        ),
        "approval-not-built-in": _warning(
            "Approvals have a call each and a plain responseSchema, or the built-in approval is not shown.",
            hurts=(ASSISTANT_UI,),
        ),
        "resume-jams": _warning(
            "A resumed run that fails sends RUN_FINISHED first; a bare RUN_ERROR blocks every later message.",
            hurts=STANDARD_CLIENTS,
        ),
    },
    "Bindings": {
        "binding-invalid": _forbidden("An agui:binding fits its schema, its interrupt, its run and its call."),
        "binding-version": _warning("An agui:binding has a known version; agui.client treats others as unbound."),
        "tanstack-unbound": _warning("An interrupt has a tanstack:interruptBinding.", breaks=(TANSTACK,)),
        "tanstack-binding": _warning("A TanStack binding fits its interrupt, run and schema.", breaks=(TANSTACK,)),
    },
}

RULES = {name: Rule(name, group, *entry) for group, entries in _GROUPS.items() for name, entry in entries.items()}
