"""All that durable mode keeps in one store."""

from agui.durable.decisions import Decisions
from agui.durable.records import Policy
from agui.durable.runs import RunRecords
from agui.durable.threads import Threads
from agui.interrupts.seal import Sealer
from agui.stores.base import Store


class Stored:
    def __init__(self, store: Store, sealer: Sealer, policy: Policy) -> None:
        self.store = store
        self.sealer = sealer
        self.policy = policy
        self.runs = RunRecords(store, policy)
        self.threads = Threads(store, policy)
        self.decisions = Decisions(store, policy)
