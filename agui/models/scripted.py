"""A model that says what it is told to, for tests and demos."""

import inspect
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agui.models.base import CallArguments, CallStart, Delta, Model, ModelError, ModelRequest, Reasoning, Usage

MAX_RECORDED_REQUESTS = 100

_WORD = re.compile(r"\S+\s*|\s+")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call for the model to make. Arguments given as text are sent unchanged, even if they are not JSON."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """One whole reply."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    usage: Usage | None = None


Step = str | ToolCall | Reply | Sequence[str | ToolCall] | BaseException | type[BaseException]
Script = Callable[[ModelRequest], Step | Awaitable[Step]]


class ScriptedModel(Model):
    """Plays its steps in order, one for each reply; or, given one function, asks that for every reply.

    A step is text, a `ToolCall`, a list of those, a `Reply`, or an exception to raise.
    """

    name = "scripted"
    provider = "agui"

    def __init__(self, *steps: Step | Script) -> None:
        self._steps = deque(steps)
        self._repeats = len(steps) == 1 and _is_script(steps[0])
        self.requests: list[ModelRequest] = []
        """What the model was sent: the latest `MAX_RECORDED_REQUESTS`, oldest first."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        self.requests.append(replace(request, messages=list(request.messages)))
        del self.requests[:-MAX_RECORDED_REQUESTS]
        if not self._steps:
            raise ModelError("The scripted model was called again after its last step")
        step: Any = self._steps[0] if self._repeats else self._steps.popleft()
        if _is_script(step):
            step = step(request)
            if inspect.isawaitable(step):
                step = await step
        if isinstance(step, BaseException) or (isinstance(step, type) and issubclass(step, BaseException)):
            raise step
        yield list(_deltas(step))


def _is_script(step: object) -> bool:
    return callable(step) and not isinstance(step, type)


def _deltas(step: object) -> Iterator[Delta]:
    parts: Sequence[object] = step if isinstance(step, list | tuple) else [step]
    if isinstance(step, Reply):
        parts = [step.text, *step.calls]
        if step.reasoning:
            yield Reasoning(step.reasoning)
    calls = 0
    for part in parts:
        if isinstance(part, str):
            yield from _WORD.findall(part)
        elif isinstance(part, ToolCall):
            yield CallStart(calls, part.name, part.id)
            arguments = part.arguments
            yield CallArguments(calls, arguments if isinstance(arguments, str) else json.dumps(dict(arguments)))
            calls += 1
        else:
            raise TypeError(
                f"A scripted step is text, a ToolCall, a list of those or a Reply, not {type(part).__name__}"
            )
    if isinstance(step, Reply) and step.usage:
        yield step.usage
