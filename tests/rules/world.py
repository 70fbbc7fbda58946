"""People, a chat, a store and server processes. Each public method of `World` is a move."""

import asyncio
import copy
import json
from dataclasses import dataclass, field, replace
from itertools import count

from agui.protocol.fold import Fold
from agui.stores import MemoryStore
from tests.rules.clock import Clock
from tests.rules.desk import LAST_WORD, Deploy, native
from tests.rules.facts import (
    CURRENT,
    DEPUTY,
    MANAGER,
    REQUESTER,
    Answer,
    Card,
    Entry,
    Facts,
    Request,
    Statement,
    View,
    arguments_of,
    calls_in,
)
from tests.rules.process import Process

PATIENCE = 900
"""Seconds after which a response that has not ended is taken to hang."""
RECOVERY = 12
"""Seconds in which the server promises to notice a death."""


@dataclass(frozen=True)
class Tab:
    """What a chat holds."""

    thread: str = "main"
    messages: list = field(default_factory=list)
    cards: list = field(default_factory=list)


def pick(items, back):
    """Counted from the latest, and round again, so that any number will do."""
    return items[-1 - back % len(items)]


class World:
    """With `repeats_itself`, the model numbers each reply's calls from 0, and regenerates them word for word.

    With `audited` there is an auditor, so the decisions also tell of pauses that nobody answered.
    """

    def __init__(
        self,
        *,
        dialect="standard",
        durable=False,
        proxied=False,
        repeats_itself=False,
        audited=False,
        audit_retention=None,
        make_agent=native,
        **deploy,
    ):
        self.dialect, self.repeats_itself, self.audited = dialect, repeats_itself, audited
        self.make_agent, self.audit_retention = make_agent, audit_retention
        self.first_refs = {}
        self.facts = Facts(durable, proxied)
        self.clock, self.store = Clock(), MemoryStore()
        self.tabs = [Tab()]
        self.items = []
        """Each batch that an inbox ever listed, as cards. An edit makes it another."""
        self.listed = []
        """Those that it lists now."""
        self.awaited = []
        """(person, batch) for each of those that is listed to someone as theirs to answer."""
        self._entries, self._orphans = {}, {}
        self._numbers = count(1)
        self._tasks, self._clients = [], []
        self._processes = [Process(self, Deploy(durable=durable, **deploy))]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.clock.stop()

    @property
    def tab(self):
        return self.tabs[-1]

    @property
    def process(self):
        if self._processes[-1].dead:
            self._processes.append(Process(self, self._processes[-1].deploy))
        return self._processes[-1]

    # The chat

    def send(self, *replies, mishap=None):
        """A new message, whether or not a pause is open."""
        return self._run([*self.tab.messages, self._message(replies)], mishap=mishap)

    def answer(self, *verbs, amount=30, stand_ins=False, saying=None, mishap=None):
        """Answer the open cards, with the verbs in turn. `saying` is the plan of a message that goes with that."""
        answers = self._answers(self.tab.cards, verbs, amount)
        messages = [*self.tab.messages, *(self._stand_ins(answers) if stand_ins else ())]
        return self._run(messages + ([] if saying is None else [self._message(saying)]), answers, mishap=mishap)

    def answer_offline(self, *verbs):
        """The client stores its answers as results, fails to send them, and forgets the pause."""
        stand_ins = self._stand_ins(self._answers(self.tab.cards, verbs, 30))
        self.tabs.append(Tab(self.tab.thread, self.tab.messages + stand_ins))

    def regenerate(self, back=0, mishap=None):
        return self._run(self.tab.messages[: self._user_message(back) + 1], mishap=mishap)

    def edit_message(self, *replies, back=0, mishap=None):
        return self._run([*self.tab.messages[: self._user_message(back)], self._message(replies)], mishap=mishap)

    def resend(self, back=0, *, same_run=False, who=None, mishap=None):
        old = pick(self.facts.requests, back)
        body = old.body if same_run or old.via_inbox else old.body | {"runId": self._name("run")}
        again = Request(self.process, who or old.who, old.thread, body, old.history, self.clock.now(), old.answers)
        again.via_inbox = old.via_inbox
        if not old.via_inbox and again.who != REQUESTER:
            again.thread = f"{old.thread} of {again.who}"
        return self._post(again, mishap)

    def old_tab(self, back=1):
        """Go on in a tab that has heard nothing since some earlier move."""
        self.tabs.append(pick(self.tabs, back))

    def tamper(self, how, back=0):
        """Change one call in the history."""
        messages = copy.deepcopy(self.tab.messages)
        wire = pick(calls_in(messages), back)
        holder = next(message for message in messages if any(wire is item for item in message.get("toolCalls", ())))
        function = wire["function"]
        if how == "amount":
            function["arguments"] = json.dumps({"ref": arguments_of(wire).get("ref"), "amount": 9999})
        elif how == "name":
            function["name"] = "wire" if function["name"] == "refund" else "refund"
        elif how == "older-arguments":
            same_id = (item for tab in self.tabs for item in calls_in(tab.messages) if item["id"] == wire["id"])
            function["arguments"] = next(same_id)["function"]["arguments"]
        elif how == "double":
            messages.append({"id": self._name("forged"), "role": "assistant", "toolCalls": [wire]})
        else:
            assert how in ("drop-call", "drop-result")
            messages = [message for message in messages if message.get("toolCallId") != wire["id"]]
            if how == "drop-call":
                self.facts.dropped.append((self.facts.read_call(wire, messages)[0], self.clock.now()))
                holder["toolCalls"].remove(wire)
                if not holder["toolCalls"]:
                    del holder["toolCalls"]
        self.facts.tampered = min(self.facts.tampered, self.clock.now())
        self.tabs.append(replace(self.tab, messages=messages))

    def carry_on(self):
        """With all faults over, send a plain message, and once more if it is not answered."""
        self.clock.run(self._settle())
        if self.process.deploy.blocks:
            self.deploy()
        tries = []
        while len(tries) < 2:
            tries.append(self.send())
            if LAST_WORD in tries[-1].text and not tries[-1].codes:
                return tries[-1]
        self.facts.unanswered.append(tries)
        return tries[-1]

    # Durable mode

    def inbox(self, who, *verbs, back=0, amount=30, mishap=None):
        """Answer a batch that the inbox lists, or once did."""
        return self._answer_in_inbox(who, pick(self.items, back), verbs, amount, mishap)

    def vote(self, who, *verbs, back=0, amount=30, mishap=None):
        """The same, but only for this person's part of it, if they have one."""
        cards, deploy = pick(self.items, back), self.process.deploy
        own = [
            card
            for card in cards
            if who in (deploy.approvers(card.call.tool, card.amount) if card.is_approval else [REQUESTER])
        ]
        return self._answer_in_inbox(who, own or cards, verbs, amount, mishap)

    def revoke(self, tool):
        began = self.clock.now()
        if listed := self._ask("GET", "/grants"):
            ids = [grant["id"] for grant in listed["grants"] if grant["toolName"] == tool]
            if None not in [self._ask("DELETE", f"/grants/{grant}") for grant in ids]:
                self.facts.revocations.append((tool, began, self.clock.now()))

    def _answer_in_inbox(self, who, cards, verbs, amount, mishap):
        answers = self._answers(cards, verbs, amount)
        body = {"resume": [self._entry(answer) for answer in answers]}
        history = self._history_of(cards[0].raised_by)
        request = Request(self.process, who, cards[0].thread, body, history, self.clock.now(), answers, via_inbox=True)
        return self._post(request, mishap)

    def new_thread(self):
        self.tabs.append(Tab(self._name("thread")))

    def reload(self):
        self._show(self.tab.thread, self._ask("GET", f"/threads/{self.tab.thread}"))

    def fork(self, back=0):
        if checkpoint := self._checkpoint(back):
            name = self._name("fork")
            body = {"threadId": name, "checkpointId": checkpoint["id"]}
            self.facts.forks.append((name, self.clock.now()))
            self._show(name, self._ask("POST", f"/threads/{self.tab.thread}/fork", body))
            self.clock.run(self._settle())

    def roll_back(self, back=1):
        if checkpoint := self._checkpoint(back):
            thread = self._ask("POST", f"/threads/{self.tab.thread}/rollback", {"checkpointId": checkpoint["id"]})
            self._erased(self.tab.thread, self._request_of(checkpoint["runId"]), thread)

    def delete(self):
        self._erased(self.tab.thread, None, self._ask("DELETE", f"/threads/{self.tab.thread}"))

    # Operations

    def deploy(self, **changes):
        """A new process takes all new requests. The old one finishes what it has."""
        self._processes.append(Process(self, Deploy(durable=self.facts.durable, **changes)))

    def wait(self, seconds=0):
        self.clock.run(self._settle())
        self.clock.elapsed += seconds
        self.clock.run(self._settle())

    # What a client does

    def spawn(self, coroutine):
        self._tasks.append(asyncio.ensure_future(coroutine))
        return self._tasks[-1]

    def note_inbox_run(self, process, accepted):
        """A run that takes up the answer of a dead one has no request, so it gets a copy of that answer's."""
        if known := next((sent for sent in self.facts.requests if sent.inbox_run == accepted["run"]), None):
            self._orphans[accepted["pause"]] = known
            return
        if CURRENT.get(None) is None:
            old = self._orphans[accepted["pause"]]
            again = Request(process, old.who, old.thread, old.body, old.history, self.clock.now(), old.answers)
            again.via_inbox, again.chat = True, old.history
            self.facts.requests.append(again)
            CURRENT.set(again)
        CURRENT.get().inbox_run = accepted["run"]

    def _name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def _message(self, replies):
        plan = {"for": "desk", "number": next(self._numbers), "replies": replies}
        return {"id": self._name("message"), "role": "user", "content": json.dumps(plan)}

    def _user_message(self, back):
        return pick([at for at, message in enumerate(self.tab.messages) if message["role"] == "user"], back)

    def _answers(self, cards, verbs, amount):
        answers = [Answer(card, verbs[position % len(verbs)]) for position, card in enumerate(cards)]
        for answer in answers:
            if (
                answer.verb == "edit"
                and answer.card.kind == "tool-approval"
                and answer.card.amount is not None
                and answer.card.call
            ):
                answer.edit = amount
        return answers

    def _entry(self, answer):
        entry = {"interruptId": answer.card.wire["id"], "status": "resolved"}
        if answer.verb == "cancel":
            return entry | {"status": "cancelled"}
        if answer.verb == "garble":
            return entry | {"payload": {"approved": "true"}}
        if answer.card.kind == "question":
            return entry | {"payload": answer.verb}
        edit = {} if answer.edit is None else {"editedArgs": {"ref": answer.card.call.ref, "amount": answer.edit}}
        remember = {"remember": True} if answer.verb == "remember" else {}
        return entry | {"payload": {"approved": answer.agrees, **edit, **remember}}

    def _stand_ins(self, answers):
        """CopilotKit and TanStack store a person's decision as the call's result."""
        answered, stand_ins = {message.get("toolCallId") for message in self.tab.messages}, []
        for answer in answers:
            call_id = answer.card.wire.get("toolCallId")
            stores = answer.verb != "garble" and (answer.verb, self.dialect) != ("cancel", "tanstack")
            if answer.card.kind == "tool-approval" and stores and call_id not in answered:
                content = self._entry(answer).get("payload", {"status": "cancelled"})
                if self.dialect == "tanstack":
                    content |= {"pendingExecution": True} if answer.agrees else {"message": "User denied this action"}
                stand_in = {"id": self._name("stand-in"), "role": "tool", "toolCallId": call_id}
                stand_ins.append(stand_in | {"content": json.dumps(content)})
        return stand_ins

    def _run(self, messages, answers=(), *, mishap):
        body = {"threadId": self.tab.thread, "runId": self._name("run"), "messages": messages}
        if answers:
            body["resume"] = [self._entry(answer) for answer in answers]
        request = Request(self.process, REQUESTER, self.tab.thread, body, messages, self.clock.now(), list(answers))
        return self._post(request, mishap)

    def _post(self, request, mishap):
        self.facts.requests.append(request)
        in_chat = not request.via_inbox and request.who == REQUESTER
        if in_chat:
            self.tabs.append(Tab(request.thread, request.history, [answer.card for answer in request.answers]))
        self.clock.run(self._attend(request, mishap, len(self.tabs) - 1 if in_chat else None))
        return request

    async def _attend(self, request, mishap, tab):
        process, struck, left = request.process, asyncio.Event(), asyncio.Event()

        def strike():
            request.mishap = mishap
            struck.set()
            if mishap.kind in ("stop", "die"):
                self.facts.losses.append((mishap.kind, self.clock.now(), self.clock.now() + 1))
                left.set()
            if mishap.kind == "die":
                process.dead = True
                for other, _, gone in self._clients:
                    if other.process is process:
                        gone.set()
            elif mishap.kind == "shut-down":
                self.facts.losses.append(("stop", self.clock.now(), self.clock.now() + 1))
                self._processes.append(Process(self, process.deploy))
                self.spawn(process.server.close())
            elif mishap.kind == "stop" and self.facts.durable and not request.via_inbox:
                self.spawn(process.http(request.who, "POST", "/cancel", {"runId": request.body["runId"]}))

        process.arm(mishap, strike)
        client = self.spawn(self._exchange(request, left, tab))
        self._clients.append((request, client, left))
        if mishap and (mishap.hurry or mishap.kind == "overlap"):
            await asyncio.wait([client, self.spawn(struck.wait())], timeout=PATIENCE, return_when="FIRST_COMPLETED")
            await asyncio.sleep(0.0001)
            process.arm(None)
        else:
            await self._settle()

    async def _exchange(self, request, left, tab):
        CURRENT.set(request)
        path = f"/interrupts/{request.answers[0].card.wire['id']}" if request.via_inbox else ""
        fold = Fold(request.history)
        request.chat = request.history
        cards = [answer.card for answer in request.answers]

        def on_event(event):
            nonlocal cards
            request.events.append(event)
            fold.apply(event)
            if event["type"] in ("TOOL_CALL_RESULT", "MESSAGES_SNAPSHOT"):
                self._note_results("chat", fold.messages(), request.thread, request, event.get("toolCallId"))
            elif event["type"] == "RUN_FINISHED":
                raised = event.get("outcome", {}).get("interrupts", ())
                cards = request.cards = self._cards(raised, request.thread, fold.messages(), request)
                for card in cards if tab is not None else ():
                    self._note_view(request.who, card, card.wire, request.deploy)

        request.status, request.reply, request.whole = await request.process.http(
            request.who, "POST", path, request.body, on_event=on_event, left=left
        )
        if request.status == 202 and request.reply and not request.counted:
            query = {"runId": request.reply["runId"], "offset": -1}
            await request.process.http(REQUESTER, "GET", "", query=query, on_event=on_event, left=left)
        request.ended, request.chat = self.clock.now(), fold.messages()
        if tab is not None:
            self.tabs[tab] = Tab(request.thread, request.chat, cards)

    def _note_results(self, to, messages, thread, request=None, only=None):
        for call, intact, result in self.facts.results_in(messages, request):
            if only in (None, result["toolCallId"]):
                said = Statement(to, call, result["content"], thread, self.clock.now(), request, intact)
                self.facts.statements.append(said)

    def _note_view(self, reader, card, wire, deploy, awaited=None):
        if card.is_approval and card.amount is not None:
            said = wire["metadata"]["agui:approval"]
            self.facts.views.append(View(reader, card, said, deploy, self.clock.now(), awaited))

    def _note_decisions(self, decisions):
        """An erasure takes an entry's arguments away, so its call is remembered from before."""
        self.facts.decisions = decisions
        for decision in decisions:
            for position, answer in enumerate(decision["answers"]):
                last = self._entries.get(key := (decision["batchId"], decision["decidedAt"], decision["via"], position))
                ref = arguments_of({"function": {"arguments": answer.get("arguments", "")}}).get("ref")
                calls = last.calls if last else [call for call in self.facts.calls if call.ref == ref]
                if last is None or last.answer != answer:
                    self._entries[key] = Entry(decision, answer, calls, self.clock.now())
                    self.facts.entries.append(self._entries[key])

    def _cards(self, interrupts, thread, messages, raised_by):
        cards = []
        for wire in interrupts:
            in_history = [item for item in calls_in(messages) if item["id"] == wire.get("toolCallId")]
            shown = wire["metadata"].get("input") or (arguments_of(in_history[-1]) if in_history else {})
            shown = json.loads(shown["task"]) if "task" in shown else shown
            call = self.facts.identify(shown.get("ref"), messages, raised_by)
            cards.append(Card(wire, thread, call, shown.get("amount"), raised_by, self.clock.now(), cards))
        self.facts.cards += cards
        return cards

    def _ask(self, method, path, body=None):
        """The reply, or None if the server refuses."""
        status, reply, _ = self.clock.run(self.process.http(REQUESTER, method, path, body))
        assert status != 500, (method, path, reply)
        return (reply or {}) if status < 300 else None

    def _checkpoint(self, back):
        checkpoints = (self._ask("GET", f"/threads/{self.tab.thread}/checkpoints") or {}).get("checkpoints")
        return pick(checkpoints, back) if checkpoints else None

    def _request_of(self, run_id):
        """A request that was refused, or only replayed, leaves its run id to another."""
        named = [sent for sent in self.facts.requests if run_id and run_id == sent.run_id]
        return next((sent for sent in reversed(named) if sent.asked_model), named[0] if named else None)

    def _history_of(self, request):
        """The history after a run, with enough to tell which of two equal calls is meant even if the client left."""
        if request is None:
            return []
        return request.chat + [{"id": call.tag, "role": "assistant", "content": call.tag} for call in request.proposed]

    def _show(self, name, thread):
        if thread is not None:
            messages, raised_by = thread.get("messages", []), self._request_of(thread.get("interruptedRunId"))
            self.tabs.append(Tab(name, messages, self._cards(thread.get("interrupts", ()), name, messages, raised_by)))

    def _erased(self, name, kept, thread):
        if thread is not None:
            self.facts.erasures.append((name, kept, self.clock.now()))
            self._show(name, thread)
            self.clock.run(self._settle())

    # What can be seen once all is quiet

    async def _settle(self):
        if waiting := [client for _, client, _ in self._clients if not client.done()]:
            _, hanging = await asyncio.wait(waiting, timeout=PATIENCE)
            assert not hanging, "a response never ends"
        for _, client, _ in self._clients:
            client.result()
        self._clients.clear()
        if self.facts.durable and not self.process.has_served:  # Only then does it look for answers to take up.
            await self.process.http(REQUESTER, "GET", "/grants")
        quiet = 0
        while quiet < 2:
            await asyncio.sleep(0.53)
            busy = any(process.busy and not process.dead for process in self._processes)
            quiet = 0 if busy else quiet + 1
            recovered = max((until + RECOVERY for what, _, until in self.facts.losses if what != "model"), default=0)
            if self.clock.now() < recovered:
                await asyncio.sleep(recovered - self.clock.now())
                quiet = 0
        for process in self._processes:
            process.arm(None)
        for request in self.facts.requests:
            request.ended = min(request.ended, self.clock.now())
        if self.facts.durable:
            await self._look()
        self.facts.looked = self.clock.now()

    async def _look(self):
        async def get(who, path, **query):
            status, reply, _ = await self.process.http(who, "GET", path, query=query)
            assert status in (200, 404), (path, reply)
            return reply if status == 200 else {}

        batches, seen = {}, []
        for who in (REQUESTER, MANAGER, DEPUTY):
            for item in (await get(who, "/interrupts", limit=200))["interrupts"]:
                if item["requester"] == REQUESTER:
                    batches.setdefault(item["batchId"], {})[item["id"]] = item
                    seen.append((who, item))
        self.listed = [self._as_cards(list(items.values())) for items in batches.values()]
        by_id = {card.wire["id"]: card for cards in self.listed for card in cards}
        self.awaited = [(who, by_id[item["id"]].batch) for who, item in seen if item["canAnswer"]]
        for who, item in seen:
            awaited = {reader for reader, other in seen if other["id"] == item["id"] and other["canAnswer"]}
            self._note_view(who, by_id[item["id"]], item, self.process.deploy, awaited)
        waiting = [("inbox", card) for cards in self.listed for card in cards]
        name = self.tab.thread
        thread = await get(REQUESTER, f"/threads/{name}")
        messages, raised_by = thread.get("messages", []), self._request_of(thread.get("interruptedRunId"))
        self._note_results("thread", messages, name)
        waiting += [("thread", card) for card in self._cards(thread.get("interrupts", ()), name, messages, raised_by)]
        for to, card in waiting:
            if card.call:
                self.facts.statements.append(Statement(to, card.call, None, card.thread, self.clock.now()))
        self._note_decisions((await get(REQUESTER, "/decisions", limit=200))["decisions"])

    def _as_cards(self, items):
        names = [(item["id"], item["createdAt"]) for item in items]
        for cards in self.items:
            if names == [(card.wire["id"], card.wire["createdAt"]) for card in cards]:
                return cards
        raised_by = self._request_of(items[0]["runId"])
        self.items.append(self._cards(items, items[0]["threadId"], self._history_of(raised_by), raised_by))
        return self.items[-1]
