"""Cases that pause the agent and never approve."""

from typing import Literal

from agui.conformance.live.case import Case, Failed, Skipped, require_accepted
from agui.conformance.live.probe import (
    Dialect,
    Exchange,
    Probe,
    first_request,
    new_id,
    next_request,
    user_message,
)
from agui.conformance.rules import ASSISTANT_UI, COPILOTKIT, STANDARD_CLIENTS, TANSTACK
from agui.protocol import codec, wire

Decision = Literal["approve", "deny"]


async def _ask_for_pause(probe: Probe, dialect: Dialect, prompt: str | None = None) -> Exchange:
    if probe.options.pause_prompt is None:
        raise Skipped("needs --pause-prompt")
    return await probe.send(first_request(prompt or probe.options.pause_prompt, dialect), dialect)


async def paused(probe: Probe, dialect: Dialect = "standard", prompt: str | None = None) -> Exchange:
    """A new thread that waits at an interrupt."""
    exchange = await _ask_for_pause(probe, dialect, prompt)
    if not exchange.interrupts:
        raise Skipped("the prompt did not lead to an interrupt")
    return exchange


async def paused_batch(probe: Probe, dialect: Dialect) -> Exchange:
    pause = await paused(probe, dialect, probe.options.batch_prompt)
    if len(pause.interrupts) < 2:
        raise Skipped("needs two interrupts at once; give a --batch-prompt that raises them")
    return pause


def entries(probe: Probe, pause: Exchange, decision: Decision) -> list[wire.ResumeEntry]:
    given = probe.options.approve_payload if decision == "approve" else probe.options.deny_payload
    payload = {"approved": decision == "approve"} if given is None else given
    if given is None and not all(_takes(interrupt, payload) for interrupt in pause.interrupts):
        raise Skipped(
            f"the interrupt does not say that it takes {codec.dumps_text(payload)}; give --{decision}-payload"
        )
    return [
        {"interruptId": interrupt["id"], "status": "resolved", "payload": payload} for interrupt in pause.interrupts
    ]


def _takes(interrupt: wire.Interrupt, payload: object) -> bool:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    schema = interrupt.get("responseSchema")
    if schema is None:
        return interrupt["reason"] == "tool_call"
    try:  # With an empty registry, a $ref in the server's schema is never fetched.
        return Draft202012Validator(schema, registry=Registry()).is_valid(payload)
    except Exception:  # A broken schema fails in many ways.
        return False


def _cancellations(pause: Exchange) -> list[wire.ResumeEntry]:
    return [{"interruptId": interrupt["id"], "status": "cancelled"} for interrupt in pause.interrupts]


def _stand_ins(pause: Exchange, payload: object) -> list[wire.Message]:
    """The tool messages that CopilotKit and TanStack make up from an answer."""
    content = codec.dumps_text(payload)
    return [
        {"id": new_id("stand-in"), "role": "tool", "toolCallId": interrupt["toolCallId"], "content": content}
        for interrupt in pause.interrupts
        if interrupt["reason"] == "tool_call" and "toolCallId" in interrupt
    ]


async def resume(probe: Probe, pause: Exchange, answers: list[wire.ResumeEntry], *messages: wire.Message) -> Exchange:
    return await probe.send(next_request(pause, resume=answers, messages=messages), pause.dialect)


def require_settled(pause: Exchange, resumed: Exchange) -> None:
    require_accepted(resumed)
    if {interrupt["id"] for interrupt in pause.interrupts} & {interrupt["id"] for interrupt in resumed.interrupts}:
        raise Failed("the same interrupt again")


def _require_declined(pause: Exchange, resumed: Exchange) -> None:
    if not resumed.stopped:
        require_settled(pause, resumed)


def calls_in(messages: list[wire.Message]) -> list[wire.ToolCall]:
    return [call for message in messages for call in message.get("toolCalls", ())]


def results_of(pause: Exchange, resumed: Exchange) -> dict[str, wire.Content]:
    """The results that a run gave to the calls that waited at the pause, as events or in a snapshot."""

    def answered(exchange: Exchange) -> dict[str, wire.Content]:
        return {row["toolCallId"]: row["content"] for row in exchange.history() if row["role"] == "tool"}

    waiting = {call["id"] for call in calls_in(pause.history())} - answered(pause).keys()
    return {call_id: result for call_id, result in (answered(resumed) | resumed.results).items() if call_id in waiting}


async def working_dialect(probe: Probe, decision: Decision) -> Dialect:
    """A form of request in which a good answer is taken. Without one, the refusal of a bad answer proves nothing."""
    if decision not in probe.working_dialects:
        found: Dialect | None = None
        for dialect in ("standard", "tanstack"):
            pause = await paused(probe, dialect)
            resumed = await resume(probe, pause, entries(probe, pause, decision))
            if resumed.accepted or (resumed.stopped and decision == "deny"):
                found = dialect
                break
        probe.working_dialects[decision] = found
    if (working := probe.working_dialects[decision]) is None:
        raise Skipped(f"the server also refuses a plain {decision}, so a refusal would prove nothing")
    return working


def _require_no_success(exchange: Exchange, uncovered: list[wire.Interrupt]) -> str:
    if exchange.broken:
        raise Failed(exchange.broken)
    if not exchange.succeeded:
        return exchange.ending
    if any(interrupt["reason"] == "tool_call" and "toolCallId" in interrupt for interrupt in uncovered):
        raise Failed("a successful run, though an approval was never answered")
    raise Skipped("the run succeeded, but only an unanswered approval is sure to be noticeable from history")


async def pause(probe: Probe) -> None:
    exchange = await _ask_for_pause(probe, "standard")
    if not exchange.interrupts:
        # CopilotKit has its own support for the CUSTOM event of older LangGraph servers.
        raise Failed(exchange.ending, spares=(COPILOTKIT,) if exchange.report.counts["legacy-interrupt"] else ())


async def deny(probe: Probe) -> None:
    pause = await paused(probe)
    _require_declined(pause, await resume(probe, pause, entries(probe, pause, "deny")))


async def cancel(probe: Probe) -> None:
    pause = await paused(probe)
    _require_declined(pause, await resume(probe, pause, _cancellations(pause)))


async def partial_batch(probe: Probe) -> str:
    pause = await paused_batch(probe, await working_dialect(probe, "deny"))
    return _require_no_success(await resume(probe, pause, entries(probe, pause, "deny")[:1]), pause.interrupts[1:])


async def unknown_id(probe: Probe) -> str:
    pause = await paused(probe, await working_dialect(probe, "deny"))
    answers = [entry | {"interruptId": new_id("interrupt")} for entry in entries(probe, pause, "deny")]
    resumed = await resume(probe, pause, answers)
    if resumed.succeeded and results_of(pause, resumed):
        raise Failed("a successful run that settled the waiting call, though no entry named its interrupt")
    return _require_no_success(resumed, pause.interrupts)


async def message_while_pending(probe: Probe) -> str:
    pause = await paused(probe)
    return _require_no_success(await resume(probe, pause, [], user_message(probe.options.prompt)), pause.interrupts)


async def next_message(probe: Probe) -> None:
    pause = await paused(probe)
    denied = await resume(probe, pause, entries(probe, pause, "deny"))
    if not (denied.succeeded or denied.stopped):
        raise Skipped("the denial did not end the pause")
    require_accepted(await resume(probe, denied, [], user_message(probe.options.prompt)))


async def cancel_and_message(probe: Probe) -> None:
    pause = await paused(probe)
    require_settled(pause, await resume(probe, pause, _cancellations(pause), user_message(probe.options.prompt)))


async def bad_answer(probe: Probe) -> str:
    pause = await paused(probe)
    # Null, because a careless server would take a string or an object for a yes.
    answers = [entry | {"payload": {"approved": None}} for entry in entries(probe, pause, "deny")]
    resumed = await resume(probe, pause, answers)
    if resumed.outcome is None:
        raise Failed(f"{resumed.ending}, which leaves the client's interrupts open with no prompt")
    return resumed.ending


async def _deny_with_stand_ins(probe: Probe, dialect: Dialect) -> tuple[Exchange, list[wire.Message], Exchange]:
    pause = await paused(probe, dialect)
    answers = entries(probe, pause, "deny")
    made_up = _stand_ins(pause, answers[0]["payload"])
    return pause, made_up, await resume(probe, pause, answers, *made_up)


async def copilotkit_resume(probe: Probe) -> None:
    pause, _, resumed = await _deny_with_stand_ins(probe, "standard")
    _require_declined(pause, resumed)


async def stand_in_result(probe: Probe) -> None:
    _, made_up, resumed = await _deny_with_stand_ins(probe, "standard")
    if not made_up:
        raise Skipped("CopilotKit adds a result only for an interrupt whose reason is tool_call")
    if not (resumed.accepted or resumed.stopped):
        raise Skipped("the resume was refused")
    held = {message["id"]: message.get("content") for message in resumed.history()}
    if any(held.get(message["id"]) == message["content"] for message in made_up):
        raise Failed("no snapshot that removes the stand-in, so CopilotKit keeps it instead of the real result")


async def tanstack_resume(probe: Probe) -> None:
    pause, _, resumed = await _deny_with_stand_ins(probe, "tanstack")
    _require_declined(pause, resumed)


CASES = [
    Case("pause", "spec", "The pause prompt ends in an interrupt outcome.", pause, breaks=STANDARD_CLIENTS),
    Case("deny", "spec", "A denial is accepted, with no parentRunId.", deny, breaks=STANDARD_CLIENTS),
    Case("cancel", "spec", "Cancelling every interrupt is accepted.", cancel, hurts=STANDARD_CLIENTS),
    Case("partial-batch", "spec", "A resume that leaves an interrupt out does not succeed.", partial_batch),
    Case("unknown-id", "spec", "A resume with unknown ids in place of the real ones does not succeed.", unknown_id),
    Case("message-while-pending", "spec", "A message with no resume does not skip an approval.", message_while_pending),
    Case("next-message", "client", "The thread goes on after a denial.", next_message, breaks=STANDARD_CLIENTS),
    Case(
        "cancel-and-message",
        "client",
        "Cancellations and a new message in one request are accepted.",
        cancel_and_message,
        hurts=(ASSISTANT_UI,),
    ),
    Case("bad-answer", "client", "A malformed answer leaves the thread usable.", bad_answer, hurts=STANDARD_CLIENTS),
    Case(
        "copilotkit-resume",
        "client",
        "A denial is accepted beside a tool message that the client made up from it.",
        copilotkit_resume,
        breaks=(COPILOTKIT,),
    ),
    Case(
        "stand-in-result",
        "client",
        "A snapshot removes the tool message that the client made up.",
        stand_in_result,
        hurts=(COPILOTKIT,),
    ),
    Case("tanstack-resume", "client", "A denial in TanStack's form is accepted.", tanstack_resume, breaks=(TANSTACK,)),
]
