"""Outgoing HTTP for long streams. aiohttp is imported on first use, which keeps start-up quick."""

import asyncio
import io
import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agui._http_body import watch_body
from agui._per_loop import PerLoop
from agui._trace_context import trace_headers

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

MAX_HEADER_BYTES = 64 * 1024

_LARGE_BODY = 1 << 20
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Endpoint:
    """A pool of connections to one URL, with no cap on their number and no limit on a stream's total time.

    Its errors never quote a URL, which may hold a password or a key.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        api_key: str | None = None,
        timeout: float,
        connect_timeout: float,
        keep_alive: float = 15.0,
        use_proxy: bool = True,
    ) -> None:
        self.host = _host(url)
        self._url = url
        self._use_proxy = use_proxy
        given = bearer(api_key) | {header_name(name): _header_value(name, value) for name, value in headers.items()}
        self._headers = {"content-type": "application/json", "accept": "text/event-stream"} | given
        if urlsplit(url).username and "authorization" in self._headers:
            raise ValueError("Give credentials in the URL or as a key or header, not both")
        self._opening_timeout = timeout + connect_timeout
        # Not a bound method: a cycle would keep a dropped endpoint's sockets open until a garbage collection.
        self._sessions = PerLoop(
            partial(_session, timeout, connect_timeout, keep_alive), lambda session: session.close()
        )

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> "ClientResponse":
        """The response, once its headers are in. `headers`, in lower case, yield to the endpoint's own.

        Redirects are not followed: they would carry the headers elsewhere.
        """
        import aiohttp

        session = await self._sessions.get()
        data = io.BytesIO(body) if len(body) > _LARGE_BODY else body
        headers = {**(headers or {}), **trace_headers(), **self._headers}
        try:
            async with asyncio.timeout(self._opening_timeout):  # aiohttp's starts only once the body is sent.
                response = await session.post(
                    self._url, data=data, headers=headers, proxy=self._proxy, allow_redirects=False
                )
        except aiohttp.ClientHttpProxyError as error:
            raise aiohttp.ClientConnectionError(f"the proxy answered HTTP {error.status}") from None
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise aiohttp.ClientConnectionError("the URL, or that of the proxy, is not valid") from None
        except aiohttp.ConnectionTimeoutError:
            raise aiohttp.ConnectionTimeoutError("no connection was made in time") from None
        except aiohttp.ClientResponseError:
            problem = f"the response is not HTTP, or has a header over {MAX_HEADER_BYTES:,} bytes"
            raise aiohttp.ClientPayloadError(problem) from None
        watch_body(response)
        return response

    async def close(self) -> None:
        await self._sessions.close()

    @cached_property
    def _proxy(self) -> str | None:
        # aiohttp's own trust_env looks this up again, on a thread, for every request.
        from urllib.request import getproxies, proxy_bypass

        proxy = getproxies().get(urlsplit(self._url).scheme) if self._use_proxy else None
        if not proxy or _is_loopback(self.host) or proxy_bypass(self.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def bearer(api_key: str | None) -> dict[str, str]:
    return {"authorization": _header_value("authorization", f"Bearer {api_key}")} if api_key else {}


def header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name.partition(':')[0][:40]!r} is not a header name on its own")
    return name.lower()


async def read_at_most(response: "ClientResponse", limit: int) -> bytes:
    """The start of a body: `limit` bytes, or all of it if it is shorter."""
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _header_value(name: str, value: object) -> str:
    if not isinstance(value, str) or _CONTROL.search(value):
        raise ValueError(f"The header {name!r} must be one line of text, with no control character")
    return value


def _host(url: str) -> str:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address.hostname
    raise ValueError("The URL must look like http://host:port/path or https://host/path")


def _session(timeout: float, connect_timeout: float, keep_alive: float) -> "ClientSession":
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=keep_alive),
        timeout=aiohttp.ClientTimeout(total=None, connect=connect_timeout, sock_read=timeout),
        cookie_jar=aiohttp.DummyCookieJar(),  # One pool serves every caller.
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
