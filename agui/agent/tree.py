"""What all the agents at work in one run share."""

import asyncio
from typing import Any, Required, TypedDict

from agui.agent.limits import Budget
from agui.agent.model_choice import RunModels
from agui.agent.state import SharedState
from agui.agent.values import Shape
from agui.interrupts.calls import is_delegated
from agui.protocol.wire import Event, JsonObject
from agui.runtime.run import Run


class AnsweredQuestion(TypedDict, total=False):
    name: Required[str]
    version: Required[int]
    request: Required[JsonObject]
    answer: Any
    cancelled: bool


class Tree:
    def __init__(self, run: Run, state: Shape | None, deps: Any) -> None:
        """Raises `RunFailure` if the run's state does not fit its type."""
        self.run = run
        self.deps = deps
        self.state = SharedState(run, state)
        self.budget = Budget()
        self.models = RunModels()
        spoken = (item for item in reversed(run.messages) if item["role"] in ("user", "assistant"))
        self.new_turn = next((item["role"] for item in spoken if not is_delegated(item)), "user") == "user"
        """The user has the last word, so this run does more than carry out answers."""
        self.questions: list[AnsweredQuestion] = []
        """The contract questions of this turn."""
        self.declined = False
        """The person chose not to go on past a limit."""
        self.suspensions: list[Event] = []
        """Kept until the run pauses, since no other ending may follow a suspended subagent."""
        self.turn = asyncio.Lock()
        """Held by a call to a tool that is not `parallel`. It is given in the order in which it was asked for."""
        self._new_call_ids: set[str] = set()

    def take_call_id(self, wanted: str) -> bool:
        """Whether the thread does not have this call id yet. From now on it does."""
        resume = self.run.admission.resume
        # A client may leave a call that it has just answered out of its history.
        is_answered = resume.batch is not None and wanted in resume.batch.keys
        is_new = not (wanted in self._new_call_ids or wanted in resume.history.by_id or is_answered)
        self._new_call_ids.add(wanted)
        return is_new
