"""The ordering rules of a stream, as the reference client enforces them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, cast

from agui.protocol.wire import Event, EventType, Message

IdField = Literal["messageId", "toolCallId"]
Owner = str | None
"""A subagent's run id, or None for the agent itself."""


class OrderError(ValueError):
    """An event that may not come where it did. `rule` is the id of the conformance rule that it breaks."""

    def __init__(self, rule: str, expected: str, actual: str) -> None:
        super().__init__(f"expected {expected}, got {actual}")
        self.rule = rule
        self.expected = expected
        self.actual = actual


def quote(name: str) -> str:
    """An id as it appears in a message: escaped and short."""
    return repr(name if len(name) <= 60 else name[:57] + "...")


def describe_owner(owner: Owner) -> str:
    return "the parent agent" if owner is None else f"subagent {quote(owner)}"


def _check_owner(event: Event, owners: Mapping[str, Owner], item: str) -> None:
    """An event may leave out its tag, but not contradict the event that opened the item."""
    tag = event.get("subagentRunId")
    if tag is not None and (owner := owners.get(item, tag)) != tag:
        expected = f"{quote(item)} to stay with {describe_owner(owner)}"
        raise OrderError("owner-mismatch", expected, f"{event['type']} from {describe_owner(tag)}")


def _tagged(event: Event, owner: Owner) -> Event:
    return event if owner is None else {**event, "subagentRunId": owner}


class _Items:
    """The open items of one kind: those that have a start, content and an end."""

    __slots__ = ("id_field", "noun", "open", "owners", "prefix")

    def __init__(self, noun: str, prefix: str, id_field: IdField, owners: dict[str, Owner]) -> None:
        self.noun = noun
        self.prefix = prefix
        self.id_field = id_field
        self.owners = owners
        self.open: dict[str, None] = {}

    def start(self, event: Event, inherited: Owner = None) -> None:
        item = event[self.id_field]
        if item in self.open:
            raise OrderError("already-open", f"{self.prefix}_END for {self.noun} {quote(item)}", event["type"])
        _check_owner(event, self.owners, item)
        self.open[item] = None
        self.owners.setdefault(item, event.get("subagentRunId", inherited))

    def extend(self, event: Event) -> None:
        item = event[self.id_field]
        if item not in self.open:
            raise OrderError("not-open", f"{self.prefix}_START for {self.noun} {quote(item)}", event["type"])
        _check_owner(event, self.owners, item)

    def end(self, event: Event) -> None:
        self.extend(event)
        del self.open[event[self.id_field]]

    def closing_events(self) -> list[Event]:
        return [
            _tagged(cast(Event, {"type": f"{self.prefix}_END", self.id_field: item}), self.owners[item])
            for item in reversed(self.open)
        ]


class StreamState:
    """Follows one stream of well-formed events in wire form. Expand chunks first, with `ChunkExpander`."""

    def __init__(self) -> None:
        self.phase: Literal["new", "running", "finished", "failed"] = "new"
        self._reset()

    def _reset(self) -> None:
        reasoning_owners: dict[str, Owner] = {}
        self._texts = _Items("message", "TEXT_MESSAGE", "messageId", {})
        self._calls = _Items("tool call", "TOOL_CALL", "toolCallId", {})
        self._thoughts = _Items("reasoning message", "REASONING_MESSAGE", "messageId", reasoning_owners)
        self._spans = _Items("reasoning span", "REASONING", "messageId", reasoning_owners)
        self._open_texts = self._texts.open
        self._activity_owners: dict[str, Owner] = {}
        self._steps: dict[tuple[Owner, str], None] = {}
        self._subagents: dict[str, bool] = {}  # True while active.

    def feed(self, event: Event) -> None:
        """Takes the next event, or raises `OrderError` and stays as it was."""
        kind = event["type"]
        if kind == "TEXT_MESSAGE_CONTENT" and event["messageId"] in self._open_texts and "subagentRunId" not in event:
            return
        if self.phase != "running":
            self._check_between_runs(kind)
        if handle := _HANDLERS.get(kind):
            handle(self, event)

    def closing_events(self) -> list[Event]:
        """The events that would close all that is open, innermost first. An unfinished subagent ends as an error."""
        events = [
            event
            for items in (self._calls, self._texts, self._thoughts, self._spans)
            for event in items.closing_events()
        ]
        events += [_tagged({"type": "STEP_FINISHED", "stepName": name}, owner) for owner, name in reversed(self._steps)]
        events += [
            {"type": "SUBAGENT_ERROR", "subagentRunId": subagent, "message": "The run ended before the subagent did."}
            for subagent, active in reversed(self._subagents.items())
            if active
        ]
        return events

    def forget_closed(self) -> None:
        """Forgets who owned the items that are closed, which bounds the memory that an endless run takes."""
        still_open = {item for items in (self._texts, self._calls, self._thoughts, self._spans) for item in items.open}
        for owners in (self._texts.owners, self._calls.owners, self._thoughts.owners, self._activity_owners):
            for item in owners.keys() - still_open:
                del owners[item]

    def _check_between_runs(self, kind: str) -> None:
        if kind == "RUN_STARTED" or (kind == "RUN_ERROR" and self.phase != "failed"):
            return
        if self.phase == "new":
            raise OrderError("first-event", "RUN_STARTED or RUN_ERROR", kind)
        if self.phase == "finished":
            raise OrderError("after-terminal", "RUN_STARTED, RUN_ERROR or nothing after RUN_FINISHED", kind)
        raise OrderError("after-terminal", "RUN_STARTED or nothing after RUN_ERROR", kind)

    def _start_run(self, event: Event) -> None:
        if self.phase == "running":
            raise OrderError("nested-run", "RUN_FINISHED or RUN_ERROR for the open run", "RUN_STARTED")
        if self.phase == "finished":
            self._reset()
        self.phase = "running"
        if request := event.get("input"):
            self._learn_owners(reversed(request["messages"]))  # Of two messages with one id, the first counts.

    def _finish_run(self, event: Event) -> None:
        if unclosed := self.closing_events():
            first = unclosed[0]
            item = next(first[key] for key in ("messageId", "toolCallId", "stepName", "subagentRunId") if key in first)
            closer = first["type"].replace("SUBAGENT_ERROR", "SUBAGENT_FINISHED")
            raise OrderError("open-at-finish", f"{closer} for {quote(item)}", "RUN_FINISHED")
        self.phase = "finished"

    def _fail_run(self, event: Event) -> None:
        self._reset()
        self.phase = "failed"

    def _start_call(self, event: Event) -> None:
        parent = event.get("parentMessageId")
        if parent is None or parent not in self._texts.owners:
            self._calls.start(event)
            return
        _check_owner(event, self._texts.owners, parent)
        owner = self._texts.owners[parent]
        call = event["toolCallId"]
        if (earlier := self._calls.owners.get(call, owner)) != owner:
            expected = f"{quote(call)} to stay with {describe_owner(earlier)}"
            raise OrderError("owner-mismatch", expected, f"a parent message from {describe_owner(owner)}")
        self._calls.start(event, owner)

    def _take_result(self, event: Event) -> None:
        self._texts.owners[event["messageId"]] = event.get("subagentRunId")

    def _start_step(self, event: Event) -> None:
        step = (event.get("subagentRunId"), event["stepName"])
        if step in self._steps:
            raise OrderError("already-open", f"STEP_FINISHED for step {quote(step[1])}", "STEP_STARTED")
        self._steps[step] = None

    def _finish_step(self, event: Event) -> None:
        owner, name = step = (event.get("subagentRunId"), event["stepName"])
        if step not in self._steps:
            expected = f"STEP_STARTED for step {quote(name)} from {describe_owner(owner)}"
            raise OrderError("not-open", expected, "STEP_FINISHED")
        del self._steps[step]

    def _show_activity(self, event: Event) -> None:
        if event.get("replace") is not False or event["messageId"] not in self._activity_owners:
            self._activity_owners[event["messageId"]] = event.get("subagentRunId")

    def _attach_encrypted_value(self, event: Event) -> None:
        entity = event["entityId"]
        if event["subtype"] == "tool-call":
            _check_owner(event, self._calls.owners, entity)
        else:
            _check_owner(event, self._texts.owners if entity in self._texts.owners else self._thoughts.owners, entity)

    def _start_subagent(self, event: Event) -> None:
        subagent, parent = event["subagentRunId"], event.get("parentSubagentRunId")
        if subagent in self._subagents:
            raise OrderError("subagent-reused", "a subagentRunId that is new in this run", quote(subagent))
        if parent is not None and parent not in self._subagents:
            raise OrderError("subagent-parent", "a parentSubagentRunId that was started in this run", quote(parent))
        self._subagents[subagent] = True

    def _end_subagent(self, event: Event) -> None:
        subagent = event["subagentRunId"]
        if not self._subagents.get(subagent):
            raise OrderError("not-open", f"SUBAGENT_STARTED for subagent {quote(subagent)}", event["type"])
        self._subagents[subagent] = False

    def _learn_owners(self, messages: Iterable[Message]) -> None:
        by_role = {"reasoning": self._thoughts.owners, "activity": self._activity_owners}
        text_owners, call_owners = self._texts.owners, self._calls.owners
        for message in messages:
            owner = by_role.get(message["role"], text_owners)[message["id"]] = message.get("subagentRunId")
            if "toolCalls" in message:
                for call in message["toolCalls"]:
                    call_owners[call["id"]] = owner


_HANDLERS: dict[EventType, Callable[[StreamState, Event], None]] = {
    "RUN_STARTED": StreamState._start_run,
    "RUN_FINISHED": StreamState._finish_run,
    "RUN_ERROR": StreamState._fail_run,
    "STEP_STARTED": StreamState._start_step,
    "STEP_FINISHED": StreamState._finish_step,
    "TEXT_MESSAGE_START": lambda state, event: state._texts.start(event),
    "TEXT_MESSAGE_CONTENT": lambda state, event: state._texts.extend(event),
    "TEXT_MESSAGE_END": lambda state, event: state._texts.end(event),
    "TOOL_CALL_START": StreamState._start_call,
    "TOOL_CALL_ARGS": lambda state, event: state._calls.extend(event),
    "TOOL_CALL_END": lambda state, event: state._calls.end(event),
    "TOOL_CALL_RESULT": StreamState._take_result,
    "REASONING_START": lambda state, event: state._spans.start(event),
    "REASONING_END": lambda state, event: state._spans.end(event),
    "REASONING_MESSAGE_START": lambda state, event: state._thoughts.start(event),
    "REASONING_MESSAGE_CONTENT": lambda state, event: state._thoughts.extend(event),
    "REASONING_MESSAGE_END": lambda state, event: state._thoughts.end(event),
    "REASONING_ENCRYPTED_VALUE": StreamState._attach_encrypted_value,
    "ACTIVITY_SNAPSHOT": StreamState._show_activity,
    "ACTIVITY_DELTA": lambda state, event: _check_owner(event, state._activity_owners, event["messageId"]),
    "MESSAGES_SNAPSHOT": lambda state, event: state._learn_owners(event["messages"]),
    "SUBAGENT_STARTED": StreamState._start_subagent,
    "SUBAGENT_FINISHED": StreamState._end_subagent,
    "SUBAGENT_ERROR": StreamState._end_subagent,
}
