"""One odd part of a list, a result or a schema does not take the rest with it."""

import argparse
import json

import pytest

from agui import Tool
from agui.interrupts.schemas import find_fault
from agui.mcp import MCP
from agui.testing import TestClient
from agui_server.launch.assistant import make_assistant
from tests.mcp.rig import ODD, call, obedient, offered, result

ANY = {"type": "object"}
JAVASCRIPT = {"pattern": "^[^]*$"}


async def test_an_odd_tool_leaves_its_server_usable(desk, caplog):
    more = [
        {"name": "bare", "inputSchema": {}},
        {"name": "none", "inputSchema": None, "description": None},
        {"name": "nulls", "inputSchema": {**ANY, "required": None, "properties": {"a": {"const": None, "enum": None}}}},
        {"name": "rows", "inputSchema": ANY, "outputSchema": {"type": "array"}},
        {"name": "broken", "inputSchema": {"type": "array"}},
    ]
    chat, agent = desk(MCP([*ODD, json.dumps(more)], approval=False))
    tools = await offered(chat, agent)
    assert "echo" in tools and "broken" not in tools and "'broken' is left out" in caplog.text
    assert tools["nulls"].parameters == {**ANY, "properties": {"a": {"const": None}}}
    for name in ("bare", "none", "nulls", "rows"):
        assert result(await call(chat, name)) == name


def text(words):
    return {"type": "text", "text": words}


def png(data):
    return {"type": "image", "data": data, "mimeType": "image/png"}


async def test_an_odd_result_is_still_a_result(desk):
    chat, _ = desk(MCP(ODD, approval=False))
    shown = [{"type": "image", "source": {"type": "data", "value": "AAAABBBB", "mimeType": "image/png"}}]
    for reply, told in [
        ({"content": None}, "The tool gave no content."),
        ({"structuredContent": {"n": 1}}, '{"n":1}'),
        ({"content": [text("Paid.")], "isError": None}, "Paid."),
        ({"content": [text("Paid."), {"type": "video"}]}, "Paid.\n[A part that could not be read was left out.]"),
        ({"content": [text("Found 2.")], "structuredContent": {"result": [7, 8]}}, 'Found 2.\n{"result":[7,8]}'),
        ({"content": [text("7"), text("a")], "structuredContent": {"result": [7, "a"]}}, "7\na"),
        ({"content": [png("AAAA\nBBBB")], "structuredContent": {"content": [png("AAAA\nBBBB")]}}, shown),
        ({"content": [png("")]}, "[0 bytes of image/png were left out.]"),
        ({"content": [png("see/a.png")]}, "[6 bytes of image/png were left out.]"),
    ]:
        assert result(await call(chat, "echo", result=reply)) == told


async def test_a_pattern_that_cannot_be_read_leaves_the_other_checks(desk):
    schema = {"properties": {"note": JAVASCRIPT, "amount": {"maximum": 5}}}
    chat, _ = desk(Tool(lambda note, amount: "Paid.", name="pay", schema=schema))
    assert "amount does not meet maximum" in result(await call(chat, "pay", note="a", amount=999))
    assert result(await call(chat, "pay", note="a", amount=5)) == "Paid."


@pytest.mark.parametrize(
    "schema", [{"not": JAVASCRIPT}, {"oneOf": [JAVASCRIPT, {}]}, {"if": JAVASCRIPT, "then": False}]
)
def test_a_pattern_that_cannot_be_read_refuses_nothing(schema):
    assert find_fault("a", schema) is None


async def test_a_flag_that_matches_no_tool_is_named(tmp_path, caplog):
    entry = {"command": ODD[0], "args": ODD[1:]}
    other = {**entry, "args": [*ODD[1:], json.dumps([{"name": "pay", "inputSchema": ANY}])]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"one": entry, "two": other}}))
    flags = {"approver": ["pya=meg", "pay=meg", "two_pay=meg"], "allow": ["echo", "a_*,wordy"]}
    agent = make_assistant(
        argparse.Namespace(mcp=tmp_path / "mcp.json", name=None, instructions=None, **flags), obedient()
    )
    try:
        await TestClient(agent).send("Hello")
    finally:
        await agent.close()
    named = [message.partition(" matches")[0] for message in caplog.messages if "matches no tool" in message]
    assert named == ["--approver 'pya'", "--allow 'a_*,wordy'"]
