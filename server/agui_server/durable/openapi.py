"""The durable routes in the OpenAPI document."""

from typing import Any

from agui_server.openapi import TEXT, array, content_of, object_of, reference

_FLAG = {"type": "boolean"}
_COUNT = {"type": "integer"}
_TIME = {**TEXT, "format": "date-time"}
_OBJECT = {"type": "object"}
_ERRORS = {
    "400": "The body is not a JSON object",
    "401": "Credentials are missing or wrong",
    "403": "Not an approver, or not on loopback where that is needed",
    "404": "This caller has no such agent, run, thread, checkpoint or interrupt",
    "409": "Already answered, out of date, or the id is taken",
    "410": "Expired or erased",
    "422": "A parameter, the body or the answer is not valid",
    "429": "Too many runs at once; see Retry-After",
    "501": "The run's caller had deps, and the server has no load_caller",
    "503": "The server is shutting down, or its store is not available; see Retry-After",
}
_PAGED = ("limit", "cursor")


def add_durable_routes(document: dict[str, Any]) -> None:
    paths = document["paths"]
    run = paths["/agents/{name}"]["post"]
    name, stream = run["parameters"], run["responses"]["200"]
    rejoin = {"name": "Last-Event-ID", "in": "header", "schema": _COUNT, "description": "Go on after this event"}
    for path in ("/agents/{name}", "/agents/{name}/resume"):
        paths[path]["post"]["parameters"] = [*name, rejoin]
        paths[path]["post"]["responses"] |= _errors("409", "410")

    def add(method: str, path: str, operation: dict[str, Any]) -> None:
        ids = [part.strip("{}") for part in path.split("/") if part.startswith("{")]
        in_path = [{"name": part, "in": "path", "required": True, "schema": TEXT} for part in ids]
        operation["parameters"] = [*name, *in_path, *operation["parameters"]]
        paths.setdefault("/agents/{name}" + path, {})[method] = operation

    summary = "With runId, replay a run. With threadId, give the thread as TanStack's client hydrates from it"
    join = _operation("joinOrHydrate", summary, {"204": None}, "410", query=("runId", "offset", "threadId", "limit"))
    join["parameters"] += [*_query("before"), rejoin]
    join["responses"]["200"] = {**stream, "content": stream["content"] | content_of("Hydration")}
    add("get", "", join)
    cancelled = dict.fromkeys(("200", "202"), "Cancellation")
    add("post", "/cancel", _operation("cancelRun", "Stop a run", cancelled, body=object_of(runId=TEXT)))

    thread = "/threads/{threadId}"
    add("get", "/threads", _operation("listThreads", "List the threads", {"200": "ThreadList"}, query=_PAGED))
    add("get", thread, _operation("getThread", "Restore a thread", {"200": "Thread"}))
    add("delete", thread, _operation("deleteThread", "Delete a thread", {"204": None}))
    add("get", f"{thread}/checkpoints", _operation("listCheckpoints", "List checkpoints", {"200": "CheckpointList"}))
    target = object_of(checkpointId=TEXT)
    add("post", f"{thread}/rollback", _operation("rollBack", "Go back to a checkpoint", {"200": "Thread"}, body=target))
    copy = object_of({"checkpointId": TEXT, "threadId": TEXT})
    add("post", f"{thread}/fork", _operation("fork", "Copy to a new thread", {"201": "Thread"}, "409", body=copy))

    item = "/interrupts/{interruptId}"
    summary = "List open interrupts. Also takes context.NAME=VALUE"
    filters: tuple[str, ...] = ("threadId", "runId", *_PAGED)
    add("get", "/interrupts", _operation("listInterrupts", summary, {"200": "InboxList"}, query=filters))
    add("get", item, _operation("getInterrupt", "An interrupt and its batch", {"200": "InboxBatch"}, "409", "410"))
    single = object_of({"payload": {}}, status={"enum": ["resolved", "cancelled"]})
    answers = {"anyOf": [object_of(resume=array(reference("ResumeEntry"))), single]}
    refusals = ("409", "410", "429", "501")
    add("post", item, _operation("answerInterrupt", "Answer a batch", {"202": "Resumed"}, *refusals, body=answers))
    filters = ("threadId", *_PAGED)
    add("get", "/decisions", _operation("listDecisions", "Who decided what", {"200": "DecisionList"}, query=filters))
    schemas = document["components"]["schemas"]
    document["components"]["schemas"] = schemas | _schemas(schemas["RunAgentInput"]["properties"]["messages"])


def _operation(
    name: str,
    summary: str,
    successes: dict[str, Any],
    *errors: str,
    query: tuple[str, ...] = (),
    body: dict[str, Any] | None = None,
) -> dict[str, Any]:
    responses = {
        status: {"description": schema, "content": content_of(schema)} if schema else {"description": "No content"}
        for status, schema in successes.items()
    }
    responses |= _errors("401", "403", "404", "422", "503", *errors, *(["400"] if body else []))
    operation = {"operationId": name, "summary": summary, "parameters": _query(*query), "responses": responses}
    return operation | ({"requestBody": {"content": {"application/json": {"schema": body}}}} if body else {})


def _query(*names: str) -> list[dict[str, Any]]:
    return [{"name": name, "in": "query", "schema": _COUNT if name in ("limit", "offset") else TEXT} for name in names]


def _errors(*statuses: str) -> dict[str, Any]:
    return {status: {"description": _ERRORS[status], "content": content_of("Error")} for status in statuses}


def _schemas(messages: dict[str, Any]) -> dict[str, Any]:
    def paged(**items: Any) -> dict[str, Any]:
        return object_of({"nextCursor": TEXT}, **{name: array(item) for name, item in items.items()})

    run, interrupts = object_of(runId=TEXT), array(reference("Interrupt"))
    summary = {"threadId": TEXT, "title": TEXT, "createdAt": _TIME, "updatedAt": _TIME}
    restored = {"state": {}, "checkpointId": TEXT, "activeRun": run, "interruptedRunId": TEXT}
    checkpoint = object_of(id=TEXT, runId=TEXT, createdAt=_TIME, outcome=TEXT, messageCount=_COUNT, current=_FLAG)
    names = dict.fromkeys(("threadId", "runId", "batchId", "requester"), TEXT)
    placed = object_of(**names, agent=TEXT, createdAt=_TIME, deadline=_TIME, afterReply=_FLAG, canAnswer=_FLAG)
    optional = {"toolCallId": TEXT, "toolName": TEXT, "approved": _FLAG, "edited": _FLAG, "arguments": TEXT}
    answer = object_of({**optional, "payload": {}}, interruptId=TEXT, status=TEXT)
    decision = object_of(
        **names, interruptedRunId=TEXT, decidedBy=TEXT, decidedAt=_TIME, via=TEXT, answers=array(answer), erased=_FLAG
    )
    return {
        "Cancellation": object_of(runId=TEXT, status={"enum": ["cancelling", "ended"]}),
        "Hydration": object_of(
            messages=array(object_of(id=TEXT, role=TEXT, parts=array(_OBJECT))),
            activeRun={"anyOf": [run, {"type": "null"}]},
            interrupts={"anyOf": [object_of(runId=TEXT, pending=interrupts), {"type": "null"}]},
            page=object_of({"cursor": TEXT}, truncated=_FLAG),
        ),
        "Thread": object_of(restored, **summary, messages=messages, interrupts=interrupts),
        "ThreadList": paged(threads=object_of(**summary, messageCount=_COUNT)),
        "CheckpointList": object_of(checkpoints=array(checkpoint)),
        "InboxItem": {"allOf": [reference("Interrupt"), placed]},
        "InboxBatch": {"allOf": [reference("InboxItem"), object_of(batch=array(reference("InboxItem")))]},
        "InboxList": paged(interrupts=reference("InboxItem")),
        "Resumed": object_of(threadId=TEXT, runId=TEXT),
        "DecisionList": paged(decisions=decision),
    }
