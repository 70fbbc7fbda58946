"""The data of one run: a `Tree` for all of it, and a `Frame` for each agent at work in it."""

import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agui.agent.limits import Budget
from agui.agent.model_choice import RunModels
from agui.agent.state import SharedState
from agui.agent.tools import RESERVED_PREFIX, Tool, declared_tool
from agui.interrupts.calls import SUBAGENT_PREFIX, HistoryCalls
from agui.interrupts.pause import Call, Pause
from agui.runtime.guard import result_event
from agui.runtime.run import Run
from agui.runtime.source import Settled

if TYPE_CHECKING:
    from agui.agent.agent import Agent

Message = dict[str, Any]


class Tree:
    def __init__(self, root: "Agent", run: Run) -> None:
        self.root = root
        self.run = run
        self.state = SharedState(run, root._state)
        self.budget = Budget()
        self.models = RunModels()
        self.questions: list[dict[str, Any]] = []
        """The contract questions of this turn that were answered or cancelled."""
        self.declined = False
        """The person chose not to go on past a limit."""
        self.subagents_started: set[str | None] = set()
        self._call_ids: set[str] | None = None

    def take_call_id(self, wanted: str) -> bool:
        """Whether the thread does not have this call id yet. From now on it does."""
        if self._call_ids is None:
            self._call_ids = set(HistoryCalls(self.run.messages).by_id)
        is_new = wanted not in self._call_ids
        self._call_ids.add(wanted)
        return is_new


@dataclass(slots=True, kw_only=True)
class Stop:
    """Where a frame's work came to rest."""

    pauses: list[Pause] = field(default_factory=list)
    pending: list[Call] = field(default_factory=list)
    held: list[Call] = field(default_factory=list)
    text: str = ""
    output: Any = None


class Frame:
    def __init__(
        self, tree: Tree, agent: "Agent", messages: list[Message], *, subagent_run_id: str | None = None, depth: int = 0
    ) -> None:
        self.tree = tree
        self.agent = agent
        self.messages = messages
        """This agent's transcript. It may hold feedback that the client never sees."""
        self.subagent_run_id = subagent_run_id
        self.depth = depth
        self.tag = {"subagentRunId": subagent_run_id} if subagent_run_id else {}
        self.tools = agent._tools if depth else tools_of_root(agent, tree.run)
        self.asked: list[str] = []
        """The question tools that the model has used in this turn."""
        self.demanded: dict[str, str] = {}
        """Calls for which a hook demanded approval, with its message."""

    def new_id(self, kind: str) -> str:
        return f"{SUBAGENT_PREFIX if self.depth else ''}{kind}_{secrets.token_hex(12)}"

    def call_id(self, wanted: str | None) -> str:
        """The model's id for a call if it can be kept. A subagent's never can: its prefix marks it in the history."""
        usable = wanted and not self.depth and len(wanted) <= 64 and not wanted.startswith((SUBAGENT_PREFIX, "agui:"))
        return wanted if wanted and usable and self.tree.take_call_id(wanted) else self.new_id("call")

    def note_result(self, call_id: str, settled: Settled) -> dict[str, Any]:
        """Add a result to the transcript, and return the event that tells of it."""
        event = result_event(call_id, settled, self.subagent_run_id)
        message = {"id": event["messageId"], "role": "tool", "toolCallId": call_id, "content": settled.content}
        self.messages.append(message | ({"metadata": event["metadata"]} if "metadata" in event else {}))
        return event

    def carry(self) -> dict[str, Any]:
        """What a pause must bring back, beside the transcript."""
        return {key: value for key, value in (("asked", self.asked), ("demanded", self.demanded)) if value}

    def take_back(self, carry: dict[str, Any]) -> None:
        self.asked, self.demanded = list(carry.get("asked", ())), dict(carry.get("demanded", ()))


def tools_of_root(agent: "Agent", run: Run) -> dict[str, Tool]:
    """The agent's tools and the client's. TanStack also declares server tools, even a subagent's, to type them."""
    if not run.tools:
        return agent._tools
    taken = {name for member in agent._family() for name in member._tools}
    declared = [
        item for item in run.tools if item["name"] not in taken and not item["name"].startswith(RESERVED_PREFIX)
    ]
    return agent._tools | {item["name"]: declared_tool(item) for item in declared}
