"""All that was declared of an agent, as a run reads it. `Agent` is its public face."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from agui.agent.context import Context
from agui.agent.history import SystemMessages
from agui.agent.hooks import Hook
from agui.agent.limits import Limits
from agui.agent.model_choice import ModelChoice
from agui.agent.output import Output
from agui.agent.questions import Question
from agui.agent.tools import Tool
from agui.agent.toolset import Mount
from agui.agent.values import Shape
from agui.runtime.run import Caller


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
    deps: Callable[[Caller], AbstractAsyncContextManager[object]] | None
    tools: dict[str, Tool] = field(default_factory=dict)
    has_switches: bool = False
    """Some of `tools` are not always enabled."""
    toolsets: list[Mount] = field(default_factory=list)
    clashes: set[str] = field(default_factory=set)
    """Names that a toolset has been seen to share with another, or with `tools`."""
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

    @property
    def has_fixed_tools(self) -> bool:
        """Every caller gets `tools`, and no others."""
        return not self.toolsets and not self.has_switches
