"""An agent as another's tool. When it pauses, its transcript leaves in the seal."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from agui.agent.frame import Frame, Stop, Tree
from agui.agent.invoke import failure, result_of
from agui.agent.loop import Loop
from agui.agent.pauses import private_of
from agui.agent.tools import Tool
from agui.interrupts.pause import Call, Pause
from agui.runtime.source import RunFailure, Settled
from agui.runtime.telemetry import Operation

MAX_DEPTH = 8

_FAILS_THE_RUN = frozenset({"hook-failed", "blocked", "invalid-state", "invalid-event", "store-unavailable"})
"""Any other failure of a subagent is a tool error, which its parent may work around."""


async def start_subagent(parent: Frame, tool: Tool, call: Call, task: str) -> Settled:
    assert tool.subagent is not None
    if parent.depth >= MAX_DEPTH:
        return failure(f"subagents may be nested at most {MAX_DEPTH} deep.")
    messages = [{"id": "task", "role": "user", "content": task}]
    child = Frame(parent.tree, tool.subagent, messages, subagent_run_id=parent.new_id("run"), depth=parent.depth + 1)
    return await run_subagent(parent, child, tool, call, Loop(child, start_subagent).run)


def thaw(parent: Frame, tool: Tool, frozen: dict[str, Any]) -> tuple[Frame, list[Call]]:
    """A paused subagent's frame, and the calls that it holds."""
    assert tool.subagent is not None
    child = Frame(
        parent.tree, tool.subagent, list(frozen["messages"]), subagent_run_id=frozen["id"], depth=parent.depth + 1
    )
    child.take_back(frozen)
    return child, [Call(*call) for call in frozen["held"]]


async def run_subagent(
    parent: Frame, child: Frame, tool: Tool, call: Call, work: Callable[[], Awaitable[Stop]]
) -> Settled:
    run, agent = parent.tree.run, child.agent
    parent.tree.subagents_started.add(child.subagent_run_id)
    started = {"type": "SUBAGENT_STARTED", **child.tag, "name": agent.name, "parentToolCallId": call.id}
    extras = {"description": agent.description, "parentSubagentRunId": parent.subagent_run_id}
    await run.emit([started | {key: value for key, value in extras.items() if value}])
    try:
        with Operation("invoke_agent", agent.name, {"gen_ai.agent.name": agent.name}):
            stop = await work()
    except RunFailure as error:
        if error.code in _FAILS_THE_RUN:
            raise
        await run.end_subagent({"type": "SUBAGENT_ERROR", **child.tag, "message": str(error), "code": error.code})
        return failure(f"the subagent failed. {error}")
    finished = {"type": "SUBAGENT_FINISHED", **child.tag}
    if stop.pauses:
        await run.emit([finished | {"outcome": {"type": "suspended"}}])
        frozen = {"id": child.subagent_run_id, "messages": child.messages, "held": [list(item) for item in stop.held]}
        first, *others = (_lifted(pause, child, tool, call) for pause in stop.pauses)
        first.private["frames"] = {**first.private.get("frames", {}), call.id: frozen | child.carry()}
        return Settled(pauses=[first, *others])
    value = stop.text if stop.output is None else stop.output
    await run.emit([finished | {"outcome": {"type": "success"}, "result": value}])
    return result_of(tool.name, value)


async def announce_again(tree: Tree, pauses: Sequence[Pause]) -> None:
    """A recorded pause was raised in a reply that this client may never have got, so show it the calls."""
    groups: dict[str, list[Pause]] = {}
    for pause in pauses:
        owner = pause.subagent_run_id
        if owner and owner not in tree.subagents_started and pause.call and tree.take_call_id(pause.call.id):
            groups.setdefault(owner, []).append(pause)
    for owner, group in groups.items():
        events: list[dict[str, Any]] = [{"type": "SUBAGENT_STARTED", "name": private_of(group[0])["via"][-1][1]}]
        for call in filter(None, (pause.call for pause in group)):
            events += [
                {"type": "TOOL_CALL_START", "toolCallId": call.id, "toolCallName": call.name},
                {"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": call.arguments or "{}"},
                {"type": "TOOL_CALL_END", "toolCallId": call.id},
            ]
        events.append({"type": "SUBAGENT_FINISHED", "outcome": {"type": "suspended"}})
        await tree.run.emit([event | {"subagentRunId": owner} for event in events])


def _lifted(pause: Pause, child: Frame, tool: Tool, call: Call) -> Pause:
    """The pause as the parent raises it."""
    private = private_of(pause)
    return replace(
        pause,
        root=call,
        subagent_run_id=pause.subagent_run_id or child.subagent_run_id,
        private={**private, "via": [[call.id, tool.name], *private.get("via", ())]},
    )
