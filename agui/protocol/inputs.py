"""The request that starts or resumes a run."""

import operator
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from agui.protocol.base import Omittable, WireModel
from agui.protocol.messages import Message
from agui.protocol.upgrade import upgrade_messages, upgrade_tool
from agui.protocol.wire import JsonObject


class Tool(WireModel):
    """A tool that the client runs."""

    name: str
    description: str
    parameters: Omittable[Any] = None
    metadata: Omittable[JsonObject] = None


class ContextItem(WireModel):
    """Something that the application wants the model to know."""

    description: str
    value: str


class ResumeEntry(WireModel):
    """The answer to one interrupt."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Omittable[Any] = None
    metadata: Omittable[JsonObject] = None


class RunAgentInput(WireModel):
    """The body of a request. With `resume`, it answers the interrupts that ended the thread's last run."""

    thread_id: str
    run_id: str
    protocol_version: Omittable[str] = None
    parent_run_id: Omittable[str] = None
    state: Omittable[Any] = None
    messages: list[Message]
    tools: list[Tool] = Field(default_factory=list)
    context: list[ContextItem] = Field(default_factory=list)
    forwarded_props: Omittable[Any] = None
    resume: list[ResumeEntry] = Field(default_factory=list, exclude_if=operator.not_)

    @field_validator("messages", "tools", "context", "resume", mode="before")
    @classmethod
    def _upgrade(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and info.field_name != "messages":
            return []
        if not isinstance(value, list):
            return value
        if info.field_name == "tools":
            return [upgrade_tool(tool) for tool in value]
        return upgrade_messages(value) if info.field_name == "messages" else value
