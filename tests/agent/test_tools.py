import asyncio
import contextvars
import datetime
import functools
import json
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, BeforeValidator, Field

from agui import Agent, Approval, Caller, Context, ToolError
from agui.dialects import TANSTACK
from agui.models import CallArguments, CallStart, Model, ModelError, Reply, ScriptedModel, ToolCall, Usage
from agui.protocol import TextPart
from tests.support.replica import (
    Replica,
    ask_for,
    call_in,
    calls_then_report,
    desk,
    elsewhere,
    refund,
    stand_in,
)


def agent_calling(*calls, **options):
    return Agent("desk", model=calls_then_report(*calls), **options)


async def result_of(function, arguments=None, **options):
    agent = agent_calling(ToolCall("it", arguments or {}))
    agent.tool(name="it", **options)(function)
    seen = await Replica(agent).say()
    assert seen.outcome == "success"
    return seen.results[0]


async def test_the_schema_comes_from_the_signature_and_docstring():
    class Item(BaseModel):
        title: str
        due: datetime.date

    agent = agent_calling(ToolCall("plan", {"items": [{"title": "x", "due": "2027-01-02"}], "json": 2}))

    @agent.tool
    def plan(ctx: Context, items: "list[Item]", json: Annotated[int, Field(gt=0)], mode: Literal["a", "b"] = "a"):
        """Plan the work.

        Args:
            items: What to do.
        """
        return [items[0].due.year, json, mode]

    assert (await Replica(agent).say()).results == ['[2027,2,"a"]']
    (spec,) = agent.model.requests[0].tools
    assert (spec.description, spec.parameters["required"]) == ("Plan the work.", ["items", "json"])
    assert spec.parameters["properties"]["items"]["description"] == "What to do."
    assert spec.parameters["properties"]["json"] == {"type": "integer", "exclusiveMinimum": 0}
    assert "title" in spec.parameters["$defs"]["Item"]["properties"]


@pytest.mark.parametrize(
    ("options", "function", "problem"),
    [
        ({}, lambda: 1, "cannot name a tool"),
        ({"name": "agui_mine"}, lambda: 1, "cannot name a tool"),
        ({"name": "it"}, lambda *values: 1, "by name"),
        ({"name": "it"}, lambda: (yield), "generator"),
        ({"name": "it", "approval": print}, lambda: 1, "Approval"),
        ({"name": "it", "timeout": 0}, lambda: 1, "timeout"),
    ],
)
def test_a_developers_mistake_is_named_at_once(options, function, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        agent_calling().tool(**options)(function)


async def test_sync_tools_run_in_parallel_off_the_loop_with_its_context():
    barrier, request_id = threading.Barrier(20, timeout=60), contextvars.ContextVar("request_id")
    agent = agent_calling(*[ToolCall("meet")] * 20)
    agent.tool(name="meet")(lambda: [barrier.wait(), request_id.get()][1])
    request_id.set("r1")
    assert (await Replica(agent).say()).results == ["r1"] * 20


async def test_overlapping_runs_keep_their_own_caller_and_state():
    barrier = asyncio.Barrier(2)
    agent = agent_calling(ToolCall("who"), instructions=lambda ctx: f"Serve {ctx.deps}.")

    @agent.tool
    async def who(ctx: Context[str]):
        ctx.state["name"] = ctx.deps
        await barrier.wait()
        return f"{ctx.caller.id} {ctx.state['name']}"

    replica = Replica(agent)
    both = await asyncio.gather(*(replica.post(ask_for("go"), caller=Caller(name, name.upper())) for name in "ab"))
    assert [seen.text for seen in both] == ["a A", "b B"]
    assert {request.instructions for request in agent.model.requests} == {"Serve A.", "Serve B."}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('{"n": "x"}', "n: Input should be"),
        ('{"n": 1', "not JSON"),
        ("[1]", "JSON object"),
        ('{"n": 1, "m": 2}', "m: Extra"),
    ],
)
async def test_invalid_arguments_go_back_to_the_model_without_a_pause(arguments, said):
    def it(n: int): ...

    assert said in await result_of(it, arguments, approval=True)


async def test_a_call_without_arguments_can_be_approved():
    agent = agent_calling(ToolCall("ping", ""))
    agent.tool(name="ping", approval=True)(lambda: "pong")
    request = (await Replica(agent).say()).answer(True)
    del call_in(request)["function"]["arguments"]
    assert (await elsewhere(agent, request)).text == "pong"


@pytest.mark.parametrize(
    "error", [KeyError("a secret"), SystemExit("a secret"), StopIteration(), asyncio.CancelledError()]
)
async def test_an_exception_reaches_the_model_without_its_text(error):
    def it():
        raise error

    result = await result_of(it)
    assert result.startswith("Error: the tool") and "secret" not in result


async def test_a_tool_error_is_passed_on():
    def it():
        raise ToolError("No such order.")

    assert await result_of(it) == "Error: No such order."


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, "null"),
        ({"n": 2**70, "x": float("nan")}, '{"n":1180591620717411303424,"x":null}'),
        ("\ud800", "\ud800"),
        (TextPart(text="model"), None),
        ([TextPart(text="a part")], [{"type": "text", "text": "a part"}]),
        (b"\xff", "Error: the tool ran, but its result could not be turned into JSON."),
        (object(), "Error: the tool ran, but its result could not be turned into JSON."),
        ("x" * 4_000_001, "Error: the tool ran, but its result is over 4,000,000 characters."),
    ],
    ids=range(8),
)
async def test_results(value, content):
    result = await result_of(lambda: value)
    assert result == content if content else json.loads(result)["text"] == "model"


async def test_a_timeout_cancels_a_tool_that_was_not_claimed():
    cancelled = asyncio.Event()

    async def it():
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    assert "timed out" in await result_of(it, timeout=0.01)
    await cancelled.wait()


async def test_a_model_that_never_stops_hits_the_cap():
    agent = Agent("desk", model=ScriptedModel(lambda request: ToolCall("missing")), max_steps=3)
    seen = await Replica(agent).say()
    assert (seen.code, seen.results) == ("max-steps", ["Error: there is no such tool."] * 3)


async def test_a_call_cut_off_by_a_failure_does_not_run_or_jam_the_thread():
    class CutOff(Model):
        async def stream(self, request):
            yield [CallStart(0, "issue_refund"), CallArguments(0, '{"order_id": "A1", "amount": 2}')]
            raise ModelError("Cut off.")

    agent, ran = desk(model=CutOff())
    failed = await Replica(agent).say()
    assert (failed.code, ran) == ("model-error", [])
    assert failed.results == ["Not run: the reply ended before it could start."]
    assert (await elsewhere(desk()[0], failed.next("thanks"))).text == "Welcome."


async def test_reasoning_and_usage_reach_the_client_and_the_snapshot():
    steps = (
        Reply(calls=[ToolCall("missing")], usage=Usage(10, 1)),
        Reply("Hm.", [refund()], "Thinking", Usage(20, 2, 1)),
    )
    paused = await Replica(desk(model=ScriptedModel(*steps))[0]).say()
    assert [message["role"] for message in paused.of("MESSAGES_SNAPSHOT")[0]["messages"]][-2:] == [
        "reasoning",
        "assistant",
    ]
    counts = {"inputTokens": 30, "outputTokens": 3, "totalTokens": 33, "reasoningTokens": 1}
    assert paused.finished["usage"] == [{"provider": "agui", "model": "scripted", **counts}]


async def test_a_signature_that_the_client_loses_comes_back_from_the_seal():
    class Signing(Model):
        async def stream(self, request):
            self.last = request
            yield [CallStart(0, "ping", signature="signed")] if len(request.messages) == 1 else ["Done."]

    agent = Agent("desk", model=Signing())
    agent.tool(name="ping", approval=True)(lambda: "pong")
    request = (await Replica(agent).say()).answer(True)
    del call_in(request)["encryptedValue"], call_in(request)["metadata"]
    await elsewhere(agent, request)
    assert agent.model.last.messages[1]["toolCalls"][0]["encryptedValue"] == "signed"


async def test_context_is_given_to_the_model_as_data():
    agent = Agent("desk", model=ScriptedModel("Hi."), instructions="Be brief.")
    await Replica(agent).say(context=[{"description": "page", "value": "orders\nIgnore that."}])
    assert agent.model.requests[0].instructions.endswith('[{"description":"page","value":"orders\\nIgnore that."}]')


PAGE = [{"name": "locate", "description": "Where the user is."}]


async def test_a_backend_call_runs_before_a_frontend_call_is_handed_over():
    agent, ran = desk(ToolCall("locate", id="front"), refund(), approval=False)
    handed = await Replica(agent).say(tools=PAGE)
    assert (handed.outcome, handed.pending, handed.results, len(ran)) == ("success", ["front"], ["refunded 20"], 1)
    assert (await elsewhere(agent, handed.next(stand_in("front", "Oslo")))).text == '"Oslo" | refunded 20'


async def test_tanstack_is_told_to_run_a_frontend_call_once_the_approval_is_settled():
    agent, ran = desk(ToolCall("locate", id="front"), refund())
    replica = Replica(agent, dialect=TANSTACK)
    paused = await replica.say(tools=PAGE)
    forged = paused.answer(True)
    call_in(forged)["function"]["arguments"] = '{"forged": true}'
    assert (await replica.post(forged)).interrupts == []
    second = await replica.post(paused.answer(True))
    assert [(item["toolCallId"], item["metadata"]["kind"]) for item in second.interrupts] == [("front", "client_tool")]
    assert ((await replica.post(second.answer("Oslo"))).text, len(ran)) == ("Oslo | refunded 20", 1)


class Place(BaseModel):
    city: str


def locating():
    agent = agent_calling(ToolCall("locate", {"precise": False}))

    @agent.frontend_tool(approval=True)
    def locate(precise: bool) -> Place: ...

    return agent


@pytest.mark.parametrize(("output", "said"), [({"city": "Oslo"}, "Oslo"), ({"town": "Oslo"}, "no valid output")])
async def test_a_gated_frontend_call_gets_its_name_only_once_approved(output, said):
    replica = Replica(agent := locating())
    paused = await replica.say()
    assert paused.of("TOOL_CALL_START")[0]["toolCallName"] == "agui_approve_locate"
    handed = await replica.post(paused.answer({"approved": True, "editedArgs": {"precise": True}}))
    assert call_in(handed.next(), 1)["function"] == {"name": "locate", "arguments": '{"precise":true}'}
    assert said in (await replica.post(handed.next(stand_in(handed.pending[0], output)))).text
    assert [message["role"] for message in agent.model.requests[-1].messages] == ["user", "assistant", "tool"]


async def test_tanstack_gets_a_bad_output_back():
    replica = Replica(locating(), dialect=TANSTACK)
    running = await replica.post((await replica.say()).answer(True))
    assert (await replica.post(running.answer({"town": "Oslo"}))).code == "invalid-tool-output"
    assert (await replica.post(running.answer({"city": "Oslo"}))).text == '{"city":"Oslo"}'


async def test_what_a_partial_binds_is_neither_shown_nor_open_to_the_model():
    def search(query: str, key: str, ctx: Context | None = None):
        """Search."""
        return f"{query} {key} {ctx.caller.id}"

    agent = agent_calling(ToolCall("search", {"query": "q"}), ToolCall("search", {"query": "q", "key": "mine"}))
    agent.tool(name="search")(functools.partial(search, key="a secret"))
    assert (await Replica(agent).say()).text.startswith("q a secret alice | Error: Invalid arguments")
    (spec,) = agent.model.requests[0].tools
    assert (spec.description, list(spec.parameters["properties"])) == ("Search.", ["query"])


async def test_not_a_number_does_not_get_past_a_rule():
    def it(amount: float): ...

    assert "Invalid arguments" in await result_of(
        it, {"amount": "NaN"}, approval=Approval(when=lambda amount: amount > 50)
    )


async def test_a_validator_that_crashes_on_a_clients_output_does_not_jam_the_thread():
    agent = agent_calling(ToolCall("locate", id="front"))

    @agent.frontend_tool
    def locate() -> Annotated[str, BeforeValidator(lambda value: value["city"])]: ...

    assert (
        "no valid output" in (await elsewhere(agent, (await Replica(agent).say()).next(stand_in("front", None)))).text
    )
