"""Follows the tool calls of one run, so that the client sees each once, under an id of its own, with one result."""

import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import Call
from agui.interrupts.resume import Answer
from agui.ledger import outcomes
from agui.ledger.outcomes import STATUS_KEY, Settled, result_event
from agui.protocol import codec
from agui.protocol.wire import Event, EventType
from agui.proxy.history import calls_of, fresh_id, upstream_id
from agui.runtime.run import Run

CONFIRMATION_TOOL = "confirm_changes"
"""Microsoft adds a call to this beside each approval, for front ends that cannot show an interrupt."""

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


class Tracker:
    def __init__(self, run: Run, repairs: Counter[str]) -> None:
        self.calls: dict[str, Tracked] = {}
        """By the client's id, in the order in which they were made."""
        self.latest: dict[str, Tracked] = {}
        """By the upstream's id."""
        self.spoke = False
        """The upstream sent a message, a call or a result."""
        self.texts: set[str] = set()
        """The messages whose text was streamed in this run."""
        self._run = run
        self._repairs = repairs
        self._muted: dict[str, Tracked] = {}
        self._asked_approval = False
        self._message_ids: set[str] = set()
        waiting = [(answer.pause.call, answer) for answer in run.answers if answer.pause.call]
        for call, answer in [*waiting, *((call, None) for call in run.held)]:
            owner = self.history.owners.get(call.id)
            arguments = (answer and answer.edit) or call.arguments
            self._add(Tracked(id=call.id, name=call.name, deltas=[arguments], owner=owner, sealed=call, answer=answer))

    @cached_property
    def history(self) -> HistoryCalls:
        return HistoryCalls(self._run.messages)

    @cached_property
    def latest_of_client(self) -> list[Call]:
        """The calls in the client's history that an upstream might take up: the open ones, and those of this turn."""
        calls = self.history.unanswered()
        for message in takewhile(lambda message: message["role"] != "user", reversed(self._run.messages)):
            calls += calls_of(message)
        return [call for call in calls if call.id not in self.calls or not self.calls[call.id].sealed]

    def unanswered(self) -> list[Tracked]:
        return [tracked for tracked in self.calls.values() if not tracked.answered]

    def translate(self, events: list[Event]) -> list[Event]:
        handlers = _HANDLERS
        return [
            translated
            for event in events
            if (translated := handlers[event["type"]](self, event) if event["type"] in handlers else event)
        ]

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
            self._start_text({"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"}),
            {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text},
            {"type": "TEXT_MESSAGE_END", "messageId": message_id},
        ]

    def recall(self, call: Call) -> tuple[Tracked, list[Event]]:
        """A call that the upstream made in an earlier run and still waits on. The client may hold it already."""
        theirs = self.history.by_id.get(call.id)
        if theirs == call and call.id not in self.history.results and call.id not in self.history.repeated:
            return self._add(Tracked(id=call.id, name=call.name, deltas=[call.arguments])), []
        return self.announce(call)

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

    def settle_workflow_questions(self) -> list[Event]:
        """A Microsoft workflow gives no result for the call that stood for its question. The answer is that result."""
        return [
            self.settle(tracked, Settled(codec.dumps_text(tracked.answer.payload)))
            for tracked in self.unanswered()
            if tracked.answer and "workflow" in tracked.answer.pause.private
        ]

    def _add(self, tracked: Tracked) -> Tracked:
        self.calls[tracked.id] = self.latest[upstream_id(tracked.id)] = tracked
        return tracked

    def _free_id(self, call_id: str) -> str:
        return fresh_id(call_id) if call_id in self.calls or call_id in self.history.by_id else call_id

    def _find(self, call_id: str) -> Tracked | None:
        return self.latest.get(upstream_id(call_id))

    def _start_text(self, event: Event) -> Event:
        self.spoke = True
        self._message_ids.add(event["messageId"])
        self.texts.add(event["messageId"])
        return event

    def _notice_custom(self, event: Event) -> Event:
        self._asked_approval |= event["name"] == "function_approval_request"
        return event

    def _start_call(self, event: Event) -> Event | None:
        given, parent = event["toolCallId"], event.get("parentMessageId")
        made = Tracked(id=given, name=event["toolCallName"], parent=parent, owner=event.get("subagentRunId"))
        if made.name == CONFIRMATION_TOOL and self._asked_approval:
            self._repairs["confirmation-call"] += 1
            self._muted[given] = made
            return None
        earlier = self._find(given)
        if earlier and not earlier.answered and not self._is_new_turn(earlier, parent):
            self._repairs["call-announced-again"] += 1
            self._muted[given] = earlier.again = made
            return None
        self.spoke = True
        if (free := self._free_id(given)) != given:
            self._repairs["reused-call-id"] += 1
        made.id = free
        self._add(made)
        self._message_ids.add(parent or free)
        return event | {"toolCallId": free}

    def _is_new_turn(self, earlier: Tracked, parent: str | None) -> bool:
        """LangGraph streams no result for a declined call, so a new call can take its id while it seems open."""
        return earlier.declined is not None and parent is not None and parent not in self._history_ids

    @cached_property
    def _history_ids(self) -> set[str]:
        return {message["id"] for message in self._run.messages}

    def _continue_call(self, event: Event) -> Event | None:
        given = event["toolCallId"]
        muted = self._muted.get(given)
        tracked = muted or self.latest[upstream_id(given)]
        if "delta" in event:
            tracked.deltas.append(event["delta"])
        elif muted:
            del self._muted[given]
        return None if muted else event if tracked.id == given else event | {"toolCallId": tracked.id}

    def _take_result(self, event: Event) -> Event | None:
        tracked = self._find(event["toolCallId"])
        if tracked is None or tracked.answered:
            self._repairs["stray-result"] += 1
            return None
        tracked.answered = self.spoke = True
        result = event | {"toolCallId": tracked.id}
        if result["messageId"] in self._message_ids or result["messageId"] in self._history_ids:
            self._repairs["reused-message-id"] += 1
            result["messageId"] = str(uuid.uuid4())
        self._message_ids.add(result["messageId"])
        if refused := tracked.declined:
            result["metadata"] = event.get("metadata", {}) | {STATUS_KEY: refused.status}
            result["content"] = result["content"] or refused.content
        return result

    def _rename_reference(self, event: Event) -> Event:
        if event.get("subtype") == "tool-call" and (tracked := self._find(event["entityId"])):
            return {**event, "entityId": tracked.id}
        if "parentToolCallId" in event and (tracked := self._find(event["parentToolCallId"])):
            return {**event, "parentToolCallId": tracked.id}
        return event


_HANDLERS: dict[EventType, Callable[[Tracker, Event], Event | None]] = {
    "TEXT_MESSAGE_START": Tracker._start_text,
    "CUSTOM": Tracker._notice_custom,
    "TOOL_CALL_START": Tracker._start_call,
    "TOOL_CALL_ARGS": Tracker._continue_call,
    "TOOL_CALL_END": Tracker._continue_call,
    "TOOL_CALL_RESULT": Tracker._take_result,
    "REASONING_ENCRYPTED_VALUE": Tracker._rename_reference,
    "SUBAGENT_STARTED": Tracker._rename_reference,
}
