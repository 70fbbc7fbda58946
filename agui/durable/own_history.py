"""The history of a run when the server's is the one that counts.

A request may cut the stored thread back, and add user messages and the results of calls that were left to its client.
"""

from collections.abc import Collection, Sequence
from typing import cast

from agui.durable.history import Restored, Stored, restore
from agui.interrupts.calls import HistoryCalls, read_stand_in
from agui.interrupts.resume import Resume, mark_of
from agui.interrupts.seal import Scope
from agui.ledger import records
from agui.protocol.wire import Message, ResumeEntry

_OWN_FIELDS = {
    "user": ("id", "role", "content", "name", "metadata"),
    "tool": ("id", "role", "content", "toolCallId", "error", "metadata"),
}


async def own_history(
    stored: Stored, scope: Scope, sent: list[Message], entries: Sequence[ResumeEntry]
) -> list[Message]:
    restored = await restore(stored, scope)
    batch, pause = Resume.read(entries, HistoryCalls(()), stored.sealer, scope).batch, restored.pause
    answers_the_pause = batch is not None and pause is not None and batch.id == pause.batch
    places = _places(restored.messages)
    held = [max((places.get(name, -1) for name in _names(message)), default=-1) for message in sent]
    last = max(held, default=-1)
    # A client need not hold all that a pause goes on from, such as a subagent's messages.
    history = restored.messages[: None if answers_the_pause else last + 1]
    if last >= 0 and last == len(history) - 1 and history[last]["role"] == sent[held.index(last)]["role"] == "user":
        history[last] = _plain(sent[held.index(last)])  # Some clients edit a message under its old id.

    calls = HistoryCalls(history)
    unanswered = {call.id for call in calls.unanswered()}
    # The gate replaces whatever stands for these calls' results, and has the client drop it too.
    waiting = {*(pause.keys if pause else ()), *(batch.keys if batch else ())}
    offered = unanswered & {message["toolCallId"] for message in sent if message["role"] == "tool"}
    theirs = await _left_to_the_client(stored, scope, restored, offered - waiting)
    theirs |= offered & waiting if answers_the_pause else set()
    start = held.index(last) if last >= 0 else -1
    for at, message in enumerate(sent):
        if message["role"] == "user" and at > start and held[at] < 0:
            history.append(_plain(message))
        key = message["toolCallId"] if message["role"] == "tool" else None
        if key in unanswered and (key in theirs or (key in waiting and read_stand_in(message) is not None)):
            unanswered.discard(key)
            history.append(_plain(message))
    return history


def _names(message: Message) -> list[tuple[str, str]]:
    """What tells that a client has a message. Clients rename results, and merge the messages of one reply."""
    if message["role"] == "tool":
        return [("result", message["toolCallId"])]
    return [("message", message["id"]), *(("call", call["id"]) for call in message.get("toolCalls", ()))]


def _places(history: Sequence[Message]) -> dict[tuple[str, str], int]:
    """The first place of each name, since a model may use a call's id again."""
    return {name: at for at in reversed(range(len(history))) for name in _names(history[at])}


def _plain(message: Message) -> Message:
    return cast(Message, {name: value for name, value in message.items() if name in _OWN_FIELDS[message["role"]]})


async def _left_to_the_client(stored: Stored, scope: Scope, restored: Restored, keys: Collection[str]) -> set[str]:
    """A run leaves its own calls without a result only while they wait, or once they are claimed.

    The request's `tools` cannot tell, since a client may declare a tool of any name.
    """
    paused = {key for item in restored.thread.waiting() for key in item.keys} if restored.thread else set()
    calls = [call for call in HistoryCalls(restored.messages).unanswered() if call.id in keys and call.id not in paused]
    found = await stored.store.get([records.call_key(scope, call.id) for call in calls]) if calls else []
    return {
        call.id
        for call, raw in zip(calls, found, strict=True)
        if all(record["marks"] and mark_of(call) not in record["marks"] for record in records.decode_calls(raw))
    }
