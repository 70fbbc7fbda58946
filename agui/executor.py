"""Run and resume an agent from Python, with no HTTP."""

import asyncio
import inspect
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack

from pydantic import TypeAdapter, ValidationError

from agui._in_process import DurableOptions, LocalRunner, local_source
from agui._servable import OtherServable
from agui.agent.agent import Agent, Output
from agui.agent.source import QUESTIONS_KEY
from agui.client.interrupts import OpenInterrupt, open_interrupts, resume_entries
from agui.client.requests import Content, Items, as_json, new_id, new_request
from agui.client.turn import typed
from agui.dialects.standard import StandardWire
from agui.interrupts.refusal import Refusal
from agui.ledger.grants import Grants, GrantView
from agui.protocol import codec, wire
from agui.protocol.inputs import ResumeEntry
from agui.protocol.outcomes import TokenUsage
from agui.runtime.ending import Report
from agui.runtime.run import ANONYMOUS, Caller, Run
from agui.stores import Store

if TYPE_CHECKING:
    from agui.durable.views import DecidedBatch
    from agui.protocol.events import Event

__all__ = ["Cancelled", "Completed", "Executor", "Failed", "Result", "Suspended"]

logger = logging.getLogger("agui.executor")

HANDLE_FORMAT = 1
_SHUTDOWN_GRACE = 30.0

Listener = Callable[["Event"], Awaitable[None] | None]


@dataclass(frozen=True, kw_only=True)
class _Ended:
    thread_id: str
    run_id: str
    messages: list[wire.Message] = field(repr=False)
    """The whole history in wire form. Give it to `execute` to go on with the thread."""
    state: Any
    usage: list[TokenUsage]


@dataclass(frozen=True, kw_only=True)
class Completed(_Ended, Generic[Output]):
    text: str
    """The agent's last message in this run."""
    output: Output
    """The structured output, as the agent's `output_type`."""
    questions: list[wire.JsonObject]


@dataclass(frozen=True, kw_only=True)
class Suspended(_Ended):
    interrupts: list[OpenInterrupt]
    handle: wire.JsonObject = field(repr=False)
    """Plain JSON, and all that `resume` needs."""


@dataclass(frozen=True, kw_only=True)
class Cancelled(_Ended):
    pass


@dataclass(frozen=True, kw_only=True)
class Failed(_Ended):
    code: str
    message: str


Result = Completed | Suspended | Cancelled | Failed


class _Direct(StandardWire):
    keeps_refused_pauses = True  # The caller still has its handle, so a refusal need close nothing.


class Executor(Generic[Output]):
    """Runs anything that a server can serve, through the same seals, claims and refusals as a server.

    `secret` and `store` default to `AGUI_SECRET` and `AGUI_STORE`. With neither, only it can resume its handles.

    With `durable=True` it keeps threads, pauses and decisions as a durable server does. The other options are the
    `Server`'s, and then default to their AGUI_* variables. AGUI_DURABLE is never read. A bad one raises `ValueError`.
    """

    def __init__(
        self,
        agent: "Agent[Any, Any, Output] | OtherServable",
        *,
        secret: str | Sequence[str] | None = None,
        store: Store | str | None = None,
        **options: Unpack[DurableOptions],
    ) -> None:
        self._source = local_source(agent)
        self._output = agent.output_type if isinstance(agent, Agent) else None
        if secret is None:
            secret = os.environ.get("AGUI_SECRET") or None
        store = store or os.environ.get("AGUI_STORE") or None
        if secret and store is None:
            logger.warning(
                "The executor has a secret but no store, so a handle that is resumed after a restart runs again"
            )
        self._runner = LocalRunner(self._source, secret, store, options, for_jobs=True)
        if self._runner.is_durable and store is not None and secret is None:
            logger.warning("The durable executor has a store but no secret, so no server can show or answer its pauses")

    async def execute(
        self,
        content: Content | None = None,
        *,
        caller: Caller = ANONYMOUS,
        thread_id: str | None = None,
        messages: Items = (),
        state: Any = None,
        context: Items = (),
        forwarded_props: Any = None,
        cancel: asyncio.Event | None = None,
        on_event: Listener | None = None,
    ) -> "Completed[Output] | Suspended | Cancelled | Failed":
        """Run a user's message, after any earlier `messages`. Setting `cancel` ends the run as `Cancelled`."""
        if content is None and not messages:
            raise ValueError("execute needs a message, or a history in `messages`")
        request = new_request(
            thread_id or new_id(), messages, content, state=state, context=context, forwardedProps=forwarded_props
        )
        return await self._run(request, caller, None, cancel, on_event)

    async def resume(
        self,
        handle: Mapping[str, Any],
        answers: ResumeEntry | Iterable[ResumeEntry | Mapping[str, Any]],
        *,
        caller: Caller = ANONYMOUS,
        approver: Caller | None = None,
        cancel: asyncio.Event | None = None,
        on_event: Listener | None = None,
    ) -> "Completed[Output] | Suspended | Cancelled | Failed":
        """Answer each interrupt of a handle. `caller` is the one who ran it, and `approver` who answers, if another.

        Raises `Refusal` if the answers are not accepted, and then nothing has been claimed or run. After a vote
        that is not the last, the result is `Suspended` again, with the handle for the next person.
        """
        request, interrupts = self._open(handle)
        request["resume"] = resume_entries(interrupts, [answers] if isinstance(answers, ResumeEntry) else answers)
        return await self._run(request, caller, approver, cancel, on_event)

    def interrupts(self, handle: Mapping[str, Any]) -> list[OpenInterrupt]:
        """What a stored handle waits for."""
        return self._open(handle)[1]

    async def grants(self, *, caller: Caller = ANONYMOUS) -> list[GrantView]:
        """The caller's remembered approvals."""
        return await Grants.of(self._runner.store, self._source.name, caller.id).listed()

    async def revoke(self, grant_id: str, *, caller: Caller = ANONYMOUS) -> bool:
        """False if the caller has no such grant."""
        return await Grants.of(self._runner.store, self._source.name, caller.id).revoke(grant_id)

    async def decisions(
        self,
        *,
        caller: Caller = ANONYMOUS,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        tool: str | None = None,
        person: str | None = None,
        thread: str | None = None,
    ) -> "list[DecidedBatch]":
        """In durable mode, all that `/decisions` would give the caller: their own entries, or an auditor everyone's."""
        return await self._runner.durable().decisions(
            caller, since=since, until=until, tool=tool, person=person, thread=thread
        )

    async def close(self) -> None:
        """Stop all runs, wait for claimed tools, send what is due, and close a store that was given by URL."""
        await self._runner.close(_SHUTDOWN_GRACE)

    async def __aenter__(self) -> Self:
        self._runner.poll()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _open(self, handle: Mapping[str, Any]) -> tuple[wire.RunInput, list[OpenInterrupt]]:
        if not isinstance(handle, Mapping) or handle.get("v") != HANDLE_FORMAT:
            raise Refusal("invalid-handle", "This is not a handle, or it was made by a newer release.")
        if handle.get("agent") != self._source.name:
            raise Refusal("invalid-handle", "The handle belongs to another agent.")
        with suppress(KeyError, TypeError, ValueError):
            kept = {name: handle.get(name) for name in ("state", "context", "forwardedProps")}
            request = new_request(handle["threadId"], handle["messages"], **kept)
            if interrupts := open_interrupts(handle["interrupts"], request["messages"]):
                return request, interrupts
        raise Refusal("invalid-handle", "The handle is damaged.")

    async def _run(
        self,
        request: wire.RunInput,
        caller: Caller,
        approver: Caller | None,
        cancel: asyncio.Event | None,
        on_event: Listener | None,
    ) -> "Completed[Output] | Suspended | Cancelled | Failed":
        if cancel and cancel.is_set():
            thread: wire.JsonObject = {
                "thread_id": request["threadId"],
                "run_id": request["runId"],
                "messages": request["messages"],
            }
            return Cancelled(state=request.get("state"), usage=[], **thread)
        in_order = asyncio.Lock()
        raised: list[Exception] = []

        async def tell(listener: Listener, events: list[wire.Event]) -> None:
            async with in_order:
                try:
                    for event in () if raised else events:
                        if inspect.isawaitable(waiting := listener(typed(as_json(event)))):
                            await waiting
                except Exception as error:
                    raised.append(error)
                    task.cancel()

        async def sink(events: list[wire.Event]) -> None:
            await (asyncio.shield(tell(on_event, events)) if on_event else asyncio.sleep(0))

        async def watch(signal: asyncio.Event) -> None:
            await signal.wait()
            task.cancel()

        task = await self._runner.start(request, sink, caller=caller, answerer=approver, wire=_Direct())
        watcher = asyncio.create_task(watch(cancel)) if cancel else None
        try:
            report = await task.wait()
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task.done])  # A claimed tool must be recorded before the process can end.
            raise
        finally:
            if watcher:
                watcher.cancel()
            await self._runner.settle(task)
        if raised:
            raise raised[0]
        return self._result(task.run, report)

    def _result(self, run: Run, report: Report) -> "Completed[Output] | Suspended | Cancelled | Failed":
        if report.refusals:
            raise report.refusals[0]
        messages, state = as_json([run.transcript(), run.current_state()])
        usage = [TokenUsage.model_validate(entry) for entry in run.usage]
        ended: wire.JsonObject = {
            "thread_id": run.thread_id,
            "run_id": run.run_id,
            "messages": messages,
            "state": state,
            "usage": usage,
        }
        if report.outcome == "cancelled":
            return Cancelled(**ended)
        if report.outcome == "interrupt":
            return Suspended(
                interrupts=open_interrupts(report.interrupts, messages), handle=_handle(run, report), **ended
            )
        if report.outcome != "success":
            return Failed(code=report.code or "run-failed", message=report.message or "", **ended)
        if report.pending:
            return Failed(code="frontend-tool", message="The agent called a tool that only a client can run.", **ended)
        output = report.result
        if output is not None and self._output_type:
            try:
                output = self._output_type.validate_json(codec.dumps(output))
            except ValidationError:
                return Failed(
                    code="invalid-output", message="The result does not fit the agent's output type.", **ended
                )
        questions = (report.metadata or {}).get(QUESTIONS_KEY, [])
        return Completed(text=_last_text(run), output=output, questions=questions, **ended)

    @cached_property
    def _output_type(self) -> TypeAdapter[Output] | None:
        return None if self._output is None else TypeAdapter(self._output)


def _handle(run: Run, report: Report) -> wire.JsonObject:
    handle: wire.JsonObject = as_json(
        {
            "v": HANDLE_FORMAT,
            "agent": run.agent,
            "threadId": run.thread_id,
            "messages": run.transcript(),
            "state": run.current_state(),
            "context": run.context,
            "forwardedProps": run.forwarded_props,
            "interrupts": report.interrupts,
        }
    )
    return handle


def _last_text(run: Run) -> str:
    earlier = {message["id"] for message in run.request["messages"]}
    texts = (
        message.get("content")
        for message in reversed(run.transcript())
        if message["role"] == "assistant" and message["id"] not in earlier and "subagentRunId" not in message
    )
    return next(filter(None, texts), "")
