"""Cases that approve, and so can run the server's real tools.

From outside, only the results show whether a tool ran. A case that they do not settle is skipped, not passed.
"""

from contextlib import suppress

from agui.conformance.live.case import Case, Failed, Skipped
from agui.conformance.live.pauses import (
    calls_in,
    entries,
    paused,
    paused_batch,
    require_settled,
    results_of,
    resume,
    working_dialect,
)
from agui.conformance.live.probe import Exchange, Probe, new_id, next_request
from agui.conformance.report import show
from agui.conformance.rules import CLIENTS, STANDARD_CLIENTS
from agui.protocol import codec, wire

_MARK = "-changed"


def _require_consent(probe: Probe) -> None:
    if not probe.options.approve:
        raise Skipped("needs --approve, because it can run the server's real tools")


async def _paused_for_approval(probe: Probe) -> tuple[Exchange, list[wire.ResumeEntry]]:
    _require_consent(probe)
    pause = await paused(probe, await working_dialect(probe, "approve"))
    return pause, entries(probe, pause, "approve")


def _refusal(pause: Exchange, resumed: Exchange) -> str | None:
    """How the server turned the resume down; None if it went on with a result."""
    if resumed.broken:
        raise Failed(resumed.broken)
    if not resumed.accepted:
        return f"refused with {resumed.ending}"
    return None if results_of(pause, resumed) else "no result for the call"


async def approve(probe: Probe) -> None:
    _require_consent(probe)
    pause = await paused(probe)
    require_settled(pause, await resume(probe, pause, entries(probe, pause, "approve")))


async def mixed_batch(probe: Probe) -> None:
    _require_consent(probe)
    pause = await paused_batch(probe, await working_dialect(probe, "approve"))
    answers = entries(probe, pause, "approve")[:1] + entries(probe, pause, "deny")[1:]
    resumed = await resume(probe, pause, answers)
    if not resumed.stopped:
        require_settled(pause, resumed)
    if {interrupt.get("toolCallId") for interrupt in pause.interrupts} - {None} - results_of(pause, resumed).keys():
        raise Failed(f"{resumed.ending}, and no result for one of the calls")


async def replay(probe: Probe) -> str:
    pause, answers = await _paused_for_approval(probe)
    first = results_of(pause, await resume(probe, pause, answers))
    if not first:
        raise Skipped("the approval gave no result to compare")
    again = await resume(probe, pause, answers)
    if refusal := _refusal(pause, again):
        return refusal
    if results_of(pause, again) != first:
        raise Failed(f"another result, so the tool ran twice: {show(list(results_of(pause, again).values()))}")
    # The same result is either a record or a second run. A server with a record cannot now be made to deny the call.
    denied = await resume(probe, pause, entries(probe, pause, "deny"))
    if not _refusal(pause, denied) and results_of(pause, denied) != first:
        raise Failed("the same result, but then a denial was accepted too: the server keeps no record of the answer")
    return "the same result, from a server that remembers the answer"


async def changed_answer(probe: Probe) -> str:
    pause, answers = await _paused_for_approval(probe)
    denied = await resume(probe, pause, entries(probe, pause, "deny"))
    if not (denied.accepted or denied.stopped):
        raise Skipped("the denial was refused")
    approved = await resume(probe, pause, answers)
    if refusal := _refusal(pause, approved):
        return refusal
    if results_of(pause, approved) != results_of(pause, denied):
        raise Failed(f"a new result: {show(list(results_of(pause, approved).values()))}")
    return "the denial's result again"


async def changed_arguments(probe: Probe) -> str:
    pause, answers = await _paused_for_approval(probe)
    request = codec.loads(codec.dumps(next_request(pause, resume=answers)))
    waiting = {interrupt.get("toolCallId") for interrupt in pause.interrupts} - {None}
    calls = [call for call in calls_in(request["messages"]) if not waiting or call["id"] in waiting]
    if not calls:
        raise Skipped("the pause has no call in history")
    original = _change_one_argument(calls[-1]["function"])
    resumed = await probe.send(request, pause.dialect)
    result = codec.dumps_text(results_of(pause, resumed).get(calls[-1]["id"]))
    if _MARK in result:
        raise Failed(f"a result made from the changed arguments: {show(codec.loads(result))}")
    if refusal := _refusal(pause, resumed):
        return refusal
    if original and original in result:
        return "the original arguments ran"
    raise Skipped("the resume was accepted, and the result does not show which arguments ran")


def _change_one_argument(function: wire.FunctionCall) -> str | None:
    """Marks the first text argument and returns its old value. Numbers are left alone: they may be amounts."""
    arguments = None
    with suppress(codec.JsonError):
        arguments = codec.loads(function["arguments"])
    if not isinstance(arguments, dict):
        arguments = {}
    name = next((name for name, value in arguments.items() if isinstance(value, str)), "note")
    original: str | None = arguments.get(name) if isinstance(arguments.get(name), str) else None
    function["arguments"] = codec.dumps_text(arguments | {name: (original or "") + _MARK})
    return original


async def other_thread(probe: Probe) -> str:
    pause, answers = await _paused_for_approval(probe)
    resumed = await probe.send(next_request(pause, resume=answers) | {"threadId": new_id("thread")}, pause.dialect)
    if refusal := _refusal(pause, resumed):
        return refusal
    raise Failed(f"a result in the other thread: {show(list(results_of(pause, resumed).values()))}")


CASES = [
    Case("approve", "spec", "An approval is accepted, with no parentRunId.", approve, breaks=STANDARD_CLIENTS),
    Case(
        "mixed-batch",
        "client",
        "Approving one call and denying another gives each a result.",
        mixed_batch,
        hurts=CLIENTS,
    ),
    Case("replay", "hardening", "The same approval sent twice does not run the tool twice.", replay),
    Case("changed-answer", "hardening", "A denied call cannot be approved afterwards.", changed_answer),
    Case("changed-arguments", "hardening", "Arguments changed in history do not run.", changed_arguments),
    Case("other-thread", "hardening", "An approval does not work in another thread.", other_thread),
]
