"""Brings an upstream's MESSAGES_SNAPSHOT into line with what the client has been shown."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from agui.interrupts.pause import Call
from agui.ledger.outcomes import STATUS_KEY
from agui.protocol.wire import Event, Message, ToolCall
from agui.proxy.history import calls_of, fresh_id, is_invented, upstream_id, without_calls
from agui.proxy.quirks.microsoft import CONFIRMATION_TOOL
from agui.proxy.tracking import Tracker, arguments_of, is_broken


class Reconciled:
    """The upstream's messages keep their ids, by which LangGraph knows its own.

    Results and sealed calls stay as the client has them. A call of this run takes the snapshot's arguments, since they
    are what the upstream holds, unless the snapshot has none.
    """

    def __init__(self, theirs: Sequence[Message], ours: Sequence[Message], tracker: Tracker, *, resumed: bool) -> None:
        self.events: list[Event] = []
        """Streams the text, calls and results that only the snapshot has."""
        self.messages: list[Message] = []
        self.unheard = _unheard(theirs, ours) if resumed else []
        """What the user said beside an answer, and the upstream did not take in."""
        self._tracker = tracker
        self._calls = {call["id"]: call for message in ours for call in message.get("toolCalls", ())}
        self._by_message = {(one["id"], upstream_id(call.id)): call.id for one in ours for call in calls_of(one)}
        self._results = {message["toolCallId"]: message for message in ours if message["role"] == "tool"}
        self._attached = {one["id"]: one for one in ours if one["role"] == "user" and isinstance(one["content"], list)}
        self._last_use = {upstream_id(call.id): at for at, one in enumerate(theirs) for call in calls_of(one)}
        self._their_results = {message.get("toolCallId"): at for at, message in enumerate(theirs)}
        self._turn = max((at for at, message in enumerate(theirs) if message["role"] == "user"), default=-1)
        self._seats: dict[str, str] = {}  # From the upstream's id to ours, for calls still without a result here.
        self._used: set[str] = set()
        # A client that has said nothing is having its thread restored, and none of that is a new reply.
        self._is_reply = any(message["role"] == "user" for message in ours)
        unsaid = _unsaid(theirs[self._turn + 1 :], ours, tracker.texts) if self._is_reply else {}
        for at, message in enumerate(theirs):
            if at > self._turn and (text := unsaid.pop(message["id"], None)):
                self.events += tracker.say(message["id"], text)
            if message["role"] == "tool":
                self._add_result(message)
            elif message.get("toolCalls"):
                self._add_calls(at, message)
            else:
                # The upstream may hold a note in place of an attachment.
                self.messages.append(self._attached.get(message["id"], message))
        self.messages += [self._results[ours] for ours in self._seats.values() if ours in self._results]
        self.messages += self.unheard
        # A call that still waits must not vanish from under its seal.
        waiting = {tracked.id for tracked in tracker.unanswered()} - self._used
        for tracked in tracker.calls.values():
            tracked.dropped = tracked.id in waiting
        for message in ours:
            if calls := [call for call in message.get("toolCalls", ()) if call["id"] in waiting]:
                self._restore(message, calls)
        # Clients put a new message last. Where one takes over calls that we had to show, what follows is sent anew.
        known = {message["id"] for message in ours}
        for at, message in enumerate(self.messages):
            if message["id"] not in known and any(is_invented(call.id) for call in calls_of(message)):
                self.events.append({"type": "MESSAGES_SNAPSHOT", "messages": self.messages[:at]})
                break

    def _add_calls(self, at: int, message: Message) -> None:
        calls = []
        for given, call in zip(message["toolCalls"], calls_of(message), strict=True):
            if ours := self._name(at, message, call):
                self._used.add(ours)
                self._seats[call.id] = ours
                calls.append(self._true_call(self._calls[ours], call) if ours in self._calls else given | {"id": ours})
        if calls:
            self.messages.append(message | {"toolCalls": calls})
        elif message.get("content"):
            self.messages.append(without_calls(message))

    def _true_call(self, ours: ToolCall, theirs: Call) -> ToolCall:
        tracked = self._tracker.calls.get(ours["id"])
        shown = tracked.call if tracked else theirs._replace(arguments=ours["function"]["arguments"])
        # Nobody has approved a held call's arguments, so ones that were lost may still be put in.
        if is_broken(theirs) or (tracked and not tracked.streamed and (tracked.answer or not is_broken(shown))):
            return ours
        if tracked is None:
            shown = theirs if is_broken(shown) else shown
        elif arguments_of(theirs) or is_broken(shown):
            self.events += self._tracker.mend(tracked, theirs.arguments)
            shown = tracked.call
        return {**ours, "function": {"name": ours["function"]["name"], "arguments": shown.arguments}}

    def _name(self, at: int, message: Message, call: Call) -> str | None:
        given = upstream_id(call.id)
        tracked = self._tracker.latest.get(given) if self._last_use[given] == at else None
        candidates = (tracked.id if tracked else None, self._by_message.get((message["id"], given)), call.id)
        for candidate in candidates:
            if candidate in self._calls and candidate not in self._used:
                return candidate
        if at > self._turn and (adopted := self._tracker.adopt(call)):
            return adopted.id
        if call.name == CONFIRMATION_TOOL:
            return None
        if call.id in self._used:
            return fresh_id(call.id)
        is_open = self._their_results.get(call.id, -1) < at
        if at > self._turn and (is_open or (self._is_reply and "subagentRunId" not in message)):
            # The model did not stream this call, and the client did not send it.
            made, events = self._tracker.announce(call, message["id"], message.get("subagentRunId"))
            self.events += events
            return made.id
        return call.id

    def _add_result(self, message: Message) -> None:
        ours = self._seats.pop(message["toolCallId"], None)
        if ours is None:
            return
        result = message | {"toolCallId": ours}
        if shown := self._results.get(ours):
            for key in ("content", "metadata"):
                if key in shown:
                    result[key] = shown[key]
        elif (tracked := self._tracker.calls.get(ours)) and not tracked.answered:
            event: Event = {"type": "TOOL_CALL_RESULT", "messageId": message["id"], "toolCallId": ours, "role": "tool"}
            for name in ("content", "subagentRunId"):
                if name in message:
                    event[name] = message[name]
            if status := tracked.declined.status if tracked.declined else "error" if "error" in message else None:
                event["metadata"] = result["metadata"] = message.get("metadata", {}) | {STATUS_KEY: status}
            tracked.answered = True
            self._tracker.ran.append(tracked)
            self.events += [*self._tracker.end_call(tracked), event]
        self.messages.append(result)

    def _restore(self, message: Message, calls: list[ToolCall]) -> None:
        for at, kept in enumerate(self.messages):
            if kept["id"] == message["id"]:
                self.messages[at] = kept | {"toolCalls": [*kept.get("toolCalls", ()), *calls]}
                return
        self.messages.append(message | {"toolCalls": calls})


def _unsaid(turn: Sequence[Message], ours: Sequence[Message], streamed: Collection[str]) -> dict[str, str]:
    """By message id, the agent's text in this turn that the client has under neither that id nor another."""
    taken = {message["id"] for message in ours if message["role"] != "assistant" or message.get("content")}
    ids = {message["id"] for message in turn}
    latest = takewhile(lambda message: message["role"] != "user", reversed(ours))
    renamed = [one.get("content", "") for one in latest if one["role"] == "assistant" and one["id"] not in ids]
    shown = "".join(reversed(renamed))
    return {
        message["id"]: message["content"]
        for message in turn
        if message["role"] == "assistant" and "subagentRunId" not in message
        if message["id"] not in taken and message["id"] not in streamed and message.get("content", "") not in shown
    }


def _unheard(theirs: Sequence[Message], ours: Sequence[Message]) -> list[Message]:
    """The user's messages after the last one that the upstream has, under its id or as the last that it holds."""
    known = {message["id"] for message in theirs}
    last = next((message["content"] for message in reversed(theirs) if message["role"] == "user"), None)
    said = [message for message in ours if message["role"] == "user"]
    heard = [at for at, message in enumerate(said) if message["id"] in known]
    if not heard:
        return []
    later = said[heard[-1] + 1 :]
    renamed = later and last == later[-1]["content"] != said[heard[-1]]["content"]
    return [] if renamed else later
