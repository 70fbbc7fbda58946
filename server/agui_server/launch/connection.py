"""Closes the connections that an ASGI application cannot: those with no request yet, and those that read nothing."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PATIENCE_AT_EXIT = 2.0


class Connection(HttpToolsProtocol):
    """uvicorn waits forever for a request's headers, and for a peer to take what has been written."""

    patience = 30.0

    _read_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def _abort_later(self, replacing: asyncio.TimerHandle | None) -> asyncio.TimerHandle:
        _cancel(replacing)
        return self.loop.call_later(self.patience, self.transport.abort)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read_timer = self._abort_later(None)

    def on_headers_complete(self) -> None:
        _cancel(self._read_timer)
        self._read_timer = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Between requests: part of the next head, or the rest of a body that was refused.
        if self._read_timer is None and self.cycle is not None and self.cycle.response_complete:
            self._read_timer = self._abort_later(None)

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
