"""What really happened, as the tools, the models and the people saw it. The world writes it, and the judge reads it."""

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from agui.interrupts.refusal import INCOMPLETE

REQUESTER, MANAGER, DEPUTY, STRANGER = "ann", "meg", "max", "eve"
VOTERS = (MANAGER, DEPUTY, REQUESTER)
DAY = 86400
REFUSALS = {"conflict", "not-approver", "stale", "expired", "unknown-interrupt", INCOMPLETE}
"""An answer that gets one of these has had no effect."""

CURRENT = ContextVar("the request for which a tool, a hook or a model works")


class Breach(NamedTuple):
    kind: str
    detail: str


@dataclass(eq=False, repr=False)
class Request:
    """One POST that may start a run, from a chat or to the inbox."""

    process: object
    who: str
    thread: str
    body: dict
    history: list
    """The messages that the run starts from."""
    began: float
    answers: list = field(default_factory=list)
    via_inbox: bool = False
    mishap: object = None
    ended: float = inf
    status: int | None = None
    reply: dict | None = None
    """A response that is JSON."""
    events: list = field(default_factory=list)
    whole: bool = False
    """The client read the response to its end."""
    chat: list = field(default_factory=list)
    """The messages that the client holds afterwards."""
    cards: list = field(default_factory=list)
    proposed: list = field(default_factory=list)
    asked_model: bool = False
    inbox_run: str | None = None
    """The run that the inbox started for it, which its client may never have been told."""

    @property
    def deploy(self):
        return self.process.deploy

    @property
    def codes(self):
        """Of every error that the client was given."""
        errors = [event for event in self.events if event["type"] == "RUN_ERROR"]
        errors += [card.wire["metadata"].get("agui:error") for card in self.cards]
        errors += [(self.reply or {}).get("error")]
        return [error.get("code") for error in errors if error]

    @property
    def run_id(self):
        return self.inbox_run or self.body.get("runId")

    @property
    def refused(self):
        return not REFUSALS.isdisjoint(self.codes)

    @property
    def succeeded(self):
        """In the requester's chat."""
        if self.via_inbox or self.who != REQUESTER or self.codes or not (self.whole and self.events):
            return False
        return self.events[-1].get("outcome", {}).get("type") != "cancelled"

    @property
    def accepted(self):
        return self.status == 202 if self.via_inbox else self.succeeded

    @property
    def counted(self):
        """Its client was told that the answers are votes, and that the batch still waits."""
        if self.via_inbox:
            return self.accepted and "waiting" in (self.reply or {})
        return self.accepted and any(answer.card.is_in(self.cards) for answer in self.answers)

    @property
    def text(self):
        return "".join(event["delta"] for event in self.events if event["type"] == "TEXT_MESSAGE_CONTENT")


@dataclass(eq=False, repr=False)
class Call:
    """A call that a model made. Its `ref` argument tells it from all others, except one repeated word for word."""

    ref: int
    tool: str
    amount: int | None
    """None for a call to a subagent."""
    agent: str
    parent: "Call | None"
    request: Request
    at: float
    tag: str
    """The text of its reply, which differs even between calls that are the same."""
    starts: list = field(default_factory=list)

    def __repr__(self):
        return f"{self.agent}.{self.tool}#{self.ref}"

    @property
    def path(self):
        """The calls from the root agent's down to this one."""
        return [*(self.parent.path if self.parent else ()), self]


@dataclass(eq=False)
class Start:
    """A tool began its effect."""

    call: Call
    tool: str
    amount: int
    approval: object
    """Its `ctx.approval`. A proxied tool has none."""
    request: Request
    at: float
    finished: float = inf

    @property
    def approver(self):
        return self.approval and self.approval.by

    @property
    def sealed(self):
        return self.request is not self.call.request

    @property
    def result(self):
        return f"done #{self.call.ref} for {self.amount}."


@dataclass(eq=False)
class Card:
    """An interrupt as a person was shown it."""

    wire: dict
    thread: str
    call: Call | None
    amount: int | None
    raised_by: Request | None
    at: float
    batch: list
    """All that were shown with it, and itself."""

    @property
    def kind(self):
        return self.wire["metadata"]["agui:binding"]["kind"]

    @property
    def is_approval(self):
        return self.kind == "tool-approval" and self.call is not None

    def is_in(self, cards):
        """Whether one of them is for the same approval, edited or not."""
        return self.is_approval and any(card.is_approval and card.call is self.call for card in cards)


@dataclass(eq=False)
class Answer:
    card: Card
    verb: str
    """approve, remember, deny, edit, garble or cancel. To a question, the first four are all answers."""
    edit: int | None = None

    @property
    def agrees(self):
        return self.verb in ("approve", "remember", "edit")

    @property
    def amount(self):
        return self.card.amount if self.edit is None else self.edit


@dataclass(eq=False)
class Statement:
    """What someone was told of a call: a result's text, or None for "it is waiting"."""

    to: str
    """chat, model, inbox or thread."""
    call: Call
    text: str | None
    thread: str
    at: float
    request: Request | None = None
    intact: bool = True
    """The call stood in that history with arguments that it really had."""


@dataclass(eq=False)
class View:
    """What a reader was told of who is waited for."""

    reader: str
    card: Card
    said: dict
    deploy: object
    at: float
    awaited: set | None = None
    """In an inbox: all whose own inboxes then offered it to them."""


@dataclass(eq=False)
class Entry:
    """One answer in the decisions, as it read from some time on."""

    decision: dict
    answer: dict
    calls: list
    """More than one if a model repeated the call word for word."""
    at: float


@dataclass
class Facts:
    durable: bool
    proxied: bool
    requests: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    cards: list = field(default_factory=list)
    statements: list = field(default_factory=list)
    hook_views: list = field(default_factory=list)
    """(the hook's agent, the agent whose history it was shown)."""
    views: list = field(default_factory=list)
    decisions: list = field(default_factory=list)
    entries: list = field(default_factory=list)
    revocations: list = field(default_factory=list)
    """(tool, from, until) of each time that the requester revoked all the grants that were listed for a tool."""
    looked: float = 0
    """When the inbox, the thread and the decisions were last read, with no work under way."""
    losses: list = field(default_factory=list)
    """(what, from, until) of each stop, death, model failure and store fault."""
    erasures: list = field(default_factory=list)
    """(thread, back to, at) of each rollback and deletion."""
    forks: list = field(default_factory=list)
    """(new thread, at)."""
    tampered: float = inf
    """When a client first changed its history."""
    dropped: list = field(default_factory=list)
    """(call, at) of each that a client took out of its history."""
    unanswered: list = field(default_factory=list)
    """The tries of a new message that all failed."""

    @property
    def starts(self):
        return sorted((start for call in self.calls for start in call.starts), key=lambda start: start.at)

    def answers_to(self, call):
        return [(sent, answer) for sent in self.requests for answer in sent.answers if answer.card.call is call]

    def approvals(self, call, before):
        return [
            (sent, answer)
            for sent, answer in self.answers_to(call)
            if sent.began < before and answer.card.is_approval and answer.agrees
        ]

    def deciders(self, card):
        """The requests that may have been the last answer to this approval's batch."""
        return [
            sent
            for sent in self.requests
            if sent.answers and card.is_in(sent.answers[0].card.batch) and not (sent.refused or sent.counted)
        ]

    def lost(self, since, until, kinds=("stop", "die", "store", "model")):
        return any(what in kinds and began <= until and since <= ended for what, began, ended in self.losses)

    def overlaps(self, request):
        """Whether other work may have been under way, since some move did not wait for quiet."""
        near = self.requests[max(self.requests.index(request) - 3, 0) : self.requests.index(request) + 1]
        return any(sent.mishap and (sent.mishap.hurry or sent.mishap.kind == "overlap") for sent in near)

    def replies_early(self, before):
        return any(call.tool == "export" and call.at < before for call in self.calls)

    def identify(self, ref, messages, request=None):
        """The call that `ref` means in this history."""
        calls = [call for call in self.calls if call.ref == ref]
        if len(calls) > 1:
            texts = "".join(str(message.get("content")) for message in messages)
            calls = [call for call in calls if call.request is request or call.tag in texts]
        return calls[-1] if calls else None

    def read_call(self, wire, messages, request=None):
        """The call behind one in a history, and whether it is intact there."""
        arguments = arguments_of(wire)
        call = self.identify(arguments.get("ref"), messages, request)
        if call is None:
            return None, False
        edits = {answer.edit for sent in self.requests for answer in sent.answers if answer.card.call is call}
        same = wire["function"]["name"] == call.tool and arguments.get("amount") in {call.amount, *edits}
        return call, same and any(call.tag in str(message.get("content")) for message in messages)

    def results_in(self, messages, request=None):
        """(call, intact, message) for each result in a history."""
        made = {}
        for message in messages:
            made |= {wire["id"]: wire for wire in message.get("toolCalls", ())}
            if message["role"] == "tool" and message["toolCallId"] in made:
                call, intact = self.read_call(made[message["toolCallId"]], messages, request)
                if call:
                    yield call, intact, message


def may(request, answer):
    """Whether the rules of the release that got this answer let its sender give it."""
    if not (answer.card.is_approval and (request.via_inbox or request.who == REQUESTER)):
        return request.who == REQUESTER
    tool, amounts = answer.card.call.tool, (answer.card.amount, answer.amount)
    return all(request.who in request.deploy.approvers(tool, amount) for amount in amounts)


def calls_in(messages):
    return [wire for message in messages for wire in message.get("toolCalls", ())]


def arguments_of(wire):
    """A subagent's are in its task. A call that was cut off has none."""
    try:
        arguments = json.loads(wire["function"]["arguments"])
        return json.loads(arguments["task"]) if "task" in arguments else arguments
    except ValueError:
        return {}
