"""An upstream's standard interrupts as prompts of ours, and our answers as the resume entries that it expects."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from agui.interrupts.pause import PauseKind, Prompt
from agui.interrupts.resume import Answer
from agui.interrupts.schemas import rewrite
from agui.protocol import codec
from agui.protocol.wire import Interrupt, JsonObject, ResumeEntry, Schema

ANY_ARGUMENTS: Schema = {"type": "object"}
UPSTREAM_BINDINGS = "agui:upstream"

_BINDINGS = ("agui:binding", "tanstack:interruptBinding", UPSTREAM_BINDINGS)
_APPROVAL_FIELDS = frozenset({"approved", "payload"})


@dataclass(slots=True, kw_only=True)
class Ask:
    """One thing that the upstream waits for, before it is tied to a call and a batch."""

    kind: PauseKind
    prompt: Prompt
    private: JsonObject
    """What the answer needs. `id` is the upstream's own id of the interrupt."""
    call_id: str | None = None
    action: tuple[str, Any] | None = None
    """The name and arguments that the upstream says it will run, where it says so."""
    schema: Schema | None = None
    """The upstream's own schema of an approval, for one that cannot be tied to a call."""
    subagent_run_id: str | None = None
    deadline: float | None = None


def read_interrupt(interrupt: Interrupt) -> Ask:
    metadata = interrupt.get("metadata") or {}
    schema = interrupt.get("responseSchema")
    ask = Ask(
        kind="generic",
        prompt=Prompt(reason=interrupt["reason"], message=interrupt.get("message"), metadata=_set_aside(metadata)),
        private={"id": interrupt["id"]},
        call_id=interrupt.get("toolCallId"),
        schema=schema,
        subagent_run_id=interrupt.get("subagentRunId"),
        deadline=read_deadline(interrupt.get("expiresAt")),
    )
    if not (ask.call_id and interrupt["reason"] == "tool_call" and _read_approval(ask, schema)):
        ask.prompt.response_schema = schema
    return ask


def resume_entry(answer: Answer) -> ResumeEntry:
    private = answer.pause.private
    entry: ResumeEntry = {"interruptId": private["id"], "status": "cancelled" if answer.cancelled else "resolved"}
    if "metadata" in private:
        entry["metadata"] = private["metadata"]
    payload = answer.accepted
    if answer.cancelled or payload is None:
        return entry
    if answer.pause.kind != "approval":
        return {**entry, "payload": payload}
    if private.get("bare"):
        payload = payload["approved"]
    elif private.get("noReason"):
        payload = {key: value for key, value in payload.items() if key != "reason"}
    return {**entry, "payload": payload}


def read_deadline(text: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def with_definitions(part: object, root: Schema) -> Schema:
    """A subschema that stands alone: it takes along the definitions that it may refer to."""
    if not isinstance(part, dict):
        return {}
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    return definitions | part


def is_usable(schema: Schema) -> bool:
    """Whether answers can be checked by it. One that cannot would make its pause impossible to answer."""
    return schema == ANY_ARGUMENTS or _is_usable(codec.dumps(schema))


@lru_cache(maxsize=256)
def _is_usable(text: bytes) -> bool:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = codec.loads(text)

    def resolve(part: Schema) -> Schema:
        if "$ref" in part:
            Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(part["$ref"])
        return part

    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
        rewrite(schema, resolve)
    except (SchemaError, Unresolvable, TypeError, AttributeError):
        return False
    return True


def _read_approval(ask: Ask, schema: Schema | None) -> bool:
    """Make it an approval, if an answer of that shape fits the upstream's schema."""
    if not schema or schema == ANY_ARGUMENTS:
        ask.kind, ask.prompt.input_schema = "approval", ANY_ARGUMENTS
        return True
    if schema.get("type") == "boolean":
        ask.kind, ask.private["bare"] = "approval", True
        return True
    approve, deny = _branch(schema, True), _branch(schema, False)
    if approve is None or deny is None:
        return False
    ask.kind = "approval"
    # An upstream that lists its fields without `editedArgs` would run the original arguments, so it takes no edits.
    if edits := approve["properties"].get("editedArgs"):
        ask.prompt.input_schema = with_definitions(edits, schema) or ANY_ARGUMENTS
    elif edits == {}:
        ask.prompt.input_schema = ANY_ARGUMENTS
    if "payload" in approve["properties"]:
        ask.prompt.approve_schema = with_definitions(approve["properties"]["payload"], schema)
    if "payload" in deny["properties"]:
        ask.prompt.deny_schema = with_definitions(deny["properties"]["payload"], schema)
    if any("reason" not in one["properties"] and one.get("additionalProperties") is False for one in (approve, deny)):
        ask.private["noReason"] = True
    return True


def _branch(schema: Schema, approved: bool) -> Schema | None:
    alternatives = schema.get("oneOf") or schema.get("anyOf")
    for branch in (schema, *(alternatives if isinstance(alternatives, list) else ())):
        match branch:
            case {"properties": {"approved": dict(flag)}} if flag.get("const", approved) is approved:
                required = branch.get("required") or []
                known = isinstance(required, list) and all(str(key) in _APPROVAL_FIELDS for key in required)
                return branch if known else None
    return None


def _set_aside(metadata: JsonObject) -> JsonObject | None:
    """Bindings under the keys that ours will take move to a key of their own. All else stays where it is."""
    kept = {key: value for key, value in metadata.items() if key not in _BINDINGS}
    if theirs := {key: metadata[key] for key in _BINDINGS if key in metadata}:
        kept[UPSTREAM_BINDINGS] = theirs
    return kept or None
