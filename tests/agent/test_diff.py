"""State patches, judged by another implementation of RFC 6902."""

import json

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from agui.agent.diff import make_patch

KEYS = st.sampled_from(["a", "b", "", "0", "a/b", "~1"])
VALUES = st.recursive(
    st.sampled_from([None, 2, 3, 2.5, "", "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
STATES = st.dictionaries(KEYS, VALUES, max_size=3)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(STATES, STATES)
def test_a_patch_gives_the_new_state(before, now):
    assert jsonpatch.apply_patch(before, make_patch(before, now)) == now


def test_a_patch_names_only_what_changed():
    assert make_patch({"cart": ["a", "c"], "n": 1}, {"cart": ["a", "b", "c"], "n": 1}) == [
        {"op": "add", "path": "/cart/1", "value": "b"}
    ]


def test_true_is_not_taken_for_one():
    assert json.dumps(make_patch({"a": 1}, {"a": True})) == '[{"op": "replace", "path": "/a", "value": true}]'
    assert make_patch({"a": [1]}, {"a": [True]}) is None
