"""The routes of stored threads."""

import asyncio
import re
import secrets
from collections.abc import Mapping
from functools import partial
from typing import Any, cast
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response

from agui.durable import history, views, watching
from agui.durable.history import Stored
from agui.durable.records import timestamp
from agui.durable.thread import Checkpoint, Thread
from agui.durable.threads import unknown_thread
from agui.interrupts.seal import Scope
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.durable import reading
from agui_server.replies import json_reply
from agui_server.runs import Runs
from agui_server.settings import Settings

DEFAULT_WAIT = 25
MAX_WAIT = 60


class ThreadRoutes:
    def __init__(self, stored: Stored, runs: Runs, settings: Settings) -> None:
        self._runs = runs
        self._stored = stored
        self._settings = settings

    async def list_threads(self, request: Request, caller: Caller, source: Source) -> Response:
        threads, cursor = await self._stored.threads.page(source.name, caller.id, **reading.paging(request))
        listed = [views.ThreadSummary(**_heading(thread), messageCount=thread.current.messages) for thread in threads]
        return json_reply(reading.page("threads", listed, cursor))

    async def get_thread(self, request: Request, caller: Caller, source: Source) -> Response:
        scope, wait = _scope(request, caller, source), reading.query(request, "wait")
        seconds = min(reading.whole_number("wait", wait, 0), MAX_WAIT) if wait else DEFAULT_WAIT
        if version := reading.query(request, "after"):
            watch = partial(watching.until_changed, self._stored, scope, version, seconds, request.is_disconnected)
            # Like a replay, it counts against the caller's cap, and ends when the server stops.
            await asyncio.wait([self._runs.replay(caller, watch).done])
        elif wait:
            raise reading.invalid("wait", "needs after, the version that the client has")
        return json_reply(await self._restored(scope, caller, source))

    async def delete_thread(self, request: Request, caller: Caller, source: Source) -> Response:
        await history.delete(self._stored, _scope(request, caller, source))
        return Response(status_code=204)

    async def list_checkpoints(self, request: Request, caller: Caller, source: Source) -> Response:
        thread = (await self._stored.threads.existing(_scope(request, caller, source))).thread
        return json_reply(views.CheckpointList(checkpoints=[_checkpoint(item, thread) for item in thread.checkpoints]))

    async def roll_back(self, request: Request, caller: Caller, source: Source) -> Response:
        scope, body = _scope(request, caller, source), await reading.read_object(request, self._settings)
        await history.roll_back(self._stored, scope, reading.required_id(body, "checkpointId"))
        return json_reply(await self._restored(scope, caller, source))

    async def fork(self, request: Request, caller: Caller, source: Source) -> Response:
        scope, body = _scope(request, caller, source), await reading.read_object(request, self._settings)
        new_thread = reading.optional_id(body, "threadId") or f"thread_{secrets.token_hex(12)}"
        await history.fork(self._stored, scope, new_thread, reading.optional_id(body, "checkpointId"))
        return json_reply(await self._restored(scope._replace(thread=new_thread), caller, source), 201)

    async def _restored(self, scope: Scope, caller: Caller, source: Source) -> views.Thread:
        version = await watching.version_of(self._stored, scope)
        restored = await history.restore_for(self._stored, source, caller, scope.thread)
        if restored.thread is None:
            raise unknown_thread()
        thread = cast(views.Thread, _heading(restored.thread))
        thread["version"], thread["messages"], thread["interrupts"] = version, restored.messages, []
        if restored.state is not None:
            thread["state"] = restored.state
        if restored.thread.checkpoint is not None:
            thread["checkpointId"] = restored.thread.checkpoint
        if restored.active_run is not None:
            thread["activeRun"] = {"runId": restored.active_run}
        if restored.pause:
            thread["interrupts"], thread["interruptedRunId"] = restored.pause.interrupts, restored.pause.run
        return thread


def routable_path(scope: Mapping[str, Any]) -> str:
    """The path with a thread's id escaped again. Decoded, the ids `a/` and `a/fork` would name the thread `a`."""
    path: str = scope.get("path", "")
    head = re.match(re.escape(scope.get("root_path", "")) + "/agents/[^/]+/threads/", path)
    if head is None:
        return path
    tail = path[head.end() :]
    sent = (scope.get("raw_path") or b"").decode(errors="replace").split("/")[head[0].count("/") :]
    parts = [unquote(part) for part in sent]
    if "/".join(parts) != tail:  # Something before us rewrote the path.
        parts = tail.split("/")
    return head[0] + "/".join(quote(part, safe="") for part in parts)


def _scope(request: Request, caller: Caller, source: Source) -> Scope:
    return Scope(source.name, caller.id, unquote(request.path_params["threadId"]))


def _heading(thread: Thread) -> views.ThreadHeading:
    return {
        "threadId": thread.id,
        "title": thread.current.title,
        "createdAt": timestamp(thread.created),
        "updatedAt": timestamp(thread.updated),
    }


def _checkpoint(checkpoint: Checkpoint, thread: Thread) -> views.Checkpoint:
    return {
        "id": checkpoint.id,
        "runId": checkpoint.run,
        "createdAt": timestamp(checkpoint.at),
        "outcome": checkpoint.outcome,
        "messageCount": checkpoint.snapshot.messages,
        "current": checkpoint.id == thread.checkpoint,
    }
