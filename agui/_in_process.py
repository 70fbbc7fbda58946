"""What the executor and the test kit share: running a source with no server around it."""

import logging
import secrets
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, cast

from agui._servable import source_of
from agui._settings import DurableSettings
from agui.dialects import STANDARD
from agui.dialects.wire import Wire
from agui.protocol.wire import JsonObject, RunInput
from agui.runtime.guard import Sink
from agui.runtime.journal import Journal
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui.runtime.task import Runner, RunTask
from agui.stores import MemoryStore, Store, open_store

if TYPE_CHECKING:
    from agui.durable.embedded import Embedded
    from agui.durable.views import DecidedBatch, InboxItem

log = logging.getLogger("agui.durable")


class DurableOptions(TypedDict, total=False):
    """Each is the `Server`'s argument of that name."""

    durable: bool | None
    thread_retention: float | None
    run_retention: float | None
    history: Literal["client", "server"] | None
    auditor: Callable[[Caller], object] | None
    auditors: str | Sequence[str] | None
    audit_retention: float | None
    on_decision: "Callable[[DecidedBatch], object] | Callable[[JsonObject], object] | None"
    on_pause: "Callable[[InboxItem], object] | Callable[[JsonObject], object] | None"
    webhook_url: str | None
    webhook_secret: str | Sequence[str] | None
    public_url: str | None


class LocalRunner:
    """Without a secret and a store, its pauses can be resumed by this runner only.

    `for_jobs` is the executor's: in durable mode it reads variables, and works on the outbox in the background.
    """

    def __init__(
        self,
        source: Source,
        secret: str | Sequence[str] | None,
        store: Store | str | None,
        options: DurableOptions,
        *,
        for_jobs: bool,
    ) -> None:
        settings = _read_settings(options, from_variables=for_jobs)
        keys = [key.strip() for key in secret.split(",")] if isinstance(secret, str) else secret
        self._owns_store = not isinstance(store, Store)
        self.store = (open_store(store) if isinstance(store, str) else store) or MemoryStore()
        self.is_durable = settings.durable
        self._source = source
        self._runner = Runner([secrets.token_urlsafe(32)] if keys is None else keys, self.store)
        self._durable: Embedded | None = None
        if settings.durable:
            from agui.durable import embedded

            self._durable = (embedded.ForJobs if for_jobs else embedded.ForTests)(
                source,
                self._runner,
                settings,
                on_pause=cast("Callable[[InboxItem], object] | None", options.get("on_pause")),
                auditor=options.get("auditor"),
                on_decision=cast("Callable[[DecidedBatch], object] | None", options.get("on_decision")),
            )
        elif options.get("on_pause") is not None:
            log.warning("on_pause is called only in durable mode, which is off. Pass durable=True.")

    def durable(self) -> "Embedded":
        if self._durable is None:
            raise RuntimeError("Decisions are kept only in durable mode. Pass durable=True.")
        return self._durable

    def poll(self) -> None:
        if self._durable:
            self._durable.poll()

    async def start(
        self, request: RunInput, sink: Sink, *, caller: Caller, answerer: Caller | None, wire: Wire = STANDARD
    ) -> RunTask:
        """The run does nothing before its caller next waits."""
        if self._durable:
            return await self._durable.start(request, sink, caller, answerer, wire)
        return self._runner.start(self._source, request, Journal(sink), caller=caller, answerer=answerer, wire=wire)

    def disconnect(self, task: RunTask) -> None:
        if self._durable:
            self._durable.disconnect(task)
        else:
            task.disconnect()

    async def settle(self, task: RunTask) -> None:
        """Wait for what durable mode does once a run is over."""
        if self._durable:
            await self._durable.settle(task)

    async def close(self, grace: float) -> None:
        await (self._durable.shutdown(grace) if self._durable else self._runner.shutdown(grace))
        if self._owns_store:
            await self.store.close()


def _read_settings(options: DurableOptions, *, from_variables: bool) -> DurableSettings:
    if unknown := options.keys() - DurableOptions.__annotations__.keys():
        raise TypeError(f"Unknown option {min(unknown)!r}")
    # Only the argument turns durable mode on, since a job may well run in its server's environment.
    is_durable = DurableSettings.read({"durable": options.get("durable")}, ()).durable
    variables = DurableOptions.__annotations__.keys() - {"durable"} if from_variables and is_durable else ()
    return DurableSettings.read(options, variables)


def local_source(agent: object) -> Source:
    if (source := source_of(agent)) is None:
        raise TypeError(
            f"Expected an Agent, an async generator function or a framework's agent, not {type(agent).__name__}"
        )
    return source
