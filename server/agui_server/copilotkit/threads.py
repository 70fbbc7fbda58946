"""The routes of CopilotKit's `useThreads`. Each names its agent in the query or the body."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from agui.durable import history
from agui.durable.history import Stored
from agui.durable.records import timestamp
from agui.durable.thread import Thread
from agui.interrupts.seal import Scope
from agui.protocol.wire import JsonObject
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.copilotkit.views import CopilotKitThread
from agui_server.durable import reading
from agui_server.replies import json_reply
from agui_server.settings import Settings

MAX_NAME_LENGTH = 1000


class ThreadList:
    def __init__(self, stored: Stored, find: Callable[[str], Source], settings: Settings) -> None:
        self._stored = stored
        self._find = find
        self._settings = settings

    async def list_threads(self, request: Request, caller: Caller, source: Source) -> Response:
        archived = (reading.query(request, "includeArchived") or "false").lower()
        if archived not in ("true", "false"):
            raise reading.invalid("includeArchived", "must be true or false")
        threads, cursor = await self._stored.threads.page(
            source.name, caller.id, **reading.paging(request), with_archived=archived == "true"
        )
        return json_reply(reading.page("threads", [_shown(thread, source.name) for thread in threads], cursor))

    async def label(self, request: Request, caller: Caller) -> Response:
        scope, body = await self._read(request, caller)
        name, archived = body.get("name"), body.get("archived")
        if name is not None and (not isinstance(name, str) or len(name) > MAX_NAME_LENGTH):
            raise reading.invalid("name", f"must be text of up to {MAX_NAME_LENGTH:,} characters")
        if archived is not None and not isinstance(archived, bool):
            raise reading.invalid("archived", "must be true or false")
        if name is None and archived is None:
            raise reading.invalid("name", "or archived is needed")
        return json_reply(_shown(await self._stored.threads.label(scope, name=name, archived=archived), scope.agent))

    async def archive(self, request: Request, caller: Caller) -> Response:
        scope, _ = await self._read(request, caller)
        return json_reply(_shown(await self._stored.threads.label(scope, name=None, archived=True), scope.agent))

    async def delete(self, request: Request, caller: Caller) -> Response:
        scope, _ = await self._read(request, caller)
        await history.delete(self._stored, scope)
        return Response(status_code=204)

    async def _read(self, request: Request, caller: Caller) -> tuple[Scope, JsonObject]:
        body = await reading.read_object(request, self._settings)
        agent = self._find(reading.required_id(body, "agentId")).name
        return Scope(agent, caller.id, request.path_params["threadId"]), body


def _shown(thread: Thread, agent: str) -> CopilotKitThread:
    return {
        "id": thread.id,
        "agentId": agent,
        "name": thread.title or None,
        "archived": thread.archived,
        "createdAt": timestamp(thread.created),
        "updatedAt": timestamp(thread.updated),
    }
