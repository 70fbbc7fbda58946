"""Each resume here goes to a replica with an empty store, unless the test is about the store."""

import asyncio
import functools
import itertools
import os
import time
import uuid
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from agui import Agent, AskCancelled, Context, Question
from agui.interrupts import read_binding
from agui.models import ScriptedModel, ToolCall
from tests.support.replica import (
    CANCEL,
    Replica,
    calls_then_report,
    elsewhere,
)


class Seat(BaseModel):
    row: int

    @field_validator("row")
    @classmethod
    def not_unlucky(cls, row):
        if row == 13:
            raise ValueError("there is no row 13")
        return row


@dataclass
class Quote:
    price: int


def with_tool(function, arguments=None, **options):
    agent = Agent("desk", model=calls_then_report(ToolCall("it", arguments or {})))
    agent.tool(name="it", **options)(function)
    return agent


async def converse(agent, *answers):
    seen = await Replica(agent).say()
    for answer in answers:
        seen = await elsewhere(agent, seen.answer(answer))
    return seen


def booking(**options):
    effects, keys = [], []

    def fetch_quote(flight) -> Quote:
        effects.append("quote")
        return Quote(len(flight))

    async def book(ctx: Context, flight: str):
        keys.append(ctx.idempotency_key)
        quote = await ctx.once("quote", fetch_quote, flight)
        seat = await ctx.ask(Seat, f"Seat at {quote.price}?", key="seat")
        meal = await ctx.ask(str, "Meal?", choices=["fish", "pasta"])
        effects.append("buy")
        return f"{flight} {seat.row} {meal}"

    return with_tool(book, {"flight": "X1"}, **options), effects, keys


async def test_once_and_two_questions():
    agent, effects, keys = booking()
    first = await Replica(agent).say()
    (interrupt,) = first.interrupts
    assert (interrupt["reason"], interrupt["message"], read_binding(interrupt).kind) == (
        "input_required",
        "Seat at 2?",
        "question",
    )
    done = await elsewhere(agent, (await elsewhere(agent, first.answer({"row": 4}))).answer("fish"))
    assert (done.text, effects, len(keys), len(set(keys))) == ("X1 4 fish", ["quote", "buy"], 3, 1)
    await Replica(agent).say()
    assert len(set(keys)) == 2


@pytest.mark.parametrize("snapshots", [True, False])
async def test_an_approved_and_edited_tool_may_go_on_to_ask(snapshots):
    agent, effects, _ = booking(approval=True)
    seen = await Replica(agent).say()
    for answer in ({"approved": True, "editedArgs": {"flight": "Y22"}}, {"row": 4}, "pasta"):
        seen = await elsewhere(agent, seen.answer(answer), snapshots=snapshots)
    assert (seen.text, effects) == ("Y22 4 pasta", ["quote", "buy"])


async def test_the_first_answer_sent_twice_opens_no_second_way():
    agent, effects, _ = booking()
    replica = Replica(agent)
    first = await replica.say()
    one, two = [await replica.post(first.answer({"row": 4})) for _ in range(2)]
    assert (await replica.post(first.answer({"row": 5}))).code == "conflict"
    assert (await replica.post(one.answer("fish"))).text == "X1 4 fish"
    assert (await replica.post(two.answer("fish"))).text == "X1 4 fish"
    three = await replica.post(first.answer({"row": 4}))
    assert (await replica.post(three.answer("pasta"))).code == "conflict"
    assert effects == ["quote", "buy"]


@pytest.mark.parametrize(
    ("kind", "options", "bad", "good"),
    [
        (str, {}, 5, ""),
        (bool, {}, "yes", False),
        (Literal["a", "b"], {}, "c", "b"),
        (list[str], {"choices": ["a", "b"]}, ["a", "c"], ["b", "a"]),
        (Seat, {}, {"row": "four"}, {"row": 4}),
        (Seat, {}, {"row": 13}, {"row": 4}),
    ],
)
async def test_a_bad_answer_is_asked_again(kind, options, bad, good):
    got = []

    async def it(ctx: Context):
        got.append(await ctx.ask(kind, "Well?", **options))

    again = await converse(agent := with_tool(it), bad)
    assert (again.faults, got) == (["invalid-payload"], [])
    await elsewhere(agent, again.answer(good))
    assert got == [Seat(**good) if kind is Seat else good]


async def test_a_cancel_raises_in_the_tool_unless_it_has_expired(monkeypatch):
    entered = []

    async def it(ctx: Context):
        entered.append(1)
        try:
            return await ctx.ask(str, "Name?", key="name", expires_in=60)
        except AskCancelled as cancelled:
            return f"no {cancelled.key}"

    paused = await converse(agent := with_tool(it))
    assert (await elsewhere(agent, paused.answer(CANCEL))).text == "no name"
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 120)
    assert (await elsewhere(agent, paused.answer(CANCEL))).text.startswith("Stopped")
    assert len(entered) == 2


async def catching(ask):
    try:
        return await ask()
    except Exception:
        return "swallowed"


async def catching_everything(ask):
    try:
        return await ask()
    except BaseException:
        return "swallowed"


async def gathering(ask):
    return (await asyncio.gather(ask(), asyncio.sleep(0), return_exceptions=True))[0]


async def grouping(ask):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(ask())
    return task.result()


@pytest.mark.parametrize("wrap", [catching, catching_everything, gathering, grouping])
async def test_nothing_swallows_the_pause(wrap):
    async def it(ctx: Context):
        return await wrap(lambda: ctx.ask(str, "Name?"))

    assert (await converse(with_tool(it), "Ada")).text == "Ada"


async def test_a_sync_tool_can_ask():
    def it(ctx: Context):
        try:
            return ctx.wait(ctx.ask(str, "Name?"))
        except Exception:
            pytest.fail("the pause was caught")

    assert (await converse(with_tool(it), "Ada")).text == "Ada"


async def test_work_in_flight_beside_a_question_finishes_and_is_not_repeated():
    effects = []

    async def slow():
        effects.append("began")
        await asyncio.sleep(0.02)
        return Quote(7)

    async def it(ctx: Context):
        quote, first, last = await asyncio.gather(ctx.once("q", slow), ctx.ask(str, "First?"), ctx.ask(str, "Last?"))
        return f"{quote.price} {first} {last}"

    agent = Agent("desk", model=calls_then_report(ToolCall("it"), ToolCall("sibling")), tools=[it])
    agent.tool(name="sibling")(lambda: effects.append("sibling"))
    assert (await converse(agent, "A", "B")).text == "7 A B | null"
    assert sorted(effects) == ["began", "sibling"]


async def test_a_question_that_keeps_changing_is_given_up():
    prices = itertools.count()

    async def it(ctx: Context):
        return await ctx.ask(bool, f"Pay {next(prices)}?", key="pay")

    agent = with_tool(it)
    assert (await converse(agent, True)).interrupts[0]["message"] == "Pay 1?"
    assert "changed each time" in (await converse(agent, *[True] * 4)).text


@pytest.mark.parametrize(
    ("value", "fits"),
    [("a" * 500_000, True), ("a" * 2_000_000, False), (os.urandom(60_000).hex(), False)],
    ids=range(3),
)
async def test_what_a_seal_carries_is_compressed_and_limited(value, fits):
    async def it(ctx: Context):
        await ctx.once("big", lambda: value)
        await ctx.ask(bool, "Sure?")

    seen = await converse(with_tool(it))
    assert (
        len(seen.interrupts[0]["id"]) < 2000
        if fits
        else (seen.code, "limit" in seen.error["message"]) == ("pause-too-large", True)
    )


class Wanted(BaseModel):
    question: str


def seating(*steps, **options):
    contract = {key: options.pop(key) for key in ("version", "required") if key in options}
    question = Question("seat", request=Wanted, answer=Seat, description="Ask for a seat.", **contract)
    agent = Agent("desk", model=ScriptedModel(*steps), questions=[question], **options)
    agent.tool(name="look")(lambda: "seen")
    return agent, question


ASK = ToolCall("agui_ask_seat", {"question": "Which row?"})


async def test_the_model_asks_between_ordinary_tools():
    agent, _ = seating(ToolCall("look"), [ASK, ToolCall("look")], ToolCall("look"), "Done.")
    paused = await converse(agent, {"row": 13})
    assert (paused.faults, read_binding(paused.interrupts[0]).contract) == (["invalid-payload"], "seat")
    done = await elsewhere(agent, paused.answer({"row": 4}))
    assert done.results == ['{"row":4}', "seen"]
    assert done.finished["metadata"]["agui:questions"] == [
        {"name": "seat", "version": 1, "request": {"question": "Which row?"}, "answer": {"row": 4}}
    ]


async def test_misuse_and_the_cap_are_tool_errors():
    agent, _ = seating(ToolCall("agui_ask_seat", {}), ASK, ASK, "Done.", max_questions=1)
    done = await converse(agent, {"row": 4})
    results = [message["content"] for message in done.messages if message["role"] == "tool"]
    assert [text[:20] for text in results] == ["Error: Invalid argum", '{"row":4}', "Error: no more quest"]
    assert [tool.name for tool in agent.model.requests[-1].tools] == ["look"]


async def test_a_required_question_is_insisted_on():
    assert (await converse(seating("No need.", ASK, "Done.", required=True)[0], {"row": 4})).text == "Done."
    assert (await converse(seating("No.", "No.", "No.", required=True)[0])).code == "question-not-asked"


@pytest.mark.parametrize("call", [ASK, ToolCall("from_code")])
async def test_a_pause_from_another_contract_version_is_stale(call):
    def deployed(version):
        agent, question = seating(call, version=version)

        @agent.tool
        async def from_code(ctx: Context):
            return await ctx.ask(question, Wanted(question="Row?"))

        return agent

    refused = await elsewhere(deployed(2), (await converse(deployed(1))).answer({"row": 4}))
    assert refused.code == "stale"
    assert "Not run" not in refused.results[0]


class Aliased(BaseModel):
    price: int = Field(serialization_alias="Price")


def wrongly_annotated() -> int:
    return Quote(1)


@pytest.mark.parametrize(
    "make",
    [
        uuid.uuid4,
        datetime.now,
        lambda: Decimal("1.10"),
        lambda: [Seat(row=1)],
        lambda: Aliased(price=1),
        lambda: (1, "a"),
        wrongly_annotated,
    ],
)
async def test_a_value_comes_back_from_once_as_it_went_in(make):
    made, got = [], []

    @functools.wraps(make, assigned=["__annotations__"] if make is wrongly_annotated else [], updated=[])
    def watched():
        made.append(make())
        return made[0]

    async def it(ctx: Context):
        got.append(await ctx.once("value", watched))
        await ctx.ask(bool, "Sure?")

    await converse(with_tool(it), True)
    assert got == made * 2


class Login(BaseModel):
    password: SecretStr


async def test_once_refuses_a_value_that_it_would_damage(caplog):
    async def it(ctx: Context):
        return await ctx.once("login", lambda: Login(password="a secret"))

    assert (await converse(with_tool(it))).text == "Error: the tool failed (TypeError)."
    assert "ctx.once cannot keep this Login" in caplog.text


async def test_a_pattern_that_only_pydantic_can_read_is_still_enforced():
    async def it(ctx: Context):
        return await ctx.ask(Annotated[str, Field(pattern=r"^\p{L}+$")], "Name?")

    assert (await converse(with_tool(it), "123", "Zoë")).text == "Zoë"
