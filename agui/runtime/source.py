"""The source interface: what the runtime asks of an agent, a proxied framework or a generator."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agui.interrupts.pause import Call, Pause
from agui.interrupts.payloads import check_payload
from agui.interrupts.refusal import Refusal, about
from agui.interrupts.resume import Answer
from agui.ledger.rules import Gating
from agui.protocol.wire import JsonObject
from agui.runtime.policy import Policy
from agui.runtime.resources import Resources
from agui.runtime.run import Caller, Run


@dataclass(slots=True, kw_only=True)
class Ending:
    """Where work came to rest, unless it raised `RunFailure`."""

    pauses: Sequence[Pause] = ()
    pending: Sequence[Call] = ()
    """Calls that the client is to run. Beside pauses, they come back in `Resume.pending` if still unanswered."""
    held: Sequence[Call] = ()
    """Server calls that wait for the pauses without one of their own. They come back as `Run.held`."""
    inner: Mapping[str, bool] = field(default_factory=dict)
    """Further calls that wait inside subagents and are claimed with the pauses, each with whether it has begun."""
    carry: Any = None
    """JSON that is sealed with the pauses and comes back as `Run.carry`."""
    result: Any = None
    metadata: JsonObject | None = None
    cancelled: bool = False


Start = Callable[[], Awaitable[Ending]]


class HasSource(ABC):
    """An `Agent` has its source under a private name, so that editors offer none of the runtime's methods on it."""

    @abstractmethod
    def _source(self) -> "Source": ...


class Source(HasSource):
    """Runs an input into events and pauses. It knows nothing of seals, and of clients only what `Run.wire` tells."""

    name: str
    description: str = ""
    examples: Sequence[str] = ()
    """Prompts that a front end may offer."""

    def _source(self) -> "Source":
        return self

    def capabilities(self) -> JsonObject:
        """The parts of the capabilities document that this source knows, in wire form."""
        return {}

    async def capabilities_for(self, caller: Caller) -> JsonObject:
        return self.capabilities()

    def within(self, requester: Caller, resources: Resources) -> "Source":
        """The source as one request sees it. What it looks up about this caller's tools is kept in `resources`."""
        return self

    async def look_up(self, pause: Pause) -> None:
        """Outside a run, where nothing is restored, this comes before `outage` and `policy`."""

    def outage(self, pause: Pause) -> Refusal | None:
        """Set while the pause's policy cannot be known, so that nobody may answer it."""
        return None

    async def gating(self, run: Run) -> Callable[[str], Gating]:
        """For the name of a call that was left without a result, whether it may be waiting for approval."""
        theirs = {tool["name"] for tool in run.tools if run.wire.runs_on_sight(tool["name"])}
        return lambda name: "client" if name in theirs else "unset"

    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        """The opened pause as it would be raised today, with a derived prompt filled in; None if it is stale."""
        return pause

    def policy(self, pause: Pause) -> Policy | None:
        """The terms of an approval, which the gate enforces. Without any, the requester alone answers it."""
        return None

    def policies(self, tool: str | None = None) -> Iterable[Policy]:
        """All that are configured, or those that a tool of this name may have."""
        return ()

    async def permits(self, pause: Pause, requester: Caller, answerer: Caller) -> bool:
        """Whether `answerer` may answer a pause of `requester`'s run."""
        policy = self.policy(pause) if pause.kind == "approval" else None
        if policy is None:
            return answerer.id == requester.id
        return await policy.permits(pause.shown_arguments, requester, answerer)

    async def might_permit(self, answerer: Caller, tool: str | None = None) -> bool:
        """False only if `answerer` can answer no pause of another requester: of any tool, or of one with this name."""
        for policy in self.policies(tool):
            if await policy.might_permit(answerer):
                return True
        return False

    async def prepare(self, run: Run) -> Start | list[Refusal]:
        """Check the answers before anything is claimed, and return either their faults or the work to start."""
        return await refusals_of(run.answers, self.check) or partial(self.run, run)

    async def check(self, answer: Answer) -> None:
        """Raise `Refusal` for an answer that fits its schemas but is bad all the same."""

    async def run(self, run: Run) -> Ending:
        """Send events through `run.emit`, except `RUN_*`, which the runtime owns.

        On a resume, pass every claimed key to `run.calls.settle` before anything slow (`run_once` does so for a source
        that cannot settle its calls one by one), and emit each call's result.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Release connections."""


async def refusals_of(answers: Sequence[Answer], check: Callable[[Answer], Awaitable[None]]) -> list[Refusal]:
    """A cancel is never refused."""
    refusals = []
    for answer in answers:
        try:
            if not answer.cancelled and not answer.failed:
                check_payload(answer.pause, answer.payload)
                await check(answer)
        except Refusal as refusal:
            refusals.append(about(answer.interrupt_id, refusal))
    return refusals
