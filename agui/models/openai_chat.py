"""Any endpoint that speaks OpenAI's chat-completions API."""

import asyncio
import os
import random
import re
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agui._http import Endpoint, read_at_most
from agui.models import _failures as failures
from agui.models._chat_reply import ReplyReader
from agui.models._chat_request import ChatMessages, Quirks, encode
from agui.models.base import Delta, Model, ModelError, ModelRequest
from agui.protocol import codec
from agui.protocol.sse import FrameTooLarge, SSEDecoder

if TYPE_CHECKING:
    from aiohttp import ClientResponse

OPENAI_URL = "https://api.openai.com/v1"
MAX_FRAME_BYTES = 16 * 1024 * 1024
MAX_RETRY_AFTER = 60.0

_FIRST_BACKOFF = 0.5
_MAX_LOGGED = 2000
_DRAIN_TIMEOUT = 0.25
_REASONING_FIELD_BY_HOST = {
    "openai.com": None,
    "openai.azure.com": None,
    "googleapis.com": None,
    "mistral.ai": None,
    "openrouter.ai": "reasoning",
    "groq.com": "reasoning",
    "cerebras.ai": "reasoning",
}


class _Rejected(Exception):
    """An answer with an error status."""

    def __init__(self, response: "ClientResponse", body: bytes) -> None:
        self.status = response.status
        self.body = body
        self.retry_after = _retry_after(response.headers)

    @property
    def is_transient(self) -> bool:
        return (self.status in (408, 409, 429) or self.status >= 500) and b"insufficient_quota" not in self.body

    @property
    def may_be_about_media(self) -> bool:
        return self.status in failures.BAD_REQUEST or (self.status in (404, 500) and b"support" in self.body)


class OpenAIChat(Model):
    """OpenAI, Ollama, vLLM, llama.cpp, OpenRouter, DeepSeek, Gemini's compatible endpoint, and others like them.

    Args:
        name: The model's name at the provider.
        base_url: What comes before `/chat/completions`. Defaults to `OPENAI_BASE_URL`, then to OpenAI.
        api_key: Defaults to `OPENAI_API_KEY`, but only for OpenAI and for `OPENAI_BASE_URL`.
        settings: More fields for the request body, such as `temperature`. `None` removes a field.
        headers: More request headers.
        timeout: The longest silence, in seconds. A reply that keeps coming has no time limit.
        connect_timeout: Seconds to wait for a connection.
        retries: How often to try again, before the reply's first byte.
        reasoning_field: The message field in which earlier reasoning is sent back; `None` sends none.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 300.0,
        connect_timeout: float = 10.0,
        retries: int = 2,
        reasoning_field: str | None = "auto",
    ) -> None:
        self._settings = {"stream_options": {"include_usage": True}, **(settings or {})}
        if reserved := sorted(self._settings.keys() & {"messages", "stream", "tools"}):
            raise ValueError(f"settings cannot set {', '.join(reserved)}")
        if retries < 0 or timeout <= 0 or connect_timeout <= 0:
            raise ValueError("retries cannot be negative, and timeouts must be above zero")
        configured = _completions_url(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        url = _completions_url(base_url) if base_url else configured
        at_openai = url == _completions_url(OPENAI_URL)
        if api_key is None and (at_openai or url == configured):
            api_key = os.environ.get("OPENAI_API_KEY")
        api_key = (api_key or "").strip()
        headers = headers or {}

        self._endpoint = Endpoint(url, headers, api_key=api_key, timeout=timeout, connect_timeout=connect_timeout)
        self._secrets = [secret for secret in (api_key, *headers.values()) if len(secret) >= 8]
        self._lacks_key = at_openai and not api_key and "authorization" not in map(str.lower, headers)
        self._retries = retries
        self.name = name
        self.provider = "openai" if at_openai else "openai-compatible"

        host = self._endpoint.host
        known = [field for domain, field in _REASONING_FIELD_BY_HOST.items() if f".{host}".endswith(f".{domain}")]
        self._follows_spelling = reasoning_field == "auto" and not known
        if reasoning_field == "auto":
            reasoning_field = known[0] if known else "reasoning_content"
        self._quirks = Quirks(
            reasoning_field=reasoning_field,
            reasoning_required=not known and "deepseek" in f"{host} {name}".lower(),
            signatures_required=host.endswith(".googleapis.com") or name.startswith(("gemini", "models/gemini")),
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        from aiohttp import ClientError

        if self._lacks_key:
            raise ModelError("The model has no API key; set OPENAI_API_KEY, or pass api_key= or base_url=")
        reader = ReplyReader()
        response, data = await self._open(request)
        read = response.content.readany
        try:
            if data.lstrip()[:1] == b"{":  # The server does not stream, or sent an error with HTTP 200.
                last: list[Delta] = []
                reader.read(codec.loads(data + await read_at_most(response, MAX_FRAME_BYTES)), last)
                reader.done = True
            else:
                decoder = SSEDecoder(MAX_FRAME_BYTES, error_field=True)  # As older llama.cpp reports a failure.
                last = []
                while data:
                    batch = reader.feed(decoder.feed(data))
                    if reader.done:
                        last = batch
                        break
                    if batch:
                        yield batch
                    data = await read()
                else:
                    last = reader.feed(decoder.end())
            if last := last + reader.end():
                yield last
            if reader.error:
                raise self._logged(reader.error, reader.error_detail)
            if self._follows_spelling and reader.reasoning_field:
                self._quirks.reasoning_field = reader.reasoning_field
            if not response.content.is_eof():  # The connection can be reused only once the body has ended.
                with suppress(ClientError, OSError):
                    await asyncio.wait_for(read(), _DRAIN_TIMEOUT)
        except TimeoutError as error:
            raise self._logged(failures.timed_out(), error) from None
        except (ClientError, OSError) as error:
            raise self._logged(failures.cut_off(), error) from None
        except (FrameTooLarge, codec.JsonError) as error:
            raise self._logged(failures.unreadable(), error) from None
        finally:
            response.close()  # A finished response has already given its connection back.

    async def close(self) -> None:
        await self._endpoint.close()

    async def _open(self, request: ModelRequest) -> tuple["ClientResponse", bytes]:
        """The response and its first bytes. Nothing has reached the client yet, so trying again is safe."""
        from aiohttp import ClientError, ClientSSLError, ConnectionTimeoutError

        body, has_media = self._body(request, media=True)
        attempt = 0
        while True:
            wait = min(_FIRST_BACKOFF * 2 ** min(attempt, 10), 8) * random.uniform(0.75, 1)
            try:
                return await self._attempt(body)
            except _Rejected as rejected:
                detail: object = rejected.body
                failure, retry = failures.from_status(rejected.status), rejected.is_transient
                if has_media and rejected.may_be_about_media:
                    # History is resent on every run, so one attachment would otherwise fail the thread for good.
                    self._log(f"{failure}; trying again with notes in place of attachments", detail)
                    body, has_media = self._body(request, media=False)
                    continue
                wait = wait if rejected.retry_after is None else rejected.retry_after
            except (ClientError, OSError) as error:
                silent = isinstance(error, TimeoutError) and not isinstance(error, ConnectionTimeoutError)
                detail, failure = error, failures.timed_out() if silent else failures.unreachable()
                retry = not silent and not isinstance(error, ClientSSLError)
            if not retry or attempt >= self._retries or wait > MAX_RETRY_AFTER:
                raise self._logged(failure, detail)
            attempt += 1
            self._log(f"{failure}; trying again in {wait:.1f} s", detail)
            await asyncio.sleep(wait)

    async def _attempt(self, body: bytes) -> tuple["ClientResponse", bytes]:
        response = await self._endpoint.post(body)
        try:
            if response.status != 200:
                raise _Rejected(response, await read_at_most(response, 2 * _MAX_LOGGED))
            data = await response.content.readany()
            while data.isspace():  # Some gateways keep a slow reply alive with blank lines.
                data = await response.content.readany()
            return response, data
        except BaseException:
            response.close()
            raise

    def _body(self, request: ModelRequest, *, media: bool) -> tuple[bytes, bool]:
        chat = ChatMessages(request, self._quirks, media=media)
        body = {"model": self.name, "stream": True, **self._settings, "messages": chat.messages}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
                }
                for tool in request.tools
            ]
        else:  # OpenAI refuses these in a request that has no tools.
            body["tool_choice"] = body["parallel_tool_calls"] = None
        return encode({key: value for key, value in body.items() if value is not None}), chat.has_media

    def _logged(self, failure: ModelError, detail: object) -> ModelError:
        self._log(str(failure), detail)
        return failure

    def _log(self, what: str, detail: object) -> None:
        # An aiohttp error's repr holds the request's headers.
        text = f"{type(detail).__name__}: {detail}" if isinstance(detail, Exception) else repr(detail)
        text = re.sub(r"(?<!\\)\\+/", "/", text)  # Some JSON encoders escape the slashes of a key.
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        failures.logger.warning("%s: %s (%s)", self.name, what, text[:_MAX_LOGGED].replace("\n", " "))


def _completions_url(base_url: str) -> str:
    address = urlsplit(base_url.strip())
    path = address.path.rstrip("/").removesuffix("/chat/completions")
    return address._replace(path=f"{path}/chat/completions").geturl()


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
