"""A trace's place in HTTP headers, coming in and going out. Only the span travels: baggage may hold anything."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.context import Context


def telemetry_is_loaded() -> bool:
    """A process that sets up OpenTelemetry has imported it. Any other is spared the import and all the work."""
    return "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules


def callers_context(headers: Mapping[str, str]) -> "Context | None":
    """The parent that a request's headers name. None if a span is active: its instrumentation has read them."""
    from opentelemetry import propagate, trace

    if trace.get_current_span().get_span_context().is_valid:
        return None
    caller = trace.get_current_span(propagate.extract({name.lower(): value for name, value in headers.items()}))
    return trace.set_span_in_context(caller)


def trace_headers() -> dict[str, str]:
    """The headers that make the receiver's spans children of the active one."""
    headers: dict[str, str] = {}
    if telemetry_is_loaded():
        from opentelemetry import context, propagate, trace

        propagate.inject(headers, trace.set_span_in_context(trace.get_current_span(), context.Context()))
    return headers
