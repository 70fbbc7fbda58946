"""What the models that speak HTTP share: settings, keys, the connection, retries and the path of a delta."""

import asyncio
import inspect
import os
import random
import re
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from agui._http import Endpoint, bearer, read_at_most
from agui.models import _failures as failures
from agui.models._failures import Failure
from agui.models._fallback import first_accepted
from agui.models._profiles import ProfileName, find_profile
from agui.models._shaping import Api, shape
from agui.models.base import Delta, Model, ModelError, ModelRequest, Usage
from agui.protocol import codec
from agui.protocol.sse import FrameTooLarge, SSEDecoder
from agui.protocol.wire import JsonObject

if TYPE_CHECKING:
    from aiohttp import ClientResponse

OPENAI_URL = "https://api.openai.com/v1"
MAX_FRAME_BYTES = 16 * 1024 * 1024
MAX_RETRY_AFTER = 60.0

_FIRST_BACKOFF = 0.5
_MAX_ERROR_BYTES = 64 * 1024
_DRAIN_TIMEOUT = 0.25
_ROUTE = re.compile(r"(/chat/completions|/responses)?/*$")
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


class Reader(Protocol):
    """Turns one API's stream into deltas. After a failure it keeps `error` and is `done`."""

    done: bool
    error: Failure | None

    def feed(self, data: bytes) -> list[Delta]:
        """The next bytes; none at the end of the body, after which it is `done`. Raises `FrameTooLarge`."""

    def read_whole(self, body: object) -> list[Delta]:
        """The reply of a server that does not stream, or an error that came with HTTP 200."""

    def end(self) -> list[Delta]:
        """The last deltas. Sets `error` unless the reply was whole."""


class _Reply(NamedTuple):
    """A reply that has begun."""

    response: "ClientResponse"
    reader: Reader
    first: list[Delta]
    """All of it, if the reader is done."""
    restore: Callable[[list[Delta]], list[Delta]] | None
    key: str


class HttpModel(Model):
    _route: ClassVar[str]
    _api: ClassVar[Api]
    _reserved: ClassVar[frozenset[str]]
    """The fields of a request that `settings` may not set."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | Callable[[], str | Awaitable[str]] | None = None,
        settings: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 300.0,
        connect_timeout: float = 10.0,
        retries: int = 2,
        reasoning_field: str | None = "auto",
        profile: ProfileName | None = None,
    ) -> None:
        """
        Args:
            name: The model's name at the provider.
            base_url: What comes before the API's route. Defaults to `OPENAI_BASE_URL`, then to OpenAI.
            api_key: The key, or a sync or async function that is asked for it before each request. Defaults to
                `OPENAI_API_KEY`, but only for OpenAI and for `OPENAI_BASE_URL`.
            settings: More fields for the request body, such as `temperature`. `None` removes a field.
            headers: More request headers.
            timeout: The longest silence, in seconds. A reply that keeps coming has no time limit.
            connect_timeout: Seconds to wait for a connection.
            retries: How often to try again, before the reply's first delta.
            reasoning_field: The message field in which earlier visible reasoning is sent back; `None` sends none.
            profile: The family of a model whose name does not tell, such as "mistral".
        """
        self._settings = dict(settings or {})
        if reserved := sorted(self._settings.keys() & self._reserved):
            raise ValueError(f"settings cannot set {', '.join(reserved)}")
        if retries < 0 or timeout <= 0 or connect_timeout <= 0:
            raise ValueError("retries cannot be negative, and timeouts must be above zero")
        configured = self._url(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        url = self._url(base_url) if base_url else configured
        at_openai = url == self._url(OPENAI_URL)
        if api_key is None and (at_openai or url == configured):
            api_key = os.environ.get("OPENAI_API_KEY")
        self._get_key = api_key if callable(api_key) else None
        key = "" if callable(api_key) else (api_key or "").strip()
        headers = headers or {}

        self._endpoint = Endpoint(url, headers, api_key=key, timeout=timeout, connect_timeout=connect_timeout)
        address = urlsplit(url)
        authorized = "authorization" in map(str.lower, headers)
        if self._get_key and (authorized or address.username):
            raise ValueError("With a function as api_key, give no Authorization header and no credentials in the URL")
        in_url = [unquote(address.password or ""), *(value for _, value in parse_qsl(address.query))]
        self._secrets = [key, *in_url, *(value.rpartition(" ")[2] for value in headers.values()), *headers.values()]
        self._lacks_key = at_openai and not (key or self._get_key or authorized)
        self._retries = retries
        self._profile = find_profile(name, self._endpoint.host, profile)
        if reasoning_field != "auto":
            self._profile = replace(self._profile, reasoning_field=reasoning_field)
        self.name = name
        self.provider = "openai" if at_openai else "openai-compatible"

    @abstractmethod
    def _body(self, request: ModelRequest) -> JsonObject:
        """The body for a shaped request, with the settings. Fields that are None are left out."""

    @abstractmethod
    def _reader(self, decoder: SSEDecoder) -> Reader: ...

    def _explained(self, failure: Failure, request: ModelRequest) -> Failure:
        """The failure, or one that names a cause which the request shows."""
        return failure

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        from aiohttp import ClientError

        if self._lacks_key:
            raise ModelError("The model has no API key; set OPENAI_API_KEY, or pass api_key= or base_url=")
        response, reader, batch, restore, key = await first_accepted(request, self._api, self._open)
        read, feed = response.content.readany, reader.feed
        try:
            if not reader.done:
                while not reader.done:  # This runs for every delta.
                    if batch:
                        yield restore(batch) if restore else batch
                    batch = feed(await read())
                batch += reader.end()
            if batch:
                yield restore(batch) if restore else batch
            if reader.error:
                raise self._logged(reader.error, key)
            if not response.content.is_eof():  # The connection can be reused only once the body has ended.
                with suppress(ClientError, OSError):
                    await asyncio.wait_for(read(), _DRAIN_TIMEOUT)
        except (ClientError, OSError, FrameTooLarge) as error:
            raise self._logged(_failure_of(error, answered=True), key) from None
        finally:
            response.close()  # A finished response has already given its connection back.

    async def close(self) -> None:
        await self._endpoint.close()

    async def _open(self, request: ModelRequest, may_retry: bool) -> _Reply:
        """Nothing has reached the client yet, so trying again is safe."""
        shaped = shape(request, self._profile, self._api)
        fields = self._body(shaped.request)
        if not request.tools:  # OpenAI refuses these in a request that has no tools.
            fields["tool_choice"] = fields["parallel_tool_calls"] = None
        body = _encode({name: value for name, value in fields.items() if value is not None})
        attempt = 0
        while True:
            key = await self._fresh_key() if self._get_key else ""
            try:
                return _Reply(*await self._attempt(body, key), shaped.restore, key)
            except Failure as error:
                failure = self._explained(error, request)
            wait = failure.retry_after
            if wait is None:
                wait = min(_FIRST_BACKOFF * 2 ** min(attempt, 10), 8) * random.uniform(0.75, 1)
            again = failure.transient and (may_retry or not failure.may_be_about_content)
            if not again or attempt >= self._retries or wait > MAX_RETRY_AFTER:
                raise self._logged(failure, key)
            attempt += 1
            self._logged(failure, key, f"; trying again in {wait:.1f} s")
            await asyncio.sleep(wait)

    async def _attempt(self, body: bytes, key: str) -> tuple["ClientResponse", Reader, list[Delta]]:
        from aiohttp import ClientError

        response = None
        try:
            response = await self._endpoint.post(body, bearer(key))
            try:
                return response, *await self._begin(response)
            except BaseException:
                response.close()
                raise
        except (ClientError, OSError, FrameTooLarge, codec.JsonError) as error:
            raise _failure_of(error, answered=response is not None) from None

    async def _begin(self, response: "ClientResponse") -> tuple[Reader, list[Delta]]:
        """Read up to the first deltas. A failure before them is as good as an error status."""
        if response.status != 200:
            failure = failures.from_error(await read_at_most(response, _MAX_ERROR_BYTES), response.status)
            failure.retry_after = _retry_after(response.headers)
            raise failure
        reader = self._reader(SSEDecoder(MAX_FRAME_BYTES, error_field=True))  # As older llama.cpp reports a failure.
        read = response.content.readany
        while (data := await read()).isspace():  # Some gateways keep a slow reply alive with blank lines.
            pass
        if data.lstrip()[:1] == b"{":
            batch = reader.read_whole(codec.loads(data + await read_at_most(response, MAX_FRAME_BYTES)))
        else:
            batch = reader.feed(data)
            while not (batch or reader.done):
                batch = reader.feed(await read())
        if reader.done:
            batch += reader.end()
            error = reader.error
            if error and (error.transient or error.status or not batch) and all(type(d) is Usage for d in batch):
                raise error
        return reader, batch

    async def _fresh_key(self) -> str:
        assert self._get_key is not None
        try:
            get = self._get_key  # A sync one may block while it renews its token.
            key = get() if inspect.iscoroutinefunction(get) else await asyncio.to_thread(get)
            key = await key if inspect.isawaitable(key) else key
            if not (isinstance(key, str) and bearer(key.strip())):
                raise TypeError("the function must return the key as text")
        except Exception as error:
            raise self._logged(Failure("The model's API key could not be obtained").because(error), "") from None
        return key.strip()

    def _logged(self, failure: Failure, key: str, then: str = "") -> Failure:
        failures.log(self.name, failure, [key, *self._secrets], then)
        return failure

    def _url(self, base_url: str) -> str:
        address = urlsplit(base_url.strip())
        return address._replace(path=_ROUTE.sub(self._route, address.path, count=1)).geturl()


def _failure_of(error: Exception, *, answered: bool) -> Failure:
    from aiohttp import ClientPayloadError, ClientSSLError, ConnectionTimeoutError

    if isinstance(error, TimeoutError) and not isinstance(error, ConnectionTimeoutError):
        failure = failures.timed_out()
    elif isinstance(error, FrameTooLarge | codec.JsonError) or (isinstance(error, ClientPayloadError) and not answered):
        failure = failures.unreadable()
    elif answered:
        failure = failures.cut_off()
    else:
        failure = failures.unreachable(transient=not isinstance(error, ClientSSLError))
    return failure.because(error)


def _encode(body: JsonObject) -> bytes:
    """JSON without lone surrogates. Browsers make them by cutting an emoji in half, and providers refuse them."""
    try:
        return codec.dumps_plain(body)
    except TypeError:
        return _ESCAPES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], codec.dumps(body))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
