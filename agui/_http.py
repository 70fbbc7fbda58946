"""Outgoing HTTP for long streams. aiohttp is imported on first use, which keeps start-up quick."""

import asyncio
import io
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agui._http_body import watch_body
from agui._per_loop import PerLoop

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

_LARGE_BODY = 1 << 20


class Endpoint:
    """A pool of connections to one URL, with no cap on their number and no limit on a stream's total time."""

    def __init__(
        self, url: str, headers: Mapping[str, str], *, api_key: str | None, timeout: float, connect_timeout: float
    ) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("The URL must start with http:// or https:// and name a host")
        self._headers = {"content-type": "application/json", "accept": "text/event-stream"}
        bearer = {"authorization": f"Bearer {api_key}"} if api_key else {}
        for name, value in {**bearer, **headers}.items():
            if not (name + value).isprintable():
                raise ValueError(f"The header {name!r} holds a line break or another control character")
            self._headers[name.lower()] = value
        if address.username and "authorization" in self._headers:
            raise ValueError("Give credentials in the URL or as a key or header, not both")
        self.host = address.hostname
        self._url = url
        self._timeouts = (timeout, connect_timeout)
        # Not a bound method: a cycle would keep a dropped endpoint's sockets open until a garbage collection.
        self._sessions = PerLoop(lambda: _session(timeout, connect_timeout), lambda session: session.close())

    async def post(self, body: bytes) -> "ClientResponse":
        """The response, once its headers are in. Redirects are not followed: they would carry the headers elsewhere."""
        session = await self._sessions.get()
        data = io.BytesIO(body) if len(body) > _LARGE_BODY else body
        async with asyncio.timeout(sum(self._timeouts)):  # aiohttp's read timeout starts only once the body is sent.
            response = await session.post(
                self._url, data=data, headers=self._headers, proxy=self._proxy, allow_redirects=False
            )
        watch_body(response)
        return response

    async def close(self) -> None:
        await self._sessions.close()

    @cached_property
    def _proxy(self) -> str | None:
        # aiohttp's own trust_env looks this up again, on a thread, for every request.
        from urllib.request import getproxies, proxy_bypass

        proxy = getproxies().get(urlsplit(self._url).scheme)
        if not proxy or _is_loopback(self.host) or proxy_bypass(self.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


async def read_at_most(response: "ClientResponse", limit: int) -> bytes:
    """The start of a body: `limit` bytes, or all of it if it is shorter."""
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _session(timeout: float, connect_timeout: float) -> "ClientSession":
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, connect=connect_timeout, sock_read=timeout),
        cookie_jar=aiohttp.DummyCookieJar(),  # One pool serves every caller.
    )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
