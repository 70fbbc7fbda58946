"""CopilotKit's routes in durable mode, where a page finds its thread again on any replica."""

from collections.abc import Callable, Mapping

from starlette.requests import Request
from starlette.responses import Response

from agui.durable import history
from agui.durable.records import DurableError, timestamp
from agui.durable.runs import run_key
from agui.interrupts.seal import Scope
from agui.protocol.wire import Event, RunInput
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.copilotkit.routes import CopilotKitRoutes, Handler, Play, restoring_run
from agui_server.durable import reading
from agui_server.durable.routes import DurableRoutes
from agui_server.replies import json_reply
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
        self._guarded_list = routes.guarded(self._list, local=True)

    def table(self, run: Handler) -> list[tuple[str, str, Handler]]:
        return [*super().table(run), ("GET", "/copilotkit/threads", self.threads)]

    async def threads(self, request: Request, caller: Caller) -> Response:
        if not (name := reading.query(request, "agentId")):
            raise reading.invalid("agentId", "is needed in the query")
        return await self._guarded_list(request, caller, self._find(name))

    async def _list(self, request: Request, caller: Caller, source: Source) -> Response:
        threads, cursor = await self._durable.stored.threads.page(source.name, caller.id, **reading.paging(request))
        listed = [
            {
                "id": thread.id,
                "agentId": source.name,
                "name": thread.current.title or None,
                "archived": False,
                "createdAt": timestamp(thread.created),
                "updatedAt": timestamp(thread.updated),
            }
            for thread in threads
        ]
        return json_reply(reading.page("threads", listed, cursor))

    async def _restore(self, source: Source, caller: Caller, request: RunInput) -> tuple[list[Event], Play | None]:
        try:
            restored = await history.restore_for(self._durable.stored, source, caller, request["threadId"])
            interrupts = restored.pause.interrupts if restored.pause else ()
            if restored.pause:
                request["runId"] = restored.pause.run  # Each interrupt names the run that raised it.
            events = restoring_run(request, restored.messages, restored.state, interrupts)
            if restored.active_run is None or events[-1]["type"] == "RUN_ERROR":
                return events, None
            return events, (await self._durable.join(source.name, caller.id, restored.active_run, after=0)).play
        except DurableError as error:
            raise reading.as_http_error(error) from None

    async def _stop(self, scope: Scope, run_id: str | None) -> bool:
        stored = self._durable.stored
        if run_id is None:
            thread = (await stored.threads.open(scope)).thread
            run_id = thread.owner if thread.streaming else None
        record = await stored.runs.find(run_key(scope.agent, scope.caller, run_id)) if run_id else None
        if record is None or record.thread != scope.thread:
            return False
        return await self._durable.cancel(scope.agent, scope.caller, record.run)
