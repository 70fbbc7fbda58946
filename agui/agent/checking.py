"""Checking answers against the tools' own types and today's hooks, before anything is claimed."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from agui.agent.errors import ToolError
from agui.agent.frame import Frame
from agui.agent.history import model_history
from agui.agent.hooks import ModelCall, ModelReply, judge_call, judge_reply
from agui.agent.loop import propose
from agui.agent.signature import SchemaFault
from agui.agent.tools import Tool
from agui.agent.tree import Tree
from agui.agent.values import Shape, first_fault
from agui.interrupts.payloads import fault
from agui.interrupts.resume import Answer
from agui.ledger.outcomes import STATUS_KEY, STILL_WAITING
from agui.protocol.codes import RefusalCode
from agui.protocol.wire import Message


async def check(frame: Frame, answer: Answer) -> None:
    """Raises `Refusal`."""
    pause = answer.pause
    tool = frame.tool(pause.call) if pause.call else None
    if tool is None or pause.call is None:
        return
    if pause.kind == "client-tool":
        _read(tool.output, answer.payload, "invalid-tool-output")
    elif pause.kind == "question" and pause.prompt.contract:
        _read(frame.agent.questions[pause.prompt.contract["name"]]._answer, answer.payload, "invalid-payload")
    elif pause.kind == "approval":
        if "payload" in answer.payload:
            _read(
                tool.payloads.get(answer.payload["approved"]), answer.payload["payload"], "invalid-payload", "payload"
            )
        if answer.edit is not None:
            _check_edit(tool, answer.edit)


def _check_edit(tool: Tool, edit: str) -> None:
    try:
        tool.read_arguments(edit)
    except ToolError as error:
        cause = error.__cause__
        path, problem = first_fault(cause) if isinstance(cause, ValidationError) else ([], "is not valid")
        if isinstance(error, SchemaFault):
            path, problem = list(error.path), error.problem
        raise fault("invalid-edited-args", path, problem) from error


async def recheck(root: Frame) -> None:
    """Ask the hooks along every path that is about to go on, each with its own agent's history.

    What they write to the state is thrown away. Raises `RunFailure` if one fails.
    """
    scratch = None
    for frame in root.walk():
        agent = frame.agent
        if (agent.before or agent.after) and frame.halted is None and _goes_on(frame):
            scratch = scratch or Tree(root.tree.run, root.agent.state, root.tree.deps)
            await _ask_hooks(frame, replace(frame, tree=scratch))
        for child in frame.paused:
            if isinstance(child, Frame):
                child.halted = child.halted or frame.objection(child.path[-1])


def _goes_on(frame: Frame) -> bool:
    def runs(answer: Answer) -> bool:
        if answer.pause.kind == "approval":
            return not answer.cancelled and answer.payload["approved"]
        return answer.pause.kind == "question" and not answer.void

    holds = frame.held and not all(answer.cancelled for answer in frame.tree.run.answers)
    return bool(holds) or any(isinstance(item, Frame) or runs(item) for item in frame.paused)


async def _ask_hooks(frame: Frame, scratch: Frame) -> None:
    agent, ctx = frame.agent, scratch.context()
    if agent.before:
        calls = [*frame.held, *(item.path[-1] if isinstance(item, Frame) else item.pause.call for item in frame.paused)]
        own = {STATUS_KEY: STILL_WAITING.status}
        waiting: list[Message] = [
            {"id": call.id, "role": "tool", "toolCallId": call.id, "content": STILL_WAITING.content, "metadata": own}
            for call in calls
            if call
        ]
        history = model_history([*frame.messages, *waiting], agent.system_messages, frame.tools)
        call = ModelCall(step=0, messages=history, tools=list(frame.tools), recheck=True)
        frame.before = await judge_call(agent.before, ctx, call)
    for answer in frame.answers:
        if answer.pause.call and answer.edit is not None and frame.objection(answer.pause.call) is None:
            edited = propose(frame, answer.pause.call._replace(arguments=answer.edit))
            reply = ModelReply(step=0, attempt=0, text="", calls=[edited], recheck=True)
            after = await judge_reply(agent.after, ctx, reply, buffered=True)
            for why in (after.deny.get(edited.id), after.retry, after.block):
                if why is not None:
                    frame.denials[edited.id] = why


def _read(shape: Shape | None, value: Any, code: RefusalCode, *under: str) -> None:
    try:
        if shape is not None:
            shape.read(value)
    except ValidationError as error:
        path, problem = first_fault(error)
        raise fault(code, [*under, *path], problem) from error
