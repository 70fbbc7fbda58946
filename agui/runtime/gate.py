"""The gate: nothing reaches a source until every answer has passed and its batch is claimed.

It reads the records, asks `ledger/rules.py` for the verdict, lets the source check, and makes one conditional write. If
another request wrote first, it judges again. An answer that does not decide its batch is written as a vote instead.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from agui._replace import replace
from agui.interrupts.calls import is_delegated, with_calls_changed
from agui.interrupts.pause import Call
from agui.interrupts.refusal import NotStarted, Refusal
from agui.interrupts.resume import Answer, Batch
from agui.ledger import outcomes, rules
from agui.ledger.ledger import Findings, Ledger
from agui.ledger.outcomes import result_event
from agui.ledger.records import Change, Claim
from agui.ledger.rules import Action, Inquiry, Standing, Verdict
from agui.protocol.fold import Fold
from agui.protocol.wire import JsonObject, Message
from agui.runtime import voting
from agui.runtime.journal import Journal
from agui.runtime.run import Admission, Run
from agui.runtime.source import Source, Start
from agui.runtime.voting import Poll
from agui.stores.base import StoreError

UNRECORDED = "The answer could not be recorded. Send it again."

log = logging.getLogger("agui.runtime")


@dataclass(frozen=True, slots=True)
class Refused:
    refusals: Sequence[Refusal]
    ask_again: bool
    """The pauses can still be answered, and this client needs to be sent them again."""


@dataclass(frozen=True, slots=True)
class Counted:
    """The answers are recorded as votes, and the batch stays open."""

    waiting: int


Passage = tuple[Run, Start | Refused | Counted]


class Gate:
    def __init__(self, source: Source, run: Run, journal: Journal) -> None:
        self._source = source
        self._run = run
        self._journal = journal
        self._resume = run.admission.resume
        self._ledger = Ledger(run.store, run.scope)
        self._store_is_down = False

    async def admit(self, busy: Refusal | None) -> Passage:
        """The run with its admission, and what comes next. While `busy`, nothing is let through."""
        if self._resume.answers:
            self._resume = replace(self._resume, answers=[await self._restored(item) for item in self._resume.answers])
        sent = self._resume
        while True:
            self._resume = sent  # Each try reads the answers together with the votes that it finds.
            try:
                if passage := await self._try(busy):
                    return passage
            except StoreError as error:
                log.error("the store failed before a run could start: %s", error)
                if self._resume.answers:
                    return self._refuse(rules.reopen(self._resume, [Refusal("store-unavailable", UNRECORDED)]))
                if self._store_is_down:
                    message = "The store is unavailable, so nothing was started. Send the request again."
                    raise NotStarted(message, code="store-unavailable") from error
                self._store_is_down = True  # With no claim at stake, a thread that is not stored can go on without it.

    async def _restored(self, answer: Answer) -> Answer:
        if not answer.intact and not answer.shows_edit:
            return answer
        pause = await self._source.restore(answer.pause, self._run)
        return replace(answer, seal=replace(answer.seal, pause=pause)) if pause else replace(answer, stale=True)

    async def _try(self, busy: Refusal | None) -> Passage | None:
        run, batch = self._run, self._resume.batch
        standing, seen = await self._ledger.standing(batch) if batch else (Standing(), Change())
        poll = Poll(self._source, run, standing.ballot)
        if answers := poll.signed(self._resume.answers, standing.claim):
            if standing.claim and standing.ballot.votes:  # The history may show an edit that only the ballot has.
                answers = [item if item.intact else await self._restored(item) for item in answers]
            self._resume = replace(self._resume, answers=answers)
        resume = self._resume
        verdict = rules.judge(resume, standing, time.time())
        if not verdict.refusals and (refusals := [busy] if busy else await self._forbidden(verdict, poll)):
            verdict = rules.reopen(resume, refusals)
        if verdict.refusals and (verdict.action is not Action.CLOSE or run.wire.keeps_refused_pauses):
            return self._refuse(verdict)
        if verdict.action is Action.CLAIM and batch and not await poll.is_plain(answers):
            return await self._vote(poll, batch, standing, seen)
        return await self._follow(verdict, standing, seen, poll)

    async def _vote(self, poll: Poll, batch: Batch, standing: Standing, seen: Change) -> Passage | None:
        resume, answers = self._resume, self._resume.answers
        ballot = await poll.skipped(answers) or await self._faults(poll, batch, seen) or poll.count(answers)
        if isinstance(ballot, list):
            return self._refuse(rules.reopen(resume, ballot))
        change = self._ledger.voting(batch, ballot, seen)
        if waiting := await poll.missing(answers, ballot):
            run = self._admitted(Findings(), None, fresh=False, reopened=True)
            return (run, Counted(waiting)) if await change.commit(run.store) else None
        self._resume = replace(resume, answers=voting.decided_by(answers, ballot))
        return await self._follow(Verdict(Action.CLAIM), standing, change, None)

    async def _faults(self, poll: Poll, batch: Batch, seen: Change) -> list[Refusal]:
        """The source checks a vote as if it were to be carried out, with the pauses left to others as cancelled."""
        resume = self._resume
        if resume.all_cancelled:
            return []
        trial = replace(
            resume, answers=[replace(item, cancelled=item.cancelled or item.abstains) for item in resume.answers]
        )
        claim, _ = self._ledger.claiming(trial, batch, seen, self._run.answerer.id)
        run = self._admitted(Findings(), claim, fresh=True)
        start = await self._source.prepare(replace(run, admission=replace(run.admission, resume=trial)))
        return start if isinstance(start, list) else await poll.against_policy(resume.answers)

    async def _follow(self, verdict: Verdict, standing: Standing, seen: Change, poll: Poll | None) -> Passage | None:
        """`seen` is written with a claim. Without `poll`, each answer has passed the policy as someone's vote."""
        resume, batch = self._resume, self._resume.batch
        found = await self._look_up(verdict)
        if verdict.action is Action.CLOSE:
            return self._refuse(verdict, found) if await found.change.commit(self._run.store) else None

        claim, change, fresh = standing.claim if verdict.action is Action.REPEAT else None, found.change, False
        if verdict.action is Action.CLAIM and batch:
            claim, claiming = self._ledger.claiming(resume, batch, seen, self._run.answerer.id)
            change, fresh = claiming | change | seen, True
        run = self._admitted(found, claim, fresh=fresh)
        start = await self._source.prepare(run)
        if isinstance(start, list):
            if fresh:
                return self._refuse(rules.reopen(resume, start))
            return await self._follow(Verdict(Action.RECALL), standing, seen, poll)
        if fresh and poll and (refusals := await poll.against_policy(resume.answers)):
            return self._refuse(rules.reopen(resume, refusals))
        if found.closes_gated and not resume.all_cancelled:
            refusal = Verdict(Action.REOPEN if fresh else Action.REFUSE, [rules.unanswered()])
            return self._refuse(refusal, found) if await found.change.commit(run.store) else None

        if fresh:
            change |= await voting.granting(self._source, run)
        with run.calls.claiming(fresh):
            if not await self._journal.begin(run, change):
                return None
            if claim and batch:
                run.calls.take(claim, batch.keys, fresh=fresh)
                run.calls.decided = voting.decided_by_others(run)
                run.calls.edits = {answer.key: answer.edit for answer in run.answers if answer.edit is not None}
        return run, start

    async def _forbidden(self, verdict: Verdict, poll: Poll) -> list[Refusal]:
        own = self._run.answerer.id == self._run.caller.id
        # The requester may see what came of answers that an approver gave first.
        if verdict.action in (Action.START, Action.WITHDRAW) or (own and verdict.action is not Action.CLAIM):
            return []
        for answer in self._resume.answers:
            if not (own and answer.cancelled) and (outage := self._source.outage(answer.pause)):
                return [outage]
        return await poll.forbidden(self._resume.answers)

    async def _look_up(self, verdict: Verdict) -> Findings:
        """Results for the calls that the source will give none: refused, withdrawn, or left behind."""
        resume, closes = self._resume, verdict.action is not Action.CLOSE
        waiting = await self._journal.waiting(self._run) if closes else ()
        inquiries = rules.answered_calls(verdict, resume, time.time())
        if resume.history.by_id.keys() - (resume.batch.keys if resume.batch else ()):
            gating = await self._source.gating(self._run)
            inquiries += rules.left_calls(resume, waiting, gating, self._is_made_up, close=closes)
        return _unchecked(inquiries) if self._store_is_down else await self._ledger.look_up(inquiries)

    def _is_made_up(self, call: Call, stand_in: JsonObject) -> bool:
        """A real result is followed by the model's next reply, and a tool may well return `true`."""
        verdict = self._run.wire.is_made_up(stand_in)
        return call.id in self._last_reply if verdict is None else verdict

    @cached_property
    def _last_reply(self) -> set[str]:
        """The calls of the root model's latest reply, and of the subagents that it started."""
        calls: set[str] = set()
        for message in reversed(self._run.messages):
            made = {call["id"] for call in message.get("toolCalls", ())}
            calls |= made
            spoke = message["role"] == "assistant" and message.get("content") and not is_delegated(message)
            if spoke or made.difference(self._resume.history.owners):
                break
        return calls

    def _refuse(self, verdict: Verdict, found: Findings | None = None) -> tuple[Run, Refused]:
        ask_again = verdict.action is Action.REOPEN and not self._run.wire.keeps_refused_pauses
        run = self._admitted(found or Findings(), None, fresh=False, reopened=ask_again)
        return run, Refused(verdict.refusals, ask_again)

    def _admitted(self, found: Findings, claim: Claim | None, *, fresh: bool, reopened: bool = False) -> Run:
        resume, history = self._resume, self._resume.history
        named = set(resume.batch.keys if resume.batch else ())
        results = {
            key: result
            for key, result in outcomes.with_delegated(found.results, history).items()
            if key in history.by_id
            and (key in named or key not in history.results or history.results[key]["content"] != result.content)
        }
        messages: list[Message] = self._run.messages
        if replaced := history.results.keys() & {*results, *(named if claim or reopened else ())}:
            messages = [message for message in messages if message.get("toolCallId") not in replaced]
        if results:
            fold = Fold(messages)
            for key, result in results.items():
                fold.apply(result_event(key, result))
            messages = fold.messages()
        edits = {
            key: edit
            for key, result in results.items()
            if (edit := result.data.get("edit"))
            and edit != history.by_id[key].arguments
            and key not in history.repeated
        }
        if edits:
            messages = with_calls_changed(messages, edits)
        admission = Admission(resume=resume, messages=messages, results=results, edits=edits, claim=claim, fresh=fresh)
        return replace(self._run, admission=admission)


def _unchecked(inquiries: Sequence[Inquiry]) -> Findings:
    unknown = [inquiry for inquiry in inquiries if inquiry.otherwise]
    return Findings({item.key: outcomes.UNCHECKED for item in unknown}, Change(), any(item.gated for item in unknown))
