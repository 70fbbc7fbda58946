import copy

import pytest

from agui.protocol.patch import PatchError, apply_patch

DOCUMENT = {"list": [1, 2], "a/b": {"~": True}, "text": "abc", "": 0}


def op(name, path, **rest):
    return {"op": name, "path": path, **{key.rstrip("_"): value for key, value in rest.items()}}


@pytest.mark.parametrize(
    ("operations", "changes"),
    [
        ([op("add", "/list/-", value=3), op("add", "/list/0", value=0)], {"list": [0, 1, 2, 3]}),
        ([op("add", "/list/2", value=None)], {"list": [1, 2, None]}),
        ([op("replace", "/a~1b/~0", value=1), op("replace", "/", value=1)], {"a/b": {"~": 1}, "": 1}),
        ([op("remove", "/list/0"), op("test", "/list", value=[2.0])], {"list": [2]}),
        ([op("move", "/list/1", from_="/list/0")], {"list": [2, 1]}),
        (
            [op("add", "/list/-", value=3), op("copy", "/new", from_="/list"), op("remove", "/new/0")],
            {"list": [1, 2, 3], "new": [2, 3]},
        ),
        ([op("add", "/new", value={}), op("add", "/new/k", value=1)], {"new": {"k": 1}}),
    ],
)
def test_a_patch_applies_without_changing_its_arguments(operations, changes):
    before = copy.deepcopy((DOCUMENT, operations))
    assert apply_patch(DOCUMENT, operations) == DOCUMENT | changes
    assert (DOCUMENT, operations) == before


def test_the_root_can_be_replaced_and_what_is_untouched_is_shared():
    assert apply_patch(DOCUMENT, [op("replace", "", value=[1])]) == [1]
    assert apply_patch(DOCUMENT, [op("remove", "/list/0")])["a/b"] is DOCUMENT["a/b"]


@pytest.mark.parametrize(
    "operation",
    [
        op("replace", "/missing", value=1),
        op("add", "/missing/k", value=1),
        op("add", "/list/3", value=1),
        op("add", "/text/0", value=1),
        op("remove", "/list/-"),
        op("remove", "/list/01"),
        op("remove", "/list/-1"),
        op("move", "/list/0", from_="/list"),
        op("test", "/a~1b", value={"~": 1}),
        op("test", "/list", value=[1]),
    ],
)
def test_an_operation_that_does_not_apply_is_named(operation):
    with pytest.raises(PatchError, match=f"operation 1 .{operation['op']}"):
        apply_patch(DOCUMENT, [op("add", "/ok", value=1), operation])
    assert "ok" not in DOCUMENT
