"""The tool calls in a history, and which of them have a result."""

from collections.abc import Iterable, Mapping
from itertools import dropwhile, islice, takewhile

from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Message, ToolCall

SUBAGENT_PREFIX = "sub_"
"""Starts the ids of a subagent's messages and calls, since not every client keeps `subagentRunId`."""

_STAND_IN_KEYS = frozenset({"approved", "reason", "editedArgs", "remember", "payload", "pendingExecution", "message"})
_MAX_STAND_IN_LENGTH = 65_536


class HistoryCalls:
    def __init__(self, messages: Iterable[Message]) -> None:
        self.by_id: dict[str, Call] = {}
        self.repeated: set[str] = set()
        self.parents: dict[str, str] = {}
        """The id of the message that each call is in."""
        self.owners: dict[str, str | None] = {}
        """The calls that subagents made, with the subagent's run id if the client kept it."""
        self.results: dict[str, Message] = {}
        for message in messages:
            if "toolCallId" in message:
                self.results[message["toolCallId"]] = message
            elif "toolCalls" in message:
                for call in message["toolCalls"]:
                    self._add(call, message)

    def _add(self, call: ToolCall, message: Message) -> None:
        call_id, function = call["id"], call["function"]
        if call_id in self.by_id:
            self.repeated.add(call_id)
        if "subagentRunId" in message or call_id.startswith(SUBAGENT_PREFIX):
            self.owners[call_id] = message.get("subagentRunId")
        self.parents[call_id] = message["id"]
        self.by_id[call_id] = Call(call_id, function["name"], function.get("arguments", ""))

    def unanswered(self) -> list[Call]:
        return [call for call in self.by_id.values() if call.id not in self.results]

    def has_real_result(self, call_id: str) -> bool:
        return call_id in self.results and read_stand_in(self.results[call_id]) is None

    def delegated(self, call_id: str) -> list[Call]:
        """The calls that subagents made in the same step as a call of the root agent."""
        if not self.owners or call_id in self.owners or call_id not in self.by_id:
            return []
        later = islice(dropwhile(lambda key: key != call_id, self.by_id), 1, None)
        step = takewhile(lambda key: key in self.owners or self.parents[key] == self.parents[call_id], later)
        return [self.by_id[key] for key in step if key in self.owners]


def is_delegated(message: Message) -> bool:
    return "subagentRunId" in message or message["id"].startswith(SUBAGENT_PREFIX)


def with_calls_changed(
    messages: list[Message], arguments: Mapping[str, str], signatures: Mapping[str, str] | None = None
) -> list[Message]:
    """A copy of the history in which calls, by id, have other arguments or a provider's signature."""

    def changed(call: ToolCall) -> ToolCall:
        if call["id"] in arguments:
            call = {**call, "function": {**call["function"], "arguments": arguments[call["id"]]}}
        return {**call, "encryptedValue": signatures[call["id"]]} if signatures and call["id"] in signatures else call

    return [
        {**message, "toolCalls": [changed(call) for call in message["toolCalls"]]}
        if "toolCalls" in message
        else message
        for message in messages
    ]


def result_id(call_id: str) -> str:
    """The id of a result's message. The same on a replay, so that a client that has it does not keep two."""
    return f"{SUBAGENT_PREFIX if call_id.startswith(SUBAGENT_PREFIX) else ''}result_{digest(call_id, size=12)}"


def _is_ours(result: Message) -> bool:
    return result["id"] == result_id(result["toolCallId"])


def read_stand_in(message: Message) -> JsonObject | None:
    """The content of a tool message that looks like a person's answer, which some clients store as the result."""
    content = message.get("content")
    if content in ("true", "false"):
        return None if _is_ours(message) else {"approved": content == "true"}
    if not isinstance(content, str) or len(content) > _MAX_STAND_IN_LENGTH or not content.startswith("{"):
        return None
    if ('"approved"' not in content and '"status"' not in content) or _is_ours(message):
        return None
    try:
        value: JsonObject = codec.loads(content)
    except codec.JsonError:
        return None
    is_decision = isinstance(value.get("approved"), bool) and value.keys() <= _STAND_IN_KEYS
    return value if is_decision or value in ({"status": "cancelled"}, {"status": "resolved"}) else None
