import pytest

from agui.client import RunError
from agui.mcp import MCP
from tests.mcp.rig import TILL, call, other_tab, refusal, result


def refunds(till):
    return [effect for effect in till.effects() if effect != "asked"]


async def test_a_question_is_answered_once_on_any_replica(desk, till):
    (chat, _), (replica, _) = desk(MCP(till.url)), desk(MCP(till.url))
    await call(chat, "refund")
    (question,) = (await chat.approve()).interrupts
    assert (question.message, question.response_schema["properties"]["percent"]["maximum"]) == ("What share?", 100)
    assert refusal(await chat.answer({"percent": 101})) == "invalid-payload"
    moved, late = other_tab(chat), other_tab(chat)
    moved._source, moved._runner = replica._source, replica._runner
    assert [result(await tab.answer({"percent": 30})) for tab in (moved, chat)] == ["Refunded 30%."] * 2
    with pytest.raises(RunError, match="conflict"):
        await late.answer({"percent": 99})
    assert refunds(till) == ["refunded-30"]


async def test_a_cancelled_question_sends_nothing(desk, till):
    chat, _ = desk(MCP(till.url, approval=False))
    await call(chat, "refund")
    assert result(await chat.cancel()).startswith("Stopped at a question") and till.effects() == ["asked"]


async def answer_after_a_restart(desk, till, **options):
    chat, agent = desk(MCP(TILL, env=till.env, approval=False, **options))
    await call(chat, "refund")
    await agent.close()
    return result(await chat.answer({"percent": 30})), refunds(till)


async def test_a_state_with_a_lasting_key_outlives_the_child(desk, own_till):
    own_till.env["STATE_KEY"] = "k" * 32
    assert await answer_after_a_restart(desk, own_till) == ("Refunded 30%.", ["refunded-30"])


async def test_a_state_that_the_server_refuses_stops_the_call(desk, own_till):
    stopped = "Stopped at a pause before it finished: the server refused the answer; its question may have expired."
    assert await answer_after_a_restart(desk, own_till) == (stopped, [])


async def test_a_restartable_tool_is_called_afresh_and_given_the_same_answer(desk, own_till):
    assert await answer_after_a_restart(desk, own_till, restartable=["refund"]) == ("Refunded 30%.", ["refunded-30"])


async def test_a_question_in_the_old_form_fails_the_call(desk, till):
    chat, _ = desk(MCP(till.url, legacy=True, approval=False))
    assert "MCP's old form" in result(await call(chat, "refund")) and refunds(till) == []


async def test_a_restartable_tool_may_ask_in_the_old_form(desk, till):
    chat, _ = desk(MCP(till.url, legacy=True, approval=False, restartable=["refund"]))
    assert (await call(chat, "refund")).interrupts[0].message == "What share?"
    tab = other_tab(chat)
    assert [result(await one.answer({"percent": 30})) for one in (chat, tab)] == ["Refunded 30%."] * 2
    assert till.effects() == ["asked", "asked", "refunded-30"]
