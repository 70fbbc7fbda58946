"""What an agent says that it can do. An absent field is undeclared, not false."""

from agui.protocol.base import Count, Omittable, WireModel
from agui.protocol.inputs import Tool
from agui.protocol.wire import JsonObject


class SubagentInfo(WireModel):
    name: str
    description: Omittable[str] = None


class IdentityCapabilities(WireModel):
    name: Omittable[str] = None
    type: Omittable[str] = None
    description: Omittable[str] = None
    version: Omittable[str] = None
    provider: Omittable[str] = None
    documentation_url: Omittable[str] = None
    metadata: Omittable[JsonObject] = None


class TransportCapabilities(WireModel):
    streaming: Omittable[bool] = None
    websocket: Omittable[bool] = None
    http_binary: Omittable[bool] = None
    push_notifications: Omittable[bool] = None
    resumable: Omittable[bool] = None


class ToolsCapabilities(WireModel):
    supported: Omittable[bool] = None
    items: Omittable[list[Tool]] = None
    parallel_calls: Omittable[bool] = None
    client_provided: Omittable[bool] = None


class OutputCapabilities(WireModel):
    structured_output: Omittable[bool] = None
    supported_mime_types: Omittable[list[str]] = None


class StateCapabilities(WireModel):
    snapshots: Omittable[bool] = None
    deltas: Omittable[bool] = None
    memory: Omittable[bool] = None
    persistent_state: Omittable[bool] = None


class MultiAgentCapabilities(WireModel):
    supported: Omittable[bool] = None
    delegation: Omittable[bool] = None
    handoffs: Omittable[bool] = None
    subagents: Omittable[list[SubagentInfo]] = None


class ReasoningCapabilities(WireModel):
    supported: Omittable[bool] = None
    streaming: Omittable[bool] = None
    encrypted: Omittable[bool] = None


class MultimodalInputCapabilities(WireModel):
    image: Omittable[bool] = None
    audio: Omittable[bool] = None
    video: Omittable[bool] = None
    pdf: Omittable[bool] = None
    file: Omittable[bool] = None


class MultimodalOutputCapabilities(WireModel):
    image: Omittable[bool] = None
    audio: Omittable[bool] = None


class MultimodalCapabilities(WireModel):
    input: Omittable[MultimodalInputCapabilities] = None
    output: Omittable[MultimodalOutputCapabilities] = None


class ExecutionCapabilities(WireModel):
    code_execution: Omittable[bool] = None
    sandboxed: Omittable[bool] = None
    max_iterations: Omittable[Count] = None
    max_execution_time: Omittable[Count] = None


class HumanInTheLoopCapabilities(WireModel):
    supported: Omittable[bool] = None
    approvals: Omittable[bool] = None
    interventions: Omittable[bool] = None
    feedback: Omittable[bool] = None
    interrupts: Omittable[bool] = None
    approve_with_edits: Omittable[bool] = None


class AgentCapabilities(WireModel):
    identity: Omittable[IdentityCapabilities] = None
    transport: Omittable[TransportCapabilities] = None
    tools: Omittable[ToolsCapabilities] = None
    output: Omittable[OutputCapabilities] = None
    state: Omittable[StateCapabilities] = None
    multi_agent: Omittable[MultiAgentCapabilities] = None
    reasoning: Omittable[ReasoningCapabilities] = None
    multimodal: Omittable[MultimodalCapabilities] = None
    execution: Omittable[ExecutionCapabilities] = None
    human_in_the_loop: Omittable[HumanInTheLoopCapabilities] = None
    custom: Omittable[JsonObject] = None
