"""`useChat` with `AGUI_HISTORY=server`. It holds a whole reply, however many steps it had, as one message."""

import pytest

from tests.ai_sdk.test_use_chat import KEYS, REFUND, Tab, driver  # noqa: F401
from tests.support.serving import serving


@pytest.fixture(scope="module")
def served():
    env = {"AGUI_API_KEYS": KEYS, "AGUI_DURABLE": 1, "AGUI_HISTORY": "server"}
    with serving("tests.ai_sdk.desk:AGENTS", env=env) as server:
        yield server


def test_edit_and_regenerate(served, driver):  # noqa: F811
    def heard():
        return [item["content"] for item in tab.heard[1:] if item.get("content") and item["role"] != "reasoning"]

    tab, refunded = Tab(served, driver).say(REFUND).answer(True), ["refunded 250.10"] * 2
    tab.say("two")
    assert heard() == [*refunded, "two"]
    assert (tab.do("regenerate").text, heard()) == ("You said: two", [*refunded, "two"])
    tab.do("send", {"text": "three", "messageId": tab.messages[-2]["id"]})
    assert heard() == [*refunded, "three"]
    tab.say("four")
    assert (heard(), tab.errors) == ([*refunded, "three", "You said: three", "four"], [])
