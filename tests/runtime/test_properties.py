"""Seeded: no edit of a seal or its call runs a tool, and no model or tool breaks the stream."""

import asyncio
import json
import random
import string

import pytest

from agui import After, Agent, Context, Limits, ToolError
from agui.dialects import STANDARD, TANSTACK
from agui.models import CallArguments, CallStart, Model, ModelError, Reasoning, Usage
from tests.agent.strict import assert_strict
from tests.support.replica import (
    CANCEL,
    Replica,
    ask_for,
    call_in,
    desk,
    elsewhere,
    entry,
    refund,
    stand_in,
)

ALPHABET = string.ascii_letters + string.digits + '-_.=+/ \n"{}é\ud800'


def mutated(text, chance):
    while True:
        start = chance.randrange(len(text) + 1)
        noise = "".join(chance.choices(ALPHABET, k=chance.choice([0, 1, 1, 1, 4])))
        if (changed := text[:start] + noise + text[start + chance.choice([0, 1, 1, 5, 999]) :]) != text:
            return changed


@pytest.mark.parametrize("seed", range(4))
async def test_no_edit_of_a_seal_or_its_call_makes_a_tool_run(seed):
    chance = random.Random(seed)
    agent, ran = desk(refund("A1"), refund("B2"))
    paused = await Replica(agent).say()
    for _ in range(150):
        request, which = paused.answer(True, True), chance.randrange(2)
        call = call_in(request, which)
        targets = [(request["resume"][which], "interruptId")] * 4 + [(call, "id"), (request, "threadId")]
        holder, key = chance.choice([*targets, (call["function"], "name"), (call["function"], "arguments")])
        holder[key] = mutated(holder[key], chance) or "x"
        assert (await elsewhere(agent, request)).code == "unknown-interrupt"
    assert ran == []
    await elsewhere(agent, paused.answer(True, True))
    assert len(ran) == 2


async def test_no_other_last_character_spells_the_same_seal():
    for padding in range(3):
        agent, ran = desk(refund(id="c" * (padding + 1)))
        paused = await Replica(agent).say()
        token = paused.interrupts[0]["id"]
        for last in set(string.ascii_letters + string.digits + "-_") - {token[-1]}:
            await elsewhere(agent, paused.next(resume=[entry(token[:-1] + last, True)]))
        assert ran == []


class Erratic(Model):
    NAMES = (
        "plain",
        "gated",
        "asks",
        "helper",
        "page",
        "guarded_page",
        "missing",
        "",
        "agui_result",
        "agui_approve_page",
    )

    def __init__(self, chance, seen):
        self.chance, self.seen = chance, seen

    async def stream(self, request):
        self.seen.append(request.messages)
        pick = self.chance.choice
        for _ in range(pick([0, 1, 2, 4])):
            index, batch = self.chance.randrange(3), []
            for _ in range(pick([0, 1, 3])):
                arguments = pick(["{}", "{}", "", '{"task": "x"}', '{"task": "x"}', "{", "[]", "\ud800"])
                batch += pick(
                    [
                        [pick(["", " ", "text\u2028", "\ud83d"])],
                        [Reasoning(pick(["", "hm"]), pick([None, "signed"]))],
                        [Usage(pick([None, 3]), 2)],
                        *[
                            [
                                CallStart(
                                    index, pick(self.NAMES), pick([None, "", "same", "sub_1"]), pick([None, "s"])
                                ),
                                CallArguments(index, arguments),
                            ]
                        ]
                        * 4,
                    ]
                )
                index += 3
            yield batch
            if self.chance.random() < 0.05:
                raise pick([ModelError("No."), RuntimeError("a secret"), asyncio.CancelledError(), TimeoutError()])
        if self.chance.random() < 0.02:
            yield [pick([None, CallArguments(99, "x")])]


def erratic_agent(chance, seen, approved, depth=0):
    limits = Limits(model_calls=3, tool_calls=2) if chance.random() < 0.3 else None
    agent = Agent("erratic", model=Erratic(chance, seen), max_steps=6, limits=limits)

    async def plain(ctx: Context, task: str = ""):
        if ctx.approval:
            approved.append(ctx.call_id)
        await ctx.progress("working")
        ctx.state[chance.choice(["a/b", "~", "n"])] = chance.choice([1, True, [1, 2], [2, 1, 3], None, {}])
        await asyncio.sleep(0)
        if chance.random() < 0.3:
            raise chance.choice([ValueError("a secret"), ToolError("No."), SystemExit(), asyncio.CancelledError()])
        return chance.choice([None, "", b"\xff", object(), float("nan"), 2**70, "\ud800", {1: {2}}, iter([])])

    async def asks(ctx: Context, task: str = ""):
        return await ctx.ask(bool, "Sure?")

    def guarded_page(task: str = "") -> str: ...

    agent.tool(plain)
    agent.tool(name="gated", approval=True)(plain)
    agent.tool(asks)
    agent.frontend_tool(approval=True)(guarded_page)
    if depth < 2:
        agent.subagent(erratic_agent(chance, seen, approved, depth + 1), name="helper", approval=chance.random() < 0.2)
    if chance.random() < 0.3:

        @agent.after_model(buffer_text=chance.random() < 0.5)
        def judge(ctx, reply):
            some = {call.id: "why" for call in reply.calls if chance.random() < 0.5}
            return chance.choice([None, After(deny=some), After(require_approval=some), After(retry="Again.")])

    return agent


@pytest.mark.parametrize("seed", range(150))
async def test_no_model_or_tool_breaks_the_stream_the_history_or_run_once(seed):
    chance, histories, approved = random.Random(seed), [], []
    replica = Replica(erratic_agent(chance, histories, approved), dialect=chance.choice([STANDARD, TANSTACK]))
    request = ask_for("go", tools=[{"name": "page", "description": "In the page."}], state={})
    for _ in range(8):
        seen = await replica.post(request)  # Checks the stream.
        assert "a secret" not in json.dumps(seen.events)
        assert seen.code not in ("invalid-event", "unknown-interrupt", "conflict", "stale", "incomplete-batch")
        if request.get("resume") and chance.random() < 0.3:
            await replica.post(request)
        outputs = [stand_in(call_id, "output") for call_id in seen.pending]
        answers = [chance.choice([True, True, True, False, CANCEL]) for _ in seen.interrupts]
        request = seen.answer(*answers) if answers else seen.next(*outputs or ["more"])
    assert len(approved) == len(set(approved))
    for history in histories:
        assert_strict(history)
