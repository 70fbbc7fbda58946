"""What can be served, and the one way in which a server, an executor and the test kit recognise it."""

import inspect
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Protocol

from agui.runtime.source import HasSource, Source


# Each framework's agent is known by a member of its own, so that none of them need be installed.
class _PydanticAgent(Protocol):
    @property
    def run(self) -> object: ...


class _Graph(Protocol):
    @property
    def astream(self) -> object: ...


class _OpenAIAgent(Protocol):
    @property
    def handoffs(self) -> object: ...


OtherServable = Source | Callable[..., AsyncIterator[object]] | _PydanticAgent | _Graph | _OpenAIAgent
"""Apart, since a type checker infers an `Agent`'s types only if no other member of the union fits it."""
Servable = HasSource | OtherServable
"""An `Agent`, an async generator function, a `Remote`, or an agent of a supported framework."""


def source_of(candidate: object, name: str | None = None) -> Source | None:
    """`name` is for a framework's agent that has none of its own."""
    if isinstance(candidate, HasSource):
        return candidate._source()
    if inspect.isasyncgenfunction(candidate):
        from agui.runtime.generator import GeneratorSource

        return GeneratorSource(candidate, name=name if isinstance(candidate, partial) else None)
    from agui.proxy import adapt

    return adapt(candidate, name=name)
