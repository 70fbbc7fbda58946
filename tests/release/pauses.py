"""Each kind of pause that app.py raises, and a browser tab that can answer it on any replica, any number of times."""

import json
import uuid
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace

from agui.client import Client, OpenInterrupt, RunError, Turn


def calls(*wanted):
    return json.dumps(wanted)


def refund(order):
    return calls(("refund", {"order": order, "amount": 5}))


def payments(order, *amounts):
    return calls(*(("pay", {"order": order, "amount": amount}) for amount in amounts))


@dataclass(frozen=True)
class Kind:
    message: Callable
    accept: Callable = OpenInterrupt.approve
    before: tuple = ()
    """What is paid before the pause."""
    after: tuple = (5,)
    agent: str = "desk"
    props: dict | None = None

    @property
    def total(self):
        return [*self.before, *self.after]


KINDS = {
    "approval": Kind(refund),
    "edit": Kind(refund, lambda pause: pause.edit(pause.arguments | {"amount": 7}), after=(7,)),
    "question": Kind(lambda order: calls(("quote", {"order": order})), lambda pause: pause.answer(5), before=(1,)),
    "subagent": Kind(lambda order: calls(("billing", {"task": refund(order)}))),
    "limit": Kind(lambda order: payments(order, 1, 5), before=(1,), props={"allowance": 1}),
    "generator": Kind(str, lambda pause: pause.answer(5), agent="generator"),
    "proxy": Kind(str, agent="proxied"),
}


def new_order():
    return f"order-{uuid.uuid4().hex}"


def paid(ledger, order):
    lines = ledger.read_text().splitlines() if ledger.exists() else []
    return sorted(int(line.split()[1]) for line in lines if line.startswith(order))


@dataclass(frozen=True)
class Tab:
    """A thread at one moment. Each request gives a new tab, and leaves this one as it was."""

    kind: Kind
    order: str = field(default_factory=new_order)
    messages: list = field(default_factory=list)
    turn: Turn | None = None

    @property
    def thread(self):
        return f"/agents/{self.kind.agent}/threads/{self.order}"

    @property
    def said(self):
        return " ".join([self.turn.text, *map(str, self.turn.tool_results.values())])

    async def pause(self, replica):
        paused = await self.say(replica, self.kind.message(self.order))
        assert paused.turn.outcome == "interrupt", paused.turn.wire_events
        return paused

    async def say(self, replica, text):
        """A new message, with no word of what is open."""
        return await self._ask(replica, [], lambda chat: chat.send(text))

    async def answer(self, replica, how=None, props=None):
        answers = map(how or self.kind.accept, self.turn.interrupts)
        return await self._ask(replica, self.turn.interrupts, lambda chat: chat.resume(*answers), props)

    async def _ask(self, replica, interrupts, request, props=None):
        options = {"messages": deepcopy(self.messages), "forwarded_props": props or self.kind.props}
        async with Client(replica.agent_url(self.kind.agent), thread_id=self.order, **options) as chat:
            chat.interrupts = list(interrupts)
            try:
                turn = await request(chat)
            except RunError as error:
                assert error.code != "internal-error", replica.output()
                turn = error.turn
            return replace(self, messages=chat.messages, turn=turn)
