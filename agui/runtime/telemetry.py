"""OpenTelemetry spans and metrics, by the GenAI conventions. They never hold message content or seals."""

import base64
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from agui._version import __version__
from agui.interrupts.hashing import base64url

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter, Histogram, UpDownCounter
    from opentelemetry.trace import Link, Span

_METRIC_ATTRIBUTES = ("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model", "gen_ai.agent.name")


class _Instruments:
    def __init__(self) -> None:
        from opentelemetry import metrics, trace

        self.tracer = trace.get_tracer("agui", __version__)
        meter = metrics.get_meter("agui", __version__)
        self.duration: Histogram = meter.create_histogram("gen_ai.client.operation.duration", unit="s")
        self.tokens: Histogram = meter.create_histogram("gen_ai.client.token.usage", unit="{token}")
        self.runs: Counter = meter.create_counter("agui.runs", unit="{run}")
        self.active: UpDownCounter = meter.create_up_down_counter("agui.runs.active", unit="{run}")


_instruments = cache(_Instruments)


class Operation:
    """A span and its duration metric. It costs nothing unless the process has loaded OpenTelemetry to set it up."""

    __slots__ = ("_attributes", "_began", "_error", "_scope", "_span")

    def __init__(self, operation: str, subject: str, attributes: Mapping[str, str], follows: str | None = None) -> None:
        self._span: Span | None = None
        self._scope: AbstractContextManager[Span] | None = None
        if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
            return
        from opentelemetry.trace import SpanKind

        everything = {"gen_ai.operation.name": operation, **attributes}
        self._attributes = {name: everything[name] for name in _METRIC_ATTRIBUTES if name in everything}
        self._began = time.monotonic()
        self._error: str | None = None
        self._scope = _instruments().tracer.start_as_current_span(
            f"{operation} {subject}",
            kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            attributes=everything,
            links=[_link(follows)] if follows else None,
            record_exception=False,
            set_status_on_exception=False,
        )

    def __enter__(self) -> Self:
        if self._scope is not None:
            self._span = self._scope.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._scope is None:
            return
        if isinstance(error, Exception):
            self.fail(str(getattr(error, "code", type(error).__name__)))
        failure = {"error.type": self._error} if self._error else {}
        _instruments().duration.record(time.monotonic() - self._began, self._attributes | failure)
        self._scope.__exit__(None, None, None)

    def fail(self, code: str) -> None:
        if self._span is not None:
            from opentelemetry.trace import StatusCode

            self._error = code
            self._span.set_attribute("error.type", code)
            self._span.set_status(StatusCode.ERROR)

    def count_tokens(self, **counts: int | None) -> None:
        for kind, count in counts.items():
            if self._span is not None and count is not None:
                self._span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
                _instruments().tokens.record(count, self._attributes | {"gen_ai.token.type": kind})

    def run_began(self) -> None:
        if self._span is not None:
            _instruments().active.add(1, self._attributes)

    def run_ended(self, outcome: str, code: str | None) -> None:
        if self._span is None:
            return
        self._span.set_attribute("agui.outcome", outcome)
        if code:
            self.fail(code)
        attributes: dict[str, Any] = {**self._attributes, "agui.outcome": outcome}
        _instruments().runs.add(1, attributes | ({"error.type": code} if code else {}))
        _instruments().active.add(-1, self._attributes)

    def reference(self) -> str | None:
        """This span in few characters, for the run that resumes it to link to."""
        if self._span is None or not self._span.is_recording():
            return None
        context = self._span.get_span_context()
        return base64url(context.trace_id.to_bytes(16) + context.span_id.to_bytes(8))


def _link(reference: str) -> "Link":
    from opentelemetry.trace import Link, SpanContext

    raw = base64.urlsafe_b64decode(reference)
    return Link(SpanContext(int.from_bytes(raw[:16]), int.from_bytes(raw[16:]), is_remote=True))
