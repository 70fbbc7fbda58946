"""A server's connections: one for each set of headers, made when needed and made again when lost."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace

from agui.agent.toolset import Unreachable
from agui.mcp._link import Address, Asker, Link

MAX_LINKS = 100
"""Beyond this, the one that was used longest ago is closed."""
_GLANCE_SECONDS = 0.25
_CLOSE_SECONDS = 10.0

log = logging.getLogger("agui.mcp")


class Links:
    def __init__(self, name: str, address: Address, patience: float) -> None:
        self._name = name
        self._address = address
        self._patience = patience
        self._shared: dict[tuple[asyncio.AbstractEventLoop, frozenset[tuple[str, str]]], Link] = {}
        self._open: set[Link] = set()
        self._outage: str | None = None

    async def listing(self, headers: Mapping[str, str], *, anew: bool) -> Link:
        """A link whose list is current. Raises `Unreachable`."""
        link = self._link(headers)
        if link.is_current and not anew:
            return link
        try:
            # A server that hangs must not hold up every run.
            async with asyncio.timeout(_GLANCE_SECONDS if link.slow and not anew else self._patience):
                was_up = link.has_started
                try:
                    await link.refresh(anew=anew)
                except Exception:
                    if not was_up:
                        raise
                    link = self._link(headers)  # The server may only have restarted.
                    await link.refresh(anew=anew)
        except Exception as error:
            link.slow = link.slow or isinstance(error, TimeoutError)
            raise self._unreachable(link, error) from None
        link.slow, self._outage = False, None
        return link

    async def started(self, headers: Mapping[str, str], asker: Asker | None = None) -> Link:
        """The shared link or, with an `asker`, a new one that the caller must retire. Raises `Unreachable`."""
        link = self._link(headers) if asker is None else self._new(headers, asker)
        try:
            async with asyncio.timeout(self._patience):
                await link.client()
        except BaseException as error:
            if asker is not None:
                link.retire()
            raise self._unreachable(link, error) if isinstance(error, Exception) else error from None
        return link

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        ours = [link for link in self._open if link.task.get_loop() is loop]
        for link in ours:
            link.end()
        if ours:
            await asyncio.wait([link.task for link in ours], timeout=_CLOSE_SECONDS)

    def _link(self, headers: Mapping[str, str]) -> Link:
        key = asyncio.get_running_loop(), frozenset(headers.items())
        link = self._shared.pop(key, None)
        if link is None or not link.usable:
            lost, link = link, self._new(headers)
            link.slow = lost is not None and lost.slow
        self._shared[key] = link
        if len(self._shared) > MAX_LINKS:
            loop, _ = oldest = next(iter(self._shared))
            retire = self._shared.pop(oldest).retire
            if not loop.is_closed():
                loop.call_soon_threadsafe(retire)
        return link

    def _new(self, headers: Mapping[str, str], asker: Asker | None = None) -> Link:
        link = Link(replace(self._address, headers=headers), asker)
        self._open.add(link)
        link.task.add_done_callback(lambda _: self._open.discard(link))
        return link

    def _unreachable(self, link: Link, error: Exception) -> Unreachable:
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else link.cause(error)
        if cause != self._outage:
            log.error("the MCP server %s cannot be reached: %s", self._name, cause)
        self._outage = cause
        return Unreachable()
