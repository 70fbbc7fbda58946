"""The JSON of CopilotKit's routes."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from agui.protocol.wire import JsonObject


class CopilotKitAgent(TypedDict):
    name: str
    description: str
    capabilities: JsonObject


class CopilotKitInfo(TypedDict):
    version: str
    mode: Literal["sse"]
    telemetryDisabled: bool
    agents: dict[str, CopilotKitAgent]
    threadEndpoints: dict[str, bool]


class CopilotKitStop(TypedDict):
    runId: NotRequired[str]


class CopilotKitStopped(TypedDict):
    stopped: bool


class CopilotKitThread(TypedDict):
    id: str
    agentId: str
    name: str | None
    archived: bool
    createdAt: str
    updatedAt: str


class CopilotKitThreads(TypedDict):
    threads: list[CopilotKitThread]
    nextCursor: NotRequired[str]


class CopilotKitOwner(TypedDict):
    agentId: str


class CopilotKitLabels(CopilotKitOwner):
    name: NotRequired[str]
    archived: NotRequired[bool]
