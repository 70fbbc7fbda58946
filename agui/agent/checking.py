"""Checking an answer against the tool's own types and today's hooks, before anything is claimed."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from agui.agent.calls import is_approver, read_arguments
from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Message, Tree
from agui.agent.history import APPROVE_PREFIX, model_history, without_subagents
from agui.agent.hooks import Before, ModelCall, ModelReply, judge_call, judge_reply
from agui.agent.loop import propose
from agui.agent.pauses import locate, private_of
from agui.agent.state import read_state
from agui.agent.tools import Tool, parse_arguments
from agui.agent.values import Shape, first_fault
from agui.interrupts.answers import fault
from agui.interrupts.pause import Call, Pause
from agui.interrupts.refusal import Refusal
from agui.protocol import codec
from agui.runtime.run import Run
from agui.runtime.source import Answer, Caller, RunFailure

if TYPE_CHECKING:
    from agui.agent.agent import Agent

_STATE_FITS = "state fits"


@dataclass(slots=True)
class Approved:
    call: Call
    """With the arguments that are to run."""
    values: dict[str, Any] = field(default_factory=dict)
    denial: str | None = None
    """Why it may not run all the same."""


async def permits(root: "Agent", pause: Pause, requester: Caller, answerer: Caller) -> bool:
    _, tool = locate(root, pause, None) or (None, None)
    if pause.kind != "approval" or pause.call is None or tool is None or "approver" not in tool.rules:
        return answerer.id == requester.id
    return await is_approver(tool, pause.call.arguments, requester, answerer)


async def check(root: "Agent", answer: Answer, run: Run) -> Approved | None:
    try:
        if root._state and _STATE_FITS not in run.memo:
            run.memo[_STATE_FITS] = read_state(root._state, run.state)
        return await _check(root, answer, run)
    except RunFailure as error:
        raise Refusal(error.code, str(error)) from error


async def _check(root: "Agent", answer: Answer, run: Run) -> Approved | None:
    pause = answer.pause
    agent, tool = locate(root, pause, run) or (root, None)
    if tool is None or pause.call is None or answer.failed:
        return None
    if pause.kind == "client-tool":
        _read(tool.output, answer.payload, "invalid-tool-output")
    elif pause.kind == "question" and pause.prompt.contract:
        _read(agent._questions[pause.prompt.contract["name"]]._answer, answer.payload, "invalid-payload")
    elif pause.kind == "approval":
        approved = answer.payload["approved"]
        if "payload" in answer.payload:
            _read(tool.payloads.get(approved), answer.payload["payload"], "invalid-payload", "payload")
        if approved:
            checked = await _with_edit(tool, pause.call, answer.payload.get("editedArgs"), run)
            if checked.denial is None and (agent._before or agent._after):
                checked.denial = await _objection(root, agent, checked.call, answer, run)
            return checked
    return None


async def _with_edit(tool: Tool, call: Call, edit: dict[str, Any] | None, run: Run) -> Approved:
    try:
        original = read_arguments(tool, call.arguments)
    except ToolError as error:
        if edit is None:
            return Approved(call, denial=str(error))
        original = {}
    if edit is None:
        return Approved(call, original)
    edited = call._replace(arguments=codec.dumps_text(edit))
    try:
        values = read_arguments(tool, edited.arguments)
    except ToolError as error:
        cause = error.__cause__
        raise fault(
            "invalid-edited-args", *(first_fault(cause) if isinstance(cause, ValidationError) else ([], "is not valid"))
        ) from error
    editable = tool.approval.editable if tool.approval else True
    # An argument that neither gives has its default, which may differ each time that it is made.
    for name in sorted(values.keys() & {*edit, *parse_arguments(call.arguments)}):
        if not isinstance(editable, bool) and name not in editable and values[name] != original.get(name):
            raise fault("invalid-edited-args", [name], "cannot be changed")
    # An edit must not take a call beyond what its approver may approve.
    if "approver" in tool.rules and not await is_approver(tool, edited.arguments, run.caller, run.answerer):
        raise Refusal("not-approver", "You may not approve this call as edited.")
    return Approved(edited, values)


async def recheck(root: "Agent", agent: "Agent", run: Run, owner: str | None, messages: list[Message]) -> "Recheck":
    """What the before-hooks of one agent in the tree say now. What they write to the state is thrown away."""
    if (Recheck, owner) not in run.memo:
        frame = Frame(
            Tree(root, run), agent, messages if owner else without_subagents(messages), depth=int(bool(owner))
        )
        history = model_history(frame.messages, agent._system_messages, frame.tools) if agent._before else []
        call = ModelCall(step=0, messages=history, tools=list(frame.tools), recheck=True)
        run.memo[Recheck, owner] = Recheck(frame, await judge_call(agent._before, Context(frame), call))
    found: Recheck = run.memo[Recheck, owner]
    return found


@dataclass(slots=True)
class Recheck:
    frame: Frame
    before: Before

    def objection(self, tool: str) -> str | None:
        if self.before.block is None and tool.removeprefix(APPROVE_PREFIX) not in self.before.hide:
            return None
        return self.before.block or "this tool is no longer available."


async def _objection(root: "Agent", agent: "Agent", call: Call, answer: Answer, run: Run) -> str | None:
    private = private_of(answer.pause)
    via = private.get("via", ())
    messages = private.get("frames", {}).get(via[-1][0], {}).get("messages", []) if via else run.messages
    now = await recheck(root, agent, run, answer.pause.subagent_run_id, messages)
    if (why := now.objection(call.name)) is not None or "editedArgs" not in answer.payload:
        return why
    reply = ModelReply(step=0, attempt=0, text="", calls=[propose(now.frame, call)], recheck=True)
    after = await judge_reply(agent._after, Context(now.frame), reply, buffered=True)
    return next((why for why in (after.block, after.retry, after.deny.get(call.id)) if why is not None), None)


def _read(shape: Shape | None, value: Any, code: str, *under: str) -> None:
    try:
        if shape is not None:
            shape.read(value)
    except ValidationError as error:
        path, problem = first_fault(error)
        raise fault(code, [*under, *path], problem) from error
