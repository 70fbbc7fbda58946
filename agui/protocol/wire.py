"""The shapes of plain dicts in AG-UI 1.0 wire form, for the type checker. Use them as `wire.Event`, and so on.

The models validate at the edge; past it, data travels as these dicts. There is one `Event` and one `Message` for all
kinds, so that code can look at `type` or `role` and then read by key. A key whose type depends on the kind is `Any`.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot describe the standard library's.

JsonObject = dict[str, Any]
"""An object whose keys are someone else's choice, or one that has not been validated yet."""
Readable = Mapping[str, Any]
"""For a public parameter, which takes any of these shapes and a plain dict too."""
Schema = dict[str, Any]
"""A JSON Schema."""

Role = Literal["developer", "system", "user", "assistant", "tool", "activity", "reasoning"]
EventType = Literal[
    "RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "STEP_STARTED", "STEP_FINISHED",
    "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "TEXT_MESSAGE_CHUNK",
    "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_CHUNK", "TOOL_CALL_RESULT",
    "STATE_SNAPSHOT", "STATE_DELTA", "MESSAGES_SNAPSHOT", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA",
    "REASONING_START", "REASONING_END", "REASONING_ENCRYPTED_VALUE",
    "REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END", "REASONING_MESSAGE_CHUNK",
    "SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR", "RAW", "CUSTOM",
]  # fmt: skip


class PartSource(TypedDict):
    type: Literal["data", "url", "file"]
    value: str
    mimeType: NotRequired[str]
    provider: NotRequired[str]


class ContentPart(TypedDict, total=False):
    type: Required[Literal["text", "image", "audio", "video", "document"]]
    id: str
    text: str
    source: PartSource
    metadata: Any


Content = str | list[ContentPart]


class FunctionCall(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: FunctionCall
    encryptedValue: NotRequired[str]
    encryptedValueType: NotRequired[str]
    metadata: NotRequired[JsonObject]


class Message(TypedDict, total=False):
    id: Required[str]
    role: Required[Role]
    content: Any
    """`Content` from a user or a tool, a `JsonObject` in an activity, and otherwise text."""
    name: str
    toolCalls: list[ToolCall]
    toolCallId: str
    error: str
    activityType: str
    encryptedValue: str
    encryptedValueType: str
    subagentRunId: str
    metadata: JsonObject


class Tool(TypedDict):
    """The declaration of a tool that the client runs."""

    name: str
    description: str
    parameters: NotRequired[Any]
    metadata: NotRequired[JsonObject]


class ContextItem(TypedDict):
    description: str
    value: str


class ResumeEntry(TypedDict):
    interruptId: str
    status: Literal["resolved", "cancelled"]
    payload: NotRequired[Any]
    metadata: NotRequired[JsonObject]


class RunInput(TypedDict, total=False):
    threadId: Required[str]
    runId: Required[str]
    messages: Required[list[Message]]
    tools: list[Tool]
    context: list[ContextItem]
    resume: list[ResumeEntry]
    """`read_input` always sets `tools`, `context` and `resume`."""
    state: Any
    forwardedProps: Any
    parentRunId: str
    protocolVersion: str


class Interrupt(TypedDict, total=False):
    id: Required[str]
    reason: Required[str]
    message: str
    toolCallId: str
    responseSchema: Schema
    expiresAt: str
    subagentRunId: str
    metadata: JsonObject


class Outcome(TypedDict, total=False):
    """How a run or a subagent ended."""

    type: Required[Literal["success", "interrupt", "cancelled", "suspended"]]
    pendingToolCallIds: list[str]
    interrupts: list[Interrupt]
    interruptIds: list[str]


class Usage(TypedDict, total=False):
    provider: str
    model: str
    inputTokens: int
    outputTokens: int
    totalTokens: int
    reasoningTokens: int
    cachedInputTokens: int
    cacheWriteInputTokens: int


PatchOperation = TypedDict(
    "PatchOperation",
    {
        "op": Literal["add", "replace", "test", "remove", "move", "copy"],
        "path": str,
        "value": NotRequired[Any],
        "from": NotRequired[str],
    },
)


class Event(TypedDict, total=False):
    type: Required[EventType]
    timestamp: int
    metadata: JsonObject
    rawEvent: Any
    subagentRunId: str

    threadId: str
    runId: str
    parentRunId: str
    protocolVersion: str
    input: RunInput
    outcome: Outcome
    result: Any
    usage: list[Usage]
    message: str
    code: str
    stepName: str

    messageId: str
    role: Role
    name: str
    delta: Any
    """Text, except in STATE_DELTA, where it is a list of `PatchOperation`."""
    toolCallId: str
    toolCallName: str
    parentMessageId: str
    content: Any
    """`Content` in TOOL_CALL_RESULT, and a `JsonObject` in ACTIVITY_SNAPSHOT."""

    snapshot: Any
    messages: list[Message]
    activityType: str
    replace: bool
    patch: list[PatchOperation]

    subtype: Literal["message", "tool-call"]
    entityId: str
    encryptedValue: str
    encryptedValueType: str

    description: str
    parentSubagentRunId: str
    parentToolCallId: str

    event: Any
    source: str
    value: Any
