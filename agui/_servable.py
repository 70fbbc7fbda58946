"""What can be served, and the one way in which a server, an executor and the test kit recognise it."""

import inspect
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Protocol

from agui.runtime.source import HasSource, Source


class _Named(Protocol):
    """All that our agents share with those of every framework, none of which need be installed."""

    @property
    def name(self) -> str | None: ...


Servable = _Named | Callable[..., AsyncIterator[object]]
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
