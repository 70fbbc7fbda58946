import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.serving import serving

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


def test_a_resume_hangs_under_its_parent_and_each_run_has_its_events_bindings_and_usage(talk_to):
    screen = talk_to("tools")
    screen.say('store {"text": "inspected"}')
    screen.press("Approve")
    expect(screen.runs).to_contain_text(["interrupt", "parent: run 1"])
    result = screen.panel.locator(".event", has_text="TOOL_CALL_RESULT")
    result.locator("summary").click()
    expect(result.locator("pre")).to_contain_text('"toolCallId"')

    screen.runs.first.click()
    expect(screen.panel.locator(".type")).to_contain_text(["RUN_STARTED", "TOOL_CALL_START", "RUN_FINISHED"])
    screen.page.get_by_role("tab", name="Events").press("ArrowRight")
    paused, resumed = screen.bodies()
    for fact in ("tool-approval", paused["runId"], resumed["resume"][0]["interruptId"]):
        expect(screen.panel).to_contain_text(fact)
    screen.tab("Usage")
    expect(screen.panel).to_contain_text(re.compile(r"1,200.*34.*The whole thread.*2,400.*68"))


def test_state_and_activity_are_patched(talk_to):
    screen = talk_to("replay")
    patch = [
        {"op": "add", "path": "/list/-", "value": 3},
        {"op": "remove", "path": "/list/0"},
        {"op": "move", "from": "/a~1b", "path": "/list/0"},
        {"op": "copy", "from": "/list", "path": "/__proto__"},
        {"op": "test", "path": "/list/0", "value": {"x": 1}},
        {"op": "replace", "path": "/list/0/x", "value": 2**62 + 1},
    ]
    plan = {"messageId": "a", "activityType": "plan"}
    events = [
        {"type": "STATE_SNAPSHOT", "snapshot": {"list": [1, 2], "a/b": {"x": 1}}},
        {"type": "STATE_DELTA", "delta": patch},
        {"type": "ACTIVITY_SNAPSHOT", **plan, "content": {"step": "first"}},
        {"type": "ACTIVITY_DELTA", **plan, "patch": [{"op": "replace", "path": "/step", "value": "second"}]},
    ]
    screen.say(json.dumps(events))
    expect(screen.log.locator(".activity")).to_have_text('planstep"second"')
    screen.tab("State")
    state = {"list": [{"x": 2**62 + 1}, 2, 3], "__proto__": [{"x": 1}, 2, 3]}
    assert json.loads(screen.panel.locator("pre").inner_text()) == state
    screen.say("[]")
    assert screen.bodies()[-1]["state"] == state


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_command_repeats_the_request_and_holds_no_key(visit, tmp_path):
    key = "a-long-enough-key-for-ann"
    text = "it's $(touch a) `touch b` $HOME \\ \"!\"\nJSON\n'; touch c #\u009b\u202e é"
    with serving("tests.playground.agents:echo", env={"AGUI_API_KEYS": f"ann:{key}"}) as served:
        screen = visit(served.url, **CLIPBOARD)
        screen.field("API key").fill(key)
        screen.field("API key").press("Enter")
        screen.say(text)
        screen.button("Copy as curl").click()
        expect(screen.page.get_by_text("Copied")).to_be_visible()
        command = screen.page.evaluate("() => navigator.clipboard.readText()")
        environment = {"PATH": os.environ["PATH"], "AGUI_API_KEY": key}
        output = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, check=True)

    events = [json.loads(line[5:]) for line in output.stdout.splitlines() if line.startswith(b"data:")]
    assert "".join(event.get("delta", "") for event in events) == text
    assert key not in command and command.replace("\n", "").isprintable()
    assert list(tmp_path.iterdir()) == []


def test_with_no_clipboard_the_command_is_selected(talk_to):
    screen = talk_to("echo")
    screen.say("hi")
    screen.page.evaluate("() => delete Navigator.prototype.clipboard")
    screen.button("Copy as curl").click()
    expect(screen.page.get_by_text("Selected, ready to copy")).to_be_visible()
    selected = screen.page.evaluate("() => String(getSelection())")
    assert selected.startswith("curl -N") and "Authorization" not in selected


def test_the_streams_of_these_tests_are_really_checked(talk_to):
    screen = talk_to("echo")
    screen.say("hello")
    screen.page.evaluate("streams[0].text = streams[0].text.replace('RUN_STARTED', 'RUN_BEGUN')")
    with pytest.raises(AssertionError, match="unknown-event"):
        screen.check_streams()
    screen.page.evaluate("streams.pop()")
