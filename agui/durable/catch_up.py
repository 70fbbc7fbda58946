"""Bringing a client up to date when it answers a pause that was already carried out.

Going on with the model instead would give the thread two futures, and could raise the next approval twice.
"""

import time

from agui.durable.history import Restored, Stored, restore
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.resume import vouched
from agui.ledger.ledger import Ledger
from agui.ledger.outcomes import STATUS_KEY, STILL_WAITING, Settled, result_event
from agui.ledger.rules import Action, Verdict, answered_calls
from agui.protocol import codec
from agui.protocol.wire import Event, Message
from agui.runtime.guard import MAX_SNAPSHOT_BYTES, text_events
from agui.runtime.run import Run
from agui.runtime.source import Ending, Source


async def catch_up(stored: Stored, source: Source, run: Run) -> Ending | None:
    """Send the stored thread. None, with nothing sent, if the thread does not show what came of the answers."""
    restored, resume = await restore(stored, run.scope), run.admission.resume
    messages = [message for message in restored.messages if message["role"] != "activity"]
    calls = HistoryCalls(messages)
    answered = {item.pause.anchor.id: item.pause.anchor for item in resume.answers if item.pause.anchor}
    if not messages or resume.unopened or not answered.keys() <= calls.by_id.keys():
        return None
    sent = resume.history
    same = all(
        (calls.parents[key], calls.by_id[key]) == (sent.parents.get(key), sent.by_id.get(key)) for key in answered
    )
    if not same and not await _agrees(run, calls):
        return None
    asked = next((message["id"] for message in reversed(run.messages) if message["role"] == "user"), None)
    if asked is not None and all(message["id"] != asked for message in messages):
        return None  # A snapshot would take the user's last message away.
    # A client runs a frontend tool only if it saw the call streamed.
    if (calls.unanswered() and not restored.pause) or len(codec.dumps(messages)) > MAX_SNAPSHOT_BYTES:
        return None
    ending = await _ending(stored, source, run, restored, calls)
    if ending is None:
        return None
    given = HistoryCalls(run.messages).results
    results = [_result(calls.results[key]) for key in answered if key in calls.results and key not in given]
    last, reply = messages[-1], []
    is_reply = last["role"] == "assistant" and last.get("content") and last.keys() <= {"id", "role", "content"}
    if is_reply and all(last["id"] != message["id"] for message in run.messages):
        reply = text_events(last["id"], messages.pop()["content"])
    state: list[Event] = (
        [] if restored.state in (None, {}) else [{"type": "STATE_SNAPSHOT", "snapshot": restored.state}]
    )
    await run.emit([*results, {"type": "MESSAGES_SNAPSHOT", "messages": messages}, *state, *reply])
    return ending


async def _agrees(run: Run, stored: HistoryCalls) -> bool:
    """Whether the thread has these answers' results. A regenerated reply may have calls with the same ids."""
    inquiries = answered_calls(Verdict(Action.RECALL), run.admission.resume, time.time())
    for key, result in (await Ledger(run.store, run.scope).look_up(inquiries)).results.items():
        kept = stored.results[key]["content"] if key in stored.results else STILL_WAITING.content
        if key in stored.by_id and kept != result.content:
            return False
    return True


async def _ending(stored: Stored, source: Source, run: Run, restored: Restored, calls: HistoryCalls) -> Ending | None:
    if restored.pause is None:
        return Ending()
    seals = restored.pause.seals(stored.sealer)
    pauses = [pause for seal in seals if not seal.pause.root and (pause := await source.restore(seal.pause, run))]
    if not seals or len(pauses) < len(seals):
        return None
    shared = seals[0].shared
    pending = [call for call in vouched(shared.get("pending", ()), calls) if call.id not in calls.results]
    return Ending(
        pauses=pauses, pending=pending, held=vouched(shared.get("held", ()), calls), carry=shared.get("carry")
    )


def _result(message: Message) -> Event:
    status = message.get("metadata", {}).get(STATUS_KEY, "ok")
    return {**result_event(message["toolCallId"], Settled(message["content"], status)), "messageId": message["id"]}
