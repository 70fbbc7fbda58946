"""Run-once for a source that cannot settle its calls one by one: the whole resumed stream is the claimed work."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agui.interrupts.pause import Call
from agui.interrupts.refusal import NotStarted, RunFailure
from agui.ledger import outcomes
from agui.ledger.outcomes import STATUS_KEY, Settled, result_event
from agui.ledger.step import LATE_SECONDS
from agui.protocol import codec
from agui.protocol.wire import Event
from agui.runtime.guard import Sink
from agui.runtime.run import Run
from agui.runtime.source import Ending
from agui.stores.base import StoreError

Body = Callable[[Sink], Awaitable[Ending]]

STREAM_KEY = "agui:stream"
MAX_RECORDED_BYTES = 4_000_000
"""Past this, a repeat gets only the results of the answered calls."""
_JOINABLE = frozenset({"TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT", "TOOL_CALL_ARGS"})


async def run_once(run: Run, body: Body) -> Ending:
    """Run `body(emit)`. On a resume it runs at most once and finishes even if the client leaves; repeats are replayed.

    A body that knows it had no effect raises `NotStarted`, and then the same answer can be sent again.
    """
    if run.calls.claim is None:
        return await body(run.emit)
    recording = _Recording(run, body)
    try:
        settled = await run.calls.settle(STREAM_KEY, recording.work, includes=run.calls.keys)
    except asyncio.CancelledError:
        recording.limit_to(LATE_SECONDS)
        raise
    data = settled.data
    if not recording.began:
        await (run.emit(data["events"]) if data.get("events") is not None else _repeat_results(run))
    if not data:
        raise RunFailure("This answer was taken, but what came of it is not on record.", code="outcome-unknown")
    if "failure" in data:
        raise RunFailure(data["failure"]["message"], code=data["failure"]["code"])
    return Ending(
        pauses=settled.pauses,
        pending=[Call(*call) for call in data["pending"]],
        held=[Call(*call) for call in data["held"]],
        carry=data["carry"],
        result=data["result"],
        metadata=data["metadata"],
        cancelled=data["cancelled"],
    )


async def _repeat_results(run: Run) -> None:
    for answer in run.answers:
        settled = await run.calls.recall(answer.key)
        if answer.pause.call and not settled.pauses:
            await run.emit([result_event(answer.key, settled)])


class _Recording:
    def __init__(self, run: Run, body: Body) -> None:
        self.began = False
        self._run = run
        self._body = body
        self._open = set(run.calls.keys)
        self._events: list[Event] | None = []
        self._size = 0
        self._limit: asyncio.Timeout | None = None
        self._deadline: float | None = None

    def limit_to(self, seconds: float) -> None:
        """Nobody is listening any more, so an endless stream must not go on for ever."""
        self._deadline = asyncio.get_running_loop().time() + seconds
        if self._limit is not None:
            self._limit.reschedule(self._deadline)

    async def work(self) -> Settled:
        self.began = True
        try:
            async with asyncio.timeout_at(self._deadline) as self._limit:
                ending = await self._body(self._emit)
        except NotStarted:
            raise
        except RunFailure as failure:
            unanswered = [answer.key for answer in self._run.answers if answer.pause.call and answer.key in self._open]
            await self._emit([result_event(key, outcomes.UNKNOWN) for key in unanswered])
            return Settled(data={"events": self._joined(), "failure": {"code": failure.code, "message": str(failure)}})
        finally:
            self._limit = None
        for pause in ending.pauses:
            if pause.call and pause.call.id in self._open:
                await self._record(pause.call.id, Settled(pauses=[pause]))
        data = {
            "events": self._joined(),
            "pending": [list(call) for call in ending.pending],
            "held": [list(call) for call in ending.held],
            "carry": ending.carry,
            "result": ending.result,
            "metadata": ending.metadata,
            "cancelled": ending.cancelled,
        }
        return Settled(pauses=ending.pauses, data=data)

    async def _emit(self, events: list[Event]) -> None:
        for event in events:
            if event["type"] == "TOOL_CALL_RESULT" and event["toolCallId"] in self._open:
                status = event.get("metadata", {}).get(STATUS_KEY, "ok")
                await self._record(event["toolCallId"], Settled(event["content"], status))
        kept = list(events)
        await self._run.emit(events)
        if self._events is not None:
            self._size += len(codec.dumps(kept))
            self._events = self._events if self._size <= MAX_RECORDED_BYTES else None
        if self._events is not None:
            self._events += kept

    async def _record(self, key: str, settled: Settled) -> None:
        self._open.discard(key)
        with suppress(StoreError):  # Its record then reads "outcome unknown", which is safe.
            await self._run.calls.record(key, settled)

    def _joined(self) -> list[Event] | None:
        """The events, with each run of deltas as one."""
        if self._events is None:
            return None
        groups: list[tuple[Event, list[str]]] = []
        for event in self._events:
            if event["type"] not in _JOINABLE:
                groups.append((event, []))
            elif groups and groups[-1][0] == {**event, "delta": ""}:
                groups[-1][1].append(event["delta"])
            else:
                groups.append(({**event, "delta": ""}, [event["delta"]]))
        return [{**event, "delta": "".join(parts)} if parts else event for event, parts in groups]
