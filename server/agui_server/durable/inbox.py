"""The routes of the inbox."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.inbox import Filter, Inbox, LoadCaller, Resume
from agui.durable.service import Durable
from agui.protocol.reading import InputError, read_input
from agui.runtime.guard import Sink
from agui.runtime.source import Caller, Source
from agui.runtime.task import RunTask
from agui_server.durable import reading
from agui_server.errors import HttpError
from agui_server.replies import json_reply
from agui_server.runs import Runs
from agui_server.settings import Settings

_CONTEXT = "context."


class InboxRoutes:
    def __init__(self, durable: Durable, runs: Runs, settings: Settings, load_caller: LoadCaller | None) -> None:
        self._durable = durable
        self._runs = runs
        self._settings = settings
        self._load_caller = load_caller

    async def list_interrupts(self, request: Request, caller: Caller, source: Source) -> Response:
        pairs = request.query_params.multi_items()
        wanted = Filter(
            thread=reading.query(request, "threadId"),
            run=reading.query(request, "runId"),
            context=[(name.removeprefix(_CONTEXT), value) for name, value in pairs if name.startswith(_CONTEXT)],
        )
        items, cursor = await self._inbox(caller, source).page(wanted, **reading.paging(request))
        return json_reply(reading.page("interrupts", items, cursor))

    async def get_interrupt(self, request: Request, caller: Caller, source: Source) -> Response:
        return json_reply(await self._inbox(caller, source).get(request.path_params["interruptId"]))

    async def answer_interrupt(self, request: Request, caller: Caller, source: Source) -> Response:
        interrupt_id = request.path_params["interruptId"]
        entries = _entries(await reading.read_object(request, self._settings), interrupt_id)
        return json_reply(await self._inbox(caller, source).answer(interrupt_id, entries, self._launch), 202)

    async def list_decisions(self, request: Request, caller: Caller, source: Source) -> Response:
        items, cursor = await self._durable.stored.decisions.page(
            source.name, caller.id, thread=reading.query(request, "threadId"), **reading.paging(request)
        )
        return json_reply(reading.page("decisions", items, cursor))

    def _inbox(self, caller: Caller, source: Source) -> Inbox:
        return Inbox(self._durable, source, caller, self._load_caller)

    def _launch(self, resume: Resume, source: Source, sink: Sink) -> RunTask:
        # No headers: the approver's credentials must not reach the requester's tools or upstream.
        return self._runs.start(
            source,
            resume.request,
            caller=resume.caller,
            answerer=resume.answerer,
            dialect=resume.dialect,
            headers={},
            sink=sink,
        ).task


def _entries(body: dict[str, Any], interrupt_id: str) -> list[dict[str, Any]]:
    single = body.get("resume") is None
    resume = [{**body, "interruptId": interrupt_id}] if single else body["resume"]
    try:
        request = read_input({"threadId": "-", "runId": "-", "messages": [], "resume": resume})
    except InputError as error:
        inner = "resume[0]." if single else ""
        field = error.path.removeprefix(inner)
        raise HttpError(422, "invalid-input", str(error).removeprefix(inner), field=field) from None
    return list(request["resume"])
