"""No answer costs more than its size. Without the bounds these would take minutes, or for ever."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agui.interrupts._validating import _hashable
from agui.interrupts.schemas import find_fault
from agui.protocol.reading import MAX_ITEMS, MAX_RESUME_VALUES, InputError, read_input

NAME = "^([A-Za-z]+ ?)+$"
LONG_NAME = "Christopher Alexander Johnson " * 20 + "Jr."
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": NAME}, LONG_NAME),
        ({"$schema": DRAFT_7, "pattern": NAME, "items": {"$ref": "#"}}, [LONG_NAME]),
        ({"propertyNames": {"pattern": NAME}}, {LONG_NAME: 1}),
        ({"patternProperties": {NAME: {}}, "additionalProperties": False}, {LONG_NAME: 1}),
        ({"pattern": NAME}, LONG_NAME + "\ud83d"),
    ],
    ids=["pattern", "recursive", "names", "properties", "surrogate"],
)
def test_a_pattern_that_would_backtrack_gives_its_verdict(schema, value):
    assert "does not meet" in find_fault(value, schema)[1]


def test_look_arounds_are_still_checked_within_a_time():
    password = {"pattern": r"^(?=.*\d)(?!.*(.)\1).{4,}$"}
    assert [find_fault(value, password) is None for value in ("abc1", "abcd", "aab1")] == [True, False, False]
    assert find_fault("a" * 200 + "!", {"pattern": r"^(?=a)(a|aa)+$"})[1].startswith("takes too long")
    assert find_fault("a", {"pattern": "(unclosed"}) is None


@pytest.mark.parametrize("keyword", ["enum", "oneOf", "anyOf"])
def test_every_option_of_a_long_multiple_choice_can_be_chosen(keyword):
    names = [f"option {i}" for i in range(5000)]
    options = names if keyword == "enum" else [{"const": name, "title": name} for name in names]
    schema = {"type": "array", "uniqueItems": True, "items": {keyword: options}}
    assert find_fault(names, schema) is None
    assert find_fault([*names, "other"], schema)[0] == [5000]


def test_unique_objects_and_too_many_checks():
    assert find_fault([{"id": i} for i in range(40_000)], {"uniqueItems": True}) is None
    assert find_fault([1] * 60_000, {"items": {"type": "integer"}}) == (
        [],
        "takes more than the limit of 50,000 checks",
    )


def test_numbers_with_one_hash_are_told_apart_like_any_others():
    numbers = [i * sys.hash_info.modulus for i in range(90_000)]
    assert len({hash(_hashable(number)) for number in numbers[:100]}) == 100
    assert find_fault([*numbers, 0.5, True, "0x0"], {"uniqueItems": True}) is None
    assert find_fault([*numbers, 0.0], {"uniqueItems": True}) is not None


def test_unevaluated_members_count_as_the_square_of_their_number():
    items, fields = {"contains": True, "unevaluatedItems": False}, {"unevaluatedProperties": True}
    assert (find_fault([1] * 3000, items), find_fault(dict.fromkeys(map(str, range(3000))), fields)) == (None, None)
    for value, schema in (([1] * 200_000, items), (dict.fromkeys(map(str, range(200_000))), fields)):
        assert find_fault(value, schema)[1] == "takes more than the limit of 50,000 checks"


LEAVES = st.sampled_from([None, True, False, 0, 1, 1.0, "a", "b", "ab", ""])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "ab"]), inner)
)
SCHEMAS = st.recursive(
    st.booleans() | st.fixed_dictionaries({"const": LEAVES}) | st.fixed_dictionaries({"enum": st.lists(LEAVES)}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "pattern": st.sampled_from(["^a", "b$", "a(?!b)"]),
            "properties": st.fixed_dictionaries({"a": inner}),
            "patternProperties": st.fixed_dictionaries({"b$": inner}),
            "additionalProperties": inner,
            "oneOf": st.lists(inner, min_size=1, max_size=3),
            "anyOf": st.lists(inner, min_size=1, max_size=3),
            "uniqueItems": st.booleans(),
        },
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(VALUES, SCHEMAS)
def test_verdicts_are_those_of_jsonschema(value, schema):
    assert (find_fault(value, {"allOf": [schema]}) is None) == Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("context", {"description": "d", "value": "v"}),
        ("tools", {"name": "t", "description": "d"}),
        ("resume", {"interruptId": "i", "status": "cancelled"}),
    ],
)
def test_lists_are_counted_before_their_items_are_read(name, item):
    request = {"threadId": "t", "runId": "r", "messages": []}
    assert len(read_input({**request, name: [item] * MAX_ITEMS})[name]) == MAX_ITEMS
    with pytest.raises(InputError, match=f"{name} has more than the limit of 10,000 items"):
        read_input({**request, name: ["not even valid"] * (MAX_ITEMS + 1)})


def test_the_values_of_answers_are_counted():
    entry = {"interruptId": "i", "status": "resolved", "payload": {"chosen": ["a"] * MAX_RESUME_VALUES}}
    with pytest.raises(InputError, match="resume has more than the limit of 100,000"):
        read_input({"threadId": "t", "runId": "r", "messages": [], "resume": [entry]})
