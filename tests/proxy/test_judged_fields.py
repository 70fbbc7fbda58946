"""The proxy bars what could answer a pause and passes the rest, so every field that an adapter reads is judged.

When a new release fails this test, read what it does with the field. If that can approve a call or skip a step, bar it
in the framework's file under agui/proxy/quirks. Then list it here.
"""

import importlib.util
import re
from pathlib import Path

import pytest

from tests.proxy.launch import JS, microsoft_python, node
from tests.proxy.scripted import run
from tests.proxy.thread import call_message, result_message, user

JUDGED = {
    "props": {
        "barred": {"command", "resume", "nodename", "checkpointid"},
        # What is streamed, and whether the model is offered a tool that draws.
        "passed": {"streamsubgraphs", "injecta2uitool"},
    },
    "request": {
        "barred": {"availableinterrupts"},
        "ours": {"threadid", "runid", "parentrunid", "protocolversion", "resume", "messages", "forwardedprops"},
        "passed": {"state", "tools", "context"},
    },
    "message": {
        "barred": {"functionapprovals", "actionexecutionid", "result", "messageid", "parts"},
        "passed": {"id", "role", "content", "name", "toolcalls", "toolcallid", "error", "encryptedvalue", "metadata"},
    },
}
KEY = r"""(?:\.get\(|\.pop\(|\[)\s*["'](\w+)["']"""
PROPS = [rf"forwarded(?:_props\w*)?{KEY}", r"""["'](\w+)["'] in forwarded"""]


def package(name, *inside):
    return Path(importlib.util.find_spec(name).origin).parent.joinpath(*inside).rglob("*.py")


def microsoft():
    return next(microsoft_python().parents[1].glob("lib/*/site-packages/agent_framework_ag_ui")).rglob("*.py")


def tanstack():
    node()
    return [JS / "node_modules/@tanstack/ai/src/utilities/chat-params.ts"]


ADAPTERS = {
    "langgraph": (
        lambda: package("ag_ui_langgraph"),
        {"props": PROPS, "request": [r"(?<![\w.`])input\.(?!model_|py\b)(\w+)"]},
    ),
    "pydantic-ai": (
        lambda: package("pydantic_ai", "ui", "ag_ui"),
        {"request": [r"run_input\.(\w+)", r"getattr\(self\.run_input, '(\w+)'"]},
    ),
    "microsoft": (
        microsoft,
        {"props": PROPS, "request": [rf"input_data{KEY}"], "message": [rf"\b(?:msg|message|raw_message){KEY}"]},
    ),
    "tanstack": (tanstack, {"request": [r"\bbody\.(\w+)"]}),
}


def plain(name):
    return name.replace("_", "").lower()


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_every_field_that_an_adapter_reads_is_judged(adapter):
    files, places = ADAPTERS[adapter]
    source = "\n".join(file.read_text() for file in files())
    for place, patterns in places.items():
        read = {plain(name) for pattern in patterns for name in re.findall(pattern, source)}
        assert read, f"no read of {place} was found, so the patterns no longer fit this adapter"
        assert read - set().union(*JUDGED[place].values()) == set(), place
    assert "props" in places or not any(re.search(pattern, source) for pattern in PROPS)


async def test_what_is_judged_barred_does_not_go_upstream(upstream):
    spelt = {"node_name": "x", "nodeName": "x", "checkpointId": "x", "checkpoint_id": "x", "command": {}, "resume": []}
    extras = dict.fromkeys(["function_approvals", "actionExecutionId", "result", "message_id", "parts"], "x")
    assert ({*map(plain, spelt)}, {*map(plain, extras)}) == (JUDGED["props"]["barred"], JUDGED["message"]["barred"])
    thread = upstream.thread(run())
    thread.messages = [one | extras for one in (user("hi"), call_message("c1"), result_message("c1", "ok"))]
    await thread.send("hello", forwardedProps=spelt | {"streamSubgraphs": False}, availableInterrupts=[{}])
    [request] = upstream.requests
    assert request["forwardedProps"] == {"streamSubgraphs": False}
    assert {*map(plain, request)} <= JUDGED["request"]["ours"] | JUDGED["request"]["passed"]
    assert {plain(key) for message in request["messages"] for key in message} <= JUDGED["message"]["passed"]
