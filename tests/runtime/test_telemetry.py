import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agui.models import ModelError, Reply, ScriptedModel, Usage
from agui.runtime import telemetry
from tests.support.replica import (
    Replica,
    desk,
    elsewhere,
    refund,
)


@pytest.fixture
def recorded(monkeypatch):
    spans, metrics, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    # The global providers can be set only once in a process.
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: tracing)
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([metrics]).get_meter)
    telemetry._instruments.cache_clear()
    yield spans, metrics
    telemetry._instruments.cache_clear()


async def test_a_resumed_run_links_to_the_paused_one(recorded):
    agent, _ = desk(model=ScriptedModel(Reply(calls=[refund()], usage=Usage(7, 3)), ModelError("Down.")))
    paused = await Replica(agent).say("a private message")
    await elsewhere(agent, paused.answer(True))
    chat, first, tool, failed, second = spans = recorded[0].get_finished_spans()
    assert [span.name for span in (chat, first, tool)] == [
        "chat scripted",
        "invoke_agent desk",
        "execute_tool issue_refund",
    ]
    assert (chat.parent, tool.parent, chat.attributes["gen_ai.usage.input_tokens"]) == (
        first.context,
        second.context,
        7,
    )
    assert [link.context.span_id for link in second.links] == [first.context.span_id]
    assert failed.attributes["error.type"] == second.attributes["error.type"] == "model-error"
    assert not any(text in span.to_json() for span in spans for text in ("private", "agui1."))
    assert len(paused.interrupts[0]["id"]) < 400

    (scope,) = recorded[1].get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    assert {point.attributes["gen_ai.token.type"]: point.sum for point in points["gen_ai.client.token.usage"]} == {
        "input": 7,
        "output": 3,
    }
    assert {point.attributes["agui.outcome"]: point.value for point in points["agui.runs"]} == {
        "interrupt": 1,
        "error": 1,
    }
    assert [point.value for point in points["agui.runs.active"]] == [0]
