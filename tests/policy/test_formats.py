"""A ballot, a grant and a seal that shows an edit, as they were first stored. Never edit the sample."""

import json
from pathlib import Path

from agui import Caller
from agui.executor import Executor
from agui.stores import MemoryStore
from tests.durable.frozen import thaw
from tests.policy.bank import make_bank

SAMPLE = json.loads((Path(__file__).parent / "samples" / "version-1.json").read_text())


async def test_stored_votes_and_grants_still_count(monkeypatch):
    (agent, ran), store, ann = make_bank(), MemoryStore(), Caller("ann")
    await thaw(SAMPLE, store, monkeypatch)
    executor = Executor(agent, secret=SAMPLE["secret"], store=store)
    (item,) = executor.interrupts(SAMPLE["handle"])
    await executor.resume(SAMPLE["handle"], item.approve(), caller=ann, approver=Caller("max"))
    await executor.execute("post 2", caller=ann)
    assert ran == [("wire", 4000, "meg", "max"), ("post", 2, "ann")]
