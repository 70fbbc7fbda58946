"""A run, as its source sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from agui.dialects.standard import Dialect, Event
from agui.interrupts.pause import Call
from agui.interrupts.seal import Scope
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
        self.usage: list[dict[str, Any]] = []
        """Wire-form entries for the terminal event; the source fills it."""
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

    async def end_subagent(self, event: Event) -> None:
        """Send the event that ends a subagent, after closing whatever it left open."""
        owner = event["subagentRunId"]
        open_items = [item for item in self._guard.order.closing_events() if item.get("subagentRunId") == owner]
        await self.emit([*(item for item in open_items if not item["type"].startswith("SUBAGENT_")), event])

    async def edit_call(self, call_id: str, arguments: str) -> None:
        """Put edited arguments into the client's history. They must be `codec.dumps_text(editedArgs)`."""
        await self._guard.restate(with_arguments(self.transcript(), call_id, arguments))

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


def with_arguments(messages: list[dict[str, Any]], call_id: str, arguments: str) -> list[dict[str, Any]]:
    """A copy of the history in which one call has other arguments."""

    def edited(call: dict[str, Any]) -> dict[str, Any]:
        return {**call, "function": {**call["function"], "arguments": arguments}} if call["id"] == call_id else call

    return [
        {**message, "toolCalls": [edited(call) for call in message["toolCalls"]]} if "toolCalls" in message else message
        for message in messages
    ]
