"""One run of the root agent: pick up what the pause carried, settle, loop, and pack up again."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from agui.agent.calls import ready
from agui.agent.context import Context
from agui.agent.frame import Frame, Stop, Tree
from agui.agent.history import without_subagents
from agui.agent.hooks import call_developer
from agui.agent.limits import Budget, Limits
from agui.agent.loop import Loop
from agui.agent.questions import QUESTION_PREFIX
from agui.agent.resume import repeat_changes, resume_frame
from agui.agent.subagents import announce_again, start_subagent
from agui.interrupts.calls import HistoryCalls
from agui.runtime.run import Run
from agui.runtime.sealing import client_tool_pause
from agui.runtime.source import Ending, Settled

if TYPE_CHECKING:
    from agui.agent.agent import Agent

QUESTIONS_KEY = "agui:questions"


async def run_turn(agent: "Agent", run: Run) -> Ending:
    tree = Tree(agent, run)
    frame = Frame(tree, agent, without_subagents(run.messages))
    spoken = (message["role"] for message in reversed(frame.messages) if message["role"] in ("user", "assistant"))
    new_turn = next(spoken, "user") == "user"
    await _pick_up(frame, run.carry or {}, new_turn)
    if run.recovered:
        # Only for the latest calls: the client's state has moved on since older ones.
        latest = next((message for message in reversed(frame.messages) if message["role"] == "assistant"), {})
        for call in latest.get("toolCalls", ()):
            repeat_changes(tree, run.recovered.get(call["id"], Settled()))
    await tree.state.send()

    stop = await resume_frame(frame, run.answers, run.held) if run.answers else Stop()
    if run.claimed:
        # Held calls may reach the limit again. No record has that pause, but each replay must raise the same one.
        same: dict[str, Any] = {"batch": run.claimed.claim.next_batch, "issued": run.claimed.claim.at + 1}
        stop.pauses = [pause if pause.batch else replace(pause, **same) for pause in stop.pauses]
    await announce_again(tree, stop.pauses)
    if run.dialect.holds_calls and not new_turn:
        stop.pending += run.pending
        if stop.pending and not stop.pauses:
            schemas = {name: tool.client_schemas for name, tool in frame.tools.items()}
            stop = Stop(pauses=[client_tool_pause(call, schemas.get(call.name)) for call in stop.pending])
    if not stop.pauses and not stop.pending:
        if tree.declined and not new_turn:
            return Ending(cancelled=True)
        stop = await Loop(frame, start_subagent).run()

    carry = frame.carry() | {
        key: value for key, value in (("used", tree.budget.used), ("questions", tree.questions)) if value
    }
    return Ending(
        pauses=stop.pauses,
        pending=stop.pending,
        held=stop.held,
        carry=carry or None,
        result=stop.output,
        metadata={QUESTIONS_KEY: tree.questions} if tree.questions else None,
    )


async def _pick_up(frame: Frame, carry: dict[str, Any], new_turn: bool) -> None:
    tree, run, limits = frame.tree, frame.tree.run, frame.agent._limits
    frame.take_back(carry)
    tree.questions = list(carry.get("questions", ()))
    used = carry.get("used")
    for answer in run.answers:
        if answer.pause.kind == "limit":
            await run.settle(answer.key, partial(ready, Settled()))
            tree.declined = tree.declined or answer.cancelled or not answer.payload["approved"]
            used = None
        elif contract := answer.pause.prompt.contract:
            given = {"cancelled": True} if answer.cancelled else {"answer": answer.payload}
            tree.questions.append({key: contract[key] for key in ("name", "version", "request")} | given)
    if new_turn:
        frame.asked, used = [], None
    elif not frame.asked and frame.agent._questions:
        frame.asked = _asked_in_history(frame)
    if limits is not None:
        tree.budget = Budget(
            limits if isinstance(limits, Limits) else await call_developer(limits, Context(frame)), used
        )


def _asked_in_history(frame: Frame) -> list[str]:
    """A turn that a frontend tool split in two has no seal to count its questions."""
    start = max((i for i, message in enumerate(frame.messages) if message["role"] == "user"), default=0)
    return [
        call.name
        for call in HistoryCalls(frame.messages[start:]).by_id.values()
        if call.name.startswith(QUESTION_PREFIX)
    ]
