"""The client's history as an upstream may see it: nothing in it can make a tool run."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import cast

from agui.interrupts.calls import read_stand_in
from agui.interrupts.pause import Call
from agui.protocol.wire import Content, Message, ToolCall
from agui.proxy.quirks import COMMAND_KEYS

UNKNOWN_OUTCOME = "The outcome of this call is unknown. Do not assume that it ran, or that it did not."

# Frameworks read approvals from fields of their own (`function_approvals`, `parts`), so only AG-UI's go on.
_FIELDS = frozenset(
    {"id", "role", "content", "name", "toolCalls", "toolCallId", "error", "encryptedValue", "metadata", "subagentRunId"}
) | {"encryptedValueType"}
_RESULT_FIELDS = _FIELDS - {"toolCalls", "subagentRunId"}
_QUOTED = "Result: "
_INVENTED = re.compile(r"call_[0-9a-f]{16}_\d+")
_SUFFIX = re.compile(r"\.agui-[0-9a-f]{8}$")


def upstream_id(call_id: str) -> str:
    """The id that the upstream gave a call."""
    return _SUFFIX.sub("", call_id)


def fresh_id(call_id: str) -> str:
    """Another id for a call whose own is taken in the thread. `upstream_id` undoes it."""
    return f"{upstream_id(call_id)}.agui-{secrets.token_hex(4)}"


def invented_id(identity: str, position: int) -> str:
    """An id for a call that the upstream asks about without giving one."""
    return f"call_{identity[:16]}_{position}"


def is_invented(call_id: str) -> bool:
    return _INVENTED.fullmatch(upstream_id(call_id)) is not None


def calls_of(message: Message) -> Iterator[Call]:
    for call in message.get("toolCalls") or ():
        yield Call(call["id"], call["function"]["name"], call["function"].get("arguments", ""))


def still_waiting(messages: Sequence[Message]) -> set[str]:
    """The tools of the calls that the history ends on, unless the client has made up a result for one."""
    for message in reversed(messages):
        if message["role"] != "tool" or read_stand_in(message) is not None:
            return {call.name for call in calls_of(message)}
    return set()


def for_upstream(
    messages: Sequence[Message], waiting: Collection[Call], repairs: Counter[str], reserved: Collection[str] = ()
) -> list[Message]:
    """History in which every call is followed by exactly one result, except those that a seal left `waiting`.

    `reserved` are the ids of calls that are being answered although the client was never shown them.
    """
    open_calls = {call.id: call for call in waiting}
    reserved = {upstream_id(call_id) for call_id in (*open_calls, *reserved)}
    forwarded: list[Message] = []
    for message, results in _turns(messages):
        if not message.keys() <= _FIELDS:
            message = _only(message, _FIELDS)
        if "toolCalls" not in message:
            forwarded.append(message)
            continue
        calls: list[ToolCall] = []
        answers: list[Message] = []
        for call, result in zip(message["toolCalls"], results, strict=True):
            sent_id = upstream_id(call["id"])
            if sealed := open_calls.pop(call["id"], None):
                calls.append({**call, "id": sent_id, "function": {"name": sealed.name, "arguments": sealed.arguments}})
                continue
            if sent_id in reserved:
                # An upstream finds the approved call by its id, so no other call may wear it.
                sent_id = fresh_id(sent_id)
            if result is None:
                repairs["unanswered-call"] += 1
                result = {"id": f"closed-{call['id']}", "role": "tool", "content": UNKNOWN_OUTCOME}
            calls.append({**call, "id": sent_id})
            answer = _only(result, _RESULT_FIELDS)
            if "subagentRunId" in message:  # LangGraph sets a subagent's messages aside, so the two must agree.
                answer["subagentRunId"] = message["subagentRunId"]
            answers.append(answer | {"toolCallId": sent_id, "content": _inert(answer.get("content", ""))})
        forwarded.append({**message, "toolCalls": calls})
        forwarded += answers
    return forwarded


def without_calls(message: Message) -> Message:
    return _only(message, message.keys() - {"toolCalls"})


def _only(message: Message, fields: Collection[str]) -> Message:
    return cast(Message, {key: value for key, value in message.items() if key in fields})


def _turns(messages: Sequence[Message]) -> list[tuple[Message, list[Message | None]]]:
    """Each message but the tool results, with the result of each of its calls. A result with no call is left out."""
    turns: list[tuple[Message, list[Message | None]]] = []
    seats: dict[str, tuple[list[Message | None], int]] = {}
    for message in messages:
        role = message["role"]
        if role == "tool":
            if seat := seats.pop(message["toolCallId"], None):
                seat[0][seat[1]] = message
        elif role != "activity":
            if "toolCalls" in message and not (role == "assistant" and message["toolCalls"]):
                message = without_calls(message)
            results: list[Message | None] = []
            for call in message.get("toolCalls", ()):
                seats[call["id"]] = (results, len(results))
                results.append(None)
            turns.append((message, results))
    return turns


def _inert(content: Content) -> Content:
    """A result that some framework would obey is quoted, so that it stays text for the model."""
    if isinstance(content, str):
        return _QUOTED + content if _is_command(content) else content
    text = "".join(part.get("text", "") for part in content)
    return [{"type": "text", "text": _QUOTED}, *content] if _is_command(text) else content


def _is_command(text: str) -> bool:
    if "\\u" not in text and not any(key in text for key in COMMAND_KEYS):
        return False
    try:
        # The standard library's reader, as the frameworks use: it takes NaN, which our codec refuses.
        value = json.loads(text, parse_int=str)
    except RecursionError:
        return True
    except ValueError:
        return False
    return isinstance(value, dict) and any(key in value for key in COMMAND_KEYS)
