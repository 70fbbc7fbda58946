"""Making sure that the reading of a streamed body ends."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiohttp import ClientResponse, StreamReader

_CHECKS_PER_TIMEOUT = 8


def watch_body(response: "ClientResponse") -> None:
    """Make sure that reading the body ends: when the peer falls silent, and when the connection goes.

    This takes over the read timeout, which may then come an eighth late. aiohttp sets a new timer for every read,
    which costs more than to parse the delta that was read.
    """
    connection = response.connection
    if connection is None or (protocol := connection.protocol) is None:
        return None
    body = response.content

    def fail_unless_whole(_: object = None) -> None:
        # On broken chunk framing aiohttp closes the connection, but leaves the body's reader waiting for ever.
        from aiohttp import ClientPayloadError

        if not body.is_eof() and body.exception() is None:
            body.set_exception(ClientPayloadError("The connection closed before the body ended"))

    closed = protocol.closed
    if closed is None or protocol.transport is None:
        return fail_unless_whole()
    closed.remove_done_callback(_ignore_failure)  # A pooled connection comes here once for each request.
    closed.add_done_callback(_ignore_failure)
    closed.add_done_callback(fail_unless_whole)
    connection.add_callback(partial(_stop_watching, closed, fail_unless_whole))
    if timeout := protocol.read_timeout:
        protocol.read_timeout = None
        connection.add_callback(_SilenceWatch(body, protocol.transport, timeout).stop)
    return None


def _ignore_failure(closed: asyncio.Future[None]) -> None:
    if not closed.cancelled():
        closed.exception()  # Or asyncio would log every reset of an idle connection.


def _stop_watching(closed: asyncio.Future[None], callback: Callable[[object], None]) -> None:
    closed.remove_done_callback(callback)


class _SilenceWatch:
    __slots__ = ("_body", "_interval", "_quiet_checks", "_seen", "_timer", "_transport")

    def __init__(self, body: "StreamReader", transport: asyncio.Transport, timeout: float) -> None:
        self._body = body
        self._transport = transport
        self._interval = timeout / _CHECKS_PER_TIMEOUT
        self._seen = body.total_bytes
        self._quiet_checks = 0
        self._timer = asyncio.get_running_loop().call_later(self._interval, self._check)

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        from aiohttp import SocketTimeoutError

        if self._transport.is_closing():
            return
        # While we read nothing because our own reader is behind, the silence is not the peer's.
        quiet = self._body.total_bytes == self._seen and self._transport.is_reading()
        self._seen, self._quiet_checks = self._body.total_bytes, self._quiet_checks + 1 if quiet else 0
        if self._quiet_checks == _CHECKS_PER_TIMEOUT:
            self._body.set_exception(SocketTimeoutError("Timeout on reading data from socket"))
        else:
            self._timer = asyncio.get_running_loop().call_later(self._interval, self._check)
