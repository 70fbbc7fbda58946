from dataclasses import replace

import pytest

from tests.clients import page
from tests.clients.stage import APPROVAL_UI, prompt, refund
from tests.support.clients import TANSTACK_CLIENTS, Tool, approve, cancel, deny, edit

PICK = "pick_color", {"shade": "dark"}
LOCATE = "locate", {"precision": "street"}


def assert_no_errors_but_copilotkits_own(chat):
    """CopilotKit 1.83 tries to send a frontend result at once, and trips over the open pause itself."""
    errors = [error["message"] for error in chat.view.errors]
    if chat.client == "copilotkit":
        errors = [message for message in errors if "not addressed by resume" not in message]
    assert errors == []


def test_a_frontend_tool(desk, chat):
    assert chat.send(prompt(PICK)).tool_runs == [PICK]
    desk.assert_settled(chat, "blue")


def test_a_frontend_tool_beside_a_server_tool(desk, chat):
    assert chat.send(prompt(PICK, ("lookup", {"order": "A1"}))).tool_runs == [PICK]
    assert desk.effects == [("lookup", "A1")]
    desk.assert_settled(chat, "blue", "A1 was delivered")


def test_a_frontend_tool_that_throws(desk, client):
    with desk.chat(client, tools=[replace(page.PICK_COLOR, error="no palette")]) as chat:
        chat.send(prompt(PICK))
        desk.assert_remembered(chat, "no palette")


@pytest.mark.parametrize(
    ("answer", "told", "effects"),
    [(approve(), "refunded 5 for A1", [("refund", "A1", 5)]), (deny(), "denied", [])],
    ids=["approve", "deny"],
)
def test_a_mixed_turn(desk, chat, answer, told, effects):
    [pause] = chat.send(prompt(("lookup", {"order": "A1"}), PICK, refund())).pauses
    assert pause.ui == APPROVAL_UI[chat.client]
    assert_no_errors_but_copilotkits_own(chat)

    assert chat.answer(answer).tool_runs == [PICK]
    assert desk.effects == [("lookup", "A1"), *effects]
    desk.assert_settled(chat, "A1 was delivered", "blue", told)


def test_a_declared_frontend_tool_runs_once_and_only_after_approval(desk, chat):
    view = chat.send(prompt(LOCATE))
    assert (len(view.pauses), view.tool_runs, view.errors, view.warnings) == (1, [], [], [])

    view = chat.answer(approve())
    assert (view.tool_runs, view.errors, view.warnings, view.text) == ([LOCATE], [], [], "Done.")
    assert "Oslo" in desk.results_told()[-1]
    desk.assert_goes_on(chat)
    assert "Oslo" in desk.results_told()[-1]


def test_a_declared_frontend_tool_runs_with_its_edit(desk, chat):
    chat.send(prompt(LOCATE))
    view = chat.answer(edit({"precision": "city"}))
    assert (view.tool_runs, view.errors, view.text) == ([("locate", {"precision": "city"})], [], "Done.")
    assert desk.arguments_told()[-1] == {"precision": "city"}
    desk.assert_goes_on(chat)


@pytest.mark.parametrize(("answer", "told"), [(deny(), "denied"), (cancel(), "cancelled")], ids=["deny", "cancel"])
def test_a_declined_frontend_tool_never_runs(desk, chat, answer, told):
    chat.send(prompt(LOCATE))
    chat.answer(answer)
    desk.assert_settled(chat, told)
    assert chat.view.tool_runs == []


def test_a_declared_frontend_tool_waits_beside_a_question(desk, chat):
    view = chat.send(prompt(LOCATE, ("book", {"flight": "F1"})))
    assert (len(view.pauses), view.tool_runs) == (2, [])
    view = chat.answer(approve(), cancel())
    assert (view.tool_runs, view.errors, view.text) == ([LOCATE], [], "Done.")
    desk.assert_goes_on(chat)


def test_output_that_breaks_the_schema_never_reaches_the_model(desk, client):
    with desk.chat(client, tools=[replace(page.LOCATE, result={"city": 59.9})]) as chat:
        chat.send(prompt(LOCATE))
        assert chat.answer(approve()).tool_runs == [LOCATE]
        desk.assert_goes_on(chat)
        assert "59.9" not in str(desk.model_inputs())


@pytest.mark.parametrize("client", TANSTACK_CLIENTS)
def test_tanstack_is_told_of_output_that_only_the_server_can_check(desk, client):
    with desk.chat(client, tools=[Tool("read_sign", result={"city": 59.9}, approval=True)]) as chat:
        chat.send(prompt(("read_sign", {})))
        view = chat.answer(approve())
        assert ("city" in view.errors[0]["message"], view.pauses) == (True, [])
        chat.cancel_all()
        desk.assert_settled(chat, "cancelled")
        assert chat.view.tool_runs == [("read_sign", {})]
        assert "59.9" not in str(desk.model_inputs())
