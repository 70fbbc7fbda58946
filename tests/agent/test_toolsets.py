import asyncio
import functools
from contextlib import asynccontextmanager

import httpx
import pytest

from agui import Agent, Approval, Caller, Context, Tool, Toolset
from agui.client import RunError
from agui.models import ScriptedModel, ToolCall
from agui.testing import TestClient
from agui_server import Server

AMOUNT = {
    "type": "object",
    "properties": {"amount": {"type": "number", "maximum": 100}, "note": {"type": "string"}},
    "required": ["amount"],
}


def calling(*calls):
    return ScriptedModel(lambda request: "Done." if request.messages[-1]["role"] == "tool" else list(calls))


def results(turn):
    return list(turn.tool_results.values())


def refusal(turn):
    return (
        turn.wire_events[-1].get("code")
        or turn.wire_events[-1]["outcome"]["interrupts"][0]["metadata"]["agui:error"]["code"]
    )


def offered(agent):
    return [spec.name for spec in agent.model.requests[-1].tools]


class Shelf(Toolset):
    def __init__(self, name="pay", schema=AMOUNT, approval=True):
        self.name, self.schema, self.approval = name, schema, approval
        self.down, self.ran, self.log = False, [], []

    async def open(self):
        self.log.append("open")

    async def close(self):
        self.log.append("close")

    async def tools(self, ctx):
        self.log.append("tools")
        if self.down:
            raise ConnectionError("a secret address")
        return [
            Tool(lambda **given: self.ran.append(given), name=self.name, schema=self.schema, approval=self.approval)
        ]


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ({"amount": 5}, '[5,"none","anonymous"]'),
        ({"amount": 500}, "Error: Invalid arguments: amount does not meet maximum: 100."),
        ({}, "Error: Invalid arguments: amount is required."),
        ({"amount": 5, "ctx": 1}, "Error: Invalid arguments: ctx is no argument of this tool."),
        ({"amount": 5, "account": "theirs"}, "Error: Invalid arguments: account is no argument of this tool."),
    ],
)
async def test_a_json_schema_checks_the_arguments(arguments, result):
    def pay(ctx: Context, amount, note="none", account=None, **rest):
        return [amount, note, ctx.caller.id]

    tool = Tool(functools.partial(pay, account="ours"), name="pay", schema=AMOUNT)
    turn = await TestClient(Agent("desk", calling(ToolCall("pay", arguments)), tools=[tool])).send("Go")
    assert results(turn) == [result]


@pytest.mark.parametrize("schema", [{"type": "nothing"}, {"type": "string"}, {"properties": {"other": {}}}])
def test_a_schema_that_cannot_work_is_refused_at_once(schema):
    with pytest.raises((ValueError, TypeError), match="the schema of the tool pay"):
        Tool(lambda amount: None, name="pay", schema=schema)


@pytest.mark.parametrize("edit", [{"amount": 500, "note": "a"}, {"amount": 5, "note": "b"}, {"amount": 5}])
async def test_an_edit_is_checked_by_the_schema_and_by_what_is_editable(edit):
    shelf = Shelf(approval=Approval(editable=["amount"]))
    chat = TestClient(Agent("desk", calling(ToolCall("pay", {"amount": 9, "note": "a"})), tools=[shelf]))
    await chat.send("Go")
    assert refusal(await chat.edit(edit)) == "invalid-edited-args"
    await chat.edit({"amount": 5, "note": "a"})
    assert shelf.ran == [{"amount": 5, "note": "a"}]


async def test_a_rule_is_not_misled_by_absent_or_surplus_arguments():
    shelf = Shelf(approval=Approval(when=lambda args, note: note is not None or args["amount"] > 50))
    calls = ToolCall("pay", {"amount": 5}), ToolCall("pay", {"amount": 90, "args": {"amount": 1}})
    turn = await TestClient(Agent("desk", calling(*calls), tools=[shelf])).send("Go")
    assert (shelf.ran, len(turn.interrupts)) == ([{"amount": 5}], 1)


async def test_a_toolset_opens_once_and_is_asked_once_in_each_run():
    shelf = Shelf()
    agent = Agent("desk", calling(ToolCall("pay", {"amount": 1}), ToolCall("pay", {"amount": 2})), tools=[shelf])
    chat = TestClient(agent)
    await chat.send("Go")
    await chat.approve()
    await agent.close()
    assert (shelf.log, len(shelf.ran)) == (["open", "tools", "tools", "close"], 2)


@pytest.mark.parametrize("nested", [False, True])
async def test_an_outage_leaves_the_pause_open(nested):
    shelf = Shelf()
    agent = Agent("desk", calling(ToolCall("pay", {"amount": 1})), tools=[shelf])
    if nested:
        child, agent = agent, Agent("front", calling(ToolCall("desk", {"task": "Pay"})))
        agent.subagent(child)
    chat = TestClient(agent)
    await chat.send("Go")
    shelf.down = True
    turn = await chat.approve()
    assert (refusal(turn), shelf.ran) == ("tools-unavailable", []) and "secret" not in str(turn.wire_events)
    shelf.down = False
    await chat.approve()
    assert shelf.ran == [{"amount": 1}]


async def test_a_pause_can_be_cancelled_in_an_outage():
    shelf = Shelf()
    chat = TestClient(Agent("desk", calling(ToolCall("pay", {"amount": 1})), tools=[shelf]))
    await chat.send("Go")
    shelf.down = True
    assert results(await chat.cancel()) == ["Not run: the user cancelled it."]


async def test_a_changed_schema_makes_the_pause_stale():
    shelf = Shelf()
    chat = TestClient(Agent("desk", calling(ToolCall("pay", {"amount": 1})), tools=[shelf]))
    await chat.send("Go")
    shelf.schema = {**AMOUNT, "required": []}
    with pytest.raises(RunError, match="stale"):
        await chat.approve()
    assert shelf.ran == []


async def test_an_approval_never_passes_to_another_toolsets_namesake():
    first, second = Shelf(), Shelf()
    chat = TestClient(Agent("desk", calling(ToolCall("pay", {"amount": 1})), tools=[first, second]))
    await chat.send("Go")
    first.down = True
    assert (refusal(await chat.approve()), second.ran) == ("tools-unavailable", [])


async def test_a_toolset_that_is_down_leaves_the_others_at_work():
    down, up = Shelf("wire"), Shelf()
    down.down = True
    agent = Agent("desk", calling(ToolCall("pay", {"amount": 1})), tools=[down, up])
    chat = TestClient(agent)
    await chat.send("Go")
    await chat.approve()
    assert (offered(agent), up.ran) == (["pay"], [{"amount": 1}])


async def test_a_tool_that_is_not_enabled_is_neither_offered_nor_run():
    agent, plans = Agent("desk", calling(ToolCall("upgrade"))), {"ann": "gold"}

    @agent.tool(enabled=lambda ctx: plans.get(ctx.caller.id) == "gold", approval=True)
    def upgrade():
        raise AssertionError

    turn = await TestClient(agent, caller=Caller("bob")).send("Go")
    assert (offered(agent), results(turn)) == ([], ["Error: there is no such tool."])
    chat = TestClient(agent, caller=Caller("ann"))
    assert (await chat.send("Go")).interrupts
    plans.clear()
    with pytest.raises(RunError, match="stale"):
        await chat.approve()


@pytest.mark.parametrize("approval", [False, True])
async def test_calls_that_are_not_parallel_go_one_at_a_time_in_order(approval):
    saved = []

    async def write(number: int):
        before = list(saved)
        await asyncio.sleep(0.01 * (3 - number))
        saved[:] = [*before, number]

    calls = [ToolCall("write", {"number": number}) for number in range(3)]
    chat = TestClient(Agent("desk", calling(*calls), tools=[Tool(write, parallel=False, approval=approval)]))
    if (await chat.send("Go")).interrupts:
        await chat.approve()
    assert saved == [0, 1, 2]


def desk_with_session(log, tool, broken=()):
    @asynccontextmanager
    async def session(caller):
        if broken:
            raise ConnectionError("a secret address")
        log.append(f"enter {caller.id}")
        task = asyncio.current_task()
        yield log
        log.append("leave" if task is asyncio.current_task() else "leave in another task")

    return Agent("desk", calling(ToolCall("save")), deps=session, tools=[Tool(tool, name="save", approval=True)])


async def test_deps_last_until_a_claimed_tool_has_ended():
    log = []

    async def save(ctx: Context):
        await ctx.finish_reply()
        await asyncio.sleep(0.01)
        ctx.deps.append("saved")

    chat = TestClient(desk_with_session(log, save), caller=Caller("ann"))
    await chat.send("Go")
    await chat.approve()
    assert log == ["enter ann", "leave", "enter ann", "saved", "leave"]


async def test_deps_that_cannot_be_opened_leave_the_pause_open():
    log, broken = [], []
    chat = TestClient(desk_with_session(log, lambda ctx: ctx.deps.append("saved"), broken))
    await chat.send("Go")
    broken.append(True)
    assert refusal(await chat.approve()) == "tools-unavailable"
    broken.clear()
    await chat.approve()
    assert log.count("saved") == 1


async def test_a_question_may_have_a_json_schema():
    async def size(ctx: Context):
        return await ctx.ask(AMOUNT, "How much?")

    chat = TestClient(Agent("desk", calling(ToolCall("size")), tools=[size]))
    assert (await chat.send("Go")).interrupts[0].response_schema == AMOUNT
    assert refusal(await chat.answer({"amount": 101})) == "invalid-payload"
    assert results(await chat.answer({"amount": 7})) == ['{"amount":7}']


async def test_capabilities_list_only_what_the_caller_has():
    class ForAnn(Shelf):
        async def tools(self, ctx):
            return await super().tools(ctx) if ctx.deps == "ANN" else []

    @asynccontextmanager
    async def session(caller):
        yield caller.id.upper()

    tools = [
        Tool(lambda: 1, name="plain"),
        Tool(lambda: 1, name="gold", enabled=lambda ctx: ctx.deps == "BOB"),
        ForAnn(),
    ]
    agent, keys = Agent("desk", calling(), deps=session, tools=tools), {"ann": "a" * 32, "bob": "b" * 32}
    server, listed = Server(agent, api_keys=keys, secret="s" * 40, store="memory://"), {}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost") as http:
        for name, key in keys.items():
            reply = await http.get("/agents/desk/capabilities", headers={"Authorization": f"Bearer {key}"})
            listed[name] = [tool["name"] for tool in reply.json()["tools"]["items"]]
    await server.close()
    assert listed == {"ann": ["plain", "pay"], "bob": ["plain", "gold"]}
    assert [tool["name"] for tool in agent.capabilities()["tools"]["items"]] == ["plain"]
