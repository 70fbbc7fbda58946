"""OpenTelemetry spans and metrics, by version 1.41.0 of the GenAI conventions. They hold no content or seals."""

import base64
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING, Self

from agui._trace_context import callers_context, telemetry_is_loaded
from agui._version import __version__
from agui.interrupts.hashing import base64url

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter, Histogram, UpDownCounter
    from opentelemetry.trace import Link, Span

_SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]
_METRIC_ATTRIBUTES = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.agent.name",
    "gen_ai.tool.name",
)
_IMPLIED: dict[str, dict[str, str | bool]] = {
    "chat": {"gen_ai.request.stream": True},
    "execute_tool": {"gen_ai.tool.type": "function"},
}
_FINISH_REASONS = {"model-truncated": "length", "model-filtered": "content_filter"}


class _Instruments:
    def __init__(self) -> None:
        from opentelemetry import metrics, trace

        self.tracer = trace.get_tracer("agui", __version__, schema_url=_SCHEMA_URL)
        meter = metrics.get_meter("agui", __version__, schema_url=_SCHEMA_URL)
        self.duration: Histogram = meter.create_histogram(
            "gen_ai.client.operation.duration", unit="s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self.first_chunk: Histogram = meter.create_histogram(
            "gen_ai.client.operation.time_to_first_chunk", unit="s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self.tokens: Histogram = meter.create_histogram(
            "gen_ai.client.token.usage", unit="{token}", explicit_bucket_boundaries_advisory=_TOKENS
        )
        self.runs: Counter = meter.create_counter("agui.runs", unit="{run}")
        self.active: UpDownCounter = meter.create_up_down_counter("agui.runs.active", unit="{run}")


_instruments = cache(_Instruments)


class Operation:
    """A span and its duration metric. It costs nothing unless the process has loaded OpenTelemetry to set it up.

    Args:
        follows: The `reference` of the run that this one resumes.
        headers: Those of the request that began a run, which may name the caller's trace.
    """

    __slots__ = ("_attributes", "_awaits_chunk", "_began", "_error", "_is_chat", "_scope", "_span")

    def __init__(
        self,
        operation: str,
        subject: str,
        attributes: Mapping[str, str],
        follows: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._span: Span | None = None
        self._scope: AbstractContextManager[Span] | None = None
        self._awaits_chunk = False
        if not telemetry_is_loaded():
            return
        from opentelemetry.trace import SpanKind

        everything = {"gen_ai.operation.name": operation, **_IMPLIED.get(operation, {}), **attributes}
        self._attributes = {name: everything[name] for name in _METRIC_ATTRIBUTES if name in everything}
        self._is_chat = self._awaits_chunk = operation == "chat"
        self._began = time.monotonic()
        self._error: str | None = None
        self._scope = _instruments().tracer.start_as_current_span(
            f"{operation} {subject}",
            context=callers_context(headers) if headers else None,
            kind=SpanKind.CLIENT if self._is_chat else SpanKind.INTERNAL,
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
            if self._is_chat:
                self._finish(_FINISH_REASONS.get(code, "error"))

    def chunk_arrived(self) -> None:
        if not self._awaits_chunk or self._span is None:
            return
        self._awaits_chunk = False
        seconds = time.monotonic() - self._began
        self._span.set_attribute("gen_ai.response.time_to_first_chunk", seconds)
        _instruments().first_chunk.record(seconds, self._attributes)

    def reply_ended(self, *, has_calls: bool) -> None:
        """The reply arrived whole. Providers word their reasons differently, so the conventions' words are used."""
        self._finish("tool_call" if has_calls else "stop")

    def _finish(self, reason: str) -> None:
        if self._span is not None:
            self._span.set_attribute("gen_ai.response.finish_reasons", [reason])

    def count_tokens(
        self,
        *,
        input: int | None,
        output: int | None,
        reasoning: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
    ) -> None:
        """The last three are parts of the first two, so the metric leaves them out."""
        if self._span is None:
            return
        counts = {
            "gen_ai.usage.input_tokens": input,
            "gen_ai.usage.output_tokens": output,
            "gen_ai.usage.reasoning.output_tokens": reasoning,
            "gen_ai.usage.cache_read.input_tokens": cache_read,
            "gen_ai.usage.cache_creation.input_tokens": cache_write,
        }
        self._span.set_attributes({name: count for name, count in counts.items() if count is not None})
        for kind, count in (("input", input), ("output", output)):
            if count is not None:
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
        attributes = {**self._attributes, "agui.outcome": outcome}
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
