"""Sends a request to a URL or into an ASGI app, and gives the response as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

from agui._http import Endpoint
from agui.conformance.report import CheckError
from agui.protocol import codec

AsgiApp = Callable[[Any, Any, Any], Awaitable[None]]


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: AsyncIterator[bytes]


class Broken(Exception):
    """No response came, or it was cut off."""


class Transport(Protocol):
    def post(self, body: bytes, headers: Mapping[str, str]) -> AbstractAsyncContextManager[Response]: ...


class HttpTransport:
    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._timeout = timeout

    @asynccontextmanager
    async def post(self, body: bytes, headers: Mapping[str, str]) -> AsyncIterator[Response]:
        from aiohttp import ClientError

        try:
            endpoint = Endpoint(self._url, headers, api_key=None, timeout=self._timeout, connect_timeout=self._timeout)
        except ValueError as error:
            raise CheckError(str(error)) from None
        try:
            async with await endpoint.post(body) as response:
                received = {name.lower(): value for name, value in response.headers.items()}
                yield Response(response.status, received, response.content.iter_any())
        except TimeoutError:
            raise
        except (ClientError, OSError) as error:
            raise Broken(str(error) or type(error).__name__) from None
        finally:
            await endpoint.close()


class AsgiTransport:
    """Calls the app in this process. Unlike the usual test clients it does not buffer, so streaming can be judged."""

    def __init__(self, app: AsgiApp, path: str, state: dict[str, Any]) -> None:
        self._app = app
        self._path = path
        self._state = state

    @asynccontextmanager
    async def post(self, body: bytes, headers: Mapping[str, str], method: str = "POST") -> AsyncIterator[Response]:
        sent: asyncio.Queue[Mapping[str, Any] | Broken] = asyncio.Queue(maxsize=16)
        unread = [{"type": "http.request", "body": body, "more_body": False}]
        left = asyncio.Event()

        async def receive() -> Mapping[str, Any]:
            if unread:
                return unread.pop()
            await left.wait()
            return {"type": "http.disconnect"}

        async def send(message: Mapping[str, Any]) -> None:
            if not left.is_set():
                await sent.put(message)
                await asyncio.sleep(0)  # Lets the reader note when this part arrived.

        async def serve() -> None:
            try:
                await self._app(self._scope(method, headers, len(body)), receive, send)
                await sent.put(Broken("the app returned before its response was complete"))
            except Exception as error:
                await sent.put(Broken(f"the app raised {error!r}"))

        async def next_message() -> Mapping[str, Any]:
            message = await sent.get()
            if isinstance(message, Broken):
                raise message
            return message

        async def chunks() -> Any:
            more = True
            while more:
                message = await next_message()
                more = message.get("more_body", False)
                yield message.get("body", b"")

        task = asyncio.create_task(serve())
        try:
            start = await next_message()
            received = {
                name.decode("latin-1").lower(): value.decode("latin-1") for name, value in start.get("headers", ())
            }
            async with aclosing(chunks()) as stream:
                yield Response(start["status"], received, stream)
        finally:
            left.set()
            await _finish(task)

    def _scope(self, method: str, headers: Mapping[str, str], length: int) -> dict[str, Any]:
        path, _, query = self._path.partition("?")
        usual = {"host": "127.0.0.1", "content-type": "application/json", "accept": "text/event-stream"}
        merged = usual | {name.lower(): value for name, value in headers.items()} | {"content-length": str(length)}
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "method": method,
            "scheme": "http",
            "root_path": "",
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "headers": [(name.encode(), value.encode()) for name, value in merged.items()],
            "client": ("127.0.0.1", 0),
            "server": ("127.0.0.1", 80),
            "state": self._state.copy(),
        }


@asynccontextmanager
async def open_app(app: AsgiApp, path: str | None, headers: Mapping[str, str]) -> AsyncIterator[AsgiTransport]:
    """Runs the app's lifespan, if it has one. Without a path, takes the only agent that `GET /agents` lists, or `/`."""
    state: dict[str, Any] = {}
    to_app: asyncio.Queue[Mapping[str, Any]] = asyncio.Queue()
    from_app: asyncio.Queue[Mapping[str, Any]] = asyncio.Queue()

    async def live() -> None:
        with suppress(Exception):  # Raising is how an app says that it has no lifespan.
            await app({"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}, to_app.get, from_app.put)
        from_app.put_nowait({"type": "lifespan.unsupported"})

    task = asyncio.create_task(live())
    try:
        to_app.put_nowait({"type": "lifespan.startup"})
        if (answer := await from_app.get())["type"] == "lifespan.startup.failed":
            raise CheckError(f"the app failed to start: {answer.get('message', '')}")
        yield AsgiTransport(app, path or await _find_agent(AsgiTransport(app, "/agents", state), headers), state)
    finally:
        to_app.put_nowait({"type": "lifespan.shutdown"})
        await _finish(task, patience=30)


async def _find_agent(listing: AsgiTransport, headers: Mapping[str, str]) -> str:
    try:
        async with asyncio.timeout(10), listing.post(b"", {**headers, "accept": "application/json"}, "GET") as response:
            body = b"".join([chunk async for chunk in response.body])
        names = [agent["name"] for agent in codec.loads(body)["agents"]]
    except (Broken, TimeoutError, ValueError, LookupError, TypeError):
        return "/"
    if len(names) != 1:
        raise CheckError(f"the app serves {len(names)} agents; choose one with path='/agents/NAME'")
    return f"/agents/{names[0]}"


async def _finish(task: asyncio.Task[None], patience: float = 1) -> None:
    await asyncio.wait([task], timeout=patience)
    task.cancel()
    await asyncio.wait([task], timeout=patience)
