"""`agui serve --mcp`, as a user runs it."""

import json
import re
import shlex
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from agui_server.errors import SetupError
from agui_server.launch.mcp_file import read_servers
from tests.mcp.rig import HERE, TILL, is_alive, reference
from tests.playground.screen import Screen
from tests.support.aimock import AIMock
from tests.support.browser import chromium, watched_page
from tests.support.serving import AGUI, ROOT, environment, serving, wait_until


def model_that_calls(**calls):
    """A message that is a tool's name gets a call to it."""
    asking = [
        {"match": {"userMessage": name}, "response": {"toolCalls": [{"name": name, "arguments": json.dumps(given)}]}}
        for name, given in calls.items()
    ]
    return AIMock([{"match": {"hasToolResult": True}, "response": {"content": "Done."}}, *asking])


def test_the_readmes_lines_edit_a_file_once_and_only_after_approval(tmp_path):
    reference("filesystem")
    (lines,) = re.findall(r"```sh\n([^`]*--mcp[^`]*)```", (ROOT / "README.md").read_text())
    install, *preparing, command = lines.strip().splitlines()
    assert install.startswith("pip install '.[mcp]'")
    subprocess.run(["sh", "-ec", "\n".join(preparing)], cwd=tmp_path, check=True)
    (tmp_path / "node_modules").symlink_to(HERE / "node_modules")  # So that npx has nothing to download.
    note = tmp_path / "notes" / "todo.txt"
    note.write_text("tea")
    key, agui, serve, *flags = shlex.split(command, comments=True)
    assert (key, agui, serve) == ("OPENAI_API_KEY=...", "agui", "serve")
    edit = {"path": str(note), "edits": [{"oldText": "tea", "newText": "tea and cake"}]}
    with (
        model_that_calls(edit_file=edit) as model,
        serving(*flags, folder=tmp_path, env={"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": f"{model.url}/v1"}) as served,
        chromium() as browser,
        watched_page(browser) as page,
    ):
        screen = Screen(page)
        page.goto(served.url)
        screen.start("Please edit_file")
        expect(screen.cards).to_contain_text("edit_file", timeout=60_000)
        assert note.read_text() == "tea"
        screen.press("Approve")
        expect(screen.reply).to_have_text("Done.")
        answer = screen.bodies()[-1]
        for number in range(3):
            again = httpx.post(served.agent_url("assistant"), json={**answer, "runId": f"again-{number}"}, timeout=60)
            assert "tea and cake" in again.text and "RUN_ERROR" not in again.text
        assert note.read_text() == "tea and cake"
        served.stop()


def test_an_approver_answers_in_the_inbox_and_children_end_with_the_server(own_till, tmp_path):
    child = {"command": TILL[0], "args": TILL[1:], "env": {"LEDGER": "${THE_LEDGER}"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"child": child, "shop": {"url": own_till.url}}}))
    env = {"AGUI_API_KEYS": f"ann:{'a' * 32},meg:{'m' * 32}", "THE_LEDGER": tmp_path / "childs"}
    flags = "--mcp", "mcp.json", "--model", "m", "--name", "desk", "--allow", "*", "--approver", "pay=meg"
    own_till.start()
    with (
        model_that_calls(shop_pay={"amount": 5}, child_get_pid={}) as model,
        serving(*flags, "--base-url", f"{model.url}/v1", folder=tmp_path, env=env) as served,
        httpx.Client(base_url=served.url, headers={"Authorization": f"Bearer {'a' * 32}"}, timeout=60) as ann,
        httpx.Client(base_url=served.url, headers={"Authorization": f"Bearer {'m' * 32}"}, timeout=60) as meg,
    ):

        def say(text):
            messages = [{"id": "1", "role": "user", "content": text}]
            return ann.post("/agents/desk", json={"threadId": text, "runId": text, "messages": messages}).text

        def inbox(person):
            return person.get("/agents/desk/interrupts").json()["interrupts"]

        pid = int(re.search(r'"content":"(\d+)"', say("child_get_pid"))[1])
        say("shop_pay")
        assert [[item["canAnswer"] for item in inbox(person)] for person in (ann, meg)] == [[False], [True]]
        route, approval = f"/agents/desk/interrupts/{inbox(meg)[0]['id']}", {"status": "resolved", "payload": True}
        assert ann.post(route, json=approval).status_code == 403

        own_till.stop()
        refused = meg.post(route, json=approval)
        assert (refused.status_code, "tools-unavailable" in refused.text) == (503, True)
        assert len(inbox(ann)) == 1 and own_till.effects() == []
        own_till.start()
        assert meg.post(route, json=approval).is_success
        wait_until(own_till.effects)
        served.stop()
        assert own_till.effects() == ["paid-5"] and not is_alive(pid)


def saved(tmp_path, content):
    path = tmp_path / "mcp.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps({"mcpServers": {"shop": content}}).encode())
    return str(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"mcpServers": {\n"a": 1,}}', "not valid JSON: .* line 2"),
        (b"[]", "needs the form"),
        (b'{"mcpServers": {"a": {"url": "x"}, "a": {}}}', "'a' is given twice"),
        ({"command": "sh", "disabled": True}, "no server that is enabled"),
        ({"comand": "sh"}, """server 'shop': it needs either "command" or "url\""""),
        ({"command": "no-such-program"}, "'no-such-program' was not found"),
        ({"command": "sh -c true"}, 'belong in "args"'),
        ({"command": "sh", "args": "-c true"}, "args: Input should be a valid list"),
        ({"command": "sh", "cwd": "no-such-folder"}, "'no-such-folder' does not exist"),
        ({"command": "sh", "env": {"KEY": "${NO_SUCH_VARIABLE}"}}, "env.KEY: .* NO_SUCH_VARIABLE is not set"),
        ({"url": "http://127.0.0.1/", "type": "sse"}, "'sse' is not supported"),
        ({"url": "http://127.0.0.1/", "headers": {"Key": "a\nb"}}, "the header 'Key'"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, content, message):
    with pytest.raises(SetupError, match=message):
        read_servers(saved(tmp_path, content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_other_hosts_write_it(tmp_path, encoding):
    entry = '{"Type": "stdio", "command": "sh", "args": [1.10, "${UNSET:-é}"], "env": null, "autoApprove": ["*"]}'
    (server,) = read_servers(saved(tmp_path, f'{{"servers": {{"shop": {entry}}}}}'.encode(encoding))).values()
    assert (server.command, server.args, server.env) == ("sh", ["1.10", "é"], {})


BLOCKED = "import sys, runpy; sys.modules['mcp'] = None; runpy.run_module('agui_server', run_name='__main__')"


@pytest.mark.parametrize(
    ("program", "flags", "message"),
    [
        (AGUI, "--mcp mcp.json", "--mcp needs --model"),
        (AGUI, "--mcp none.json --model m", "none.json cannot be read"),
        (AGUI, "--mcp mcp.json --model m", "server 'shop': \"url\" must be an http"),
        ((sys.executable, "-c", BLOCKED), "--mcp mcp.json --model m", "agui-server[mcp]"),
    ],
)
def test_the_command_names_what_is_wrong(tmp_path, program, flags, message):
    saved(tmp_path, {"url": "shop.example/mcp"})
    command = [*program, "serve", "--port", "0", *flags.split()]
    env = environment({"OPENAI_API_KEY": "k"})
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_a_server_without_mcp_does_not_import_it():
    program = "import sys, agui_server.commands.serve; sys.exit(any('mcp' in name for name in sys.modules))"
    subprocess.run([sys.executable, "-c", program], check=True)
