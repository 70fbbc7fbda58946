"""An AG-UI 1.0 server whose pauses are stateless, unforgeable and run their tool at most once."""

from agui._version import __version__
from agui.agent.agent import Agent
from agui.agent.approval import Approval, Decision
from agui.agent.context import Context
from agui.agent.errors import AskCancelled, ToolError
from agui.agent.hooks import After, Before, ModelCall, ModelReply, ProposedCall
from agui.agent.limits import Limits
from agui.agent.questions import Question
from agui.interrupts.pause import ClientSchemas
from agui.runtime.source import Caller

__all__ = [
    "After",
    "Agent",
    "Approval",
    "AskCancelled",
    "Before",
    "Caller",
    "ClientSchemas",
    "Context",
    "Decision",
    "Limits",
    "ModelCall",
    "ModelReply",
    "ProposedCall",
    "Question",
    "ToolError",
    "__version__",
]
