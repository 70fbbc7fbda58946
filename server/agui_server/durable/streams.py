"""Starting, rejoining and cancelling durable runs."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agui.dialects import TANSTACK, choose_dialect
from agui.durable import tanstack
from agui.durable.replay import Replay
from agui.durable.runs import RunRecord
from agui.durable.service import Durable
from agui.interrupts.refusal import Refusal
from agui.interrupts.seal import Scope
from agui.runtime.guard import Sink
from agui.runtime.source import Caller, Source
from agui.runtime.task import RunTask
from agui.stores import StoreError
from agui_server.durable import reading
from agui_server.errors import HttpError
from agui_server.logs import log_event
from agui_server.replies import json_reply
from agui_server.runs import RunFeed, Runs
from agui_server.settings import Settings
from agui_server.streaming import EventStream, Feed


class _LiveFeed:
    """A run that goes on when its reader leaves."""

    def __init__(self, durable: Durable, record: RunRecord, source: Source, start: Callable[..., RunFeed]) -> None:
        self._begin = partial(durable.start, record, source)
        self._start = start

    def attach(self, out: EventStream) -> Feed:
        self._live = self._begin(self._launch, out.write)
        self.replied = self._live.replied
        return self

    def _launch(self, source: Source, sink: Sink) -> RunTask:
        feed = self._start(source, sink=sink)
        self.done: asyncio.Future[None] = feed.done
        return feed.task

    def disconnect(self) -> None:
        self._live.detach()


class Streams:
    def __init__(self, durable: Durable, runs: Runs, settings: Settings) -> None:
        self._durable = durable
        self._runs = runs
        self._settings = settings

    async def post(self, request: Request, caller: Caller, source: Source, run_input: dict[str, Any]) -> Response:
        headers, stored = dict(request.headers.items()), self._durable.stored
        scope = Scope(source.name, caller.id, run_input["threadId"])
        if (after := _last_event_id(request)) is not None:
            replay = await self._durable.join(source.name, caller.id, run_input["runId"], after=after)
            if replay.record.thread != scope.thread:
                raise HttpError(409, "run-exists", "The run with this runId is of another thread.")
            return self._replay(replay, caller)
        start = partial(self._runs.start, request=run_input, caller=caller, headers=headers)
        try:
            messages = run_input["messages"]
            if choose_dialect(self._settings.dialect, headers, run_input) is TANSTACK:
                messages = await tanstack.with_stored_history(stored, scope, run_input)
            record, is_new = await stored.runs.register(scope, run_input)
        except StoreError as error:
            if not run_input["resume"]:
                raise
            # After an HTTP error on a resume, clients drop the prompt but still count the pause as open.
            log_event(logging.WARNING, "store unavailable", {"reason": str(error)})
            refusal = Refusal("store-unavailable", "The answer could not be recorded. Send it again.")
            return self._stream(lambda out: start(source, sink=out.write_events, refusal=refusal))
        if not is_new:
            return self._replay(await self._durable.join(source.name, caller.id, record.run, after=0), caller)
        run_input["messages"] = messages
        return self._stream(_LiveFeed(self._durable, record, source, start).attach)

    async def get(self, request: Request, caller: Caller, source: Source) -> Response:
        """TanStack's client has one URL for both of these, and tells them apart by the query alone."""
        if run_id := reading.query(request, "runId"):
            after = _last_event_id(request)
            if after is None:
                after = max(reading.whole_number("offset", reading.query(request, "offset") or "-1", -1), 0)
            replay = await self._durable.join(source.name, caller.id, run_id, after=after)
            # A browser's EventSource reconnects for ever, unless it gets this status.
            return Response(status_code=204) if replay.exhausted else self._replay(replay, caller)
        if thread_id := reading.query(request, "threadId"):
            limit = reading.query(request, "limit")
            hydration = await tanstack.hydrate(
                self._durable.stored,
                Scope(source.name, caller.id, thread_id),
                limit=reading.whole_number("limit", limit, 1) if limit else None,
                before=reading.query(request, "before"),
            )
            return json_reply(hydration)
        raise reading.invalid("runId", "or threadId is needed in the query; to start a run, POST")

    async def cancel(self, request: Request, caller: Caller, source: Source) -> Response:
        run_id = reading.required_id(await reading.read_object(request, self._settings), "runId")
        if await self._durable.cancel(source.name, caller.id, run_id):
            return json_reply({"runId": run_id, "status": "cancelling"}, 202)
        return json_reply({"runId": run_id, "status": "ended"})

    def _replay(self, replay: Replay, caller: Caller) -> Response:
        return self._stream(lambda out: self._runs.replay(caller, partial(replay.play, out.write)))

    def _stream(self, start: Callable[[EventStream], Feed]) -> Response:
        return EventStream(start, keep_alive=self._settings.keep_alive, stall_timeout=self._settings.client_timeout)


def _last_event_id(request: Request) -> int | None:
    text = request.headers.get("last-event-id", "").strip()
    return reading.whole_number("Last-Event-ID", text, 0) if text else None
