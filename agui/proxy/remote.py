"""An AG-UI server behind this one, over HTTP."""

import logging
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agui._http import Endpoint, header_name
from agui.protocol import codec
from agui.protocol.sse import Frame, FrameTooLarge, SSEDecoder
from agui.protocol.wire import JsonObject
from agui.proxy import failures
from agui.proxy.failures import NotDelivered, UpstreamFailure
from agui.proxy.policy import Approvals
from agui.proxy.upstream import Upstream, as_names, check_seconds

if TYPE_CHECKING:
    import aiohttp

    from agui.runtime.run import Run

logger = logging.getLogger("agui.proxy")

_FIXED_HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "accept-encoding": "identity"}
_RESERVED_HEADERS = frozenset(
    {
        *_FIXED_HEADERS,
        "content-length",
        "content-encoding",
        "transfer-encoding",
        "connection",
        "upgrade",
        "te",
        "expect",
    }
)
# Below the five seconds after which uvicorn and Node drop an idle connection, since a POST is never sent twice.
_KEEP_ALIVE = 4
_GAVE_UP = (408, 499)
"""Statuses that say that someone stopped waiting, not that the request was refused."""
_NOT_JSON = object()


class Remote(Upstream):
    """Serves the AG-UI agent at `url`, with its stream repaired and its pauses sealed.

    Args:
        headers: Sent with every request, such as the upstream's API key.
        forward_headers: The names of the client's headers that go on. No others do.
        connect_timeout: Seconds to reach the upstream.
        idle_timeout: The longest that the upstream may be silent, in seconds.
        raw_events: Keep `RAW` events and `rawEvent` fields, which may hold prompts.
        expires_in: Seconds for which a pause can be answered.
        server_tools: Names that are the upstream's own tools, and so are never passed on as a client's.
        approvals: Rules for the upstream's pauses, by shell patterns for its tools' names. They cannot make it pause.
    """

    def __init__(
        self,
        url: str,
        *,
        name: str = "agent",
        description: str = "",
        headers: Mapping[str, str] | None = None,
        forward_headers: Iterable[str] = (),
        connect_timeout: float = 10.0,
        idle_timeout: float = 120.0,
        raw_events: bool = False,
        expires_in: float | None = None,
        server_tools: Iterable[str] = (),
        approvals: Approvals | None = None,
    ) -> None:
        super().__init__(
            name,
            description,
            raw_events=raw_events,
            expires_in=expires_in,
            server_tools=server_tools,
            approvals=approvals,
        )
        self._warn_of_rules()
        self.url = url
        own = {_check_header(key): value for key, value in (headers or {}).items()}
        self._forwarded = [_check_header(key) for key in as_names(forward_headers)]
        self._idle_timeout = check_seconds("idle_timeout", idle_timeout)
        self._endpoint = Endpoint(
            url,
            own | _FIXED_HEADERS,
            timeout=idle_timeout,
            connect_timeout=check_seconds("connect_timeout", connect_timeout),
            keep_alive=_KEEP_ALIVE,
            use_proxy=False,
        )
        if urlsplit(url).username and "authorization" in self._forwarded:
            raise ValueError("give the upstream's credentials in the URL or in an Authorization header, not both")

    async def exchange(self, request: JsonObject, run: "Run") -> AsyncGenerator[list[Any], None]:
        import aiohttp

        headers = {key: run.headers[key] for key in self._forwarded if key in run.headers}
        try:
            async with await self._endpoint.post(codec.dumps(request), headers) as response:
                await self._check_response(response)
                decoder, read = SSEDecoder(), response.content.readany
                while chunk := await read():
                    if frames := decoder.feed(chunk):
                        yield _decode(frames)
                if last := _decode(decoder.end()):
                    if last[-1] is _NOT_JSON:
                        raise UpstreamFailure("The upstream's stream stopped inside an event.", code=failures.CUT_OFF)
                    yield last
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            logger.warning("%s: cannot reach the upstream: %s", self.name, error)
            raise NotDelivered("The upstream cannot be reached.", code=failures.UNAVAILABLE) from None
        except TimeoutError:
            message = f"The upstream was silent for {self._idle_timeout:g} seconds."
            raise UpstreamFailure(message, code=failures.TIMEOUT) from None
        except aiohttp.ClientError as error:
            logger.warning("%s: the upstream's connection failed: %s", self.name, type(error).__name__)
            raise UpstreamFailure("The connection to the upstream was lost.", code=failures.CUT_OFF) from None
        except FrameTooLarge as error:
            raise UpstreamFailure(f"In the upstream's stream, {error}.", code=failures.INVALID_STREAM) from None

    async def close(self) -> None:
        await self._endpoint.close()

    async def _check_response(self, response: "aiohttp.ClientResponse") -> None:
        status = response.status
        if status != 200:
            logger.warning("%s: the upstream answered HTTP %d: %r", self.name, status, await response.content.read(500))
            message = f"The upstream answered HTTP {status}."
            if 400 <= status < 500 and status not in _GAVE_UP:
                raise NotDelivered(message, code=failures.FAILED)
            # A gateway also gives these for a request that it had already passed on.
            raise UpstreamFailure(message, code=failures.FAILED)
        if response.content_type in ("text/html", "application/json"):
            message = f"The upstream answered with {response.content_type}, not an event stream."
            raise UpstreamFailure(message, code=failures.INVALID_STREAM)


def _decode(frames: list[Frame]) -> list[Any]:
    """A frame that is not JSON keeps its place, so that the events before it still reach the client."""
    values = []
    for data, _, _ in frames:
        try:
            # Only the fast reader rounds huge integers, and a text delta has none that matter.
            value = codec.loads_fast(data) if data.startswith(b'{"type":"TEXT_MESSAGE_C') else codec.loads(data)
        except codec.JsonError:
            if not data.strip():
                continue
            value = "[DONE]" if data.strip() == b"[DONE]" else _NOT_JSON
        values.append(value)
    return values


def _check_header(name: str) -> str:
    if header_name(name) in _RESERVED_HEADERS:
        raise ValueError(f"header {name!r} is set by the proxy itself")
    return name.lower()
