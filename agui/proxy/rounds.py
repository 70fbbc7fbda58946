"""What one exchange with an upstream starts from. A run has one, and another for each pause that grants answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agui.interrupts.pause import Call
from agui.interrupts.resume import Answer
from agui.protocol.wire import Message


class Round(NamedTuple):
    messages: list[Message]
    answers: Sequence[Answer]
    held: Sequence[Call]
    carry: Any
