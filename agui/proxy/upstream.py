"""What every proxied agent shares, whether it is reached over HTTP or runs in this process."""

import logging
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterable
from typing import Any

from agui.interrupts.pause import MAX_LIFETIME
from agui.interrupts.resume import Answer
from agui.protocol.wire import JsonObject
from agui.proxy.quirks import langgraph
from agui.proxy.relay import Relay, Settings
from agui.runtime.run import Run
from agui.runtime.source import Ending, Source

logger = logging.getLogger("agui.proxy")

_MAX_WARNINGS = 200


class Upstream(Source):
    def __init__(
        self,
        name: str,
        description: str,
        *,
        raw_events: bool = False,
        expires_in: float | None = None,
        server_tools: Iterable[str] = (),
    ) -> None:
        self.name = name
        self.description = description
        if expires_in is not None and check_seconds("expires_in", expires_in) > MAX_LIFETIME:
            raise ValueError(f"expires_in must be at most {MAX_LIFETIME} seconds (30 days)")
        self._settings = Settings(raw_events, expires_in, frozenset(as_names(server_tools)), self._warn_of_unknown)
        self._warned: set[str] = set()

    @abstractmethod
    def exchange(self, request: JsonObject, run: Run) -> AsyncGenerator[list[Any], None]:
        """Send one request, and yield what the upstream answers as batches of JSON values."""

    async def run(self, run: Run) -> Ending:
        return await Relay(run, self.exchange, self._settings).serve()

    async def check(self, answer: Answer) -> None:
        langgraph.check(answer)

    def capabilities(self) -> JsonObject:
        return {"humanInTheLoop": {"supported": True, "interrupts": True}}

    def _warn_of_unknown(self, what: str) -> None:
        """Once for each, since an upstream that sends it does so on every run."""
        if what not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(what)
            logger.warning("%s: dropped the upstream's unknown %s", self.name, what)


def check_seconds(name: str, seconds: float) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < float("inf"):
        raise ValueError(f"{name} must be a number of seconds above 0")
    return seconds


def as_names(names: Iterable[str]) -> list[str]:
    """One name on its own is not a list of letters."""
    return [names] if isinstance(names, str) else list(names)
