"""Whatever goes wrong with a resume, no tool runs twice, the model is told the truth, and the thread stays usable."""

import pytest

from tests.clients.stage import prompt, refund, serve_desk
from tests.support.clients import TANSTACK_CLIENTS, approve, cancel, deny
from tests.support.redis_server import RedisServer
from tests.support.serving import wait_until

REFUNDED = [("refund", "A1", 5)]
OTHER_KEY = "another-key-of-at-least-32-characters"
CHANGES = {
    "unknown-interrupt": {"AGUI_SECRET": OTHER_KEY},
    "expired": {"DESK_HOURS_AHEAD": "25"},
    "stale": {"DESK_NEW_DEPLOY": "1"},
}


def dismiss(chat):
    """After a final refusal TanStack still shows the pause, for the user to cancel. The others have closed it."""
    if chat.client in TANSTACK_CLIENTS:
        chat.answer(cancel())
        assert chat.view.errors == []
    assert chat.view.pauses == []


@pytest.mark.parametrize(
    ("code", "told"), [("unknown-interrupt", "no record"), ("expired", "Not run"), ("stale", "Not run")]
)
def test_a_pause_that_can_no_longer_be_answered(own_desk, client, code, told):
    with own_desk.chat(client) as chat:
        chat.send(prompt(refund()))
        own_desk.server.restart(CHANGES[code])
        assert chat.answer(approve()).codes == {code}
        dismiss(chat)
        own_desk.assert_remembered(chat, told)
        assert own_desk.effects == []

        chat.send(prompt(refund()))
        chat.answer(approve())
        assert len(own_desk.effects) == 1


def test_a_cancel_is_accepted_after_the_key_is_lost(own_desk, client):
    with own_desk.chat(client) as chat:
        chat.send(prompt(refund()))
        own_desk.server.restart({"AGUI_SECRET": OTHER_KEY})
        chat.answer(cancel())
        own_desk.assert_settled(chat, "no record")
        assert own_desk.effects == []


@pytest.mark.parametrize("client", ["http-agent", "assistant-ui", *TANSTACK_CLIENTS])
def test_a_pause_past_its_stated_deadline_can_be_cancelled(desk, chat):
    chat.send(prompt(("flash_sale", {})))
    assert chat.answer(approve()).errors
    chat.answer(cancel())
    desk.assert_settled(chat, "Not run")
    assert desk.effects == []


@pytest.mark.parametrize("client", ["copilotkit"])
def test_copilotkit_jams_past_a_stated_deadline_until_the_app_clears_it(desk, chat):
    chat.send(prompt(("flash_sale", {})))
    assert len(chat.answer(cancel()).exchanges) == 1
    assert "not addressed by resume" in chat.send("hello?").errors[0]["message"]
    assert chat.send_anyway("hello?").codes == {"unanswered-interrupt"}
    desk.assert_remembered(chat, "no record")


@pytest.mark.parametrize(
    ("first", "second", "told", "effects"),
    [(deny(), approve(), "denied", []), (approve(), deny(), "refunded 5 for A1", REFUNDED)],
    ids=["denied-first", "approved-first"],
)
def test_a_pause_that_another_tab_answered_differently(desk, chat, first, second, told, effects):
    chat.send(prompt(refund()))
    desk.answer_elsewhere(chat, first)
    assert chat.answer(second).codes == {"conflict"}
    dismiss(chat)
    desk.assert_remembered(chat, told)
    assert desk.effects == effects


@pytest.mark.parametrize("second", [approve(), cancel()], ids=["approve", "cancel"])
def test_a_pause_that_another_tab_approved_gives_the_recorded_result(desk, chat, second):
    chat.send(prompt(refund()))
    desk.answer_elsewhere(chat, approve())
    chat.answer(second)
    desk.assert_settled(chat, "refunded 5 for A1")
    assert desk.effects == REFUNDED


def test_the_model_fails_after_the_tool_ran(desk, chat):
    chat.send(prompt(refund()))
    with desk.model_down():
        view = chat.answer(approve())
    assert [error["message"] for error in view.errors] == ["The model is down"]
    assert (view.pauses, view.calls[0].results) == ([], ["refunded 5 for A1"])
    desk.assert_remembered(chat, "refunded 5 for A1")
    assert desk.effects == REFUNDED


def test_the_model_fails_before_any_pause(desk, chat):
    with desk.model_down():
        assert [error["message"] for error in chat.send("hello").errors] == ["The model is down"]
    desk.assert_goes_on(chat)


def test_the_store_is_down_and_comes_back(client):
    with RedisServer() as redis, serve_desk(AGUI_STORE=redis.url) as desk, desk.chat(client) as chat:
        chat.send(prompt(refund()))
        redis.kill()
        view = chat.answer(approve())
        assert (len(view.pauses), desk.effects) == (1, [])

        redis.start()
        chat.retry() if client in TANSTACK_CLIENTS else chat.answer(approve())
        desk.assert_settled(chat, "refunded 5 for A1")
        assert desk.effects == REFUNDED


def test_a_new_message_is_held_back_by_the_client_while_a_pause_is_open(desk, chat):
    chat.send(prompt(refund()))
    assert len(chat.send("hello?").exchanges) == 1
    chat.answer(approve())
    assert desk.effects == REFUNDED
    desk.assert_remembered(chat, "refunded 5 for A1")


@pytest.mark.parametrize("client", ["http-agent", "copilotkit", *TANSTACK_CLIENTS])
def test_a_new_message_that_skips_the_pause_closes_it(desk, chat):
    chat.send(prompt(refund()))
    assert chat.send_anyway("hello?").codes == {"unanswered-interrupt"}
    desk.assert_remembered(chat, "no record")
    assert desk.effects == []


@pytest.mark.parametrize("client", ["assistant-ui"])
def test_steering_away_cancels_the_pause_and_answers_the_message(desk, chat):
    chat.send(prompt(refund()))
    view = chat.send_anyway("never mind")
    assert (view.errors, view.pauses, view.text) == ([], [], "You said: never mind")
    desk.assert_remembered(chat, "cancelled")
    assert desk.effects == []


@pytest.mark.parametrize("client", TANSTACK_CLIENTS)
def test_a_retry_after_a_lost_reply_gets_the_recorded_result(desk, chat):
    chat.send(prompt(refund()))
    chat.lose_next_reply()
    assert chat.answer(approve()).errors
    chat.retry()
    desk.assert_settled(chat, "refunded 5 for A1")
    assert desk.effects == REFUNDED


def test_a_new_message_after_a_lost_reply_learns_that_the_tool_ran(desk, chat):
    chat.send(prompt(refund()))
    chat.lose_next_reply()
    assert chat.answer(approve()).errors
    chat.send_anyway("did it work?")
    desk.assert_remembered(chat, "refunded 5 for A1")
    assert desk.effects == REFUNDED


def test_stopping_the_run_lets_an_approved_tool_finish(desk, chat):
    chat.send(prompt(("transfer", {})))
    chat.answer(approve(), wait=False)
    wait_until(lambda: desk.effects, "the tool to start")
    chat.stop()
    (desk.server.folder / "bank-answered").touch()
    wait_until(lambda: len(desk.effects) == 2, "the tool to finish")
    chat.send_anyway("did it work?")
    desk.assert_remembered(chat, "transferred")
    assert desk.effects == [("transfer started",), ("transfer finished",)]


def test_someone_who_may_not_approve_can_still_withdraw(desk, chat):
    chat.send(prompt(("write_off", {})))
    view = chat.answer(approve())
    assert "approver" in (view.errors[0]["message"] if chat.client in TANSTACK_CLIENTS else view.pauses[0].message)
    chat.answer(cancel())
    desk.assert_settled(chat, "cancelled")
    assert desk.effects == []


@pytest.mark.parametrize("client", ["assistant-ui"])
def test_a_resume_without_the_paused_call_is_refused(desk, client):
    with desk.chat(client, options={"resumeTranscript": "appended"}) as chat:
        chat.send(prompt(refund()))
        assert chat.answer(approve()).codes == {"unknown-interrupt"}
        assert desk.effects == []
