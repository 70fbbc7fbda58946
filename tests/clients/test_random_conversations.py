"""Seeded conversations that mix every kind of step, pause and answer, since clients break on combinations."""

import random
import re
from collections import Counter

import pytest

from tests.clients.stage import script, step
from tests.support.clients import approve, cancel, deny, edit, reply

SEEDS = range(12)
TURNS = 2
MAX_RESUMES = 60
TRUE_RESULT = re.compile("delivered|refunded|booked|blue|Oslo|paid|did not pay|denied|cancelled")
TOOLS = {
    "lookup": "order",
    "refund": "order",
    "book": "flight",
    "cancel_trip": "trip",
    "pick_color": "shade",
    "locate": "precision",
    "billing": "task",
    "petty_cash": "task",
}
UNASKED_EFFECTS = {
    "lookup": ["lookup"],
    "book": ["quote"],
    "pick_color": ["pick_color"],
    "billing": ["notes"],
    "petty_cash": ["notes", "payout"],
}


class Walk:
    """Makes up the calls and the answers, and works out from them what must have run."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.due = Counter()
        self.call_count = 0
        self.texts = []

    def turn(self):
        steps = [self._step() for _ in range(self.random.randint(1, 3))]
        self.texts += [*(each["text"] for each in steps if each["text"]), "Done."]
        return script(*steps)

    def _step(self):
        calls = [self._call() for _ in range(self.random.randint(1, 2))]
        text = self.random.choice(["", f"Step {self.call_count}."])
        return step(*calls, text=text, reasoning=self.random.choice(["", "", "Hmm."]))

    def _call(self):
        self.call_count += 1
        name = self.random.choice(list(TOOLS))
        self.due.update(UNASKED_EFFECTS.get(name, []))
        return name, {TOOLS[name]: f"X{self.call_count}"} | ({"amount": 5} if name == "refund" else {})

    def answers(self, pauses):
        good = [self._answer(pause) for pause in pauses]
        questions = [index for index, pause in enumerate(pauses) if pause.reason == "input_required"]
        answers = [answer for answer, _ in good]
        if questions and self.random.random() < 0.3:
            answers[self.random.choice(questions)] = reply(["not what was asked"])
        else:
            self.due.update(effect for _, effect in good if effect)
        return answers

    def _answer(self, pause):
        """An answer that will be accepted, and the effect that it leads straight to."""
        if self.random.random() < 0.15:
            return cancel(), None
        if pause.reason == "input_required":
            if "seat" in pause.message:
                return reply({"row": 1, "side": "aisle"}), None
            return reply("soup"), "book" if "meal" in pause.message else "cancel_trip"
        name, arguments = pause.metadata["toolName"].removeprefix("agui_approve_"), pause.metadata["input"]
        effect = {"private_payout": "payout", "cancel_trip": None}.get(name, name)
        edited = {key: value + value for key, value in arguments.items()}
        return self.random.choice([(approve(), effect), (edit(edited), effect), (deny(), None)])


def root_texts(chat):
    """assistant-ui nests a subagent's text only in the run that started it; after a pause it shows in the thread."""
    spilled = ("private", "billing") if chat.client == "assistant-ui" else ()
    return [text for text in chat.view.texts if not text.startswith(spilled)]


@pytest.mark.parametrize("seed", SEEDS)
def test_what_was_allowed_runs_once_and_nothing_else(desk, chat, seed):
    walk = Walk(seed)
    for _ in range(TURNS):
        view = chat.send(walk.turn())
        for _ in range(MAX_RESUMES):
            if view.pauses:
                view = chat.answer(*walk.answers(view.pauses))
        assert (view.errors, view.pauses) == ([], [])
        assert root_texts(chat) == walk.texts
    desk.assert_goes_on(chat)

    assert Counter(effect[0] for effect in desk.effects + chat.view.tool_runs) == walk.due
    assert len(desk.results_told()) == walk.call_count
    assert [result for result in desk.results_told() if not TRUE_RESULT.search(result)] == []
    said = "".join(message.get("content", "") for message in desk.model_inputs()[-1] if message["role"] == "assistant")
    assert said.replace("\n", "") == "".join(walk.texts)
    for exchange in chat.view.exchanges:
        kinds = [event["type"] for event in exchange.events]
        if '"type":"interrupt"' in exchange.body and "subagentRunId" not in exchange.body:
            assert kinds[-3:] == ["MESSAGES_SNAPSHOT", "STATE_SNAPSHOT", "RUN_FINISHED"]
    assert "private" not in str(desk.model_inputs())
    assert all(len(call.results) == 1 for call in chat.view.calls)
    assert len({call.id for call in chat.view.calls}) == len(chat.view.calls)
