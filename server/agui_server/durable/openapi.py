"""The operations of a durable server, for the OpenAPI document."""

from agui.durable import views
from agui_server.openapi import AI_SDK, DISCOVERY, EVENTS, RUNS, Operation

_AGENT = "/agents/{name}"
_THREAD = _AGENT + "/threads/{threadId}"
_ITEM = _AGENT + "/interrupts/{interruptId}"
_PAGED = ("limit", "cursor")
_REJOIN = ("Last-Event-ID",)

_STORED = [
    Operation(
        f"GET {_AGENT}", "joinOrHydrate",
        "With runId, replay a run. With threadId, give the thread as TanStack's client hydrates from it",
        {200: views.Hydration, 204: None}, (410,),
        query=("runId", "offset", "threadId", "limit", "before"), headers=_REJOIN, streams=EVENTS,
    ),
    Operation(
        f"POST {_AGENT}/cancel", "cancelRun", "Stop a run",
        {200: views.Cancellation, 202: views.Cancellation}, body=views.ActiveRun,
    ),
    Operation(f"GET {_AGENT}/threads", "listThreads", "List the threads", {200: views.ThreadList}, query=_PAGED),
    Operation(
        f"GET {_THREAD}", "getThread", "Restore a thread. With after, wait until it has another version",
        {200: views.Thread}, (429,), query=("after", "wait"),
    ),
    Operation(f"DELETE {_THREAD}", "deleteThread", "Delete a thread", {204: None}),
    Operation(f"GET {_THREAD}/checkpoints", "listCheckpoints", "List checkpoints", {200: views.CheckpointList}),
    Operation(f"POST {_THREAD}/rollback", "rollBack", "Go to a checkpoint", {200: views.Thread}, body=views.Rollback),
    Operation(f"POST {_THREAD}/fork", "fork", "Copy to a new thread", {201: views.Thread}, (409,), body=views.Fork),
    Operation(
        f"GET {_AGENT}/interrupts", "listInterrupts", "List open interrupts. Also takes context.NAME=VALUE",
        {200: views.InboxList}, query=("threadId", "runId", *_PAGED),
    ),
    Operation(f"GET {_ITEM}", "getInterrupt", "An interrupt and its batch", {200: views.InboxBatch}, (409, 410)),
    Operation(f"GET {_ITEM}/conversation", "getConversation", "What led to it", {200: views.Conversation}, (409, 410)),
    Operation(
        f"POST {_ITEM}", "answerInterrupt", "Answer a batch",
        {202: views.Resumed | views.Voted}, (409, 410, 429, 501), body=views.BatchAnswer | views.SingleAnswer,
    ),
    Operation(
        f"GET {_AGENT}/decisions", "listDecisions", "Who decided what, and what came of it",
        {200: views.DecisionList}, query=("threadId", "toolName", "person", "since", "until", *_PAGED),
    ),
    Operation(f"GET {_AGENT}/grants", "listGrants", "List remembered approvals", {200: views.GrantList}),
    Operation(f"DELETE {_AGENT}/grants/{{grantId}}", "revokeGrant", "Forget an approval", {204: None}),
]  # fmt: skip

OPERATIONS = [
    *(run._replace(errors=(*run.errors, 409, 410), headers=_REJOIN) for run in RUNS),
    *AI_SDK,
    *DISCOVERY,
    *(operation._replace(errors=(*operation.errors, 422, 503)) for operation in _STORED),
]
