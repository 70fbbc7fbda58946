"""The rules that need a memory of the thread: ids, calls and results, state and activities."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agui.conformance.report import Report, show
from agui.ledger.outcomes import STATUS_KEY
from agui.protocol import wire
from agui.protocol.ordering import describe_owner
from agui.protocol.patch import PatchError, apply_patch

_UNKNOWN: Any = object()


@dataclass(slots=True)
class KnownCall:
    name: str
    parent: str | None
    streamed: bool
    owner: str | None = None


@dataclass(slots=True)
class RunFacts:
    """What is known of one run."""

    started: wire.Event = field(default_factory=lambda: wire.Event(type="RUN_STARTED"))
    is_resume: bool = False
    unanswered: dict[str, None] = field(default_factory=dict)
    """The calls that this run started and has not answered, in order."""
    results: dict[str, str] = field(default_factory=dict)
    early_results: set[str] = field(default_factory=set)
    speakers: set[str] = field(default_factory=set)
    suspended: dict[str, list[str]] = field(default_factory=dict)
    asked_the_old_way: bool = False
    failed_afterwards: bool = False


class ThreadChecker:
    """Without the request or a snapshot the history is unknown, and a reference to it gets the benefit of the doubt."""

    def __init__(self, report: Report, request: wire.RunInput | None) -> None:
        self.request = request
        self.run = RunFacts()
        self.calls: dict[str, KnownCall] = {}
        self.knows_history = False
        self.has_forgotten = False
        self._flag = report.flag
        self._messages: dict[str, tuple[str, str | None]] = {}  # The role, and a result's call.
        self._spoken: dict[str, None] = {}  # The messages with text or calls, which a user would miss.
        self._activities: dict[str, tuple[Any, str | None]] = {}  # The content, and the owner.
        self._reasoning: set[str] = set()  # Like activities, these outlive a snapshot that has none of their role.
        self._openers: dict[str, tuple[str | None, str | None]] = {}  # A text message's name, and its owner.
        self._run_ids: set[str] = set()
        self._thread_id: str | None = None
        self._state = _UNKNOWN
        self._uses_in_request: Counter[str] = Counter()
        self._has_earlier_runs = False
        self.frontend_tools = {tool["name"] for tool in request["tools"]} if request else set()
        if request is not None:
            self._thread_id = request["threadId"]
            self._learn_request(request)

    @property
    def size(self) -> int:
        history = (self._messages, self._reasoning, self._activities, self.calls, self._run_ids)
        return sum(map(len, history)) + len(self.run.results) + len(self.run.speakers)

    def forget(self) -> None:
        """Drops what grows with the stream. The rules that need it then let references to the past through."""
        self.has_forgotten, self.knows_history = True, False
        self.run = RunFacts(self.run.started, self.run.is_resume)
        for memory in (self._messages, self._spoken, self.calls, self._activities, self._openers, self._run_ids):
            memory.clear()
        self._reasoning.clear()

    def feed(self, event: wire.Event) -> None:
        kind = event["type"]
        if kind == "SUBAGENT_STARTED" and event["subagentRunId"] in self.run.speakers:
            self._flag("subagent-late-start", f"{show(event['subagentRunId'])} to start before its events", kind)
        if "subagentRunId" in event:
            self.run.speakers.add(event["subagentRunId"])
        match kind:
            case "TEXT_MESSAGE_CONTENT" if event["delta"]:
                self._spoken[event["messageId"]] = None
            case "RUN_STARTED":
                self._start_run(event)
            case "RUN_FINISHED":
                self._finish_run(event)
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                self._start_message(event)
            case "TOOL_CALL_START":
                self._start_call(event)
            case "TOOL_CALL_RESULT":
                self._take_result(event)
            case "MESSAGES_SNAPSHOT":
                self._take_snapshot(event["messages"])
            case "STATE_SNAPSHOT":
                self._state = event["snapshot"]
            case "STATE_DELTA":
                self._state = self._patch("the state", self._state, event["delta"])
            case "ACTIVITY_SNAPSHOT":
                self._show_activity(event)
            case "ACTIVITY_DELTA":
                self._patch_activity(event)
            case "SUBAGENT_FINISHED" if event.get("outcome", {}).get("type") == "suspended":
                self.run.suspended[event["subagentRunId"]] = event["outcome"].get("interruptIds", [])
            case "CUSTOM" if event["name"] == "on_interrupt":
                self.run.asked_the_old_way = True

    def end(self) -> None:
        last = self.run.started.get("runId")
        # After replayed history, the requested run may fail before it starts.
        if self.request is not None and last not in (None, self.request["runId"]) and not self.run.failed_afterwards:
            self._flag("run-identity", f"the last run to be the requested {show(self.request['runId'])}", show(last))

    def _learn_request(self, request: wire.RunInput) -> None:
        self._state = request.get("state", {})
        self._uses_in_request = Counter(message["id"] for message in request["messages"])
        self._has_earlier_runs = any(message["role"] == "assistant" for message in request["messages"])
        self._learn(request["messages"])

    def _learn(self, messages: Iterable[wire.Message]) -> None:
        self.knows_history = True
        for message in messages:
            self._messages[message["id"]] = (message["role"], message.get("toolCallId"))
            if message["role"] in ("user", "assistant") and (message.get("content") or message.get("toolCalls")):
                self._spoken[message["id"]] = None
            if message["role"] == "activity":
                self._activities[message["id"]] = (message["content"], message.get("subagentRunId"))
            for call in message.get("toolCalls", ()):
                self.calls.setdefault(call["id"], KnownCall(call["function"]["name"], message["id"], streamed=False))

    def _start_run(self, event: wire.Event) -> None:
        if self._thread_id not in (None, event["threadId"]):
            self._flag("run-identity", f"threadId {show(self._thread_id)}", show(event["threadId"]))
        if event["runId"] in self._run_ids:
            self._flag("run-identity", "a runId that is new in this thread", show(event["runId"]))
        self._thread_id = event["threadId"]
        self._run_ids.add(event["runId"])
        if self.request is None and "input" in event:
            self._learn_request(event["input"])
        elif "input" in event:  # The client adds the messages that it lacks.
            self._learn([message for message in event["input"]["messages"] if message["id"] not in self._messages])
        request = self.request or event.get("input")
        self.run = RunFacts(event, is_resume=bool(request.get("resume")) if request else "parentRunId" in event)

    def _finish_run(self, event: wire.Event) -> None:
        for name in ("threadId", "runId"):
            if (started := self.run.started.get(name, event[name])) != event[name]:
                self._flag("run-identity", f"{name} {show(started)}, as on RUN_STARTED", show(event[name]))

    def _claim(self, message_id: str, role: str, call_id: str | None = None) -> None:
        if role == "reasoning":
            self._reasoning.add(message_id)
        kept = "reasoning" if message_id in self._reasoning else "activity" if message_id in self._activities else None
        earlier = self._messages.setdefault(message_id, (kept, None) if kept else (role, call_id))
        if earlier != (role, call_id):
            self._flag(
                "message-id-reused", f"a new id for this {role} message", f"the id of an earlier {earlier[0]} message"
            )

    def _start_message(self, event: wire.Event) -> None:
        message_id, name, owner = event["messageId"], event.get("name"), event.get("subagentRunId")
        self._claim(message_id, event.get("role", "assistant"))
        first_name, first_owner = self._openers.setdefault(message_id, (name, owner))
        if name not in (None, first_name):
            self._flag("message-id-reused", f"{show(message_id)} to keep the name {show(first_name)}", show(name))
        self._keep_owner(message_id, first_owner, event)
        is_replay = self.request is not None and self.run.started.get("runId") not in (None, self.request["runId"])
        if is_replay and message_id in self._uses_in_request:
            self._flag("message-id-reused", f"{show(message_id)} to be replayed in a snapshot", event["type"])

    def _keep_owner(self, name: str, established: str | None, event: wire.Event) -> None:
        """The disagreements that a client need not notice, such as those between runs."""
        if (owner := event.get("subagentRunId")) not in (None, established):
            expected = f"{show(name)} to stay with {describe_owner(established)}"
            self._flag("owner-mismatch", expected, f"{event['type']} from {describe_owner(owner)}", harmless=True)

    def _start_call(self, event: wire.Event) -> None:
        call_id, parent = event["toolCallId"], event.get("parentMessageId")
        call = KnownCall(event["toolCallName"], parent, streamed=True, owner=event.get("subagentRunId"))
        if earlier := self.calls.get(call_id):
            if earlier.streamed and parent is None:  # Otherwise the owner is the message's.
                self._keep_owner(call_id, earlier.owner, event)
            if earlier.name != call.name or (earlier.streamed and earlier.parent != parent):
                expected = f"{show(call_id)} to keep tool {show(earlier.name)} and parent {show(earlier.parent)}"
                self._flag("call-reopened", expected, f"{show(call.name)} and {show(parent)}")
            else:
                self._flag("call-restreamed", f"no second start of {show(call_id)}", "TOOL_CALL_START")
        elif call_id in self.run.early_results:
            self._flag("result-without-call", f"{show(call_id)} to start before its result", "TOOL_CALL_START after it")
        self.calls[call_id] = call
        if call_id not in self.run.results:
            self.run.unanswered[call_id] = None
        if parent:
            self._claim(parent, "assistant")
            self._spoken[parent] = None

    def _take_result(self, event: wire.Event) -> None:
        call_id, message_id = event["toolCallId"], event["messageId"]
        if call_id not in self.calls:
            if self.knows_history:
                self._flag("result-without-call", "a result for a call in the stream or in history", show(call_id))
            else:
                self.run.early_results.add(call_id)
        if self.run.results.setdefault(call_id, message_id) != message_id:
            self._flag("result-repeated", f"one result for {show(call_id)}", f"another, {show(message_id)}")
        if STATUS_KEY not in event.get("metadata", ()):  # A call that was refused is not the client's to run.
            self._check_answerer(call_id)
        self.run.unanswered.pop(call_id, None)
        self._claim(message_id, "tool", call_id)

    def _check_answerer(self, call_id: str) -> None:
        if call_id in self.run.unanswered and (name := self.calls[call_id].name) in self.frontend_tools:
            self._flag("frontend-tool-answered", f"a call to {show(name)} to be left pending", "a result")

    def _take_snapshot(self, messages: list[wire.Message]) -> None:
        uses = Counter(message["id"] for message in messages)
        if repeated := [name for name, count in uses.items() if count > 1 and self._uses_in_request[name] < 2]:
            self._flag("message-id-reused", "each id once in a snapshot", f"more than one of {show(repeated)}")
        # Results are left out on purpose, to remove the stand-ins that some clients make up.
        if dropped := [name for name in self._spoken if name not in uses]:
            self._flag("snapshot-drops-messages", "every message so far", f"a snapshot without {show(dropped)}")
        for message in messages:
            if message["role"] == "tool" and "error" not in message:
                self._check_answerer(message["toolCallId"])
        if any(message["role"] == "activity" for message in messages):
            self._activities.clear()
        if any(message["role"] == "reasoning" for message in messages):
            self._reasoning.clear()
        for memory in (self._messages, self._openers, self._spoken):
            memory.clear()
        self._learn(messages)

    def _show_activity(self, event: wire.Event) -> None:
        message_id, owner = event["messageId"], event.get("subagentRunId")
        self._claim(message_id, "activity")
        if event.get("replace", True) or message_id not in self._activities:
            self._activities[message_id] = (event["content"], owner)
        else:
            self._keep_owner(message_id, self._activities[message_id][1], event)

    def _patch_activity(self, event: wire.Event) -> None:
        message_id = event["messageId"]
        if message_id not in self._activities:
            # A later run may go on with an activity, which clients do not send back.
            if not (self.run.is_resume or self._has_earlier_runs or self.has_forgotten):
                self._flag("activity-baseline", f"ACTIVITY_SNAPSHOT for {show(message_id)}", "ACTIVITY_DELTA")
            return
        content, owner = self._activities[message_id]
        content = self._patch(f"activity {show(message_id)}", content, event["patch"])
        if content is not _UNKNOWN and not isinstance(content, dict):
            self._flag("patch-failed", f"activity {show(message_id)} to stay an object", "a patch that replaces it")
            content = _UNKNOWN
        self._activities[message_id] = (content, owner)

    def _patch(self, subject: str, document: Any, operations: list[wire.PatchOperation]) -> Any:
        if document is _UNKNOWN:
            return document
        try:
            return apply_patch(document, operations)
        except PatchError as error:
            self._flag("patch-failed", f"a patch that applies to {subject}", str(error))
            return _UNKNOWN  # One finding is enough until the next snapshot.
