"""What every proxied agent shares, whether it is reached over HTTP or runs in this process."""

import logging
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

from agui.interrupts.pause import MAX_LIFETIME, Call, Pause
from agui.interrupts.resume import Answer
from agui.ledger.rules import Gating
from agui.protocol.wire import JsonObject
from agui.proxy.history import still_waiting
from agui.proxy.policy import Approvals, Policies
from agui.proxy.quirks import langgraph
from agui.proxy.relay import Relay, Settings
from agui.runtime.policy import Policy
from agui.runtime.run import Caller, Run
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
        approvals: Approvals | None = None,
    ) -> None:
        self.name = name
        self.description = description
        if expires_in is not None and check_seconds("expires_in", expires_in) > MAX_LIFETIME:
            raise ValueError(f"expires_in must be at most {MAX_LIFETIME} seconds (30 days)")
        self._policies = Policies(name, approvals)
        own = frozenset(as_names(server_tools))
        self._settings = Settings(raw_events, expires_in, own, self._warn_of_unknown, self._policies, self._makes_pause)
        self._warned: set[str] = set()

    @abstractmethod
    def exchange(self, request: JsonObject, run: Run) -> AsyncGenerator[list[Any], None]:
        """Send one request, and yield what the upstream answers as batches of JSON values."""

    async def run(self, run: Run) -> Ending:
        return await Relay(run, self.exchange, self._settings).serve()

    async def gating(self, run: Run) -> Callable[[str], Gating]:
        """A page that was reloaded at a pause has not moved on. Its calls stay open, for the upstream to ask again."""
        of_declared, waiting = (
            await super().gating(run),
            set() if run.request["resume"] else still_waiting(run.messages),
        )
        return lambda name: "client" if name in waiting else of_declared(name)

    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        return None if self._policies.is_stale(pause, run.admission.resume.held) else pause

    def policy(self, pause: Pause) -> Policy | None:
        return self._policies.of_pause(pause)

    def policies(self, tool: str | None = None) -> Iterable[Policy]:
        return self._policies.configured if tool is None else filter(None, [self._policies.find(tool)])

    async def permits(self, pause: Pause, requester: Caller, answerer: Caller) -> bool:
        if pause.kind == "generic":
            return await self._policies.permits_question(pause, requester, answerer)
        return await super().permits(pause, requester, answerer)

    async def check(self, answer: Answer) -> None:
        langgraph.check(answer)

    def capabilities(self) -> JsonObject:
        return {"humanInTheLoop": {"supported": True, "interrupts": True}}

    def _makes_pause(self, call: Call) -> bool:
        return False

    def _warn_of_rules(self) -> None:
        if self._policies.configured:
            logger.warning("%s: approval rules hold only where the upstream pauses; it cannot be made to", self.name)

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
