"""What really happened, as the tools, the models and the people saw it. The world writes it, and the judge reads it."""

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf

REQUESTER, MANAGER, STRANGER = "ann", "meg", "eve"

CURRENT = ContextVar("the request for which a tool, a hook or a model works")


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
    approver: str | None
    request: Request
    at: float
    finished: float = inf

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

    @property
    def kind(self):
        return self.wire["metadata"]["agui:binding"]["kind"]


@dataclass(eq=False)
class Answer:
    card: Card
    verb: str
    """approve, deny, edit, garble or cancel. To a question, the first three are all answers."""
    edit: int | None = None

    @property
    def agrees(self):
        return self.verb in ("approve", "edit")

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
    decisions: list = field(default_factory=list)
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
    unanswered: list = field(default_factory=list)
    """The tries of a new message that all failed."""

    @property
    def starts(self):
        return sorted((start for call in self.calls for start in call.starts), key=lambda start: start.at)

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


def calls_in(messages):
    return [wire for message in messages for wire in message.get("toolCalls", ())]


def arguments_of(wire):
    """A subagent's are in its task. A call that was cut off has none."""
    try:
        arguments = json.loads(wire["function"]["arguments"])
        return json.loads(arguments["task"]) if "task" in arguments else arguments
    except ValueError:
        return {}
