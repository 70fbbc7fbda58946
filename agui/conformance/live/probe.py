"""Talks to the server as the real clients do, and checks every stream that comes back."""

import asyncio
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from agui.conformance.live.transports import Broken, Response, Transport
from agui.conformance.report import Report, Selection, show
from agui.conformance.stream import StreamChecker
from agui.protocol import codec, wire
from agui.protocol.base import PROTOCOL_VERSION
from agui.protocol.fold import Fold
from agui.protocol.reading import InputError, read_input

MAX_RESPONSE_BYTES = 64 * 1024 * 1024

Dialect = Literal["standard", "tanstack"]


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    prompt: str = "hello"
    pause_prompt: str | None = None
    batch_prompt: str | None = None
    approve: bool = False
    approve_payload: object = None
    deny_payload: object = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60.0


@dataclass(kw_only=True)
class Exchange:
    """One request and what came of it."""

    request: wire.JsonObject
    dialect: Dialect
    report: Report
    fold: Fold
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    opening: bytes = b""
    """The start of a body that is not a stream."""
    broken: str | None = None
    outcome: wire.Outcome | None = None
    error: wire.Event | None = None
    results: dict[str, str] = field(default_factory=dict)
    first_event_at: float | None = None
    last_event_at: float = 0.0
    """Both in seconds since the request was sent."""

    @property
    def interrupts(self) -> list[wire.Interrupt]:
        return self.outcome.get("interrupts", []) if self.outcome and not self.error else []

    @property
    def accepted(self) -> bool:
        """The run finished, with a success or a pause."""
        return self.outcome is not None and self.outcome["type"] != "cancelled" and not self.error and not self.broken

    @property
    def stopped(self) -> bool:
        """The run was cancelled and nothing failed, which is one way to take a denial."""
        return self.outcome == {"type": "cancelled"} and not self.error and not self.broken

    @property
    def succeeded(self) -> bool:
        return self.accepted and not self.interrupts

    @property
    def ending(self) -> str:
        """What happened, in a few words."""
        if self.broken:
            return self.broken
        if self.status != 200:
            return f"HTTP {self.status} {show(self.opening.decode(errors='replace'), 120)}"
        if self.error:
            return f"RUN_ERROR {show(self.error.get('code') or self.error['message'], 120)}"
        return f"RUN_FINISHED ({self.outcome['type']})" if self.outcome else "a stream without a terminal event"

    def note(self, event: wire.Event) -> None:
        self.fold.apply(event)
        if event["type"] == "RUN_STARTED":
            self.outcome = self.error = None
        elif event["type"] == "RUN_FINISHED":
            self.outcome = event.get("outcome", wire.Outcome(type="success"))
        elif event["type"] == "RUN_ERROR":
            self.error = event
        elif event["type"] == "TOOL_CALL_RESULT":
            content = event["content"]
            self.results[event["toolCallId"]] = content if isinstance(content, str) else codec.dumps_text(content)

    def history(self) -> list[wire.Message]:
        return [message for message in self.fold.messages() if message["role"] != "activity"]


def new_id(kind: str) -> str:
    return f"check-{kind}-{uuid.uuid4().hex[:16]}"


def user_message(text: str) -> wire.Message:
    return {"id": new_id("message"), "role": "user", "content": text}


def first_request(prompt: str, dialect: Dialect = "standard") -> wire.JsonObject:
    """Opens a new thread."""
    request: wire.JsonObject = {
        "threadId": new_id("thread"),
        "runId": new_id("run"),
        "messages": [user_message(prompt)],
    }
    request |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    if dialect == "standard":
        request["protocolVersion"] = PROTOCOL_VERSION
    return request


def next_request(
    earlier: Exchange, *, resume: Sequence[wire.ResumeEntry] = (), messages: Sequence[wire.Message] = ()
) -> wire.JsonObject:
    """Goes on with a thread. Only TanStack's client names the interrupted run, and only the others send state back."""
    request = {name: value for name, value in earlier.request.items() if name not in ("resume", "parentRunId")}
    request |= {"runId": new_id("run"), "messages": [*earlier.history(), *messages]}
    if earlier.dialect == "standard" and earlier.fold.state is not None:
        request["state"] = earlier.fold.state
    if resume:
        request["resume"] = list(resume)
        if earlier.dialect == "tanstack":
            request["parentRunId"] = earlier.request["runId"]
    return request


class Probe:
    def __init__(self, transport: Transport, options: LiveOptions, selection: Selection) -> None:
        self.options = options
        self.exchanges: list[Exchange] = []
        self.working_dialects: dict[str, Dialect | None] = {}
        """For a denial and for an approval: the form of request in which the server takes one."""
        self._transport = transport
        self._selection = selection

    async def send(
        self, request: wire.JsonObject, dialect: Dialect = "standard", *, body: bytes | None = None
    ) -> Exchange:
        """`body` goes out in the place of `request`, for input that is malformed."""
        body = codec.dumps(request) if body is None else body
        understood = None
        with suppress(InputError):
            understood = read_input(body)
        fold = Fold(understood["messages"], understood.get("state")) if understood else Fold()
        exchange = Exchange(request=request, dialect=dialect, report=Report(selection=self._selection), fold=fold)
        self.exchanges.append(exchange)
        headers = {**self.options.headers, **({"x-run-id": request["runId"]} if dialect == "tanstack" else {})}
        sent_at = time.monotonic()
        try:
            async with asyncio.timeout(self.options.timeout), self._transport.post(body, headers) as response:
                exchange.status, exchange.headers = response.status, response.headers
                if response.status == 200:
                    await self._read_stream(response, exchange, understood, sent_at)
                else:
                    exchange.opening = (await anext(response.body, b""))[:1024]
        except TimeoutError:
            exchange.broken = f"no end within {self.options.timeout:g} s"
        except Broken as error:
            exchange.broken = f"a failed connection: {show(str(error), 200)}"
        return exchange

    async def _read_stream(
        self, response: Response, exchange: Exchange, request: wire.RunInput | None, sent_at: float
    ) -> None:
        checker = StreamChecker(exchange.report, request, framing="sse", listener=exchange.note)
        size = 0
        try:
            async for chunk in response.body:
                arrived_at, before = time.monotonic() - sent_at, exchange.report.events
                size += len(chunk)
                if size > MAX_RESPONSE_BYTES:
                    raise Broken(f"the response passed the checker's limit of {MAX_RESPONSE_BYTES:,} bytes")
                checker.feed(chunk)
                if exchange.report.events > before:
                    exchange.last_event_at = arrived_at
                    if exchange.first_event_at is None:
                        exchange.first_event_at = arrived_at
        finally:
            checker.end()
