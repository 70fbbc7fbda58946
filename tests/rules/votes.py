"""The five rules where no single answer decides. The judge counts people by what they sent and were shown."""

import re
from dataclasses import dataclass, field

from tests.rules.desk import LARGE
from tests.rules.facts import DAY, Breach, may


def voters(facts, call, amount, before):
    """Those who were permitted to approve these very arguments, and did."""
    return {
        sent.who
        for sent, answer in facts.approvals(call, before)
        if answer.amount == amount and may(sent, answer) and not sent.refused
    }


def lifetime(cards, deploy):
    return min((deploy.lifetime(card.call.tool) for card in cards if card.is_approval), default=DAY)


def decides_alone(request):
    return len(request.answers) == len(request.answers[0].card.batch) and all(
        request.deploy.needed(answer.card.call.tool, answer.amount) == 1
        for answer in request.answers
        if answer.card.is_approval
    )


# Rules 1 and 4


def too_few(facts, start):
    call, approvals = start.call, facts.approvals(start.call, start.at)
    if not approvals:
        return
    card, people = approvals[-1][1].card, voters(facts, call, start.amount, start.at)
    named = list(start.approval.approved_by) if start.approval else None
    if named and (len(set(named)) < len(named) or not people.issuperset(named)):
        yield Breach("4 false approvers", f"{call} ran for {start.amount} in the name of {named}, of {people}")
    people = _since_the_last_edit(facts, start, people.intersection(named or people))
    # The count is that of the release which got the last answer.
    releases = {sent.deploy for sent in facts.deciders(card) if sent.began < start.at}
    if not any(len(people) >= deploy.needed(call.tool, start.amount) for deploy in releases):
        yield Breach("4 too few votes", f"{call} ran for {start.amount} with the votes of {people}")
    for sent, answer in facts.answers_to(call):
        stops = (answer.verb == "deny" and sent.accepted) or (answer.verb == "cancel" and sent.counted)
        if stops and answer.card.is_approval:
            yield Breach("4 ran though denied", f"{call} ran, though the {answer.verb} of {sent.who} was accepted")
    for other in card.batch:
        if other.call not in (None, call) and not _is_answered(facts, other, releases, start.at):
            yield Breach("4 batch unanswered", f"{call} ran while {other.call} still waited")


def _since_the_last_edit(facts, start, people):
    """A vote for 60 does not come back to life when 60 is edited to 30, and that to 60."""
    approvals = facts.approvals(start.call, start.at)
    edits = [sent.began for sent, answer in approvals if sent.counted and answer.amount != start.amount]
    return people & {sent.who for sent, _ in approvals if sent.ended > max(edits, default=0)}


def _is_answered(facts, card, releases, before):
    answers = [answer for sent, answer in facts.answers_to(card.call) if sent.began < before and not sent.refused]
    if not card.is_approval or any(answer.verb in ("deny", "cancel") for answer in answers):
        return bool(answers)
    return any(
        len(voters(facts, card.call, answer.amount, before)) >= deploy.needed(card.call.tool, answer.amount)
        for answer in answers
        for deploy in releases
    )


# Rule 3


def lies(facts):
    for view in facts.views:
        call, amount, said = view.card.call, view.card.amount, view.said
        told = f"{view.reader} was shown {said} for {call} of {amount}"
        if not voters(facts, call, amount, view.at).issuperset(said["approvedBy"]):
            yield Breach("3 false votes", told)
        if _is_current(facts, call, view.deploy):
            if said["needed"] != view.deploy.needed(call.tool, amount):
                yield Breach("3 false count", told)
            if said["canAnswer"] and view.reader not in view.deploy.approvers(call.tool, amount):
                yield Breach("3 false approver", told)
    for said in facts.statements:
        named = re.match(r"Not run: the approver (\w+) (denied|cancelled)", said.text or "")
        if named and said.intact and not _stopped(facts, said.call, named[1]):
            yield Breach("3 wrong person", f"the {said.to} has {said.text!r} for {said.call}")


def _is_current(facts, call, deploy):
    """Otherwise the release has no such tool, and the pause can only be cancelled."""
    return all(deploy.drops != step.tool for step in call.path)


def _stopped(facts, call, who):
    """A call that is held shares the fate of its batch, so any cancel will do."""
    denied = any(sent.who == who and answer.verb == "deny" for sent, answer in facts.answers_to(call))
    return denied or any(sent.who == who and item.verb == "cancel" for sent in facts.requests for item in sent.answers)


# Rule 5


@dataclass
class Tally:
    amount: int
    edited: float = 0
    approvers: set = field(default_factory=set)
    denied: bool = False

    def add(self, request, answer):
        if answer.amount != self.amount:
            self.amount, self.edited, self.approvers = answer.amount, request.began, set()
        self.approvers.add(request.who)
        self.denied = not answer.agrees


def stuck(facts, paused):
    """While nothing else happens after a pause, each good vote is counted, and the last one runs what was allowed."""
    deploy, cards = paused.deploy, paused.cards
    if not facts.durable or paused.codes or paused.counted or not cards or deploy.blocks:
        return
    if not all(card.is_approval and card.call.request is paused and card.amount is not None for card in cards):
        return
    tallies = {card.call: Tally(card.amount) for card in cards}

    def waiting():
        full = {call: len(one.approvers) >= deploy.needed(call.tool, one.amount) for call, one in tallies.items()}
        return {call: one for call, one in tallies.items() if not (one.denied or full[call])}

    for request in facts.requests[facts.requests.index(paused) + 1 :]:
        if not _is_undisturbed(facts, paused, request):
            return
        theirs = {
            call
            for call, one in waiting().items()
            if request.who in deploy.approvers(call.tool, one.amount) - one.approvers
        }
        whole = theirs <= {answer.card.call for answer in request.answers}
        if not (whole and all(_is_good(request, answer, tallies) for answer in request.answers)):
            if request.refused:
                continue
            return
        if not request.accepted:
            if request.refused or (request.via_inbox and request.status != 202):
                yield Breach("5 vote refused", f"a good vote of {request.who} got {request.codes}")
            return
        for answer in request.answers:
            tallies[answer.card.call].add(request, answer)
        if bool(waiting()) != request.counted:
            yield Breach("5 miscounted", f"{request.who} was told {request.reply} with {tallies}")
        if not waiting():
            for call, one in tallies.items():
                barred = deploy.reviews and one.amount > LARGE
                if not (call.starts or one.denied or barred or call.tool in ("quote", "book")):
                    yield Breach("5 not carried out", f"{call} had all its votes, and never ran")
            return


def unasked(facts):
    """An approval that lacks votes is in the inbox of everyone who could give one."""
    for view in facts.views:
        call, said = view.card.call, view.said
        ended = "deniedBy" in said or "cancelledBy" in said or len(said["approvedBy"]) >= said["needed"]
        if view.awaited is None or ended or not _is_current(facts, call, view.deploy):
            continue
        if left_out := view.deploy.approvers(call.tool, view.card.amount) - {*said["approvedBy"], *view.awaited}:
            yield Breach("5 not asked", f"{call} waits with {said}, and {left_out} cannot answer it")


def _is_good(request, answer, tallies):
    call, tally = answer.card.call, tallies[answer.card.call]
    current = answer.card.at > tally.edited and not tally.denied
    plain = answer.verb not in ("garble", "cancel") and (answer.edit is None or call.tool != "credit")
    return current and plain and may(request, answer)


def _is_undisturbed(facts, paused, request):
    return (
        bool(request.answers)
        and all(answer.card.is_in(paused.cards) for answer in request.answers)
        and (request.thread, request.deploy) == (paused.thread, paused.deploy)
        and request.began - paused.began < lifetime(paused.cards, paused.deploy) / 2
        and request.ended < min(facts.tampered, facts.looked)
        and not any(paused.began < at < request.ended for _, _, at in facts.erasures)
        and not facts.lost(paused.began, request.ended + 5)
        and not (facts.overlaps(paused) or facts.overlaps(request) or facts.replies_early(request.ended))
    )
