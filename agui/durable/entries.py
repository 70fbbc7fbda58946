"""What an entry of the decisions says: its facts, and for each answer the details that a deletion may erase."""

import secrets
from typing import Literal, cast

from agui.durable import records
from agui.durable.call_outcomes import stopped
from agui.durable.decisions import Facts
from agui.durable.pauses import PauseRecord, inbox_id, pause_key
from agui.durable.views import ClosingCause, DecidedAnswer, DecidedVote, Via
from agui.interrupts.pause import Call, now_micros
from agui.interrupts.resume import Answer
from agui.interrupts.votes import Vote, Votes
from agui.ledger.grants import Grant
from agui.ledger.records import Claim
from agui.ledger.rules import Standing
from agui.protocol import codec
from agui.protocol.wire import Interrupt, JsonObject
from agui.runtime.run import Run

Entry = tuple[Facts, list[JsonObject]]


def answered(run: Run, claim: Claim, via: Via) -> Entry:
    batch, key = run.admission.resume.batch, pause_key(run.scope, claim.batch)
    facts: Facts = {
        "caller": run.caller.id,
        "thread": run.thread_id,
        "run": run.run_id,
        "paused": run.parent_run_id,
        "batch": claim.batch,
        "keys": list(batch.keys if batch else ()),
        "by": claim.by,
        "at": claim.at,
        "via": via,
        "answers": [_answer(answer, inbox_id(key, index)) for index, answer in enumerate(run.answers)],
    }
    return facts, [_detail(answer) for answer in run.answers]


def _answer(answer: Answer, interrupt_id: str) -> DecidedAnswer:
    facts: DecidedAnswer = {"interruptId": interrupt_id, "status": "cancelled" if answer.cancelled else "resolved"}
    kind = answer.pause.kind
    if call := answer.pause.call:
        facts |= {"toolCallId": call.id, "toolName": call.name}
    if named := _named_call(answer):
        facts["toolName"] = named[0]
    if kind == "approval" and not answer.cancelled:
        facts |= {"approved": answer.payload["approved"], "edited": "editedArgs" in answer.payload}
    if (kind == "approval" and answer.cancelled) or (kind == "limit" and not (answer.payload or {}).get("approved")):
        facts["outcome"] = "not-run"
    return facts | _voting(answer.votes)


def _detail(answer: Answer) -> JsonObject:
    detail = {"arguments": answer.pause.shown_arguments} if answer.pause.call else {}
    if named := _named_call(answer):
        detail["arguments"] = named[1]
    return detail | ({} if answer.cancelled else {"payload": answer.accepted}) | _said(answer.votes)


def _named_call(answer: Answer) -> tuple[str, str] | None:
    """The tool and arguments that a generic pause says it is about, as a proxied one does under a rule."""
    match answer.pause.kind, answer.pause.prompt.metadata:
        case "generic", {"toolName": str(name), "input": arguments}:
            return name, codec.dumps_text(arguments)
    return None


def _voting(votes: Votes) -> DecidedAnswer:
    return cast(DecidedAnswer, {"votes": [_vote(vote) for vote in votes], **votes.decided} if votes else {})


def _vote(vote: Vote) -> DecidedVote:
    status: Literal["resolved", "cancelled"] = "cancelled" if vote.cancelled else "resolved"
    facts: DecidedVote = {"by": vote.by, "at": records.timestamp(vote.at), "status": status, "void": vote.void}
    return facts if vote.approved is None else facts | {"approved": vote.approved, "edited": vote.edit is not None}


def _said(votes: Votes) -> JsonObject:
    """The votes again, whole, in the place of those among the facts."""
    whole = [_vote(vote) if vote.cancelled else _vote(vote) | {"payload": _payload(vote)} for vote in votes]
    return {"votes": whole} if votes else {}


def _payload(vote: Vote) -> object:
    return vote.payload if vote.edit is None else {**vote.payload, "editedArgs": codec.loads_exact(vote.edit)}


def granted(run: Run, grant: Grant, call: Call) -> Entry:
    answer: DecidedAnswer = {"interruptId": None, "status": "resolved", "toolCallId": call.id, "toolName": call.name}
    facts: Facts = {
        "caller": run.caller.id,
        "thread": run.thread_id,
        "run": run.run_id,
        "paused": None,
        "batch": f"grant:{secrets.token_urlsafe(12)}",
        "grant": grant.id,
        "keys": [],
        "by": grant.caller,
        "at": now_micros(),
        "via": "grant",
        "answers": [answer | {"approved": True, "edited": False}],
    }
    return facts, [{"arguments": call.arguments}]


def unanswered_name(batch: str) -> str:
    """Not the batch's own: its requester may still cancel a pause that has expired, and that is an entry too."""
    return f"unanswered:{batch}"


def unanswered(
    record: PauseRecord, standing: Standing, how: Literal["expired", "closed"], at: int, cause: ClosingCause | None
) -> Entry:
    answers, details = [], []
    for index, (interrupt, votes) in enumerate(zip(record.interrupts, votes_on(record, standing), strict=True)):
        shown = interrupt["metadata"]
        answers.append(_left(interrupt, inbox_id(record.key, index), how) | _voting(votes))
        details.append(({"arguments": codec.dumps_text(shown["input"])} if "input" in shown else {}) | _said(votes))
    facts: Facts = {
        "caller": record.caller,
        "thread": record.thread,
        "run": None,
        "paused": record.run,
        "batch": unanswered_name(record.batch),
        "pause": record.key,
        "keys": [],
        "by": None,
        "at": at,
        "via": how,
        "answers": answers,
    }
    if cause and how == "closed":
        facts["cause"] = cause
    return facts, details


def votes_on(record: PauseRecord, standing: Standing) -> list[Votes]:
    keys = (item.get("toolCallId", f"{record.batch}:{index}") for index, item in enumerate(record.interrupts))
    return list(map(standing.ballot.on, keys))


def _left(interrupt: Interrupt, interrupt_id: str, how: Literal["expired", "closed"]) -> DecidedAnswer:
    metadata = interrupt["metadata"]
    begun = "toolCallId" in interrupt and metadata.get("kind") != "approval"
    facts: DecidedAnswer = {"interruptId": interrupt_id, "status": how, "outcome": stopped(begun=begun)}
    if "toolCallId" in interrupt:
        facts["toolCallId"] = interrupt["toolCallId"]
    if "toolName" in metadata:
        facts["toolName"] = metadata["toolName"]
    return facts
