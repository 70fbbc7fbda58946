"""The OpenAPI document. Its schemas come from the wire models."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from agui._version import __version__
from agui.protocol import AgentCapabilities, Event, RunAgentInput

TEXT = {"type": "string"}
_ERRORS = {
    "400": "The body is not a JSON object, or was cut off",
    "401": "Credentials are missing or wrong",
    "403": "A cross-site request, a host that is not allowed, or a refusal by the application",
    "404": "No agent has that name",
    "408": "The body arrived too slowly",
    "413": "The body is too large",
    "415": "The body is not labelled as JSON, or is compressed",
    "422": "The body is not a valid RunAgentInput",
    "429": "Too many runs at once; see Retry-After",
    "503": "The server is shutting down, or its store is not available; see Retry-After",
}


def describe_routes(agents: list[str], root_path: str, *, bearer: bool) -> dict[str, Any]:
    name = [{"name": "name", "in": "path", "required": True, "schema": {**TEXT, "enum": agents}}]
    run = {"parameters": name, "requestBody": {"required": True, "content": content_of("RunAgentInput")}}
    stream = {
        "description": "Server-sent events. The data of each frame is one Event, as JSON.",
        "content": {"text/event-stream": {"schema": reference("Event")}},
    }
    capabilities = {"description": "The AG-UI capabilities document", "content": content_of("AgentCapabilities")}
    listing = {"description": "The agents", "content": content_of("AgentList")}
    healthy = {"description": "The store can take a claim", "content": content_of("Health")}
    paths = {
        "/agents/{name}": {"post": _operation("run", "Run, or resume if the body has resume", stream, *_ERRORS) | run},
        "/agents/{name}/resume": {"post": _operation("resume", "Resume a paused run", stream, *_ERRORS) | run},
        "/agents/{name}/capabilities": {
            "get": _operation("getCapabilities", "What an agent can do", capabilities, "401", "403", "404")
            | {"parameters": name}
        },
        "/agents": {"get": _operation("listAgents", "List the agents", listing, "401", "403")},
        "/healthz": {
            "get": _operation("getHealth", "Check the server and its store", healthy, "503") | {"security": []}
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "agui", "version": __version__, "description": "Agents served over AG-UI 1.0."},
        "servers": [{"url": root_path or "/"}],
        "security": [{"bearer": []}] if bearer else [],
        "paths": paths,
        "components": {"schemas": _schemas(), "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(name: str, summary: str, success: dict[str, Any], *errors: str) -> dict[str, Any]:
    failures = {status: {"description": _ERRORS[status], "content": content_of("Error")} for status in errors}
    return {"operationId": name, "summary": summary, "responses": {"200": success, **failures}}


def reference(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}


def content_of(schema: str) -> dict[str, Any]:
    return {"application/json": {"schema": reference(schema)}}


def object_of(optional: dict[str, Any] | None = None, /, **required: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


@cache
def _schemas() -> dict[str, Any]:
    models: dict[str, Any] = {"RunAgentInput": RunAgentInput, "Event": Event, "AgentCapabilities": AgentCapabilities}
    roots, shared = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(model)) for name, model in models.items()],
        ref_template="#/components/schemas/{model}",
    )
    agent = object_of(name=TEXT, description=TEXT, url=TEXT, examples=array(TEXT))
    return {
        "Event": roots["Event", "validation"],
        **shared["$defs"],
        "AgentList": object_of(agents=array(agent), durable={"type": "boolean"}),
        "Health": object_of(status={"const": "ok"}),
        "Error": object_of(error=object_of({"field": TEXT, "interruptId": TEXT}, code=TEXT, message=TEXT)),
    }
