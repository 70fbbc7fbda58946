"""The routes of the inbox."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.accepted import AcceptedAnswers
from agui.durable.history import Stored
from agui.durable.inbox import Filter, Inbox, LoadCaller
from agui.durable.views import Resumed, Voted
from agui.interrupts.seal import Scope
from agui.protocol.reading import InputError, read_input
from agui.protocol.wire import JsonObject, ResumeEntry
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.durable import reading
from agui_server.durable.streams import Streams
from agui_server.errors import HttpError
from agui_server.replies import json_reply
from agui_server.settings import Settings

_CONTEXT = "context."


class InboxRoutes:
    def __init__(self, stored: Stored, streams: Streams, settings: Settings, load_caller: LoadCaller | None) -> None:
        self._stored = stored
        self._streams = streams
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

    async def get_conversation(self, request: Request, caller: Caller, source: Source) -> Response:
        return json_reply(await self._inbox(caller, source).conversation(request.path_params["interruptId"]))

    async def answer_interrupt(self, request: Request, caller: Caller, source: Source) -> Response:
        interrupt_id = request.path_params["interruptId"]
        entries = _entries(await reading.read_object(request, self._settings), interrupt_id)
        resume = await self._inbox(caller, source).resumption(interrupt_id, entries)
        scope = Scope(source.name, resume.caller.id, resume.request["threadId"])
        record, _ = await self._stored.runs.register(scope, resume.request)
        await AcceptedAnswers(self._stored).note(record, resume.pause, resume.request["resume"])
        # The approver's credentials must not reach the requester's tools or upstream. Only the trace goes on.
        headers = {name: request.headers[name] for name in ("traceparent", "tracestate") if name in request.headers}
        feed = self._streams.start(
            record,
            source,
            resume.request,
            None,
            caller=resume.caller,
            answerer=caller,
            wire=resume.wire,
            headers=headers,
        )
        # The reply waits until the answers are claimed. The run then goes on alone.
        report = await asyncio.shield(feed.task.admitted)
        if report and report.waiting:
            return json_reply(Voted(threadId=record.thread, waiting=report.waiting), 202)
        if report:
            raise resume.error(report)
        return json_reply(Resumed(threadId=record.thread, runId=record.run), 202)

    def _inbox(self, caller: Caller, source: Source) -> Inbox:
        return Inbox(self._stored, source, caller, self._load_caller)


def _entries(body: JsonObject, interrupt_id: str) -> list[ResumeEntry]:
    single = body.get("resume") is None
    resume = [{**body, "interruptId": interrupt_id}] if single else body["resume"]
    try:
        request = read_input({"threadId": "-", "runId": "-", "messages": [], "resume": resume})
    except InputError as error:
        inner = "resume[0]." if single else ""
        field = error.path.removeprefix(inner)
        raise HttpError(422, "invalid-input", str(error).removeprefix(inner), field=field) from None
    return list(request["resume"])
