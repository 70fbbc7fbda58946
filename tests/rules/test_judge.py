"""Each rule's check can fail: a world that keeps the rules is changed in one way, and the judge must see it."""

from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from agui.interrupts.votes import Votes
from agui.ledger.grants import Grants
from tests.rules.desk import Deploy
from tests.rules.facts import MANAGER, REQUESTER
from tests.rules.judge import Judge
from tests.rules.world import World


def kinds(world):
    return {breach.kind for breach in Judge(world.facts).breaches()}


def say(facts, text, call=0):
    """Put other words in the chat's last statement about a call."""
    about = [said for said in facts.statements if said.to == "chat" and said.call is facts.calls[call]]
    about[-1].text = text


def list_again(facts, call):
    waiting = next(said for said in facts.statements if said.to == "inbox" and said.call is facts.calls[call])
    facts.statements.append(replace(waiting, at=facts.looked))


FALSIFICATIONS = {
    "1 other arguments": lambda facts: setattr(facts.starts[0], "amount", 9999),
    "1 another tool": lambda facts: setattr(facts.starts[0], "tool", "refund"),
    "1 not approved": lambda facts: setattr(facts.requests[1].answers[0], "verb", "deny"),
    "2 twice": lambda facts: facts.calls[0].starts.append(facts.starts[0]),
    "3 it ran": lambda facts: say(facts, "Not run: the user cancelled it."),
    "3 did not run": lambda facts: say(facts, "done #1 for 20.", call=1),
    "3 needlessly unknown": lambda facts: say(facts, "Outcome unknown.", call=1),
    "3 nothing": lambda facts: say(facts, "Ask someone else."),
    "3 not waiting": lambda facts: list_again(facts, 0),
    "3 no decision": lambda facts: facts.decisions.clear(),
    "3 false decision": lambda facts: facts.decisions[0].update(decidedBy="eve"),
    "4 not the approver": lambda facts: setattr(facts.requests[1], "who", REQUESTER),
    "4 blocked, a paused call": lambda facts: setattr(facts.requests[1].process, "deploy", Deploy(blocks="desk")),
    "4 another's history": lambda facts: facts.hook_views.append(("billing", "desk")),
    "5 not carried out": lambda facts: facts.calls[0].starts.clear(),
    "5 broken stream": lambda facts: facts.requests[0].events.pop(),
}


@pytest.mark.parametrize("kind", FALSIFICATIONS)
def test_a_false_fact_is_a_breach(kind):
    with World(durable=True) as world:
        world.send(["wire 60"])
        world.inbox(MANAGER, "edit", amount=30)
        world.reload()
        world.send(["refund 20"])
        world.answer("deny")
        assert kinds(world) == set()
        FALSIFICATIONS[kind](world.facts)
        assert kind in kinds(world)


def test_a_server_that_counts_one_person_twice_has_too_few_votes(monkeypatch):
    monkeypatch.setattr(Votes, "after", lambda votes, vote: Votes([*votes, vote]))
    with World(durable=True) as world:
        world.send(["payout 60"])
        world.vote(MANAGER, "approve")
        world.vote(MANAGER, "approve")
        assert "4 too few votes" in kinds(world)


def test_a_revocation_that_does_nothing_leaves_a_call_with_no_grant(monkeypatch):
    monkeypatch.setattr(Grants, "revoke", AsyncMock(return_value=True))
    with World(durable=True) as world:
        world.send(["tip 20"])
        world.answer("remember")
        world.send(["tip 20"])
        assert (len(Judge(world.facts).granted()), kinds(world)) == (1, set())
        world.revoke("tip")
        world.send(["tip 20"])
        assert "4 no grant" in kinds(world)


def test_a_subagent_need_not_tell_of_a_result_that_a_rollback_erased():
    with World(durable=True, limit="model_calls") as world:
        world.send([{"audit": [["refund 250"]]}])
        world.inbox(REQUESTER, "approve")
        world.inbox(REQUESTER, "approve")
        world.roll_back(2)
        world.tamper("double")
        world.carry_on()
        assert kinds(world) == set()
        world.facts.erasures.clear()
        assert "3 subagent's work untold" in kinds(world)


def test_a_store_that_forgets_its_claims_breaks_once():
    with World() as world:
        world.send(["refund 60"])
        world.answer("approve")
        world.store = type(world.store)()
        world.deploy()
        world.resend()
        assert "2 twice" in kinds(world)


def test_a_store_that_stays_down_leaves_a_thread_stuck():
    with World(durable=True) as world:
        world.send()
        world.process.down_until = float("inf")
        world.facts.durable = False  # There is no inbox to read.
        world.carry_on()
        assert "5 stuck" in kinds(world)
