"""The TypedDicts and the Literal codes say what the models and the manual say."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import TypeAdapter

from agui import protocol
from agui.protocol import codes, messages, wire

COUNTERPARTS = {
    wire.Event: protocol.Event,
    wire.Message: protocol.Message,
    wire.ContentPart: protocol.ContentPart,
    wire.PartSource: messages.PartSource,
    wire.ToolCall: protocol.ToolCall,
    wire.FunctionCall: protocol.FunctionCall,
    wire.Tool: protocol.Tool,
    wire.ContextItem: protocol.ContextItem,
    wire.ResumeEntry: protocol.ResumeEntry,
    wire.RunInput: protocol.RunAgentInput,
    wire.Interrupt: protocol.Interrupt,
    wire.Outcome: protocol.RunOutcome | protocol.SubagentOutcome,
    wire.Usage: protocol.TokenUsage,
    wire.PatchOperation: protocol.PatchOperation,
}
TYPED_BY_KIND = {(wire.Event, "delta"), (wire.Event, "content"), (wire.Message, "content")}


def alternatives(schema, definitions):
    if "$ref" in schema:
        yield from alternatives(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif members := schema.get("oneOf") or schema.get("anyOf"):
        for member in members:
            yield from alternatives(member, definitions)
    elif schema.get("type") != "null":
        yield schema


def outline(annotation):
    """For each key, its JSON types or its constants; and the keys that every variant has."""
    schema = TypeAdapter(annotation).json_schema()
    definitions, kinds, always = schema.get("$defs", {}), {}, []
    for variant in alternatives(schema, definitions):
        fields = variant["properties"]
        always.append({*variant.get("required", ()), *(key for key in fields if "const" in fields[key])})
        for key, field in fields.items():
            for part in alternatives(field, definitions):
                kinds.setdefault(key, set()).update(part.get("enum") or [part.get("const") or part.get("type", "any")])
    return kinds, set.intersection(*always)


@pytest.mark.parametrize("typed", COUNTERPARTS, ids=lambda typed: typed.__name__)
def test_a_typed_dict_has_the_keys_and_types_of_its_models(typed):
    kinds, required = outline(COUNTERPARTS[typed])
    loose = {key: {"any"} for owner, key in TYPED_BY_KIND if owner is typed}
    if typed is wire.Event:
        loose["role"] = set(get_args(wire.Role))  # So that a message's role can be copied to an event.
    assert outline(typed) == (kinds | loose, required)


def test_the_manual_lists_exactly_the_error_codes():
    page = (Path(__file__).parents[2] / "docs" / "errors.md").read_text()
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    assert sorted(re.findall(r"`(.+?)`", first_cells)) == sorted(get_args(codes.ErrorCode))
