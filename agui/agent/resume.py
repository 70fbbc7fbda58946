"""Settling claimed answers, in the agent and in the subagents that they belong to."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from agui.agent.calls import Calls, read_arguments, ready
from agui.agent.checking import Approved
from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Stop
from agui.agent.history import APPROVE_PREFIX
from agui.agent.invoke import failure, result_of
from agui.agent.loop import Loop
from agui.agent.pauses import private_of
from agui.agent.subagents import run_subagent, start_subagent, thaw
from agui.agent.tools import Tool
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call
from agui.protocol import codec
from agui.runtime import outcomes
from agui.runtime.run import with_arguments
from agui.runtime.source import Answer, Settled

_DECLINED = "the user chose not to go on past a limit"


async def resume_frame(frame: Frame, answers: Sequence[Answer], held: Sequence[Call]) -> Stop:
    """Settle the frame's answers and held calls, all at once."""
    calls = Calls(frame, start_subagent)
    inside: dict[str, list[Answer]] = {}
    for answer in answers:
        via = private_of(answer.pause).get("via", ())
        if len(via) > frame.depth:
            call_id, name = via[frame.depth]
            if call_id not in inside:
                call = _find_call(frame, call_id, name, answer)
                calls.add(call, partial(_resume_subagent, frame, call, inside.setdefault(call_id, [])))
            inside[call_id].append(answer)
        elif answer.pause.call:
            await _amend_call(frame, answer, answer.pause.call)
            calls.add(answer.pause.call, partial(_settle, frame, calls, answer, answer.pause.call))
    for call in held:
        if frame.tree.declined:
            calls.add(call, partial(frame.tree.run.settle, call.id, partial(ready, outcomes.stopped(None, _DECLINED))))
        else:
            calls.admit(call, claimed=True)
    return await calls.finish()


def _find_call(frame: Frame, call_id: str, name: str, answer: Answer) -> Call:
    """The call that started a subagent. Only the root's arguments matter, since its call is sealed again."""
    return answer.pause.root if answer.pause.root and not frame.depth else Call(call_id, name, "")


async def _amend_call(frame: Frame, answer: Answer, call: Call) -> None:
    """Show the model the call as it runs: with its edit, and with a signature that the client lost."""
    private = private_of(answer.pause)
    checked: Approved | None = answer.checked
    arguments = checked.call.arguments if checked else private.get("memory", {}).get("arguments", call.arguments)
    if arguments != call.arguments or "signature" in private:
        frame.messages = with_arguments(frame.messages, call.id, arguments)
    if "signature" in private:
        for message in frame.messages:
            for item in message.get("toolCalls", ()):
                if item["id"] == call.id:
                    item["encryptedValue"] = private["signature"]
    if checked and arguments != call.arguments:
        await frame.tree.run.edit_call(call.id, arguments)


async def _settle(frame: Frame, calls: Calls, answer: Answer, call: Call) -> Settled:
    tree, tool = frame.tree, frame.tools.get(call.name.removeprefix(APPROVE_PREFIX))
    worked_here = False

    async def work() -> Settled:
        nonlocal worked_here
        worked_here = True
        before = None
        with suppress(ValueError):  # Bad state fails the run once the result is safe.
            before = tree.state.as_json()
        settled = await _carry_out(frame, calls, tool, answer, call)
        with suppress(ValueError):
            if changes := tree.state.changes_since(before):
                return replace(settled, data={**(settled.data or {}), "state": changes})
        return settled

    settled = await tree.run.settle(
        answer.key, work, idempotent=bool(tool and tool.idempotent), timeout=tool.timeout if tool else None
    )
    if not worked_here and (changes := (settled.data or {}).get("state")):
        tree.state.apply(changes)
    return settled


async def _carry_out(frame: Frame, calls: Calls, tool: Tool | None, answer: Answer, call: Call) -> Settled:
    kind = answer.pause.kind
    if answer.cancelled and (answer.void or kind != "question"):
        return outcomes.stopped(answer.pause, outcomes.CANCELLED, "cancelled")
    if kind == "client-tool":
        problem = answer.payload.get("error") if isinstance(answer.payload, dict) else None
        return failure(problem or "the tool failed.") if answer.failed else result_of(call.name, answer.payload)
    assert tool is not None  # Otherwise the pause would be stale.
    if kind == "question":
        return await _go_on_after_question(calls, tool, answer, call)
    if not answer.payload["approved"]:
        return _denied(tool, answer.payload)
    checked: Approved = answer.checked
    if checked.denial is not None:
        return Settled(f"Not run: {checked.denial}", "denied")
    edited = "editedArgs" in answer.payload
    memory: dict[str, Any] = {
        "key": digest("idempotency", answer.batch, call.id),
        "approval": {"by": frame.tree.run.answerer.id, "payload": answer.payload.get("payload"), "edited": edited},
    }
    if edited:
        memory["arguments"] = checked.call.arguments
    return await calls.perform(tool, checked.call, checked.values, memory)


async def _go_on_after_question(calls: Calls, tool: Tool, answer: Answer, call: Call) -> Settled:
    private = private_of(answer.pause)
    memory, (key, question) = copy.deepcopy(private["memory"]), private["ask"]
    memory.setdefault("answers", {})[key] = {"digest": question, "cancelled": answer.cancelled, "value": answer.payload}
    memory.setdefault("key", digest("idempotency", answer.batch, call.id))
    call = call._replace(arguments=memory.get("arguments", call.arguments))
    try:
        return await calls.perform(tool, call, read_arguments(tool, call.arguments), memory)
    except ToolError as error:
        return failure(error)


def _denied(tool: Tool, payload: dict[str, Any]) -> Settled:
    text = "Not run: the user denied this call."
    if payload.get("reason"):
        text += f" Their reason: {payload['reason']}"
    if "payload" in payload and False in tool.payloads:
        text += f" Details: {codec.dumps_text(payload['payload'])}"
    return Settled(text, "denied")


async def _resume_subagent(parent: Frame, call: Call, answers: list[Answer]) -> Settled:
    run, tool = parent.tree.run, parent.tools.get(call.name)
    worked_here = False

    async def go_on(child: Frame, held: list[Call]) -> Stop:
        stop = await resume_frame(child, answers, held)
        if stop.pauses:
            return stop
        return Stop(text=f"Stopped: {_DECLINED}.") if parent.tree.declined else await Loop(child, start_subagent).run()

    async def work() -> Settled:
        nonlocal worked_here
        if tool is None or tool.subagent is None:
            return outcomes.stopped(None, outcomes.CANCELLED, "cancelled")  # Only cancels get past a stale pause.
        worked_here = True
        child, held = thaw(parent, tool, private_of(answers[0].pause)["frames"][call.id])
        return await run_subagent(parent, child, tool, call, partial(go_on, child, held))

    # It may be tried again, since everything in it that was claimed has a record of its own.
    settled = await run.settle(call.id, work, idempotent=True, nested=[answer.key for answer in answers])
    if worked_here:
        return settled
    for answer in answers:
        if answer.pause.call and not (inner := await run.settle(answer.key, outcomes.never_started)).pauses:
            await run.emit_result(answer.key, inner)
    return settled
