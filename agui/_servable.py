"""What can be served, for the type checker."""

from collections.abc import AsyncIterator, Callable
from typing import Protocol


class _Named(Protocol):
    """All that our agents share with those of every framework, none of which need be installed."""

    @property
    def name(self) -> str | None: ...


Servable = _Named | Callable[..., AsyncIterator[object]]
"""An `Agent`, an async generator function, a `Remote`, or an agent of a supported framework."""
