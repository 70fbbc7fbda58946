"""A run, as its source sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from agui.dialects.standard import Dialect, Event
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import Call
from agui.interrupts.seal import Scope
from agui.runtime import outcomes
from agui.runtime.claimed import ClaimedWork
from agui.runtime.guard import Guard, result_event
from agui.runtime.source import Answer, Caller, Settled
from agui.runtime.step import Work
from agui.stores.base import Store


class Run:
    def __init__(
        self,
        *,
        agent: str,
        request: dict[str, Any],
        caller: Caller,
        answerer: Caller,
        headers: Mapping[str, str],
        dialect: Dialect,
        store: Store,
        guard: Guard,
        finish_reply: Callable[[], Awaitable[None]],
    ) -> None:
        self.agent = agent
        self.request = request
        """The request as it came, in wire form. Nothing in it is vouched for."""
        self.thread_id: str = request["threadId"]
        self.run_id: str = request["runId"]
        self.parent_run_id: str | None = request.get("parentRunId")
        self.caller = caller
        self.answerer = answerer
        self.headers = headers
        self.dialect = dialect
        self.store = store
        self.messages: list[dict[str, Any]] = request["messages"]
        """The history without stand-in results, and with the results that the gate gave. Read-only."""
        self.state: Any = request.get("state")
        self.tools: list[dict[str, Any]] = request["tools"]
        self.context: list[dict[str, Any]] = request["context"]
        self.forwarded_props: Any = request.get("forwardedProps")
        self.answers: Sequence[Answer] = ()
        """Claimed answers, in the order of their pauses. Empty if the gate closed the calls itself."""
        self.carry: Any = None
        self.pending: Sequence[Call] = ()
        self.held: Sequence[Call] = ()
        self.recovered: Mapping[str, Settled] = {}
        """The results that the gate gave, by call id. Some come from records, of replies that were lost."""
        self.memo: dict[Any, Any] = {}
        """For the source to keep things in between `check` and `run`."""
        self.usage: list[dict[str, Any]] = []
        """Wire-form entries for the terminal event; the source fills it."""
        self.unmade: set[str] = set()
        """Server calls that were streamed in a reply that broke off, and so are known not to have run."""
        self.replied_early = False
        self.claimed: ClaimedWork | None = None
        self.emit: Callable[[list[Event]], Awaitable[None]] = guard.send
        """Send a batch of events. It waits while the client is behind, and does nothing once the run has ended."""
        self.finish_reply = finish_reply
        """End the client's stream as a success while the run goes on."""
        self._guard = guard

    @property
    def scope(self) -> Scope:
        return Scope(self.agent, self.caller.id, self.thread_id)

    def transcript(self) -> list[dict[str, Any]]:
        """The history plus everything streamed so far."""
        return self._guard.fold.messages()

    def current_state(self) -> Any:
        return self._guard.fold.state

    async def emit_result(self, call_id: str, settled: Settled) -> None:
        await self.emit([result_event(call_id, settled)])

    def broken_off(self, call_id: str) -> Settled:
        """The result of a call that this run streamed and will not finish."""
        return outcomes.NEVER_MADE if call_id in self.unmade else outcomes.INTERRUPTED

    async def end_subagent(self, event: Event) -> None:
        """Send the event that ends a failed subagent, after closing whatever it left open."""
        owner = event["subagentRunId"]
        open_items = [item for item in self._guard.order.closing_events() if item.get("subagentRunId") == owner]
        calls = HistoryCalls(self.transcript())
        results = [
            result_event(call.id, self.broken_off(call.id), owner)
            for call in calls.unanswered()
            if calls.owners.get(call.id) == owner
        ]
        await self.emit([*(item for item in open_items if not item["type"].startswith("SUBAGENT_")), *results, event])

    async def edit_calls(self, edits: Mapping[str, str]) -> None:
        """Put edited arguments, by call id, into the client's history. Each must be `codec.dumps_text(editedArgs)`."""
        if edits:
            changes = {call_id: {"arguments": arguments} for call_id, arguments in edits.items()}
            await self._guard.restate(with_calls_changed(self.transcript(), changes))

    async def recall(self, key: str) -> Settled:
        """The outcome of claimed work that another run did."""
        if self.claimed is None:
            raise RuntimeError("this run has no claim")
        return await self.settle(key, self.claimed.abandon(key))

    async def settle(
        self,
        key: str,
        work: Work,
        *,
        idempotent: bool = False,
        timeout: float | None = None,
        nested: Sequence[str] = (),
        includes: Sequence[str] = (),
    ) -> Settled:
        """Do claimed work at most once, anywhere, or return its recorded outcome. It finishes even if the run does not.

        Work that only leads to other settled work names those keys as `nested`, and is cancelled with the run.
        Work that itself does the work of other keys `includes` them, and records each through `claimed.record`.
        """
        claimed = self.claimed
        if claimed is None:
            raise RuntimeError("this run has no claim")
        job = claimed.start(key, work, idempotent=idempotent, timeout=timeout, includes=includes)
        try:
            return await asyncio.shield(claimed.outcomes[key])
        except asyncio.CancelledError:
            if nested:
                job.cancel()
            raise
        finally:
            claimed.mark_started(nested)


def with_calls_changed(
    messages: list[dict[str, Any]], changes: Mapping[str, Mapping[str, str]]
) -> list[dict[str, Any]]:
    """A copy of the history in which calls, by id, have other `arguments` or a `signature`."""

    def changed(call: dict[str, Any]) -> dict[str, Any]:
        if (change := changes.get(call["id"])) is None:
            return call
        signed = {"encryptedValue": change["signature"]} if "signature" in change else {}
        return {**call, "function": {**call["function"], "arguments": change["arguments"]}, **signed}

    return [
        {**message, "toolCalls": [changed(call) for call in message["toolCalls"]]}
        if "toolCalls" in message
        else message
        for message in messages
    ]
