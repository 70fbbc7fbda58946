"""Our models, by themselves and against those of `ag-ui-protocol`."""

import subprocess
import sys

import ag_ui.core as official
import jsonschema
import pytest
from pydantic import TypeAdapter, ValidationError

from agui import protocol
from agui.conformance.schemas import schema_of
from agui.protocol.events import EVENT_MODELS
from agui.protocol.reading import event_to_wire

EVENTS = schema_of("event")


def examples(schema, definitions, *, full):
    """Values that between them use every variant of a schema, with all optional fields or none."""
    if "$ref" in schema:
        return examples(definitions[schema["$ref"].rpartition("/")[2]], definitions, full=full)
    if options := schema.get("oneOf") or [o for o in schema.get("anyOf", ()) if o != {"type": "null"}]:
        return [value for option in options for value in examples(option, definitions, full=full)]
    if "const" in schema or "enum" in schema:
        return schema.get("enum") or [schema["const"]]
    if "properties" in schema:
        fields = {
            name: examples(field, definitions, full=full)
            for name, field in schema["properties"].items()
            if full or name in schema.get("required", ()) or "const" in field
            if name != "encryptedValueType"  # Of 1.1, which the official models do not have yet.
        }
        count = max(map(len, fields.values()), default=1)
        return [{name: values[n % len(values)] for name, values in fields.items()} for n in range(count)]
    if "items" in schema:
        return [examples(schema["items"], definitions, full=full)]
    return [{"string": "/text", "integer": 3, "boolean": False}.get(schema.get("type"), {"null": None})]


def examples_of(schema):
    return [value for full in (True, False) for value in examples(schema, schema["$defs"], full=full)]


def has_extras(model):
    if isinstance(model, list):
        return any(map(has_extras, model))
    return hasattr(model, "model_extra") and (bool(model.model_extra) or any(has_extras(v) for _, v in model))


@pytest.mark.parametrize(
    ("name", "document"),
    [("Event", "event"), ("RunAgentInput", "run-agent-input"), ("AgentCapabilities", "capabilities")],
)
def test_each_side_reads_and_rewrites_all_that_the_other_can_say(name, document):
    ours, theirs = TypeAdapter(getattr(protocol, name)), TypeAdapter(getattr(official, name))
    strict = jsonschema.Draft202012Validator(schema_of(document))
    for wire in examples_of(schema_of(document)) + examples_of(theirs.json_schema()):
        strict.validate(wire)
        their_model = theirs.validate_python(wire)
        assert not has_extras(their_model)
        assert their_model.model_dump(mode="json", by_alias=True) == wire
        lists = {"tools": [], "context": []} if name == "RunAgentInput" else {}
        assert ours.validate_python(wire).to_wire() == lists | wire
        if name == "Event":
            assert event_to_wire(their_model) == event_to_wire(wire) == wire
            assert type(event_to_wire(their_model)["type"]) is str


def test_all_31_events_are_public():
    assert set(EVENT_MODELS) == {kind.value for kind in official.EventType}
    assert len(EVENT_MODELS) == 31
    public = [getattr(protocol, name) for name in protocol.__all__]
    assert all(model in public for model in EVENT_MODELS.values())


def test_absent_fields_are_left_out_but_null_data_stays():
    event = protocol.CustomEvent(name="n", value=None, timestamp=None, metadata={"k": None})
    assert event.to_wire() == {"type": "CUSTOM", "metadata": {"k": None}, "name": "n", "value": None}
    assert event.model_dump_json() == '{"type":"CUSTOM","metadata":{"k":null},"name":"n","value":null}'


@pytest.mark.parametrize(
    "fields",
    [{"mesage": "typo"}, {"timestamp": 1.5}, {"timestamp": "1"}, {"timestamp": True}, {"code": 500}, {"code": b"x"}],
)
def test_the_constructor_refuses_typos_and_converts_nothing(fields):
    with pytest.raises(ValidationError):
        protocol.RunErrorEvent(message="failed", **fields)


def test_a_long_list_of_bad_items_is_one_error():
    with pytest.raises(ValidationError) as invalid:
        protocol.UserMessage.model_validate({"id": "u", "content": [0] * 1000})
    assert invalid.value.error_count() == 1


def test_reading_drops_unknown_fields():
    event = protocol.RunErrorEvent.model_validate({"message": "failed", "later": 1, "timestamp": 2.0})
    assert event.model_dump_json() == '{"type":"RUN_ERROR","timestamp":2,"message":"failed"}'


def test_an_interrupt_makes_its_own_resume_entries():
    interrupt = protocol.Interrupt(id="i", reason="tool_call", subagent_run_id="s")
    assert interrupt.resolve(False).to_wire() == {"interruptId": "i", "status": "resolved", "payload": False}
    assert interrupt.cancel().to_wire() == {"interruptId": "i", "status": "cancelled"}


def test_reading_a_request_does_not_load_the_event_models():
    code = "import sys, agui.protocol.reading, agui.protocol.fold; sys.exit('agui.protocol.events' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
