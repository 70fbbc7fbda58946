"""A result whose state changes have edits `inside` a large value, as it was first stored. Never edit the sample."""

import json
from pathlib import Path

from agui import Agent, Context
from agui.models import ToolCall
from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.support.replica import calls_then_report, elsewhere


def board():
    agent, ran = Agent("board", model=calls_then_report(ToolCall("tidy", {}))), []

    @agent.tool(approval=True)
    async def tidy(ctx: Context) -> str:
        ran.append("tidy")
        ctx.state["board"]["cards"][0]["done"] = True
        del ctx.state["board"]["cards"][2:], ctx.state["board"]["draft"]
        ctx.state["tidied"] = True
        return "tidied"

    return agent, ran


async def test_a_repeat_gets_the_frozen_edits_and_runs_nothing(monkeypatch):
    sample = json.loads((Path(__file__).parent / "samples" / "state-changes-1.json").read_text())
    (agent, ran), store = board(), MemoryStore()
    await thaw(sample, store, monkeypatch)
    seen = await elsewhere(agent, sample["request"], keys=[sample["key"]], store=store)
    assert (seen.results, ran) == (["tidied"], [])
    assert seen.state == {"board": {"cards": [{"done": True}, {"text": "x" * 4100}]}, "tidied": True}
