"""Advancing a frame: settle what waited in it, then do what the model asks, until it answers or something must wait.

Each call is first planned, as an outcome that is known at once or as work to do, and then all of a step's plans are
carried out together. A subagent is work that advances another frame.
"""

import asyncio
import copy
import logging
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Frozen, private_of
from agui.agent.invoke import failure, invoke, result_of
from agui.agent.loop import Loop
from agui.agent.pauses import approval_pause
from agui.agent.questions import QUESTION_PREFIX
from agui.agent.replay import Memory
from agui.agent.reply import ReplyWriter
from agui.agent.tools import Tool
from agui.dialects.standard import handed_over_id, real_name
from agui.interrupts.calls import HistoryCalls, with_calls_changed
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call, Pause
from agui.interrupts.refusal import RunFailure
from agui.interrupts.resume import Answer
from agui.ledger import outcomes
from agui.ledger.grants import Grant
from agui.ledger.outcomes import Settled, result_event
from agui.ledger.states import State, state_after
from agui.ledger.step import Work
from agui.models.base import CallArguments, CallStart
from agui.protocol import codec
from agui.protocol.wire import Event, Message
from agui.runtime.source import Ending
from agui.runtime.telemetry import Operation

MAX_DEPTH = 8
HANDED_OVER = "Approved, and passed to the client to run."

_DECLINED = "the user chose not to go on past a limit"
_FAILS_THE_RUN = frozenset({"hook-failed", "blocked", "invalid-state", "invalid-event", "store-unavailable"})
"""Any other failure of a subagent is a tool error, which its parent may work around."""

log = logging.getLogger("agui.agent")


@dataclass(frozen=True, slots=True)
class _Plan:
    key: str
    call: Call | None
    work: Settled | Work
    idempotent: bool = False
    timeout: float | None = None
    subagent: Frame | None = None
    """The thawed frame that the work advances."""


async def advance(frame: Frame) -> Ending:
    """`cancelled` if it may not go on: the person declined a limit, or an agent above it objects."""
    await frame.equip()
    tree, ending = frame.tree, await _take_up(frame)
    loop = Loop(frame)
    while not ending.pauses and not ending.pending:
        if frame.halted is not None or (tree.declined and (frame.path or not tree.new_turn)):
            return Ending(cancelled=True)
        step = await loop.next_calls()
        if isinstance(step, Ending):
            return step
        plans = [_Plan(call.id, call, refusal or await _judge(frame, call)) for call, refusal in step]
        ending = await _carry_out(frame, plans, claimed=False)
    return ending


# Planning.


async def _judge(frame: Frame, call: Call) -> Settled | Work:
    """What becomes of a call that the model made: it is refused, held for a limit, asked about, or run."""
    tool, budget = frame.tool(call), frame.tree.budget
    if tool is None or (tool.frontend and frame.path):
        return failure("there is no such tool.")
    is_question = tool.name.startswith(QUESTION_PREFIX)
    if is_question and len(frame.asked) >= frame.agent.max_questions:
        return failure("no more questions may be asked in this turn. Go on with what you know.")
    try:
        values = tool.read_arguments(call.arguments)
    except ToolError as error:
        return failure(error)
    counter = _counter(frame, tool)
    if budget.reached(counter) and not (tool.frontend and frame.tree.run.wire.runs_on_sight(call.name)):
        return Settled(pauses=[budget.pause(counter)], data={"held": True})
    budget.spend(counter)
    if is_question:
        frame.asked.append(tool.name)

    async def work(memory: Memory) -> Settled:
        try:
            async with asyncio.timeout(tool.timeout):
                return await _perform(frame, tool, call, values, memory)
        except TimeoutError:
            return outcomes.TIMED_OUT

    async def ask() -> Settled:
        message = demand or await _ask_rule(frame, tool, "message", call, values, otherwise=None)
        return Settled(pauses=[approval_pause(tool, call, str(message) if message else None, frame.signature(call))])

    async def remembered(grant: Grant) -> Settled:
        memory: Memory = {"approval": {"by": grant.caller, "payload": None, "edited": False}}
        return await run.under_grant(grant, call, partial(work, memory)) or await ask()

    run, demand = frame.tree.run, frame.demanded.get(call.id)
    if demand is not None:  # A hook wants this very call looked at, so no grant covers it.
        return await ask()
    if not (tool.policy and await _ask_rule(frame, tool, "when", call, values, otherwise=True)):
        return partial(work, {})
    grant = await run.grants.find(tool.policy.bound(frame.agent.name, tool.version)) if tool.policy.remember else None
    return partial(remembered, grant) if grant else await ask()


async def _ask_rule(
    frame: Frame, tool: Tool, name: str, call: Call, values: Mapping[str, Any], *, otherwise: object
) -> object:
    if tool.policy is None or name not in tool.policy.rules:
        return otherwise
    ctx = frame.context(call.id)
    try:
        return await tool.policy.rules[name](values, ctx=ctx, caller=ctx.caller)
    except Exception:
        log.exception("the %s rule of the tool %s raised", name, tool.name)
        return otherwise


def _counter(frame: Frame, tool: Tool) -> str:
    return "subagent_calls" if tool.name in frame.agent.subagents else "tool_calls"


async def _take_up(frame: Frame) -> Ending:
    """Settle the answers, subagents and held calls of a thawed frame, and hand the client's calls over."""
    ending = Ending()
    if frame.paused:
        await _amend_calls(frame)
        plans = [
            _plan_answer(frame, item) if isinstance(item, Answer) else _plan_subagent(item) for item in frame.paused
        ]
        plans += [_Plan(call.id, call, await _judge_held(frame, call)) for call in frame.held]
        ending = await _carry_out(frame, plans, claimed=True)
    pending = [*ending.pending, *frame.pending]
    if pending and not frame.tree.new_turn:
        schemas = {name: tool.client_schemas for name, tool in frame.tools.items()}
        if pauses := frame.tree.run.wire.hand_over(pending, schemas):
            return replace(ending, pending=pending) if ending.pauses else Ending(pauses=pauses)
    return ending


async def _amend_calls(frame: Frame) -> None:
    """Show the model each call as it runs: with its edit, and with a signature that the client lost."""
    edits = {answer.key: answer.edit for answer in frame.answers if answer.edit is not None and not answer.shows_edit}
    privates = {answer.key: private_of(answer.pause) for answer in frame.answers}
    earlier = {
        key: item["memory"]["arguments"] for key, item in privates.items() if "arguments" in item.get("memory", ())
    }
    signatures = {key: item["signature"] for key, item in privates.items() if "signature" in item}
    if edits or earlier or signatures:
        frame.messages = with_calls_changed(frame.messages, earlier | edits, signatures)
    await frame.tree.run.show_edits(edits)


def _plan_answer(frame: Frame, answer: Answer) -> _Plan:
    call = answer.pause.call
    tool = frame.tool(call) if call else None
    work = _judge_answer(frame, tool, answer, call) if call else Settled()
    if tool is None or isinstance(work, Settled):
        # Not idempotent: a second try that would not run must not turn "outcome unknown" into "not run".
        return _Plan(answer.key, call, work)
    return _Plan(answer.key, call, work, tool.idempotent, tool.timeout)


def _judge_answer(frame: Frame, tool: Tool | None, answer: Answer, call: Call) -> Settled | Work:
    kind, payload, private = answer.pause.kind, answer.payload, private_of(answer.pause)
    begun, objection = kind != "approval", frame.objection(call)
    if answer.cancelled and (answer.void or kind != "question" or objection is not None):
        return outcomes.stopped(frame.tree.run.cancelled(answer), "cancelled", begun=begun)
    if kind == "client-tool":
        problem = payload.get("error") if isinstance(payload, dict) else None
        return failure(problem or "the tool failed.") if answer.failed else result_of(call.name, payload)
    assert tool is not None  # Without its tool, the pause would be stale.
    if kind == "approval" and not payload["approved"]:
        return _denied(tool, payload, frame.tree.run.denied(answer))
    if objection is not None:
        return outcomes.forbidden(objection, begun=begun)
    memory = copy.deepcopy(private.get("memory", {}))
    memory.setdefault("key", digest("idempotency", answer.seal.batch, call.id))
    if kind == "question":
        key, question = private["ask"]
        memory.setdefault("answers", {})[key] = {"digest": question, "cancelled": answer.cancelled, "value": payload}
    else:
        memory["approval"] = {
            "by": answer.votes[-1].by,
            "payload": payload.get("payload"),
            "edited": answer.edit is not None,
        }
        if decided := frame.tree.run.calls.decided.get(answer.key):
            memory["decided"] = decided
        if answer.edit is not None:
            memory["arguments"] = answer.edit
    call = call._replace(arguments=memory.get("arguments", call.arguments))
    try:
        return partial(_perform, frame, tool, call, tool.read_arguments(call.arguments), memory)
    except ToolError as error:
        return outcomes.forbidden(str(error), begun=begun)


def _denied(tool: Tool, payload: Mapping[str, object], why: str) -> Settled:
    text = f"Not run: {why}."
    if payload.get("reason"):
        text += f" Their reason: {payload['reason']}"
    if "payload" in payload and False in tool.payloads:
        text += f" Details: {codec.dumps_text(payload['payload'])}"
    return Settled(text, "denied")


async def _judge_held(frame: Frame, call: Call) -> Settled | Work:
    answers = [answer for one in frame.walk() for answer in one.answers]
    if all(answer.cancelled for answer in answers):
        return outcomes.stopped(frame.tree.run.cancelled(answers[0]))
    if frame.tree.declined:
        return outcomes.stopped(_DECLINED)
    if (objection := frame.objection(call)) is not None:
        return outcomes.forbidden(objection)
    work = await _judge(frame, call)
    return work if isinstance(work, Settled) else await frame.tree.run.calls.unless_held_again(call.id) or work


def _plan_subagent(child: Frame) -> _Plan:
    # It may be tried again, since all that was claimed in it has a record of its own.
    call = child.path[-1]
    return _Plan(call.id, call, partial(_run_subagent, child), idempotent=True, subagent=child)


# Carrying out.


async def _carry_out(frame: Frame, plans: Sequence[_Plan], *, claimed: bool) -> Ending:
    """Results go out as they come, and what must wait is listed in call order."""
    settled: dict[str, Settled] = {}
    # What is known goes first: a tool may end the reply early, and the client must then be told the truth of the rest.
    for known in (True, False):
        if group := [plan for plan in plans if isinstance(plan.work, Settled) is known]:
            results = await _gather([_in_turn(frame, plan, claimed) for plan in group])
            settled |= {plan.key: result for plan, result in zip(group, results, strict=True)}
    pauses: list[Pause] = []
    limits: list[Pause] = []
    held: list[Call] = []
    pending: list[Call] = []
    for call, outcome in ((plan.call, settled[plan.key]) for plan in plans if plan.call):
        if state_after(outcome) is State.HELD:
            held.append(call)
            limits += outcome.pauses
        else:
            pauses += outcome.pauses
        if arguments := outcome.data.get("hand_over"):
            pending += await _hand_over(frame, call, arguments)
    ending = Ending(pauses=pauses + limits[:1], pending=pending, held=held)
    return await _put_requester_first(frame, ending) if len(ending.pauses) > 1 else ending


async def _in_turn(frame: Frame, plan: _Plan, claimed: bool) -> Settled:
    """A call waits before its step in the store, so the wait is no part of its timeout, nor of an unknown outcome."""
    tool = frame.tool(plan.call) if plan.call else None
    if tool is None or tool.parallel or isinstance(plan.work, Settled):
        return await _settle(frame, plan, claimed)
    async with frame.tree.turn:
        return await _settle(frame, plan, claimed)


async def _settle(frame: Frame, plan: _Plan, claimed: bool) -> Settled:
    run, call = frame.tree.run, plan.call
    if claimed:
        settled = await _settle_once(frame, plan)
    elif isinstance(plan.work, Settled):
        run.calls.move(plan.key, state_after(settled := plan.work))
    else:
        run.calls.move(plan.key, State.RUNNING)
        run.calls.move(plan.key, state_after(settled := await plan.work()))
    if call and not settled.pauses and not ("hand_over" in settled.data and call.name == real_name(call.name)):
        await run.emit([frame.note_result(call.id, settled)])
    await frame.tree.state.send()
    return settled


async def _settle_once(frame: Frame, plan: _Plan) -> Settled:
    """Through the ledger. The work's changes to the state are recorded with its result, and repeated on a replay."""
    state, worked_here = frame.tree.state, False

    async def work() -> Settled:
        nonlocal worked_here
        worked_here, before = True, None
        if isinstance(plan.work, Settled):
            return plan.work
        with suppress(ValueError):  # Bad state fails the run once the result is safe.
            before = state.as_json()
        settled = await plan.work()
        with suppress(ValueError):
            if changes := state.changes_since(before):
                return replace(settled, data={**settled.data, "state": changes})
        return settled

    settled = await frame.tree.run.calls.settle(
        plan.key,
        work,
        idempotent=plan.idempotent,
        timeout=plan.timeout,
        with_run=plan.subagent is not None,
        foregone=isinstance(plan.work, Settled),
    )
    if not worked_here:
        if "state" in settled.data:
            state.apply(settled.data["state"])
        if plan.subagent:
            await _replay_subagent(plan.subagent)
            so_far = [message for one in plan.subagent.walk() for message in one.messages]
            settled = outcomes.after(_with_results(Settled(), so_far), settled)
        await _show_waiting(frame, settled.pauses)
    return settled


async def _perform(frame: Frame, tool: Tool, call: Call, values: dict[str, Any], memory: Memory) -> Settled:
    """Carry out a call that needs no approval, or has it."""
    if tool.frontend:
        # A call that was streamed under its own name stays as the client has it.
        arguments = call.arguments if call.name == tool.name else tool.repaired(call.arguments)
        return Settled(HANDED_OVER, data={"hand_over": arguments or "{}"})
    if tool.name not in frame.agent.subagents:
        return await invoke(frame, tool, call, values, memory)
    if len(frame.path) >= MAX_DEPTH:
        return failure(f"subagents may be nested at most {MAX_DEPTH} deep.")
    return await _run_subagent(frame.child(call, values["task"]))


async def _hand_over(frame: Frame, call: Call, arguments: str) -> list[Call]:
    """The call for the client to run. One that was concealed is made again under its own name."""
    if call.name == real_name(call.name):
        return [call._replace(arguments=arguments)]
    writer = ReplyWriter(frame, lambda draft: draft.name)
    start = CallStart(0, real_name(call.name), handed_over_id(call.id), frame.signature(call))
    events = writer.feed([start, CallArguments(0, arguments)]) + writer.release(lambda draft: None)
    if writer.drafts[0].id != start.id:
        return []  # The client already has it, from the first time that this answer was sent.
    await frame.tree.run.emit(events)
    frame.messages += writer.messages()
    return [writer.drafts[0].call]


async def _put_requester_first(frame: Frame, ending: Ending) -> Ending:
    """A chat answers a whole batch, so what only an approver may answer waits for the next one."""
    caller, own, others = frame.tree.run.caller, [], []
    for pause in ending.pauses:
        call = pause.call if pause.kind == "approval" and not pause.root else None
        tool = frame.tool(call) if call else None
        if call and tool and tool.policy and not await tool.policy.permits(call.arguments, caller, caller):
            others.append((call, tool, pause))
        else:
            own.append(pause)
    if not own:
        return ending
    for call, tool, pause in others:
        # It has been judged to need approval, and will be counted when it is taken up again.
        frame.demanded[call.id] = pause.prompt.message or ""
        frame.tree.budget.spend(_counter(frame, tool), -1)
    return replace(ending, pauses=own, held=[*ending.held, *(call for call, _, _ in others)])


async def _gather(coroutines: Sequence[Coroutine[None, None, Settled]]) -> list[Settled]:
    """Like a task group, but raising the first failure itself."""
    if len(coroutines) < 2:
        return [await coroutine for coroutine in coroutines]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


# Subagents.


async def _run_subagent(frame: Frame) -> Settled:
    run, agent, call, owner = frame.tree.run, frame.agent, frame.path[-1], frame.subagent_run_id or ""
    started: Event = {
        "type": "SUBAGENT_STARTED",
        "subagentRunId": owner,
        "name": agent.name,
        "parentToolCallId": call.id,
    }
    if agent.description:
        started["description"] = agent.description
    if frame.parent_run_id:
        started["parentSubagentRunId"] = frame.parent_run_id
    await run.emit([started])
    try:
        with Operation("invoke_agent", agent.name, {"gen_ai.agent.name": agent.name}):
            ending = await advance(frame)
    except RunFailure as error:
        if error.code in _FAILS_THE_RUN:
            raise
        left_open = [event for event in run.guard.order.closing_events() if event.get("subagentRunId") == owner]
        events = [event for event in left_open if not event["type"].startswith("SUBAGENT_")] + run.cut_off(owner)
        await run.emit(
            [*events, {"type": "SUBAGENT_ERROR", "subagentRunId": owner, "message": str(error), "code": error.code}]
        )
        return _with_results(failure(f"the subagent failed. {error}"), frame.messages)
    finished: Event = {"type": "SUBAGENT_FINISHED", "subagentRunId": owner}
    if ending.pauses:
        frame.tree.suspensions.append({**finished, "outcome": {"type": "suspended"}})
        # The record keeps them for a client that missed this reply, and then leaves the pause behind.
        pauses = frame.lift(ending)
        so_far = [message for _, frozen in _frames_in(pauses) for message in frozen["messages"]]
        return _with_results(Settled(pauses=pauses), so_far)
    if ending.cancelled:
        stopped = outcomes.forbidden(f"{_DECLINED}." if frame.halted is None else frame.halted, begun=True)
        await run.emit([{**finished, "outcome": {"type": "success"}, "result": stopped.content}])
        return _with_results(stopped, frame.messages)
    value = frame.text if ending.result is None else ending.result
    await run.emit([{**finished, "outcome": {"type": "success"}, "result": value}])
    return result_of(call.name, value)


def _frames_in(pauses: Sequence[Pause]) -> list[tuple[str, Frozen]]:
    return [item for pause in pauses for item in private_of(pause).get("frames", {}).items()]


def _with_results(settled: Settled, messages: Sequence[Message]) -> Settled:
    history = HistoryCalls(messages)
    results = (
        (history.by_id[key], result["content"]) for key, result in history.results.items() if key in history.by_id
    )
    return outcomes.with_results(settled, results)


async def _replay_subagent(frame: Frame) -> None:
    """Give a client that may never have got the first reply the results of the claimed calls inside."""
    run = frame.tree.run
    inside = {answer.key: answer.pause.call is not None for one in frame.walk() for answer in one.answers}
    inside |= {call.id: True for one in frame.walk() for call in (*one.held, *one.path[len(frame.path) :])}
    for key in [key for key in run.calls.unstarted() if key in inside]:
        if not (settled := await run.calls.recall(key)).pauses and inside[key]:
            await run.emit([result_event(key, settled)])


async def _show_waiting(frame: Frame, recorded: Sequence[Pause]) -> None:
    """Show such a client the calls that wait inside a subagent, which may itself have been held or approved."""
    tree, run = frame.tree, frame.tree.run
    names = {call_id: name for pause in recorded for call_id, name in private_of(pause).get("via", ())}
    for call_id, frozen in _frames_in(recorded):
        events: list[Event] = []
        for call in HistoryCalls(frozen["messages"]).unanswered():
            if tree.take_call_id(call.id):
                events += [
                    {"type": "TOOL_CALL_START", "toolCallId": call.id, "toolCallName": call.name},
                    {"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": call.arguments or "{}"},
                    {"type": "TOOL_CALL_END", "toolCallId": call.id},
                ]
        if events:
            owner = frozen["id"]
            events.insert(0, {"type": "SUBAGENT_STARTED", "name": names[call_id]})
            await run.emit([{**event, "subagentRunId": owner} for event in events])
            tree.suspensions.append(
                {"type": "SUBAGENT_FINISHED", "subagentRunId": owner, "outcome": {"type": "suspended"}}
            )
