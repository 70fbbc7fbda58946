"""Starting, rejoining and cancelling durable runs."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from agui.dialects import choose_wire
from agui.dialects.wire import Wire
from agui.durable import history
from agui.durable.own_history import own_history
from agui.durable.replay import Replay, Write
from agui.durable.runs import RunRecord
from agui.durable.service import Durable
from agui.interrupts.refusal import Refusal
from agui.interrupts.seal import Scope
from agui.protocol.wire import RunInput
from agui.runtime.gate import UNRECORDED
from agui.runtime.journal import Journal
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui.stores import StoreError
from agui_server.durable import reading
from agui_server.errors import HttpError
from agui_server.logs import log_event
from agui_server.replies import json_reply
from agui_server.runs import RunFeed, Runs
from agui_server.settings import Settings
from agui_server.streaming import EventStream, Feed

Stream = Callable[[Callable[[EventStream], Feed]], Response]
"""Makes the response for a feed. A client that does not speak AG-UI has one that translates."""


class Streams:
    def __init__(self, durable: Durable, runs: Runs, settings: Settings) -> None:
        self._durable = durable
        self._runs = runs
        self._settings = settings

    async def post(self, request: Request, caller: Caller, source: Source, run_input: RunInput) -> Response:
        headers = dict(request.headers.items())
        scope = Scope(source.name, caller.id, run_input["threadId"])
        if (after := _last_event_id(request)) is not None:
            replay = await self._durable.join(source.name, caller.id, run_input["runId"], after=after)
            if replay.record.thread != scope.thread:
                raise HttpError(409, "run-exists", "The run with this runId is of another thread.")
            return self._replay(replay, caller)
        wire = choose_wire(self._settings.dialect, headers, run_input)
        return await self.run(source, run_input, caller, headers, wire, self._stream)

    async def run(
        self,
        source: Source,
        run_input: RunInput,
        caller: Caller,
        headers: Mapping[str, str],
        wire: Wire,
        stream: Stream,
    ) -> Response:
        stored, scope = self._durable.stored, Scope(source.name, caller.id, run_input["threadId"])
        try:
            messages = (
                await history.with_stored_history(stored, scope, run_input) if wire.pages else run_input["messages"]
            )
            if self._settings.history == "server":
                messages = await own_history(stored, scope, messages, run_input["resume"])
            record, is_new = await stored.runs.register(scope, run_input)
        except StoreError as error:
            if not run_input["resume"]:
                raise
            # After an HTTP error on a resume, clients drop the prompt but still count the pause as open.
            log_event(logging.WARNING, "store unavailable", {"reason": str(error)})
            refuse = partial(
                self._runs.start,
                caller=caller,
                headers=headers,
                wire=wire,
                busy=Refusal("store-unavailable", UNRECORDED),
            )
            return stream(lambda out: refuse(source, run_input, Journal(out.write_events)))
        if not is_new:
            return await self.rejoin(scope, record.run, caller, stream)
        run_input["messages"] = messages
        start = partial(self.start, record, source, run_input, caller=caller, wire=wire, headers=headers)
        return stream(lambda out: start(out.write))

    async def restore(self, scope: Scope) -> history.Restored:
        return await history.restore(self._durable.stored, scope)

    async def restore_for(self, source: Source, caller: Caller, thread_id: str) -> history.Restored:
        return await history.restore_for(self._durable.stored, source, caller, thread_id)

    async def rejoin(self, scope: Scope, run_id: str, caller: Caller, stream: Stream) -> Response:
        return self._replay(await self._durable.join(scope.agent, scope.caller, run_id, after=0), caller, stream)

    def start(
        self,
        record: RunRecord,
        source: Source,
        run_input: RunInput,
        write: Write | None,
        *,
        caller: Caller,
        wire: Wire,
        headers: Mapping[str, str],
        answerer: Caller | None = None,
    ) -> RunFeed:
        """Start a registered run, which goes on when its reader leaves. If there is no room, its id is free again."""
        journal = self._durable.journal(Scope(source.name, caller.id, record.thread), record, source, write)
        try:
            feed = self._runs.start(
                source,
                run_input,
                journal,
                caller=caller,
                answerer=answerer,
                wire=wire,
                headers=headers,
                disconnect=journal.detach,
            )
        except Exception:
            self._durable.forget(record)
            raise
        self._durable.follow(journal, feed.task)
        return feed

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
            hydration = await history.hydrate(
                self._durable.stored,
                source,
                caller,
                thread_id,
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

    def _replay(self, replay: Replay, caller: Caller, stream: Stream | None = None) -> Response:
        return (stream or self._stream)(lambda out: self._runs.replay(caller, partial(replay.play, out.write)))

    def _stream(self, start: Callable[[EventStream], Feed]) -> Response:
        return EventStream(start, keep_alive=self._settings.keep_alive, stall_timeout=self._settings.client_timeout)


def _last_event_id(request: Request) -> int | None:
    text = request.headers.get("last-event-id", "").strip()
    return reading.whole_number("Last-Event-ID", text, 0) if text else None
