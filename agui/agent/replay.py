"""A tool that asks is run again from its start on each resume. This is what it remembers, and how it pauses."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypedDict

from pydantic import ValidationError

from agui._calling import call_off_loop
from agui.agent import once
from agui.agent.errors import AskCancelled, ToolError
from agui.agent.values import Shape, first_fault
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Prompt
from agui.interrupts.payloads import fault
from agui.interrupts.schemas import shape_digest
from agui.interrupts.votes import Decided
from agui.protocol.wire import JsonObject

MAX_CHANGES = 3
"""How often a question may come out differently and be asked again."""

_inside_once: ContextVar["Replay | None"] = ContextVar("inside_once", default=None)


class _Answered(TypedDict):
    digest: str
    cancelled: bool
    value: Any


class _Approved(TypedDict):
    by: str
    payload: Any
    edited: bool


class Memory(TypedDict, total=False):
    """What a call keeps across its questions. It travels in the seal, so this is a stored format."""

    answers: dict[str, _Answered]
    changes: dict[str, int]
    once: dict[str, JsonObject]
    key: str
    """For idempotency."""
    approval: _Approved
    decided: Decided
    """Who approved, if anyone but the requester did."""
    arguments: str
    """As an approver edited them."""


@dataclass(slots=True)
class Asked:
    key: str
    digest: str
    prompt: Prompt
    expires_in: float | None


class Replay:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.asked: asyncio.Future[Asked] = asyncio.get_running_loop().create_future()
        self.count = 0
        self._seen: dict[str, str] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._parked: list[asyncio.Future[None]] = []
        self._ended = False

    async def ask(self, key: str, shape: Shape, prompt: Prompt, expires_in: float | None) -> Any:
        if _inside_once.get() is self:
            raise RuntimeError("ctx.ask cannot be used inside ctx.once, whose function is never run again")
        question = digest(prompt.message, prompt.contract, shape_digest(prompt.response_schema), size=9)
        if self._seen.setdefault(key, question) != question:
            raise RuntimeError(f"two different questions have the key {key!r}")
        earlier = self.memory.get("answers", {}).get(key)
        if earlier is not None and earlier["cancelled"]:
            raise AskCancelled(key)
        if earlier is not None and earlier["digest"] == question:
            try:
                return shape.read(earlier["value"])
            except ValidationError as error:
                # The schema let it through, but a validator does not.
                refusal = fault("invalid-payload", *first_fault(error))
                prompt.message = f"{refusal} {prompt.message}"
                prompt.metadata = refusal.as_metadata()
        elif earlier is not None and not self.asked.done():
            changes = self.memory.setdefault("changes", {})
            changes[key] = changes.get(key, 0) + 1
            if changes[key] > MAX_CHANGES:
                raise ToolError(f"The question {key!r} changed each time it was answered, so the tool gave up.")
        if not self.asked.done():
            self.asked.set_result(Asked(key, question, prompt, expires_in))
        return await self._park()

    async def once(
        self, key: str, function: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        if key not in self.memory.get("once", ()):
            if key not in self._running:
                if self._ended or (self.asked.done() and _inside_once.get() is not self):
                    await self._park()
                self._running[key] = asyncio.create_task(self._record(key, function, args, kwargs))
            try:
                await asyncio.shield(self._running[key])
            except Exception:
                self._running.pop(key, None)  # A failure is not recorded, so the tool may try again.
                raise
        return once.unpack(self.memory["once"][key], function)

    async def finish_running(self) -> None:
        """Wait for every `once` in flight: cut short, it would run again on the resume."""
        while running := [task for task in self._running.values() if not task.done()]:
            await asyncio.wait(running)

    def end(self) -> None:
        self._ended = True
        for waiting in (*self._parked, *self._running.values()):
            waiting.cancel()

    async def _park(self) -> Any:
        """Wait to be cancelled. Nothing is raised into the tool until then, so no handler can swallow the pause."""
        if self._ended:
            raise asyncio.CancelledError
        self._parked.append(asyncio.get_running_loop().create_future())
        return await self._parked[-1]

    async def _record(
        self, key: str, function: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        _inside_once.set(self)
        try:
            value = await call_off_loop(function, *args, **kwargs)
        except SystemExit as error:
            raise RuntimeError("the function tried to exit the process") from error
        self.memory.setdefault("once", {})[key] = once.pack(value, function)
