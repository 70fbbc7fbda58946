"""The tool calls in a history, and which of them have a result."""

from collections.abc import Iterable, Mapping
from typing import Any

from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call
from agui.protocol import codec

SUBAGENT_PREFIX = "sub_"
"""Starts the ids of a subagent's messages and calls, since not every client keeps `subagentRunId`."""

_STAND_IN_KEYS = frozenset({"approved", "reason", "editedArgs", "payload", "pendingExecution", "message"})
_MAX_STAND_IN_LENGTH = 65_536


class HistoryCalls:
    def __init__(self, messages: Iterable[Mapping[str, Any]]) -> None:
        self.by_id: dict[str, Call] = {}
        self.repeated: set[str] = set()
        self.owners: dict[str, str | None] = {}
        """The calls that subagents made, with the subagent's run id if the client kept it."""
        self.results: dict[str, Mapping[str, Any]] = {}
        for message in messages:
            if "toolCallId" in message:
                self.results[message["toolCallId"]] = message
            elif "toolCalls" in message:
                for call in message["toolCalls"]:
                    self._add(call, message)

    def _add(self, call: Mapping[str, Any], message: Mapping[str, Any]) -> None:
        call_id, function = call["id"], call["function"]
        if call_id in self.by_id:
            self.repeated.add(call_id)
        if "subagentRunId" in message or call_id.startswith(SUBAGENT_PREFIX):
            self.owners[call_id] = message.get("subagentRunId")
        self.by_id[call_id] = Call(call_id, function["name"], function.get("arguments", ""))

    def unanswered(self) -> list[Call]:
        return [call for call in self.by_id.values() if call.id not in self.results]


def result_id(call_id: str) -> str:
    """The id of a result's message. The same on a replay, so that a client that has it does not keep two."""
    return f"{SUBAGENT_PREFIX if call_id.startswith(SUBAGENT_PREFIX) else ''}result_{digest(call_id, size=12)}"


def _is_ours(result: Mapping[str, Any]) -> bool:
    return bool(result["id"] == result_id(result["toolCallId"]))


def read_stand_in(message: Mapping[str, Any]) -> dict[str, Any] | None:
    """The content of a tool message that looks like a person's answer, which some clients store as the result."""
    content = message.get("content")
    if content in ("true", "false"):
        return None if _is_ours(message) else {"approved": content == "true"}
    if not isinstance(content, str) or len(content) > _MAX_STAND_IN_LENGTH or not content.startswith("{"):
        return None
    if ('"approved"' not in content and '"status"' not in content) or _is_ours(message):
        return None
    try:
        value: dict[str, Any] = codec.loads(content)
    except codec.JsonError:
        return None
    is_decision = isinstance(value.get("approved"), bool) and value.keys() <= _STAND_IN_KEYS
    return value if is_decision or value in ({"status": "cancelled"}, {"status": "resolved"}) else None
