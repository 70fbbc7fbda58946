"""Rule 4 for a call that ran unasked: its caller had a grant. Each grant's life is worked out from the answers."""

from tests.rules.facts import REQUESTER, Breach, may

AFTER_THE_CLIENT_LEFT = 30
"""Seconds for which an answer may yet be claimed."""


def none_for(facts, start):
    call, request = start.call, start.request
    if call.request.deploy.demands(call.tool, call.amount):
        yield Breach("4 granted past a hook", f"{call} ran unasked, though a hook wanted it looked at")
    faults = [
        _fault(facts, start, sent, answer)
        for sent in facts.requests
        for answer in sent.answers
        if answer.verb == "remember" and answer.card.is_approval and answer.card.call.tool == call.tool
        if sent.began < start.at and may(sent, answer) and not sent.refused
    ]
    if None not in faults:
        yield Breach("4 no grant", f"{call} ran unasked in {request.thread}; its tool's grants: {faults}")


def _fault(facts, start, sent, answer):
    """Why the grant that this answer asked for does not cover the start, if it does not."""
    tool, request, deploy = start.tool, start.request, start.request.deploy
    if sent.who != (REQUESTER if request.via_inbox else request.who):
        return "another caller's"
    if answer.card.call.agent != start.call.agent:
        return "for another agent's tool"
    if deploy.remember(tool) == "thread" and sent.thread != request.thread:
        return "for another thread"
    deciders = [other for other in facts.deciders(answer.card) if sent.began < other.ended and other.began < start.at]
    makers = [other for other in deciders if other.deploy.remember(tool) == deploy.remember(tool)]
    if not makers:
        return "never made"
    if ((answer.card.raised_by or sent).deploy.reshapes == tool) != (deploy.reshapes == tool):
        return "for another schema"
    made, used = _made_by(facts, answer.card), max(start.call.at, request.began)
    if used > made + min(deploy.lifetime(tool), max(maker.deploy.lifetime(tool) for maker in makers)):
        return "expired"
    if any(name == tool and made < began and ended < used for name, began, ended in facts.revocations):
        return "revoked"
    erased = any(
        name == sent.thread and made < at < used and (kept is None or kept.ended < sent.began)
        for name, kept, at in facts.erasures
    )
    return "erased with its thread" if erased and deploy.remember(tool) == "thread" else None


def _made_by(facts, card):
    """The latest time at which its batch can have been claimed. A repeat makes no grant."""
    deciders = facts.deciders(card)
    certain = [sent.ended for sent in deciders if sent.accepted and any(answer.agrees for answer in sent.answers)]
    certain += [start.at for other in card.batch if other.call for start in other.call.starts]
    return min(certain, default=max(sent.ended for sent in deciders) + AFTER_THE_CLIENT_LEFT)
