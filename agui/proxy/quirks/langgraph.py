"""LangGraph: its interrupts, in each of their forms; our answers as its resume value; and its state."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from agui.interrupts.pause import Prompt
from agui.interrupts.refusal import Refusal
from agui.interrupts.resume import Answer
from agui.protocol import codec
from agui.protocol.wire import Event, Interrupt, JsonObject, Schema
from agui.proxy.asks import ANY_ARGUMENTS, Ask, read_deadline, with_definitions

ANSWER_PROPS = frozenset({"command"})
JUMP_PROPS = frozenset({"nodename"})
INTERRUPT_EVENT = "on_interrupt"
REBUILT_STATE = frozenset({"messages", "copilotkit", "ag-ui"})
"""The adapter writes these keys on every run, in part from the request's own."""

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
_CANCELLED = "The user cancelled this call, so it was not run. Do not try it again unless they ask."


def is_langgraph(interrupt: Interrupt) -> bool:
    details = interrupt.get("metadata", {}).get("langgraph")
    return isinstance(details, dict) and "raw" in details and "agui:binding" not in interrupt["metadata"]


def was_asked(answer: Answer) -> bool:
    """Whether the answer is to one of LangGraph's interrupts."""
    return "via" in answer.pause.private


def is_its_state(state: JsonObject) -> bool:
    """Nothing else on the wire names the framework. Its adapter puts LangChain's messages into the state."""
    match state:
        case {"messages": [{"type": "human" | "ai" | "system" | "tool"}, *_]}:
            return True
    return False


def is_resume(request: JsonObject) -> bool:
    """A graph takes neither messages nor state from such a request."""
    return "resume" in request or (isinstance(props := request["forwardedProps"], dict) and "command" in props)


def only_repeats(request: JsonObject, asks: Sequence[Ask], *, stepped: bool) -> bool:
    """A graph that is paused meets a new request with its open interrupts alone, and runs no step."""
    return not stepped and not is_resume(request) and all("via" in ask.private for ask in asks)


def missed(error: str, keys: Iterable[str]) -> bool:
    """Whether a graph failed for want of one of these keys: with a `KeyError`, or its state model's complaint."""
    return any(error.endswith(f": {key!r}") or f"\n{key}\n  Field required" in error for key in keys)


def read_interrupts(interrupts: Sequence[Interrupt], announced: Sequence[Event]) -> list[Ask]:
    """From the outcome's interrupts if there are any, or else from the `on_interrupt` events."""
    natives = [raw if isinstance(raw := event.get("rawEvent"), dict) else {} for event in announced]
    schemas = {str(native.get("id")): native.get("response_schema") for native in natives}
    for one in interrupts:
        schemas.setdefault(one["id"], one["metadata"]["langgraph"].get("response_schema"))
    found = [
        (one["metadata"]["langgraph"]["raw"], {"id": one["id"], "via": "resume"}, one.get("subagentRunId"))
        for one in interrupts
    ] or [
        (_value_of(event, native), {"id": str(native.get("id") or ""), "via": "command"}, event.get("subagentRunId"))
        for event, native in zip(announced, natives, strict=True)
    ]
    asks = []
    for value, private, subagent in found:
        schema = schemas.get(private["id"])
        for ask in _read(value, private, schema if isinstance(schema, dict) else None):
            ask.subagent_run_id = subagent
            asks.append(ask)
    return asks


def check(answer: Answer) -> None:
    """A decision that the graph does not allow would stick its thread."""
    allowed = _allowed(answer)
    if allowed is not None and _decision(answer)["type"] not in allowed:
        verb = "approved" if answer.payload["approved"] else "denied"
        raise Refusal("invalid-payload", f"This call cannot be {verb}.", path=("approved",))


def resume_fields(answers: Sequence[Answer], forwarded_props: JsonObject) -> JsonObject:
    """The fields of a request that resumes the graph."""
    values: JsonObject = {}
    for answer in sorted(answers, key=lambda answer: answer.pause.private.get("at", 0)):
        private = answer.pause.private
        if "at" in private:
            values.setdefault(private["id"], {"decisions": []})["decisions"].append(_decision(answer))
        elif _allowed(answer) is not None:
            values[private["id"]] = _decision(answer)
        elif answer.cancelled:
            values[private["id"]] = {"__agui_cancelled__": True, "interrupt_id": private["id"]}
        else:
            values[private["id"]] = answer.payload
    # The adapter ignores an entry's id. A value keyed by id answers that interrupt alone, and several at once.
    first = answers[0].pause.private
    value = values if all(map(_INTERRUPT_ID.fullmatch, values)) else values[first["id"]]
    if first["via"] == "resume":
        return {"resume": [{"interruptId": first["id"], "status": "resolved", "payload": value}]}
    command = {"resume": value if isinstance(value, dict) else codec.dumps_text(value)}  # It reads text as JSON.
    return {"forwardedProps": forwarded_props | {"command": command}}


def _value_of(event: Event, native: JsonObject) -> Any:
    value = native.get("value", event.get("value"))
    if "value" not in native and isinstance(value, str):
        try:
            return codec.loads(value)
        except codec.JsonError:
            pass
    return value


def _read(value: Any, private: JsonObject, schema: Schema | None) -> list[Ask]:
    match value:
        case {"action_requests": [_, *_] as actions, "review_configs": list(configs)} if _are_actions(actions):
            by_name = {str(config.get("action_name")): config for config in configs if isinstance(config, dict)}
            return [
                _approval(action, private | {"at": at}, by_name.get(action["name"], {}))
                for at, action in enumerate(actions)
            ]
        case {"type": "tool_approval", "tool_call_id": str(call_id)} if _are_actions([value]):
            ask = _approval(value, private, _config_in(schema or {}))
            ask.call_id = call_id
            return [ask]
    fields = value if isinstance(value, dict) else {"message": value}

    def field(kind: type, *names: str) -> Any:
        return next((fields[name] for name in names if isinstance(fields.get(name), kind)), None)

    prompt = Prompt(
        reason=field(str, "reason") or "langgraph:interrupt",
        message=field(str, "message"),
        response_schema=schema or field(dict, "responseSchema", "response_schema"),
        metadata={"langgraph": {"raw": value}},
    )
    call_id = field(str, "toolCallId", "tool_call_id")
    deadline = read_deadline(field(str, "expiresAt", "expires_at"))
    return [Ask(kind="generic", prompt=prompt, private=private, call_id=call_id, deadline=deadline)]


def _are_actions(actions: Sequence[Any]) -> bool:
    return all(
        isinstance(action, dict) and isinstance(action.get("name"), str) and isinstance(action.get("args"), dict)
        for action in actions
    )


def _approval(action: JsonObject, private: JsonObject, config: JsonObject) -> Ask:
    allowed = config.get("allowed_decisions")
    allowed = allowed if isinstance(allowed, list) else ["approve", "edit", "reject"]
    arguments = config.get("args_schema")
    prompt = Prompt(reason="tool_call", message=str(action.get("description") or f"Approve {action['name']}?"))
    if "edit" in allowed:
        prompt.input_schema = arguments if arguments and isinstance(arguments, dict) else ANY_ARGUMENTS
    return Ask(
        kind="approval", prompt=prompt, private=private | {"allowed": allowed}, action=(action["name"], action["args"])
    )


def _config_in(schema: Schema) -> JsonObject:
    """In per-call mode, the decisions and the tool's schema are found only in the schema of the answer."""
    definitions = schema.get("$defs", {})
    config: JsonObject = {}
    match schema:
        case {"discriminator": {"mapping": dict(decisions)}}:
            config["allowed_decisions"] = list(decisions)
        case {"properties": {"type": {"const": decision}}}:
            config["allowed_decisions"] = [decision]
    match definitions:
        case {"EditedAction": {"properties": {"args": {"$ref": str(reference)}}}}:
            arguments = definitions.get(reference.rpartition("/")[2])
            config["args_schema"] = with_definitions(arguments, schema if "$ref" in str(arguments) else {})
    return config


def _allowed(answer: Answer) -> list[str] | None:
    """Under a rule of `approvals=`, the graph's own list is set aside."""
    private = answer.pause.private or {}
    allowed: list[str] | None = private.get("guarded", private).get("allowed")
    return allowed


def _decision(answer: Answer) -> JsonObject:
    allowed = _allowed(answer) or ()
    call = answer.pause.call
    assert call is not None
    if not answer.cancelled and answer.payload["approved"]:
        edited = answer.accepted.get("editedArgs")
        if edited is None and ("approve" in allowed or "edit" not in allowed):
            return {"type": "approve"}
        arguments = codec.loads_exact(call.arguments or "{}") if edited is None else edited
        return {"type": "edit", "edited_action": {"name": call.name, "args": arguments}}
    message = _CANCELLED if answer.cancelled else answer.payload.get("reason")
    if "reject" not in allowed and "respond" in allowed:
        return {"type": "respond", "message": message or "The user denied this call, so it was not run."}
    return {"type": "reject", "message": message} if message else {"type": "reject"}
