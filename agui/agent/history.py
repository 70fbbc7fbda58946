"""From whatever history a client sent to one that strict providers accept.

It starts with the user. Each call has a usable, unique id and an object for arguments, and is followed at once by
exactly one result. Nothing is empty, and no two assistant messages are neighbours. What only some providers demand is
left to the model, which knows its provider.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, cast

from pydantic import ValidationError

from agui.agent.errors import ToolError
from agui.agent.tools import Tool, parse_arguments
from agui.agent.values import Shape, describe_faults
from agui.dialects.standard import handed_over_id, real_name
from agui.interrupts.calls import SUBAGENT_PREFIX
from agui.interrupts.hashing import digest
from agui.interrupts.votes import DECISION_KEY
from agui.ledger import outcomes
from agui.ledger.outcomes import STATUS_KEY
from agui.models._shaping import usable_name
from agui.models.base import ModelMessage
from agui.protocol import codec
from agui.protocol.wire import Message, ToolCall

SystemMessages = Literal["drop", "user", "trust"]

SIGNATURE_KEY = "agui:signature"
"""A provider's signature, in a call's metadata as well, since TanStack keeps that but not `encryptedValue`."""
REASONING_SUFFIX = "_reasoning"

_USABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def without_subagents(messages: Iterable[Message]) -> list[Message]:
    """The root agent's own messages. Some clients drop the tags, or move a subagent's calls into the root's message."""
    own = []
    for message in messages:
        if "subagentRunId" in message or message["id"].startswith(SUBAGENT_PREFIX):  # `is_delegated`, without a call
            continue
        if "toolCalls" in message:
            calls = [call for call in message["toolCalls"] if not call["id"].startswith(SUBAGENT_PREFIX)]
            message = {**message, "toolCalls": calls}
        own.append(message)
    return own


def seated(
    messages: Sequence[Mapping[str, Any]], whole: Sequence[ModelMessage], tools: Iterable[str]
) -> list[ModelMessage]:
    """A hook's choice from a model's history, in order again. Its outputs were checked, and its roles are trusted."""
    called = {call["id"] for message in messages for call in message.get("toolCalls", ())}
    places = {message["toolCallId"]: place for place, message in enumerate(whole) if "toolCallId" in message}
    chosen: list[Mapping[str, Any]] = []
    for message in messages:
        if (call_id := message.get("toolCallId")) in places and call_id not in called:
            # The cut fell inside a step. Without this result, the model might repeat the call.
            start = end = places[call_id]
            while "toolCallId" in whole[start]:
                start -= 1
            chosen += whole[start:end]
            called.update(call["id"] for call in whole[start]["toolCalls"])
        chosen.append(message)
    return model_history(cast(Sequence[Message], chosen), "trust", dict.fromkeys(tools))


def model_history(
    messages: Sequence[Message], system: SystemMessages, tools: Mapping[str, Tool | None]
) -> list[ModelMessage]:
    results = _pair_results(messages)
    history: list[ModelMessage] = []
    used_ids: set[str] = set()
    reasoning: list[Message] = []
    neighbours = False
    for message in cast(Sequence[ModelMessage], _reasoning_first(messages)):
        role = message["role"]
        if role == "assistant":
            if history and history[-1]["role"] == "assistant":
                neighbours = True
            if reasoning or "toolCalls" in message or not message.get("content"):
                _add_turn(history, message, reasoning, results, used_ids, tools)
                reasoning = []
            else:
                history.append(message)
        elif role == "user":
            if message["content"]:
                history.append(message)
            if reasoning:
                reasoning = []
        elif role == "reasoning":
            reasoning.append(message)
        elif role in ("system", "developer") and system != "drop" and message["content"]:
            history.append(
                {"id": message["id"], "role": "system" if system == "trust" else "user", "content": message["content"]}
            )
    first = next((i for i, message in enumerate(history) if message["role"] != "system"), len(history))
    if first == len(history) or history[first]["role"] != "user":
        history.insert(first, {"id": "start", "role": "user", "content": "(The conversation begins.)"})
    return _join_assistants(history) if neighbours else history


def _reasoning_first(messages: Sequence[Message]) -> Sequence[Message]:
    """A signature that arrived after its reply began stands behind it in the history. This moves it in front."""
    late: dict[str, Message] = {}
    latest = None
    for message in messages:
        if message["role"] == "assistant":
            latest = message["id"]
        elif message["role"] == "reasoning" and latest and message["id"] == latest + REASONING_SUFFIX:
            late[latest] = message
    if not late:
        return messages
    moved = {message["id"] for message in late.values()}
    kept = (message for message in messages if message["id"] not in moved)
    return [item for message in kept for item in (late.get(message["id"]), message) if item]


class _Results:
    def __init__(self) -> None:
        self.call_ids: set[str] = set()
        self.by_call: dict[int, Message] = {}
        """Keyed by the call's identity, since ids may repeat."""


def _pair_results(messages: Sequence[Message]) -> _Results:
    """Each result belongs to the latest call before it with that id, or failing that, the first after it."""
    results = _Results()
    latest: dict[str, ToolCall] = {}
    early: dict[str, Message] = {}
    for message in messages:
        if "toolCallId" in message:
            if call := latest.get(message["toolCallId"]):
                results.by_call[id(call)] = message
            else:
                early[message["toolCallId"]] = message
        elif "toolCalls" in message:
            for call in message["toolCalls"]:
                latest[call["id"]] = call
                if call["id"] in early:
                    results.by_call[id(call)] = early.pop(call["id"])
    results.call_ids = set(latest)
    return results


def _add_turn(
    history: list[ModelMessage],
    message: ModelMessage,
    reasoning: list[Message],
    results: _Results,
    used_ids: set[str],
    tools: Mapping[str, Tool | None],
) -> None:
    calls: list[ToolCall] = []
    answers: list[ModelMessage] = []
    for call in message.get("toolCalls", ()):
        name = call["function"]["name"]
        if name != real_name(name) and handed_over_id(call["id"]) in results.call_ids:
            continue
        # The result of a call that only waited for approval is the server's own, not the tool's output.
        tool, name = tools.get(name), real_name(name)
        call_id = call["id"]
        while call_id in used_ids or not _USABLE_ID.fullmatch(call_id):
            call_id = f"call_{digest(call_id, len(used_ids))}"
        used_ids.add(call_id)
        calls.append(_clean_call(call, call_id, name if name in tools else usable_name(name)))
        content = _result_content(results.by_call.get(id(call)), tool)
        answers.append({"id": f"result_{call_id}", "role": "tool", "toolCallId": call_id, "content": content})
        if note := _who_approved(results.by_call.get(id(call))):
            answers[-1]["note"] = note
    turn: ModelMessage = {"id": message["id"], "role": "assistant"}
    if message.get("content"):
        turn["content"] = message["content"]
    if calls:
        turn["toolCalls"] = calls
    # What a hook gives back already has its reasoning.
    if thought := "".join(item["content"] for item in reasoning) or message.get("reasoning"):
        turn["reasoning"] = thought
    signatures = (item["encryptedValue"] for item in reversed(reasoning) if "encryptedValue" in item)
    if signature := next(signatures, message.get("reasoningSignature")):
        turn["reasoningSignature"] = signature
    if "content" in turn or calls:
        history += [turn, *answers]


def _join_assistants(history: list[ModelMessage]) -> list[ModelMessage]:
    joined: list[ModelMessage] = []
    for role, neighbours in groupby(history, itemgetter("role")):
        start = len(joined)
        joined += neighbours
        if role == "assistant" and len(joined) > start + 1:
            parts = joined[start:]
            merged = cast(ModelMessage, {key: value for part in parts for key, value in part.items()})
            merged["content"] = "\n\n".join(part["content"] for part in parts if "content" in part)
            joined[start:] = [merged]
    return joined


def _clean_call(call: ToolCall, call_id: str, name: str) -> ToolCall:
    arguments = call["function"].get("arguments", "")
    try:
        arguments = arguments if parse_arguments(arguments) else "{}"
    except ToolError:
        arguments = "{}"
    signature = call.get("encryptedValue") or call.get("metadata", {}).get(SIGNATURE_KEY)
    clean: ToolCall = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {**clean, "encryptedValue": signature} if isinstance(signature, str) else clean


def _result_content(result: Message | None, tool: Tool | None) -> Any:
    if result is None:
        return outcomes.UNKNOWN.content
    content = result["content"]
    if error := result.get("error"):
        return (
            f"Error: {error}\n{content}".strip() if isinstance(content, str) and content != error else f"Error: {error}"
        )
    if tool is not None and tool.output and STATUS_KEY not in result.get("metadata", ()):
        return _checked_output(content, tool.output)
    return content or "(no output)"


def _who_approved(result: Message | None) -> str | None:
    """A denial or a cancel names its person in the result itself. What a hook gives back already has its note."""
    decided = result.get("metadata", {}).get(DECISION_KEY) if result else None
    if not isinstance(decided, dict) or not isinstance(decided.get("approvedBy"), list):
        return cast(ModelMessage, result).get("note") if result else None
    if decided.keys() & {"deniedBy", "cancelledBy"}:
        return None
    edit = f" {decided['editedBy']} edited the arguments first." if "editedBy" in decided else ""
    return f"[Approved by {' and '.join(map(str, decided['approvedBy']))}.{edit}]"


def _checked_output(content: Any, shape: Shape) -> Any:
    """A frontend tool's result comes as a tool message, which no gate has seen. Clients send text either way."""
    readings = [content]
    with suppress(codec.JsonError):
        readings += [codec.loads(content)] if isinstance(content, str) else []
    problem = ""
    for reading in readings:
        try:
            shape.read(reading)
        except ValidationError as error:
            problem = describe_faults(error)
        except Exception:  # A developer's validator. The message stays in the history, so it must not fail every run.
            problem = "it could not be checked"
        else:
            return content or "(no output)"
    return f"Error: the call gave no valid output ({problem})."
