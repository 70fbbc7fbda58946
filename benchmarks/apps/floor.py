"""The least that a Python server can do: raw ASGI, a bare socket to the model, and one send for each read.

It validates nothing and has no TLS, pool, timeout or back-pressure. It is a limit to measure against, not a design.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import httptools
import orjson

Json = dict[str, Any]
Send = Callable[[Json], Awaitable[None]]

MODEL = urlsplit(os.environ["OPENAI_BASE_URL"])
DELTA = b'data: {"type":"TEXT_MESSAGE_CONTENT","messageId":"00000000-0000-0000-0000-000000000000","delta":'
FINISHED: Json = {"type": "RUN_FINISHED"}
PAUSED: Json = {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": [{"id": "c"}]}}


class Upstream(asyncio.Protocol):
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.done = False
        self.waiter: asyncio.Future[None] | None = None
        self.on_body = self.parts.append
        self.parser = httptools.HttpResponseParser(self)

    def on_message_complete(self) -> None:
        self.done = True

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)


async def app(scope: Json, receive: Callable[[], Awaitable[Json]], send: Send) -> None:
    if scope["type"] != "http":
        return
    parts, more = [], True
    while more:
        message = await receive()
        parts.append(message.get("body", b""))
        more = message.get("more_body", False)
    run, events = orjson.loads(b"".join(parts)), []
    messages = run["messages"]
    if run.get("resume"):
        result = "deployed " + orjson.loads(messages[-1]["toolCalls"][0]["function"]["arguments"])["ticket"]
        messages.append({"role": "tool", "content": result})
        events.append({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": result})
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    gone = asyncio.ensure_future(receive())
    events += await relay(messages, send, gone)
    gone.cancel()
    await send({"type": "http.response.body", "body": b"".join(b"data: %b\n\n" % orjson.dumps(e) for e in events)})


async def relay(messages: list[Json], send: Send, gone: asyncio.Future[Json]) -> list[Json]:
    """Stream the model's text, and return the events that end the run."""
    loop, ending, tail = asyncio.get_running_loop(), [FINISHED], b""
    body = orjson.dumps({"model": "gpt-4o", "stream": True, "messages": messages})
    transport, upstream = await loop.create_connection(Upstream, "127.0.0.1", MODEL.port or 80)
    transport.write(b"POST /v1/chat/completions HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
    while (upstream.parts or not upstream.done) and not gone.done():
        if not upstream.parts:
            upstream.waiter = loop.create_future()
            await upstream.waiter
        *lines, tail = (tail + b"".join(upstream.parts)).split(b"\n")
        upstream.parts.clear()
        out = []
        for line in lines:
            if line.startswith(b"data: {"):
                delta = orjson.loads(line[6:])["choices"][0]["delta"]
                if text := delta.get("content"):
                    out.append(DELTA + orjson.dumps(text) + b"}\n\n")
                elif "tool_calls" in delta:
                    function = delta["tool_calls"][0]["function"]
                    start = {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": function["name"]}
                    ending = [start, {"type": "TOOL_CALL_ARGS", "delta": function["arguments"]}, PAUSED]
        if out:
            await send({"type": "http.response.body", "body": b"".join(out), "more_body": True})
    transport.close()
    return ending
