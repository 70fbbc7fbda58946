"""The same generated conversations on each framework alone and behind the proxy.

Each conversation has one right outcome, which `expected` works out. The proxy must reach it wherever the framework
alone does, and elsewhere too, but for the faults that docs/proxy.md leaves to the upstream.
"""

import json
import os
import random
import uuid
from typing import NamedTuple

import agents
import pytest

from agui.protocol.fold import Fold
from tests.proxy.lab import CONFETTI, IMAGE, PDF, attached
from tests.proxy.mock_model import HANDOFF, SPLITS, calls_in, text_of
from tests.proxy.thread import APPROVE, DENY, Reply, Thread, over_http, result_message, user

CONVERSATIONS = int(os.environ.get("AGUI_TEST_PROXY_CONVERSATIONS", len(SPLITS) + 1))
WAYS = {
    "pydantic": ["pydantic", "pydantic-local"],
    "langgraph-outcome": ["langgraph", "langgraph-outcome-local"],
    "langgraph-subgraph": ["langgraph-subgraph", "langgraph-subgraph-local"],
    "langgraph-router": ["langgraph-router", "langgraph-router-local"],
    "openai-agents": ["openai-agents-local"],
    "openai-agents-handoff": ["openai-agents-handoff-local"],
    "microsoft": ["microsoft"],
    "tanstack": ["tanstack"],
}


class Turn(NamedTuple):
    how: str
    """new, regenerate, edit (under a new id) or edit-in-place."""
    script: str
    attachment: dict | None = None
    approvals: tuple | None = ()
    """None leaves the pause open."""

    @property
    def content(self):
        return attached(self.script, self.attachment) if self.attachment else self.script


class Outcome(NamedTuple):
    refunds: list
    history: list
    heard: list
    """The user's messages that the model was last sent."""


def generate(framework, seed):
    chance, split, turns = random.Random(f"{framework} {seed}"), f"split:{SPLITS[seed % len(SPLITS)]}", []
    is_calm = seed % 5 < 2  # Most others hold something that a framework alone gets wrong.
    for number in range(3):
        is_open = bool(turns) and turns[-1].approvals is None
        how = chance.choice(["regenerate", "edit", "edit-in-place"] + ["new"] * 4 * (not is_open)) if turns else "new"
        how = "new" if is_calm else how
        if how == "regenerate":
            script, attachment = turns[-1].script, turns[-1].attachment
        else:
            first, second = f"refund:{number + 1}0", f"refund:{number + 1}5"
            plans = ["", "fail", "lookup", "lookup fail-after", first, f"{first} {second}", f"lookup {first}"]
            plans += [] if "langgraph" in framework else ["confetti"]
            plan = chance.choice(plans if number else plans[4:]) if seed else "lookup" * (number % 2)
            script = f"T{number} {split} {plan} {chance.choice(['', 'preamble'])}".strip()
            attachment = chance.choice([None, None, None, IMAGE, IMAGE if is_calm else PDF]) if number else None
        approvals = tuple(chance.random() < 0.7 for _ in range(script.count("refund:")))
        is_left = approvals and "lookup" not in script and number < 2 and not is_calm and chance.random() < 0.25
        turns.append(Turn(how, script, attachment, None if is_left else approvals))
    return [*turns, Turn("new", f"T3 {split}")]


def expected(turns):
    refunds, told = [], []
    for turn in turns:
        words, calls = turn.script.split(), calls_in(turn.script)
        if turn.how != "new":
            told.pop()
        told.append(lines := [("user", turn.script)])
        if turn.attachment is PDF or "fail" in words or turn.approvals is None:
            continue
        if calls and "preamble" in words:
            lines.append(("assistant", "One moment."))
        approvals = iter(turn.approvals)
        for name, arguments in calls:
            ran = name != "issue_refund" or next(approvals)
            lines.append((name, arguments, [ran]))
            refunds += [("A1", arguments["amount"])] if ran and name == "issue_refund" else []
        if "fail-after" not in words:
            lines.append(("assistant", f"{'Done with' if calls else 'Reply to'} {words[0]}."))
    return Outcome(sorted(refunds), [line for lines in told for line in lines], [lines[0][1] for lines in told])


def history_of(messages):
    """Each call has its arguments and, for each of its results, whether that is the tool's own."""
    lines = []
    for message in messages:
        if message["role"] in ("user", "assistant") and message.get("content"):
            lines.append((message["role"], text_of(message["content"])))
        for call in message.get("toolCalls", ()):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            results = [str(one["content"]) for one in messages if one.get("toolCallId") == call["id"]]
            ran = [any(word in result for word in ("refunded", "delivered", "thrown")) for result in results]
            if name not in (HANDOFF, "confirm_changes"):
                lines.append((name, json.loads(arguments) if arguments.endswith("}") else arguments, ran))
    return lines


class BareThread(Thread):
    """Speaks each adapter's own dialect, and takes whatever it sends."""

    async def resume(self, *answers):
        resume = [{"interruptId": one["id"], **entry} for one, entry in zip(self.interrupts, answers, strict=False)]
        if resume and "langgraph" in self.interrupts[0].get("metadata", {}):
            decisions = [{"type": "approve" if entry is APPROVE else "reject"} for entry in answers]
            resume = [resume[0] | {"payload": {"decisions": decisions}}]
        request = {"state": {}, "forwardedProps": {}, **self.fields, "runId": uuid.uuid4().hex}
        request |= {"resume": resume, "parentRunId": self.run_id} if resume else {}
        reply, fold = Reply(await self.post(request | {"messages": self.messages})), Fold(self.messages)
        for event in reply.events:
            fold.apply(event)
        self.messages, self.interrupts, self.run_id = fold.messages(), reply.interrupts, request["runId"]
        return reply


async def play(thread, turns):
    thread.fields["tools"] = [CONFETTI]
    for turn in turns:
        message = user(turn.content)
        if turn.how != "new":
            last = max(at for at, one in enumerate(thread.messages) if one["role"] == "user")
            message["id"] = message["id"] if turn.how == "edit" else thread.messages[last]["id"]
            del thread.messages[last:]
        thread.messages.append(message)
        await thread.resume()
        if turn.approvals and thread.interrupts and turn.attachment is not PDF:
            await thread.resume(*(APPROVE if approved else DENY for approved in turn.approvals))
        elif "confetti" in turn.script and thread.calls and not thread.results_of(thread.calls[-1]):
            thread.messages.append(result_message(thread.calls[-1]["id"], "thrown"))
            await thread.resume()
    return history_of(thread.messages)


async def play_on_the_sdk(agent, turns):
    """The OpenAI Agents SDK has no adapter, so its own runner holds the conversation."""

    @agents.function_tool
    def confetti(colour: str) -> str:
        return "thrown"

    desk = (agent.handoffs or [agent])[0]
    desk = desk.clone(tools=[*desk.tools, confetti])
    agent, items = agent.clone(handoffs=[desk]) if agent.handoffs else desk, []
    for turn in turns:
        if turn.how != "new":
            del items[max(at for at, item in enumerate(items) if item.get("role") == "user") :]
        content = [{"type": "input_text", "text": turn.script}]
        if turn.attachment:
            url = "data:{mimeType};base64,{value}".format(**turn.attachment["source"])
            file = {"type": "input_file", "file_data": url, "filename": "a.pdf"}
            content.append(file if turn.attachment is PDF else {"type": "input_image", "image_url": url})
        result = await _finished(agent, [*items, {"role": "user", "content": content}])
        if result.interruptions and turn.approvals:
            state = result.to_state()
            for item, approved in zip(result.interruptions, turn.approvals, strict=True):
                (state.approve if approved else state.reject)(item)
            result = await _finished(agent, state)
        items = result.to_input_list()
    return history_of([_as_message(item) for item in items])


async def _finished(agent, given):
    result = agents.Runner.run_streamed(agent, given)
    try:
        async for _ in result.stream_events():
            pass
    except Exception as error:
        assert "refused" in str(error)
    return result


def _as_message(item):
    if item.get("type") == "function_call":
        return {"role": "assistant", "toolCalls": [{"id": item["call_id"], "function": item}]}
    if item.get("type") == "function_call_output":
        return {"role": "tool", "toolCallId": item["call_id"], "content": item["output"]}
    return item


def is_left_to_the_upstream(framework, turns):
    if framework in ("langgraph-subgraph", "langgraph-router"):
        # A subgraph that fails sends no snapshot, then or later, with the arguments that its stream lost.
        return any("fail-after" in turn.script and "split:apart" not in turn.script for turn in turns)
    return framework == "microsoft" and any(len(set(turn.approvals or ())) > 1 for turn in turns)


@pytest.mark.parametrize("framework", WAYS)
async def test_the_proxy_is_never_worse_than_the_framework_alone(lab, framework):
    async def outcome(playing):
        history = await playing
        return Outcome(sorted(lab.refunds()), history, lab.model.heard())

    compared = judged = 0
    for seed in range(CONVERSATIONS):
        turns = generate(framework, seed)
        right = expected(turns)
        if framework.startswith("openai"):
            bare = await outcome(play_on_the_sdk(lab.agent(framework), turns))
        else:
            bare = await outcome(play(BareThread(over_http(await lab.url(framework))), turns))
        compared += bare == right
        if bare == right or not is_left_to_the_upstream(framework, turns):
            judged += 1
            for way in WAYS[framework]:
                assert await outcome(play(await lab.thread(way), turns)) == right, (way, seed, turns)
    print(f"{framework}: of {CONVERSATIONS}, right alone {compared}, right behind the proxy {judged}")
    assert compared, "the framework alone never reached the expected outcome, so nothing vouches for it"
