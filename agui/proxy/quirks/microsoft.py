"""Microsoft Agent Framework: its agents' approvals, and its workflows' questions."""

from collections.abc import Sequence

from agui.interrupts.resume import Answer
from agui.protocol.wire import Interrupt
from agui.proxy.asks import Ask

ANSWER_PROPS = frozenset({"command", "resume"})
JUMP_PROPS = frozenset({"checkpointid"})
COMMAND_KEY = "accepted"
"""It takes a result with this key for an approval."""
APPROVAL_EVENT = "function_approval_request"
CONFIRMATION_TOOL = "confirm_changes"
"""It adds a call to this after each `APPROVAL_EVENT`, for front ends that cannot show an interrupt."""
IS_WAITING = ("APPROVAL_RESUME_REQUIRED", "WORKFLOW_RESUME_REQUIRED")
"""The codes with which it refuses a message while a pause is open."""


def refine(ask: Ask, interrupt: Interrupt) -> None:
    metadata = interrupt.get("metadata", {})
    if "agent_framework" not in metadata or "agui:binding" in metadata:
        return
    ask.private["microsoft"] = True
    match metadata:
        case {"agent_framework": {"type": "workflow_request_info"}}:
            # A workflow streams its question as a call, under the interrupt's id.
            ask.call_id, ask.private["workflow"] = ask.call_id or interrupt["id"], True


def answer_is_result(answer: Answer) -> bool:
    """A workflow gives no result for the call that stood for its question."""
    return "workflow" in answer.pause.private


def would_start_again(answers: Sequence[Answer]) -> bool:
    """A workflow that is left with no answer starts again on any messages that come with the cancel."""
    return all(answer.cancelled and "workflow" in answer.pause.private for answer in answers)


def misplaces_results(answers: Sequence[Answer]) -> bool:
    """It would put the results after a new message, which providers refuse."""
    return "microsoft" in answers[0].pause.private and not all(answer.cancelled for answer in answers)
