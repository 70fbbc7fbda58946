"""The OpenAPI document: a table of operations, whose schemas come from the types that the routes read and write."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, NotRequired, get_args

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from agui._version import __version__
from agui.dialects.ai_sdk_requests import ChatRequest, UiMessage
from agui.durable.views import ActiveRun
from agui.protocol import AgentCapabilities, Event, Message, RunAgentInput
from agui.protocol.wire import JsonObject, Schema
from agui_server.discovery import AgentList
from agui_server.replies import Error, Health

_ERRORS = {
    400: "The body is not a JSON object, or was cut off",
    401: "Credentials are missing or wrong",
    403: "A cross-site request, a host that is not allowed, or a caller who may not do this",
    404: "This caller has no such agent, run, thread, checkpoint, interrupt or grant",
    408: "The body arrived too slowly",
    409: "Already answered, out of date, or the id is taken",
    410: "Expired or erased",
    413: "The body is too large",
    415: "The body is not labelled as JSON, or is compressed",
    422: "A parameter, the body or the answer is not valid",
    429: "Too many runs at once; see Retry-After",
    501: "The run's caller had deps, and the server has no load_caller",
    503: "The server is shutting down, or its store is not available; see Retry-After",
}
_REFERENCE = "#/components/schemas/{model}"
EVENTS: JsonObject = {"text/event-stream": {"schema": {"$ref": _REFERENCE.format(model="Event")}}}
_CHUNKS: JsonObject = {"text/event-stream": {"schema": {"type": "object", "title": "An AI SDK UI message chunk"}}}
_WHOLE_NUMBERS = ("limit", "offset", "wait", "Last-Event-ID")


class Operation(NamedTuple):
    route: str
    name: str
    summary: str
    replies: Mapping[int, object]
    """The type of the JSON that comes with each status."""
    errors: Collection[int] = ()
    """Besides those of authentication, of the path and of reading a body."""
    body: object = None
    query: Sequence[str] = ()
    headers: Sequence[str] = ()
    streams: JsonObject | None = None
    """The content of a 200 that is an event stream."""


_RUN = Operation("POST /agents/{name}", "run", "Run, or resume if the body has resume", {200: None}, (429, 503))
RUNS = [
    run._replace(body=RunAgentInput, streams=EVENTS)
    for run in (_RUN, _RUN._replace(route=f"{_RUN.route}/resume", name="resume", summary="Resume a paused run"))
]


class UiThread(TypedDict):
    messages: list[UiMessage]
    activeRun: NotRequired[ActiveRun]


_AI_SDK = "/agents/{name}/ai-sdk"
AI_SDK = [
    Operation(
        f"POST {_AI_SDK}",
        "aiSdkChat",
        "The api of the AI SDK's useChat",
        {200: None},
        (409, 429, 503),
        ChatRequest,
        streams=_CHUNKS,
    ),
    Operation(
        f"GET {_AI_SDK}/{{threadId}}/stream",
        "aiSdkRejoin",
        "Rejoin a thread's run, as useChat does",
        {200: None, 204: None},
        streams=_CHUNKS,
    ),
    Operation(f"GET {_AI_SDK}/{{threadId}}", "aiSdkMessages", "A stored thread as UI messages", {200: UiThread}),
]
DISCOVERY = [
    Operation("GET /agents/{name}/capabilities", "getCapabilities", "What an agent can do", {200: AgentCapabilities}),
    Operation("GET /agents", "listAgents", "List the agents", {200: AgentList}),
    Operation("GET /healthz", "getHealth", "Check the server and its store", {200: Health}, (503,)),
]


def describe_routes(operations: Sequence[Operation], agents: list[str], root_path: str, *, bearer: bool) -> JsonObject:
    paths: dict[str, JsonObject] = {}
    for operation in operations:
        method, path = operation.route.split()
        paths.setdefault(path, {})[method.lower()] = _describe(operation, agents)
    named = {kind for item in operations for one in (*item.replies.values(), item.body) for kind in _members(one)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "agui", "version": __version__, "description": "Agents served over AG-UI 1.0."},
        "servers": [{"url": root_path or "/"}],
        "security": [{"bearer": []}] if bearer else [],
        "paths": paths,
        "components": {
            "schemas": _schemas(frozenset({*named, Error})),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, agents: list[str]) -> JsonObject:
    is_open, in_path = operation.route.endswith("/healthz"), re.findall(r"\{(\w+)\}", operation.route)
    parameters = []
    for place, names in (("path", in_path), ("query", operation.query), ("header", operation.headers)):
        for name in names:
            schema: Schema = {"type": "integer" if name in _WHOLE_NUMBERS else "string"}
            schema |= {"enum": agents} if name == "name" else {}
            parameters.append({"name": name, "in": place, "required": place == "path", "schema": schema})
    responses: JsonObject = {}
    for status, kind in operation.replies.items():
        content = (operation.streams if operation.streams and status == 200 else {}) | _content(kind)
        summary = " or ".join("Server-sent events" if "stream" in media else "JSON" for media in content)
        responses[str(status)] = {"description": summary, "content": content} if content else {"description": "Empty"}
    errors = {*operation.errors, *(() if is_open else (401, 403)), *((404,) if in_path else ())}
    for status in sorted(errors.union((400, 408, 413, 415, 422) if operation.body else ())):
        responses[str(status)] = {"description": _ERRORS[status], "content": _content(Error)}
    described: JsonObject = {"operationId": operation.name, "summary": operation.summary, "parameters": parameters}
    if operation.body:
        needed = any(getattr(kind, "__required_keys__", True) for kind in _members(operation.body))
        described["requestBody"] = {"required": needed, "content": _content(operation.body)}
    return described | {"responses": responses} | ({"security": []} if is_open else {})


def _members(annotation: object) -> Sequence[type]:
    return [annotation] if isinstance(annotation, type) else get_args(annotation)


def _content(annotation: object) -> JsonObject:
    forms = [{"$ref": _REFERENCE.format(model=kind.__name__)} for kind in _members(annotation)]
    return {"application/json": {"schema": forms[0] if len(forms) == 1 else {"anyOf": forms}}} if forms else {}


@cache
def _schemas(kinds: frozenset[type]) -> dict[str, Schema]:
    typed_dicts = {kind.__name__: kind for kind in kinds if issubclass(kind, dict)}
    models = {kind.__name__: kind for kind in kinds if not issubclass(kind, dict)}
    # Apart, so that a model takes the place of the looser TypedDict with its name.
    return _definitions(typed_dicts) | _definitions({**models, "Event": Event, "Message": Message})


def _definitions(types: Mapping[str, Any]) -> dict[str, Schema]:
    inputs = [(name, TypeAdapter(types[name])) for name in sorted(types)]
    roots, shared = TypeAdapter.json_schemas([(name, "validation", it) for name, it in inputs], ref_template=_REFERENCE)
    return {**{name: schema for (name, _), schema in roots.items()}, **shared["$defs"]}
