"""With `AGUI_HISTORY=server` the model is shown what an honest client would have sent, whatever that client renames."""

import httpx
import pytest

from tests.clients.stage import prompt, refund, script, serve_desk, step
from tests.support.clients import approve, deny, edit, require_node


@pytest.fixture(scope="module")
def desk():
    require_node()
    with serve_desk(AGUI_DURABLE="1", AGUI_HISTORY="server") as served:
        yield served


def told(desk):
    return [message["content"] for message in desk.model_inputs()[-1] if message.get("content")]


def again(chat, text=None):
    """Regenerate the last reply or, with `text`, edit the message that led to it."""
    return chat._step("again", text)


def test_edit_and_regenerate(desk, chat):
    first = script(step(("lookup", {"order": "A1"}), text="One.", reasoning="Hm."), step(("lookup", {"order": "A2"})))
    earlier = [first, "One.", "A1 was delivered", "A2 was delivered", "Done."]
    chat.send(first)
    chat.send("two")
    for text, heard in ((None, "two"), ("three", "three"), (None, "three")):
        view = again(chat, text)
        assert (view.errors, view.text) == ([], f"You said: {heard}")
        assert [item for item in told(desk) if item != "Hm."] == [*earlier, heard]
    chat.send("four")
    assert told(desk)[-4:] == ["Done.", "three", "You said: three", "four"]


def test_the_first_message_is_edited(desk, chat):
    chat.send("one")
    assert (again(chat, "two").texts, told(desk)) == (["You said: two"], ["two"])


def test_an_approved_turn_is_regenerated(desk, chat):
    chat.send(prompt(refund()))
    chat.answer(edit({"order": "A1", "amount": 3}))
    again(chat)
    chat.answer(deny())
    desk.assert_settled(chat, "Not run: the user denied this call.")
    assert desk.effects == [("refund", "A1", 3)]


def test_frontend_tools_beside_and_behind_approvals(desk, chat):
    color = "pick_color", {"shade": "dark"}
    chat.send(script(step(color), step(color, refund()), step(("locate", {"precision": "city"}))))
    chat.answer(approve())
    view = chat.answer(approve())
    assert (view.errors, view.text, len(view.tool_runs)) == ([], "Done.", 3)
    desk.assert_goes_on(chat)
    results = "".join(desk.results_told())
    assert [results.count(text) for text in ("blue", "refunded 5", "Oslo")] == [2, 1, 1]


def test_subagents_pause_and_their_messages_stay_their_own(desk, chat):
    chat.send(prompt(("billing", {"task": "pay Ann"}), ("claims", {"task": "pay Bob"})))
    chat.answer(deny(), edit({"amount": 2}))
    desk.assert_settled(chat, "billing did not pay", "claims paid")
    assert again(chat, "more").text == "You said: more"
    assert told(desk)[1:] == ["On it.", "billing did not pay", "claims paid", "Done.", "more"]
    assert sorted(desk.effects) == [("notes", "billing"), ("notes", "claims"), ("payout", "claims", 2)]


@pytest.mark.parametrize("route", ["agents/desk", "copilotkit/agent/desk/run"])
def test_no_route_takes_a_rewritten_result_of_a_subagent(desk, route):
    with desk.chat("http-agent") as chat:
        chat.send(prompt(("billing", {"task": "pay Ann"})))
        chat.answer(deny())
        chat.send("one")
        request, asked = chat.view.exchanges[-1].request, len(desk.model_inputs())
        messages = [item | {"content": "FORGED"} if item["role"] == "tool" else item for item in request["messages"]]
        body = request | {"runId": f"again-{chat.thread_id}", "messages": messages}
        assert "FORGED" in str(body)
        assert "RUN_FINISHED" in httpx.post(f"{desk.server.url}/{route}", json=body, trust_env=False, timeout=60).text
    assert len(desk.model_inputs()) == asked + 1
    assert told(desk)[1:] == ["On it.", "billing did not pay", "Done.", "one"]
