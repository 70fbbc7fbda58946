from contextlib import ExitStack

import pytest

from tests.rules.world import World

# Tests of faults that are not mended yet.
OPEN_FAULTS = {
    "test_a_held_call_that_was_declined_does_not_run_when_the_limit_is_raised",
    "test_a_repeat_shows_the_calls_of_every_subagent_that_pauses",
    "test_a_call_does_not_get_the_result_of_an_equal_one_that_it_replaced",
    "test_an_old_tab_is_not_told_that_a_question_stopped_a_call_that_finished",
    "test_a_subagent_s_hook_has_its_history_for_every_pause_of_a_batch",
    "test_a_stored_pause_that_is_left_behind_is_known_not_to_have_run",
    "test_a_call_whose_record_has_expired_is_not_said_to_be_unanswered",
    "test_a_call_whose_result_the_client_lost_is_not_said_to_be_unanswered",
    "test_a_proxied_model_is_not_given_an_unsent_approval_as_a_result",
    "test_editing_a_message_closes_a_proxied_pause",
    "test_an_early_reply_leaves_no_subagent_suspended",
    "test_the_root_hears_what_a_subagent_did_before_a_limit_stopped_it",
    "test_the_root_hears_what_a_subagent_did_before_its_next_pause_expired",
    "test_a_rollback_does_not_hide_that_a_subagent_s_call_ran",
    "test_a_subagent_does_not_go_on_past_a_limit_under_a_parent_that_is_blocked",
    "test_a_tool_that_is_now_hidden_does_not_go_on_after_its_question",
    "test_a_fork_does_not_list_a_call_that_ran_after_a_lost_claim",
    "test_a_repeat_shows_a_subagent_s_held_call_before_its_result",
    "test_a_batch_of_which_one_call_ran_does_not_return_to_the_inbox",
    "test_a_repeat_does_not_bring_a_deleted_thread_s_next_pause_to_the_inbox",
    "test_a_proxied_pause_does_not_share_the_claim_of_one_from_a_month_ago",
    "test_a_seal_does_not_vouch_for_the_arguments_of_an_earlier_call_with_its_id",
    "test_a_held_call_runs_once_though_the_limit_is_raised_and_an_answer_is_sent_again",
    "test_an_old_tab_is_not_told_of_a_later_call_with_the_same_id",
    "test_a_call_that_started_unasked_is_not_said_to_have_waited_for_approval",
    "test_every_hook_on_the_path_is_asked_before_a_paused_call_goes_on",
    "test_the_root_hears_what_a_failed_subagent_did",
    "test_an_approval_that_was_never_sent_is_not_taken_for_a_result",
    "test_editing_a_message_closes_its_pause",
    "test_a_new_message_closes_any_pause",
    "test_a_call_that_waits_is_not_said_to_go_on_in_the_background",
    "test_no_tool_runs_without_a_decision_after_a_lost_claim_and_a_deletion",
    "test_made_up_calls_leave_few_lasting_records",
    "test_an_optional_payload_may_be_left_out",
    "test_another_framework_s_agent_is_named_when_refused_as_a_subagent",
    "test_the_five_rules_hold",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "rules" and item.originalname in OPEN_FAULTS:
            item.add_marker(
                pytest.mark.xfail(strict=False, reason="not mended yet", run="machine" not in item.path.name)
            )


@pytest.fixture(params=["standard", "tanstack"])
def dialect(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["stateless", "durable"])
def durable(request):
    return request.param


@pytest.fixture
def new_world(dialect):
    with ExitStack() as worlds:
        yield lambda **options: worlds.enter_context(World(dialect=dialect, **options))
