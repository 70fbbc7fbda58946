"""What a live case is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agui.conformance.live.probe import Exchange, Probe
from agui.conformance.report import Basis

Body = Callable[[Probe], Awaitable[str | None]]
"""Returns, with a remark or not, if the case passes."""


class Failed(Exception):
    """Says what arrived. `spares` are clients of the case that cope with this particular failure."""

    def __init__(self, arrived: str, *, spares: tuple[str, ...] = ()) -> None:
        super().__init__(arrived)
        self.spares = spares


class Skipped(Exception):
    """Says why the case cannot be judged."""


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    basis: Basis
    requirement: str
    body: Body
    breaks: tuple[str, ...] = ()
    """Clients that send these requests, and fail if the case does."""
    hurts: tuple[str, ...] = ()
    """Clients that send these requests, and lose something if the case fails."""


def require_accepted(exchange: Exchange) -> None:
    if not exchange.accepted:
        raise Failed(exchange.ending)
