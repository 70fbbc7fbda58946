"""What a type checker accepts and refuses of the server, the test client and wire data."""

import subprocess
import sys
from pathlib import Path

# Under --strict, an ignore that is not needed is an error too.
PROGRAM = """
from collections.abc import AsyncIterator
from typing import Any

import agents
import pydantic_ai
from langgraph.graph.state import CompiledStateGraph

from agui import Agent
from agui.models import ScriptedModel
from agui.protocol import CustomEvent, RunAgentInput
from agui.proxy import Remote
from agui.testing import TestClient, assert_conformant
from agui_server import InboxItem, Servable, Server

async def generator(request: RunAgentInput) -> AsyncIterator[CustomEvent]:
    yield CustomEvent(name="n", value=1)

def typed(item: InboxItem) -> None:
    print(item["requester"].upper())
    print(item["requestor"])  # type: ignore[typeddict-item]

def untyped(item: dict[str, Any]) -> None: ...
def wrong(item: int) -> None: ...

def serve(graph: CompiledStateGraph[Any], request: dict[str, Any], events: list[dict[str, Any]]) -> None:
    agent = Agent("desk", model=ScriptedModel())
    everything: list[Servable] = [agent, generator, graph, pydantic_ai.Agent(), agents.Agent("a"), Remote("http://a")]
    Server(*everything, dialect="tanstack", on_pause=typed)
    Server(agent, on_pause=untyped)
    Server(agent, on_pause=lambda item: print(item["id"]))
    assert_conformant(events, request=request)
    chat = TestClient(generator, messages=events)

    Server(123)  # type: ignore[arg-type]
    Server(agent, dialect="tanstak")  # type: ignore[arg-type]
    Server(agent, on_pause=wrong)  # type: ignore[arg-type]
    TestClient("not an agent")  # type: ignore[arg-type]
    print(chat.messages[0]["tool_calls"])  # type: ignore[typeddict-item]
"""


def test_mypy_accepts_right_uses_and_refuses_wrong_ones():
    command = [sys.executable, "-m", "mypy", "--config-file=", "--strict", "--follow-imports=silent", "-c", PROGRAM]
    root = Path(__file__).parents[2]
    cache = ["--cache-dir", str(root / ".mypy_cache" / "annotations")]
    checked = subprocess.run([*command, *cache], cwd=root, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
