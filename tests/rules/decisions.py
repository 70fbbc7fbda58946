"""Rule 3 for the audit trail: all that ran with an approval is in it, and all that it says is so."""

from tests.rules.facts import DAY, REQUESTER, Breach
from tests.rules.votes import voters

KEPT = 25 * DAY


def lies(facts, granted):
    for start in facts.starts:
        if start.at < facts.looked < start.call.at + KEPT:
            yield from _unrecorded_grant(facts, start) if start in granted else _unrecorded(facts, start)
    yield from _false_answers(facts)
    for entry in facts.entries:
        told = f"the decisions have {entry.answer} via {entry.decision['via']}"
        faults = [_false_outcome(facts, entry, call) for call in entry.calls]
        if faults and all(faults):
            yield Breach(f"3 {faults[0]}", f"{told}; ran: {[start.result for start in entry.calls[0].starts]}")
        if entry.calls and entry.decision["via"] == "grant" and all(_no_use(facts, call) for call in entry.calls):
            yield Breach("3 false grant", told)


def _unrecorded(facts, start):
    approvals = facts.approvals(start.call, start.at)
    ids = {answer.card.wire["toolCallId"] for _, answer in approvals}
    recorded = [
        answer["approvedBy"]
        for decision in facts.decisions
        for answer in decision["answers"]
        if answer.get("toolCallId") in ids and answer.get("approved") and decision["via"] != "grant"
    ]
    if start.approval:
        agrees = list(start.approval.approved_by) in recorded
    else:
        agrees = any(voters(facts, start.call, start.amount, start.at).issuperset(people) for people in recorded)
    if approvals and not agrees:
        yield Breach("3 no decision", f"{start.call} ran with {start.approval}; on record: {recorded}")


def _unrecorded_grant(facts, start):
    uses = [entry for entry in facts.entries if entry.decision["via"] == "grant"]
    # An entry that was erased before it was first read names only its tool.
    if not any(start.call in use.calls if use.calls else use.answer["toolName"] == start.tool for use in uses):
        yield Breach("3 no decision", f"{start.call} ran under a grant, and no entry says so")


def _no_use(facts, call):
    """Whether an approval, and so no grant, let it run."""
    return bool(call.starts and facts.approvals(call, call.starts[0].at)) and not facts.lost(call.at, call.starts[0].at)


def _false_answers(facts):
    given = {
        (request.who, answer.card.wire.get("toolCallId"), answer.verb == "cancel", answer.agrees)
        for request in facts.requests
        for answer in request.answers
    }
    for decision in facts.decisions:
        votes = [(answer, vote) for answer in decision["answers"] for vote in answer.get("votes", ())]
        for answer, vote in votes:
            said = (vote["by"], answer.get("toolCallId"), vote["status"] == "cancelled")
            if not any((*said, vote.get("approved", agrees)) in given for agrees in (True, False)):
                yield Breach("3 false decision", f"{vote['by']} never gave {answer}")
        people = {"grant": {REQUESTER}, "expired": {None}, "closed": {None}}.get(decision["via"])
        if decision["decidedBy"] not in (people or {vote["by"] for _, vote in votes}):
            yield Breach("3 false decision", f"{decision['decidedBy']} never decided {decision}")


def _false_outcome(facts, entry, call):
    """It is read with no work under way."""
    outcome, thread = entry.answer["outcome"], entry.decision["threadId"]
    starts = [start for inner in facts.calls if call in inner.path for start in inner.starts]
    if entry.decision["via"] in ("expired", "closed"):  # A fork keeps its own pause.
        starts = [
            start for start in starts if start.request.thread == thread or (start.at < entry.at and not facts.forks)
        ]
    finished = any(start.finished < entry.at for start in starts)
    pauses_again = call.amount is None or call.tool in ("quote", "book")
    lost = facts.lost(call.at, entry.at)
    if outcome == "not-run":
        return "outcome not-run" if starts else None
    if outcome == "ran":
        return None if finished or call.amount is None else "outcome ran"
    if outcome == "running":
        return None if pauses_again and not (finished and call.starts) else "outcome running"
    if outcome == "failed":
        return None if lost or (pauses_again and not (finished and call.starts)) else "outcome failed"
    if pauses_again and entry.decision["via"] == "grant":
        return None  # Nothing links it to the answer to its question, whose entry has the outcome.
    if call.amount is None and any(sent.deploy.blocks for sent in facts.requests):
        return None  # A hook that blocks fails the whole run, and so cuts off its subagents.
    if pauses_again and any(call.at < at < entry.at for _, _, at in facts.erasures):
        return None  # What came of its later pauses may have been erased.
    # Records are kept for a day past the deadline.
    return None if lost or entry.at - call.at > DAY else "outcome unknown"
