"""`agui serve --approver` with another framework's agent."""

import json

import pytest

from agui.proxy import Remote
from agui_server import SetupError
from agui_server.launch.approvers import Approvers
from agui_server.sources import as_source
from tests.server.wire import ask, events_of, http
from tests.support.serving import serving, wait_until

APP = """
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

agent = Agent(TestModel())


@agent.tool_plain
def wipe_disk() -> str:
    with Path("ran").open("a") as ran:
        ran.write("once")
    return "wiped"
"""


def test_its_tool_waits_for_the_approver_and_a_misspelt_pattern_is_named():
    env = {"AGUI_API_KEYS": "ann:key-of-ann,meg:key-of-meg", "AGUI_DURABLE": 1}
    with serving("app.py", "--approver", "wipe_*=meg", "--approver", "wpie=meg", source=APP, env=env) as served:

        def call(who, method, path="", body=None):
            headers = {"Authorization": f"Bearer key-of-{who}"}
            return http.request(method, served.agent_url("agent") + path, json=body, headers=headers)

        assert "interrupts" in json.dumps(events_of(call("ann", "POST", body=ask("hi", threadId="t")))[-1])
        (item,) = call("meg", "GET", "/interrupts").json()["interrupts"]
        answer, ran = (
            ("POST", f"/interrupts/{item['id']}", {"status": "resolved", "payload": True}),
            served.folder / "ran",
        )
        assert (call("ann", *answer).status_code, ran.exists()) == (403, False)
        assert call("meg", *answer).status_code == 202
        wait_until(lambda: "wiped" in call("ann", "GET", "/threads/t").text)
        assert ran.read_text() == "once"
        assert "'wpie' matches none" in served.output() and "'wipe_*' matches none" not in served.output()


def test_a_source_that_is_already_made_stops_the_start():
    approvers = Approvers(["wipe_*=meg"])
    source = as_source(Remote("http://127.0.0.1/", approvals={"wipe_*": True}), "desk", approvers.source_of)
    with pytest.raises(SetupError, match="approvals= in code"):
        approvers.apply([source])
