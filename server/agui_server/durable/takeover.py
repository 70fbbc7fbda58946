"""Taking up an answer that the inbox accepted, after the process that was carrying it out has died."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from contextlib import suppress

from agui._calling import background_context
from agui.durable.accepted import Accepted, AcceptedAnswers
from agui.durable.history import Stored
from agui.durable.inbox import Inbox, LoadCaller
from agui.durable.pauses import PauseRecord
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui.stores import StoreError
from agui_server.durable.streams import Streams

LOOK_SECONDS = 2.0
MAX_TRIES = 2
"""Then it is only reported: the answer itself may be what kills processes."""

log = logging.getLogger("agui.durable")


class Takeover:
    def __init__(self, stored: Stored, streams: Streams, load_caller: LoadCaller | None) -> None:
        self._stored = stored
        self._answers = AcceptedAnswers(stored)
        self._streams = streams
        self._sources: Mapping[str, Source] = {}
        self._load_caller = load_caller
        self._watching: asyncio.Task[None] | None = None

    def start(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        if self._watching is None or self._watching.done() or self._watching.get_loop().is_closed():
            self._watching = asyncio.create_task(self._watch(), context=background_context())

    async def stop(self) -> None:
        watching, self._watching = self._watching, None
        if watching is not None and watching.get_loop() is asyncio.get_running_loop():
            watching.cancel()
            await asyncio.wait([watching])

    async def _watch(self) -> None:
        async with asyncio.TaskGroup() as taking:
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                with suppress(StoreError):
                    async for accepted, pause in self._answers.orphans():
                        # Another deployment may share the store, with other agents or another secret.
                        is_ours = pause.agent in self._sources and pause.seals(self._stored.sealer)
                        if is_ours and await self._answers.take_turn(accepted):
                            taking.create_task(self._take_up(accepted, pause))

    async def _take_up(self, accepted: Accepted, pause: PauseRecord) -> None:
        try:
            may_run = accepted.tries < MAX_TRIES and not await self._stored.runs.was_asked_to_stop(accepted.key)
            if not (may_run and await self._run_again(accepted, pause)):
                await self._answers.report(accepted, pause)
        except Exception:
            log.exception("an accepted answer could not be taken up yet")

    async def _run_again(self, accepted: Accepted, pause: PauseRecord) -> bool:
        """False if no run can be made. The gate takes the answer for a repeat, so no call starts a second time."""
        source, nobody = self._sources[pause.agent], Caller(secrets.token_hex())
        resume = await Inbox(self._stored, source, nobody, self._load_caller).repetition(pause, accepted.resume)
        if resume is None:
            return False
        record, _ = await self._stored.runs.register(pause.scope, resume.request)
        await self._answers.note(record, pause.key, accepted.resume, accepted.tries + 1)
        feed = self._streams.start(
            record, source, resume.request, None, caller=resume.caller, wire=resume.wire, headers={}
        )
        if await asyncio.shield(feed.task.admitted) is None:
            log.warning("the run %s was lost, and %s has taken up its answer", accepted.run, record.run)
            await self._stored.runs.ask_to_stop(accepted.key)  # Its process may only have been cut off.
        return True
