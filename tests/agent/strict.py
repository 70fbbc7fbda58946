"""What the strictest providers demand of a history. The mock model servers do not check it."""

import json
import re


def assert_strict(messages):
    messages = [message for message in messages if message["role"] != "system"]
    assert messages[0]["role"] == "user"
    waiting, used, previous = [], set(), None
    for message in messages:
        role = message["role"]
        assert role in ("user", "assistant", "tool")
        assert message.get("content") or message.get("toolCalls")
        assert not role == previous == "assistant"
        if role == "tool":
            assert message["toolCallId"] == waiting.pop(0)
        else:
            assert waiting == []
        for call in message.get("toolCalls", ()):
            assert re.fullmatch(r"[\w-]{1,40}", call["id"], re.ASCII) and call["id"] not in used
            assert re.fullmatch(r"[\w-]{1,64}", call["function"]["name"], re.ASCII)
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            used.add(call["id"])
            waiting.append(call["id"])
        previous = role
    assert waiting == []
