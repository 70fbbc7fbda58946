"""The vectors were recorded from @tanstack/ai 1.11.0 with zod 4.6.7."""

import json
from pathlib import Path

import pytest

from agui.dialects.tanstack import approval_schema, hashed_form
from agui.interrupts.hashing import canonical_json, digest, schema_hash

VECTORS = json.loads((Path(__file__).parent / "samples/hash-vectors.json").read_text())


def cases(group):
    return pytest.mark.parametrize("case", VECTORS[group], ids=lambda case: case["name"])


@cases("canonical")
def test_canonical_json(case):
    value = json.loads(case["json"])
    assert canonical_json(value) == case["canonical"]
    assert schema_hash(value) == case["hash"]


@cases("toolInput")
def test_the_hashed_schema_is_rebuilt_from_the_one_sent(case):
    # A tool written as raw JSON Schema looks the same in the request, but is hashed as it is. It needs ClientSchemas.
    sent = case["requestParameters"]
    assert schema_hash(sent if case["name"] == "raw JSON Schema" else hashed_form(sent)) == case["hash"]


@cases("approval")
def test_approval_hashes(case):
    assert schema_hash({"approve": case["approve"], "reject": case["reject"]}) == case["approvalSchemaHash"]
    assert (
        schema_hash(approval_schema(case["inputSchema"], case["approve"], case["reject"])) == case["responseSchemaHash"]
    )


@cases("definition")
def test_definition_hashes(case):
    assert schema_hash(json.loads(case["canonical"])) == case["hash"]


def test_a_property_named_like_a_keyword_is_left_alone():
    parameters = {
        "type": "object",
        "properties": {"definitions": {"const": {"items": [1]}}},
        "required": ["definitions"],
    }
    assert hashed_form(parameters)["properties"] == parameters["properties"]


def test_parts_of_a_digest_cannot_run_together():
    assert digest("ab", "c") != digest("a", "bc")
