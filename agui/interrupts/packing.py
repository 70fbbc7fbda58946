"""A pause as JSON, for seals and records. Both are stored formats: add keys, but never change one."""

from dataclasses import fields

from agui.interrupts.pause import Call, ClientSchemas, Pause, Prompt
from agui.protocol.wire import JsonObject

_PLAIN = {"subagent_run_id": "u", "private": "x", "expires_in": "e"}


def pack_details(pause: Pause, *, with_prompt: bool) -> JsonObject:
    """The optional parts of a pause, without the call that anchors it."""
    packed = {key: value for name, key in _PLAIN.items() if (value := getattr(pause, name)) is not None}
    if pause.root and pause.call:
        packed["c"] = list(pause.call)
    if pause.root:
        packed["r"] = True
    if pause.kind != "approval":
        packed["k"] = pause.kind
    if with_prompt:
        packed["p"] = _present(pause.prompt)
        if pause.prompt.client_schemas:
            packed["p"]["client_schemas"] = _present(pause.prompt.client_schemas)
    return packed


def unpack_details(packed: JsonObject, anchor: Call | None, *, version: str, issued: int, batch: str | None) -> Pause:
    prompt = dict(packed.get("p") or {"reason": "tool_call"})
    if "client_schemas" in prompt:
        prompt["client_schemas"] = ClientSchemas(**prompt["client_schemas"])
    inner = Call(*packed["c"]) if "c" in packed else None
    return Pause(
        kind=packed.get("k", "approval"),
        prompt=Prompt(**prompt),
        call=inner if "r" in packed else anchor,
        root=anchor if "r" in packed else None,
        derived="p" not in packed,
        version=version,
        issued=issued,
        batch=batch,
        **{name: packed.get(key) for name, key in _PLAIN.items()},
    )


def pack_pause(pause: Pause) -> JsonObject:
    """All of a pause, for a record."""
    return {
        "anchor": list(pause.anchor) if pause.anchor else None,
        "details": pack_details(pause, with_prompt=True),
        "derived": pause.derived,
        "version": pause.version,
        "issued": pause.issued,
        "batch": pause.batch,
    }


def unpack_pause(packed: JsonObject) -> Pause:
    anchor = Call(*packed["anchor"]) if packed["anchor"] else None
    pause = unpack_details(
        packed["details"], anchor, version=packed["version"], issued=packed["issued"], batch=packed["batch"]
    )
    pause.derived = packed["derived"]
    return pause


def _present(value: Prompt | ClientSchemas) -> JsonObject:
    return {field.name: item for field in fields(value) if (item := getattr(value, field.name)) is not None}
