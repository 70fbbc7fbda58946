"""Random sequences of moves, each judged by the five rules.

A failure prints its moves as calls of `World`, ready to become a test in test_found_faults.py. For a long run:

    AGUI_TEST_RULES_EXAMPLES=2000 AGUI_TEST_RULES_SEED=7 pytest tests/rules/test_machine.py
"""

import os
import sys

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.rules import desk, over_mcp
from tests.rules.facts import DAY, MANAGER, REQUESTER, STRANGER, VOTERS, calls_in
from tests.rules.judge import Judge
from tests.rules.process import Mishap
from tests.rules.world import World

EXAMPLES = int(os.environ.get("AGUI_TEST_RULES_EXAMPLES", "20"))
SEED = int(os.environ.get("AGUI_TEST_RULES_SEED", "0"))


def seldom(strategy, otherwise=None, one_in=4):
    return st.sampled_from(range(one_in)).flatmap(lambda n: strategy if n == one_in - 1 else st.just(otherwise))


def plans(tools, subagents=(), min_size=1):
    call = st.builds("{} {}".format, st.sampled_from(tools), st.sampled_from([60, 20, 250, 900]))
    nested = [st.fixed_dictionaries({name: plans(tools, desk.SUBAGENTS[name])}) for name in subagents]
    if nested:
        call = st.one_of(call, call, *nested) if len(nested) > 1 else st.one_of(call, *nested)
    replies = st.lists(st.lists(call, min_size=1, max_size=3), min_size=min_size, max_size=2)
    return st.builds(lambda first, last: first + last, replies, seldom(st.just(["fail"]), [], one_in=8))


ORDINARY_TOOLS = [tool for tool in ("refund", *desk.TOOLS) if tool != "export"]
NATIVE_PLANS = st.one_of(
    plans(ORDINARY_TOOLS),
    plans(ORDINARY_TOOLS, desk.SUBAGENTS["desk"]),
    seldom(plans([*ORDINARY_TOOLS, "export", "export"], desk.SUBAGENTS["desk"]), [["refund 60"]]),
)
POLICY_TOOLS = ["payout", "payout", "payout", "waive", "tip", "gift"]
POLICY_PLANS = st.one_of(
    plans([*POLICY_TOOLS, "wire", "refund"]),
    plans([*POLICY_TOOLS, *ORDINARY_TOOLS], desk.SUBAGENTS["desk"]),
    seldom(plans([*POLICY_TOOLS, "export"], desk.SUBAGENTS["desk"]), [["payout 60"]]),
)
PLANS = {
    # By whether the agent is proxied, and the server durable.
    (False, False): NATIVE_PLANS,
    (False, True): st.one_of(NATIVE_PLANS, POLICY_PLANS),
    (True, False): plans(desk.PROXIED_TOOLS),
    (True, True): st.one_of(plans(desk.PROXIED_TOOLS), plans([*POLICY_TOOLS, *desk.PROXIED_TOOLS])),
}
NAMES = st.sampled_from(["refund", "lookup", "quote", "book"])
DEPLOYS = st.lists(
    st.one_of(
        st.tuples(st.just("limit"), st.sampled_from(["tool_calls", "model_calls", "subagent_calls"])),
        st.sampled_from([("reviews", True), ("reviews", True), ("key", 1)]),
        st.tuples(st.just("blocks"), st.sampled_from(list(desk.SUBAGENTS))),
        st.tuples(st.sampled_from(["hides", "drops"]), NAMES | st.sampled_from(desk.SUBAGENTS["desk"])),
        st.tuples(st.sampled_from(["reshapes", "guards"]), NAMES),
    ),
    max_size=2,
).map(dict)
POLICY_NAMES = st.sampled_from(["payout", "tip", "gift"])
RULE_CHANGE = st.one_of(
    st.sampled_from([("quorum", 1), ("quorum", 2), ("quorum", 3), ("hastens", True)]),
    st.tuples(st.just("bars"), st.sampled_from([REQUESTER, *VOTERS])),
    st.tuples(st.just("reshapes"), st.sampled_from(["tip", "gift"])),
)
TOOL_CHANGE = st.one_of(
    st.tuples(st.sampled_from(["counts", "remembers"]), st.sampled_from(["refund", "book", "charge"])),
    st.tuples(st.sampled_from(["reshapes", "guards", "hides", "drops"]), POLICY_NAMES),
)
POLICY_DEPLOYS = {
    # By whether the agent is proxied.
    False: st.lists(st.one_of(RULE_CHANGE, TOOL_CHANGE, st.just(("reviews", True))), max_size=2).map(dict),
    True: st.lists(RULE_CHANGE, max_size=2).map(dict),
}
MISHAP = st.one_of(
    st.builds(
        Mishap,
        st.sampled_from(["stop", "die", "shut-down", "overlap"]),
        st.sampled_from(["tool"] * 8 + [*range(32)]),
        hurry=st.booleans(),
    ),
    st.builds(
        Mishap,
        st.sampled_from(["refuse-write", "lose-reply"]),
        st.sampled_from(["tool", *range(12)]),
        st.sampled_from([0, 2, 10]),
        st.booleans(),
    ),
)
MISHAPS = seldom(MISHAP)
ROUNDS = st.sampled_from([0, 0, 1, 2, 3])
VERBS = st.lists(
    st.sampled_from(["approve", "approve", "remember", "deny", "edit", "cancel", "garble"]), min_size=1, max_size=2
)
EDITS = st.sampled_from([30, 900, 60])
BACK = st.sampled_from([0, 1, 2, 3, 5, 8])
TRICKS = st.tuples(
    st.sampled_from(["drop-call", "older-arguments", "drop-result", "amount", "name", "double"]),
    seldom(BACK, 0),
    st.sampled_from(["approve", "cancel", None]),
    st.booleans(),
)
VOTES = st.tuples(
    st.sampled_from([*VOTERS, *VOTERS, STRANGER]),
    st.sampled_from(["edit", "approve"] * 3 + ["in the chat", "remember", "deny", "cancel"]),
    st.sampled_from([300, 60, 900, 30]),
    seldom(BACK, 0),
    MISHAPS,
)
MEANWHILE = st.sampled_from(
    [None, None, "deploy", "fork", "roll_back", "delete", "new_thread", "reload", "wait", "resend", "revoke"]
)


def when(condition):
    return precondition(lambda machine: bool(condition(machine.world)))


is_paused = when(lambda world: world.tab.cards)
has_spoken = when(lambda world: any(message["role"] == "user" for message in world.tab.messages))
is_stored = when(lambda world: world.facts.durable and world.facts.requests)


class Machine(RuleBasedStateMachine):
    """To add a move, give `World` a method and this class a rule."""

    def __init__(self, **options):
        super().__init__()
        self.options = options
        self.world = None
        self.ends_with_a_deploy = False
        self.plans = PLANS[options["proxied"], options["durable"]]

    def move(self, name, *arguments, **options):
        options = {key: value for key, value in options.items() if value}
        written = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in options.items())]
        note(f"    world.{name}({', '.join(written)})")
        getattr(self.world, name)(*arguments, **options)

    def go_along(self, rounds, verb="approve", mishap=None):
        """Let the right people agree a few times, since most faults lie behind an answer."""
        world = self.world
        for _ in range(rounds):
            cards = world.listed[-1] if world.listed else None
            people = dict.fromkeys(who for who, batch in reversed(world.awaited) if batch is cards)
            if set(people) - {REQUESTER}:
                for who in people:
                    if (who, cards) in world.awaited:
                        back = len(world.items) - 1 - world.items.index(cards)
                        self.move("vote", who, verb, back=back, mishap=mishap)
            elif world.tab.cards:
                self.move("answer", verb)

    def meanwhile(self, data, tool):
        """Something that a vote or a grant must outlast, or must not."""
        name = data.draw(MEANWHILE)
        if name == "deploy":
            self.move("deploy", **data.draw(POLICY_DEPLOYS[self.options["proxied"]]))
        elif name == "wait":
            self.move("wait", data.draw(st.sampled_from([3700, 700, 1.1 * DAY])))
        elif name:
            self.move(name, *[tool] * (name == "revoke"))

    def somewhere(self, data, calls):
        """A plan in which the root or a subagent makes these calls, beside others or not."""
        others = data.draw(seldom(self.plans, [[]], one_in=3))[0]
        plan = [[*calls, *others[:2]]]
        for name in (
            [] if self.options["proxied"] else data.draw(st.sampled_from([[], [], ["audit"], ["audit", "billing"]]))
        ):
            plan = [[{name: plan}]]
        return plan

    @initialize(
        data=st.data(),
        repeats_itself=st.booleans(),
        limit=seldom(st.sampled_from(["tool_calls", "model_calls", "subagent_calls"]), one_in=3),
        reviews=st.booleans(),
        vets=seldom(st.sampled_from(desk.SUBAGENTS["desk"])),
        rounds=ROUNDS,
    )
    def begin(self, data, repeats_itself, limit, reviews, vets, rounds):
        deploy = {} if self.options["proxied"] else {"limit": limit, "reviews": reviews, "vets": vets}
        if self.options["durable"]:
            deploy |= {"audited": data.draw(st.booleans())}
            deploy |= data.draw(seldom(POLICY_DEPLOYS[self.options["proxied"]], {}, one_in=2))
        self.open(self.options | {"repeats_itself": repeats_itself} | deploy)
        # Hypothesis leaves rules out at random, so that a short run might otherwise meet no vote or no grant.
        if self.options["durable"] and (opening := data.draw(st.sampled_from([None, "remember", "disagree", None]))):
            getattr(self, opening)(data)
        else:
            self.move("send", *data.draw(self.plans))
            self.go_along(rounds)
        self.ends_with_a_deploy = data.draw(st.booleans())

    def open(self, options):
        note(f"    world = World(**{options})")
        self.world = World(**options)

    def teardown(self):
        if self.world:
            with self.world:
                if sys.exception() is None:
                    self.finish()
                    Judge(self.world.facts).assert_kept()

    def finish(self):
        """Every sequence ends with a new message, and then with old answers sent again."""
        self.move("carry_on")
        if self.ends_with_a_deploy:
            self.move("deploy")
        requests = self.world.facts.requests
        for old in [request for request in requests if request.answers][:4]:
            self.move("resend", len(requests) - 1 - requests.index(old))

    @rule(data=st.data(), mishap=MISHAPS, rounds=ROUNDS)
    def send(self, data, mishap, rounds):
        self.move("send", *data.draw(self.plans), mishap=mishap)
        self.go_along(rounds)

    @is_paused
    @rule(stand_ins=st.booleans(), mishap=MISHAP, again=st.booleans())
    def approve_with_a_mishap(self, stand_ins, mishap, again):
        self.move("answer", "approve", stand_ins=stand_ins, mishap=mishap)
        if again:
            self.move("resend")

    @is_paused
    @rule(verbs=VERBS, amount=EDITS, stand_ins=st.booleans(), mishap=MISHAPS)
    def answer(self, verbs, amount, stand_ins, mishap):
        self.move("answer", *verbs, amount=amount, stand_ins=stand_ins, mishap=mishap)

    @is_paused
    @rule(
        data=st.data(), verb=st.sampled_from(["cancel", "cancel", "approve"]), says_more=st.booleans(), mishap=MISHAPS
    )
    def cancel_or_say_more(self, data, verb, says_more, mishap):
        self.move("answer", verb, saying=data.draw(self.plans) if says_more else None, mishap=mishap)

    @is_paused
    @rule(verbs=VERBS, offline=st.booleans())
    def answer_plainly_or_offline(self, verbs, offline):
        self.move("answer_offline" if offline else "answer", *verbs)

    @rule(back=BACK, same_run=st.booleans(), who=seldom(st.sampled_from([MANAGER, STRANGER]), one_in=8), mishap=MISHAPS)
    def resend(self, back, same_run, who, mishap):
        self.move("resend", back, same_run=same_run, who=who, mishap=mishap)

    @has_spoken
    @rule(data=st.data(), edits=st.booleans(), back=seldom(BACK, 0), mishap=MISHAPS)
    def regenerate_or_edit(self, data, edits, back, mishap):
        if edits:
            self.move("edit_message", *data.draw(self.plans), back=back, mishap=mishap)
        else:
            self.move("regenerate", back, mishap=mishap)

    @rule(back=BACK, verbs=VERBS)
    def old_tab(self, back, verbs):
        self.move("old_tab", back + 1)
        if self.world.tab.cards:
            self.move("answer", *verbs)

    @when(lambda world: calls_in(world.tab.messages))
    @rule(data=st.data(), tricks=st.lists(TRICKS, min_size=1, max_size=2))
    def tamper(self, data, tricks):
        for how, back, verb, says_more in tricks:
            if calls_in(self.world.tab.messages):
                self.move("tamper", how, back)
            if verb and self.world.tab.cards:
                self.move("answer", verb, saying=data.draw(self.plans) if says_more else None)

    @when(lambda world: world.items)
    @rule(who=st.sampled_from(VOTERS), verbs=VERBS, back=seldom(BACK, 0), amount=EDITS, mishap=MISHAPS)
    def inbox(self, who, verbs, back, amount, mishap):
        self.move("inbox", who, *verbs, back=back, amount=amount, mishap=mishap)

    @is_stored
    @rule(data=st.data(), votes=st.lists(VOTES, min_size=1, max_size=4), rounds=st.sampled_from([1, 2, 0]))
    def vote(self, data, votes, rounds):
        if not any(who != REQUESTER for who, _ in self.world.awaited):
            calls = data.draw(
                st.sampled_from([["payout 60"], ["payout 900"], ["payout 250", "tip 20"], ["wire 60", "waive 20"]])
            )
            self.move("send", *self.somewhere(data, calls))
        for who, verb, amount, back, mishap in votes:
            if verb == "in the chat" and self.world.tab.cards:
                self.move("answer", data.draw(st.sampled_from(["approve", "edit"])), amount=amount, mishap=mishap)
            elif verb != "in the chat" and self.world.items:
                self.move("vote", who, verb, amount=amount, back=back, mishap=mishap)
            if data.draw(seldom(st.just(True), one_in=3)):
                self.meanwhile(data, "tip")
        self.go_along(rounds, mishap=data.draw(seldom(MISHAP, one_in=2)))

    @is_stored
    @rule(data=st.data())
    def disagree(self, data):
        """One approves, another edits or denies, and others approve all the same. Chance seldom gets this far."""
        edits = data.draw(st.sampled_from([[300], [], [900], [300, 250], [30], [], [900, 300]]))
        # While the `waive` waits, a denial does not decide the batch.
        self.move("send", *self.somewhere(data, ["payout 250"] if edits else ["payout 250", "waive 20"]))
        (first, second, late), mishap = data.draw(st.permutations(VOTERS)), data.draw(MISHAPS)
        if self.world.items:
            self.move("vote", first, "approve")
            self.move("vote", STRANGER, "approve")
            for amount in edits:
                self.move("vote", second, "edit", amount=amount, mishap=mishap)
            if not edits:
                self.move("vote", second, "deny", mishap=mishap)
            self.move("vote", late, "approve", back=data.draw(st.sampled_from([1, 2, 0])) if edits else 0)
            self.go_along(1)

    @is_stored
    @rule(data=st.data())
    def remember(self, data):
        tool = data.draw(st.sampled_from(["tip", "gift", self.world.process.deploy.remembers or "tip"]))
        plan = self.somewhere(data, [f"{tool} 20"])
        self.move("send", *plan)
        if self.world.tab.cards:
            self.move("answer", "remember", mishap=data.draw(MISHAPS))
        self.go_along(1, "remember")
        for mishap in data.draw(st.lists(MISHAPS, min_size=1, max_size=3)):
            self.meanwhile(data, tool)
            self.move("send", *data.draw(st.just(plan) | st.just(self.somewhere(data, [f"{tool} 60"]))), mishap=mishap)
        self.go_along(data.draw(ROUNDS))
        lifetime = self.world.process.deploy.lifetime(tool)
        if end := data.draw(st.sampled_from([["wait", lifetime + 5], ["new_thread"], ["revoke", tool], ["fork"], []])):
            self.move(*end)
            self.move("send", *plan)

    @is_stored
    @rule(
        name=st.sampled_from(["fork", "roll_back", "reload", "delete"]), back=seldom(BACK, 0, one_in=2), rounds=ROUNDS
    )
    def manage_the_thread(self, name, back, rounds):
        self.move(name, *{"fork": [back], "roll_back": [back + 1]}.get(name, ()))
        self.go_along(rounds)

    @rule(changes=DEPLOYS, days=seldom(st.sampled_from([1.1, 2.2, 40]), one_in=6), rounds=ROUNDS)
    def deploy_or_wait(self, changes, days, rounds):
        if days:
            self.move("wait", days * DAY)
        else:
            self.move("deploy", **({} if self.options["proxied"] else changes))
        self.go_along(rounds)


def none(*_, **__):
    return None


@pytest.mark.timeout(0 if EXAMPLES > 100 else 300)
@pytest.mark.parametrize("tools", ["native", "proxied", "mcp"])
def test_the_five_rules_hold(dialect, durable, tools, monkeypatch):
    # Hypothesis also draws the literals of whatever modules are loaded, so the seed alone would not fix the sequences.
    monkeypatch.setattr("hypothesis.internal.conjecture.providers.HypothesisProvider._maybe_draw_constant", none)
    options = {"dialect": dialect, "durable": durable, "proxied": tools == "proxied"}
    if tools == "mcp":
        monkeypatch.setattr("agui.mcp._link.Link._transport", over_mcp.transport)
        options["make_agent"] = over_mcp.agent
    run_state_machine_as_test(
        seed(f"{SEED} {dialect} {durable} {tools}")(lambda: Machine(**options)),
        settings=settings(
            max_examples=EXAMPLES if tools == "native" else EXAMPLES // 3,
            stateful_step_count=12,
            deadline=None,
            database=None,
            # To shrink can take longer than a quick run may, and its timeout would hide the fault.
            phases=[Phase.generate, *[Phase.shrink] * (EXAMPLES > 100)],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
