"""CopilotKit's routes, for the OpenAPI document."""

from agui.protocol import RunAgentInput
from agui_server.copilotkit import views
from agui_server.openapi import EVENTS, Operation

_AGENT = "/copilotkit/agent/{name}"
_THREAD = "/copilotkit/threads/{threadId}"

_RUNS = [
    Operation("GET /copilotkit/info", "copilotKitInfo", "The agents, for CopilotKit", {200: views.CopilotKitInfo}),
    Operation(
        f"POST {_AGENT}/run", "copilotKitRun", "Run or resume, for CopilotKit",
        {200: None}, (409, 410, 429, 503), body=RunAgentInput, streams=EVENTS,
    ),
    Operation(
        f"POST {_AGENT}/connect", "copilotKitConnect", "A thread and its open pauses, then its run if one is under way",
        {200: None}, (410, 429, 503), body=RunAgentInput, streams=EVENTS,
    ),
    Operation(
        f"POST {_AGENT}/stop/{{threadId}}", "copilotKitStop", "Stop a thread's run",
        {200: views.CopilotKitStopped}, (503,), body=views.CopilotKitStop,
    ),
]  # fmt: skip
_STORED = [
    Operation(
        "GET /copilotkit/threads", "copilotKitListThreads", "List the threads of the agent that agentId names",
        {200: views.CopilotKitThreads}, (404, 422, 503), query=("agentId", "includeArchived", "limit", "cursor"),
    ),
    Operation(
        f"PATCH {_THREAD}", "copilotKitLabelThread", "Rename a thread, or bring it back from the archive",
        {200: views.CopilotKitThread}, (503,), body=views.CopilotKitLabels,
    ),
    Operation(
        f"POST {_THREAD}/archive", "copilotKitArchiveThread", "Archive a thread",
        {200: views.CopilotKitThread}, (503,), body=views.CopilotKitOwner,
    ),
    Operation(
        f"DELETE {_THREAD}", "copilotKitDeleteThread", "Delete a thread",
        {204: None}, (503,), body=views.CopilotKitOwner,
    ),
]  # fmt: skip


def copilotkit_operations(*, durable: bool) -> list[Operation]:
    return [*_RUNS, *_STORED] if durable else _RUNS
