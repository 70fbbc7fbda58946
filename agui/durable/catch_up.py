"""Bringing a client up to date when it answers a pause that was already carried out.

Going on with the model instead would give the thread two futures, and could raise the next approval twice.
"""

from collections.abc import Mapping
from typing import Any

from agui.dialects.standard import STATUS_KEY, Event
from agui.durable.history import Restored, restore
from agui.durable.pauses import plan_of
from agui.durable.stored import Stored
from agui.durable.thread import Message
from agui.interrupts.calls import HistoryCalls
from agui.protocol import codec
from agui.runtime.guard import MAX_SNAPSHOT_BYTES, result_event
from agui.runtime.run import Run
from agui.runtime.source import Ending, Settled, Source


async def catch_up(stored: Stored, source: Source, run: Run) -> Ending | None:
    """Send the stored thread. None, with nothing sent, if the thread does not show what came of the answers."""
    restored = await restore(stored, run.scope)
    messages = [message for message in restored.messages if message["role"] != "activity"]
    calls = HistoryCalls(messages)
    tokens = dict.fromkeys(entry["interruptId"] for entry in run.request["resume"])
    seals = [stored.sealer.open(token, run.scope) for token in tokens]
    answered = dict.fromkeys(seal.pause.anchor.id for seal in seals if seal and seal.pause.anchor)
    if not messages or None in seals or answered.keys() - calls.by_id.keys():
        return None
    asked = next((message["id"] for message in reversed(run.messages) if message["role"] == "user"), None)
    if asked is not None and all(message["id"] != asked for message in messages):
        return None  # A snapshot would take the user's last message away.
    # A client runs a frontend tool only if it saw the call streamed.
    if (calls.unanswered() and not restored.pause) or len(codec.dumps(messages)) > MAX_SNAPSHOT_BYTES:
        return None
    ending = await _ending(stored, source, run, restored)
    if ending is None:
        return None
    given = HistoryCalls(run.messages).results
    results = [_result(calls.results[key]) for key in answered if key in calls.results and key not in given]
    last = messages[-1]
    is_reply = last["role"] == "assistant" and last.get("content") and last.keys() <= {"id", "role", "content"}
    reply = _streamed(messages.pop()) if is_reply and all(last["id"] != item["id"] for item in run.messages) else []
    state = [] if restored.state in (None, {}) else [{"type": "STATE_SNAPSHOT", "snapshot": restored.state}]
    await run.emit([*results, {"type": "MESSAGES_SNAPSHOT", "messages": messages}, *state, *reply])
    return ending


async def _ending(stored: Stored, source: Source, run: Run, restored: Restored) -> Ending | None:
    if restored.pause is None:
        return Ending()
    plan = plan_of(restored.pause.interrupts, restored.messages, stored.sealer, run.scope)
    if plan.unopened or any(not item.intact or item.seal.pause.root for item in plan.opened):
        return None
    pauses = []
    for item in plan.opened:
        pause = await source.restore(item.seal.pause, run)
        if pause is None or pause.version != item.seal.pause.version:
            return None
        pauses.append(pause)
    return Ending(pauses=pauses, pending=plan.pending, held=plan.held, carry=plan.shared.get("carry"))


def _result(message: Mapping[str, Any]) -> Event:
    status = message.get("metadata", {}).get(STATUS_KEY, "ok")
    return result_event(message["toolCallId"], Settled(message["content"], status)) | {"messageId": message["id"]}


def _streamed(message: Message) -> list[Event]:
    named = {"messageId": message["id"]}
    return [
        {"type": "TEXT_MESSAGE_START", **named, "role": "assistant"},
        {"type": "TEXT_MESSAGE_CONTENT", **named, "delta": message["content"]},
        {"type": "TEXT_MESSAGE_END", **named},
    ]
