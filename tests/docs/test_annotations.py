"""What a type checker accepts and refuses of a program that uses the package."""

import subprocess
import sys
from pathlib import Path

import pytest

# Under --strict, an ignore that is not needed is an error too.
SERVING = """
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

AGENTS = """
from typing import Any, assert_type

from pydantic import BaseModel

from agui import After, Agent, Approval, Before, Caller, Completed, Context, Executor, Limits, ModelCall, ModelReply
from agui import Refusal
from agui.models import ScriptedModel

class User(BaseModel):
    plan: str

class Cart(BaseModel):
    items: list[str] = []

model = ScriptedModel()
plain = Agent("plain", model=model)
inferred = Agent("inferred", model=model, state=Cart, output=list[int])
shop: Agent[User, Cart, int] = Agent("shop", model=model, state=Cart, output=int)
assert_type(plain, Agent[Any, Any, Any])
assert_type(inferred, Agent[Any, Cart, list[int]])
partly: Agent[User] = Agent("partly", model=lambda ctx: {"gold": model}[ctx.deps.plan])

Agent("a", model=42)  # type: ignore[arg-type]
Agent("a", model=model, instructions=42)  # type: ignore[arg-type]
Agent("a", model=model, system_messages="keep")  # type: ignore[arg-type]
Agent("a", model=model, limits=lambda ctx: Limits(tokens=1))
Agent("a", model=model, limits=lambda ctx: "nope")  # type: ignore[arg-type, return-value]
Agent[User]("a", model=model, instructions=lambda ctx: ctx.deps.plann)  # type: ignore[attr-defined]
mismatched: Agent[User, Cart, str] = Agent("a", model=model, output=int)  # type: ignore[arg-type]
shop.run("hi")  # type: ignore[attr-defined]
shop.check  # type: ignore[attr-defined]

async def add(ctx: Context[User, Cart], item: str) -> int:
    assert_type(ctx.deps, User)
    assert_type(ctx.caller, Caller[User])
    assert_type(ctx.state, Cart)
    ctx.state = Cart()
    ctx.state = 3  # type: ignore[assignment]
    return await ctx.ask(int, "How many?")

def bare(ctx: Context, older: Context[User]) -> None:
    assert_type(ctx.deps, Any)
    assert_type(older.state, Any)

shop.tool(add, approval=True)
shop.frontend_tool(add, name="other", approval=Approval())
shop.tool(add, approval="yes")  # type: ignore[call-overload]

@shop.tool(approval=Approval(when=lambda amount: amount > 50, approver=lambda caller: caller.id == "meg"))
def refund(amount: int) -> str:
    return ""

assert_type(refund(1), str)
refund("1")  # type: ignore[arg-type]

async def wording(amount: int) -> str:
    return ""

def no_text(amount: int) -> int:
    return amount

Approval(message=wording)
Approval(message=no_text)  # type: ignore[arg-type]
Approval(when=True)  # type: ignore[arg-type]

@shop.before_model
async def guard(ctx: Context[User, Cart], call: ModelCall) -> Before | None:
    return Before(messages=call.messages[-20:])

@shop.after_model(buffer_text=True)
def review(ctx: Context, reply: ModelReply) -> After:
    return After()

def too_few(call: ModelCall) -> None: ...
def other_deps(ctx: Context[int], call: ModelCall) -> None: ...
def other_verdict(ctx: Context, call: ModelCall) -> After:
    return After()

shop.before_model(lambda ctx, call: None)
shop.before_model(too_few)  # type: ignore[arg-type]
shop.before_model(other_deps)  # type: ignore[arg-type]
shop.before_model(other_verdict)  # type: ignore[type-var]
shop.after_model(other_verdict)  # type: ignore[arg-type]

async def execute() -> None:
    try:
        result = await Executor(inferred).execute("go")
    except Refusal as refusal:
        print(refusal.code == "stale")
        print(refusal.code == "stail")  # type: ignore[comparison-overlap]
        return
    if isinstance(result, Completed):
        assert_type(result.output, list[int])
    Executor("not an agent")  # type: ignore[arg-type]
"""


@pytest.mark.parametrize("program", [SERVING, AGENTS], ids=["serving", "agents"])
def test_mypy_accepts_right_uses_and_refuses_wrong_ones(program):
    command = [sys.executable, "-m", "mypy", "--config-file=", "--strict", "--follow-imports=silent", "-c", program]
    root = Path(__file__).parents[2]
    cache = ["--cache-dir", str(root / ".mypy_cache" / "annotations")]
    checked = subprocess.run([*command, *cache], cwd=root, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
