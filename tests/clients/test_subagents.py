import pytest

from tests.clients.stage import APPROVAL_UI, prompt, refund
from tests.support.clients import approve, cancel, deny, edit

BILLING = "billing", {"task": "pay Ann"}
CLAIMS = "claims", {"task": "pay Bob"}


def assert_nothing_leaked(desk):
    assert "private" not in str(desk.model_inputs("root"))


def test_a_subagents_approval_with_a_restart_at_the_pause(own_desk, client):
    with own_desk.chat(client) as chat:
        view = chat.send(prompt(BILLING))
        assert [pause.ui for pause in view.pauses] == [(APPROVAL_UI | {"assistant-ui": "hook"})[client]]
        assert (view.errors, view.warnings, own_desk.effects) == ([], [], [("notes", "billing")])
        own_desk.server.restart()
        chat.answer(approve())
        own_desk.assert_settled(chat, "billing paid")
        assert own_desk.effects == [("notes", "billing"), ("payout", "billing", 7)]
        assert_nothing_leaked(own_desk)


@pytest.mark.parametrize("answer", [deny(), cancel()], ids=["deny", "cancel"])
def test_declining_a_subagents_call(desk, chat, answer):
    chat.send(prompt(BILLING))
    chat.answer(answer)
    desk.assert_settled(chat, "billing did not pay")
    assert desk.effects == [("notes", "billing")]
    assert_nothing_leaked(desk)


def test_a_bad_edit_then_a_good_one_inside_a_subagent(desk, chat):
    chat.send(prompt(BILLING))
    chat.answer(edit({"amount": 2.5}))
    chat.answer(edit({"amount": 2}))
    desk.assert_settled(chat, "billing paid")
    assert desk.effects == [("notes", "billing"), ("payout", "billing", 2)]
    assert_nothing_leaked(desk)


def test_two_subagents_pause_at_once(desk, chat):
    chat.send(prompt(BILLING, CLAIMS))
    chat.answer(deny(), approve())
    desk.assert_settled(chat, "billing did not pay", "claims paid")
    assert sorted(desk.effects) == [("notes", "billing"), ("notes", "claims"), ("payout", "claims", 7)]
    assert_nothing_leaked(desk)


def test_a_subagent_and_its_parent_pause_at_once(desk, chat):
    chat.send(prompt(BILLING, refund()))
    chat.answer(approve(), edit({"order": "A1", "amount": 2}))
    desk.assert_settled(chat, "billing paid", "refunded 2 for A1")
    assert sorted(desk.effects) == [("notes", "billing"), ("payout", "billing", 7), ("refund", "A1", 2)]
    assert_nothing_leaked(desk)


def test_later_turns_pause_as_usual_and_never_see_the_subagents_messages(desk, chat):
    for call in (BILLING, refund(), BILLING):
        [pause] = chat.send(prompt(call)).pauses
        assert call == BILLING or pause.ui == APPROVAL_UI[chat.client]
        chat.answer(approve())
    desk.assert_settled(chat, "billing paid", "refunded 5 for A1", "billing paid")
    payout = [("notes", "billing"), ("payout", "billing", 7)]
    assert desk.effects == [*payout, ("refund", "A1", 5), *payout]
    assert_nothing_leaked(desk)
