"""An upstream on loopback that answers each request with the next reply of a script."""

import asyncio
import json

from aiohttp import web

from agui.interrupts.pause import Call, Pause, Prompt
from agui.protocol import codec
from agui.protocol.reading import read_input
from agui.proxy import Remote
from agui.runtime.journal import Journal
from agui.runtime.run import Caller
from agui.runtime.source import Ending, Source
from agui.runtime.task import Runner
from agui.stores import MemoryStore
from tests.proxy.thread import Thread

STARTED = {"type": "RUN_STARTED", "threadId": "theirs", "runId": "theirs"}
FINISHED = {"type": "RUN_FINISHED", "threadId": "theirs", "runId": "theirs"}


def frames(events, end="\n\n"):
    return "".join(f"data: {json.dumps(event, separators=(',', ':'))}{end}" for event in events).encode()


def text(words, message_id="m"):
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"},
        *({"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": word} for word in words),
        {"type": "TEXT_MESSAGE_END", "messageId": message_id},
    ]


def call(call_id="c1", arguments='{"amount":20}', name="refund", **start):
    return [
        {"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": name, **start},
        {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": arguments},
        {"type": "TOOL_CALL_END", "toolCallId": call_id},
    ]


def result(call_id="c1", content="refunded"):
    return {"type": "TOOL_CALL_RESULT", "messageId": f"result-{call_id}", "toolCallId": call_id, "content": content}


def interrupted(*interrupts):
    return FINISHED | {"outcome": {"type": "interrupt", "interrupts": list(interrupts)}}


def approval(call_id="c1", **fields):
    return {"id": f"int-{call_id}", "reason": "tool_call", "toolCallId": call_id, **fields}


def run(*events):
    return [STARTED, *events, FINISHED]


def pause(**fields):
    return [STARTED, *call(), interrupted(approval(**fields))]


QUESTION = [STARTED, interrupted({"id": "confirm", "reason": "confirmation", "message": "Sure?"})]


class FrozenPause(Source):
    """Pauses as version 1 of the proxy did, for today's proxy to resume."""

    name = "agent"

    def __init__(self, private):
        self.private = private

    async def run(self, run):
        await run.emit(call())
        made = Call("c1", "refund", '{"amount":20}')
        pause = Pause(kind="approval", prompt=Prompt(reason="tool_call"), call=made, private=self.private)
        carry = {"v": 1, "thread": "their-thread", "run": "their-run", "pause": "p", "generation": 0}
        return Ending(pauses=[pause], carry=carry)


class Scripted:
    """A reply is a list of events, raw bytes, or an aiohttp handler."""

    def __init__(self):
        self.replies = []
        self.requests = []
        self.headers = []
        self.ports = []
        self.port = 0
        self.runner = Runner(["k" * 32], MemoryStore())
        self.remotes = []

    async def start(self):
        self._server = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", self.port).start()
        self.port = self._server.addresses[0][1]

    async def stop(self):
        await self._server.cleanup()
        for remote in self.remotes:
            await remote.close()

    def remote(self, **options):
        self.remotes.append(Remote(f"http://127.0.0.1:{self.port}/", **options))
        return self.remotes[-1]

    def thread(self, *replies, caller="ann", client_headers=None, source=None, **options):
        self.replies += replies
        source = source or self.remote(**options)

        async def post(request):
            events = []

            async def sink(batch):
                events.extend(codec.loads(codec.dumps(batch)))
                await asyncio.sleep(0)

            asked = read_input(codec.dumps(request))
            await self.runner.start(source, asked, Journal(sink), caller=Caller(caller), headers=client_headers).wait()
            return events

        return Thread(post)

    async def _handle(self, request):
        self.requests.append(await request.json())
        self.headers.append(request.headers)
        self.ports.append(request.transport.get_extra_info("peername")[1])
        reply = self.replies.pop(0)
        if callable(reply):
            return await reply(request)
        return web.Response(body=reply if isinstance(reply, bytes) else frames(reply), content_type="text/event-stream")


async def begin_stream(request, events):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(frames(events))
    return response
