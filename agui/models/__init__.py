"""Language models, and the interface for writing your own."""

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
from agui.models.openai_chat import OpenAIChat
from agui.models.openai_responses import OpenAIResponses
from agui.models.scripted import Reply, ScriptedModel, ToolCall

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
