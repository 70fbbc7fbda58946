"""Random votes, edits and grants, with the mishaps of test_machine.py, judged by the five rules.

Here no single answer decides a call, so the judge counts people: for each start, those who had sent an approval of
exactly these arguments. AGUI_TEST_RULES_EXAMPLES and AGUI_TEST_RULES_SEED apply.
"""

import asyncio
import sys
from dataclasses import dataclass, field
from itertools import count
from math import inf
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from agui import Agent, Approval, Context
from agui.models import ScriptedModel, ToolCall
from agui.stores import MemoryStore
from tests.rules.clock import Clock
from tests.rules.desk import Deploy
from tests.rules.facts import MANAGER, REQUESTER, STRANGER, Facts
from tests.rules.process import KEYS, Process
from tests.rules.test_machine import BACK, EXAMPLES, MISHAPS, SEED

APPROVERS = {"wire": {REQUESTER, MANAGER, STRANGER}, "refund": {MANAGER}, "audit": {STRANGER}, "tip": {REQUESTER}}
GRANT_SECONDS = 3600
SETTLING_SECONDS = 30


def needed(tool, amount):
    return 1 if tool != "wire" or amount < 100 else 2 if amount < 500 else 3


@dataclass(eq=False)
class Sent:
    """One person's answer to one call."""

    who: str
    ref: int
    verb: str
    shown: int
    amount: int
    began: float
    ended: float = inf
    counted: bool = False
    """They were told that it was recorded as a vote."""
    accepted: bool = False


@dataclass
class Record:
    sent: list = field(default_factory=list)
    starts: list = field(default_factory=list)
    revoked: list = field(default_factory=list)
    """When each revocation began and ended."""
    results: set = field(default_factory=set)
    batches: dict = field(default_factory=dict)
    """For each call that was listed, the tool of each in its batch."""


class Bank:
    """The world of this machine. `Process` needs its facts, clock, store, dialect, `make_agent` and `spawn`."""

    dialect = "standard"

    def __init__(self):
        self.facts, self.clock, self.store, self.record = Facts(True, False), Clock(), MemoryStore(), Record()
        self.seen = []
        """Each batch as the requester's inbox ever listed it."""
        self.thread, self._numbers, self._tasks, self._clients = "main", count(), [], []
        self._processes = []
        self._process = self._start()

    def _start(self):
        self._processes.append(Process(self, Deploy()))
        return self._processes[-1]

    def make_agent(self, deploy):
        """For the process that is starting."""
        number = len(self._processes)

        def think(request):
            last = request.messages[-1]
            orders = [order.split() for order in last["content"].split(", ") if last["role"] == "user" and " " in order]
            return [ToolCall(tool, {"ref": next(self._numbers), "amount": int(size)}) for tool, size in orders] or "Hi."

        def add(tool, approval):
            @agent.tool(name=tool, approval=approval)
            async def act(ctx: Context, ref: int, amount: int) -> str:
                await self._processes[number].step()
                by, now = set(ctx.approval.approved_by), self.clock.now()
                self.record.starts.append(SimpleNamespace(tool=tool, ref=ref, amount=amount, by=by, at=now))
                self.facts.calls.append(SimpleNamespace(starts=self.record.starts[-1:]))
                await asyncio.sleep(1)
                await self._processes[number].step()
                return f"done for {amount}"

        agent = Agent("desk", model=ScriptedModel(think))
        add("wire", Approval(approver=lambda: True, count=lambda amount: needed("wire", amount)))
        add("refund", Approval(approver=lambda caller: caller.id == MANAGER))
        add("audit", Approval(approver=lambda caller: caller.id == STRANGER))
        add("tip", Approval(remember="caller", expires_in=GRANT_SECONDS))
        return agent

    def spawn(self, coroutine):
        self._tasks.append(asyncio.ensure_future(coroutine))
        return self._tasks[-1]

    async def _ask(self, method, path, body=None, **query):
        status, reply, _ = await self._process.http(REQUESTER, method, path, body, query=query, on_event=len)
        assert status != 500, (path, reply)
        return reply or {}

    def _post(self, who, path, body, mishap, sent=()):
        process, left, struck = self._process, asyncio.Event(), asyncio.Event()

        def strike():
            struck.set()
            if mishap.kind in ("die", "shut-down"):
                self._process = self._start()
            if mishap.kind == "shut-down":
                self.spawn(process.server.close())
            process.dead = mishap.kind == "die"
            for owner, _, gone in self._clients:
                if (owner is process and process.dead) or (gone is left and mishap.kind == "stop"):
                    gone.set()

        async def exchange():
            status, reply, _ = await process.http(who, "POST", path, body, on_event=len, left=left)
            assert status != 500, (path, reply)
            for one in sent:
                one.ended, one.accepted = self.clock.now(), status == 202
                one.counted = one.accepted and "waiting" in (reply or {})

        async def attend():
            process.arm(mishap, strike)
            self._clients.append((process, client := self.spawn(exchange()), left))
            if mishap and (mishap.hurry or mishap.kind == "overlap"):
                await asyncio.wait([client, self.spawn(struck.wait())], timeout=900, return_when="FIRST_COMPLETED")
                process.arm(None)
            else:
                await self._settle()

        self.clock.run(attend())

    async def _settle(self):
        await asyncio.wait_for(asyncio.gather(*(client for _, client, _ in self._clients)), 900)
        self._clients.clear()
        await asyncio.sleep(SETTLING_SECONDS / 2)
        self._process.arm(None)
        await asyncio.sleep(SETTLING_SECONDS / 2)
        batches = {}
        for item in (await self._ask("GET", "/interrupts"))["interrupts"]:
            batches.setdefault(item["batchId"], []).append(item)
        for items in batches.values():
            tools = {item["metadata"]["input"]["ref"]: item["metadata"]["toolName"] for item in items}
            self.record.batches |= dict.fromkeys(tools, tools)
            if [item["id"] for item in items] not in ([item["id"] for item in known] for known in self.seen):
                self.seen.append(items)
        self.messages = (await self._ask("GET", f"/threads/{self.thread}")).get("messages", [])
        calls = {call["id"]: call["function"] for one in self.messages for call in one.get("toolCalls", ())}
        self.record.results |= {
            (int(calls[one["toolCallId"]]["arguments"].split(":")[1].partition(",")[0]), one["content"], self.thread)
            for one in self.messages
            if one["role"] == "tool"
        }

    # The moves

    def send(self, text, mishap=None):
        self.clock.run(self._settle())
        message = {"id": f"message-{next(self._numbers)}", "role": "user", "content": text}
        body = {"threadId": self.thread, "runId": f"run-{next(self._numbers)}", "messages": [*self.messages, message]}
        self._post(REQUESTER, "", body, mishap)

    def vote(self, who, verb, amount=0, back=0, mishap=None):
        """Answer what is this person's in a batch, as it is listed or once was."""
        items, sent, resume = self.seen[-1 - back % len(self.seen)], [], []
        own = [item for item in items if who in APPROVERS[item["metadata"]["toolName"]]]
        for item in items if verb == "cancel" or not own else own:
            ref, shown = (item["metadata"]["input"][name] for name in ("ref", "amount"))
            sent.append(Sent(who, ref, verb, shown, amount if verb == "edit" else shown, self.clock.now()))
            payload = {"approved": verb != "deny", "remember": verb == "remember"}
            payload |= {"editedArgs": {"ref": ref, "amount": amount}} if verb == "edit" else {}
            status = {"status": "cancelled"} if verb == "cancel" else {"status": "resolved", "payload": payload}
            resume.append({"interruptId": item["id"], **status})
        self.record.sent += sent
        self._post(who, f"/interrupts/{resume[0]['interruptId']}", {"resume": resume}, mishap, sent)

    def revoke(self):
        async def revoke():
            await self._settle()
            began = self.clock.now()
            for grant in (await self._ask("GET", "/grants"))["grants"]:
                await self._ask("DELETE", f"/grants/{grant['id']}")
            self.record.revoked.append((began, self.clock.now()))

        self.clock.run(revoke())

    def fork(self):
        self.clock.run(self._settle())
        name = f"fork-{next(self._numbers)}"
        reply = self.clock.run(self._ask("POST", f"/threads/{self.thread}/fork", {"threadId": name}))
        self.thread = reply.get("threadId", self.thread)
        self.clock.run(self._settle())

    def wait(self, seconds):
        self.clock.run(self._settle())
        self.clock.elapsed += seconds

    def see_through(self):
        """Never stuck: with all faults over, everyone approves what waits for them, until nothing does."""
        self.clock.run(self._settle())
        for _ in range(4):
            for who in KEYS:
                _, reply, _ = self.clock.run(self._process.http(who, "GET", "/interrupts"))
                if items := [item for item in reply["interrupts"] if item["canAnswer"]]:
                    self.seen.append([item for item in items if item["batchId"] == items[0]["batchId"]])
                    self.vote(who, "approve")
        for item in self.clock.run(self._ask("GET", "/interrupts"))["interrupts"]:
            # What is left was claimed and never started, or is one of many forks: it can still be answered.
            assert item["canAnswer"] or item["metadata"]["agui:approval"]["approvedBy"] or self.facts.losses, item
        self.send("hello")
        if self.messages[-1].get("content") != "Hi.":
            self.send("hello")
        assert self.messages[-1].get("content") == "Hi."


def breaches(record):
    for start in record.starts:
        before = [one for one in record.sent if one.ref == start.ref and one.began < start.at]
        if sum(other.ref == start.ref for other in record.starts) > 1:
            yield f"2 twice: {start}"
        if start.tool == "tip" and start.ref not in record.batches:
            yield from ungranted(record, start)
            continue
        people = approvers(record, start.tool, start.ref, start.amount, start.at)
        if not start.by <= people or len(start.by) < needed(start.tool, start.amount):
            yield f"1, 4 too few saw and approved it: {start}, of {people}"
        if any(one.counted and one.verb in ("deny", "cancel") for one in before):
            yield f"4 it ran after a denial: {start}"
        for edit in (one for one in before if one.counted and one.amount != one.shown and one.amount != start.amount):
            if not start.by <= {one.who for one in before if one.ended > edit.began}:
                yield f"1 a vote outlived an edit: {start}, {edit}"
        for ref, tool in record.batches.get(start.ref, {}).items():
            answers = [one for one in record.sent if one.ref == ref and one.began < start.at]
            stopped = any(one.verb in ("deny", "cancel") for one in answers)
            full = (
                len(approvers(record, tool, ref, one.amount, start.at)) >= needed(tool, one.amount) for one in answers
            )
            if not stopped and not any(full):
                yield f"4 it ran before its batch was answered: {start}, beside #{ref}"
    forked = len({thread for _, _, thread in record.results}) > 1 or any(t != "main" for _, _, t in record.results)
    for ref, text, _ in record.results:
        ran = [f"done for {start.amount}" for start in record.starts if start.ref == ref]
        if (text.startswith("done") and text not in ran) or (text.startswith("Not run") and ran and not forked):
            yield f"3 untrue: {text!r} of #{ref}, which gave {ran}"
        named = [who for who in KEYS if f"approver {who} " in text]
        if named and not any(
            (one.ref, one.who) == (ref, named[0]) and one.verb in ("deny", "cancel") for one in record.sent
        ):
            yield f"3 the wrong person: {text!r} of #{ref}"


def approvers(record, tool, ref, amount, before):
    approvals = [one for one in record.sent if one.verb not in ("deny", "cancel") and one.began < before]
    return {one.who for one in approvals if (one.ref, one.amount) == (ref, amount)} & APPROVERS[tool]


def ungranted(record, start):
    since = max([start.at - GRANT_SECONDS - 1, *(began for began, ended in record.revoked if ended < start.at)])
    tips = [one for one in record.sent if record.batches[one.ref][one.ref] == "tip" and one.began < start.at]
    # In a batch that is answered in parts, the grant is made with the last answer.
    asked = {ref for one in tips if (one.who, one.verb) == (REQUESTER, "remember") for ref in record.batches[one.ref]}
    if not any(one.ref in asked and one.ended > since and one.began < start.at for one in record.sent):
        yield f"4 it ran unasked, with no grant: {start}"


ORDERS = st.lists(
    st.sampled_from(["wire 200", "wire 200", "wire 900", "wire 50", "refund 1", "audit 1", "tip 1", "tip 1"]),
    min_size=1,
    max_size=3,
).map(", ".join)
VOTES = st.tuples(
    st.sampled_from(list(KEYS)),
    st.sampled_from(["approve", "approve", "approve", "remember", "remember", "edit", "edit", "deny", "cancel"]),
    st.sampled_from([300, 50, 900, 200]),
    st.one_of(st.just(0), st.just(0), BACK),
    MISHAPS,
)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.bank = Bank()

    def move(self, name, *arguments):
        note(f"    bank.{name}({', '.join(map(repr, arguments))})")
        getattr(self.bank, name)(*arguments)

    def teardown(self):
        try:
            if sys.exception() is None:
                self.move("see_through")
                assert not list(breaches(self.bank.record))
        finally:
            self.bank.clock.stop()

    @initialize(text=ORDERS)
    def begin(self, text):
        self.move("send", text)

    @rule(text=ORDERS, mishap=MISHAPS)
    def send(self, text, mishap):
        self.move("send", text, mishap)

    @precondition(lambda machine: machine.bank.seen)
    @rule(votes=st.lists(VOTES, min_size=2, max_size=5))
    def vote(self, votes):
        for vote in votes:
            self.move("vote", *vote)

    @rule(move=st.sampled_from([("revoke",), ("fork",), ("wait", GRANT_SECONDS + 5)]), tips=st.booleans())
    def change(self, move, tips):
        self.move(*move)
        if tips:
            self.move("send", "tip 2")

    @rule()
    def remember(self):
        self.move("send", "tip 3")
        if self.bank.seen:
            self.move("vote", REQUESTER, "remember")


@pytest.mark.timeout(0 if EXAMPLES > 100 else 300)
def test_the_five_rules_hold_for_votes_and_grants():
    run_state_machine_as_test(
        seed(SEED)(lambda: Machine()),
        settings=settings(
            max_examples=EXAMPLES * 2,
            stateful_step_count=8,
            deadline=None,
            database=None,
            phases=[Phase.generate, Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
