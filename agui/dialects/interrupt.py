"""A pause as a wire interrupt. Every client gets both our binding and TanStack's."""

from dataclasses import dataclass
from typing import cast

from agui.interrupts.hashing import schema_hash
from agui.interrupts.pause import BINDING_KEY, BindingKind, Pause, PauseKind, iso_time
from agui.protocol import codec
from agui.protocol.wire import Interrupt, JsonObject, Schema

_TANSTACK_KEY = "tanstack:interruptBinding"
_KINDS: dict[PauseKind, BindingKind] = {
    "approval": "tool-approval",
    "client-tool": "client-tool-execution",
    "question": "question",
    "limit": "limit",
    "generic": "generic",
}


@dataclass(slots=True, kw_only=True)
class Advertised:
    """The schemas that one client is told about, and that the hashes cover."""

    response: Schema | None
    input: Schema | None = None
    approve: Schema | None = None
    deny: Schema | None = None
    output: Schema | None = None
    defined: bool = False
    """The client has its own definition of this question."""


def build_interrupt(pause: Pause, schemas: Advertised, *, token: str, run_id: str, index: int) -> Interrupt:
    prompt, call = pause.prompt, pause.call
    common: JsonObject = {"v": 1, "interruptId": token, "interruptedRunId": run_id}
    if schemas.response is not None:
        common["responseSchemaHash"] = schema_hash(schemas.response)
    named = {"toolName": call.name, "toolCallId": call.id} if call else {}
    ours: JsonObject = {"kind": _KINDS[pause.kind], **named}
    theirs: JsonObject = {"kind": "generic"}
    beside: JsonObject = {}

    if call and pause.kind == "approval":
        ours["inputSchemaHash"] = schema_hash(schemas.input)
        ours["approvalSchemaHash"] = schema_hash({"approve": schemas.approve, "reject": schemas.deny})
        beside = {"kind": "approval", "toolName": call.name, "input": parsed_arguments(pause.shown_arguments)}
        theirs = {**ours, "originalArgs": beside["input"]}
        if schemas.input is not None:
            beside["inputSchema"] = schemas.input
    elif call and pause.kind == "client-tool":
        ours["outputSchemaHash"] = schema_hash(schemas.output)
        theirs = dict(ours)
        beside = {"kind": "client_tool", "toolName": call.name, "input": parsed_arguments(pause.shown_arguments)}
    elif contract := prompt.contract:
        ours |= {"contract": contract["name"], "contractVersion": contract["version"]}
        beside = {"agui:request": contract["request"]}
        if schemas.defined:
            theirs |= {"definitionId": contract["name"], "key": contract["key"], "batchIndex": index}
            if schemas.input is not None:
                theirs["payloadSchemaHash"] = schema_hash(schemas.input)
                beside["tanstack:interruptPayload"] = contract["request"]

    interrupt = {
        "id": token,
        "reason": prompt.reason,
        "message": prompt.message,
        "toolCallId": call.id if call else None,
        "subagentRunId": pause.subagent_run_id,
        "responseSchema": schemas.response,
        # A date that has passed jams CopilotKit 1.83, so the default deadline stays inside the seal.
        "expiresAt": None if pause.expires_in is None else iso_time(pause.deadline),
        "metadata": {
            **(prompt.metadata or {}),
            **beside,
            BINDING_KEY: common | ours,
            _TANSTACK_KEY: common | theirs | {"generation": 0},
        },
    }
    return cast(Interrupt, {key: value for key, value in interrupt.items() if value is not None})


def renamed(interrupt: Interrupt, new_id: str) -> Interrupt:
    """The interrupt under another id, in its bindings too."""
    metadata = {
        name: {**value, "interruptId": new_id}
        if isinstance(value, dict) and value.get("interruptId") == interrupt["id"]
        else value
        for name, value in interrupt["metadata"].items()
    }
    return {**interrupt, "id": new_id, "metadata": metadata}


def with_arguments(approval: Interrupt, arguments: str) -> Interrupt:
    metadata, shown = approval["metadata"], parsed_arguments(arguments)
    theirs = {**metadata[_TANSTACK_KEY], "originalArgs": shown}
    return {**approval, "metadata": {**metadata, "input": shown, _TANSTACK_KEY: theirs}}


def parsed_arguments(arguments: str) -> object:
    try:
        return codec.loads_exact(arguments or "{}")
    except codec.JsonError:
        return {}
