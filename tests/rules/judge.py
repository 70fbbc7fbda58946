"""The five rules, as checks of the facts. Each demands only what the rules and the docs promise.

Those of votes, grants and the decisions are in files of their own.
"""

import re
from math import inf

from agui.conformance import check_stream
from tests.rules import decisions, grants, votes
from tests.rules.desk import LARGE, LAST_WORD, SMALL
from tests.rules.facts import DAY, REQUESTER, Breach, calls_in, may

# The first that matches its first line tells what a result claims.
MEANINGS = {
    "stand-in": r'^(Result: )?\{"(approved|status)"',
    "ran": rf"^done #|^{LAST_WORD}",
    "erased": r"erased",
    "unknown": r"(?i)unknown|no record",
    "running": r"(?i)goes on in the background",
    "waiting": r"(?i)has not finished|is waiting|still wait|waits for",
    "not-run": r"(?i)^not run|^the tool call was denied|^cancelled",
    "stopped": r"(?i)stopped|^error",
}


def meaning(text):
    if text is None:
        return "waiting"
    return next((name for name, pattern in MEANINGS.items() if re.search(pattern, text.partition("\n")[0])), "nothing")


class Judge:
    def __init__(self, facts):
        self.facts = facts
        self._streams_read = set()

    def breaches(self):
        rules = (
            self.what_runs_was_shown,
            self.once,
            self.everyone_is_told_the_truth,
            self.only_who_may,
            self.never_stuck,
        )
        return [breach for rule in rules for breach in rule()]

    def granted(self):
        return [start for start in self.facts.starts if self._is_granted(start)]

    def assert_kept(self):
        breaches = self.breaches()
        assert not breaches, "\n".join(f"{kind}: {detail}" for kind, detail in breaches)

    # Rule 1

    def what_runs_was_shown(self):
        for start in self.facts.starts:
            call, ran = start.call, f"{start.tool}({start.amount}) ran as {start.call}"
            approvals = self.facts.approvals(start.call, start.at)
            if start.tool != call.tool:
                yield Breach("1 another tool", ran)
            elif not approvals and self._needs_approval(start) and not self._is_granted(start):
                yield Breach("1 not approved", ran)
            elif start.amount not in ({answer.amount for _, answer in approvals} or {call.amount}):
                yield Breach("1 other arguments", f"{ran}, which was made with {call.amount}")
            elif start.amount != call.amount and call.tool == "credit" and not self.facts.proxied:
                yield Breach("1 edited", f"{ran}, which may not be edited")
            sees_schemas = start.sealed and not self.facts.proxied
            if sees_schemas and approvals and not any(self._same_tool(answer.card, start) for _, answer in approvals):
                yield Breach("1 tool changed", f"{ran} after its schema had changed")

    def _was_shown(self, start):
        return any(card.call is start.call and card.is_approval and card.at < start.at for card in self.facts.cards)

    def _is_granted(self, start):
        """Whether only a grant can have let it run. Rule 4 asks if there was one."""
        return bool(start.request.deploy.remember(start.tool)) and not self._was_shown(start)

    def _needs_approval(self, start):
        """A call that was shown for approval does; so does one for which every release since has demanded it."""
        call = start.call
        if self._was_shown(start):
            return True
        since = [sent for sent in self.facts.requests if call.request.began <= sent.began <= start.request.began]
        hooked = call.request.deploy.demands(call.tool, call.amount)
        return hooked or all(self._has_approval(call, request.deploy) for request in since)

    def _has_approval(self, call, deploy):
        if call.amount is None:
            return call.tool == deploy.vets
        return call.amount > SMALL if call.tool == "credit" else bool(deploy.approval(call.tool))

    def _same_tool(self, card, start):
        shown_by = card.raised_by or start.request
        return (shown_by.deploy.reshapes == start.tool) == (start.request.deploy.reshapes == start.tool)

    # Rule 2

    def once(self):
        """A request that is sent twice asks the model twice, and so makes other calls. No one call is run twice."""
        for call in self.facts.calls:
            for earlier, later in zip(call.starts, call.starts[1:], strict=False):
                if call.tool != "charge" or not self.facts.lost(earlier.request.began, later.at):
                    yield Breach("2 twice", f"{call} started {len(call.starts)} times")

    # Rule 3

    def everyone_is_told_the_truth(self):
        for said in self.facts.statements:
            if self._is_the_server_s(said) and (lie := self._lie_in(said)):
                starts = [start.result for call in self._tree(said.call) for start in call.starts]
                yield Breach(f"3 {lie}", f"the {said.to} has {said.text or 'waiting'!r} for {said.call}; ran: {starts}")
        for request in self.facts.requests:
            yield from self._silences(request)
        yield from self._left_behind()
        if self.facts.durable:
            yield from decisions.lies(self.facts, self.granted())
            yield from votes.lies(self.facts)

    def _is_the_server_s(self, said):
        """What a client sent is not the server's word, unless it is a stand-in that the server should have seen."""
        if not said.intact:
            return False
        if meaning(said.text) == "stand-in":
            return said.to == "model" and self.facts.tampered > said.at and self._sees_a_pause(said)
        if said.request is None:
            return said.text is None or not any(
                message.get("content") == said.text for sent in self.facts.requests for message in sent.history
            )
        if said.request.via_inbox and said.to == "model":
            return not any(
                other.call is said.call and other.text == said.text and other.at < said.request.began
                for other in self.facts.statements
            )
        sent = self.facts.results_in(said.request.history)
        return said.request.who == REQUESTER and not any(
            call is said.call and result["content"] == said.text for call, _, result in sent
        )

    def _sees_a_pause(self, said):
        """Whether the server can tell that this call paused: by its seal, its stored pause, or its tool's setting."""
        call, deploys = said.call, (said.call.request.deploy, said.request.deploy)
        if any(answer.card.call is call for answer in said.request.answers):
            return True
        if self._closed(call, said.thread, said.request.ended + 1) == "moving on" and not self.facts.erasures:
            return said.at - call.at < DAY
        by_setting = all(self._has_approval(call, deploy) and deploy.drops != call.tool for deploy in deploys)
        return by_setting and call.agent == "desk" and not self.facts.proxied

    def _lie_in(self, said):
        call, claim = said.call, meaning(said.text)
        starts = [start for inner in self._tree(call) for start in inner.starts]
        before = [start for start in starts if start.at < said.at]
        if claim in ("nothing", "stand-in"):
            return claim
        if claim == "erased":
            return None if any(at < said.at for _, _, at in self.facts.erasures) else "erased"
        if claim == "unknown":
            if "never answered" in said.text and (call.starts and call.starts[0].at < said.at):
                return "false cause"
            return "needlessly unknown" if self._is_known(said) else None
        if claim == "running":
            # A subagent, or a tool on the way to its question, is at work before it has any effect.
            at_work = (
                starts
                or call.amount is None
                or call.tool == "quote"
                or (call.tool == "book" and self.facts.answers_to(call))
            )
            at_work = at_work or said.request.deploy.blocks if said.request else at_work  # Its run may fail at once.
            return None if at_work or self.facts.lost(call.at, inf) or self.facts.looked < said.at else "not running"
        if claim == "waiting":
            elsewhere = said.to == "thread" and self.facts.forks
            return "not waiting" if said.text is None and call.starts and before and not elsewhere else None
        if call.amount is None:
            return self._lie_about_a_subagent(said, claim, before)
        if claim == "ran":
            return (
                None
                if any(start.result == said.text and start.finished <= said.at for start in starts)
                else "did not run"
            )
        if before:
            return "it ran"
        # A fork keeps its own pause.
        return "it ran later" if any(start.request.thread == said.thread for start in starts) else None

    def _lie_about_a_subagent(self, said, claim, before):
        """The root's model sees none of a subagent's calls, so the subagent's result must tell of the sealed ones."""
        if claim == "not-run" and before:
            return "subagent ran"
        done = [start for start in before if start.sealed and start.finished < said.at]
        if "rolled back" in said.text:
            done = [start for start in done if not self._is_erased(start, said.at)]
        # A client may hide a root agent's call from the model too.
        hidden = [call for call, at in self.facts.dropped if at < said.at]
        done = [start for start in done if start.call not in hidden]
        excused = re.search("(?i)unknown|no record|erased", said.text)
        if said.to == "model" and not excused and any(start.result not in said.text for start in done):
            return "subagent's work untold"
        return None

    def _is_erased(self, start, before):
        return any(
            name == start.request.thread and start.finished < at < before and (kept is None or kept.ended < start.at)
            for name, kept, at in self.facts.erasures
        )

    def _is_known(self, said):
        """Whether the server must know the outcome: it has the record or the pause, and nothing was lost since."""
        call, facts = said.call, self.facts
        if said.request is None or call.amount is None or facts.tampered < said.at or said.at - call.at > DAY:
            return False
        if len({request.deploy.key for request in facts.requests}) > 1 or facts.replies_early(said.at):
            return False
        if facts.forks or facts.erasures or any(other is not call and other.ref == call.ref for other in facts.calls):
            return False
        if call.starts and call.starts[0].sealed and call.starts[0].finished < said.request.began:
            kinds = ("die", "store", "model") if facts.proxied else ("die", "store")
            return not facts.lost(call.starts[0].request.began, said.at, kinds)
        if call.starts or facts.lost(call.request.began, said.at) or facts.overlaps(said.request):
            return False
        shown = any(card.call is call and card.at < said.request.began for card in facts.cards)
        return (shown and facts.durable) or any(answer.card.call is call for answer in said.request.answers)

    def _silences(self, request):
        """After a run that succeeds, the chat has a real result for each call that the run made or was answered for."""
        if not request.succeeded or request.cards or self.facts.tampered < request.ended:
            return
        results = {call: result["content"] for call, _, result in self.facts.results_in(request.chat, request)}
        shown = {self.facts.read_call(wire, request.chat, request)[0] for wire in calls_in(request.chat)}
        answered = [answer.card.call for answer in request.answers if answer.card.call]
        for call in shown.intersection([*request.proposed, *answered]):
            if call not in results or meaning(results[call]) == "stand-in":
                yield Breach("3 no result", f"the chat has {results.get(call)!r} for {call} after a run that succeeded")

    def _left_behind(self):
        for said in self.facts.statements:
            if said.text is None and (why := self._closed(said.call, said.thread, said.at)):
                yield Breach(f"3 still listed after {why}", f"the {said.to} shows {said.call} as waiting")
        for start in self.facts.starts:
            if start.sealed and (why := self._closed(start.call, start.request.thread, start.request.began)):
                yield Breach(f"3 ran after {why}", f"{start.call} ran though its pause was left behind")

    def _closed(self, call, thread, at):
        """What, before `at`, must have closed this call's pause in this thread."""
        made, facts = call.request, self.facts
        if not facts.durable or made.mishap or facts.overlaps(made):
            return None
        born = max([made.ended, *(when for name, when in facts.forks if name == thread)])
        for name, kept, when in facts.erasures:
            gone = name == thread and born < when < at and (kept is None or kept.ended < made.began)
            answered = any(born < sent.began < when and not sent.counted for sent, _ in facts.answers_to(call))
            if gone and not answered and not facts.lost(made.began, when):
                return "an erasure"
        if facts.replies_early(at):
            return None  # A pause that is raised after an early reply stays open.
        for request in facts.requests:
            moves_on = request.thread == thread and request.asked_model and not request.answers
            undisturbed = not facts.overlaps(request) and not facts.lost(made.began, request.ended, ("die", "store"))
            if moves_on and born < request.began and request.ended < at and undisturbed:
                return "moving on"
        return None

    # Rule 4

    def only_who_may(self):
        for start in self.facts.starts:
            yield from self._who_answered(start)
            yield from votes.too_few(self.facts, start)
            yield from self._hooks(start)
        for start in self.granted():
            yield from grants.none_for(self.facts, start)
        for agent, shown in set(self.facts.hook_views):
            if shown != agent:
                yield Breach("4 another's history", f"a hook of {agent} was shown the history of {shown}")

    def _who_answered(self, start):
        request, call = start.request, start.call
        if start.sealed and not request.answers:
            yield Breach("4 nobody answered", f"{call} went on with no answer")
        approvals = [
            (sent, answer)
            for sent, answer in self.facts.approvals(start.call, start.at)
            if answer.amount == start.amount
        ]
        allowed = {sent.who for sent, answer in approvals if may(sent, answer)}
        if approvals and (not allowed or start.approver not in {None, *allowed}):
            who = {sent.who for sent, _ in approvals}
            yield Breach("4 not the approver", f"{call} ran for {start.amount}, approved by {start.approver} of {who}")
        questions = [
            sent
            for sent in self.facts.requests
            for answer in sent.answers
            if answer.card.kind == "question" and answer.card.call in (call, None)
        ]
        if call.tool in ("quote", "book") and not any(sent.who == REQUESTER for sent in questions):
            yield Breach("4 not the requester", f"{call} went on, though its requester never answered its question")

    def _hooks(self, start):
        deploy, path = start.request.deploy, start.call.path
        when = "a paused call" if start.sealed else "a later call"
        if any(call.agent == deploy.blocks for call in path):
            yield Breach(f"4 blocked, {when}", f"{start.call} ran though the hook of {deploy.blocks} blocks")
        if any(call.tool == deploy.hides for call in path):
            yield Breach(f"4 hidden, {when}", f"{start.call} ran though a hook hides {deploy.hides}")
        if any(call.tool == deploy.drops for call in path):
            yield Breach(f"4 gone, {when}", f"{start.call} ran though {deploy.drops} is gone")
        cards = [card for answer in start.request.answers for card in answer.card.batch if card.is_approval]
        judged_here = start.call.request is start.request or (
            start.amount != start.call.amount and any(card.call is start.call for card in cards)
        )
        if deploy.reviews and start.amount > LARGE and judged_here:
            yield Breach("4 denied", f"{start.call} ran for {start.amount}, which a hook denies")

    # Rule 5

    def never_stuck(self):
        for tries in self.facts.unanswered:
            yield Breach("5 stuck", f"a new message got {[(sent.status, sent.codes) for sent in tries]}")
        yield from votes.unasked(self.facts)
        for request in self.facts.requests:
            if request.ended > self.facts.looked:
                continue
            if request.status == 500 or "internal-error" in request.codes:
                yield Breach("5 crash", f"a request got {request.status} {request.codes}")
            yield from self._broken_stream(request)
            yield from self._answers_carried_out(request)
            yield from votes.stuck(self.facts, request)

    def _broken_stream(self, request):
        if request in self._streams_read or request.via_inbox or not (request.whole and request.events):
            return
        if self.facts.tampered < request.ended:
            return
        report = check_stream(request.events, request=request.body)
        if report.ok:
            self._streams_read.add(request)
        else:
            yield Breach(
                "5 broken stream",
                str([(item.rule, item.actual) for item in report.findings if item.severity == "error"]),
            )

    def _answers_carried_out(self, request):
        if request.answers and request.codes and self._must_be_accepted(request):
            yield Breach("5 refused", f"a first, good answer got {request.codes}")
        if not request.accepted or self.facts.lost(request.began, self.facts.looked, ("die",)):
            return
        for answer in request.answers:
            call = answer.card.call
            if call is None or call.amount is None or not answer.agrees or call.starts:
                continue
            told = any(said.call is call and said.at > request.began for said in self.facts.statements)
            # If the thread has since lost a subagent's calls, the subagent's own result tells of them.
            tellers = [call] if answer.card.wire["toolCallId"] in str(request.chat) else call.path
            told |= any(known in tellers for known, _, _ in self.facts.results_in(request.chat))
            asked = any(card.call is call and card.at > request.began for card in self.facts.cards)
            if self._must_be_accepted(request) and not asked and not (request.deploy.reviews and answer.amount > LARGE):
                yield Breach("5 not carried out", f"{call} was allowed, and never ran")
            elif not (told or asked or request.via_inbox) and self.facts.tampered > request.ended:
                yield Breach("5 not reported", f"the answer for {call} was accepted, and nothing came of it")

    def _must_be_accepted(self, request):
        """A good answer from the right person, which decides its batch, with nothing between the pause and it."""
        facts, raised_by = self.facts, request.answers[0].card.raised_by
        if raised_by is None or facts.requests.index(request) != facts.requests.index(raised_by) + 1:
            return False
        if facts.tampered < request.ended or facts.erasures or not votes.decides_alone(request):
            return False
        if request.began - raised_by.began > votes.lifetime(request.answers[0].card.batch, request.deploy) / 2:
            return False
        if (
            raised_by.deploy != request.deploy
            or request.deploy.blocks
            or facts.lost(raised_by.began, request.ended + 5)
        ):
            return False
        if (
            facts.overlaps(request)
            or facts.overlaps(raised_by)
            or raised_by.codes
            or facts.replies_early(request.ended)
        ):
            return False
        calls = {call for answer in request.answers if answer.card.call for call in answer.card.call.path}
        return (
            all(call.request is raised_by for call in calls)
            and all(
                may(request, answer)
                and answer.verb != "garble"
                and (answer.edit is None or answer.card.call.tool != "credit")
                for answer in request.answers
            )
            and (bool(calls) or not raised_by.answers)
        )

    def _tree(self, call):
        return [call] if call.amount is not None else [other for other in self.facts.calls if call in other.path]
