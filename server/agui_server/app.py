"""The ASGI application."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Literal, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import Receive, Scope, Send

from agui._calling import place_sync_hooks
from agui._servable import Servable
from agui.agent.agent import Agent
from agui.protocol.wire import JsonObject, RunInput
from agui.runtime.journal import Journal
from agui.runtime.run import ANONYMOUS, Caller
from agui.runtime.source import Source
from agui.runtime.task import Runner
from agui.stores import Store, StoreError
from agui_server import browsers, discovery
from agui_server.auth import Authenticate, Authenticator
from agui_server.bodies import read_run_input
from agui_server.copilotkit.routes import CopilotKitRoutes
from agui_server.errors import HttpError, SetupError
from agui_server.local_state import keys_and_store
from agui_server.logs import logger
from agui_server.replies import Health, error_reply, json_reply
from agui_server.runs import Runs
from agui_server.settings import read_settings
from agui_server.sources import by_name, check_stateless
from agui_server.streaming import EventStream

if TYPE_CHECKING:
    from agui.durable.views import DecidedBatch, InboxItem
    from agui_server.durable.routes import AgentHandler, DurableRoutes

Handler = Callable[[Request, Caller], Awaitable[Response]]


class _Endpoint:
    """Starlette wraps the `send` of a function endpoint, at a cost for every delta. It leaves an object's alone."""

    def __init__(self, answer: Callable[[Request], Awaitable[Response]]) -> None:
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive, send))
        await response(scope, receive, send)


class Server:
    """Serves agents over AG-UI: on its own, mounted in an application, or through `respond` in a route of yours.

    An agent is an `Agent`, an async generator function, a framework's agent or any other source. `authenticate` maps
    a request to a `Caller`, and refuses by returning None or raising `HTTPException`. A setting that is left out is
    read from its AGUI_* variable. Raises `SetupError`, naming the setting, if one is bad.

    In durable mode, `load_caller` gives the `Caller` with an id, for a run that the inbox resumes, and `on_pause` is
    called with each new inbox item. `auditor` says whether a caller may read every decision, and `on_decision` is
    called with each. Any of them may be sync or async.
    """

    def __init__(
        self,
        *agents: Servable,
        authenticate: Authenticate | None = None,
        load_caller: Callable[[str], Caller | Awaitable[Caller | None] | None] | None = None,
        on_pause: "Callable[[InboxItem], object] | Callable[[JsonObject], object] | None" = None,
        auditor: Callable[[Caller], object] | None = None,
        on_decision: "Callable[[DecidedBatch], object] | Callable[[JsonObject], object] | None" = None,
        secret: str | Sequence[str] | None = None,
        store: str | Store | None = None,
        api_keys: str | Mapping[str, str] | None = None,
        durable: bool | None = None,
        thread_retention: float | None = None,
        run_retention: float | None = None,
        detached_timeout: float | None = None,
        history: Literal["client", "server"] | None = None,
        auditors: str | Sequence[str] | None = None,
        audit_retention: float | None = None,
        webhook_url: str | None = None,
        webhook_secret: str | Sequence[str] | None = None,
        public_url: str | None = None,
        jwt_jwks_url: str | None = None,
        jwt_issuer: str | None = None,
        jwt_audience: str | Sequence[str] | None = None,
        jwt_roles_claim: str | None = None,
        dialect: Literal["auto", "standard", "tanstack"] | None = None,
        snapshots: bool | None = None,
        playground: bool | None = None,
        cors_origins: str | Sequence[str] | None = None,
        allowed_hosts: str | Sequence[str] | None = None,
        max_body_bytes: int | None = None,
        max_runs: int | None = None,
        max_runs_per_caller: int | None = None,
        sync_hooks: Literal["loop", "thread"] | None = None,
        keep_alive: float | None = None,
        client_timeout: float | None = None,
        shutdown_grace: float | None = None,
    ) -> None:
        self._sources = by_name(agents)
        self._names = list(zip(agents, self._sources, strict=True))
        self.agents: Mapping[str, Agent | Source] = {
            name: given if isinstance(given, Agent) else self._sources[name] for given, name in self._names
        }
        self._settings = settings = read_settings(
            secret=secret,
            store=store,
            api_keys=api_keys,
            durable=durable,
            thread_retention=thread_retention,
            run_retention=run_retention,
            detached_timeout=detached_timeout,
            history=history,
            auditors=auditors,
            audit_retention=audit_retention,
            webhook_url=webhook_url,
            webhook_secret=webhook_secret,
            public_url=public_url,
            jwt_jwks_url=jwt_jwks_url,
            jwt_issuer=jwt_issuer,
            jwt_audience=jwt_audience,
            jwt_roles_claim=jwt_roles_claim,
            dialect=dialect,
            snapshots=snapshots,
            playground=playground,
            cors_origins=cors_origins,
            allowed_hosts=allowed_hosts,
            max_body_bytes=max_body_bytes,
            max_runs=max_runs,
            max_runs_per_caller=max_runs_per_caller,
            sync_hooks=sync_hooks,
            keep_alive=keep_alive,
            client_timeout=client_timeout,
            shutdown_grace=shutdown_grace,
        )
        if not settings.durable:
            check_stateless(self._sources.values())
        self._authenticator = Authenticator(authenticate, settings)
        keys, self._store = keys_and_store(settings)
        # uvicorn and gunicorn take their number of workers from this variable, and `agui serve` sets it.
        workers = os.environ.get("WEB_CONCURRENCY", "")
        if workers.isdecimal() and int(workers) > 1 and not self._store.shared:
            raise SetupError(
                f"AGUI_STORE is memory://, which {workers} workers cannot share, so each could run an approved tool. "
                "Use SQLite or Redis, or one worker (--workers, WEB_CONCURRENCY)."
            )
        runner = Runner(keys, self._store, snapshots=settings.snapshots)
        self._runs = Runs(runner, settings)
        auditing = {"auditor": auditor, "on_decision": on_decision}
        for name, function in {"load_caller": load_caller, "on_pause": on_pause, **auditing}.items():
            if function is not None and not callable(function):
                raise SetupError(f"{name} must be a function")
            if function is not None and name in auditing and not settings.durable:
                raise SetupError(f"{name} needs durable mode (AGUI_DURABLE=1, or durable=True)")
        self._durable: DurableRoutes | None = None
        if settings.durable:
            from agui_server.durable import routes

            self._durable = routes.DurableRoutes(
                self._runs,
                settings,
                authenticated=self._authenticator.required,
                load_caller=load_caller,
                on_pause=cast("Callable[[InboxItem], object] | None", on_pause),
                auditor=auditor,
                on_decision=cast("Callable[[DecidedBatch], object] | None", on_decision),
            )
        elif on_pause is not None:
            logger.warning("on_pause is called only in durable mode, which is off. Set AGUI_DURABLE=1.")
        self._router = Router(self._routes(), redirect_slashes=False, lifespan=self._lifespan)
        self._app = browsers.with_cors(self._dispatch, settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def respond(
        self, request: Request, *, caller: Caller | None = None, agent: Servable | str | None = None
    ) -> Response:
        """Answer a run or a resume from a route of your own. A request that is refused gets an error response.

        Without `caller`, the server's own authentication applies. `agent`, an agent or its name, is needed when
        there are several. In durable mode, a GET rejoins a run or hydrates a thread.
        """
        if caller is not None and not isinstance(caller, Caller):
            raise TypeError(f"caller must be a Caller, not {type(caller).__name__}")
        name = self._name_of(agent)
        return await self._answer(request, lambda request, who: self._run(request, who, self._source(name)), caller)

    async def close(self) -> None:
        """End open streams, wait for claimed tools, and release connections.

        The server's own lifespan does this. Call it from your application's when the server is part of one.
        """
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self._store.close)
            for source in self._sources.values():
                closing.push_async_callback(source.close)
            if self._durable:
                closing.push_async_callback(self._durable.close)
            await self._runs.stop()

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        if self._settings.store is not None:
            try:
                await self._store.ping()
            except StoreError as error:
                # Not fatal: a store that is still starting must not keep its replicas down.
                logger.warning("AGUI_STORE is not available, so no pause can be answered until it is: %s", error)
        self._begin_work()
        yield
        await self.close()

    def _begin_work(self) -> None:
        place_sync_hooks(on_threads=self._settings.sync_hooks == "thread")
        if self._durable:
            self._durable.start(self._sources)

    def _routes(self) -> list[BaseRoute]:
        routes: list[BaseRoute] = [
            self._route("POST", "/agents/{name}", self._run_or_resume),
            self._route("POST", "/agents/{name}/resume", self._resume),
            self._route("GET", "/agents/{name}/capabilities", self._capabilities),
            self._route("POST", "/agents/{name}/ai-sdk", self._ai_sdk("chat")),
            self._route("GET", "/agents/{name}/ai-sdk/{threadId:path}/stream", self._ai_sdk("rejoin")),
            self._route("GET", "/agents/{name}/ai-sdk/{threadId:path}", self._ai_sdk("messages")),
            self._route("GET", "/agents", self._list_agents),
            self._route("GET", "/openapi.json", self._openapi),
            Route("/healthz", self._health),
        ]
        for method, path, handler in self._durable.table() if self._durable else ():
            routes.append(self._route(method, "/agents/{name}" + path, self._with_agent(handler)))
        routes += [self._route(*row) for row in self._copilotkit().table()]
        if self._settings.playground:
            from agui_server import playground

            routes += playground.routes()
        return routes

    def _copilotkit(self) -> CopilotKitRoutes:
        if self._durable is None:
            return CopilotKitRoutes(self._sources, self._source, self._runs, self._settings)
        from agui_server.copilotkit.durable import DurableCopilotKitRoutes

        return DurableCopilotKitRoutes(self._sources, self._source, self._runs, self._settings, self._durable)

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        endpoint = _Endpoint(lambda request: self._answer(request, handler))
        return Route(path, endpoint, methods=[method], name=handler.__name__.lstrip("_"))

    def _with_agent(self, handler: "AgentHandler") -> Handler:
        async def with_agent(request: Request, caller: Caller) -> Response:
            return await handler(request, caller, self._source(request.path_params["name"]))

        with_agent.__name__ = handler.__name__
        return with_agent

    def _ai_sdk(self, action: Literal["chat", "rejoin", "messages"]) -> Handler:
        async def handler(request: Request, caller: Caller) -> Response:
            from agui_server.ai_sdk import AiSdkRoutes

            routes = AiSdkRoutes(self._runs, self._settings, self._durable.streams if self._durable else None)
            handle: AgentHandler = getattr(routes, action)
            return await (self._durable.guarded(handle) if self._durable else handle)(
                request, caller, self._source(request.path_params["name"])
            )

        handler.__name__ = f"ai_sdk_{action}"
        return handler

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope.setdefault("app", self)  # without one, the router answers 404 and 405 itself, in plain text
        path = scope.get("path", "")
        if self._durable and "/threads/" in path:
            path = scope["path"] = self._durable.routable_path(scope)
        if path.endswith("/") and path.startswith(f"{scope.get('root_path', '')}/agents/"):
            # Not a redirect, which behind a proxy would name our private address.
            scope["path"] = path[:-1]
        try:
            await self._router(scope, receive, send)
        except HTTPException as error:
            await error_reply(error)(scope, receive, send)

    async def _answer(self, request: Request, handler: Handler, caller: Caller | None = None) -> Response:
        self._begin_work()  # A mounted server has no lifespan.
        try:
            browsers.refuse_cross_site(request, self._settings)
            return await handler(request, caller or await self._identify(request))
        except Exception as error:
            return error_reply(error)

    async def _identify(self, request: Request) -> Caller:
        if self._authenticator.required:
            return await self._authenticator.identify(request)
        browsers.refuse_rebinding(request, self._settings)
        return ANONYMOUS

    def _name_of(self, agent: object) -> str:
        if isinstance(agent, str):
            return agent
        names = [name for given, name in self._names if agent is None or given is agent]
        if len(names) != 1:
            raise TypeError(f"Pass agent= one of {', '.join(self.agents)}")
        return names[0]

    def _source(self, name: str) -> Source:
        if name not in self.agents:
            raise HttpError(404, "unknown-agent", f"No agent has that name; this server has {', '.join(self.agents)}")
        return self._sources[name]

    async def _run(self, request: Request, caller: Caller, source: Source, *, must_resume: bool = False) -> Response:
        if self._durable and request.method == "GET":
            return await self._durable.get(request, caller, source)
        run_input = await read_run_input(request, self._settings)
        if must_resume and not run_input["resume"]:
            raise HttpError(422, "invalid-input", "resume needs at least one entry on this route.", field="resume")
        if self._durable:
            return await self._durable.post(request, caller, source, run_input)
        return self._stream(source, run_input, caller, dict(request.headers.items()))

    def _stream(self, source: Source, run_input: RunInput, caller: Caller, headers: dict[str, str]) -> Response:
        return EventStream(
            lambda out: self._runs.start(source, run_input, Journal(out.write_events), caller=caller, headers=headers),
            keep_alive=self._settings.keep_alive,
            stall_timeout=self._settings.client_timeout,
        )

    async def _run_or_resume(self, request: Request, caller: Caller) -> Response:
        return await self._run(request, caller, self._source(request.path_params["name"]))

    async def _resume(self, request: Request, caller: Caller) -> Response:
        return await self._run(request, caller, self._source(request.path_params["name"]), must_resume=True)

    async def _capabilities(self, request: Request, caller: Caller) -> Response:
        source = self._source(request.path_params["name"])
        return json_reply(await discovery.describe_capabilities(source, caller, self._settings))

    async def _list_agents(self, request: Request, caller: Caller) -> Response:
        root_path = request.scope.get("root_path", "")
        return json_reply(discovery.list_agents(self._sources, self._settings, root_path, caller))

    async def _openapi(self, request: Request, _: Caller) -> Response:
        from agui_server.copilotkit.openapi import copilotkit_operations
        from agui_server.openapi import AI_SDK, DISCOVERY, RUNS, describe_routes

        operations = [*RUNS, *AI_SDK, *DISCOVERY]
        if self._durable:
            from agui_server.durable.openapi import OPERATIONS

            operations = OPERATIONS
        operations = [*operations, *copilotkit_operations(durable=self._settings.durable)]
        root_path = request.scope.get("root_path", "")
        return json_reply(
            describe_routes(operations, list(self.agents), root_path, bearer=self._authenticator.required)
        )

    async def _health(self, _: Request) -> Response:
        # No authentication: a load balancer has no key.
        try:
            await self._store.ping()
        except Exception as error:
            return error_reply(error)
        return json_reply(Health(status="ok"))
