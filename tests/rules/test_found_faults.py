"""Sequences with which the state machine once broke a rule, cut down to their shortest. The judge decides."""

from dataclasses import replace

import pytest

from tests.rules import over_mcp
from tests.rules.facts import DAY, MANAGER, REQUESTER
from tests.rules.judge import Judge
from tests.rules.process import Mishap


def assert_rules_kept(world):
    world.carry_on()
    Judge(world.facts).assert_kept()


@pytest.fixture(params=[False, True], ids=["native", "proxied"])
def proxied(request):
    return request.param


def test_a_call_does_not_get_the_result_of_an_equal_one_that_it_replaced(new_world, durable, proxied):
    world = new_world(durable=durable, proxied=proxied, repeats_itself=True)
    world.send(["refund 60"])
    world.answer("approve")
    world.regenerate()
    assert_rules_kept(world)


def test_an_old_tab_is_not_told_that_a_question_stopped_a_call_that_finished(new_world, durable):
    world = new_world(durable=durable, repeats_itself=True)
    world.send(["quote 20"])
    world.answer("approve")
    world.regenerate()
    world.answer("cancel")
    world.old_tab(3)
    world.answer("cancel")
    assert_rules_kept(world)


@pytest.mark.parametrize("first", ["quote 20", {"audit": [["refund 20"]]}], ids=["question", "subagent"])
def test_a_subagent_s_hook_has_its_history_for_every_pause_of_a_batch(new_world, durable, first):
    world = new_world(durable=durable)
    world.send([{"billing": [[first, "refund 60"]]}])
    world.answer("approve")
    assert_rules_kept(world)


@pytest.mark.parametrize(("call", "proxied"), [("refund 60", False), ("quote 60", False), ("refund 60", True)])
def test_a_stored_pause_that_is_left_behind_is_known_not_to_have_run(new_world, call, proxied):
    world = new_world(durable=True, proxied=proxied)
    world.send([call])
    assert_rules_kept(world)


def test_a_call_whose_record_has_expired_is_not_said_to_be_unanswered(new_world):
    world = new_world(durable=True)
    world.send(["refund 60"])
    world.answer("approve")
    world.wait(2.2 * DAY)
    world.roll_back()
    assert_rules_kept(world)


def test_a_call_whose_result_the_client_lost_is_not_said_to_be_unanswered(new_world, durable):
    world = new_world(durable=durable)
    world.send(["credit 20", "refund 60"])
    world.tamper("drop-result", 1)
    world.answer("approve")
    assert_rules_kept(world)


def test_a_proxied_model_is_not_given_an_unsent_approval_as_a_result(new_world):
    world = new_world(durable=True, proxied=True)
    world.send(["refund 60"])
    world.answer_offline("approve")
    assert_rules_kept(world)


def test_editing_a_message_closes_a_proxied_pause(new_world):
    world = new_world(durable=True, proxied=True)
    world.send(["refund 250"])
    world.edit_message(["lookup 1"])
    world.old_tab()
    world.answer("approve")
    assert_rules_kept(world)


def test_an_early_reply_leaves_no_subagent_suspended(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"audit": [["wire 20", "export 20"]]}, {"audit": [["refund 60"]]}])
    assert_rules_kept(world)


def test_the_root_hears_what_a_subagent_did_before_a_limit_stopped_it(new_world, durable):
    world = new_world(durable=durable, limit="model_calls")
    world.send([{"audit": [["refund 60"]]}])
    world.answer("approve")
    world.answer("approve")
    world.answer("cancel", saying=[])
    assert_rules_kept(world)


def test_the_root_hears_what_a_subagent_did_before_its_next_pause_expired(new_world):
    world = new_world(durable=True)
    world.send([{"audit": [["wire 20", "refund 60"]]}])
    world.answer("approve")
    world.wait(1.1 * DAY)
    world.answer("approve")
    world.roll_back(0)
    assert_rules_kept(world)


def test_a_rollback_does_not_hide_that_a_subagent_s_call_ran(new_world):
    world = new_world(durable=True)
    world.send([{"audit": [["refund 250"], ["refund 60"]]}])
    world.answer("approve")
    world.roll_back()
    assert_rules_kept(world)


def test_a_subagent_does_not_go_on_past_a_limit_under_a_parent_that_is_blocked(new_world, durable):
    world = new_world(durable=durable, limit="tool_calls")
    world.send([{"billing": [[{"audit": [["lookup 1", "lookup 2"], ["lookup 3"]]}]]}])
    world.deploy(blocks="billing")
    world.answer("approve")
    assert_rules_kept(world)


def test_a_tool_that_is_now_hidden_does_not_go_on_after_its_question(new_world, durable):
    world = new_world(durable=durable)
    world.send(["quote 60"])
    world.deploy(hides="quote")
    world.answer("approve")
    assert_rules_kept(world)


@pytest.mark.parametrize("write", range(4))
def test_a_fork_does_not_list_a_call_that_ran_after_a_lost_claim(new_world, write):
    world = new_world(durable=True)
    world.send(["refund 60"])
    world.answer("approve", mishap=Mishap("lose-reply", write, outage=2))
    world.fork()
    world.resend()
    assert_rules_kept(world)


def test_a_repeat_shows_a_subagent_s_held_call_before_its_result(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"audit": [["refund 60"], ["wire 60", "refund 20"]]}])
    world.answer("approve")
    world.resend()
    world.answer("cancel")
    assert_rules_kept(world)


@pytest.mark.parametrize("write", range(12))
def test_a_batch_of_which_one_call_ran_does_not_return_to_the_inbox(new_world, write):
    world = new_world(durable=True)
    world.send(["refund 60", "charge 20"])
    world.answer("approve", mishap=Mishap("refuse-write", write, outage=10))
    assert_rules_kept(world)


def test_a_repeat_does_not_bring_a_deleted_thread_s_next_pause_to_the_inbox(new_world):
    world = new_world(durable=True)
    world.send([{"billing": [["wire 250", "refund 20"]]}])
    world.answer("approve", mishap=Mishap("overlap", "tool"))
    world.delete()
    world.resend()
    assert_rules_kept(world)


def test_a_proxied_pause_does_not_share_the_claim_of_one_from_a_month_ago(new_world, durable):
    world = new_world(durable=durable, proxied=True, repeats_itself=True)
    world.send(["refund 60"])
    world.answer("approve")
    world.wait(40 * DAY)
    world.send(["refund 20"])
    world.answer("approve")
    world.resend(2)
    assert_rules_kept(world)


def test_a_held_call_that_was_declined_does_not_run_when_the_limit_is_raised(new_world, durable):
    world = new_world(durable=durable, limit="tool_calls")
    world.send(["lookup 1", "lookup 2", "lookup 3"])
    world.answer("approve")
    world.answer("deny")
    world.deploy()
    world.resend(1)
    assert_rules_kept(world)


def test_a_repeat_shows_the_calls_of_every_subagent_that_pauses(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"billing": [["refund 250"], ["refund 60", {"audit": [["refund 20"]]}]]}])
    world.answer("approve")
    world.resend()
    world.answer("approve")
    assert_rules_kept(world)


def test_a_repeat_shows_the_calls_of_a_subagent_that_a_limit_had_held(new_world, durable):
    world = new_world(durable=durable, limit="subagent_calls")
    world.send([{"audit": [["lookup 1"]]}, {"billing": [["refund 60"]]}])
    world.answer("approve")
    world.resend()
    assert_rules_kept(world)


def test_a_cancel_under_a_new_key_replaces_a_subagent_s_stand_in(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"billing": [["refund 250"]]}])
    world.deploy(key=1)
    world.answer("cancel", stand_ins=True)
    assert_rules_kept(world)


@pytest.mark.parametrize("cancels", [False, True], ids=["message", "cancel"])
@pytest.mark.parametrize("nested", [False, True], ids=["direct", "nested"])
def test_an_old_tab_s_model_hears_of_a_subagent_s_calls_that_the_tab_never_saw(new_world, durable, nested, cancels):
    world = new_world(durable=durable)
    call = {"audit": [["refund 60"], ["refund 20"], ["refund 250"]]}
    world.send([{"billing": [[call]]} if nested else call])
    world.answer("approve")
    world.answer("approve")
    world.old_tab(2)
    if cancels:
        world.answer("cancel", saying=[])
    assert_rules_kept(world)


def test_an_early_reply_does_not_call_a_pause_dead_that_a_repeat_raises(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"billing": [["refund 60"], ["export 20", "refund 250"]]}])
    world.answer("approve")
    world.resend()
    world.answer("approve")
    assert_rules_kept(world)


def test_a_failed_run_does_not_call_a_pause_dead_that_a_repeat_raises(new_world, durable):
    world = new_world(durable=durable)
    slower = {"billing": [["refund 20"], ["lookup 1"], [{"audit": [["lookup 2"]]}]]}
    world.send([{"billing": [["refund 60"], ["refund 250"]]}, slower])
    world.deploy(blocks="audit")
    world.answer("approve")
    world.deploy()
    world.resend()
    world.answer("approve")
    assert_rules_kept(world)


def test_a_call_does_not_get_the_closing_of_another_that_had_its_id(new_world):
    world = new_world(durable=True, repeats_itself=True)
    world.send(["refund 60"])
    world.edit_message(["lookup 20"], mishap=Mishap("die", "tool"))
    assert_rules_kept(world)


def test_a_repeat_is_not_caught_up_with_the_result_of_a_changed_call(new_world):
    world = new_world(durable=True)
    world.send(["refund 60"])
    world.answer("approve")
    world.tamper("drop-result")
    world.tamper("amount")
    world.carry_on()
    world.resend(len(world.facts.requests) - 2)
    assert [message["content"] for message in world.tab.messages if message["role"] == "tool"] == ["done #0 for 60."]
    assert_rules_kept(world)


def test_an_answer_whose_claim_is_forgotten_does_not_get_the_closing_of_an_equal_call(new_world):
    world = new_world(repeats_itself=True)
    world.send(["refund 60"])
    world.answer("approve")
    world.wait(2.2 * DAY)
    world.regenerate()
    world.tamper("drop-call")
    world.answer("cancel")
    world.resend(2)
    assert_rules_kept(world)


def test_a_subagent_hears_what_its_own_subagent_did_before_the_server_failed(new_world):
    for write in range(1, 6):
        world = new_world()
        world.send(["book 20", {"billing": [[{"audit": [["refund 20"], ["quote 20"]]}]]}])
        world.answer("approve")
        world.answer("approve", mishap=Mishap("lose-reply", write, outage=10))
        world.carry_on()
        world.resend(1)
        assert_rules_kept(world)


def test_a_fork_does_not_get_the_grant_that_was_asked_for_in_its_origin(new_world, proxied):
    world = new_world(durable=True, proxied=proxied)
    world.send(["tip 20", "payout 60"])
    world.vote(REQUESTER, "remember")
    world.fork()
    world.vote(MANAGER, "approve")
    world.send(["tip 20"])
    assert_rules_kept(world)


def test_a_grant_for_a_proxied_tool_ends_when_its_schema_changes(new_world):
    world = new_world(durable=True, proxied=True)
    world.send(["tip 20"])
    world.answer("remember")
    world.deploy(reshapes="tip")
    world.send(["tip 20"])
    assert_rules_kept(world)


def test_an_unsent_answer_that_asks_to_be_remembered_is_no_result(new_world, durable):
    world = new_world(durable=durable)
    world.send(["gift 20" if durable else "refund 20"])
    world.answer_offline("remember")
    assert_rules_kept(world)


def test_an_upstream_that_uses_a_calls_id_again_much_later_does_not_replace_its_decision(new_world):
    world = new_world(durable=True, proxied=True, repeats_itself=True, audited=True, audit_retention=365 * DAY)
    world.send(["tip 20"])
    world.answer("cancel")
    world.wait(40 * DAY)
    world.send(["tip 20"])
    world.answer("approve")
    assert_rules_kept(world)


def test_a_call_that_ran_does_not_get_the_closing_of_an_equal_one_that_it_replaced(new_world):
    world = new_world(durable=True, repeats_itself=True)
    world.send(["tip 20"])
    world.regenerate()
    world.answer("approve")
    world.tamper("drop-result")
    world.tamper("double")
    world.send(["lookup 60"])
    assert_rules_kept(world)


def test_a_subagents_approval_that_is_replayed_says_who_must_answer_an_mcp_tool(new_world, monkeypatch):
    monkeypatch.setattr("agui.mcp._link.Link._transport", over_mcp.transport)
    world = new_world(durable=True, make_agent=over_mcp.agent, vets="billing")
    world.send([{"billing": [["waive 60"]]}])
    world.answer("approve")
    world.resend()
    assert_rules_kept(world)


def test_an_old_tab_of_a_fork_is_told_what_ran_in_the_original_after_the_fork_moved_on(new_world):
    world = new_world(durable=True)
    world.send(["refund 20"])
    world.fork()
    paused = replace(world.tab)
    world.carry_on()
    world.vote(REQUESTER, "approve", back=1)
    world.tabs.append(paused)
    assert_rules_kept(world)


def test_a_very_old_tab_is_told_all_that_a_subagent_did_before_its_pause_expired(new_world, durable):
    world = new_world(durable=durable)
    world.send([{"billing": [["refund 20"], ["refund 60"], ["refund 250"]]}])
    first = replace(world.tab)
    world.answer("approve")
    world.answer("approve")
    world.wait(1.1 * DAY)
    world.answer("approve")
    world.tabs.append(first)
    assert_rules_kept(world)


def test_a_held_call_that_is_about_to_be_asked_about_is_not_said_to_be_at_work(new_world):
    world = new_world(limit="tool_calls")
    world.send([{"billing": [[{"audit": [["export 60", "lookup 60", "book 20"]]}, "refund 20", "export 20"]]}])
    while world.tab.cards:
        world.answer("approve")
    assert_rules_kept(world)
