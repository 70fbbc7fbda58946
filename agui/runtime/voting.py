"""One person's answers as votes: whether they may give them, and what the ballot then says."""

import json
from collections.abc import Sequence
from decimal import Decimal

from agui._replace import replace
from agui.interrupts.pause import Pause, now_micros
from agui.interrupts.payloads import fault
from agui.interrupts.refusal import INCOMPLETE, Refusal, about
from agui.interrupts.resume import Answer
from agui.interrupts.votes import Decided, Vote, Votes
from agui.ledger.ballot import Ballot
from agui.ledger.records import CLAIM_OUTLIVES_SEAL, Change, Claim
from agui.protocol import codec
from agui.protocol.edits import AmbiguousNumber, edited_text
from agui.runtime.run import Caller, Run
from agui.runtime.source import Source

EDITED_MEANWHILE = "The arguments were edited after they were shown to you. Look at them again."
_ENDED_MEANWHILE = "This interrupt was already answered differently."


def as_edited(pause: Pause, edit: str | None) -> Pause:
    if edit is None or pause.call is None:
        return pause
    return replace(pause, call=pause.call._replace(arguments=edit), prompt=replace(pause.prompt, arguments=None))


async def needed(source: Source, pause: Pause, votes: Votes, requester: Caller) -> int:
    policy = source.policy(pause) if pause.kind == "approval" else None
    return await policy.needed(votes.edit or pause.shown_arguments, requester) if policy else 1


async def is_awaited(source: Source, pause: Pause, votes: Votes, requester: Caller, person: Caller) -> bool:
    """Whether the pause still waits for an answer that this person can give."""
    if votes and (person.id in votes.approvers or not votes.missing(await needed(source, pause, votes, requester))):
        return False
    return await source.permits(as_edited(pause, votes.edit), requester, person)


class Poll:
    def __init__(self, source: Source, run: Run, ballot: Ballot) -> None:
        self._source = source
        self._run = run
        self._ballot = ballot

    async def forbidden(self, answers: Sequence[Answer]) -> list[Refusal]:
        caller, answerer = self._run.caller, self._run.answerer
        for answer in answers:
            # Whoever asked may always withdraw, or the thread would be stuck until an approver came.
            if answer.abstains or self._withdraws(answer):
                continue
            pause = as_edited(answer.pause, self._ballot.on(answer.key).edit)
            if not await self._source.permits(pause, caller, answerer):
                refusal = Refusal("not-approver", "You may not answer this; it needs an approver.")
                return [about(answer.interrupt_id, refusal)]
        return []

    async def is_plain(self, answers: Sequence[Answer]) -> bool:
        """Whether these answers decide the batch by themselves, so that it needs no ballot."""
        if self._ballot.votes:
            return False
        for answer in answers:
            policy = self._source.policy(answer.pause) if _approves(answer) else None
            if answer.abstains or (answer.seal.shown and not answer.cancelled):
                return False
            if policy and policy.counts and (answer.edit or await self._needed(answer, Votes()) > 1):
                return False
        return True

    async def skipped(self, answers: Sequence[Answer]) -> list[Refusal]:
        """A person answers at once all that waits for them."""
        caller, answerer = self._run.caller, self._run.answerer
        left = [item for item in answers if item.abstains]
        theirs = [await is_awaited(self._source, one.pause, self._ballot.on(one.key), caller, answerer) for one in left]
        if any(theirs) or len(left) == len(answers):
            return [Refusal(INCOMPLETE, "Answer each of the batch's interrupts that you can answer, in one request.")]
        return []

    async def against_policy(self, answers: Sequence[Answer]) -> list[Refusal]:
        """For answers that the source has found valid."""
        caller, answerer = self._run.caller, self._run.answerer
        refusals = []
        for answer in filter(_approves, answers):
            policy, edit, refusal = self._source.policy(answer.pause), answer.edit, None
            if policy and policy.remember and not isinstance(answer.remember, bool | None):
                refusal = fault("invalid-payload", ["remember"], "must be true or false")
            elif policy and edit and (name := policy.locked(answer.pause.shown_arguments, edit)):
                refusal = fault("invalid-edited-args", [name], "cannot be changed")
            # An edit must not take a call beyond what its approver may approve.
            elif edit and not await self._source.permits(as_edited(answer.pause, edit), caller, answerer):
                refusal = Refusal("not-approver", "You may not approve this call as edited.")
            refusals += [about(answer.interrupt_id, refusal)] if refusal else []
        return refusals

    def count(self, answers: Sequence[Answer]) -> Ballot | list[Refusal]:
        """The ballot with these answers in it."""
        votes = dict(self._ballot.votes)
        for answer in answers:
            try:
                if not answer.abstains:
                    votes[answer.key] = self._counted(answer, self._ballot.on(answer.key))
            except Refusal as refusal:
                return [about(answer.interrupt_id, refusal)]
        return Ballot(votes, max(answer.pause.deadline for answer in answers) + CLAIM_OUTLIVES_SEAL)

    async def missing(self, answers: Sequence[Answer], ballot: Ballot) -> int:
        """The answers that the batch still waits for. Each count is worked out anew, for the arguments as they are."""
        still_open = [(answer, votes) for answer in answers if not (votes := ballot.on(answer.key)).ended]
        return sum([votes.missing(await self._needed(answer, votes)) for answer, votes in still_open])

    def signed(self, answers: Sequence[Answer], claim: Claim | None) -> list[Answer]:
        """With who gave them. An answer that repeats part of a claimed ballot stands for all of it."""
        if claim and self._ballot.votes:
            repeats = not all(answer.abstains for answer in answers) and all(map(self._repeats, answers))
            return decided_by(answers, self._ballot) if repeats else list(answers)
        by, at = (claim.by, claim.at) if claim else (self._run.answerer.id, now_micros())
        return [replace(answer, votes=Votes([self._vote(answer, answer.edit, by, at)])) for answer in answers]

    def _withdraws(self, answer: Answer) -> bool:
        return answer.cancelled and self._run.answerer.id == self._run.caller.id

    async def _needed(self, answer: Answer, votes: Votes) -> int:
        return await needed(self._source, answer.pause, votes, self._run.caller)

    def _counted(self, answer: Answer, votes: Votes) -> Votes:
        edit = _edit_of(answer, votes)
        spells_them_out = answer.edit is not None and edit is None
        if answer.seal.shown != votes.shown and not (spells_them_out or self._withdraws(answer)):
            raise Refusal("conflict", EDITED_MEANWHILE)
        counted = votes.after(self._vote(answer, edit, self._run.answerer.id, now_micros()))
        if counted is None:
            raise Refusal("conflict", _ENDED_MEANWHILE)
        return counted

    def _repeats(self, answer: Answer) -> bool:
        votes = self._ballot.on(answer.key)
        if not votes or answer.abstains:
            return bool(votes)
        if not votes[-1].says_the_same(self._vote(answer, None, "", 0)):
            return False
        if answer.edit is not None:
            return _same_arguments(answer.edit, votes.edit or answer.pause.shown_arguments)
        return not votes[-1].approved or answer.seal.shown == votes.shown

    def _vote(self, answer: Answer, edit: str | None, by: str, at: int) -> Vote:
        payload, approved = answer.payload, None
        if answer.pause.kind == "approval" and isinstance(payload, dict):
            payload = {name: value for name, value in payload.items() if name != "editedArgs"}
            approved = payload.get("approved") is True
        return Vote(
            by=by,
            at=at,
            thread=self._run.thread_id,
            cancelled=answer.cancelled,
            approved=approved,
            payload=payload,
            edit=edit,
            failed=answer.failed,
            remember=answer.remember is True,
        )


def decided_by(answers: Sequence[Answer], ballot: Ballot) -> list[Answer]:
    """The answers that a full ballot amounts to: each pause's last vote, with the edit that its approvers saw."""
    decided = []
    for answer in answers:
        votes = ballot.on(answer.key)
        last, payload = votes[-1], votes[-1].payload
        if last.approved and votes.edit is not None:
            payload = {**payload, "editedArgs": codec.loads_exact(votes.edit)}
        decided.append(
            replace(
                answer,
                cancelled=last.cancelled,
                failed=last.failed,
                payload=payload,
                remember=last.remember,
                votes=votes,
            )
        )
    return decided


def decided_by_others(run: Run) -> dict[str, Decided]:
    return {item.key: item.decided for item in run.answers if any(vote.by != run.caller.id for vote in item.votes)}


async def granting(source: Source, run: Run) -> Change:
    """The grants that a run's answers ask for."""
    change = Change()
    for answer in filter(_approves, run.answers):
        policy = source.policy(answer.pause) if answer.remember is True else None
        # A fork shares its ballot, so the last vote may come in another thread than the one that was meant.
        is_here = answer.votes[-1].thread == run.thread_id
        if policy and (policy.remember == "caller" or (policy.remember and is_here)):
            change |= await run.grants.making(policy)
    return change


def _approves(answer: Answer) -> bool:
    payload = answer.payload
    return answer.pause.kind == "approval" and isinstance(payload, dict) and payload.get("approved") is True


def _edit_of(answer: Answer, votes: Votes) -> str | None:
    """None if it changes nothing, as when a form sends back what it was shown."""
    if answer.edit is None:
        return None
    original = answer.pause.shown_arguments
    try:
        edit = edited_text(votes.edit or original, answer.payload["editedArgs"])
        # The call will be given the edit as read against its own arguments, so that is what the others must see.
        edit = edited_text(original, codec.loads_exact(edit))
    except AmbiguousNumber as error:
        raise fault("invalid-edited-args", error.path, str(error)) from None
    return None if _same_arguments(edit, votes.edit or original) else edit


def _same_arguments(one: str, other: str) -> bool:
    try:
        return bool(json.loads(one, parse_float=Decimal) == json.loads(other or "{}", parse_float=Decimal))
    except ValueError:
        return False
