"""The reference servers, and an awkward one."""

import json
import re
import subprocess
import sys

import pytest

from agui.mcp import MCP
from tests.mcp.rig import ODD, call, offered, other_tab, reference, result


async def test_the_filesystem_server(desk, tmp_path):
    note = tmp_path / "note.txt"
    note.write_text("tea")
    chat, _ = desk(MCP([reference("filesystem"), tmp_path], trust_hints=True))
    assert result(await call(chat, "read_text_file", path=str(note))) == "tea"
    assert result(await call(chat, "read_text_file", path=str(tmp_path / "none"))).startswith("Error: ")
    await call(chat, "edit_file", path=str(note), edits=[{"oldText": "tea", "newText": "tea and cake"}])
    assert note.read_text() == "tea"
    for tab in (other_tab(chat), chat):
        await tab.approve()
    assert note.read_text() == "tea and cake"


async def test_the_git_server(desk, tmp_path):
    def git(*words):
        return subprocess.run(["git", "-C", tmp_path, *words], check=True, capture_output=True, text=True).stdout

    (tmp_path / "a.txt").write_text("a")
    git("init")
    git("add", ".")
    chat, _ = desk(MCP([sys.executable, "-m", "mcp_server_git", "--repository", tmp_path], trust_hints=True))
    assert (await call(chat, "git_commit", repo_path=str(tmp_path), message="First")).interrupts
    for tab in (other_tab(chat), chat):
        await tab.approve()
    assert git("log", "--format=%s") == "First\n"
    assert "First" in result(await call(chat, "git_log", repo_path=str(tmp_path)))


async def test_the_everything_server(desk):
    chat, agent = desk(MCP([reference("everything")], approval=False, restartable=["trigger-elicitation-request"]))
    await call(chat, "get-tiny-image")
    shown = agent.model.requests[-1].messages[-1]["content"]
    assert [part["type"] for part in shown] == ["text", "image"] and shown[1]["source"]["mimeType"] == "image/png"
    assert "temperature" in json.loads(result(await call(chat, "get-structured-content", location="Chicago")))
    assert "[A link to " in result(await call(chat, "get-resource-links", count=1))
    turn = await call(chat, "trigger-long-running-operation", duration=0.2, steps=2)
    assert any(event["type"] == "ACTIVITY_SNAPSHOT" and event["content"]["total"] == 2 for event in turn.wire_events)
    assert (await call(chat, "trigger-elicitation-request")).interrupts[0].response_schema["required"] == ["name"]
    assert "Ann Lee" in result(await chat.answer({"name": "Ann Lee"}))


async def test_pages_are_followed_and_names_made_usable(desk):
    chat, agent = desk(MCP(ODD, approval=False))
    tools = await offered(chat, agent)
    assert all(re.fullmatch(r"(?!agui_)[A-Za-z_][\w-]{0,63}", name) for name in tools)
    assert len(tools["wordy"].description) < 4_100
    reached = [result(await call(chat, name)) for name in tools if name != "echo"]
    assert reached == ["a.b", "a_b", "9 lives", "agui_output", "x" * 100, "wordy"]


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ({"result": {"content": [], "structuredContent": {"n": 1}}}, '{"n":1}'),
        ({"result": {"content": [text('{"n": 1}')], "structuredContent": {"n": 1}}}, '{"n": 1}'),
        ({"result": {"content": [text("One row.")], "structuredContent": {"n": 1}}}, 'One row.\n{"n":1}'),
        ({"result": {"content": [text("a" * 200_007)]}}, "a" * 200_000 + "\n[7 more characters were left out.]"),
        ({"result": {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/svg+xml"}]}}, "[3 bytes of"),
        ({"result": {"content": "no list"}}, "Outcome unknown"),
        ({"error": {"code": -32602, "message": "Bad."}}, "Error: Bad."),
        ({"error": {"code": -32603, "message": "Bad gateway."}}, "Outcome unknown"),
    ],
    ids=["structured", "both", "summary", "long", "svg", "malformed", "refused", "failed"],
)
async def test_what_a_result_becomes(desk, reply, told):
    chat, _ = desk(MCP(ODD, approval=False))
    got = result(await call(chat, "echo", **reply))
    assert got == told or (told.startswith(("Outcome", "[3")) and got.startswith(told))
