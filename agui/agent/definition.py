"""All that was declared of an agent, as a run reads it. `Agent` is its public face."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agui.agent.context import Context
from agui.agent.history import SystemMessages
from agui.agent.hooks import Hook
from agui.agent.limits import Limits
from agui.agent.model_choice import ModelChoice
from agui.agent.output import Output
from agui.agent.questions import Question
from agui.agent.tools import RESERVED_PREFIX, Tool, declared_tool
from agui.agent.values import Shape
from agui.runtime.run import Run


@dataclass(kw_only=True, eq=False)
class Definition:
    name: str
    model: ModelChoice
    instructions: str | Callable[[Context], object]
    description: str
    examples: Sequence[str]
    output_type: Any
    state: Shape | None
    output: Output | None
    limits: Limits | Callable[[Context], object] | None
    max_questions: int
    max_steps: int | None
    max_retries: int
    system_messages: SystemMessages
    tools: dict[str, Tool] = field(default_factory=dict)
    subagents: dict[str, "Definition"] = field(default_factory=dict)
    """By the name of the tool that starts each."""
    questions: dict[str, Question] = field(default_factory=dict)
    before: list[Hook] = field(default_factory=list)
    after: list[Hook] = field(default_factory=list)
    buffer_text: bool = False

    def family(self) -> list["Definition"]:
        """This agent and all that it can reach."""
        family = [self]
        for member in family:
            family += [child for child in dict.fromkeys(member.subagents.values()) if child not in family]
        return family

    def tools_for(self, run: Run, *, root: bool) -> dict[str, Tool]:
        """Only the root has the client's. TanStack also declares server tools, even a subagent's, to type them."""
        if not root or not run.tools:
            return self.tools
        taken = {name for member in self.family() for name in member.tools}
        declared = [item for item in run.tools if item["name"] not in taken]
        return self.tools | {
            item["name"]: declared_tool(item) for item in declared if not item["name"].startswith(RESERVED_PREFIX)
        }
