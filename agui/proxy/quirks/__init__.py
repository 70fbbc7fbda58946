"""What each framework does differently on the wire, one file for each. None of them imports its framework."""

from agui.protocol.wire import Event, Interrupt
from agui.proxy.asks import Ask, read_interrupt
from agui.proxy.failures import INVALID_STREAM, UpstreamFailure
from agui.proxy.quirks import langgraph, microsoft, tanstack

ANSWER_PROPS = langgraph.ANSWER_PROPS | microsoft.ANSWER_PROPS
"""Keys of `forwardedProps` from which an upstream takes an answer, in lower case and without underscores."""
BARRED_PROPS = ANSWER_PROPS | langgraph.JUMP_PROPS | microsoft.JUMP_PROPS
"""With those by which it starts at another step, which may lie past an approval."""
COMMAND_KEYS = (microsoft.COMMAND_KEY, tanstack.COMMAND_KEY)
"""Keys that make an upstream obey a tool result."""


def read_asks(interrupts: list[Interrupt], announced: list[Event]) -> list[Ask]:
    """`announced` are the interrupts that came as events of their own."""
    if len({interrupt["id"] for interrupt in interrupts}) < len(interrupts):
        raise UpstreamFailure("The upstream gave two interrupts the same id.", code=INVALID_STREAM)
    if all(map(langgraph.is_langgraph, interrupts)):
        return langgraph.read_interrupts(interrupts, announced)
    asks = [read_interrupt(interrupt) for interrupt in interrupts]
    for ask, interrupt in zip(asks, interrupts, strict=True):
        microsoft.refine(ask, interrupt)
        tanstack.refine(ask, interrupt)
    return asks
