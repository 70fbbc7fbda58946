"""CopilotKit's routes on a server that keeps no threads. The paths and shapes are CopilotKit's, not AG-UI's."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agui._version import __version__
from agui.dialects import STANDARD
from agui.interrupts.seal import Scope
from agui.protocol import codec
from agui.protocol.base import PROTOCOL_VERSION
from agui.protocol.wire import Event, Interrupt, Message, RunInput
from agui.runtime.guard import MAX_SNAPSHOT_BYTES
from agui.runtime.journal import Journal
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.bodies import read_run_input
from agui_server.copilotkit.views import CopilotKitAgent, CopilotKitInfo, CopilotKitStopped
from agui_server.discovery import describe_capabilities
from agui_server.replies import json_reply
from agui_server.runs import Runs
from agui_server.settings import Settings
from agui_server.streaming import EventStream, Feed

Handler = Callable[[Request, Caller], Awaitable[Response]]


class CopilotKitRoutes:
    def __init__(
        self, sources: Mapping[str, Source], find: Callable[[str], Source], runs: Runs, settings: Settings
    ) -> None:
        self._sources = sources
        self._find = find
        self._runs = runs
        self._settings = settings

    def table(self) -> list[tuple[str, str, Handler]]:
        """Method, path and handler."""
        return [
            ("GET", "/copilotkit/info", self.info),
            ("POST", "/copilotkit/agent/{name}/run", self.run),
            ("POST", "/copilotkit/agent/{name}/connect", self.connect),
            ("POST", "/copilotkit/agent/{name}/stop/{threadId:path}", self.stop),
            ("POST", "/copilotkit", _refuse_single_endpoint),
        ]

    async def info(self, request: Request, caller: Caller) -> Response:
        settings, stored = self._settings, self._settings.durable
        agents = {
            name: CopilotKitAgent(
                name=name, description=it.description, capabilities=await describe_capabilities(it, caller, settings)
            )
            for name, it in self._sources.items()
        }
        threads = {"list": stored, "inspect": False, "mutations": stored, "realtimeMetadata": False}
        return json_reply(
            CopilotKitInfo(
                version=__version__, mode="sse", telemetryDisabled=True, agents=agents, threadEndpoints=threads
            )
        )

    async def run(self, request: Request, caller: Caller) -> Response:
        source = self._find(request.path_params["name"])
        run_input = await read_run_input(request, self._settings)
        return await self._start(source, run_input, caller, dict(request.headers.items()))

    async def connect(self, request: Request, caller: Caller) -> Response:
        source = self._find(request.path_params["name"])
        run_input = await read_run_input(request, self._settings)
        events, rest = await self._restore(source, caller, run_input)

        async def play(out: EventStream) -> None:
            await out.write_events(events)
            if rest:
                await rest(out.write)

        return self._stream(lambda out: self._runs.replay(caller, lambda: play(out)))

    async def stop(self, request: Request, caller: Caller) -> Response:
        """The page leaves its stream open when Stop is pressed, and names the run only if it started it."""
        from agui_server.durable.reading import optional_id, read_object

        scope = Scope(self._find(request.path_params["name"]).name, caller.id, request.path_params["threadId"])
        run_id = optional_id(await read_object(request, self._settings), "runId")
        return json_reply(CopilotKitStopped(stopped=await self._stop(scope, run_id)))

    def _stream(self, start: Callable[[EventStream], Feed]) -> Response:
        return EventStream(start, keep_alive=self._settings.keep_alive, stall_timeout=self._settings.client_timeout)

    async def _start(self, source: Source, request: RunInput, caller: Caller, headers: Mapping[str, str]) -> Response:
        """The route says who the client is, so the `dialect` setting does not apply."""
        start = partial(self._runs.start, source, request, caller=caller, headers=headers, wire=STANDARD)
        return self._stream(lambda out: start(Journal(out.write_events)))

    async def _restore(self, source: Source, caller: Caller, request: RunInput) -> "tuple[list[Event], Play | None]":
        """The events that bring a page up to date, and what follows them. It forgets all that they leave out."""
        return restoring_run(request, request["messages"], request.get("state")), None

    async def _stop(self, scope: Scope, run_id: str | None) -> bool:
        return self._runs.cancel(scope, run_id)


Play = Callable[[Callable[[bytes], Awaitable[None]]], Awaitable[None]]


def restoring_run(
    request: RunInput, messages: list[Message], state: object, interrupts: Sequence[Interrupt] = ()
) -> list[Event]:
    """A run that does nothing but show a thread, and ends on its open pauses."""
    thread, run = request["threadId"], request["runId"]
    started: Event = {"type": "RUN_STARTED", "threadId": thread, "runId": run, "protocolVersion": PROTOCOL_VERSION}
    if len(codec.dumps(messages)) > MAX_SNAPSHOT_BYTES:
        message = (
            f"The thread is over the {MAX_SNAPSHOT_BYTES:,} bytes that CopilotKit can load. "
            "Start a new one, since a message sent from here would replace it."
        )
        return [started, {"type": "RUN_ERROR", "code": "thread-too-large", "message": message}]
    finished: Event = {"type": "RUN_FINISHED", "threadId": thread, "runId": run}
    if interrupts:
        finished["outcome"] = {"type": "interrupt", "interrupts": list(interrupts)}
    shared: list[Event] = [] if state is None else [{"type": "STATE_SNAPSHOT", "snapshot": state}]
    return [started, {"type": "MESSAGES_SNAPSHOT", "messages": messages}, *shared, finished]


async def _refuse_single_endpoint(request: Request, caller: Caller) -> Response:
    raise HTTPException(404, "CopilotKit's single endpoint is not served. Give its provider useSingleEndpoint={false}.")
