"""The source interface: what the runtime asks of an agent, a proxied framework or a generator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal

from typing_extensions import TypeVar

from agui.interrupts.pause import Call, Pause

if TYPE_CHECKING:
    from agui.runtime.run import Run

Deps = TypeVar("Deps", default=Any, covariant=True)


@dataclass(frozen=True, slots=True)
class Caller(Generic[Deps]):
    """Who is asking. Pauses and records are bound to `id`; `deps` reaches tools and is never stored or sent."""

    id: str
    deps: Deps = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        # Applications pass their user's primary key, which is often a number or a UUID.
        if self.id is None or self.id == "":
            raise ValueError("Caller needs an id")
        object.__setattr__(self, "id", str(self.id))


ANONYMOUS: Caller = Caller("anonymous")


class RunFailure(Exception):
    """Ends the run with a `RUN_ERROR`. The message is shown to the client."""

    def __init__(self, message: str, *, code: str = "run-failed") -> None:
        super().__init__(message)
        self.code = code


class NotStarted(RunFailure):
    """Claimed work failed before it could have any effect, so the same answer may be sent again."""


@dataclass(slots=True, kw_only=True)
class Answer:
    """A person's answer to one pause, whose seal opened."""

    pause: Pause
    key: str
    """Names this answer's work to `Run.settle`: the call's id, if it has a call."""
    batch: str
    by: str
    """The caller who answered. On a repeat, the one who did so first."""
    cancelled: bool
    payload: Any = None
    """For an approval, always `{"approved": bool}` plus any of `reason`, `editedArgs` and `payload`."""
    failed: bool = False
    """The client ran its tool, and the payload describes an error."""
    void: bool = False
    """A cancel that is expired or stale. It must enter no tool code."""
    checked: Any = None
    """What `Source.check` returned."""


@dataclass(slots=True, kw_only=True)
class Ending:
    """How a source's run ended, unless it raised `RunFailure`."""

    pauses: Sequence[Pause] = ()
    pending: Sequence[Call] = ()
    """Calls that the client is to run. Beside pauses, they come back as `Run.pending` if still unanswered."""
    held: Sequence[Call] = ()
    """Server calls that wait for the pauses without one of their own. They come back as `Run.held`."""
    carry: Any = None
    """JSON that is sealed with the pauses and comes back as `Run.carry`."""
    result: Any = None
    metadata: dict[str, Any] | None = None
    cancelled: bool = False


Status = Literal["ok", "error", "denied", "cancelled", "not-run", "unknown"]


@dataclass(slots=True)
class Settled:
    """What came of one piece of work: a result, or new pauses. This is what the store records."""

    content: str | list[dict[str, Any]] = ""
    status: Status = "ok"
    pauses: Sequence[Pause] = field(default=(), kw_only=True)
    data: Any = field(default=None, kw_only=True)
    """JSON that the source needs to repeat the outcome without doing the work."""


class Source(ABC):
    """Runs an input into events and pauses. It knows nothing of seals or clients."""

    name: str
    description: str = ""
    examples: Sequence[str] = ()
    """Prompts that a front end may offer."""

    @abstractmethod
    async def run(self, run: "Run") -> Ending:
        """Send events through `run.emit`, except `RUN_*`, which the runtime owns.

        On a resume, pass every answer's key to `run.settle` before anything slow (`run_once` does so for a source
        that cannot settle its calls one by one), and emit each call's result.
        """

    def capabilities(self) -> dict[str, Any]:
        """The parts of the capabilities document that this source knows, in wire form."""
        return {}

    def needs_approval(self, tool: str, run: "Run") -> bool:
        """Whether the tool has an approval setting, so that an unanswered call to it is refused."""
        return False

    async def restore(self, pause: Pause, run: "Run") -> Pause | None:
        """The opened pause as it would be raised today, with a derived prompt filled in; None if it is stale."""
        return pause

    async def permits(self, pause: Pause, requester: Caller, answerer: Caller) -> bool:
        """Whether `answerer` may answer a pause of `requester`'s run."""
        return answerer.id == requester.id

    async def check(self, answer: Answer, run: "Run") -> Any:
        """Raise `Refusal` for a bad answer, before anything is claimed. Not called for a cancel."""
        return None

    async def close(self) -> None:  # noqa: B027
        """Release connections."""
