"""What durable mode reads and answers with. The server's OpenAPI document is generated from these."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from agui.dialects.tanstack_threads import HydratedMessage
from agui.ledger.grants import GrantView
from agui.protocol import wire

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class InboxItem(wire.Interrupt):
    """An open interrupt, under an id that is not its seal."""

    agent: str
    threadId: str
    runId: str
    batchId: str
    requester: str
    createdAt: Time
    deadline: Time
    afterReply: bool
    canAnswer: NotRequired[bool]
    """For whoever is reading, so `on_pause` does not get it."""


class InboxBatch(InboxItem):
    """An item, and all that must be answered together with it."""

    batch: list[InboxItem]


class Conversation(TypedDict):
    """What led to an item."""

    messages: list[wire.Message]
    earlier: int
    """How many messages before these are left out."""


class BatchAnswer(TypedDict):
    resume: list[wire.ResumeEntry]


class SingleAnswer(TypedDict):
    status: Literal["resolved", "cancelled"]
    payload: NotRequired[Any]


class Resumed(TypedDict):
    threadId: str
    runId: str


class Voted(TypedDict):
    threadId: str
    waiting: int
    """The answers that the batch still needs."""


CallOutcome = Literal["running", "ran", "failed", "not-run", "unknown"]
Via = Literal["run", "inbox", "grant", "expired", "closed"]
ClosingCause = Literal["moved-on", "rolled-back", "deleted"]


class DecidedVote(TypedDict):
    by: str
    at: Time
    status: Literal["resolved", "cancelled"]
    void: bool
    """An edit came after it."""
    approved: NotRequired[bool]
    edited: NotRequired[bool]
    payload: NotRequired[Any]


class DecidedAnswer(TypedDict):
    interruptId: str | None
    status: Literal["resolved", "cancelled", "expired", "closed"]
    outcome: NotRequired[CallOutcome]
    votes: NotRequired[list[DecidedVote]]
    approvedBy: NotRequired[list[str]]
    editedBy: NotRequired[str]
    deniedBy: NotRequired[str]
    cancelledBy: NotRequired[str]
    toolCallId: NotRequired[str]
    toolName: NotRequired[str]
    approved: NotRequired[bool]
    edited: NotRequired[bool]
    arguments: NotRequired[str]
    payload: NotRequired[Any]


class DecidedBatch(TypedDict):
    """An entry of the decisions: a batch that was answered, or that expired or was closed, or the use of a grant."""

    batchId: str
    agent: str
    threadId: str
    interruptedRunId: str | None
    runId: str | None
    requester: str
    decidedBy: str | None
    decidedAt: Time
    via: Via
    cause: NotRequired[ClosingCause]
    grantId: NotRequired[str]
    answers: list[DecidedAnswer]
    erased: bool


class ActiveRun(TypedDict):
    runId: str


class ThreadHeading(TypedDict):
    threadId: str
    title: str
    createdAt: Time
    updatedAt: Time


class ThreadSummary(ThreadHeading):
    messageCount: int


class Thread(ThreadHeading):
    version: str
    """Give it as `after` to wait for the next change."""
    messages: list[wire.Message]
    interrupts: list[wire.Interrupt]
    state: NotRequired[Any]
    checkpointId: NotRequired[str]
    activeRun: NotRequired[ActiveRun]
    interruptedRunId: NotRequired[str]


class Checkpoint(TypedDict):
    id: str
    runId: str
    createdAt: Time
    outcome: str
    messageCount: int
    current: bool


class CheckpointList(TypedDict):
    checkpoints: list[Checkpoint]


class Rollback(TypedDict):
    checkpointId: str


class Fork(TypedDict, total=False):
    checkpointId: str
    threadId: str


class Page(TypedDict):
    nextCursor: NotRequired[str]


class ThreadList(Page):
    threads: list[ThreadSummary]


class InboxList(Page):
    interrupts: list[InboxItem]


class DecisionList(Page):
    decisions: list[DecidedBatch]


class GrantList(TypedDict):
    grants: list[GrantView]


class Cancellation(TypedDict):
    runId: str
    status: Literal["cancelling", "ended"]


class HydratedPause(TypedDict):
    runId: str
    pending: list[wire.Interrupt]


class HydratedPage(TypedDict):
    truncated: bool
    cursor: NotRequired[str]


class Hydration(TypedDict):
    """A thread as TanStack's client reads it."""

    messages: list[HydratedMessage]
    activeRun: ActiveRun | None
    interrupts: HydratedPause | None
    page: HydratedPage
