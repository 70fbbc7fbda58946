"""Spans and metrics as OpenTelemetry's own SDK records them."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Listener
from opentelemetry import baggage, context
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics
from opentelemetry.semconv.schemas import Schemas

from agui import Agent
from agui.client import RunError
from agui.models import ModelError, OpenAIChat, Reply, ScriptedModel, ToolCall, Usage
from agui.proxy import Remote
from agui.runtime import telemetry
from agui.testing import TestClient
from agui_server import Server

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4711", "00f067aa0ba90211"
TRACED = {"TraceParent": f"00-{TRACE}-{CALLER}-01", "tracestate": "shop=7", "baggage": "user=ann"}
REQUEST = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}
REFUND = ToolCall("refund", {"note": "private"})


@pytest.fixture
def sdk(monkeypatch):
    exporter, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))

    def points():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {metric.name: metric.data.data_points for metric in scope.metrics}

    def spans(prefix=""):
        return [span for span in exporter.get_finished_spans() if span.name.startswith(prefix)]

    # The global providers can be set only once in a process.
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: tracing)
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    telemetry._instruments.cache_clear()
    yield SimpleNamespace(spans=spans, points=points, tracer=tracing.get_tracer("application"))
    telemetry._instruments.cache_clear()


def desk(*steps):
    agent = Agent("desk", model=ScriptedModel(*steps))

    @agent.tool(approval=True)
    def refund(note: str) -> str:
        return f"a {note} result"

    return agent


async def approve(agent):
    async with TestClient(agent) as chat:
        await chat.send("a private message")
        await chat.approve()


@asynccontextmanager
async def served(source, **options):
    server = Server(source, store="memory://", secret="s" * 32, **options)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost") as http:
        yield http
    await server.close()


async def post(source, headers):
    async with served(source) as http:
        assert "RUN_FINISHED" in (await http.post(f"/agents/{source.name}", json=REQUEST, headers=headers)).text


async def test_a_resumed_run_links_to_the_paused_one(sdk):
    async with TestClient(desk(REFUND, ModelError("Down."))) as chat:
        (interrupt,) = (await chat.send("Refund")).interrupts
        with pytest.raises(RunError):
            await chat.approve()
    asked, first, tool, failed, second = sdk.spans()
    assert (asked.name, first.name, tool.name) == ("chat scripted", "invoke_agent desk", "execute_tool refund")
    assert (asked.parent, tool.parent) == (first.context, second.context)
    assert [link.context.span_id for link in second.links] == [first.context.span_id]
    assert failed.attributes["error.type"] == second.attributes["error.type"] == "model-error"
    assert len(interrupt.id) < 400

    points = sdk.points()
    outcomes = {point.attributes["agui.outcome"]: point.value for point in points["agui.runs"]}
    assert outcomes == {"interrupt": 1, "error": 1}
    assert [point.value for point in points["agui.runs.active"]] == [0]


async def test_names_are_the_conventions_and_hold_no_content(sdk):
    await approve(desk(Reply(calls=[REFUND], usage=Usage(7, 3, 2, 4, 1)), "a private reply"))
    known = {value for module in (gen_ai_attributes, gen_ai_metrics) for value in map(str, vars(module).values())}
    used = {*sdk.points(), *(name for span in sdk.spans() for name in span.attributes)}
    assert {name for name in used - known if not name.startswith("agui.")} == set()
    assert {span.instrumentation_scope.schema_url for span in sdk.spans()} == {Schemas.V1_41_0.value}
    assert not any(text in span.to_json() for span in sdk.spans() for text in ("private", "agui1."))


async def test_a_model_call_has_its_tokens_and_the_time_to_its_first_chunk(sdk):
    usage = Usage(70, 30, reasoning_tokens=20, cached_input_tokens=40, cache_write_input_tokens=10)
    await approve(desk(Reply(calls=[REFUND], usage=usage), "Done."))
    counted, uncounted = (
        {name: value for name, value in span.attributes.items() if ".usage." in name} for span in sdk.spans("chat")
    )
    assert uncounted == {}
    assert counted == {
        "gen_ai.usage.input_tokens": 70,
        "gen_ai.usage.output_tokens": 30,
        "gen_ai.usage.reasoning.output_tokens": 20,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.cache_creation.input_tokens": 10,
    }
    points = sdk.points()
    tokens = {point.attributes["gen_ai.token.type"]: point.sum for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 70, "output": 30}
    (first_chunks,) = points["gen_ai.client.operation.time_to_first_chunk"]
    waits = [span.attributes["gen_ai.response.time_to_first_chunk"] for span in sdk.spans("chat")]
    assert (first_chunks.count, first_chunks.sum) == (2, pytest.approx(sum(waits)))


async def test_histograms_have_the_conventions_buckets_and_tell_tools_apart(sdk):
    await approve(desk(Reply(calls=[REFUND], usage=Usage(7, 3)), "Done."))
    points = sdk.points()
    seconds = [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
    for name in ("duration", "time_to_first_chunk"):
        assert list(points[f"gen_ai.client.operation.{name}"][0].explicit_bounds) == seconds
    bounds = points["gen_ai.client.token.usage"][0].explicit_bounds
    assert (list(bounds[:3]), bounds[-1]) == ([1, 4, 16], 67108864)
    durations = [dict(point.attributes) for point in points["gen_ai.client.operation.duration"]]
    assert {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"} in durations


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("Hello.", "stop"),
        (REFUND, "tool_call"),
        (ModelError("Too long.", code="model-truncated"), "length"),
        (ModelError("Refused.", code="model-filtered"), "content_filter"),
        (RuntimeError("private"), "error"),
    ],
)
async def test_a_model_call_says_why_it_ended(sdk, step, reason):
    async with TestClient(desk(step)) as chat:
        with suppress(RunError):
            await chat.send("Hi")
    (span,) = sdk.spans("chat")
    assert list(span.attributes["gen_ai.response.finish_reasons"]) == [reason]
    assert "private" not in span.to_json()


async def test_a_run_joins_its_callers_trace(sdk):
    await post(desk("Hello."), TRACED)
    (run,) = sdk.spans("invoke_agent")
    assert (f"{run.context.trace_id:032x}", f"{run.parent.span_id:016x}") == (TRACE, CALLER)


async def test_a_run_from_the_inbox_joins_the_answerers_trace_and_links_to_the_pause(sdk):
    async with served(desk(REFUND, "Done."), durable=True) as http:
        await http.post("/agents/desk", json=REQUEST)
        (item,) = (await http.get("/agents/desk/interrupts")).json()["interrupts"]
        answer = {"status": "resolved", "payload": {"approved": True}}
        accepted = await http.post(f"/agents/desk/interrupts/{item['id']}", json=answer, headers=TRACED)
        await http.get("/agents/desk", params={"runId": accepted.json()["runId"]})
    paused, resumed = sdk.spans("invoke_agent")
    assert (paused.parent, f"{resumed.parent.span_id:016x}") == (None, CALLER)
    assert [link.context.span_id for link in resumed.links] == [paused.context.span_id]


async def test_an_active_span_is_the_parent_whatever_the_headers_say(sdk):
    with sdk.tracer.start_as_current_span("POST /agents/desk") as request:
        await post(desk("Hello."), TRACED)
    assert [span.parent for span in sdk.spans("invoke_agent")] == [request.get_span_context()]


@pytest.mark.parametrize("headers", [{}, {"traceparent": "nonsense"}, {"traceparent": f"00-{'0' * 32}-{CALLER}-01"}])
async def test_a_run_with_no_usable_parent_begins_a_trace(sdk, headers):
    await post(desk("Hello."), headers)
    assert [span.parent for span in sdk.spans("invoke_agent")] == [None]


def on_a_provider(url):
    return Agent("desk", model=OpenAIChat("m", base_url=url))


PROVIDER = [{"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}]
UPSTREAM = [{"type": kind, "threadId": "t", "runId": "r"} for kind in ("RUN_STARTED", "RUN_FINISHED")]


@pytest.mark.parametrize(
    ("source", "stream", "sender"),
    [
        (on_a_provider, PROVIDER, "chat"),
        (Remote, UPSTREAM, "invoke_agent"),
        (lambda url: Remote(url, forward_headers=["traceparent"]), UPSTREAM, "invoke_agent"),
    ],
)
async def test_the_trace_goes_on_without_its_baggage(sdk, source, stream, sender):
    received = []

    async def answer(request):
        received.append(request.headers)
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in stream)
        return web.Response(text=body, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with Listener(app) as peer:
        token = context.attach(baggage.set_baggage("tenant", "private"))
        await post(source(str(peer.make_url("/v1"))), TRACED)
        context.detach(token)
    (headers,), (span,) = received, sdk.spans(sender)
    assert headers.getall("traceparent") == [f"00-{TRACE}-{span.context.span_id:016x}-01"]
    assert (headers["tracestate"], headers.get("baggage")) == ("shop=7", None)


def test_a_process_that_does_not_use_opentelemetry_never_loads_it():
    program = """
import asyncio, sys
from agui import Agent
from agui._trace_context import trace_headers
from agui.models import ScriptedModel, ToolCall
from agui.testing import TestClient
from agui_server import Server

agent = Agent("desk", model=ScriptedModel(ToolCall("look"), "Seen."))
agent.tool(lambda: "it", name="look")
print(asyncio.run(TestClient(agent).send("Hi")).text, trace_headers(), "opentelemetry" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Seen. {} False\n"
