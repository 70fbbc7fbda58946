"""A plain async generator as a source."""

import inspect
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from datetime import datetime
from typing import cast

from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import MAX_LIFETIME, Call, Pause, Prompt
from agui.interrupts.refusal import RunFailure
from agui.interrupts.resume import Answer
from agui.protocol import Interrupt, RunAgentInput, codec, wire
from agui.protocol.chunks import ChunkExpander
from agui.protocol.codes import ForeignCode
from agui.protocol.ordering import OrderError
from agui.protocol.reading import EventError, event_to_wire
from agui.protocol.wire import Event
from agui.runtime.guard import Sink
from agui.runtime.run import Run
from agui.runtime.source import Ending, Source
from agui.runtime.whole_stream import run_once

log = logging.getLogger("agui.runtime")


class GeneratorSource(Source):
    """Serves `async def agent(input[, caller])`, which yields events, text, or interrupts.

    Its interrupts are sealed, and come back in `input.resume` under the ids that it gave them.
    """

    def __init__(self, function: Callable[..., AsyncGenerator[object, None]], name: str | None = None) -> None:
        self.name = name or function.__name__
        self.description = (inspect.getdoc(function) or "").split("\n\n")[0]
        parameters = inspect.signature(function).parameters.values()
        required = [item for item in parameters if item.default is item.empty or item.name == "caller"]
        if len(required) not in (1, 2):
            raise TypeError(f"{self.name} must take (input) or (input, caller)")
        self._function = function
        self._takes_caller = len(required) == 2

    def capabilities(self) -> wire.JsonObject:
        return {"humanInTheLoop": {"supported": True, "interrupts": True}}

    async def run(self, run: Run) -> Ending:
        return await run_once(run, lambda emit: self._stream(run, emit))

    async def _stream(self, run: Run, emit: Sink) -> Ending:
        request = {**run.request, "messages": run.messages, "state": run.state, "parentRunId": run.parent_run_id}
        request["resume"] = [_own_entry(answer) for answer in run.answers] or None
        given = RunAgentInput.model_validate({key: value for key, value in request.items() if value is not None})
        reader = _Reader(run)
        try:
            async with aclosing(self._function(*([given, run.caller] if self._takes_caller else [given]))) as items:
                async for item in items:
                    await emit(reader.read(item))
        except RunFailure:
            raise
        except Exception as error:
            log.exception("the generator %s failed", self.name)
            raise RunFailure("The agent failed. The server's log has the cause.", code="internal-error") from error
        await emit(reader.end())
        return reader.ending()


class _Reader:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._chunks = ChunkExpander()
        self._text_id: str | None = None
        self._interrupts: list[wire.Interrupt] = []
        self._finish: Event | None = None

    def read(self, item: object) -> list[Event]:
        if self._finish is not None:
            raise RunFailure("The agent sent an event after RUN_FINISHED.", code="invalid-event")
        if isinstance(item, str):
            self._text_id = self._text_id or f"msg_{secrets.token_hex(12)}"
            chunk: Event = {"type": "TEXT_MESSAGE_CHUNK", "messageId": self._text_id, "delta": item}
            return self._chunks.feed(chunk) if item else []
        self._text_id = None
        if isinstance(item, Interrupt):
            self._interrupts.append(cast(wire.Interrupt, item.to_wire()))
            return []
        try:
            event = event_to_wire(item)
            events = [] if event["type"].startswith("RUN_") else self._chunks.feed(event)
        except (EventError, OrderError) as error:
            raise RunFailure(f"The agent sent an invalid event: {error}", code="invalid-event") from error
        if event["type"] in ("RUN_FINISHED", "RUN_ERROR"):
            self._run.usage[:] = event.get("usage", [])
            self._finish = event
        if event["type"] == "RUN_ERROR":
            raise RunFailure(event["message"], code=ForeignCode(event.get("code", "run-failed")))
        return events

    def end(self) -> list[Event]:
        return self._chunks.end()

    def ending(self) -> Ending:
        run, finish = self._run, self._finish or Event(type="RUN_FINISHED")
        outcome = finish.get("outcome", wire.Outcome(type="success"))
        interrupts = self._interrupts + outcome.get("interrupts", [])
        if len({item["id"] for item in interrupts}) < len(interrupts):
            raise RunFailure("The agent raised two interrupts with one id.", code="invalid-event")
        # Only its own calls may be sealed: those of this run, and those that a seal has vouched for.
        before, now = HistoryCalls(run.messages), HistoryCalls(run.transcript())
        own = {call.id: call for call in now.unanswered() if call.id not in before.by_id}
        if reused := [item for item in interrupts if item.get("toolCallId") in now.repeated]:
            raise RunFailure(f"The agent used a call id twice, in interrupt {reused[0]['id']}.", code="invalid-event")
        vouched = {answer.pause.call.id: answer.pause.call for answer in run.answers if answer.pause.call}
        calls = own | vouched
        pauses = [_pause_of(item, calls) for item in interrupts]
        paused = {item.get("toolCallId") for item in interrupts}
        return Ending(
            pauses=pauses,
            pending=[call for call in own.values() if call.id not in paused],
            result=finish.get("result"),
            metadata=finish.get("metadata"),
            cancelled=outcome.get("type") == "cancelled",
        )


def _pause_of(interrupt: wire.Interrupt, calls: dict[str, Call]) -> Pause:
    # Taken out, since a call can wait for only one interrupt.
    call = calls.pop(interrupt["toolCallId"], None) if "toolCallId" in interrupt else None
    if call is None and "toolCallId" in interrupt:
        message = f"Interrupt {interrupt['id']} must name an unanswered call with a new id that the agent streamed."
        raise RunFailure(message, code="invalid-event")
    schema = interrupt.get("responseSchema")
    prompt = Prompt(
        reason=interrupt["reason"],
        message=interrupt.get("message"),
        response_schema=schema,
        metadata=interrupt.get("metadata"),
    )
    is_approval = call is not None and interrupt["reason"] == "tool_call" and _asks_for_approval(schema)
    if is_approval:
        fields = (schema or {}).get("properties", {})
        prompt.response_schema = None
        prompt.input_schema = fields.get("editedArgs")
    return Pause(
        kind="approval" if is_approval else "generic",
        prompt=prompt,
        call=call,
        subagent_run_id=interrupt.get("subagentRunId"),
        private=interrupt["id"],
        expires_in=_seconds_until(interrupt["expiresAt"]) if "expiresAt" in interrupt else None,
    )


def _asks_for_approval(schema: wire.Schema | None) -> bool:
    fields = (schema or {}).get("properties", {}).keys()
    return schema is None or ("approved" in fields and fields <= {"approved", "reason", "editedArgs"})


def _seconds_until(timestamp: str) -> float:
    try:
        return min(datetime.fromisoformat(timestamp).timestamp() - time.time(), MAX_LIFETIME)
    except ValueError:
        raise RunFailure("An interrupt's expiresAt is not an ISO 8601 time.", code="invalid-event") from None


def _own_entry(answer: Answer) -> wire.JsonObject:
    entry = {"interruptId": answer.pause.private, "status": "cancelled" if answer.cancelled else "resolved"}
    return entry if answer.payload is None else entry | {"payload": codec.rounded(answer.accepted)}
