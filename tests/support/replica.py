"""A server without HTTP, for tests that write their own requests, honest or not. Every stream is checked."""

import asyncio
import copy
import itertools
import json

from agui import Agent, Caller
from agui.conformance import assert_conformant
from agui.dialects import STANDARD
from agui.models import ScriptedModel, ToolCall
from agui.protocol import codec
from agui.protocol.fold import Fold
from agui.protocol.reading import read_input
from agui.runtime.journal import Journal
from agui.runtime.task import Runner
from agui.stores import MemoryStore, StoreError

KEY = "the first key, which only tests ever use"
OTHER_KEY = "the second key, which only tests ever use"
ALICE = Caller("alice")
CANCEL = object()
_ids = itertools.count(1)


def user(text):
    return {"id": f"user-{next(_ids)}", "role": "user", "content": text}


def ask_for(text, **fields):
    return {"threadId": "thread", "runId": f"run-{next(_ids)}", "messages": [user(text)], **fields}


def entry(interrupt_id, payload):
    if payload is CANCEL:
        return {"interruptId": interrupt_id, "status": "cancelled"}
    return {"interruptId": interrupt_id, "status": "resolved", "payload": payload}


def calls_then_report(*calls):
    """A model that makes these calls for every user message but "thanks", and otherwise repeats the results."""

    def script(request):
        last = request.messages[-1]
        if last["role"] == "user":
            return "Welcome." if last["content"] == "thanks" else list(calls)
        results = itertools.takewhile(lambda message: message["role"] == "tool", reversed(request.messages))
        return " | ".join(reversed([str(message["content"]) for message in results]))

    return ScriptedModel(script)


def refund(order_id="A1", amount=20, id=None):
    return ToolCall("issue_refund", {"order_id": order_id, "amount": amount}, id)


def desk(*calls, model=None, approval=True, gate=None, **tool_options):
    """An agent and the refunds that really ran. With a `gate`, each waits for that event after taking effect."""
    agent, ran = Agent("desk", model=model or calls_then_report(*calls or [refund()])), []

    @agent.tool(approval=approval, **tool_options)
    async def issue_refund(order_id: str, amount: int) -> str:
        ran.append((order_id, amount))
        if gate:
            await gate.wait()
        return f"refunded {amount}"

    return agent, ran


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


class FlakyStore(MemoryStore):
    """Fails while `down`; `fail_write` may also pick writes to fail, before or (`lands`) after they take effect."""

    down = False
    lands = False

    def fail_write(self, entries):
        return False

    async def get(self, keys):
        if self.down:
            raise StoreError("down")
        return await super().get(keys)

    async def write(self, entries, *, expect=None):
        failing = self.down or self.fail_write(entries)
        written = await super().write(entries, expect=expect) if self.lands or not failing else False
        if failing:
            raise StoreError("down")
        return written


class Seen:
    """One response, as a client that keeps all it is sent would hold it."""

    def __init__(self, request, events):
        self.request, self.events = request, events
        fold = Fold(read_input(request)["messages"], request.get("state"))
        for event in events:
            fold.apply(event)
        self.messages = [message for message in fold.messages() if message["role"] != "activity"]
        self.state = fold.state
        self.types = [event["type"] for event in events]
        self.finished = next(iter(self.of("RUN_FINISHED")), {})
        self.outcome = self.finished.get("outcome", {}).get("type")
        self.interrupts = self.finished.get("outcome", {}).get("interrupts", [])
        self.pending = self.finished.get("outcome", {}).get("pendingToolCallIds", [])
        self.error = next(iter(self.of("RUN_ERROR")), {})
        self.code = self.error.get("code")
        self.results = [event["content"] for event in self.of("TOOL_CALL_RESULT")]
        self.text = "".join(item["delta"] for item in self.of("TEXT_MESSAGE_CONTENT") if "subagentRunId" not in item)

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def faults(self):
        """The codes on interrupts that were raised again."""
        return [item["metadata"].get("agui:error", {}).get("code") for item in self.interrupts]

    def next(self, *more, **fields):
        """The next request: this history and state, and more messages."""
        kept = {key: self.request[key] for key in ("threadId", "tools") if key in self.request}
        messages = [*self.messages, *(user(item) if isinstance(item, str) else item for item in more)]
        return copy.deepcopy(
            {**kept, "runId": f"run-{next(_ids)}", "messages": messages, "state": self.state, **fields}
        )

    def answer(self, *payloads, then=(), **fields):
        resume = [entry(item["id"], payload) for item, payload in zip(self.interrupts, payloads, strict=True)]
        return self.next(*then, resume=resume, **fields)


def call_in(request, position=0):
    """A tool call of a request's history, to tamper with."""
    return [call for message in request["messages"] for call in message.get("toolCalls", ())][position]


def stand_in(call_id, content):
    return {"id": f"made-up-{next(_ids)}", "role": "tool", "toolCallId": call_id, "content": json.dumps(content)}


class Replica:
    def __init__(self, source, *, keys=(KEY,), store=None, dialect=STANDARD, **options):
        self.source, self.dialect = source, dialect
        self.store = store or MemoryStore()
        self.runner = Runner(keys, self.store, **options)

    def start(self, request, *, caller=ALICE, **options):
        """The task, and the list that its events arrive in."""
        events = []

        async def sink(batch):
            events.extend(codec.loads(codec.dumps(batch)))

        checked = read_input(codec.dumps(request))
        return self.runner.start(
            self.source, checked, Journal(sink), caller=caller, wire=self.dialect, **options
        ), events

    async def finish(self, request, started):
        task, events = started
        await task.replied
        assert_conformant(events, request=request)
        return Seen(request, events)

    async def post(self, request, **options):
        return await self.finish(request, self.start(request, **options))

    async def say(self, text="go", **fields):
        return await self.post(ask_for(text, **fields))


async def elsewhere(source, request, **options):
    """Post to a replica that has the key and nothing else."""
    return await Replica(source, **options).post(request)
