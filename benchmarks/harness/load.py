"""The load generator. It only stores what arrives, and parses it later, so that it disturbs a measurement little."""

import asyncio
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Self

import httptools
import orjson

from benchmarks.harness.processes import PATIENCE, expect, until

Json = dict[str, Any]

_DELTA = b'"TEXT_MESSAGE_CONTENT"'
_AI_SDK_TYPES = {"text-delta": "TEXT_MESSAGE_CONTENT", "finish": "RUN_FINISHED"}
_SENTENCE = "The quick brown fox jumps over the lazy dog. " * 4 + "Then it takes a nap."


class Call(asyncio.Protocol):
    """One HTTP request to loopback, on a connection of its own."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.reads: list[tuple[float, bytes]] = []
        self.spoke = False
        self.complete = False
        self.ended = asyncio.Event()
        self._parser = httptools.HttpResponseParser(self)

    @classmethod
    async def send(cls, port: int, data: bytes) -> Self:
        call = cls()
        call.transport, _ = await asyncio.get_running_loop().create_connection(lambda: call, "127.0.0.1", port)
        call.transport.write(data)
        return call

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, data: bytes) -> None:
        self.reads.append((time.monotonic(), data))
        self.spoke = self.spoke or _DELTA in data or b'"text-delta"' in data

    def on_message_complete(self) -> None:
        self.complete = True
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    async def first_delta(self) -> None:
        await until(lambda: self.spoke or self.ended.is_set(), "a first delta")
        expect(self.spoke, f"a stream ended before its first delta: {self.body[-300:]!r}")

    async def finish(self) -> Self:
        try:
            await asyncio.wait_for(self.ended.wait(), PATIENCE)
        finally:
            self.leave()
        return self

    def leave(self) -> None:
        self.transport.abort()

    @property
    def status(self) -> int:
        return self._parser.get_status_code()

    @property
    def body(self) -> bytes:
        return b"".join(data for _, data in self.reads)

    def arrivals(self) -> Iterator[tuple[float, Json]]:
        """Each event, with the time at which its last byte came. The AI SDK's are given AG-UI's names."""
        rest = b""
        for moment, data in self.reads:
            *lines, rest = (rest + data).split(b"\n")
            for event in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
                yield moment, event | {"type": _AI_SDK_TYPES.get(event["type"], event["type"])}

    def events(self) -> list[Json]:
        return [event for _, event in self.arrivals()]

    def last(self, kind: str) -> Json:
        """The last event of a type, or an empty one."""
        return next((event for event in reversed(self.events()) if event["type"] == kind), {})

    def deltas(self) -> list[str]:
        return [event["delta"] for event in self.events() if event["type"] == "TEXT_MESSAGE_CONTENT"]

    def check_finished(self) -> None:
        ending = [event["type"] for event in self.events()[-1:]]
        expect(self.complete and ending == ["RUN_FINISHED"], f"HTTP {self.status} ended with {self.body[-300:]!r}")

    def check_delivered(self, count: int) -> None:
        """Every numbered delta of the mock model came, once, in order and as an event of its own."""
        self.check_finished()
        numbers = [int(delta.partition("@")[0]) for delta in self.deltas()]
        expect(numbers == list(range(count)), f"got {len(numbers)} deltas, and not 0 to {count - 1} in order")


class Route:
    """Where runs are posted."""

    def __init__(self, port: int, path: str) -> None:
        self.port = port
        self.path = path

    def head(self, length: int | None) -> bytes:
        """The head of a request; of a chunked one if it has no length."""
        size = "transfer-encoding: chunked" if length is None else f"content-length: {length}"
        return (
            f"POST {self.path} HTTP/1.1\r\nhost: 127.0.0.1:{self.port}\r\naccept: text/event-stream\r\n"
            f"content-type: application/json\r\n{size}\r\n\r\n"
        ).encode()

    async def open(self, run: Json | bytes) -> Call:
        if self.path.endswith("/ai-sdk") and not isinstance(run, bytes):
            run = _as_chat(run)
        body = run if isinstance(run, bytes) else orjson.dumps(run)
        return await Call.send(self.port, self.head(len(body)) + body)

    async def open_unfinished(self, length: int, start: bytes) -> Call:
        return await Call.send(self.port, self.head(length) + start)

    async def post(self, run: Json | bytes) -> Call:
        return await (await self.open(run)).finish()

    async def open_streams(self, prompts: Sequence[str], *, at_once: int = 50) -> list[Call]:
        """A stream for each prompt, once all have had their first delta."""
        calls: list[Call] = []
        for start in range(0, len(prompts), at_once):
            calls += [await self.open(new_run(prompt)) for prompt in prompts[start : start + at_once]]
            for call in calls[start:]:
                await call.first_delta()
        return calls


def new_run(prompt: str, history: int = 0) -> Json:
    """A request on a new thread, with `history` earlier messages of 200 characters."""
    messages = [{"id": f"m{i}", "role": ("user", "assistant")[i % 2], "content": _SENTENCE} for i in range(history)]
    messages.append({"id": "last", "role": "user", "content": prompt})
    ids = {"threadId": str(uuid.uuid4()), "runId": str(uuid.uuid4())}
    return {**ids, "messages": messages, "state": {}, "tools": [], "context": [], "forwardedProps": {}}


def _as_chat(run: Json) -> Json:
    messages = [
        {"id": item["id"], "role": item["role"], "parts": [{"type": "text", "text": item["content"]}]}
        for item in run["messages"]
    ]
    return {"id": run["threadId"], "messages": messages, "trigger": "submit-message"}


def resume_of(run: Json, paused: Call) -> Json:
    """The request that a client sends to approve."""
    paused.check_finished()
    events = paused.events()
    by_type = {event["type"]: event for event in events}
    expect("TOOL_CALL_RESULT" not in by_type, "the tool ran before it was approved")
    (interrupt,) = by_type["RUN_FINISHED"]["outcome"]["interrupts"]
    start = by_type["TOOL_CALL_START"]
    arguments = "".join(event["delta"] for event in events if event["type"] == "TOOL_CALL_ARGS")
    function = {"name": start["toolCallName"], "arguments": arguments}
    call = {"id": start["toolCallId"], "type": "function", "function": function}
    folded = [*run["messages"], {"id": "call", "role": "assistant", "toolCalls": [call]}]
    return run | {
        "runId": str(uuid.uuid4()),
        "parentRunId": run["runId"],
        "messages": by_type.get("MESSAGES_SNAPSHOT", {}).get("messages", folded),
        "resume": [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}],
    }
