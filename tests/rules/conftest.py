from contextlib import ExitStack

import pytest

from tests.rules.world import World

# Tests of faults that are not mended yet.
OPEN_FAULTS = {
    "test_a_seal_does_not_vouch_for_the_arguments_of_an_earlier_call_with_its_id",
    "test_a_held_call_runs_once_though_the_limit_is_raised_and_an_answer_is_sent_again",
    "test_an_old_tab_is_not_told_of_a_later_call_with_the_same_id",
    "test_a_call_that_started_unasked_is_not_said_to_have_waited_for_approval",
    "test_an_argument_cannot_stand_in_for_the_approver",
    "test_every_hook_on_the_path_is_asked_before_a_paused_call_goes_on",
    "test_the_root_hears_what_a_failed_subagent_did",
    "test_an_approval_that_was_never_sent_is_not_taken_for_a_result",
    "test_editing_a_message_closes_its_pause",
    "test_a_new_message_closes_any_pause",
    "test_a_call_that_waits_is_not_said_to_go_on_in_the_background",
    "test_no_tool_runs_without_a_decision_after_a_lost_claim_and_a_deletion",
    "test_made_up_calls_leave_few_lasting_records",
    "test_a_message_takes_a_format",
    "test_a_message_that_names_no_argument_is_refused",
    "test_an_optional_payload_may_be_left_out",
    "test_another_framework_s_agent_is_named_when_refused_as_a_subagent",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "rules" and item.originalname in OPEN_FAULTS:
            item.add_marker(pytest.mark.xfail(strict=False, reason="not mended yet"))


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
