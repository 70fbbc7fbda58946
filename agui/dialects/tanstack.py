"""The wire of TanStack AI's `ChatClient`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from agui.dialects.interrupt import Advertised
from agui.dialects.wire import Presenter, Wire
from agui.interrupts.pause import Call, ClientSchemas, Pause, Prompt
from agui.interrupts.refusal import BAD_ANSWER, FINAL, INCOMPLETE, Refusal
from agui.interrupts.schemas import rewrite
from agui.ledger.outcomes import STATUS_KEY
from agui.protocol.wire import Event, JsonObject, Message, RunInput, Schema, Tool, ToolCall

_Result = TypeVar("_Result", Event, Message)

_MARKS: dict[str, dict[str, str]] = {
    **{status: {"state": "output-error", "toolResultOutcome": status} for status in ("denied", "cancelled")},
    **{status: {"state": "output-error"} for status in ("error", "not-run", "unknown")},
}


def is_tanstack(headers: Mapping[str, str], request: RunInput) -> bool:
    # A gateway may set an `X-Run-Id` of its own, or strip the client's.
    if headers.get("x-run-id") == request["runId"]:
        return True
    # Only the latest user message tells who is asking: older ones may have been restored into another client.
    latest = next((message for message in reversed(request["messages"]) if message["role"] == "user"), None)
    return latest is not None and "tanstack" in latest.get("metadata", ()) and "protocolVersion" not in request


class _TanStackPresenter(Presenter):
    def adapt(self, events: list[Event]) -> list[Event]:
        for position, event in enumerate(events):
            if event["type"] == "TOOL_CALL_RESULT":
                events[position] = _marked(event)
            elif event["type"] == "MESSAGES_SNAPSHOT":
                messages = [_marked(message) if message["role"] == "tool" else message for message in event["messages"]]
                events[position] = {**event, "messages": messages}
        return events

    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        return [] if in_subagent else snapshot()


class TanStackWire(Wire):
    name = "tanstack"
    keeps_state = False
    keeps_result_ids = False
    keeps_refused_pauses = True
    pages = True

    def read(self, messages: list[Message]) -> list[Message]:
        return [
            _with_call_metadata(message) if "toolCalls" in message else _with_status(message) for message in messages
        ]

    def is_made_up(self, stand_in: JsonObject) -> bool | None:
        return "pendingExecution" in stand_in or stand_in.get("message") == "User denied this action"

    def hand_over(self, calls: Sequence[Call], schemas: Mapping[str, ClientSchemas | None]) -> list[Pause]:
        reason = "tanstack:client_tool_execution"
        return [
            Pause(kind="client-tool", prompt=Prompt(reason=reason, client_schemas=schemas.get(call.name)), call=call)
            for call in calls
        ]

    def presenter(self) -> Presenter:
        return _TanStackPresenter()

    def advertise(self, pause: Pause, client_tools: Sequence[Tool]) -> Advertised:
        prompt = pause.prompt
        given = prompt.client_schemas or ClientSchemas()
        if pause.kind == "client-tool":
            response = {key: value for key, value in (given.output or {}).items() if key != "$schema"}
            return Advertised(response=response, output=given.output)
        if prompt.contract and given.answer is not None:
            return Advertised(response=given.answer, input=given.request, defined=True)
        declared = next((tool for tool in client_tools if pause.call and tool["name"] == pause.call.name), None)
        if pause.kind != "approval" or declared is None:
            return super().advertise(pause, client_tools)
        arguments = given.input or hashed_form(declared.get("parameters"))
        approve, deny = given.approve or prompt.approve_schema, given.deny or prompt.deny_schema
        return Advertised(
            response=approval_schema(arguments, approve, deny), input=arguments, approve=approve, deny=deny
        )

    def accepted(self, interrupt_ids: Sequence[str]) -> list[Event]:
        return [{"type": "CUSTOM", "name": "interrupts:committed", "value": {"interruptIds": list(interrupt_ids)}}]

    def failed_resume(
        self, error: Event, cancelled: Event, refusals: Sequence[Refusal], request: RunInput, paused_run: str
    ) -> list[Event]:
        submitted = [entry["interruptId"] for entry in request["resume"]]
        common = {
            "source": "server",
            "threadId": request["threadId"],
            "interruptedRunId": request.get("parentRunId", paused_run),
            "generation": 0,
        }
        errors = [common | _error(refusal, submitted) for refusal in refusals]
        return [{**error, "metadata": {"tanstack": {"interruptErrors": errors}}} if errors else error]


def _error(refusal: Refusal, submitted: list[str]) -> JsonObject:
    known = refusal.code in BAD_ANSWER or refusal.code in FINAL or refusal.code == INCOMPLETE
    # The client has a closed set of codes; ours for a passing fault are its `server`.
    error: JsonObject = {
        "code": refusal.code if known else "server",
        "message": str(refusal),
        "retryable": not known,
    }
    if not known or refusal.interrupt_id is None:
        return error | {"scope": "batch", "interruptIds": submitted}
    if refusal.path:
        error["path"] = list(refusal.path)
    return error | {"scope": "item", "interruptId": refusal.interrupt_id}


def approval_schema(arguments: Schema | None, approve: Schema | None, deny: Schema | None) -> Schema:
    """The exact `responseSchema` that the client builds for a tool it has a definition of."""

    def branch(approved: bool, payload: Schema | None) -> Schema:
        optional = {"editedArgs": arguments} if approved and arguments is not None else {}
        required = {"approved": {"const": approved}} | ({} if payload is None else {"payload": payload})
        return {
            "type": "object",
            "properties": required | optional,
            "required": list(required),
            "additionalProperties": False,
        }

    return {"oneOf": [branch(True, approve), branch(False, deny)]}


def hashed_form(parameters: Any) -> Schema | None:
    """The client sends a tool's schema as draft-07 but hashes it as 2020-12. This rebuilds the hashed form."""
    if not isinstance(parameters, dict) or parameters == {"type": "object"}:
        return None
    schema: Schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **rewrite(parameters, _modernise)}
    if schema.get("required") == []:
        del schema["required"]
    if schema.get("properties") == {} and "propertyNames" in schema:
        del schema["properties"]
    return schema


def _modernise(schema: Schema) -> Schema:
    if "definitions" in schema:
        schema["$defs"] = schema.pop("definitions")
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = schema["$ref"].replace("#/definitions/", "#/$defs/")
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    if "additionalItems" in schema:
        schema["items"] = schema.pop("additionalItems")
    match schema.get("allOf"):
        case [{"$ref": reference, **rest}] if not rest:
            del schema["allOf"]
            schema["$ref"] = reference
    return schema


def _marked(result: _Result) -> _Result:
    """Without a mark of its own, the client shows every result as a success."""
    metadata = result.get("metadata", {})
    status, marks = metadata.get(STATUS_KEY), metadata.get("tanstack")
    if not isinstance(status, str) or status not in _MARKS:
        return result
    return {**result, "metadata": {**metadata, "tanstack": (marks if isinstance(marks, dict) else {}) | _MARKS[status]}}


def _with_status(message: Message) -> Message:
    """Of a result's metadata the client keeps only its own marks, and after a snapshot it drops `error` too."""
    match metadata := message.get("metadata", {}):
        case {"tanstack": {"state": "output-error", **marks}} if message["role"] == "tool":
            outcome = marks.get("toolResultOutcome")
            status = outcome if outcome in ("denied", "cancelled") else "error"
            return {**message, "metadata": {STATUS_KEY: status, **metadata}}
    return message


def _with_call_metadata(message: Message) -> Message:
    """The client moves each call's metadata, where a provider's signature rides, up to the message."""
    match message.get("metadata"):
        case {"tanstack": {"toolCallMetadata": dict(moved)}}:
            calls: list[ToolCall] = [
                {"metadata": moved[call["id"]], **call} if isinstance(moved.get(call["id"]), dict) else call
                for call in message["toolCalls"]
            ]
            return {**message, "toolCalls": calls}
    return message
