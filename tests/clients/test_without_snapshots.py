"""`AGUI_SNAPSHOTS=0`: the server cannot correct the client's history, so it has to correct what the model is sent."""

import pytest

from tests.clients.stage import APPROVAL_UI, assert_results, prompt, refund, serve_desk
from tests.support.clients import approve, deny, edit, reply, require_node


@pytest.fixture(scope="module")
def desk():
    require_node()
    with serve_desk(AGUI_SNAPSHOTS="0") as served:
        yield served


@pytest.fixture(autouse=True)
def no_snapshot_is_sent(chat):
    yield
    assert not any("MESSAGES_SNAPSHOT" in exchange.body for exchange in chat.view.exchanges)


def assert_model_knows(desk, chat, *results):
    """CopilotKit keeps its stand-in for a result unless a snapshot removes it, so only the model's side is checked."""
    assert (chat.view.errors, chat.view.pauses, chat.view.text) == ([], [], "Done.")
    assert_results(desk.results_told(), results)
    desk.assert_goes_on(chat)
    assert_results(desk.results_told(), results)


def test_a_batch(desk, chat):
    view = chat.send(prompt(refund("A1"), refund("B2")))
    assert [pause.ui for pause in view.pauses] == [APPROVAL_UI[chat.client]] * 2
    chat.answer(approve(), deny())
    assert_model_knows(desk, chat, "refunded 5 for A1", "denied")
    assert desk.effects == [("refund", "A1", 5)]


def test_a_bad_edit_then_a_good_one(desk, chat):
    chat.send(prompt(refund()))
    chat.answer(edit({"order": "A1", "amount": 2.5}))
    chat.answer(edit({"order": "A1", "amount": 2}))
    assert desk.arguments_told() == [{"order": "A1", "amount": 2}]
    assert_model_knows(desk, chat, "refunded 2 for A1")
    assert desk.effects == [("refund", "A1", 2)]


def test_a_mixed_turn(desk, chat):
    chat.send(prompt(("pick_color", {"shade": "dark"}), refund()))
    assert len(chat.answer(approve()).tool_runs) == 1
    assert_model_knows(desk, chat, "blue", "refunded 5 for A1")


def test_two_asks(desk, chat):
    chat.send(prompt(("book", {"flight": "F1"})))
    chat.answer(reply({"row": 12, "side": "aisle"}))
    chat.answer(reply("soup"))
    assert_model_knows(desk, chat, "booked row 12 with soup")
    assert desk.effects == [("quote", "F1"), ("book", "F1", 120, 12, "soup")]
