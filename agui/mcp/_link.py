"""One connection to a server, with its list of tools. A task of its own holds it, so it outlives any run."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agui._version import __version__
from agui.mcp._mending import Mender

MAX_TOOLS = 1_000
MAX_EVENT_BYTES = 16 * 1024 * 1024
LIST_SECONDS = 30.0
"""How long a list is believed. Not every server tells of its changes."""
START_SECONDS = 120.0
"""A start goes on after runs have stopped waiting for it, since `npx` may be downloading the server."""

Asker = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult]]
log = logging.getLogger("agui.mcp")


@dataclass(frozen=True, slots=True)
class Address:
    server: str | StdioServerParameters
    headers: Mapping[str, str]
    legacy: bool


class Link:
    def __init__(self, address: Address, asker: Asker | None = None) -> None:
        """Only a link that has one call to itself takes an `asker`: an old-form question does not say whose it is."""
        self.address = address
        self.listed: list[types.Tool] = []
        self.refused_questions = 0
        self.slow = False
        """A run has waited for it in vain."""
        self._asker = asker
        self._current_until = 0.0
        self._changes = 0
        self._users = 0
        self._retired = False
        self._status: int | None = None
        self._listing: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # In an empty context, or it would keep the first caller's, and put later calls into that trace.
        self.task = asyncio.create_task(self._hold(), context=Context())

    @property
    def usable(self) -> bool:
        return not self._retired and not self._ended.is_set()

    @property
    def is_current(self) -> bool:
        return time.monotonic() < self._current_until

    @property
    def has_started(self) -> bool:
        return self._ready.done() and not self._ready.exception()

    async def client(self) -> Client:
        return await asyncio.shield(self._ready)

    async def refresh(self, *, anew: bool) -> None:
        """Bring `listed` up to date. Runs share one request, unless the list must be no older than this call."""
        was_started = self._ready.done()
        client = await self.client()
        if not was_started:
            return
        if anew or self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list_again(client))
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._listing)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Take no new work, and end after the calls that are under way."""
        self._retired = True
        if not self._users:
            self.end()

    def end(self) -> None:
        if not self._ready.done() and not self._ended.is_set():
            self.task.cancel()
        self._ended.set()

    def cause(self, error: BaseException) -> str:
        """For the log. It has no URL and no header, since either may hold a secret."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._status is not None and isinstance(error, MCPError):
            return f"it answered HTTP {self._status}"
        return (
            f"{type(error).__name__}: {str(error)[:200]!r}"
            if isinstance(error, OSError | MCPError)
            else type(error).__name__
        )

    async def _hold(self) -> None:
        failure: Exception = ConnectionError("the connection was closed")
        try:
            async with asyncio.timeout(START_SECONDS) as starting, AsyncExitStack() as stack:
                client = await stack.enter_async_context(self._new_client())
                abilities = client.server_capabilities.tools
                if is_modern(client) and abilities and abilities.list_changed:
                    listening = asyncio.Event()
                    stack.callback(asyncio.create_task(self._listen(client, listening)).cancel)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(listening.wait(), 1)
                await self._list(client)
                starting.reschedule(None)
                self._ready.set_result(client)
                await self._ended.wait()
        except Exception as error:
            failure = error
        finally:
            self._ended.set()
            if not self._ready.done():
                self._ready.set_exception(failure)
                self._ready.exception()  # Nobody may be waiting any more.

    def _new_client(self) -> Client:
        return Client(
            self._transport(),
            mode="legacy" if self.address.legacy else "auto",
            client_info=types.Implementation(name="agui", version=__version__),
            message_handler=self._on_message,
            elicitation_callback=self._on_question,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            # Checking a result can raise, and by then the call has had its effect.
            validate_tool_results=False,
            cache=None,
            middleware=[Mender()],
        )

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self.address.server
        if isinstance(server, str):
            http = httpx2.AsyncClient(
                headers=dict(self.address.headers),
                timeout=httpx2.Timeout(30, read=None),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [self._note_status]},
            )
            options: dict[str, Any] = {"max_sse_event_size": MAX_EVENT_BYTES, "keep_open_on_network_error": True}
            async with http, streamable_http_client(server, http_client=http, **options) as streams:
                yield streams
            return
        async with stdio_client(server, errlog=sys.__stderr__ or sys.stderr) as (from_child, to_child):
            passed_on, received = anyio.create_memory_object_stream[Any]()

            async def watch() -> None:
                """The client would learn of a crash only from the next call, whose outcome would then be unknown."""
                with passed_on, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in from_child:
                        await passed_on.send(message)
                self._retired = True
                if self._ready.done():
                    self.retire()

            watcher = asyncio.create_task(watch())
            try:
                yield received, to_child
            finally:
                watcher.cancel()

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = None if response.is_success else response.status_code

    async def _list_again(self, client: Client) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._list(client)
        except Exception:
            self.retire()
            raise

    async def _list(self, client: Client) -> None:
        changes, cursor = self._changes, None
        listed: list[types.Tool] = []
        for _ in range(MAX_TOOLS if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            listed += page.tools
            if len(listed) > MAX_TOOLS or not page.next_cursor or page.next_cursor == cursor:
                break
            cursor = page.next_cursor
        if len(listed) > MAX_TOOLS:
            log.warning("an MCP server lists over %d tools, and the rest are left out", MAX_TOOLS)
        if listed[:MAX_TOOLS] != self.listed:
            self.listed = listed[:MAX_TOOLS]
        self._current_until = time.monotonic() + LIST_SECONDS if changes == self._changes else 0

    def _changed(self) -> None:
        self._changes += 1
        self._current_until = 0

    async def _listen(self, client: Client, listening: asyncio.Event) -> None:
        with suppress(Exception):  # Without notices, a list is still renewed when it is old.
            async with client.listen(tools_list_changed=True) as notices:
                listening.set()
                async for _ in notices:
                    self._changed()
        listening.set()
        self._changed()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    async def _on_question(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        if self._asker is not None:
            return await self._asker(params)
        self.refused_questions += 1
        # An error, because a tool takes "cancel" for the person's word, and goes on.
        return types.ErrorData(code=types.INVALID_REQUEST, message="This client cannot ask while a call is open.")


def is_modern(client: Client) -> bool:
    return client.protocol_version in MODERN_PROTOCOL_VERSIONS
