"""What becomes of the calls in a model's reply: run, pause, hand to the client, hold for a limit, or refuse."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Stop
from agui.agent.history import APPROVE_PREFIX, handed_over_id
from agui.agent.invoke import failure, invoke
from agui.agent.pauses import approval_pause
from agui.agent.questions import QUESTION_PREFIX
from agui.agent.reply import ReplyWriter
from agui.agent.tools import Tool
from agui.interrupts.pause import Call, Pause
from agui.models.base import CallArguments, CallStart
from agui.runtime import outcomes
from agui.runtime.source import Caller, Settled

HANDED_OVER = "Approved, and passed to the client to run."

Job = Callable[[], Awaitable[Settled]]
StartSubagent = Callable[[Frame, Tool, Call, str], Awaitable[Settled]]

log = logging.getLogger("agui.agent")


class Calls:
    """One step's calls in one frame. Add each, then `finish`."""

    def __init__(self, frame: Frame, start_subagent: StartSubagent) -> None:
        self._frame = frame
        self._start_subagent = start_subagent
        self._jobs: list[tuple[Call, Job]] = []
        self._stop = Stop()
        self._limit: str | None = None

    def add(self, call: Call, job: Job) -> None:
        self._jobs.append((call, job))

    def refuse(self, call: Call, settled: Settled) -> None:
        self.add(call, partial(ready, settled))

    def admit(self, call: Call, *, claimed: bool = False) -> None:
        """Take a call that the model made. One that was held across a pause is `claimed`, so it too runs only once."""
        frame, run = self._frame, self._frame.tree.run
        job: Job
        try:
            tool, values = self._read(call)
        except ToolError as error:
            job = partial(ready, failure(error))
        else:
            counter = _counter(tool)
            # The client runs a call that it sees under its own name, whatever the server holds.
            is_clients = tool.frontend and not call.name.startswith(APPROVE_PREFIX) and not run.dialect.holds_calls
            if frame.tree.budget.reached(counter) and not is_clients:
                self._limit = self._limit or counter
                self._stop.held.append(call)
                if claimed and run.claimed:
                    run.claimed.mark_started([call.id])
                return
            frame.tree.budget.spend(counter)
            if tool.name.startswith(QUESTION_PREFIX):
                frame.asked.append(tool.name)
            job = partial(self._begin, tool, call, values, frame.demanded.pop(call.id, None))
        self.add(call, partial(run.settle, call.id, job) if claimed else job)

    async def finish(self) -> Stop:
        """Do all the jobs at once. Results go out as they come; what must wait is listed in call order."""
        settled = await gather([self._do(call, job) for call, job in self._jobs])
        for (call, _), outcome in zip(self._jobs, settled, strict=True):
            self._stop.pauses += outcome.pauses
            if arguments := (outcome.data or {}).get("hand_over"):
                self._stop.pending += await self._hand_over(call, arguments)
        if self._limit:
            self._stop.pauses.append(self._frame.tree.budget.pause(self._limit))
        if len(self._stop.pauses) > 1:
            await self._put_requester_first()
        return self._stop

    async def _put_requester_first(self) -> None:
        """One person answers a whole batch, so what only an approver may answer waits for the next one."""
        stop, frame = self._stop, self._frame
        own: list[Pause] = []
        others: list[Pause] = []
        for pause in stop.pauses:
            (others if await self._is_for_another(pause) else own).append(pause)
        if not own:
            return
        stop.pauses = own
        for pause in others:
            assert pause.call is not None
            stop.held.append(pause.call)
            # It has been judged to need approval, and will be counted when it is taken up again.
            frame.demanded[pause.call.id] = pause.prompt.message or ""
            frame.tree.budget.spend(_counter(frame.tools[pause.call.name.removeprefix(APPROVE_PREFIX)]), -1)

    async def _is_for_another(self, pause: Pause) -> bool:
        if pause.kind != "approval" or pause.root or pause.call is None:
            return False
        tool, caller = self._frame.tools[pause.call.name.removeprefix(APPROVE_PREFIX)], self._frame.tree.run.caller
        return "approver" in tool.rules and not await is_approver(tool, pause.call.arguments, caller, caller)

    async def perform(self, tool: Tool, call: Call, values: dict[str, Any], memory: dict[str, Any]) -> Settled:
        """Carry out a call that needs no approval, or has it."""
        if tool.subagent:
            return await self._start_subagent(self._frame, tool, call, values["task"])
        if tool.frontend:
            return Settled(HANDED_OVER, data={"hand_over": call.arguments or "{}"})
        return await invoke(self._frame, tool, call, values, memory)

    def _read(self, call: Call) -> tuple[Tool, dict[str, Any]]:
        frame = self._frame
        tool = frame.tools.get(call.name.removeprefix(APPROVE_PREFIX))
        if tool is None or (tool.frontend and frame.depth):
            raise ToolError("there is no such tool.")
        if tool.name.startswith(QUESTION_PREFIX) and len(frame.asked) >= frame.agent._max_questions:
            raise ToolError("no more questions may be asked in this turn. Go on with what you know.")
        return tool, read_arguments(tool, call.arguments)

    async def _begin(self, tool: Tool, call: Call, values: dict[str, Any], demand: str | None) -> Settled:
        if demand is not None or await self._needs_approval(tool, call, values):
            message = demand or await self._ask_rule(tool, "message", call, values, otherwise=None)
            return Settled(pauses=[approval_pause(tool, call, message and str(message), self._signature(call))])
        try:
            async with asyncio.timeout(tool.timeout):
                return await self.perform(tool, call, values, {})
        except TimeoutError:
            return outcomes.TIMED_OUT

    async def _needs_approval(self, tool: Tool, call: Call, values: dict[str, Any]) -> bool:
        return tool.approval is not None and bool(await self._ask_rule(tool, "when", call, values, otherwise=True))

    async def _ask_rule(self, tool: Tool, name: str, call: Call, values: Mapping[str, Any], *, otherwise: Any) -> Any:
        if name not in tool.rules:
            return otherwise
        ctx: Context = Context(self._frame, call.id)
        try:
            return await tool.rules[name](values, ctx=ctx, caller=ctx.caller)
        except Exception:
            log.exception("the %s rule of the tool %s raised", name, tool.name)
            return otherwise

    def _signature(self, call: Call) -> str | None:
        turn = next((item for item in reversed(self._frame.messages) if item["role"] == "assistant"), {})
        return next((item.get("encryptedValue") for item in turn.get("toolCalls", ()) if item["id"] == call.id), None)

    async def _do(self, call: Call, job: Job) -> Settled:
        frame = self._frame
        settled = await job()
        left_to_client = (settled.data or {}).get("hand_over") and not call.name.startswith(APPROVE_PREFIX)
        if not settled.pauses and not left_to_client:
            await frame.tree.run.emit([frame.note_result(call.id, settled)])
        await frame.tree.state.send()
        return settled

    async def _hand_over(self, call: Call, arguments: str) -> list[Call]:
        """The call for the client to run. One that was shown under a stand-in name is made again under its own."""
        frame = self._frame
        if not call.name.startswith(APPROVE_PREFIX):
            return [call._replace(arguments=arguments)]
        writer = ReplyWriter(frame, lambda draft: draft.name)
        start = CallStart(0, call.name.removeprefix(APPROVE_PREFIX), handed_over_id(call.id), self._signature(call))
        events = writer.feed([start, CallArguments(0, arguments)]) + writer.release(lambda draft: None)
        if writer.drafts[0].id != start.id:
            return []  # The client already has it, from the first time that this answer was sent.
        await frame.tree.run.emit(events)
        frame.messages += writer.messages()
        return [writer.drafts[0].call]


def _counter(tool: Tool) -> str:
    return "subagent_calls" if tool.subagent else "tool_calls"


def read_arguments(tool: Tool, text: str) -> dict[str, Any]:
    """Raises only `ToolError`, even if one of the developer's validators crashes."""
    try:
        return tool.read_arguments(text)
    except ToolError:
        raise
    except Exception as error:
        log.exception("checking the arguments of the tool %s raised", tool.name)
        raise ToolError("the arguments could not be checked.") from error


async def is_approver(tool: Tool, arguments: str, requester: Caller, answerer: Caller) -> bool:
    try:
        return bool(await tool.rules["approver"](read_arguments(tool, arguments), caller=answerer, requester=requester))
    except Exception:
        log.exception("the approver rule of the tool %s raised", tool.name)
        return False


async def ready(settled: Settled) -> Settled:
    return settled


async def gather(coroutines: Sequence[Coroutine[Any, Any, Settled]]) -> list[Settled]:
    """Like a task group, but raising the first failure itself."""
    if len(coroutines) == 1:
        return [await coroutines[0]]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
