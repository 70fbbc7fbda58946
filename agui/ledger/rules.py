"""The rules for an answer, and for calls that get none. No I/O: the gate reads the records, and acts on the verdict.

The order of checks is: seal, record, batch, cancel, deadline, schema. The source then judges who answers, and what.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from agui.interrupts.calls import read_stand_in
from agui.interrupts.pause import Call
from agui.interrupts.refusal import INCOMPLETE, Refusal, about
from agui.interrupts.resume import MAX_BATCH, Answer, Batch, Resume, Unopened, mark_of
from agui.ledger import outcomes
from agui.ledger.ballot import Ballot
from agui.ledger.outcomes import Settled, Status
from agui.ledger.records import CLAIM_OUTLIVES_SEAL, Claim, ClosingCode
from agui.ledger.states import State
from agui.protocol import codec
from agui.protocol.wire import JsonObject

FinalCode = Literal["unknown-interrupt", "expired", "stale", "conflict"]
Gating = Literal["always", "sometimes", "unset", "client"]
"""When calls to a tool wait for approval, by its setting. `client` is a tool that the client runs as it sees it."""

_FINAL: dict[FinalCode, tuple[str, str]] = {
    "unknown-interrupt": (
        "This interrupt is not known here, or its call is missing or changed in the history.",
        "its interrupt was not recognised",
    ),
    "expired": ("The time to answer this interrupt has passed.", "the time to answer passed"),
    "stale": ("This interrupt is out of date: what it asked about has changed since.", "its interrupt was out of date"),
    "conflict": ("This interrupt was already answered differently, or closed.", "its interrupt was already closed"),
}
"""For each code, what the client is told, and why its calls did not run."""


@dataclass(frozen=True, slots=True)
class Standing:
    """What the records say of a batch."""

    claim: Claim | None = None
    closed: ClosingCode | None = None
    """Set if one of its calls was claimed or closed in this thread after the pause was raised."""
    ballot: Ballot = field(default_factory=Ballot)

    @property
    def state(self) -> State:
        return State.CLAIMED if self.claim else State.CLOSED if self.closed else State.WAITING


class Action(Enum):
    START = auto()
    """Nothing is answered."""
    CLAIM = auto()
    """The first answer. If the source accepts it, claim the batch and carry it out, or wait for more votes."""
    REPEAT = auto()
    """The claimed answer again. Work that has a record is replayed, and the rest is carried out."""
    RECALL = auto()
    """The claimed answer again, but today's source cannot take it. Give the recorded results and go on."""
    WITHDRAW = auto()
    """A cancel that no claim can be made for. Close its calls and go on; no tool code is entered."""
    CLOSE = auto()
    """Refuse for good."""
    REOPEN = auto()
    """Refuse, and ask again."""
    REFUSE = auto()
    """Refuse a request that is not one whole batch. Its seals stay good."""


@dataclass(frozen=True, slots=True)
class Verdict:
    action: Action
    refusals: Sequence[Refusal] = ()
    code: FinalCode | None = None


def judge(resume: Resume, standing: Standing, now: float) -> Verdict:
    answers = resume.answers
    if not resume.interrupt_ids:
        return Verdict(Action.START)
    if len(resume.interrupt_ids) > MAX_BATCH:
        return Verdict(Action.REFUSE, [Refusal(INCOMPLETE, f"A resume may have at most {MAX_BATCH:,} entries.")])
    if unknown := [item for item in resume.unopened if not item.cancelled]:
        return _close("unknown-interrupt", unknown)
    if not answers:
        return Verdict(Action.WITHDRAW)
    if resume.batch is None:
        return reopen(resume, [])

    forgotten = _is_forgotten(resume, now)
    claim = None if forgotten else standing.claim
    repeat = claim is not None and _repeats(resume, claim)
    changed = [item for item in answers if not (item.intact or (repeat and item.shows_edit))]
    if len(resume.held) < len(resume.shared.get("held", ())):
        changed = list(answers)
    closed: FinalCode | None = None if repeat else "conflict" if claim else standing.closed
    if resume.all_cancelled and (changed or closed):
        return Verdict(Action.WITHDRAW)
    if closed:  # Before the history is doubted, since a stored thread has another's edit, or is gone.
        return _close(closed, answers)
    if changed:
        return _close("unknown-interrupt", changed)
    if _incomplete(resume):
        return reopen(resume, [])
    if repeat:
        return Verdict(Action.RECALL if any(item.stale for item in answers) else Action.REPEAT)

    if expired := [item for item in answers if not item.cancelled and now > item.pause.deadline]:
        return _close("expired", expired)
    if stale := [item for item in answers if not item.cancelled and item.stale]:
        return _close("stale", stale)
    return Verdict(Action.WITHDRAW if forgotten else Action.CLAIM)


def reopen(resume: Resume, refusals: Sequence[Refusal]) -> Verdict:
    """The verdict for a fault that may pass."""
    if not resume.answers:
        return Verdict(Action.REFUSE, refusals)
    problem = _incomplete(resume)
    return Verdict(Action.REFUSE, [Refusal(INCOMPLETE, problem)]) if problem else Verdict(Action.REOPEN, refusals)


def _close(code: FinalCode, items: Iterable[Answer | Unopened]) -> Verdict:
    return Verdict(Action.CLOSE, [about(item.interrupt_id, Refusal(code, _FINAL[code][0])) for item in items], code)


def _repeats(resume: Resume, claim: Claim) -> bool:
    if claim.answers != resume.fingerprint:
        return False
    if claim.edits is not None:
        return claim.edits == resume.edits
    # Such a claim does not tell which digits its edit had, so none may come from a history that nothing vouches for.
    return all(
        item.intact or item.edit is None or item.edit == codec.dumps_text(codec.rounded(item.payload["editedArgs"]))
        for item in resume.answers
    )


def _incomplete(resume: Resume) -> str | None:
    if resume.batch is None:
        return "The entries answer interrupts of different pauses."
    size, answered = resume.answers[0].seal.size, len({item.seal.index for item in resume.answers})
    if answered < len(resume.answers):
        return "An interrupt is answered more than once."
    if answered < size or any(item.seal.size != size for item in resume.answers):
        return f"Answer all {size} interrupts in one request; this one answers {answered}."
    return None


def _is_forgotten(resume: Resume, now: float) -> bool:
    """Past this time a claim would have expired, so "not run" could be untrue, and a claim with its id is another's."""
    return now > max(item.pause.deadline for item in resume.answers) + CLAIM_OUTLIVES_SEAL


@dataclass(frozen=True, slots=True, kw_only=True)
class Inquiry:
    """Asks what became of a call that the source will give no result. A recorded one always wins."""

    key: str
    marks: Sequence[str] = ()
    parent: str | None = None
    batch: Batch | None = None
    """The batch that it waits for, if a seal or the journal tells."""
    sealed: bool = False
    """A seal vouches that it is that batch's call, and no earlier one with the same id."""
    otherwise: Settled | None = None
    """The result to give if none is recorded."""
    close: ClosingCode | None = None
    """Record `otherwise`, and refuse the call's seals with this code. Only then may "not run" be said."""
    gated: bool = False
    """Its tool has an approval setting, so someone may believe that they have approved it."""


def answered_calls(verdict: Verdict, resume: Resume, now: float) -> list[Inquiry]:
    """The calls that the entries name, where the verdict leaves them to the gate."""
    history, batch = resume.history, resume.batch
    inquiries: dict[str, Inquiry] = {}
    if batch and verdict.action in (Action.WITHDRAW, Action.RECALL, Action.CLOSE):
        status: Status = "cancelled" if verdict.action is Action.WITHDRAW else "not-run"
        why = outcomes.CANCELLED if verdict.action is Action.WITHDRAW else _FINAL[verdict.code or "stale"][1]
        # The other answer's work is left alone, including any pause that it has led to.
        closes = verdict.action is not Action.RECALL and verdict.code != "conflict"
        forgotten = _is_forgotten(resume, now)
        for key in batch.keys:
            if not (forgotten and history.has_real_result(key)):
                stopped = outcomes.stopped(why, status, begun=key in batch.begun)
                inquiries[key] = Inquiry(
                    key=key,
                    marks=resume.marks.get(key, ()),
                    parent=history.parents.get(key),
                    batch=None if forgotten else batch,
                    sealed=True,
                    otherwise=outcomes.no_record(why) if forgotten else stopped,
                    close="conflict" if closes else None,
                )
    for item in resume.unopened:
        if item.call is None or (batch and item.call.id in batch.keys):
            continue
        unanswered = not history.has_real_result(item.call.id)
        result = outcomes.no_record(_FINAL["unknown-interrupt"][1])
        inquiries[item.call.id] = Inquiry(
            key=item.call.id,
            marks=[mark_of(item.call)],
            parent=history.parents[item.call.id],
            otherwise=None if not unanswered else outcomes.no_record(outcomes.CANCELLED) if item.cancelled else result,
            # Only a cancel closes one: a bad token revokes nothing.
            close="conflict" if unanswered and item.cancelled else None,
        )
    return list(inquiries.values())


def left_calls(
    resume: Resume,
    waiting: Iterable[Batch],
    gating: Callable[[str], Gating],
    is_made_up: Callable[[Call, JsonObject], bool],
    *,
    close: bool,
) -> list[Inquiry]:
    """The history's other calls without a real result. Each may be waiting, or have run in a reply that was lost."""
    history = resume.history
    covered = {call.id for call in (*resume.pending, *(item.call for item in resume.unopened)) if call}
    covered.update(resume.batch.keys if resume.batch else ())
    if resume.answers:
        # A subagent that the first release paused has calls that its seal does not list.
        covered.update(history.owners)
    batches = {key: batch for batch in waiting for key in batch.keys}
    inquiries: list[Inquiry] = []
    for age, call in enumerate(reversed(history.by_id.values())):
        if call.id in covered or len(inquiries) == MAX_BATCH:
            continue
        result = history.results.get(call.id)
        stand_in = read_stand_in(result) if result is not None else None
        if result is not None and stand_in is None:
            continue
        setting, batch = gating(call.name), batches.get(call.id)
        otherwise = None
        if batch:
            otherwise = outcomes.stopped(outcomes.MOVED_ON, begun=call.id in batch.begun) if close else None
        elif setting != "client" and (stand_in is None or is_made_up(call, stand_in)):
            otherwise = outcomes.NO_RECORD if setting == "always" else outcomes.UNKNOWN
        inquiries.append(
            Inquiry(
                key=call.id,
                marks=[mark_of(call)],
                parent=history.parents[call.id],
                batch=batch,
                otherwise=otherwise,
                close="conflict" if close and otherwise else None,
                # One request closes all of these, so the next is not refused for older ones that it did not reach.
                gated=setting in ("always", "sometimes") and age < MAX_BATCH,
            )
        )
    return inquiries[::-1]


def unanswered() -> Refusal:
    """A run that went on would end as a success, and the person might take an approval for carried out."""
    message = "A call that may have been waiting for approval has now been closed. Send the request again."
    return Refusal("unanswered-interrupt", message)
