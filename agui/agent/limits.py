"""Limits on one turn, shared by an agent and all its subagents."""

from dataclasses import asdict, dataclass

from agui.interrupts.pause import Pause, Prompt

_ANSWER = {
    "type": "object",
    "properties": {"approved": {"type": "boolean", "title": "Continue"}},
    "required": ["approved"],
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Reaching one pauses the run; continuing grants the same allowance again. None means no limit."""

    model_calls: int | None = None
    tool_calls: int | None = None
    subagent_calls: int | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        for name, maximum in asdict(self).items():
            if maximum is not None and (not isinstance(maximum, int) or maximum < 1):
                raise ValueError(f"the limit on {name} must be a whole number of at least 1")


class Budget:
    def __init__(self, limits: Limits | None = None, used: dict[str, int] | None = None) -> None:
        self.maximums = {name: maximum for name, maximum in asdict(limits).items() if maximum} if limits else {}
        self.used = dict(used or {})

    def reached(self, name: str) -> bool:
        return name in self.maximums and self.used.get(name, 0) >= self.maximums[name]

    def spend(self, name: str, amount: int = 1) -> None:
        if name in self.maximums:
            self.used[name] = self.used.get(name, 0) + amount

    def pause(self, name: str) -> Pause:
        maximum, used = self.maximums[name], self.used[name]
        prompt = Prompt(
            reason="agui:limit",
            message=f"The limit on {name.replace('_', ' ')} was reached ({used} of {maximum}). Continue?",
            response_schema=_ANSWER,
            metadata={"agui:limit": {"name": name, "maximum": maximum, "used": used}},
        )
        return Pause(kind="limit", prompt=prompt)
