"""Follows the tool calls of one run, so that the client sees each once, under an id of its own, with one result."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from agui.interrupts.calls import HistoryCalls, with_calls_changed
from agui.interrupts.pause import Call
from agui.interrupts.resume import Answer
from agui.ledger import outcomes
from agui.ledger.outcomes import STATUS_KEY, Settled, result_event
from agui.protocol import codec
from agui.protocol.wire import Event, EventType, Message
from agui.proxy.history import calls_of, fresh_id, is_invented, upstream_id, without_calls
from agui.proxy.quirks import microsoft
from agui.proxy.rounds import Round
from agui.runtime.run import Run

NO_RESULT = Settled("Outcome unknown: the upstream gave no result for this call. Check before repeating it.", "unknown")


@dataclass(slots=True, kw_only=True, eq=False)
class Tracked:
    """A call that the upstream made in this run, or that a seal vouches for."""

    id: str
    name: str
    deltas: list[str] = field(default_factory=list)
    parent: str | None = None
    owner: str | None = None
    sealed: Call | None = None
    """As the seal has it, before any edit."""
    answer: Answer | None = None
    answered: bool = False
    again: "Tracked | None" = None
    """The same id, announced again."""
    streamed: bool = False
    """Its arguments come from the upstream's deltas, which may have lost some."""
    shown: int = 0
    """How many of those deltas the client has."""
    end: Event | None = None
    """Kept back while its arguments are broken, so that the client can still be sent the right ones."""
    is_whole: bool = True
    """The client may be sent no more of it."""
    dropped: bool = False
    """The upstream's latest snapshot does not have it."""

    @property
    def call(self) -> Call:
        return Call(self.id, self.name, "".join(self.deltas))

    @property
    def declined(self) -> Settled | None:
        return None if self.answer is None else declined(self.answer)


def declined(answer: Answer) -> Settled | None:
    """The result of a call that the person cancelled or denied."""
    if answer.cancelled:
        return outcomes.stopped(outcomes.CANCELLED, "cancelled", begun=outcomes.has_begun(answer.pause))
    if answer.pause.kind != "approval" or answer.payload["approved"]:
        return None
    reason = answer.payload.get("reason")
    return Settled("Not run: the user denied it." + (f" Reason: {reason}" if reason else ""), "denied")


def arguments_of(call: Call) -> Any:
    try:
        return codec.loads(call.arguments or "{}")
    except codec.JsonError:
        return call.arguments


def is_broken(call: Call) -> bool:
    """LangGraph's adapter drops whatever arguments come in one chunk with the call's name, or with a finish reason."""
    return not call.arguments or not isinstance(arguments_of(call), dict)


class Tracker:
    def __init__(self, run: Run, start: Round, repairs: Counter[str], watch: Callable[[Event], Event]) -> None:
        """`watch` is given each step and state snapshot, and returns what the client gets of it."""
        self.calls: dict[str, Tracked] = {}
        """By the client's id, in the order in which they were made."""
        self.latest: dict[str, Tracked] = {}
        """By the upstream's id."""
        self.spoke = False
        """The upstream sent a message, a call or a result."""
        self.texts: set[str] = set()
        """The messages whose text was streamed in this run."""
        self.message_ids: set[str] = set()
        self.ran: list[Tracked] = []
        """The calls to which the upstream gave a result."""
        self._run = run
        self._round = start
        self._watch = watch
        self._restated: dict[str, str] = {}
        self._repairs = repairs
        self._muted: dict[str, Tracked] = {}
        self._unidentified: dict[str, Tracked] = {}
        self._asked_approval = False
        waiting = [(answer.pause.call, answer) for answer in self._round.answers if answer.pause.call]
        for call, answer in [*waiting, *((call, None) for call in self._round.held)]:
            owner = self.history.owners.get(call.id)
            arguments = (answer and answer.edit) or call.arguments
            self._add(Tracked(id=call.id, name=call.name, deltas=[arguments], owner=owner, sealed=call, answer=answer))
        self._invented = [tracked for tracked in self.calls.values() if is_invented(tracked.id)]

    @cached_property
    def history(self) -> HistoryCalls:
        return HistoryCalls(self._round.messages)

    @cached_property
    def latest_of_client(self) -> list[Call]:
        """The calls in the client's history that an upstream might take up: the open ones, and those of this turn."""
        calls = self.history.unanswered()
        for message in takewhile(lambda message: message["role"] != "user", reversed(self._round.messages)):
            calls += calls_of(message)
        return [call for call in calls if call.id not in self.calls or not self.calls[call.id].sealed]

    def unanswered(self) -> list[Tracked]:
        return [tracked for tracked in self.calls.values() if not tracked.answered]

    def translate(self, events: list[Event]) -> list[Event]:
        translated: list[Event] = []
        for event in events:
            if handle := _HANDLERS.get(event["type"]):
                translated += handle(self, event)
            else:
                translated.append(event)
        return translated

    def mend(self, tracked: Tracked, arguments: str) -> list[Event]:
        """Give a streamed call the arguments that the upstream really holds, if the client can still be told."""
        truth = arguments_of(tracked.call._replace(arguments=arguments))
        if not is_broken(tracked.call) and truth == arguments_of(tracked.call):
            return []
        shown = "".join(tracked.deltas[: tracked.shown])
        spellings = (arguments, codec.dumps_text(codec.loads_exact(arguments))) if tracked.end else ()
        if text := next((text for text in spellings if text.startswith(shown)), None):
            tracked.deltas, tracked.shown = [shown, text[len(shown) :]], 1
        elif self._run.guard.snapshots:
            tracked.deltas, tracked.shown, self._restated[tracked.id] = [arguments], 1, arguments
        else:
            return []
        self._repairs["lost-arguments"] += 1
        return self.end_call(tracked)

    def end_calls(self) -> list[Event]:
        """Nothing more will be learnt of any call's arguments."""
        return [event for tracked in self.calls.values() for event in self.end_call(tracked)]

    def restate(self, leave_out: Collection[Tracked] = ()) -> list[Event]:
        """A snapshot with the mended arguments and without these calls, if needed. Send all other events first."""
        changes, self._restated = self._restated, {}
        gone = {tracked.id for tracked in leave_out}
        if not changes and not gone:
            return []
        messages = with_calls_changed(self._run.transcript(), changes)
        return [{"type": "MESSAGES_SNAPSHOT", "messages": _without(messages, gone)}]

    def snapshot_sent(self) -> None:
        self._restated.clear()

    def let_go(self, keep: Callable[[Tracked], bool]) -> list[Tracked]:
        """Forget the calls that the upstream made for its own use, as a router does, and left out of its history."""
        if not self._run.guard.snapshots:
            return []
        gone = [
            tracked for tracked in self.unanswered() if tracked.dropped and not tracked.sealed and not keep(tracked)
        ]
        for tracked in gone:
            tracked.answered = True
            self._repairs["internal-call"] += 1
        return gone

    def announce(self, call: Call, parent: str | None = None, owner: str | None = None) -> tuple[Tracked, list[Event]]:
        """Show the client a call that the upstream made without streaming it."""
        tracked = self._add(Tracked(id=self._free_id(call.id), name=call.name, deltas=[call.arguments], owner=owner))
        tracked.parent = parent or str(uuid.uuid4())
        end: Event = {"type": "TOOL_CALL_END", "toolCallId": tracked.id}
        if owner:
            end["subagentRunId"] = owner
        return tracked, [
            {**end, "type": "TOOL_CALL_START", "toolCallName": call.name, "parentMessageId": tracked.parent},
            {**end, "type": "TOOL_CALL_ARGS", "delta": call.arguments or "{}"},
            end,
        ]

    def say(self, message_id: str, text: str) -> list[Event]:
        """Show the client what the upstream said without streaming it."""
        return [
            *self._start_text({"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"}),
            {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text},
            {"type": "TEXT_MESSAGE_END", "messageId": message_id},
        ]

    def recall(self, call: Call) -> tuple[Tracked, list[Event]]:
        """A call that the upstream made in an earlier run and still waits on. The client may hold it already."""
        theirs = self.history.by_id.get(call.id)
        if theirs == call and call.id not in self.history.results and call.id not in self.history.repeated:
            return self._add(Tracked(id=call.id, name=call.name, deltas=[call.arguments])), []
        return self.announce(call)

    def adopt(self, call: Call) -> Tracked | None:
        """The sealed call that this one is, if that was shown under an id of ours for want of the upstream's."""
        for tracked in self._invented:
            if tracked.name == call.name and arguments_of(tracked.call) == arguments_of(call):
                self._invented.remove(tracked)
                self.latest[upstream_id(call.id)] = tracked
                return tracked
        return None

    def settle(self, tracked: Tracked, settled: Settled) -> Event:
        tracked.answered = True
        return result_event(tracked.id, settled, tracked.owner)

    def settle_sealed(self, *, only_declined: bool = False) -> list[Event]:
        """Results for the sealed calls that the upstream gave none."""
        return [
            self.settle(tracked, tracked.declined or NO_RESULT)
            for tracked in self.unanswered()
            if tracked.sealed and (tracked.declined or not only_declined)
        ]

    def settle_by_answers(self) -> list[Event]:
        """Results for the calls that stood for a question, where the upstream gives none."""
        return [
            self.settle(tracked, Settled(codec.dumps_text(tracked.answer.payload)))
            for tracked in self.unanswered()
            if tracked.answer and microsoft.answer_is_result(tracked.answer)
        ]

    def _add(self, tracked: Tracked) -> Tracked:
        self.calls[tracked.id] = self.latest[upstream_id(tracked.id)] = tracked
        return tracked

    def _free_id(self, call_id: str) -> str:
        return fresh_id(call_id) if call_id in self.calls or call_id in self.history.by_id else call_id

    def _find(self, call_id: str) -> Tracked | None:
        return self.latest.get(upstream_id(call_id))

    def _start_text(self, event: Event) -> list[Event]:
        self.spoke = True
        self.message_ids.add(event["messageId"])
        self.texts.add(event["messageId"])
        return [event]

    def _notice_custom(self, event: Event) -> list[Event]:
        self._asked_approval |= event["name"] == microsoft.APPROVAL_EVENT
        return [event]

    def _start_call(self, event: Event) -> list[Event]:
        given, parent = event["toolCallId"], event.get("parentMessageId")
        made = Tracked(id=given, name=event["toolCallName"], parent=parent, owner=event.get("subagentRunId"))
        if made.name == microsoft.CONFIRMATION_TOOL and self._asked_approval:
            self._repairs["confirmation-call"] += 1
            self._muted[given] = made
            return []
        earlier = self._find(given)
        if earlier and not earlier.answered and not self._is_new_turn(earlier, parent):
            self._repairs["call-announced-again"] += 1
            self._muted[given] = earlier.again = made
            return []
        if any(one.name == made.name and not one.answered and not one.declined for one in self._invented):
            self._muted[given] = self._unidentified[given] = made  # Its arguments will tell.
            return []
        self.spoke = True
        if (free := self._free_id(given)) != given:
            self._repairs["reused-call-id"] += 1
        made.id, made.streamed, made.is_whole = free, True, False
        self._add(made)
        self.message_ids.add(parent or free)
        return [event | {"toolCallId": free}]

    def _is_new_turn(self, earlier: Tracked, parent: str | None) -> bool:
        """LangGraph streams no result for a declined call, so a new call can take its id while it seems open."""
        return earlier.declined is not None and parent is not None and parent not in self._history_ids

    @cached_property
    def _history_ids(self) -> set[str]:
        return {message["id"] for message in self._round.messages}

    def _continue_call(self, event: Event) -> list[Event]:
        given = event["toolCallId"]
        if muted := self._muted.get(given):
            if "delta" in event:
                muted.deltas.append(event["delta"])
                return []
            del self._muted[given]
            is_new = self._unidentified.pop(given, None) and not self.adopt(muted.call)
            return self.announce(muted.call, muted.parent, muted.owner)[1] if is_new else []
        tracked = self._find(given)
        if tracked is None or tracked.is_whole:
            self._repairs["stray-arguments"] += 1
            return []
        if tracked.id != given:
            event = event | {"toolCallId": tracked.id}
        if "delta" not in event:
            tracked.end = event
            return [] if is_broken(tracked.call) else self.end_call(tracked)
        tracked.deltas.append(event["delta"])
        if tracked.shown or (len(tracked.deltas) == 1 and event["delta"].lstrip().startswith("{")):
            tracked.shown += 1
            return [event]
        return []  # Its beginning is lost, and a client can only add to what it has.

    def end_call(self, tracked: Tracked) -> list[Event]:
        end, tracked.end = tracked.end, None
        if end is None:
            return []
        tracked.is_whole = True
        rest, tracked.shown = "".join(tracked.deltas[tracked.shown :]), len(tracked.deltas)
        delta: Event = {"type": "TOOL_CALL_ARGS", "toolCallId": tracked.id, "delta": rest}
        if "subagentRunId" in end:
            delta["subagentRunId"] = end["subagentRunId"]
        return [delta, end] if rest else [end]

    def _end_subagent(self, event: Event) -> list[Event]:
        theirs = [tracked for tracked in self.calls.values() if tracked.owner == event["subagentRunId"]]
        return [*(ending for tracked in theirs for ending in self.end_call(tracked)), event]

    def _pass_to_watch(self, event: Event) -> list[Event]:
        return [self._watch(event)]

    def _take_result(self, event: Event) -> list[Event]:
        tracked = self._find(event["toolCallId"])
        if tracked is None or tracked.answered:
            self._repairs["stray-result"] += 1
            return []
        tracked.answered = self.spoke = True
        self.ran.append(tracked)
        result = event | {"toolCallId": tracked.id}
        if result["messageId"] in self.message_ids or result["messageId"] in self._history_ids:
            self._repairs["reused-message-id"] += 1
            result["messageId"] = str(uuid.uuid4())
        self.message_ids.add(result["messageId"])
        if refused := tracked.declined:
            result["metadata"] = event.get("metadata", {}) | {STATUS_KEY: refused.status}
            result["content"] = result["content"] or refused.content
        return [*self.end_call(tracked), result]

    def _rename_reference(self, event: Event) -> list[Event]:
        if event.get("subtype") == "tool-call" and (tracked := self._find(event["entityId"])):
            return [{**event, "entityId": tracked.id}]
        if "parentToolCallId" in event and (tracked := self._find(event["parentToolCallId"])):
            return [{**event, "parentToolCallId": tracked.id}]
        return [event]


def _without(messages: list[Message], call_ids: Collection[str]) -> list[Message]:
    """Clients keep their activity messages only while a snapshot has none."""
    kept: list[Message] = []
    for message in messages:
        calls = [call for call in message.get("toolCalls", ()) if call["id"] not in call_ids]
        if calls:
            kept.append({**message, "toolCalls": calls})
        elif message["role"] != "activity" and (message.get("content") or not message.get("toolCalls")):
            kept.append(without_calls(message))
    return kept


_HANDLERS: dict[EventType, Callable[[Tracker, Event], list[Event]]] = {
    "TEXT_MESSAGE_START": Tracker._start_text,
    "CUSTOM": Tracker._notice_custom,
    "TOOL_CALL_START": Tracker._start_call,
    "TOOL_CALL_ARGS": Tracker._continue_call,
    "TOOL_CALL_END": Tracker._continue_call,
    "TOOL_CALL_RESULT": Tracker._take_result,
    "REASONING_ENCRYPTED_VALUE": Tracker._rename_reference,
    "SUBAGENT_STARTED": Tracker._rename_reference,
    "SUBAGENT_FINISHED": Tracker._end_subagent,
    "SUBAGENT_ERROR": Tracker._end_subagent,
    "STEP_STARTED": Tracker._pass_to_watch,
    "STATE_SNAPSHOT": Tracker._pass_to_watch,
}
