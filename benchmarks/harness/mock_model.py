"""A mock model: OpenAI's chat completions and Responses at /v1, and the same text as AG-UI events at /agui.

It sends one HTTP chunk for each delta, and waits for a slow reader. The last user message is its script:

    stream n=2000                  deltas " 0", " 1", ... as fast as they are read; `pad=` makes each one longer
    stream n=200 rate=50 at=0.25   so many a second, at that point of each period, as " 0@<time sent>"
    call name=deploy ticket=T      a tool call; after its result, "Read <how many> messages."
    endless                        a line that never ends
    raw hex=AABB,CC                these bytes, in these chunks
"""

import asyncio
import math
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import httptools
import orjson
import uvloop

Json = dict[str, Any]

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_END = b"0\r\n\r\n"
_DELTAS_PER_WRITE = 250
_ITEM_ID = "msg_" + "0123456789" * 5


def http_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _frame(value: Json) -> bytes:
    return http_chunk(b"data: %b\n\n" % orjson.dumps(value))


def _completion(delta: Json, finish: str | None = None) -> bytes:
    return _frame(
        {
            "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
            "object": "chat.completion.chunk",
            "created": 1700000000,
            "model": "gpt-4o",
            "system_fingerprint": "fp_0123456789",
            "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}],
        }
    )


def _chat_text(text: str) -> bytes:
    return _completion({"content": text})


def _named(name: str, **fields: object) -> bytes:
    event = orjson.dumps({"type": f"response.{name}", "sequence_number": 1, **fields})
    return http_chunk(b"event: response.%b\ndata: %b\n\n" % (name.encode(), event))


def _response_text(text: str) -> bytes:
    place = {"item_id": _ITEM_ID, "output_index": 0, "content_index": 0}
    return _named("output_text.delta", **place, delta=text, logprobs=[], obfuscation="0123456789ab")


def _event_text(text: str) -> bytes:
    return _frame({"type": "TEXT_MESSAGE_CONTENT", "messageId": "msg_0123456789abcdef01234567", "delta": text})


@cache
def _ready_deltas(encode: Callable[[str], bytes], start: int, stop: int) -> bytes:
    """Kept, so that in a burst the mock is never the slower side."""
    return b"".join(encode(f" {number}") for number in range(start, stop))


def _read_script(message: Json) -> dict[str, str]:
    content = message.get("content") or ""
    text = content if isinstance(content, str) else content[0].get("text", "")
    verb, *pairs = text.split() or [""]
    return {"verb": verb} | {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._writable = asyncio.Event()
        self._body = bytearray()
        self._path = b""
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._task:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._path = url

    def on_body(self, data: bytes) -> None:
        self._body += data

    def on_message_complete(self) -> None:
        body, self._body = self._body, bytearray()
        self._task = asyncio.create_task(self._answer(body))

    async def _write(self, data: bytes) -> None:
        if self._transport.is_closing():
            raise asyncio.CancelledError
        self._transport.write(data)
        await self._writable.wait()

    async def _answer(self, body: bytearray) -> None:
        try:
            request = orjson.loads(body)
            last = (request.get("input") or request["messages"])[-1]
            script = {"verb": "answer"} if last.get("role", "tool") == "tool" else _read_script(last)
            if script["verb"] == "raw":
                pieces = map(bytes.fromhex, filter(None, script["hex"].split(",")))
                await self._write(_HEAD + b"".join(map(http_chunk, pieces)) + _END)
            else:
                routes = {b"/agui": self._run, b"/v1/responses": self._respond}
                await routes.get(self._path, self._chat)(request, script)
        except (ValueError, LookupError):  # A fuzzer's request.
            self._transport.write(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n")
            self._transport.close()

    async def _chat(self, request: Json, script: dict[str, str]) -> None:
        count = str(len(request["messages"]))
        await self._write(_HEAD + _completion({"role": "assistant", "content": ""}))
        if script["verb"] == "call":
            function = {"name": script["name"], "arguments": orjson.dumps({"ticket": script["ticket"]}).decode()}
            call = {"index": 0, "id": f"call_{time.monotonic_ns()}", "type": "function", "function": function}
            await self._write(_completion({"tool_calls": [call]}))
        elif script["verb"] == "answer":
            await self._write(b"".join(map(_chat_text, ("Read", " ", count, " messages", "."))))
        else:
            await self._stream(script, _chat_text)
        finish = "tool_calls" if script["verb"] == "call" else "stop"
        await self._write(_completion({}, finish) + http_chunk(b"data: [DONE]\n\n") + _END)

    async def _respond(self, request: Json, script: dict[str, str]) -> None:
        item: Json = {"type": "message", "id": _ITEM_ID, "role": "assistant", "content": []}
        if script["verb"] == "call":
            call = {"call_id": f"call_{time.monotonic_ns()}", "name": script["name"]}
            item = {"type": "function_call", **call, "arguments": orjson.dumps({"ticket": script["ticket"]}).decode()}
        await self._write(_HEAD + _named("output_item.added", output_index=0, item=item))
        if script["verb"] == "answer":
            await self._write(_response_text(f"Read {len(request['input'])} messages."))
        elif script["verb"] != "call":
            await self._stream(script, _response_text)
        ending = _named("completed", response={"status": "completed", "output": [item]})
        await self._write(_named("output_item.done", output_index=0, item=item) + ending + _END)

    async def _run(self, request: Json, script: dict[str, str]) -> None:
        run = {"threadId": request["threadId"], "runId": request["runId"]}
        message = {"messageId": "msg_0123456789abcdef01234567"}
        start = {"type": "TEXT_MESSAGE_START", **message, "role": "assistant"}
        await self._write(_HEAD + _frame({"type": "RUN_STARTED", **run}) + _frame(start))
        await self._stream(script, _event_text)
        await self._write(
            _frame({"type": "TEXT_MESSAGE_END", **message}) + _frame({"type": "RUN_FINISHED", **run}) + _END
        )

    async def _stream(self, script: dict[str, str], encode: Callable[[str], bytes]) -> None:
        count = int(script.get("n", 5))
        while script["verb"] == "endless":
            await self._write(http_chunk(b"x" * 65_536))
            await asyncio.sleep(0)
        if "rate" in script:
            # On a fixed clock, or a server that opens its streams quickly would get their deltas in cheap bunches.
            period = 1 / float(script["rate"])
            first = (math.floor(time.monotonic() / period) + float(script.get("at", 0))) * period
            for number in range(count):
                if number:
                    await asyncio.sleep(first + number * period - time.monotonic())
                await self._write(encode(f" {number}@{time.monotonic():.6f}"))
        elif "pad" in script:
            for number in range(count):
                await self._write(encode(f" {number}@{'x' * int(script['pad'])}"))
                await asyncio.sleep(0)
        else:
            for start in range(0, count, _DELTAS_PER_WRITE):
                await self._write(_ready_deltas(encode, start, min(start + _DELTAS_PER_WRITE, count)))
                await asyncio.sleep(0)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[-1])))
