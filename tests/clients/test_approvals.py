import json

import pytest

from tests.clients.stage import APPROVAL_UI, prompt, refund, script, step
from tests.support.clients import STANDARD_CLIENTS, TANSTACK_CLIENTS, approve, cancel, deny, edit, reply

CLOSE = "close_account", {"account": "ann"}


def test_approve(desk, chat):
    view = chat.send(prompt(refund()))
    [pause], [call] = view.pauses, view.calls
    assert (pause.ui, pause.message, pause.tool_call_id) == (APPROVAL_UI[chat.client], "Refund it?", call.id)
    assert (view.errors, view.warnings, view.texts, desk.effects) == ([], [], ["On it."], [])

    assert chat.answer(approve()).warnings == []
    assert desk.effects == [("refund", "A1", 5)]
    desk.assert_settled(chat, "refunded 5 for A1")
    assert chat.view.texts == ["On it.", "Done.", "You said: thanks"]


@pytest.mark.parametrize("first", ["", "Looking."], ids=["silent", "speaks"])
@pytest.mark.parametrize("second", ["", "Found it."], ids=["silent", "speaks"])
def test_an_approval_after_an_earlier_step(desk, chat, first, second):
    view = chat.send(script(step(("lookup", {"order": "A1"}), text=first), step(refund(), text=second)))
    assert [pause.ui for pause in view.pauses] == [APPROVAL_UI[chat.client]]
    assert [call.name for call in view.calls] == ["lookup", "refund"]
    assert view.texts == [text for text in (first, second) if text]
    chat.answer(approve())
    assert desk.effects == [("lookup", "A1"), ("refund", "A1", 5)]
    desk.assert_settled(chat, "A1 was delivered", "refunded 5 for A1")


@pytest.mark.parametrize(("answer", "told"), [(deny(), "denied"), (cancel(), "cancelled")], ids=["deny", "cancel"])
def test_decline(desk, chat, answer, told):
    chat.send(prompt(refund()))
    chat.answer(answer)
    desk.assert_settled(chat, told)
    assert desk.effects == []


@pytest.mark.parametrize("client", STANDARD_CLIENTS)
def test_the_reason_for_a_denial_reaches_the_model(desk, chat):
    chat.send(prompt(refund()))
    chat.answer(deny(reason="wrong order"))
    desk.assert_settled(chat, "wrong order")


def test_edit(desk, chat):
    edited = {"order": "B2", "amount": 3}
    chat.send(prompt(refund()))
    chat.answer(edit(edited))
    assert desk.effects == [("refund", "B2", 3)]
    assert desk.arguments_told() == [edited]
    desk.assert_settled(chat, "refunded 3 for B2")
    assert desk.arguments_told() == [edited]
    assert json.loads(chat.view.calls[0].arguments) == edited


def test_a_bad_edit_then_a_good_one(desk, chat):
    chat.send(prompt(refund()))
    for _ in range(2):
        view = chat.answer(edit({"order": "A1", "amount": 2.5}))
        [pause] = view.pauses
        if chat.client in TANSTACK_CLIENTS:
            assert view.codes == {"invalid-edited-args"}
            assert "amount" in view.errors[-1]["message"]
        else:
            assert view.errors == []
            assert "amount" in pause.message
    assert desk.effects == []

    chat.answer(edit({"order": "A1", "amount": 2}))
    assert desk.effects == [("refund", "A1", 2)]
    desk.assert_settled(chat, "refunded 2 for A1")


@pytest.mark.parametrize("client", STANDARD_CLIENTS)
def test_only_a_real_true_approves(desk, chat):
    chat.send(prompt(refund()))
    assert len(chat.answer(reply({"approved": "yes"})).pauses) == 1
    assert desk.effects == []
    chat.answer(reply(True))
    desk.assert_settled(chat, "refunded 5 for A1")


def test_a_batch(desk, chat):
    view = chat.send(prompt(refund("A1"), ("lookup", {"order": "B2"}), refund("C3"), refund("D4")))
    assert [pause.ui for pause in view.pauses] == [APPROVAL_UI[chat.client]] * 3
    assert desk.effects == [("lookup", "B2")]

    chat.answer(approve(), deny(), approve())
    assert sorted(desk.effects) == [("lookup", "B2"), ("refund", "A1", 5), ("refund", "D4", 5)]
    desk.assert_settled(chat, "refunded 5 for A1", "B2 was delivered", "denied", "refunded 5 for D4")


def test_one_bad_edit_holds_back_its_whole_batch(desk, chat):
    chat.send(prompt(refund("A1"), refund("B2"), refund("C3")))
    chat.answer(approve(), edit({"order": "B2", "amount": 2.5}), cancel())
    assert desk.effects == []

    chat.answer(approve(), edit({"order": "B2", "amount": 2}), cancel())
    assert sorted(desk.effects) == [("refund", "A1", 5), ("refund", "B2", 2)]
    desk.assert_settled(chat, "refunded 5 for A1", "refunded 2 for B2", "cancelled")


def test_approvals_on_several_turns_of_one_thread(desk, chat):
    for answer in (approve(), deny(), approve()):
        [pause] = chat.send(prompt(refund())).pauses
        assert pause.ui == APPROVAL_UI[chat.client]
        chat.answer(answer)
    assert desk.effects == [("refund", "A1", 5)] * 2
    desk.assert_settled(chat, "refunded", "denied", "refunded")


def test_an_approved_tool_that_raises(desk, chat):
    chat.send(prompt(refund(amount=5000)))
    chat.answer(approve())
    desk.assert_settled(chat, "failed")
    assert not any("secret" in exchange.body for exchange in chat.view.exchanges)


def test_an_approve_payload(desk, chat):
    view = chat.send(prompt(CLOSE))
    untyped = {"assistant-ui": "hook", "tanstack": "generic"}
    assert [pause.ui for pause in view.pauses] == [(APPROVAL_UI | untyped)[chat.client]]
    assert view.warnings == []
    assert len(chat.answer(approve()).pauses) == 1
    assert desk.effects == []

    chat.answer(approve(payload={"note": "asked twice"}))
    assert desk.effects == [("close_account", "ann", "asked twice")]
    desk.assert_settled(chat, "closed ann")


def test_a_deny_payload_reaches_the_model(desk, chat):
    chat.send(prompt(CLOSE))
    chat.answer(deny(payload={"why": "still in use"}))
    desk.assert_settled(chat, "still in use")
    assert desk.effects == []


@pytest.mark.parametrize("calls", [["first"], ["first", "second"]], ids=len)
def test_a_plain_generators_own_interrupts(desk, client, calls):
    with desk.chat(client, agent="by_hand") as chat:
        view = chat.send(" ".join(calls))
        assert [pause.tool_call_id for pause in view.pauses] == [call.id for call in view.calls] == calls
        view = chat.answer(*[approve()] * len(calls))
        assert (view.errors, view.text) == ([], "Done.")
        assert [call.results for call in view.calls] == [["sent"]] * len(calls)
        assert desk.effects == [("by_hand", *[True] * len(calls))]
        desk.assert_goes_on(chat)


def test_an_api_key_travels_with_the_run_and_the_resume(own_desk, client):
    own_desk.server.restart({"AGUI_API_KEYS": "ann:a-key-for-ann-0123456789"})
    with own_desk.chat(client, headers={"Authorization": "Bearer a-key-for-ann-0123456789"}) as chat:
        chat.send(prompt(refund()))
        chat.answer(approve())
        own_desk.assert_settled(chat, "refunded 5 for A1")
