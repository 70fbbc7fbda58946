"""Pauses beyond yes and no: questions, limits, and state that crosses them."""

import pytest

from tests.clients import page
from tests.clients.stage import APPROVAL_UI, QUESTION_UI, prompt, refund
from tests.support.clients import STANDARD_CLIENTS, TANSTACK_CLIENTS, approve, cancel, deny, reply

BOOK = "book", {"flight": "F1"}
SEAT = reply({"row": 12, "side": "aisle"})
BOOKED = [("quote", "F1"), ("book", "F1", 120, 12, "soup")]
REVIEW = "agui_ask_review", {"title": "Q3 plan"}


def test_once_and_two_asks_with_a_restart_at_each_pause(own_desk, client):
    with own_desk.chat(client) as chat:
        [seat] = chat.send(prompt(BOOK)).pauses
        assert (seat.ui, seat.reason, seat.message) == (QUESTION_UI[client], "input_required", "Which seat, at 120?")
        assert seat.response_schema["required"] == ["row", "side"]
        own_desk.server.restart()
        [meal] = chat.answer(SEAT).pauses
        assert (meal.ui, meal.message) == (QUESTION_UI[client], "Which meal?")
        own_desk.server.restart()
        chat.answer(reply("soup"))
        own_desk.assert_settled(chat, "booked row 12 with soup")
        assert own_desk.effects == BOOKED


def test_a_bad_answer_then_a_good_one(desk, chat):
    chat.send(prompt(BOOK))
    view = chat.answer(reply({"row": 12, "side": "roof"}))
    assert "side" in (view.errors[-1]["message"] if chat.client in TANSTACK_CLIENTS else view.pauses[0].message)
    chat.answer(SEAT)
    chat.answer(reply("soup"))
    desk.assert_settled(chat, "booked row 12 with soup")
    assert desk.effects == BOOKED


def test_a_cancelled_question(desk, chat):
    chat.send(prompt(BOOK))
    chat.answer(SEAT)
    chat.answer(cancel())
    desk.assert_settled(chat, "cancelled")
    assert desk.effects == [("quote", "F1")]


def test_an_approved_tool_goes_on_to_ask(desk, chat):
    [approval] = chat.send(prompt(("cancel_trip", {"trip": "T1"}))).pauses
    [question] = chat.answer(approve()).pauses
    assert (approval.ui, question.ui) == (APPROVAL_UI[chat.client], QUESTION_UI[chat.client])
    chat.answer(reply("ill"))
    desk.assert_settled(chat, "cancelled T1")
    assert desk.effects == [("cancel_trip", "T1", "ill")]


def test_a_question_and_an_approval_in_one_batch(desk, chat):
    chat.send(prompt(BOOK, refund()))
    chat.answer(SEAT, approve())
    chat.answer(reply("soup"))
    desk.assert_settled(chat, "booked row 12 with soup", "refunded 5 for A1")
    assert desk.effects == [BOOKED[0], ("refund", "A1", 5), BOOKED[1]]


def test_a_question_that_the_model_asks(desk, chat):
    [pause] = chat.send(prompt(REVIEW)).pauses
    assert (pause.ui, pause.metadata["agui:request"]) == (QUESTION_UI[chat.client], {"title": "Q3 plan"})
    chat.answer(reply({"ok": True}))
    desk.assert_settled(chat, "true")


@pytest.mark.parametrize("client", TANSTACK_CLIENTS)
def test_define_interrupt_gets_its_typed_item(desk, client):
    with desk.chat(client, questions=[page.REVIEW]) as chat:
        pauses = chat.send(prompt(REVIEW, ("agui_ask_review", {"title": "Q4 plan"}))).pauses
        assert [(pause.ui, pause.request["title"]) for pause in pauses] == [
            ("defined", "Q3 plan"),
            ("defined", "Q4 plan"),
        ]
        chat.answer(reply({"ok": True}), reply({"ok": False}))
        desk.assert_settled(chat, "true", "false")


def test_continuing_past_a_limit(desk, client):
    with desk.chat(client, agent="limited") as chat:
        [pause] = chat.send("go").pauses
        assert pause.ui == QUESTION_UI[client]
        assert desk.effects == [("lookup", "A1"), ("lookup", "A2")]
        chat.answer(approve())
        desk.assert_settled(chat, "A1", "A2", "A3")
        assert desk.effects == [("lookup", "A1"), ("lookup", "A2"), ("lookup", "A3")]


@pytest.mark.parametrize("answer", [deny(), cancel()], ids=["deny", "cancel"])
def test_stopping_at_a_limit(desk, client, answer):
    with desk.chat(client, agent="limited") as chat:
        chat.send("go")
        view = chat.answer(answer)
        assert (view.errors, view.pauses) == ([], [])
        desk.assert_remembered(chat, "A1", "A2")
        assert desk.effects == [("lookup", "A1"), ("lookup", "A2")]


def test_shared_state_crosses_a_pause_and_a_restart(own_desk, client):
    with own_desk.chat(client) as chat:
        paused = chat.send(prompt(("add_item", {"item": "tea"}), ("check_out", {})))
        own_desk.server.restart()
        resumed = chat.answer(approve())
        assert own_desk.effects == [("check_out", "tea")]
        own_desk.assert_settled(chat, "added tea", "checked out")
        if client in STANDARD_CLIENTS:
            assert (paused.state, resumed.state) == ({"items": ["tea"]}, {"items": ["tea", "receipt"]})
            assert chat.send(prompt(("add_item", {"item": "jam"}))).state == {"items": ["tea", "receipt", "jam"]}
