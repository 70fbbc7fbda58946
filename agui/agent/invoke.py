"""Running one tool function to a result or a pause. Nothing that it raises or returns can break the run."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agui.agent.approval import Decision
from agui.agent.context import Context
from agui.agent.errors import AskCancelled, ToolError
from agui.agent.frame import Frame
from agui.agent.pauses import question_pause
from agui.agent.replay import Asked, Memory, Replay
from agui.agent.tools import Tool
from agui.agent.values import to_json
from agui.interrupts.pause import Call
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.protocol import codec
from agui.protocol.base import WireModel
from agui.protocol.wire import Content
from agui.runtime.telemetry import Operation

MAX_RESULT_CHARACTERS = 4_000_000
_CLEANUP_SECONDS = 5.0
_PART_TYPES = frozenset({"text", "image", "audio", "video", "document"})

log = logging.getLogger("agui.agent")


def failure(message: object) -> Settled:
    return Settled(f"Error: {message}", "error")


async def invoke(frame: Frame, tool: Tool, call: Call, values: dict[str, Any], memory: Memory) -> Settled:
    """`memory` is what this call kept from before a pause; it may be added to."""
    replay = Replay(memory)

    def context() -> Context:
        return frame.context(call.id, replay, _decision(tool, memory))

    with Operation(
        "execute_tool", tool.name, {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": call.id}
    ) as operation:
        task = asyncio.create_task(_call(tool, values, context))
        try:
            either: list[asyncio.Future[Settled] | asyncio.Future[Asked]] = [task, replay.asked]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if replay.asked.done():
                await replay.finish_running()
        finally:
            task.cancel()
            replay.end()
        if replay.asked.done():
            await asyncio.wait([task], timeout=_CLEANUP_SECONDS)
            return Settled(pauses=[question_pause(frame.agent, tool, call, replay.asked.result(), memory)])
        settled = failure("the tool was cancelled.") if task.cancelled() else task.result()
        if settled.status == "error":
            operation.fail("tool-error")
        # The claim that ends a call may be for its question, which knows nothing of its approval.
        return replace(settled, data={"decided": memory["decided"]}) if "decided" in memory else settled


async def _call(tool: Tool, values: dict[str, Any], context: Callable[[], Context]) -> Settled:
    try:
        value = await tool.perform(values, context)
    except (Exception, SystemExit) as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, ToolError):
            return failure(error)
        if isinstance(error, AskCancelled):
            return Settled(f"Stopped at a question before it finished: {outcomes.CANCELLED}.", "cancelled")
        log.exception("the tool %s raised", tool.name)
        return failure(f"the tool failed ({type(error).__name__}).")
    return value if isinstance(value, Settled) else result_of(tool.name, value)


def result_of(tool_name: str, value: object) -> Settled:
    try:
        content = _content_of(value)
    except Exception:
        log.exception("the result of the tool %s has no JSON form", tool_name)
        return failure("the tool ran, but its result could not be turned into JSON.")
    if len(content if isinstance(content, str) else codec.dumps(content)) > MAX_RESULT_CHARACTERS:
        return failure(f"the tool ran, but its result is over {MAX_RESULT_CHARACTERS:,} characters.")
    return Settled(content)


def _content_of(value: object) -> Content:
    if isinstance(value, str):
        return str.__str__(value)  # Plain text, even from a subclass such as an enum.
    if isinstance(value, list) and value and all(_is_part(item) for item in value):
        return [item.to_wire() for item in value]
    return codec.dumps_text(to_json(value))


def _is_part(item: object) -> bool:
    return isinstance(item, WireModel) and getattr(item, "type", None) in _PART_TYPES


def _decision(tool: Tool, memory: Memory) -> Decision | None:
    kept = memory.get("approval")
    if kept is None:
        return None
    payload = tool.payloads[True].read(kept["payload"]) if True in tool.payloads else None
    approvers = memory.get("decided", {}).get("approvedBy", [kept["by"]])
    return Decision(by=kept["by"], payload=payload, edited=kept["edited"], approved_by=tuple(approvers))
