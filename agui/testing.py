"""Test an agent as a client meets it, with no server and no network."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from typing import Unpack

from agui._in_process import local_runner, local_source
from agui._servable import Servable
from agui.client.conversation import Conversation, ThreadOptions
from agui.conformance import assert_conformant
from agui.ledger.grants import Grants, GrantView
from agui.protocol import codec, wire
from agui.protocol.reading import read_input
from agui.runtime.journal import Journal
from agui.runtime.run import ANONYMOUS, Caller
from agui.stores import Store

__all__ = ["TestClient", "assert_conformant"]

_SHUTDOWN_GRACE = 5.0


class TestClient(Conversation):
    """A conversation with anything that a server can serve, through the same seals, claims and refusals.

    Every stream is checked by `assert_conformant`. A call returns once all of its run's work is over.
    """

    __test__ = False  # Despite its name, pytest has nothing to collect here.

    def __init__(
        self,
        agent: Servable,
        *,
        caller: Caller = ANONYMOUS,
        secret: str | Sequence[str] | None = None,
        store: Store | str | None = None,
        **options: Unpack[ThreadOptions],
    ) -> None:
        super().__init__(**options)
        self.caller = caller
        self.approver: Caller | None = None
        """Who answers interrupts, if not the caller."""
        self._source = local_source(agent)
        self._runner = local_runner(secret, store)
        self._owns_store = not isinstance(store, Store)

    async def grants(self) -> list[GrantView]:
        """The caller's remembered approvals."""
        return await Grants.of(self._runner.store, self._source.name, self.caller.id).listed()

    async def revoke(self, grant_id: str) -> bool:
        """False if the caller has no such grant."""
        return await Grants.of(self._runner.store, self._source.name, self.caller.id).revoke(grant_id)

    async def close(self) -> None:
        await self._runner.shutdown(_SHUTDOWN_GRACE)
        if self._owns_store:
            await self._runner.store.close()

    async def _exchange(self, request: wire.RunInput) -> AsyncGenerator[Sequence[object], None]:
        sent: asyncio.Queue[bytes | None] = asyncio.Queue()

        async def sink(events: list[wire.Event]) -> None:
            sent.put_nowait(codec.dumps(events))  # As on the wire: what is not JSON fails here too.
            await asyncio.sleep(0)

        asked = read_input(codec.dumps(request))
        answerer = self.approver if request["resume"] else None
        task = self._runner.start(self._source, asked, Journal(sink), caller=self.caller, answerer=answerer)
        task.done.add_done_callback(lambda _: sent.put_nowait(None))
        events: list[wire.Event] = []
        try:
            while (batch := await sent.get()) is not None:
                events += (received := codec.loads(batch))
                yield received
        finally:
            if not task.done.done():
                task.disconnect()
        await task.wait()
        assert_conformant(events, request=request)
