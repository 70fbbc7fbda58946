"""Test an agent as a client meets it, with no server and no network."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Unpack, cast

from agui._in_process import DurableOptions, LocalRunner, local_source
from agui._servable import Servable
from agui.client.conversation import Conversation, ThreadOptions
from agui.conformance import assert_conformant
from agui.ledger.grants import Grants, GrantView
from agui.protocol import codec, wire
from agui.protocol.reading import read_input
from agui.runtime.run import ANONYMOUS, Caller
from agui.stores import Store

if TYPE_CHECKING:
    from agui.durable.views import DecidedBatch

__all__ = ["TestClient", "assert_conformant"]

_SHUTDOWN_GRACE = 5.0


class _Options(ThreadOptions, DurableOptions, total=False):
    pass


class TestClient(Conversation):
    """A conversation with anything that a server can serve, through the same seals, claims and refusals.

    Every stream is checked by `assert_conformant`. A call returns once all of its run's work is over.

    With `durable=True` it takes the `Server`'s durable options, but reads no variable. A call then also waits for
    `on_pause`, and for one try of each webhook and `on_decision` that is due.
    """

    __test__ = False  # Despite its name, pytest has nothing to collect here.

    def __init__(
        self,
        agent: Servable,
        *,
        caller: Caller = ANONYMOUS,
        secret: str | Sequence[str] | None = None,
        store: Store | str | None = None,
        **options: Unpack[_Options],
    ) -> None:
        of_thread = {name: value for name, value in options.items() if name not in DurableOptions.__annotations__}
        durable = {name: value for name, value in options.items() if name not in of_thread}
        super().__init__(**cast(ThreadOptions, of_thread))
        self.caller = caller
        self.approver: Caller | None = None
        """Who answers interrupts, if not the caller."""
        self._source = local_source(agent)
        self._runner = LocalRunner(self._source, secret, store, cast(DurableOptions, durable), for_jobs=False)

    async def grants(self) -> list[GrantView]:
        """The caller's remembered approvals."""
        return await Grants.of(self._runner.store, self._source.name, self.caller.id).listed()

    async def revoke(self, grant_id: str) -> bool:
        """False if the caller has no such grant."""
        return await Grants.of(self._runner.store, self._source.name, self.caller.id).revoke(grant_id)

    async def decisions(
        self,
        *,
        caller: Caller | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        tool: str | None = None,
        person: str | None = None,
        thread: str | None = None,
    ) -> "list[DecidedBatch]":
        """In durable mode, all that `/decisions` would give `caller`, who is by default this conversation's."""
        return await self._runner.durable().decisions(
            caller or self.caller, since=since, until=until, tool=tool, person=person, thread=thread
        )

    async def close(self) -> None:
        await self._runner.close(_SHUTDOWN_GRACE)

    async def _exchange(self, request: wire.RunInput) -> AsyncGenerator[Sequence[object], None]:
        sent: asyncio.Queue[bytes | None] = asyncio.Queue()

        async def sink(events: list[wire.Event]) -> None:
            sent.put_nowait(codec.dumps(events))  # As on the wire: what is not JSON fails here too.
            await asyncio.sleep(0)

        asked = read_input(codec.dumps(request))
        answerer = self.approver if request["resume"] else None
        task = await self._runner.start(asked, sink, caller=self.caller, answerer=answerer)
        task.done.add_done_callback(lambda _: sent.put_nowait(None))
        events: list[wire.Event] = []
        try:
            while (batch := await sent.get()) is not None:
                events += (received := codec.loads(batch))
                yield received
        finally:
            if not task.done.done():
                self._runner.disconnect(task)
        await task.wait()
        await self._runner.settle(task)
        assert_conformant(events, request=request)
