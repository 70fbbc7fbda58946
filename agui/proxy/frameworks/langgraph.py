"""A compiled LangGraph graph, through ag-ui-langgraph."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from ag_ui.core import RunAgentInput
from ag_ui_langgraph import LangGraphAgent
from langgraph.checkpoint.memory import InMemorySaver

from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.proxy.frameworks.adapter_events import in_wire_form
from agui.proxy.policy import Approvals
from agui.proxy.upstream import Upstream

if TYPE_CHECKING:
    from agui.runtime.run import Run

logger = logging.getLogger("agui.proxy")


class _WithSchemas(LangGraphAgent):  # type: ignore[misc]
    """The adapter leaves out an interrupt's `response_schema`, by which a bad answer is refused before it is sent."""

    def _interrupts_to_agui(self, lg_interrupts: Any) -> Any:
        interrupts = super()._interrupts_to_agui(lg_interrupts)
        for interrupt, native in zip(interrupts, lg_interrupts, strict=True):
            interrupt.metadata["langgraph"]["response_schema"] = getattr(native, "response_schema", None)
        return interrupts


class LangGraphSource(Upstream):
    def __init__(self, graph: Any, name: str, description: str, approvals: Approvals | None) -> None:
        """`graph` may also be a `LangGraphAgent`, whose settings are then kept."""
        super().__init__(name, description, approvals=approvals)
        self._warn_of_rules()
        if isinstance(graph, LangGraphAgent):
            self._adapter = graph
            return
        if not graph.checkpointer:
            logger.warning("%s: the graph has no checkpointer, so its threads are kept in memory until a restart", name)
            graph = graph.copy({"checkpointer": InMemorySaver()})
        self._adapter = _WithSchemas(
            name=name, graph=graph, enable_legacy_on_interrupt_event=False, emit_raw_events=False
        )

    async def exchange(self, request: JsonObject, run: "Run") -> AsyncGenerator[list[Any], None]:
        if not isinstance(request["forwardedProps"], dict):
            request = request | {"forwardedProps": {}}  # The protocol allows any value, but the adapter does not.
        if request["state"] != (state := run.state or {}) and not run.answers and await self._is_new(request):
            request = request | {"state": state}  # What was left out as an echo went with a restart.
        # Through JSON, since the adapter writes into the state that it is given.
        given = RunAgentInput.model_validate(codec.loads(codec.dumps(request)))
        async with aclosing(in_wire_form(self._adapter.clone().run(given), self.name)) as batches:
            async for batch in batches:
                yield batch

    async def _is_new(self, request: JsonObject) -> bool:
        configurable = (self._adapter.config or {}).get("configurable", {}) | {"thread_id": request["threadId"]}
        return not (await self._adapter.graph.aget_state({"configurable": configurable})).values
