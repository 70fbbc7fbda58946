"""The event stream response. This is the hot path: every delta of every run goes through `EventStream.write`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import copy_context
from time import monotonic
from typing import Any, Protocol

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

from agui.protocol.sse import encode_events
from agui_server.eager import FINISHED, rest_of, start_eagerly
from agui_server.errors import HttpError
from agui_server.logs import log_event
from agui_server.replies import error_reply

KEEP_ALIVE = ServerSentEvent(comment="keep-alive", sep="\n").encode()
MAX_SEND_BYTES = 128 * 1024
"""A large event goes out in pieces, so that a slow reader shows progress and is not taken for a stalled one."""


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


class EventStream(EventSourceResponse):
    """Sends what a feed writes, in order, straight from the writing task unless the socket is blocked.

    sse-starlette gives the headers, the comment frame and the exit signal. Its sending is bypassed, here alone: it
    costs a cancel scope for each send and four tasks for each stream.

    `start` is called when the response is sent. It may still refuse, by raising `HttpError`.
    """

    def __init__(self, start: Callable[["EventStream"], Feed], *, keep_alive: float, stall_timeout: float) -> None:
        # no-transform keeps a compressing proxy from holding events back.
        super().__init__(iter(()), headers={"Cache-Control": "no-store, no-transform"}, ping=keep_alive, sep="\n")
        self._start = start
        self._stall_timeout = stall_timeout
        self._unsent: list[bytes] = []
        self._sender: asyncio.Task[None] | None = None
        self._last_send = 0.0
        self._ending = False

    @classmethod
    async def exit_signal(cls) -> None:
        """Wait until uvicorn is told to stop. An application hears of that only once its connections have closed."""
        await cls._listen_for_exit_signal()

    def write_events(self, events: list[dict[str, Any]]) -> Coroutine[Any, Any, None]:
        """The sink of a run."""
        return self.write(encode_events(events))

    async def write(self, frames: bytes) -> None:
        """Send whole frames. Waits only while the socket is blocked; they go out even if the caller is cancelled."""
        if not self.active:
            return
        if self._sender is None and len(frames) <= MAX_SEND_BYTES:
            # The usual case. It is `start_eagerly` written out, since each call here costs 1% of a delta.
            self._last_send = monotonic()
            try:
                sending = self._send({"type": "http.response.body", "body": frames, "more_body": True}).__await__()
                awaited = self._context.run(next, sending, FINISHED)
            except Exception as error:
                self._give_up(error)
                return
            sender = None if awaited is FINISHED else self._flush(rest_of(sending, awaited))
        else:
            self._unsent += [frames[at : at + MAX_SEND_BYTES] for at in range(0, len(frames), MAX_SEND_BYTES)]
            sender = self._flush()
        if sender:
            await asyncio.wait([sender])

    def _flush(self, first: Awaitable[None] | None = None) -> asyncio.Task[None] | None:
        if self._sender is None:
            self._sender = start_eagerly(self._send_unsent(first), self._context)
        return self._sender

    async def _send_unsent(self, first: Awaitable[None] | None) -> None:
        try:
            if first:
                self._last_send = monotonic()
                await first
            while self._unsent:
                self._last_send = monotonic()
                await self._send({"type": "http.response.body", "body": self._unsent.pop(0), "more_body": True})
            if self._ending:
                await self._send({"type": "http.response.body", "body": b"", "more_body": False})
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
            self._flush(send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}))
            if await self._tend_until(feed.replied, feed.done):
                self._ending, self.active = True, False
                if sender := self._flush():
                    await self._tend_until(sender)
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
        while not self._reader.done():
            if any(goal.done() for goal in goals):
                return True
            quiet = monotonic() - self._last_send
            if self._sender is None and quiet >= self.ping_interval:
                self._unsent.append(KEEP_ALIVE)
                self._flush()
                quiet = 0
            elif self._sender is not None and quiet >= self._stall_timeout:
                log_event(logging.WARNING, "stalled reader dropped", {"seconds": self._stall_timeout})
                return False
            pause = min(limit - quiet for limit in (self.ping_interval, self._stall_timeout) if limit > quiet)
            await asyncio.wait([*goals, self._reader], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
        return False


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
