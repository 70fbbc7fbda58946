import asyncio
import copy
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agui.models import ScriptedModel, ToolCall
from tests.support.serving import wait_until

HERE = Path(__file__).parent
TILL = [sys.executable, str(HERE / "till.py")]
ODD = [sys.executable, str(HERE / "odd.py")]


def reference(name):
    program = HERE / "node_modules" / ".bin" / f"mcp-server-{name}"
    if not program.exists():
        pytest.skip("The reference servers are not installed; run npm ci in tests/mcp")
    return str(program)


def obedient():
    """Makes the call that the user's message spells out."""

    def reply(request):
        last = request.messages[-1]
        return ToolCall(*json.loads(last["content"])) if last["role"] == "user" and "[" in last["content"] else "Done."

    return ScriptedModel(reply)


async def call(chat, name, /, **arguments):
    return await chat.send(json.dumps([name, arguments]))


async def offered(chat, agent):
    await chat.send("Hello")
    return {spec.name: spec for spec in agent.model.requests[-1].tools}


def result(turn):
    (only,) = turn.tool_results.values()
    return only


def refusal(turn):
    last = turn.wire_events[-1]
    return last.get("code") or last["outcome"]["interrupts"][0]["metadata"]["agui:error"]["code"]


def other_tab(chat):
    tab = copy.copy(chat)
    tab.messages = copy.deepcopy(chat.messages)
    return tab


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Till:
    """till.py over HTTP. It keeps its port across restarts."""

    def __init__(self, folder, **env):
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.env = {"LEDGER": str(self.ledger), **env}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.process = None

    def effects(self):
        return self.ledger.read_text().split()

    def start(self):
        self.process = subprocess.Popen([*TILL, str(self.port)], env=os.environ | self.env)
        wait_until(self._listens, "the MCP server to start")
        return self

    def _listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
