"""An OpenAI Agents SDK agent. The SDK has no AG-UI adapter, so this is one; a paused run's state goes in the store."""

import copy
import logging
import secrets
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from agents import (
    Agent,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResultStreaming,
    RunState,
    Tool,
    exceptions,
)
from agents.items import ToolApprovalItem
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from agui.interrupts.pause import DEFAULT_LIFETIME, Call
from agui.interrupts.refusal import RunFailure
from agui.ledger.kept import keep
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Message
from agui.proxy.failures import BLOCKED, NotDelivered, UpstreamError
from agui.proxy.frameworks.adapter_events import AGENT_FAILED
from agui.proxy.frameworks.openai_agents_tree import Tree, family, unstoppable
from agui.proxy.frameworks.openai_agents_wire import StreamTranslator, input_content, input_items, result_of
from agui.proxy.history import UNKNOWN_OUTCOME
from agui.proxy.policy import Approvals, Policies, tool_schemas
from agui.proxy.upstream import Upstream
from agui.runtime.run import Caller
from agui.stores.base import Entry, StoreError

if TYPE_CHECKING:
    from agui.runtime.run import Run

logger = logging.getLogger("agui.proxy")

VERSION = 1
_KEY = "proxy:openai-agents:"
_RAN_INSIDE = "Approved. The result went to the agent that made the call."
_TRIPWIRES = (
    exceptions.InputGuardrailTripwireTriggered,
    exceptions.OutputGuardrailTripwireTriggered,
    exceptions.ToolInputGuardrailTripwireTriggered,
    exceptions.ToolOutputGuardrailTripwireTriggered,
)
_STATE_LOST = {"type": "RUN_ERROR", "code": "stale", "message": "The store does not hold the paused run's state."}


class OpenAIAgentsSource(Upstream):
    def __init__(self, agent: Agent[Any], name: str, description: str, approvals: Approvals | None) -> None:
        tools = [tool.name for member in family(agent) for tool in member.tools]
        super().__init__(name, description, server_tools=tools, approvals=approvals)
        for tool in unstoppable(agent):
            if self._policies.find(tool):
                raise ValueError(
                    f"approvals match {tool!r}, which cannot be made to pause: it is a handoff, a hosted tool, or a "
                    f"tool of an agent that is used as a tool. Set its needs_approval, or put {tool!r}: False first"
                )
        longest = max([DEFAULT_LIFETIME, *(policy.expires_in or 0 for policy in self._policies.configured)])
        self._lifetime = longest + DEFAULT_LIFETIME  # A cancel is still accepted after the deadline.
        self._agent = agent

    async def exchange(self, request: JsonObject, run: "Run") -> AsyncGenerator[list[Any], None]:
        saved: JsonObject = {"tools": request["tools"], "edits": {}, "inner": []}
        if "resume" in request:
            try:
                [stored] = await run.store.get([_KEY + request["resume"][0]["interruptId"].partition(":")[0]])
            except StoreError as error:
                raise NotDelivered("The store is unavailable.", code="store-unavailable") from error
            if stored is None or (saved := codec.loads(stored))["v"] != VERSION:
                yield [{"type": "RUN_STARTED"}, dict(_STATE_LOST)]
                return
        yield [{"type": "RUN_STARTED"}]
        stream = StreamTranslator()
        result = None
        try:
            tools = _Tools(saved, request["messages"], self._policies, run.caller)
            result = await _start(Tree(self._agent, tools.equip).root, saved, request, run.caller.deps)
            spent = copy.copy(result.context_wrapper.usage)
            async for event in result.stream_events():
                if events := stream.translate(event):
                    yield events
        except _TRIPWIRES as tripped:
            logger.info("%s: %s", self.name, tripped)
            raise UpstreamError("A guardrail blocked this run.", code=BLOCKED) from None
        except Exception:
            logger.exception("%s: the agent failed", self.name)
            yield [dict(AGENT_FAILED)]
            return
        finally:
            if result is not None and not result.is_complete:
                result.cancel()
        finished = {"type": "RUN_FINISHED", **_usage(result.context_wrapper.usage, spent)}
        waiting = result.interruptions
        asked = [(at, item) for at, item in enumerate(waiting) if not tools.is_clients(item)]
        still_asked = {item.call_id for item in waiting}
        yield [result_of(call_id, _RAN_INSIDE) for call_id in saved["inner"] if call_id not in still_asked]
        if asked:
            saved["inner"] = []
            for _, item in asked:
                if events := stream.announce(item.call_id or "", item.name or "", item.arguments or "{}"):
                    saved["inner"].append(item.call_id)
                    yield events
            key = await _save(result, saved | {"asked": [at for at, _ in asked]}, run, self._lifetime)
            (await tool_schemas(run)).update(tools.schemas(waiting))
            interrupts = [_interrupt(f"{key}:{at}", item, tools.editable(item)) for at, item in asked]
            finished["outcome"] = {"type": "interrupt", "interrupts": interrupts}
        yield [finished]

    def _makes_pause(self, call: Call) -> bool:
        return True


class _Tools:
    """What each agent of one run is given: its own tools, which take edits and obey the rules, and the client's."""

    def __init__(self, saved: JsonObject, messages: list[Message], policies: Policies, caller: Caller) -> None:
        self._policies = policies
        self._caller = caller
        results = {message["toolCallId"]: message["content"] for message in messages if message["role"] == "tool"}
        self._clients = [_client_tool(tool, results) for tool in saved["tools"]]
        self._edits = saved["edits"]
        self._given: dict[tuple[int, str], FunctionTool] = {}

    def equip(self, agent: Agent[Any], own: list[Tool]) -> list[Tool]:
        taken = {tool.name for tool in own}
        tools = [self._own(tool) for tool in own] + [tool for tool in self._clients if tool.name not in taken]
        self._given |= {(id(agent), tool.qualified_name): tool for tool in tools if isinstance(tool, FunctionTool)}
        return tools

    def is_clients(self, item: ToolApprovalItem) -> bool:
        """The name is not enough: a client may declare that of an MCP tool, or of an inner agent's."""
        tool = self._find(item)
        return any(tool is declared for declared in self._clients)

    def editable(self, item: ToolApprovalItem) -> FunctionTool | None:
        """Guardrails judge the model's arguments, so an edit would get past them."""
        tool = self._find(item)
        return None if tool is None or tool.tool_input_guardrails else tool

    def schemas(self, items: list[ToolApprovalItem]) -> dict[str, JsonObject]:
        return {tool.name: tool.params_json_schema for item in items if (tool := self._find(item))}

    def _find(self, item: ToolApprovalItem) -> FunctionTool | None:
        return self._given.get((id(item.agent), item.qualified_name or "")) if item.tool_origin else None

    def _own(self, tool: Tool) -> Tool:
        if not isinstance(tool, FunctionTool):
            return tool
        policy = self._policies.find(tool.name)
        if not policy and not tool.needs_approval:
            return tool
        own, changed = tool.needs_approval, _taking_edits(tool, self._edits)

        async def needs_approval(context: RunContextWrapper[Any], arguments: JsonObject, call_id: str) -> bool:
            call = Call(call_id, tool.name, codec.dumps_text(arguments))
            return await self._policies.asks(call, self._caller) or (
                callable(own) and await own(context, arguments, call_id)
            )

        if policy and own is not True:
            changed.needs_approval = needs_approval if "when" in policy.rules else True
        return changed


def _interrupt(interrupt_id: str, item: ToolApprovalItem, editable: FunctionTool | None) -> JsonObject:
    fields: JsonObject = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if editable:
        fields["editedArgs"] = editable.params_json_schema
    return {
        "id": interrupt_id,
        "reason": "tool_call",
        "toolCallId": item.call_id,
        "message": f"Approve {item.name}?",
        "responseSchema": {"type": "object", "properties": fields, "required": ["approved"]},
    }


async def _start(agent: Agent[Any], saved: JsonObject, request: JsonObject, deps: Any) -> RunResultStreaming:
    if "resume" not in request:
        return Runner.run_streamed(agent, input_items(request["messages"], request["context"]), context=deps)
    state = await RunState.from_json(agent, saved["state"], context_override=RunContextWrapper(deps))
    entries = {int(entry["interruptId"].partition(":")[2]): entry for entry in request["resume"]}
    for at, item in enumerate(state.get_interruptions()):
        decision = entries.get(at, {}).get("payload", {})
        if decision.get("approved") or at not in saved["asked"]:
            state.approve(item)
            if "editedArgs" in decision:
                saved["edits"][item.call_id] = [item.arguments, codec.dumps_text(decision["editedArgs"])]
        else:
            saved["inner"] = [call_id for call_id in saved["inner"] if call_id != item.call_id]
            reason = f" Reason: {decision['reason']}" if decision.get("reason") else ""
            verb = "denied" if decision else "cancelled"
            state.reject(item, rejection_message=f"The user {verb} this call, so it was not run.{reason}")
    if said := _said_since(request["messages"]):
        state.add_input(input_items(said))
    config = RunConfig(call_model_input_filter=lambda call: _with_edits(call, saved["edits"]))
    return Runner.run_streamed(agent, state, run_config=config)


def _said_since(messages: list[Message]) -> list[Message]:
    """The user's messages after the turn that paused."""
    paused = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=len(messages))
    return [message for message in messages[paused:] if message["role"] == "user"]


async def _save(result: RunResultStreaming, saved: JsonObject, run: "Run", lifetime: float) -> str:
    state = result.to_state().to_json(context_serializer=lambda deps: {})
    state["context"]["context"] = {}  # A caller's deps are never stored, and the SDK would copy a mapping.
    key = secrets.token_hex(16)
    value = codec.dumps(saved | {"v": VERSION, "state": state})
    try:
        await keep(run.store, run.scope, _KEY + key, Entry(value, lifetime))
    except StoreError as error:
        logger.error("%s: could not store a paused run: %s", run.agent, error)
        raise RunFailure("The store is unavailable, so the run cannot pause.", code="store-unavailable") from error
    return key


def _taking_edits(tool: FunctionTool, edits: dict[str, list[str]]) -> FunctionTool:
    """The SDK approves only the model's own arguments, so an edit replaces them on the way into the tool."""

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        return await tool.on_invoke_tool(context, _edited(edits, context.tool_call_id, arguments))

    edited = copy.copy(tool)
    edited.on_invoke_tool = invoke
    return edited


def _edited(edits: dict[str, list[str]], call_id: str, arguments: str) -> str:
    original, edit = edits.get(call_id, (None, ""))
    return edit if arguments == original else arguments


def _with_edits(call: CallModelData[Any], edits: dict[str, list[str]]) -> ModelInputData:
    """The model is shown the arguments that really ran."""
    items: list[Any] = list(call.model_data.input)
    for at, item in enumerate(items):
        if item.get("type") == "function_call":
            items[at] = item | {"arguments": _edited(edits, item["call_id"], item["arguments"])}
    return ModelInputData(input=items, instructions=call.model_data.instructions)


def _client_tool(tool: JsonObject, results: JsonObject) -> FunctionTool:
    """Needing approval is what stops the run at the call. It is invoked only when a resume brings its result."""

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        return input_content(results.get(context.tool_call_id, UNKNOWN_OUTCOME))

    schema = tool.get("parameters") or {"type": "object", "properties": {}}
    return FunctionTool(
        tool["name"], tool["description"], schema, invoke, strict_json_schema=False, needs_approval=True
    )


def _usage(total: Any, earlier: Any) -> JsonObject:
    """A resumed state counts the paused run's tokens too, and that run has already reported them."""
    names = {"inputTokens": "input_tokens", "outputTokens": "output_tokens", "totalTokens": "total_tokens"}
    counts = {key: getattr(total, name) - getattr(earlier, name) for key, name in names.items()}
    return {"usage": [counts]} if any(counts.values()) else {}
