"""An AG-UI 1.0 server whose pauses are stateless, unforgeable and run their tool at most once."""

from typing import TYPE_CHECKING

from agui._on_demand import on_demand
from agui._version import __version__
from agui.agent.agent import Agent
from agui.agent.approval import Approval, Decision
from agui.agent.context import Context
from agui.agent.errors import AskCancelled, ToolError
from agui.agent.hooks import After, Before, ModelCall, ModelReply, ProposedCall
from agui.agent.limits import Limits
from agui.agent.questions import Question
from agui.agent.tools import Tool
from agui.agent.toolset import Toolset
from agui.interrupts.pause import ClientSchemas
from agui.interrupts.refusal import Refusal
from agui.runtime.run import Caller

if TYPE_CHECKING:
    from agui.executor import Cancelled, Completed, Executor, Failed, Suspended
else:
    __getattr__ = on_demand(__name__, executor=["Cancelled", "Completed", "Executor", "Failed", "Suspended"])

__all__ = [
    "After",
    "Agent",
    "Approval",
    "AskCancelled",
    "Before",
    "Caller",
    "Cancelled",
    "ClientSchemas",
    "Completed",
    "Context",
    "Decision",
    "Executor",
    "Failed",
    "Limits",
    "ModelCall",
    "ModelReply",
    "ProposedCall",
    "Question",
    "Refusal",
    "Suspended",
    "Tool",
    "ToolError",
    "Toolset",
    "__version__",
]
