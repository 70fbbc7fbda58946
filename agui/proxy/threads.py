"""The upstream's thread that a conversation is in, and when it must go on in a new one.

An upstream such as LangGraph adds each request to what its thread holds, and takes nothing out. So the proxy notes, as
digests, what that thread holds: a history that no longer extends it needs a new thread, and state that it already has
is not sent again.
"""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from agui.interrupts.pause import now_micros
from agui.protocol.wire import Event, JsonObject, Message
from agui.proxy.notes import Contents, Notes, ThreadNote, digest
from agui.proxy.quirks import langgraph
from agui.runtime.run import Run

_MAX_TURNS = 100
_MAX_IDS = 1_000


class UpstreamThread:
    def __init__(self, run: Run, notes: Notes) -> None:
        self.home = digest(*run.scope)
        self.note = ThreadNote()
        self.echoed: JsonObject = {}
        """The state that the latest request left out."""
        self.stepped = False
        """The upstream began a step for the latest request."""
        self._run = run
        self._notes = notes
        self._on_trial = False
        self._state_keys: Collection[str] | None = None

    async def load(self) -> None:
        self.note = await self._notes.thread(self.home)

    @property
    def id(self) -> str:
        """A UUID, which LangGraph's own servers require."""
        moves = self.note.moves
        return str(uuid.UUID(digest(self.home, moves) if moves else self.home, version=4))

    @property
    def may_keep_messages(self) -> bool:
        """A graph that fails in its first step has shown nothing else to know it by."""
        return self.note.contents.adds or self.stepped

    def move(self) -> None:
        """The time names the new thread, so that one which was tried and given up is never used again."""
        old = self.note.contents
        moves = max(now_micros(), self.note.moves + 1)
        self.note = replace(self.note, moves=moves, contents=Contents(adds=old.adds, refused=old.refused))

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Nothing is stored meanwhile, so that a failure leaves the conversation where it was."""
        self._on_trial = True
        try:
            yield
        finally:
            self._on_trial = False

    async def keep_place(self) -> None:
        await self._notes.keep_moves(self.home, self.note.moves)
        await self._notes.keep_contents(self.home, self.note.contents)

    def has_left(self, carry: JsonObject) -> bool:
        """Whether the conversation has moved since this pause. A fork's pause is from another home, and stays."""
        return carry.get("home") == self.home and self.note.moves > carry["moves"]

    def is_contradicted(self) -> bool:
        """Whether the client has edited, regenerated or given up something that this thread would bring back."""
        held, messages = self.note.contents, self._run.messages
        if not held.turns:
            return False
        said = [(at, digest(one["id"])) for at, one in enumerate(messages) if one["role"] == "user"][-_MAX_TURNS:]
        if not said:
            return False  # The client is having its thread restored.
        at, latest = said[-1]
        if latest in held.turns and held.turns[latest] != _digest_of(messages[at]["content"]):
            # LangGraph goes back to an edited message by itself, but only in a thread that it saw grow.
            return self.note.moves > 0
        last_heard = next(reversed(held.turns))
        heard = next((at for at, mark in said if mark == last_heard), None)
        if heard is None:
            return True
        if held.paused and sum(at > heard for at, _ in said) > 1:
            return True  # It has already met one new message by repeating its interrupt.
        reply = _reply_after(messages, heard)
        if not held.reply or not (reply or heard == len(messages) - 1):
            return False  # After a failure or a lost reply it goes on from its checkpoint, and repeats no tool.
        return set(held.reply).isdisjoint(reply)

    def without_echo(self, state: Any) -> Any:
        """A graph would run it through its reducers, and add a list to itself."""
        held = self.note.contents.state
        if not held or not isinstance(state, dict):
            self.echoed = {}
            return state
        self.echoed = {
            key: value for key, value in state.items() if held.get(digest(key)) == _digest_of_key(key, value)
        }
        return {key: value for key, value in state.items() if key not in self.echoed}

    async def forget_state(self) -> None:
        self.note.contents.state = {}
        await self._keep_contents()

    def watch(self, event: Event) -> Event:
        """Takes the upstream's steps and state snapshots."""
        if event["type"] == "STEP_STARTED":
            self.stepped = True
        elif isinstance(state := event["snapshot"], dict):
            self.note.contents.adds |= langgraph.is_its_state(state)
            self._state_keys = state.keys()
            if self.echoed:  # In mid-run it shows only the request's state and what its nodes wrote.
                return {**event, "snapshot": self.echoed | state}
        return event

    async def remember(self, request: JsonObject, streamed: Collection[str], *, finished: bool, paused: bool) -> None:
        """Note what the thread holds after a request. `streamed` are the ids of the messages that it streamed."""
        held, ran, keys = self.note.contents, self.stepped or self._state_keys is not None, self._state_keys
        if not ran or not (held.adds or (self.stepped and not finished)):
            if held.turns and not held.adds and finished:
                held.turns, held.state = {}, {}  # It failed in a step, but has turned out to be no graph.
                await self._keep_contents()
            return
        messages = self._run.transcript()
        if not langgraph.is_resume(request):
            said = [one for one in self._run.messages if one["role"] == "user"][-_MAX_TURNS:]
            known = dict(held.turns)
            known.pop(digest(said[-1]["id"]) if said else "", None)
            turns = {digest(one["id"]): known.get(digest(one["id"])) or _digest_of(one["content"]) for one in said}
            held.turns, held.reply = turns or held.turns, []
        last_heard = next(reversed(held.turns), None)
        users = (at for at in reversed(range(len(messages))) if messages[at]["role"] == "user")
        heard = next((at for at in users if digest(messages[at]["id"]) == last_heard), None)
        if finished and heard is not None:
            ids = [*held.reply, *_reply_after(messages, heard), *map(digest, streamed)]
            held.reply = list(dict.fromkeys(ids))[:_MAX_IDS]
        held.paused = paused
        if isinstance(state := self._run.current_state(), dict):
            kept = [key for key in state if not finished or keys is None or key in keys][:_MAX_IDS]
            held.state = {digest(key): mark for key in kept if (mark := _digest_of_key(key, state[key]))}
        await self._keep_contents()

    async def _keep_contents(self) -> None:
        if not self._on_trial:
            await self._notes.keep_contents(self.home, self.note.contents)

    def begin_request(self) -> None:
        self.stepped, self._state_keys = False, None


def _reply_after(messages: Sequence[Message], position: int) -> list[str]:
    reply = []
    for message in messages[position + 1 :]:
        if message["role"] == "user":
            break
        if message["role"] == "assistant" and (message.get("content") or message.get("toolCalls")):
            reply.append(digest(message["id"]))
    return reply


def _digest_of_key(key: str, value: object) -> str:
    return "" if key in langgraph.REBUILT_STATE else _digest_of(value)


def _digest_of(value: object) -> str:
    """The same after a browser has read and written it."""
    return digest(_as_a_browser_has_it(value))


def _as_a_browser_has_it(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_a_browser_has_it(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_as_a_browser_has_it(item) for item in value]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e308 else value
