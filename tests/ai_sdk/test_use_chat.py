"""The AI SDK's own client, lines 6 and 7, against the real command. Judged by what really ran."""

import json
import subprocess
import uuid

import httpx
import pytest

from agui.dialects.ai_sdk_requests import read_chat
from agui.protocol.reading import InputError
from tests.support.clients import JS, require_node
from tests.support.serving import serving, wait_until

KEYS = "ann:key-of-ann-0123456789,meg:key-of-meg-0123456789"
REFUND = ("refund", '{"amount": 250.10, "account": 1834567890123456789}')
REFUNDED = ["refund", "250.10", 1834567890123456789]


def signed_in(name):
    return {"Authorization": f"Bearer key-of-{name}-0123456789"}


@pytest.fixture(scope="module", params=["stateless", "durable"])
def served(request):
    # A forced dialect is not for these routes.
    env = {"AGUI_API_KEYS": KEYS, "AGUI_DURABLE": int(request.param == "durable"), "AGUI_DIALECT": "tanstack"}
    with serving("tests.ai_sdk.desk:AGENTS", env=env) as server:
        server.durable = request.param == "durable"
        yield server


@pytest.fixture(scope="module", params=["v6", "v7"])
def driver(request):
    require_node()
    command = ["node", "clients/ai-sdk.mjs", request.param]
    with subprocess.Popen(command, cwd=JS, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


class Tab:
    def __init__(self, served, driver, agent="desk", thread=None, **options):
        self.served, self.driver, self.name = served, driver, uuid.uuid4().hex
        self.thread, self.api = thread or self.name, f"{served.agent_url(agent)}/ai-sdk"
        self.do("open", {"id": self.thread, "api": self.api, "headers": signed_in("ann"), **options})

    def do(self, action, argument=None, wait=True):
        print(
            json.dumps({"tab": self.name, "action": action, "argument": argument, "wait": wait}),
            file=self.driver.stdin,
            flush=True,
        )
        self.__dict__ |= json.loads(self.driver.stdout.readline())
        return self

    def say(self, *calls):
        return self.do("send", {"text": calls[0] if isinstance(calls[0], str) else json.dumps(calls)})

    def answer(self, *answers, wait=True):
        """Each is a decision, or a decision and its reason."""
        given = []
        for part, answer in zip(self.prompts, answers, strict=True):
            approved, reason = answer if isinstance(answer, tuple) else (answer, None)
            reason = json.dumps(reason) if isinstance(reason, dict) else reason
            given.append({"id": part["approval"]["id"], "approved": approved, "reason": reason})
        return self.do("answer", given, wait)

    def stored(self, who="ann"):
        return httpx.get(f"{self.api}/{self.thread}", headers=signed_in(who), trust_env=False)

    def reloaded(self):
        return Tab(self.served, self.driver, thread=self.thread, messages=self.stored().json()["messages"])

    def parts(self, kind):
        return [part for part in self.messages[-1]["parts"] if part["type"] == kind]

    @property
    def prompts(self):
        return [part for part in self.messages[-1]["parts"] if part.get("state") == "approval-requested"]

    @property
    def text(self):
        return self.parts("text")[-1]["text"]

    def noted(self, kind):
        path = self.served.folder / kind
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def ran(self):
        return self.noted("ran")

    @property
    def heard(self):
        return self.noted("heard")[-1]


@pytest.fixture
def new_tab(served, driver):
    (served.folder / "ran").unlink(missing_ok=True)
    return lambda **options: Tab(served, driver, **options)


@pytest.fixture
def tab(new_tab):
    return new_tab()


def test_text_and_signed_reasoning_come_back_to_the_model(tab):
    assert (tab.say("hello").text, tab.parts("reasoning")[0]["text"]) == ("You said: hello", "Thinking.")
    tab.say("again")
    assert [message["content"] for message in tab.heard] == ["hello", "You said: hello", "again"]
    assert (tab.heard[1]["reasoning"], tab.heard[1]["reasoningSignature"]) == ("Thinking.", "signed")


def test_a_file_reaches_the_model_with_its_name(tab):
    file = {
        "type": "file",
        "mediaType": "application/pdf",
        "filename": "bill.pdf",
        "url": "data:application/pdf;base64,JVBERg==",
    }
    tab.do("send", {"text": "see", "files": [file]})
    source = {"type": "data", "value": "JVBERg==", "mimeType": "application/pdf"}
    assert tab.heard[0]["content"][0] == {"type": "document", "source": source, "metadata": {"filename": "bill.pdf"}}


def test_an_approval_runs_once_with_its_digits_however_often_it_is_sent(tab):
    (prompt,) = tab.say(REFUND).prompts
    assert (prompt["type"], prompt["approval"]["descriptor"]["message"], tab.ran) == (
        "tool-refund",
        "Allow refund?",
        [],
    )
    assert (tab.answer(True).text, tab.toolRuns, len(tab.requests)) == ("refunded 250.10", [], 2)
    again = httpx.post(tab.api, json=tab.requests[1], headers=signed_in("ann"), trust_env=False)
    assert "refunded 250.10" in again.text
    assert (tab.say("thanks").errors, tab.ran, len(tab.messages)) == ([], [REFUNDED], 4)
    assert tab.heard[1]["toolCalls"][0]["function"]["arguments"] == REFUND[1]


def test_a_denial_and_its_reason_stay_in_the_history(tab):
    tab.say(REFUND).answer((False, "Too much"))
    assert (tab.parts("tool-refund")[0]["state"], tab.ran) == ("output-denied", [])
    assert "Too much" in tab.say("thanks").heard[2]["content"]


def test_a_bad_edit_asks_again_and_a_good_one_is_shown(tab):
    tab.say(REFUND).answer((True, {"editedArgs": {"amount": "all"}}))
    assert (len(tab.prompts), "amount" in tab.errors[0], tab.ran) == (1, True, [])
    tab.answer((True, {"editedArgs": {"amount": 5, "account": 1834567890123456800}}))
    assert (tab.parts("tool-refund")[0]["input"]["amount"], tab.ran) == (5, [["refund", "5", REFUNDED[2]]])
    assert '"amount":5' in tab.say("thanks").heard[1]["toolCalls"][0]["function"]["arguments"]


def test_an_edit_that_is_not_json_runs_nothing(tab):
    tab.say(REFUND).answer((True, '{"editedArgs": {"amount": 5}'))
    assert (len(tab.prompts), tab.data[-1]["data"]["code"], tab.ran) == (1, "invalid-edited-args", [])


def test_a_page_that_changes_the_input_runs_nothing(tab):
    tab.say(REFUND).prompts[0]["input"]["amount"] = 1
    tab.do("set", tab.messages).answer(True)
    assert (tab.data[-1]["data"]["code"], tab.ran) == ("unknown-interrupt", [])
    assert tab.say("thanks").text == "You said: thanks"


def test_a_batch_is_sent_once_all_of_it_is_answered(tab):
    tab.say(REFUND, ("count", "{}"), ("refund", '{"amount": 7}'), ("refund", '{"amount": 8}'))
    tab.answer(True, False, (False, {"cancelled": True}))
    assert (len(tab.requests), tab.ran, tab.errors) == (2, [REFUNDED], [])
    assert [part["state"] for part in tab.parts("tool-refund")] == ["output-available", "output-denied", "output-error"]


def test_questions_follow_each_other_on_one_part(tab):
    (prompt,) = tab.say(("book", "{}")).prompts
    assert prompt["approval"]["descriptor"]["responseSchema"]["required"] == ["row"]
    assert tab.answer((True, {"answer": {"row": "x"}})).errors
    tab.answer((True, {"answer": {"row": 4}})).answer((True, "fish"))
    assert (tab.text, len(tab.parts("tool-book")), tab.ran) == ("row 4, fish", 1, [["book", 4, "fish"]])


def test_saying_no_to_a_question_cancels_it(tab):
    assert ("cancelled" in tab.say(("book", "{}")).answer(False).text, tab.ran) == (True, [])


@pytest.mark.parametrize("beside", [[], [("refund", '{"amount": 7}')]])
def test_a_subagent_s_approval(tab, beside):
    tab.say(("billing", json.dumps({"task": json.dumps([REFUND])})), *beside)
    tab.answer(*[True] * (1 + len(beside)))
    assert (tab.text.split(" | ")[0], len(tab.ran), len(tab.requests)) == ("refunded 250.10", 1 + len(beside), 2)
    assert all(part["state"] == "output-available" for part in tab.messages[-1]["parts"] if "toolCallId" in part)
    assert len(tab.say("thanks").heard) == 5 + len(beside)


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_limit_has_a_card_of_its_own(new_tab, goes_on):
    tab = new_tab(agent="limited").say(("count", "{}"), ("count", "{}"))
    assert [part["type"] for part in tab.prompts] == ["tool-agui_pause"]
    tab.answer(goes_on)
    assert (tab.parts("tool-count")[1].get("output"), len(tab.requests)) == ({"n": 2} if goes_on else None, 2)


def test_state_and_progress_are_data_parts_and_state_comes_back(tab):
    tab.say(("count", "{}")).say(("count", "{}"))
    assert tab.parts("data-agui-state")[0]["data"] == {"n": 2}
    assert tab.parts("data-agui-activity")[0]["data"]["content"]["message"] == "Counting"


def test_a_patched_activity_and_a_signature_inside_its_reasoning(new_tab):
    tab = new_tab(agent="foreign").say("hello")
    assert (tab.errors, tab.text, tab.parts("data-agui-activity")[0]["data"]["content"]) == ([], "Done.", {"done": 2})
    thought = read_chat(json.dumps({"id": "t", "messages": tab.messages}).encode()).run_input["messages"][1]
    assert (thought["content"], thought["encryptedValue"]) == ("Thinking.", "signed")


def test_a_result_goes_back_under_the_id_that_its_framework_gave_it(new_tab):
    tab = new_tab(agent="foreign").say("hello")
    for messages in (tab.messages, tab.stored().json().get("messages", tab.messages)):
        history = read_chat(json.dumps({"id": "t", "messages": messages}).encode()).run_input["messages"]
        assert [message["id"] for message in history if message["role"] == "tool"] == ["theirs"]


def test_a_frontend_tool_s_predicted_state_is_announced(new_tab):
    tab = new_tab(outputs={"write": "saved"}).say(("write", '{"text": "Once"}'))
    predicted = [{"state_key": "draft", "tool": "write", "tool_argument": "text"}]
    assert (tab.data[0]["data"], tab.text) == ({"name": "PredictState", "value": predicted}, "saved")


@pytest.mark.parametrize("served", ["durable"], indirect=True)
@pytest.mark.parametrize("last", ["fail", "hello"])
def test_state_outlasts_a_reload_whose_last_reply_is_missing_or_regenerated(tab, last):
    again = tab.say(("count", "{}")).say(last).reloaded().do("regenerate")
    assert again.say(("count", "{}")).text == '{"n":2}'


@pytest.mark.parametrize("beside", [[], [REFUND]])
@pytest.mark.parametrize(("output", "heard"), [({"ok": 1}, '{"ok":1}'), ({"throws": "no"}, "Error: no")])
def test_a_tool_that_the_page_declares(new_tab, beside, output, heard):
    tab = new_tab(body={"tools": {"beep": {"description": "Beep"}}}, outputs={"beep": output})
    tab.say(("beep", '{"times": 2}'), *beside).answer(*[True] * len(beside))
    assert (tab.toolRuns, tab.text.split(" | ")[0], len(tab.ran)) == ([["beep", {"times": 2}]], heard, len(beside))


@pytest.mark.parametrize("output", [{"city": "Oslo"}, {"town": "Oslo"}])
def test_a_frontend_tool_runs_only_after_its_approval_and_once(new_tab, output):
    tab = new_tab(outputs={"locate": output}).say(("locate", "{}"))
    assert tab.toolRuns == []
    assert (tab.answer(True).toolRuns, bool(tab.errors)) == ([["locate", {}]], "town" in output)
    assert tab.say("thanks").text == "You said: thanks"
    assert ("Oslo" in tab.heard[2]["content"]) == ("city" in output)


def test_a_new_message_withdraws_an_open_approval_for_good(tab):
    (prompt,) = tab.say(REFUND).prompts
    assert tab.say("never mind").text == "You said: never mind"
    assert tab.say("still there?").heard[2]["content"].startswith("Not run")
    tab.do("answer", [{"id": prompt["approval"]["id"], "approved": True}]).do("send")
    assert ("conflict" in tab.errors[0], tab.ran) == (True, [])


def test_an_error_and_a_regenerate(tab):
    assert (tab.say("fail").errors, tab.data[-1]["data"]["code"]) == (["The model is down."], "model-error")
    tab.say(REFUND).do("regenerate").answer(True)
    assert (tab.text, tab.ran) == ("refunded 250.10", [REFUNDED])


def test_a_reload_keeps_the_chat_and_its_open_approval_for_its_owner_alone(tab):
    tab.say("hello").say(("count", "{}"), REFUND)
    if not tab.served.durable:
        assert (tab.stored().status_code, tab.do("rejoin").errors) == (404, [])
        return
    assert tab.stored("meg").json() == {"messages": []}
    again = tab.reloaded()
    assert again.answer(True).text == '{"n":1} | refunded 250.10'
    assert (again.heard[1]["reasoningSignature"], again.parts("data-agui-state")[0]["data"]) == ("signed", {"n": 1})
    assert (tab.answer(True).text, tab.ran) == (again.text, [REFUNDED])


@pytest.mark.parametrize("served", ["durable"], indirect=True)
def test_a_manager_s_answer_reaches_a_tab_and_a_reload(tab):
    assert "approver" in tab.say(("wire", '{"amount": 9}')).answer(True).errors[0]
    inbox = httpx.Client(base_url=tab.served.agent_url("desk"), headers=signed_in("meg"), trust_env=False)
    (item,) = inbox.get("/interrupts", params={"threadId": tab.thread}).json()["interrupts"]
    inbox.post(f"/interrupts/{item['id']}", json={"status": "resolved", "payload": True})
    wait_until(lambda: "wired 9" in tab.stored().text)
    assert tab.reloaded().text.startswith("wired 9") and tab.answer(True).text.startswith("wired 9")
    assert tab.ran == [["wire", 9]]


@pytest.mark.parametrize("served", ["durable"], indirect=True)
@pytest.mark.parametrize("reloads", [False, True])
def test_a_run_is_rejoined_with_its_whole_turn_once(tab, reloads):
    tab.say(("count", "{}"), ("slow", json.dumps({"name": tab.name}))).answer(True, wait=False)
    wait_until(lambda: tab.ran)
    tab.do("stop")
    joined = (tab.reloaded() if reloads else tab).do("rejoin", wait=False)
    wait_until(lambda: joined.do("look", wait=False).status == "streaming")
    (tab.served.folder / tab.name).touch()
    joined.do("look")
    assert (joined.text, len(joined.messages), joined.errors) == ('{"n":1} | finished', 2, [])
    assert [len(joined.parts(kind)) for kind in ("tool-count", "tool-slow")] == [1, 1]
    assert joined.say(("count", "{}")).text == '{"n":2}'


def test_a_request_does_not_grow_by_repeating_an_id_or_a_result():
    steps = [{"type": "step-start"}, {"type": "text", "text": "a"}] * 100
    late = {"type": "data-agui-result", "data": {"toolCallId": "c", "content": "x" * 50_000}}
    calls = [{"id": str(n), "role": "assistant", "parts": [{"type": "tool-t", "toolCallId": "c"}]} for n in range(100)]
    body = json.dumps(
        {"id": "t", "messages": [{"id": "m" * 50_000, "role": "assistant", "parts": [*steps, late]}, *calls]}
    )
    assert len(json.dumps(read_chat(body.encode()).run_input)) < 2 * len(body)


def test_parts_are_counted_before_they_are_checked():
    body = {"id": "t", "messages": [{"id": "m", "role": "user", "parts": [0] * 100_001}] * 2}
    with pytest.raises(InputError, match="messages has more than the limit of 200,000 parts"):
        read_chat(json.dumps(body).encode())


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ("{", 400, None),
        ("[" * 5000, 400, None),
        ('{"messages": []}', 422, "id"),
        ('{"id": "t", "messages": [{"id": "m", "role": "robot", "parts": []}]}', 422, "messages[0].role"),
        (
            '{"id": "t", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": 5}]}]}',
            422,
            "messages[0].parts[0].text",
        ),
        ('{"id": "t", "messages": [], "tools": [{"description": "x"}]}', 422, "tools[0].name"),
        (
            '{"id": "t", "trigger": null, "messages": [{"id": "m", "role": "USER", "parts": [{"type": "new"}]}]}',
            200,
            None,
        ),
    ],
)
def test_bad_input_names_its_cause(served, body, status, field):
    url = f"{served.agent_url('desk')}/ai-sdk"
    response = httpx.post(url, content=body, headers=signed_in("ann"), trust_env=False)
    assert (response.status_code, (response.is_error and response.json()["error"].get("field")) or None) == (
        status,
        field,
    )
    assert httpx.post(url, content=body, trust_env=False).status_code == 401
