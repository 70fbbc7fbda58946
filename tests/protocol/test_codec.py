import dataclasses
import datetime
import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agui.protocol import codec

TEXT = st.text(st.sampled_from('a"\\\n\x00é漢😀\u2028\ud800'), max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@settings(derandomize=True, deadline=None, database=None)
@given(JSON)
def test_any_json_value_survives_exactly(value):
    exact = json.dumps(value)
    assert json.dumps(json.loads(codec.dumps(value).decode())) == exact
    for text in (exact, exact.encode(), json.dumps(value, ensure_ascii=False), codec.dumps_text(value)):
        assert json.dumps(codec.loads(text)) == exact


@pytest.mark.parametrize("number", [2**64, -(2**63) - 1, 10**40])
def test_integers_just_beyond_64_bits_stay_integers(number):
    assert repr(codec.loads(f"[{number}]")) == f"[{number}]"


def test_the_slow_path_writes_python_values_as_the_fast_path_does():
    @dataclasses.dataclass
    class Point:
        x: int

    values = [float("nan"), float("inf"), datetime.date(2030, 1, 2), uuid.UUID(int=1), Point(1), (1, 2)]
    assert codec.loads(codec.dumps([*values, "\ud800"]))[:-1] == codec.loads(codec.dumps(values))
    assert codec.dumps(Point(2**70)) == b'{"x":1180591620717411303424}'


def test_odd_keys_become_text():
    value = {1: "a", None: "b", datetime.date(2030, 1, 2): "c", False: "d"}
    assert codec.dumps(value) == b'{"1":"a","null":"b","2030-01-02":"c","false":"d"}'


@pytest.mark.parametrize("load", [codec.loads, codec.loads_fast])
def test_a_byte_order_mark_and_a_lone_surrogate_are_read(load):
    assert load(b'\xef\xbb\xbf["\\ud83d"]') == ["\ud83d"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "line 1, column 1"),
        (b'{"secret": secret}', "line 1, column 12"),
        (b"NaN", "NaN is not a JSON value"),
        (b"1e999", "out of range"),
        (b'"secret\xff"', "invalid UTF-8 at byte 7"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        pytest.param(b"1" * 5000, "too many digits", id="long"),
    ],
)
def test_bad_text_is_refused_without_being_quoted(text, cause):
    with pytest.raises(codec.JsonError, match=cause) as refusal:
        codec.loads(text)
    assert "secret" not in str(refusal.value)


def test_values_without_a_json_form_are_refused():
    circular = []
    circular.append(circular)
    for value, cause in ((b"bytes", "type bytes"), ({"a": object()}, "type object"), (circular, "circular")):
        with pytest.raises(codec.JsonError, match=cause):
            codec.dumps(value)


def test_depth():
    assert not codec.is_too_deep(nested(codec.MAX_DEPTH))
    assert codec.is_too_deep({"a": nested(codec.MAX_DEPTH)})
    assert codec.loads(codec.dumps(nested(300))) == nested(300)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.text('a"\\,[]{} ', max_size=4) | st.integers(0, 9),
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text('"\\,[', max_size=2), inner, max_size=4),
        max_leaves=12,
    ),
    st.integers(1, 9),
    st.sampled_from([None, 1]),
)
def test_values_are_counted_in_the_text_as_they_would_be_once_parsed(value, scan_bytes, indent):
    data = json.dumps(value, indent=indent, separators=(",", ":")).encode()
    count = sum(len(contents) for level in codec.levels(value) for contents in level)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_SCAN_BYTES", scan_bytes)
        assert not codec.has_more_values(data, count)
        assert not count or codec.has_more_values(data, count - 1)
