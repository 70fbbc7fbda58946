"""A served desk with a real client in front of it, and the checks that every scenario shares."""

import json
from contextlib import contextmanager

import httpx

from agui.conformance import assert_conformant
from tests.clients import page
from tests.support.clients import open_chat
from tests.support.serving import serving

SECRET = "a-test-key-of-at-least-32-characters"

APPROVAL_UI = {
    "http-agent": "list",
    "copilotkit": "useInterrupt",
    "assistant-ui": "approval",
    "tanstack": "server-tool-approval",
    "tanstack-zod": "tool-approval",
}
QUESTION_UI = APPROVAL_UI | {"assistant-ui": "hook", "tanstack": "generic", "tanstack-zod": "generic"}


def step(*calls, text="", reasoning=""):
    """One reply of the model, which calls these `(tool, arguments)`."""
    return {"calls": calls, "text": text, "reasoning": reasoning}


def script(*steps):
    """The message that makes the model take these steps, and then say "Done."."""
    return json.dumps(steps)


def prompt(*calls):
    return script(step(*calls, text="On it."))


def refund(order="A1", amount=5):
    return "refund", {"order": order, "amount": amount}


class Desk:
    def __init__(self, server):
        self.server = server
        self._ledger = server.folder / "ledger.jsonl"

    @property
    def effects(self):
        """What really ran on the server, in order."""
        return [tuple(entry["what"]) for entry in self._entries("effect")]

    def model_inputs(self, agent="root"):
        return [entry["messages"] for entry in self._entries("model") if entry["agent"] == agent]

    def results_told(self):
        """The tool results in the root model's latest input."""
        return [message["content"] for message in self.model_inputs()[-1] if message["role"] == "tool"]

    def arguments_told(self):
        calls = [call for message in self.model_inputs()[-1] for call in message.get("toolCalls", ())]
        return [json.loads(call["function"]["arguments"]) for call in calls]

    @contextmanager
    def model_down(self):
        flag = self.server.folder / "model-down"
        flag.touch()
        try:
            yield
        finally:
            flag.unlink()

    @contextmanager
    def chat(self, client, *, agent="desk", tools=(page.PICK_COLOR, page.LOCATE), **settings):
        """A conversation with a clean ledger. At its end every stream and every model input is checked."""
        self._ledger.write_text("")
        if client == "copilotkit":
            settings["options"] = {"direct": True, **settings.get("options", {})}
        with open_chat(client, self.server.agent_url(agent), tools=[*tools, *page.SERVER_TOOLS], **settings) as chat:
            yield chat
            for exchange in chat.view.exchanges:
                assert exchange.status == 200
                stopped = ["truncated"] if exchange.broken else []
                assert_conformant(exchange.events, request=exchange.request, ignore=stopped)
        for entry in self._entries("model"):
            assert_calls_are_answered(entry["messages"])

    def answer_elsewhere(self, chat, answer):
        """Answer the chat's one open pause over plain HTTP, as another tab would."""
        paused = chat.view.exchanges[-1]
        [snapshot] = [event for event in paused.events if event["type"] == "MESSAGES_SNAPSHOT"]
        [pause] = chat.view.pauses
        body = {
            "threadId": chat.thread_id,
            "runId": f"other-tab-{chat.thread_id}",
            "messages": snapshot["messages"],
            "resume": [{"interruptId": pause.id, **answer}],
        }
        response = httpx.post(paused.url, json=body, trust_env=False, timeout=60)
        assert '"Done."' in response.text

    def assert_goes_on(self, chat):
        """The next message gets its reply and sets nothing off."""
        effects, tool_runs = self.effects, chat.view.tool_runs
        view = chat.send("thanks")
        assert (view.errors, view.pauses, view.text) == ([], [], "You said: thanks")
        assert (self.effects, view.tool_runs) == (effects, tool_runs)

    def assert_settled(self, chat, *results):
        """The turn is over, and the client and the model hold these results now and on the next turn."""
        view = chat.view
        assert (view.errors, view.pauses, view.text) == ([], [], "Done.")
        assert_results(self.results_told(), results)
        self.assert_remembered(chat, *results)

    def assert_remembered(self, chat, *results):
        self.assert_goes_on(chat)
        assert_results(self.results_told(), results)
        assert [call for call in chat.view.calls if len(call.results) != 1] == []
        # assistant-ui shows the calls that a subagent makes after its pause among the root's.
        own = [call for call in chat.view.calls if chat.client != "assistant-ui" or not call.id.startswith("sub_")]
        assert_results([call.results[0] for call in own], results)

    def _entries(self, kind):
        entries = map(json.loads, self._ledger.read_text().splitlines())
        return [entry for entry in entries if entry["kind"] == kind]


def assert_results(actual, fragments):
    assert len(actual) == len(fragments), actual
    for result, fragment in zip(actual, fragments, strict=True):
        assert fragment in result


def assert_calls_are_answered(messages):
    """Strict providers want each call's one result straight after it."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["toolCallId"] in waiting, messages
            waiting.remove(message["toolCallId"])
        else:
            assert not waiting, messages
            waiting = [call["id"] for call in message.get("toolCalls", ())]
    assert not waiting, messages


@contextmanager
def serve_desk(**env):
    agents = [f"tests.clients.desk:{name}" for name in ("desk", "limited", "by_hand")]
    with serving(*agents, env={"AGUI_SECRET": SECRET, "AGUI_STORE": "sqlite:///claims.db", **env}) as server:
        yield Desk(server)
