"""Language models, and the interface for writing your own."""

from typing import TYPE_CHECKING

from agui._on_demand import on_demand
from agui.models.base import (
    CallArguments,
    CallStart,
    Delta,
    Model,
    ModelError,
    ModelRequest,
    Reasoning,
    ToolSpec,
    Usage,
)

if TYPE_CHECKING:
    from agui.models.openai_chat import OpenAIChat
    from agui.models.openai_responses import OpenAIResponses
    from agui.models.scripted import Reply, ScriptedModel, ToolCall
else:
    __getattr__ = on_demand(
        __name__,
        openai_chat=["OpenAIChat"],
        openai_responses=["OpenAIResponses"],
        scripted=["Reply", "ScriptedModel", "ToolCall"],
    )

__all__ = [
    "CallArguments",
    "CallStart",
    "Delta",
    "Model",
    "ModelError",
    "ModelRequest",
    "OpenAIChat",
    "OpenAIResponses",
    "Reasoning",
    "Reply",
    "ScriptedModel",
    "ToolCall",
    "ToolSpec",
    "Usage",
]
