"""A conversation over HTTP."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Unpack

from agui._http import Endpoint, read_at_most
from agui.client.conversation import Conversation, ThreadOptions
from agui.client.errors import HTTPError, StreamError
from agui.protocol import codec, wire
from agui.protocol.sse import Frame, FrameTooLarge, SSEDecoder

_MAX_ERROR_BYTES = 64 * 1024


class Client(Conversation):
    """One thread with the agent at `url`. `timeout` is the longest silence, in seconds; a run has no time limit."""

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 300.0,
        **options: Unpack[ThreadOptions],
    ) -> None:
        super().__init__(**options)
        self._endpoint = Endpoint(
            url, headers or {}, api_key=api_key, timeout=timeout, connect_timeout=min(timeout, 10)
        )

    async def close(self) -> None:
        await self._endpoint.close()

    async def _exchange(self, request: wire.RunInput) -> AsyncGenerator[Sequence[object], None]:
        from aiohttp import ClientError

        # Servers from before 1.0 require these two, and some take any `resume` for a resume.
        body: wire.RunInput = {"state": {}, "forwardedProps": {}, **request}
        if not body["resume"]:
            del body["resume"]
        try:
            async with await self._endpoint.post(codec.dumps(body)) as response:
                if response.status != 200:
                    text = await read_at_most(response, _MAX_ERROR_BYTES)
                    raise HTTPError(response.status, text.decode(errors="replace"))
                decoder = SSEDecoder()
                while data := await response.content.readany():
                    yield _parse(decoder.feed(data))
                yield _parse(decoder.end())
        except TimeoutError as error:
            raise StreamError("The server did not answer in time") from error
        except (ClientError, OSError) as error:
            raise StreamError(f"The connection failed: {error}") from error
        except (FrameTooLarge, codec.JsonError) as error:
            raise StreamError(f"The stream could not be read: {error}") from error


def _parse(frames: Iterable[Frame]) -> list[object]:
    return [codec.loads(frame.data) for frame in frames if frame.data.strip() not in (b"", b"[DONE]")]
