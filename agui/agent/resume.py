"""Settling claimed answers, in the agent and in the subagents that they belong to."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from agui.agent.calls import Calls, read_arguments, ready
from agui.agent.checking import Approved, recheck
from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Stop, Tree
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
from agui.runtime.run import with_calls_changed
from agui.runtime.source import Answer, Settled
from agui.runtime.step import Work

_DECLINED = "the user chose not to go on past a limit"


async def resume_frame(frame: Frame, answers: Sequence[Answer], held: Sequence[Call]) -> Stop:
    """Settle the frame's answers and held calls, all at once."""
    calls = Calls(frame, start_subagent)
    own: list[tuple[Answer, Call]] = []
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
            own.append((answer, answer.pause.call))
            calls.add(answer.pause.call, partial(_settle, frame, calls, answer, answer.pause.call))
    await _amend_calls(frame, own)
    withdrawn = all(answer.cancelled for answer in answers)
    for call in held:
        if (why := f"{outcomes.CANCELLED}." if withdrawn else await _why_not(frame, call)) is None:
            calls.admit(call, claimed=True)
        else:
            calls.add(
                call, partial(frame.tree.run.settle, call.id, partial(ready, Settled(f"Not run: {why}", "not-run")))
            )
    return await calls.finish()


async def _why_not(frame: Frame, held: Call) -> str | None:
    tree = frame.tree
    if tree.declined or not frame.agent._before:
        return f"{_DECLINED}." if tree.declined else None
    now = await recheck(tree.root, frame.agent, tree.run, frame.subagent_run_id, frame.messages)
    return now.objection(held.name)


def _find_call(frame: Frame, call_id: str, name: str, answer: Answer) -> Call:
    """The call that started a subagent. Only the root's arguments matter, since its call is sealed again."""
    return answer.pause.root if answer.pause.root and not frame.depth else Call(call_id, name, "")


async def _amend_calls(frame: Frame, answered: Sequence[tuple[Answer, Call]]) -> None:
    """Show the model each call as it runs: with its edit, and with a signature that the client lost."""
    changes, edits = {}, {}
    for answer, call in answered:
        private, checked = private_of(answer.pause), answer.checked
        arguments = checked.call.arguments if checked else private.get("memory", {}).get("arguments", call.arguments)
        signed = {"signature": private["signature"]} if "signature" in private else {}
        if signed or arguments != call.arguments:
            changes[call.id] = {"arguments": arguments, **signed}
        if checked and arguments != call.arguments:
            edits[call.id] = arguments
    if changes:
        frame.messages = with_calls_changed(frame.messages, changes)
    await frame.tree.run.edit_calls(edits)


async def _settle(frame: Frame, calls: Calls, answer: Answer, call: Call) -> Settled:
    tool = frame.tools.get(call.name.removeprefix(APPROVE_PREFIX))
    # A second try that would not run must not turn "outcome unknown" into "not run".
    would_run = not answer.void and not (answer.checked and answer.checked.denial is not None)
    work = partial(_carry_out, frame, calls, tool, answer, call)
    idempotent, timeout = (tool.idempotent and would_run, tool.timeout) if tool else (False, None)
    return await _settle_with_state(frame.tree, answer.key, work, idempotent=idempotent, timeout=timeout)


async def _settle_with_state(tree: Tree, key: str, work: Work, **options: Any) -> Settled:
    """Record the work's changes to the state with its result, and repeat them on a replay."""
    worked_here = False

    async def watched() -> Settled:
        nonlocal worked_here
        worked_here, before = True, None
        with suppress(ValueError):  # Bad state fails the run once the result is safe.
            before = tree.state.as_json()
        settled = await work()
        with suppress(ValueError):
            if changes := tree.state.changes_since(before):
                return replace(settled, data={**(settled.data or {}), "state": changes})
        return settled

    settled = await tree.run.settle(key, watched, **options)
    if not worked_here:
        repeat_changes(tree, settled)
    return settled


def repeat_changes(tree: Tree, settled: Settled) -> None:
    if changes := (settled.data or {}).get("state"):
        tree.state.apply(changes)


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
        "approval": {"by": answer.by, "payload": answer.payload.get("payload"), "edited": edited},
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
            return outcomes.subagent_stopped(outcomes.CANCELLED)  # Only cancels get past a stale pause.
        worked_here = True
        child, held = thaw(parent, tool, private_of(answers[0].pause)["frames"][call.id])
        return await run_subagent(parent, child, tool, call, partial(go_on, child, held))

    # It may be tried again, since everything in it that was claimed has a record of its own.
    nested = [answer.key for answer in answers]
    settled = await _settle_with_state(parent.tree, call.id, work, idempotent=tool is not None, nested=nested)
    if worked_here:
        return settled
    for answer in answers:
        if answer.pause.call and not (inner := await run.recall(answer.key)).pauses:
            await run.emit_result(answer.key, inner)
    return settled
