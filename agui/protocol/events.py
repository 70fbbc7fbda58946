"""The 31 events of AG-UI 1.0."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from agui.protocol.base import Items, Omittable, Timestamp, WireModel
from agui.protocol.inputs import RunAgentInput
from agui.protocol.messages import Content, Message
from agui.protocol.operations import PatchOperation
from agui.protocol.outcomes import RunOutcome, SubagentOutcome, TokenUsage
from agui.protocol.wire import JsonObject

TextRole = Literal["assistant", "user", "system", "developer"]


class BaseEvent(WireModel):
    type: str
    timestamp: Omittable[Timestamp] = None
    metadata: Omittable[JsonObject] = None
    raw_event: Omittable[Any] = None


class _OwnedEvent(BaseEvent):
    subagent_run_id: Omittable[str] = None


class RunStartedEvent(BaseEvent):
    type: Literal["RUN_STARTED"] = "RUN_STARTED"
    thread_id: str
    run_id: str
    protocol_version: Omittable[str] = None
    parent_run_id: Omittable[str] = None
    input: Omittable[RunAgentInput] = None


class RunFinishedEvent(BaseEvent):
    type: Literal["RUN_FINISHED"] = "RUN_FINISHED"
    thread_id: str
    run_id: str
    outcome: Omittable[RunOutcome] = None
    result: Omittable[Any] = None
    usage: Omittable[list[TokenUsage]] = None


class RunErrorEvent(BaseEvent):
    type: Literal["RUN_ERROR"] = "RUN_ERROR"
    message: str
    code: Omittable[str] = None
    usage: Omittable[list[TokenUsage]] = None


class StepStartedEvent(_OwnedEvent):
    type: Literal["STEP_STARTED"] = "STEP_STARTED"
    step_name: str


class StepFinishedEvent(_OwnedEvent):
    type: Literal["STEP_FINISHED"] = "STEP_FINISHED"
    step_name: str


class TextMessageStartEvent(_OwnedEvent):
    type: Literal["TEXT_MESSAGE_START"] = "TEXT_MESSAGE_START"
    message_id: str
    role: Omittable[TextRole] = None
    name: Omittable[str] = None


class TextMessageContentEvent(_OwnedEvent):
    type: Literal["TEXT_MESSAGE_CONTENT"] = "TEXT_MESSAGE_CONTENT"
    message_id: str
    delta: str


class TextMessageEndEvent(_OwnedEvent):
    type: Literal["TEXT_MESSAGE_END"] = "TEXT_MESSAGE_END"
    message_id: str


class TextMessageChunkEvent(_OwnedEvent):
    type: Literal["TEXT_MESSAGE_CHUNK"] = "TEXT_MESSAGE_CHUNK"
    message_id: Omittable[str] = None
    role: Omittable[TextRole] = None
    name: Omittable[str] = None
    delta: Omittable[str] = None


class ToolCallStartEvent(_OwnedEvent):
    type: Literal["TOOL_CALL_START"] = "TOOL_CALL_START"
    tool_call_id: str
    tool_call_name: str
    parent_message_id: Omittable[str] = None


class ToolCallArgsEvent(_OwnedEvent):
    type: Literal["TOOL_CALL_ARGS"] = "TOOL_CALL_ARGS"
    tool_call_id: str
    delta: str


class ToolCallEndEvent(_OwnedEvent):
    type: Literal["TOOL_CALL_END"] = "TOOL_CALL_END"
    tool_call_id: str


class ToolCallChunkEvent(_OwnedEvent):
    type: Literal["TOOL_CALL_CHUNK"] = "TOOL_CALL_CHUNK"
    tool_call_id: Omittable[str] = None
    tool_call_name: Omittable[str] = None
    parent_message_id: Omittable[str] = None
    delta: Omittable[str] = None


class ToolCallResultEvent(_OwnedEvent):
    type: Literal["TOOL_CALL_RESULT"] = "TOOL_CALL_RESULT"
    message_id: str
    tool_call_id: str
    content: Content
    role: Omittable[Literal["tool"]] = None


class StateSnapshotEvent(_OwnedEvent):
    type: Literal["STATE_SNAPSHOT"] = "STATE_SNAPSHOT"
    snapshot: Any


class StateDeltaEvent(_OwnedEvent):
    type: Literal["STATE_DELTA"] = "STATE_DELTA"
    delta: Items[PatchOperation]


class MessagesSnapshotEvent(BaseEvent):
    type: Literal["MESSAGES_SNAPSHOT"] = "MESSAGES_SNAPSHOT"
    messages: Items[Message]


class ActivitySnapshotEvent(_OwnedEvent):
    type: Literal["ACTIVITY_SNAPSHOT"] = "ACTIVITY_SNAPSHOT"
    message_id: str
    activity_type: str
    content: JsonObject
    replace: Omittable[bool] = None


class ActivityDeltaEvent(_OwnedEvent):
    type: Literal["ACTIVITY_DELTA"] = "ACTIVITY_DELTA"
    message_id: str
    activity_type: str
    patch: Items[PatchOperation]


class ReasoningStartEvent(_OwnedEvent):
    type: Literal["REASONING_START"] = "REASONING_START"
    message_id: str


class ReasoningEndEvent(_OwnedEvent):
    type: Literal["REASONING_END"] = "REASONING_END"
    message_id: str


class ReasoningMessageStartEvent(_OwnedEvent):
    type: Literal["REASONING_MESSAGE_START"] = "REASONING_MESSAGE_START"
    message_id: str
    role: Literal["reasoning"] = "reasoning"


class ReasoningMessageContentEvent(_OwnedEvent):
    type: Literal["REASONING_MESSAGE_CONTENT"] = "REASONING_MESSAGE_CONTENT"
    message_id: str
    delta: str


class ReasoningMessageEndEvent(_OwnedEvent):
    type: Literal["REASONING_MESSAGE_END"] = "REASONING_MESSAGE_END"
    message_id: str


class ReasoningMessageChunkEvent(_OwnedEvent):
    type: Literal["REASONING_MESSAGE_CHUNK"] = "REASONING_MESSAGE_CHUNK"
    message_id: Omittable[str] = None
    delta: Omittable[str] = None


class ReasoningEncryptedValueEvent(_OwnedEvent):
    type: Literal["REASONING_ENCRYPTED_VALUE"] = "REASONING_ENCRYPTED_VALUE"
    subtype: Literal["message", "tool-call"]
    entity_id: str
    encrypted_value: str
    encrypted_value_type: Omittable[str] = None


class SubagentStartedEvent(BaseEvent):
    type: Literal["SUBAGENT_STARTED"] = "SUBAGENT_STARTED"
    subagent_run_id: str
    name: str
    description: Omittable[str] = None
    parent_subagent_run_id: Omittable[str] = None
    parent_tool_call_id: Omittable[str] = None
    parent_message_id: Omittable[str] = None


class SubagentFinishedEvent(BaseEvent):
    type: Literal["SUBAGENT_FINISHED"] = "SUBAGENT_FINISHED"
    subagent_run_id: str
    result: Omittable[Any] = None
    outcome: Omittable[SubagentOutcome] = None


class SubagentErrorEvent(BaseEvent):
    type: Literal["SUBAGENT_ERROR"] = "SUBAGENT_ERROR"
    subagent_run_id: str
    message: str
    code: Omittable[str] = None


class RawEvent(_OwnedEvent):
    type: Literal["RAW"] = "RAW"
    event: Any
    source: Omittable[str] = None


class CustomEvent(_OwnedEvent):
    type: Literal["CUSTOM"] = "CUSTOM"
    name: str
    value: Any


Event = Annotated[
    RunStartedEvent
    | RunFinishedEvent
    | RunErrorEvent
    | StepStartedEvent
    | StepFinishedEvent
    | TextMessageStartEvent
    | TextMessageContentEvent
    | TextMessageEndEvent
    | TextMessageChunkEvent
    | ToolCallStartEvent
    | ToolCallArgsEvent
    | ToolCallEndEvent
    | ToolCallChunkEvent
    | ToolCallResultEvent
    | StateSnapshotEvent
    | StateDeltaEvent
    | MessagesSnapshotEvent
    | ActivitySnapshotEvent
    | ActivityDeltaEvent
    | ReasoningStartEvent
    | ReasoningEndEvent
    | ReasoningMessageStartEvent
    | ReasoningMessageContentEvent
    | ReasoningMessageEndEvent
    | ReasoningMessageChunkEvent
    | ReasoningEncryptedValueEvent
    | SubagentStartedEvent
    | SubagentFinishedEvent
    | SubagentErrorEvent
    | RawEvent
    | CustomEvent,
    Field(discriminator="type"),
]

EVENT_MODELS: dict[str, type[BaseEvent]] = {
    model.model_fields["type"].default: model for model in get_args(get_args(Event)[0])
}
