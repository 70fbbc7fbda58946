"""Closes the connections that an ASGI application cannot: those with no request yet, and those that read nothing."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from agui_server.errors import HttpError
from agui_server.replies import error_reply

PATIENCE_AT_EXIT = 2.0
MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """uvicorn waits forever for a request's headers and for a peer to read, and keeps any amount of headers."""

    patience = 30.0

    _read_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _head_bytes = 0
    """What has come since the last whole head or piece of a body. Trailers count as a head."""

    def _abort_later(self, replacing: asyncio.TimerHandle | None) -> asyncio.TimerHandle:
        _cancel(replacing)
        return self.loop.call_later(self.patience, self.transport.abort)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read_timer = self._abort_later(None)

    def on_headers_complete(self) -> None:
        _cancel(self._read_timer)
        self._read_timer, self._head_bytes = None, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes > MAX_HEAD_BYTES:
            return  # Dropped until the read timer fires: to close now could take the refusal with it.
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self._refuse_head()
        # Between requests: part of the next head, or the rest of a body that was refused.
        if self._read_timer is None and self.cycle is not None and self.cycle.response_complete:
            self._read_timer = self._abort_later(None)

    def _refuse_head(self) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self.transport.abort()  # An answer is under way, so there can be no other.
            return
        message = f"The request line and headers are larger than the limit of {MAX_HEAD_BYTES} bytes"
        reply = error_reply(HttpError(431, "head-too-large", message, headers={"Connection": "close"}))
        headers = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
        self.transport.write(b"HTTP/1.1 431 Request Header Fields Too Large\r\n%b\r\n%b" % (headers, bytes(reply.body)))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self._abort_later(self._write_timer)

    def resume_writing(self) -> None:
        _cancel(self._write_timer)
        self._write_timer = None
        super().resume_writing()

    def shutdown(self) -> None:
        self.patience = min(self.patience, PATIENCE_AT_EXIT)
        if self._write_timer is not None:
            self._write_timer = self._abort_later(self._write_timer)
        if self.cycle is not None and self.cycle.more_body:
            self._read_timer = self._abort_later(self._read_timer)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._read_timer)
        _cancel(self._write_timer)
        super().connection_lost(exc)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()
