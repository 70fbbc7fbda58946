"""The audit trail and the outbox as they were first stored. Never edit the sample.

It has a denial and an approval whose threads were deleted, an open pause, and every job for them, none yet tried.
Threads, pauses and claims are left out, so all that is read here comes from the trail's own records.
"""

import json
from pathlib import Path

from tests.durable.frozen import thaw
from tests.durable.people import Switched, durable, eventually
from tests.support.outside import Receiver

SAMPLE = json.loads((Path(__file__).parent / "samples" / "trail-1.json").read_text())


async def test_stored_entries_read_as_they_did_and_stored_jobs_are_done(monkeypatch):
    store, told = await thaw(SAMPLE, Switched(), monkeypatch, later=2 * 86400), []  # The open pause has expired since.
    with Receiver() as receiver:
        async with durable(store=store, auditors="bob", on_decision=told.append, **receiver.settings) as world:
            await world.bob.inbox()
            await eventually(lambda: len(told) == 3 and not any(key.startswith("job:") for key in store._values.items))
            expired, *earlier = (await world.bob.get("/decisions"))["decisions"]
    assert earlier == SAMPLE["decisions"]
    assert (earlier[0]["answers"][0]["outcome"], earlier[1]["answers"][0]["payload"]["reason"]) == ("ran", "fraud")
    assert (expired["via"], expired["answers"][0]["arguments"]) == ("expired", '{"order":"B"}')
    sent = [json.loads(body)["data"] for _, body, _ in receiver.requests]
    assert sorted((item["threadId"], item.get("ending", "opened")) for item in sent) == [
        ("denied", "answered"),
        ("denied", "opened"),
        ("open", "expired"),
        ("open", "opened"),
        ("paid", "answered"),
        ("paid", "opened"),
    ]
