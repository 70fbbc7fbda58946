"""CopilotKit's routes in durable mode, where a page finds its thread again on any replica."""

from collections.abc import Callable, Mapping
from functools import wraps

from starlette.requests import Request
from starlette.responses import Response

from agui.dialects import STANDARD
from agui.durable import history
from agui.durable.records import DurableError
from agui.durable.runs import run_key
from agui.interrupts.seal import Scope
from agui.protocol.wire import Event, RunInput
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.copilotkit.routes import CopilotKitRoutes, Handler, Play, restoring_run
from agui_server.copilotkit.threads import ThreadList
from agui_server.durable import reading
from agui_server.durable.routes import DurableRoutes
from agui_server.runs import Runs
from agui_server.settings import Settings


class DurableCopilotKitRoutes(CopilotKitRoutes):
    def __init__(
        self,
        sources: Mapping[str, Source],
        find: Callable[[str], Source],
        runs: Runs,
        settings: Settings,
        routes: DurableRoutes,
    ) -> None:
        super().__init__(sources, find, runs, settings)
        self._durable = routes.durable
        self._streams = routes.streams
        self._threads = ThreadList(routes.durable.stored, find, settings)
        self._guarded_list = routes.guarded(self._threads.list_threads, local=True)

    def table(self) -> list[tuple[str, str, Handler]]:
        thread = "/copilotkit/threads/{threadId:path}"
        rows: list[tuple[str, str, Handler]] = [
            *super().table(),
            ("GET", "/copilotkit/threads", self.threads),
            ("POST", f"{thread}/archive", self._threads.archive),
            ("PATCH", thread, self._threads.label),
            ("DELETE", thread, self._threads.delete),
        ]
        return [(method, path, _with_http_errors(handler)) for method, path, handler in rows]

    async def threads(self, request: Request, caller: Caller) -> Response:
        if not (name := reading.query(request, "agentId")):
            raise reading.invalid("agentId", "is needed in the query")
        return await self._guarded_list(request, caller, self._find(name))

    async def _start(self, source: Source, request: RunInput, caller: Caller, headers: Mapping[str, str]) -> Response:
        return await self._streams.run(source, request, caller, headers, STANDARD, self._stream)

    async def _restore(self, source: Source, caller: Caller, request: RunInput) -> tuple[list[Event], Play | None]:
        restored = await history.restore_for(self._durable.stored, source, caller, request["threadId"])
        interrupts = restored.pause.interrupts if restored.pause else ()
        if restored.pause:
            request["runId"] = restored.pause.run  # Each interrupt names the run that raised it.
        events = restoring_run(request, restored.messages, restored.state, interrupts)
        if restored.active_run is None or events[-1]["type"] == "RUN_ERROR":
            return events, None
        return events, (await self._durable.join(source.name, caller.id, restored.active_run, after=0)).play

    async def _stop(self, scope: Scope, run_id: str | None) -> bool:
        stored = self._durable.stored
        if run_id is None:
            thread = (await stored.threads.open(scope)).thread
            run_id = thread.owner if thread.streaming else None
        record = await stored.runs.find(run_key(scope.agent, scope.caller, run_id)) if run_id else None
        if record is None or record.thread != scope.thread:
            return False
        return await self._durable.cancel(scope.agent, scope.caller, record.run)


def _with_http_errors(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle(request: Request, caller: Caller) -> Response:
        try:
            return await handler(request, caller)
        except DurableError as error:
            raise reading.as_http_error(error) from None

    return handle
