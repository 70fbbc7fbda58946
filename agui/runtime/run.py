"""A run as its source sees it: who asks for what, and what the gate made of that. Neither ever changes."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from agui.dialects.wire import Wire
from agui.interrupts.calls import HistoryCalls, with_calls_changed
from agui.interrupts.pause import Call
from agui.interrupts.resume import Answer, Resume
from agui.interrupts.seal import Scope
from agui.ledger import outcomes
from agui.ledger.grants import Grant, Grants
from agui.ledger.outcomes import Settled, result_event
from agui.ledger.records import Claim
from agui.ledger.states import Calls
from agui.ledger.step import Work
from agui.protocol.wire import ContextItem, Event, Message, RunInput, Tool, Usage
from agui.runtime.guard import Guard, Sink
from agui.runtime.resources import Resources
from agui.stores.base import Store

Deps = TypeVar("Deps", default=Any, covariant=True)


@dataclass(frozen=True, slots=True)
class Caller(Generic[Deps]):
    """Who is asking. Pauses and records are bound to `id`; `deps` reaches tools and is never stored or sent."""

    id: str
    deps: Deps = None  # type: ignore[assignment]
    roles: Collection[str] = frozenset()
    """What `role:NAME` and your rules look at. Kept as a frozenset."""

    def __post_init__(self) -> None:
        # Applications pass their user's primary key, which is often a number or a UUID.
        if self.id is None or self.id == "":
            raise ValueError("Caller needs an id")
        object.__setattr__(self, "id", str(self.id))
        # One name is one role: in text, `"admin" in roles` would hold for "not-admin" too.
        object.__setattr__(self, "roles", frozenset([self.roles] if isinstance(self.roles, str) else self.roles or ()))


ANONYMOUS: Caller = Caller("anonymous")


@dataclass(frozen=True, slots=True, kw_only=True)
class Admission:
    """The gate's result. Sources and journals read it, and open no seal of the request themselves."""

    resume: Resume
    messages: list[Message]
    """The history without the client's stand-in results, and with `results`. Read-only."""
    results: Mapping[str, Settled] = field(default_factory=dict)
    """Those that the gate gave itself, by call id. Some come from records, of replies that were lost."""
    edits: Mapping[str, str] = field(default_factory=dict)
    """The arguments with which the calls of such results ran, where the client has others. `messages` has them."""
    claim: Claim | None = None
    """Without one, the source has no answers to carry out: the gate has closed their calls."""
    fresh: bool = False
    """This run makes the claim; otherwise it repeats the answers of the run that did."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Run:
    agent: str
    request: RunInput
    """As it came. Nothing in it is vouched for."""
    caller: Caller
    answerer: Caller
    headers: Mapping[str, str]
    wire: Wire
    store: Store
    admission: Admission
    calls: Calls
    guard: Guard
    emit: Sink
    """Send a batch of events. It waits while the client is behind, and does nothing once the run has ended."""
    finish_reply: Callable[[], Awaitable[None]]
    """End the client's stream as a success while the run goes on."""
    grant_keeper: Callable[["Run", Grant, Call, Work], Awaitable[Settled | None]]
    decisions_kept_for: float = 0
    """See `Journal.keeps_decisions_for`."""
    resources: Resources = field(default_factory=Resources)
    """They are closed once claimed work has ended."""
    usage: list[Usage] = field(default_factory=list)
    """For the terminal event; the source adds to it."""

    @property
    def thread_id(self) -> str:
        return self.request["threadId"]

    @property
    def run_id(self) -> str:
        return self.request["runId"]

    @property
    def parent_run_id(self) -> str | None:
        answers = self.admission.resume.answers
        return answers[0].seal.run_id if answers else self.request.get("parentRunId")

    @property
    def scope(self) -> Scope:
        return Scope(self.agent, self.caller.id, self.thread_id)

    @property
    def tools(self) -> list[Tool]:
        return self.request["tools"]

    @property
    def context(self) -> list[ContextItem]:
        return self.request["context"]

    @property
    def forwarded_props(self) -> Any:
        return self.request.get("forwardedProps")

    @property
    def messages(self) -> list[Message]:
        return self.admission.messages

    @property
    def state(self) -> Any:
        """As the run began. A client that keeps none gets it back from the seal."""
        sent = self.request.get("state")
        return sent or self.admission.resume.shared.get("state", sent)

    @property
    def answers(self) -> Sequence[Answer]:
        """Those that are claimed, in the order of their pauses."""
        return self.admission.resume.answers if self.admission.claim else ()

    @property
    def held(self) -> Sequence[Call]:
        return self.admission.resume.held if self.admission.claim else ()

    @property
    def carry(self) -> Any:
        return self.admission.resume.shared.get("carry")

    @property
    def grants(self) -> Grants:
        return Grants(self.store, self.scope)

    async def under_grant(self, grant: Grant, call: Call, work: Work) -> Settled | None:
        """Do a call's work on a remembered approval. None, with nothing done, if that use could not be recorded."""
        return await self.grant_keeper(self, grant, call, work)

    def denied(self, answer: Answer) -> str:
        return f"{self._person(answer)} denied this call"

    def cancelled(self, answer: Answer) -> str:
        return f"{self._person(answer)} cancelled it"

    def _person(self, answer: Answer) -> str:
        by = answer.votes[-1].by if answer.votes else self.answerer.id
        return "the user" if by == self.caller.id else f"the approver {by}"

    def transcript(self) -> list[Message]:
        """The history plus everything streamed so far."""
        return self.guard.fold.messages()

    def current_state(self) -> Any:
        return self.guard.fold.state

    def cut_off(self, owner: str | None = None) -> list[Event]:
        """Results for the calls that will get none, of the whole run or of one subagent, so that none seems to wait."""
        history, known = HistoryCalls(self.transcript()), self.calls.results()
        results = {
            call.id: known.get(call.id) or self.calls.if_cut_off(call.id)
            for call in history.unanswered()
            # A claimed call that is still at work stays open: the next request finds its record.
            if call.id in known or call.id not in self.admission.resume.history.by_id
            if owner in (None, history.owners.get(call.id))
        }
        told = outcomes.with_delegated(results, history)
        return [result_event(key, settled, history.owners.get(key)) for key, settled in told.items()]

    async def show_edits(self, edits: Mapping[str, str]) -> None:
        """Put the `edit` of answers, by call id, into the client's history."""
        if edits:
            await self.guard.restate(with_calls_changed(self.transcript(), edits))
