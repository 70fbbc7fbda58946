"""A seal that holds an MCP call's rounds, as they were first stored. Never edit the sample.

The call asked "What share?", had its state refused by a restarted server, began afresh, and now asks "Why?".
"""

import json
import sys
import time
from contextlib import asynccontextmanager

from agui import Agent
from agui.mcp import MCP
from agui.models import ToolCall
from tests.mcp.rig import HERE
from tests.support.replica import calls_then_report, elsewhere


@asynccontextmanager
async def refunder(ledger, epoch):
    command, env = [sys.executable, HERE / "frozen.py"], {"LEDGER": str(ledger), "EPOCH": epoch}
    tools = MCP(command, name="till", env=env, approval=False, restartable=["refund"])
    agent = Agent("desk", calls_then_report(ToolCall("refund", {})), tools=[tools])
    try:
        yield agent
    finally:
        await agent.close()


async def test_a_frozen_question_goes_on_from_its_last_round(monkeypatch, tmp_path):
    sample = json.loads((HERE / "samples" / "question-1.json").read_text())
    now = time.time
    behind = now() - sample["at"]
    monkeypatch.setattr(time, "time", lambda: now() - behind)
    async with refunder(tmp_path / "ledger", "second") as agent:
        seen = await elsewhere(agent, sample["request"], keys=[sample["key"]])
    assert seen.results == ["Refunded 30%: torn"]
    assert (tmp_path / "ledger").read_text().split() == ["second:30"]
