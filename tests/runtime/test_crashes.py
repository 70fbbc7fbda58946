"""The real command, with its default key file and SQLite store, restarted and killed."""

import json

import httpx
import pytest

from agui.conformance import assert_conformant
from tests.support.replica import Seen, ask_for
from tests.support.serving import serving, wait_until

APP = """
    import os, time
    from agui import Agent, Context
    from tests.support.replica import calls_then_report, refund

    agent = Agent("desk", model=calls_then_report(refund()))

    @agent.tool(approval=True, idempotent=bool(os.environ.get("IDEMPOTENT")))
    def issue_refund(ctx: Context, order_id: str, amount: int) -> str:
        with open("ledger", "a") as ledger:
            print(ctx.idempotency_key, file=ledger)
        time.sleep(float(os.environ.get("SECONDS_IN_TOOL", 0)))
        return "refunded"
"""


def post(served, request):
    body = httpx.post(served.agent_url("desk"), json=request, timeout=60, trust_env=False).text
    assert_conformant(body, request=request)
    return Seen(request, [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")])


def ledger(served):
    path = served.folder / "ledger"
    return path.read_text().split() if path.exists() else []


def test_a_pause_and_its_record_both_survive_a_restart():
    with serving("app.py:agent", source=APP) as served:
        request = post(served, ask_for("go")).answer(True)
        for _ in range(2):
            served.restart()
            assert post(served, request).results == ["refunded"]
        assert len(ledger(served)) == 1


@pytest.mark.parametrize("idempotent", ["", "1"])
def test_a_kill_while_the_tool_runs(idempotent):
    with serving("app.py:agent", source=APP, env={"SECONDS_IN_TOOL": 120, "IDEMPOTENT": idempotent}) as served:
        paused = post(served, ask_for("go"))
        with httpx.stream("POST", served.agent_url("desk"), json=paused.answer(True), trust_env=False, timeout=60):
            wait_until(lambda: ledger(served))
            served.kill()
        served.restart({"SECONDS_IN_TOOL": 0})
        (result,) = post(served, paused.answer(True)).results
        assert result == "refunded" if idempotent else result.startswith("Outcome unknown")
        assert len(ledger(served)) == (2 if idempotent else 1)
        assert len(set(ledger(served))) == 1
        assert post(served, paused.next("thanks")).results == [result]
