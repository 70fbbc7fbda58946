"""Durable mode, as the server uses it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.inbox import LoadCaller
from agui.durable.records import DurableError
from agui.durable.service import Auditor, Durable, OnPause
from agui.durable.trail import OnDecision
from agui.protocol.wire import RunInput
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.browsers import is_local
from agui_server.durable.decisions import DecisionRoutes
from agui_server.durable.grants import GrantRoutes
from agui_server.durable.inbox import InboxRoutes
from agui_server.durable.reading import as_http_error
from agui_server.durable.streams import Streams
from agui_server.durable.takeover import Takeover
from agui_server.durable.threads import ThreadRoutes, routable_path
from agui_server.errors import HttpError, SetupError
from agui_server.runs import Runs
from agui_server.settings import Settings

AgentHandler = Callable[[Request, Caller, Source], Awaitable[Response]]

_LAST_WRITES_SECONDS = 2.0
_LAST_MESSAGES_SECONDS = 0.5


class DurableRoutes:
    routable_path = staticmethod(routable_path)

    def __init__(
        self,
        runs: Runs,
        settings: Settings,
        *,
        authenticated: bool,
        load_caller: LoadCaller | None,
        on_pause: OnPause | None,
        auditor: Auditor | None,
        on_decision: OnDecision | None,
    ) -> None:
        self.durable = Durable(runs.runner, settings, on_pause=on_pause, auditor=auditor, on_decision=on_decision)
        if self.durable.auditors and not authenticated:
            ways = "AGUI_JWT_JWKS_URL, AGUI_API_KEYS or authenticate"
            raise SetupError(f"Auditors need authentication, or everyone is one caller. Add {ways}.")
        self._decisions = DecisionRoutes(self.durable)
        self.streams = Streams(self.durable, runs, settings)
        self._threads = ThreadRoutes(self.durable.stored, runs, settings)
        self._grants = GrantRoutes(runs.runner.store)
        self._inbox = InboxRoutes(self.durable.stored, self.streams, settings, load_caller)
        self._takeover = Takeover(self.durable.stored, self.streams, load_caller)
        self._authenticated = authenticated

    def start(self, agents: Mapping[str, Source]) -> None:
        """Take up the outbox and the answers of dead replicas, unless that has been done."""
        self.durable.stored.trail.outbox.start(agents)
        self._takeover.start(agents)

    async def post(self, request: Request, caller: Caller, source: Source, run_input: RunInput) -> Response:
        with _as_http():
            return await self.streams.post(request, caller, source, run_input)

    async def get(self, request: Request, caller: Caller, source: Source) -> Response:
        with _as_http():
            return await self.streams.get(request, caller, source)

    def table(self) -> list[tuple[str, str, AgentHandler]]:
        """Method, path under the agent's, and handler. A thread id may hold slashes, so the longer paths come first."""
        threads, inbox, thread = self._threads, self._inbox, "/threads/{threadId:path}"
        by_id: list[tuple[str, str, AgentHandler]] = [
            ("POST", "/cancel", self.streams.cancel),
            ("GET", f"{thread}/checkpoints", threads.list_checkpoints),
            ("POST", f"{thread}/rollback", threads.roll_back),
            ("POST", f"{thread}/fork", threads.fork),
            ("GET", thread, threads.get_thread),
            ("DELETE", thread, threads.delete_thread),
        ]
        revealing: list[tuple[str, str, AgentHandler]] = [
            ("GET", "/threads", threads.list_threads),
            ("GET", "/interrupts", inbox.list_interrupts),
            ("GET", "/interrupts/{interruptId}", inbox.get_interrupt),
            ("GET", "/interrupts/{interruptId}/conversation", inbox.get_conversation),
            ("POST", "/interrupts/{interruptId}", inbox.answer_interrupt),
            ("GET", "/grants", self._grants.list_grants),
            ("DELETE", "/grants/{grantId}", self._grants.revoke_grant),
            ("GET", "/decisions", self._decisions.list_decisions),
        ]
        return [
            ("GET", "", self.get),
            *((method, path, self.guarded(handler)) for method, path, handler in by_id),
            *((method, path, self.guarded(handler, local=True)) for method, path, handler in revealing),
        ]

    def guarded(self, handler: AgentHandler, *, local: bool = False) -> AgentHandler:
        async def guarded(request: Request, caller: Caller, source: Source) -> Response:
            if local and not self._authenticated:
                _refuse_remote(request)
            with _as_http():
                return await handler(request, caller, source)

        guarded.__name__ = handler.__name__
        return guarded

    async def close(self) -> None:
        await self._takeover.stop()
        await self.durable.close(_LAST_WRITES_SECONDS)
        await self.durable.stored.trail.close(_LAST_MESSAGES_SECONDS)


@contextmanager
def _as_http() -> Iterator[None]:
    try:
        yield
    except DurableError as error:
        raise as_http_error(error) from None


def _refuse_remote(request: Request) -> None:
    """Without authentication everyone is one caller, and only an id that cannot be guessed keeps a thread private."""
    if not is_local(request):
        message = "With no authentication, the inbox and the list of threads are served on loopback only."
        raise HttpError(403, "loopback-only", f"{message} Set AGUI_API_KEYS, or pass authenticate to the Server.")
