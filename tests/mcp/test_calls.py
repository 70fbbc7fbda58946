"""The five rules, judged by the effects that a real server wrote down."""

import asyncio
import os
import signal
import sys

import pytest

from agui import Agent, Approval, Caller
from agui.client import RunError
from agui.mcp import MCP
from agui_server import Server
from agui_server.errors import SetupError
from tests.mcp.rig import TILL, call, is_alive, obedient, offered, other_tab, refusal, result, until

both_revisions = pytest.mark.parametrize("legacy", [False, True], ids=["new", "old"])


@both_revisions
async def test_a_call_asks_and_runs_once_as_edited(desk, till, legacy):
    chat, _ = desk(MCP(till.url, legacy=legacy))
    await call(chat, "pay", amount=5)
    assert refusal(await chat.edit({"amount": "all"})) == "invalid-edited-args"
    assert till.effects() == []
    turns = await asyncio.gather(*(other_tab(chat).edit({"amount": 4}) for _ in range(3)))
    assert ([result(turn) for turn in turns], till.effects()) == (["Paid 4."] * 3, ["paid-4"])


@pytest.mark.parametrize(
    ("options", "asking"),
    [
        ({}, ["get_pid", "pay"]),
        ({"trust_hints": True}, ["pay"]),
        ({"trust_hints": True, "approval": {"get_*": True, "*": False}}, ["get_pid"]),
        ({"approval": {"pay": False}}, ["get_pid"]),
        ({"approval": False}, []),
        ({"name": "get", "approval": {"get_*": False}}, ["pay"]),
    ],
)
async def test_which_tools_ask(desk, till, options, asking):
    server = MCP(till.url, **options)
    turns = {name: await call(desk(server)[0], name, amount=1) for name in ("get_pid", "pay")}
    assert [name for name, turn in turns.items() if turn.interrupts] == asking


async def test_only_the_approver_may_answer(desk, till):
    rule = Approval(approver=lambda caller, amount: caller.id == "meg" and amount < 9, message="Pay {amount}?")
    chat, _ = desk(MCP(till.url, prefix="shop", approval={"pay": rule}))
    assert (await call(chat, "shop_pay", amount=5)).interrupts[0].message == "Pay 5?"
    assert refusal(await chat.approve()) == "not-approver"
    chat.approver = Caller("meg")
    await chat.approve()
    assert till.effects() == ["paid-5"]


async def test_a_tool_that_its_rule_does_not_fit_is_left_out(desk, till, caplog):
    chat, agent = desk(MCP(till.url, only=["pay", "get_pid"], approval=Approval(when=lambda amount: amount > 1)))
    assert list(await offered(chat, agent)) == ["pay"] and "'get_pid'" in caplog.text


@both_revisions
async def test_each_caller_has_their_own_headers(desk, till, legacy):
    server = MCP(till.url, legacy=legacy, approval=False, headers=lambda ctx: {"x-user": ctx.caller.id})
    names = ["ann", "bob", "ann"]
    turns = await asyncio.gather(*(call(desk(server, caller=Caller(name))[0], "get_header") for name in names))
    assert [result(turn) for turn in turns] == names


async def test_a_tools_error_is_an_error(desk, till):
    chat, _ = desk(MCP(till.url, approval=False))
    told = result(await call(chat, "pay", amount=-1))
    assert told.startswith("Error: ") and "Nothing to pay." in told


@both_revisions
async def test_an_approved_call_outlives_the_chats_connection(desk, till, legacy):
    chat, _ = desk(MCP(till.url, legacy=legacy))
    (pause,) = (await call(chat, "pay_slowly")).interrupts
    tab = other_tab(chat)
    async with chat.stream(answers=[pause.approve()]) as events:
        async for event in events:
            if event.type == "ACTIVITY_SNAPSHOT":
                assert (event.content["message"], event.content["done"], event.content["total"]) == ("Half way", 1, 2)
                break
    till.ledger.with_name("go").touch()
    assert (result(await tab.approve()), till.effects()) == ("Paid at last.", ["began", "ended"])


async def test_a_timeout_is_an_unknown_outcome_and_is_not_sent_again(desk, till):
    chat, _ = desk(MCP(till.url, timeout=0.2))
    await call(chat, "pay_slowly")
    tab = other_tab(chat)
    first = asyncio.create_task(chat.approve())
    await until(till.effects)
    assert result(await tab.approve()).startswith("Outcome unknown")
    till.ledger.with_name("go").touch()
    assert result(await first).startswith("Outcome unknown")
    assert till.effects() == ["began", "ended"]


@pytest.mark.parametrize("idempotent", [[], ["pay_*"]])
async def test_a_child_that_dies_in_a_call_leaves_its_outcome_unknown(desk, own_till, idempotent):
    chat, _ = desk(MCP(TILL, env=own_till.env, idempotent=idempotent))
    await call(chat, "pay_and_die")
    tab = other_tab(chat)
    unknown = result(await chat.approve())
    assert unknown.startswith("Outcome unknown") and own_till.effects() == ["paid"]
    again = result(await tab.approve())
    assert (again, own_till.effects()) == (("Paid again.", ["paid", "paid"]) if idempotent else (unknown, ["paid"]))


async def test_a_child_starts_when_needed_comes_back_and_ends_with_the_agent(desk, own_till):
    server = MCP(TILL, env=own_till.env, approval=False)
    chat, agent = desk(server)
    first = int(result(await call(chat, "get_pid")))
    os.kill(first, signal.SIGKILL)
    await until(lambda: not is_alive(first) and not server._links._open)
    second = int(result(await call(chat, "get_pid")))
    assert int(result(await call(chat, "get_pid"))) == second != first
    await agent.close()
    assert not is_alive(second)


@both_revisions
async def test_through_an_outage_of_one_server(desk, till, own_till, legacy):
    own_till.start()
    server = MCP(own_till.url, legacy=legacy, approval={"get_*": False})
    tools = server, MCP(till.url, prefix="other", approval=False)
    (chat, _), (second, _), (lost, _) = desk(*tools), desk(*tools), desk(*tools)
    await call(chat, "pay", amount=5)
    own_till.stop()
    assert result(await call(second, "get_pid")) == "Not run: its server could not be reached."
    assert refusal(await chat.approve()) == "tools-unavailable"
    assert result(await call(second, "other_pay", amount=1)) == "Paid 1."
    own_till.start()
    assert (result(await chat.approve()), own_till.effects()) == ("Paid 5.", ["paid-5"])

    await call(lost, "pay_and_die")
    own_till.ledger.write_text("")
    tab = other_tab(lost)
    assert result(await lost.approve()).startswith("Outcome unknown")
    assert result(await tab.approve()).startswith("Outcome unknown") and own_till.effects() == ["paid"]


async def test_a_server_that_hangs_or_is_missing_leaves_the_other_tools(desk, caplog):
    hangs = MCP([sys.executable, "-c", "import sys; sys.stdin.read()"], name="mute", connect_timeout=0.3)

    def local() -> str:
        return "here"

    chat, _ = desk(hangs, MCP(["no-such-program"]), local)
    assert [result(await call(chat, "local")) for _ in range(2)] == ["here", "here"]
    assert [caplog.text.count(f"server {name} cannot be reached") for name in ("mute", "no-such-program")] == [1, 1]


@pytest.mark.parametrize(("legacy", "tell"), [(False, True), (True, True), (False, False)])
async def test_a_schema_that_changes_makes_a_pause_stale(desk, own_till, legacy, tell):
    server = MCP(own_till.start().url, legacy=legacy, approval={"reshape": False})
    (chat, _), (other, agent) = desk(server), desk(server)
    await call(chat, "pay", amount=5)
    assert result(await call(other, "reshape", tell=tell)) == "Reshaped."
    async with asyncio.timeout(20):  # Sooner than a list grows old.
        while tell and "brand_new" not in await offered(other, agent):
            await asyncio.sleep(0.05)
    with pytest.raises(RunError, match="stale"):
        await chat.approve()
    assert own_till.effects() == []


async def test_only_names_that_clash_get_their_servers_name(desk, till):
    rules = {"b_get_pid": True, "*": False}
    first = MCP(till.url, name="a", only=["pay"], approval=rules)
    chat, agent = desk(first, MCP(till.url, name="b", only=["pay", "get_pid"], approval=rules))
    assert list(await offered(chat, agent)) == ["a_pay", "get_pid", "b_pay"]
    assert result(await call(chat, "b_pay", amount=2)) == "Paid 2."
    assert (await call(chat, "get_pid")).interrupts


async def test_two_people_must_approve(desk, till):
    server = MCP(till.url, approval={"pay": Approval(approver=lambda caller: caller.id != "anonymous", count=2)})
    with pytest.raises(SetupError, match="durable"):
        Server(Agent("desk", obedient(), tools=[server]), secret="s" * 40, store="memory://")
    chat, _ = desk(server)
    await call(chat, "pay", amount=5)
    effects = []
    for person in ("meg", "max"):
        chat.approver = Caller(person)
        await chat.approve()
        effects.append(till.effects())
    assert effects == [[], ["paid-5"]]
