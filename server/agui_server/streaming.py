"""The event stream response. This is the hot path: every delta of every run goes through `EventStream.write`."""

import asyncio
import logging
import types
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import closing, suppress
from contextvars import copy_context
from time import monotonic
from typing import Any, NoReturn, Protocol

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agui.protocol.sse import encode_events
from agui_server.errors import HttpError
from agui_server.logs import log_event
from agui_server.replies import error_reply

KEEP_ALIVE = ServerSentEvent(comment="keep-alive", sep="\n").encode()
MAX_SEND_BYTES = 128 * 1024
"""A large event goes out in pieces, so that a slow reader shows progress and is not taken for a stalled one."""
# no-transform keeps a compressing proxy from holding events back.
_HEADERS = EventSourceResponse(iter(()), headers={"Cache-Control": "no-store, no-transform"}).raw_headers
_FINISHED = object()
_ENDS = frozenset({"TEXT_MESSAGE_END", "TOOL_CALL_END", "RUN_FINISHED"})


class Feed(Protocol):
    """What writes to a stream: a run, or the replay of one."""

    @property
    def replied(self) -> asyncio.Future[Any]:
        """Done after the last write."""

    @property
    def done(self) -> asyncio.Future[Any]:
        """Done when no work is left that the process should stay up for."""

    def disconnect(self) -> None:
        """The reader left or stalled before the last write."""


class EventStream(Response):
    """Sends what a feed writes, in order, straight from the writing task unless the socket is blocked.

    sse-starlette gives the headers, the comment frame and the exit signal. Its sending is bypassed, here alone: it
    costs a cancel scope for each send and four tasks for each stream.

    `start` is called when the response is sent. It may still refuse, by raising `HttpError`.
    """

    media_type = "text/event-stream"

    def __init__(self, start: Callable[["EventStream"], Feed], *, keep_alive: float, stall_timeout: float) -> None:
        self.status_code, self.background, self.raw_headers = 200, None, list(_HEADERS)
        self.active = True
        self._start = start
        self._keep_alive = keep_alive
        self._stall_timeout = stall_timeout
        self._held = b""
        self._unsent: list[Message] = []
        self._sender: asyncio.Task[None] | None = None
        self._woken: asyncio.Future[None] | None = None
        self._last_send = 0.0

    @staticmethod
    async def exit_signal() -> None:
        """Wait until uvicorn is told to stop. An application hears of that only once its connections have closed.

        sse-starlette hears at once, and ends its responses. So this is one of them, with no events and no reader.
        """

        async def never() -> NoReturn:
            while True:
                await asyncio.Event().wait()

        async def silence() -> AsyncIterator[bytes]:
            yield await never()

        async def discard(_: Message) -> None:
            pass

        await EventSourceResponse(silence())({"type": "http", "method": "GET"}, never, discard)

    def write_events(self, events: Sequence[Mapping[str, object]]) -> Coroutine[Any, Any, None]:
        """The sink of a run."""
        frames = encode_events(events)
        return self._write_soon(frames) if events and events[-1]["type"] in _ENDS else self.write(frames)

    async def _write_soon(self, frames: bytes) -> None:
        """They share a send with whatever follows in this turn of the loop, such as the end of the stream."""
        if self._sender or len(self._held) + len(frames) > MAX_SEND_BYTES:
            await self.write(frames)
        else:
            self._held += frames
            self._wake()

    async def write(self, frames: bytes) -> None:
        """Send whole frames. Waits only while the socket is blocked; they go out even if the caller is cancelled."""
        if self._held:
            frames = self._take_held() + frames
        if len(frames) <= MAX_SEND_BYTES:
            self._put({"type": "http.response.body", "body": frames, "more_body": True})
        else:
            for at in range(0, len(frames), MAX_SEND_BYTES):
                self._put({"type": "http.response.body", "body": frames[at : at + MAX_SEND_BYTES], "more_body": True})
        if self._sender and self.active:
            await asyncio.wait([self._sender])

    def _take_held(self) -> bytes:
        frames, self._held = self._held, b""
        return frames

    def _put(self, message: Message) -> None:
        """Send at once if that needs no waiting, and otherwise leave it to the sender.

        To await the send would lose the frame when the writer is cancelled, and a task or a queue costs every delta
        a turn of the event loop. So the send is begun by hand. One that has to wait ends in another task than it began.
        """
        if not self.active:
            return
        if self._sender:
            self._unsent.append(message)
            return
        self._last_send = monotonic()
        try:
            sending = self._send(message).__await__()
            awaited = self._context.run(next, sending, _FINISHED)
        except Exception as error:
            self._give_up(error)
            return
        if awaited is not _FINISHED:
            self._sender = asyncio.create_task(self._send_unsent(sending, awaited), context=self._context)

    async def _send_unsent(self, sending: Generator[object, None, None], awaited: object) -> None:
        try:
            await _rest_of(sending, awaited)
            while self._unsent:
                self._last_send = monotonic()
                await self._send(self._unsent.pop(0))
        except Exception as error:
            self._give_up(error)
        finally:
            self._sender = None

    def _give_up(self, error: Exception) -> None:
        # An OSError is how ASGI 2.4 says that the reader has left.
        if not isinstance(error, OSError):
            log_event(logging.ERROR, "send failed", {}, error=error)
        self.active = False
        self._reader.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            feed = self._start(self)
        except HttpError as refusal:
            return await error_reply(refusal)(scope, receive, send)
        del self._start  # it holds the request
        self._send, self._context = send, copy_context()
        self._reader = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            self._put({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            if await self._tend_until(feed.replied, feed.done):
                self._put({"type": "http.response.body", "body": self._take_held(), "more_body": False})
                self.active = False
                if self._sender:
                    await self._tend_until(self._sender)
        finally:
            self.active = False
            self._reader.cancel()
            if self._sender:
                self._sender.cancel()
            if not feed.replied.done():
                feed.disconnect()
        # uvicorn waits for this call before it exits, and FastAPI before it closes a route's dependencies.
        if not feed.done.done():
            await asyncio.wait([feed.done])
        if self.background is not None:
            await self.background()
        return None

    async def _tend_until(self, *goals: asyncio.Future[Any]) -> bool:
        """Keep the connection alive until one of the goals is done. False if the reader left or stalled first."""
        loop = asyncio.get_running_loop()
        for watched in (*goals, self._reader):
            watched.add_done_callback(self._wake)
        while not self._reader.done():
            if any(goal.done() for goal in goals):
                return True
            if self._held:
                self._put({"type": "http.response.body", "body": self._take_held(), "more_body": True})
            quiet = monotonic() - self._last_send
            if self._sender is None and quiet >= self._keep_alive:
                self._put({"type": "http.response.body", "body": KEEP_ALIVE, "more_body": True})
                quiet = 0
            elif self._sender is not None and quiet >= self._stall_timeout:
                log_event(logging.WARNING, "stalled reader dropped", {"seconds": self._stall_timeout})
                return False
            pause = min(limit - quiet for limit in (self._keep_alive, self._stall_timeout) if limit > quiet)
            self._woken, timer = loop.create_future(), loop.call_later(pause, self._wake)
            try:
                await self._woken  # Not `asyncio.wait`, which costs an open stream a kilobyte more.
            finally:
                timer.cancel()
        return False

    def _wake(self, _: object = None) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


@types.coroutine
def _rest_of(begun: Generator[object, None, None], awaited: object) -> Generator[object, None, None]:
    """Go on with a coroutine that was begun by hand, and stopped at `awaited`."""
    with closing(begun):
        with suppress(Exception):  # Once resumed, the coroutine reads the failure from its future.
            yield awaited
        yield from begun
