"""Numbers keep their digits through parsing, writing and edits."""

import copy
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agui.interrupts.hashing import digest
from agui.protocol import codec
from agui.protocol.edits import AmbiguousNumber, edited_text
from agui.protocol.reading import read_input
from agui.protocol.sse import encode_events

ID, NEXT_ID, ROUNDED = 1834567890123456789, 1834567890123456790, 1834567890123456800


@pytest.mark.parametrize(
    "text",
    [
        "250.10",
        '{"a":[99999999999999.99,0.1234567890123456789012,250.0,0.00,-0.50,1.2345678901234567891e30]}',
        '{"beyond 64 bits":123456789012345678901234567890,"a":[1.50]}',
        '{"\\ud800":"\\udfff","a":1.50}',
    ],
)
def test_exact_numbers_are_written_back_as_they_came(text):
    value = codec.loads_exact(text)
    for same in (value, copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert codec.dumps_text(same) == text
    assert text.encode() in encode_events([{"type": "CUSTOM", "name": "n", "value": value}])
    assert value == json.loads(text)
    assert digest(value) == digest(json.loads(text))
    assert codec.dumps(codec.rounded(value)) == codec.dumps(json.loads(text))


@pytest.mark.parametrize("text", ["0.1", "250.0", "1e2", "1E-7", "0.000001", "1e+21", "1e-99999999999999999999999"])
def test_a_number_that_a_double_holds_is_a_plain_float(text):
    assert type(codec.loads_exact(text)) is float


@pytest.mark.parametrize("text", ["1e999", "[1.5,", "[1.5,NaN]"])
def test_exact_parsing_refuses_what_is_not_json(text):
    with pytest.raises(codec.JsonError):
        codec.loads_exact(text)


def test_past_the_limit_fractions_are_doubles():
    for count, kind in ((codec.MAX_EXACT, codec.Number), (codec.MAX_EXACT + 1, float)):
        assert type(codec.loads_exact(f"[{','.join(['1.50'] * count)}]")[0]) is kind


def test_only_the_answers_of_a_request_keep_their_digits():
    payload = '{"editedArgs":{"amount":99999999999999.99,"id":123456789012345678901234567890}}'
    entry = f'{{"interruptId":"i","status":"resolved","payload":{payload}}}'
    request = read_input(f'{{"threadId":"t","runId":"r","messages":[],"state":[1.50],"resume":[{entry}]}}'.encode())
    assert codec.dumps_text(request["resume"][0]["payload"]) == payload
    assert type(request["state"][0]) is float


@pytest.mark.parametrize(
    ("shown", "edit", "expected"),
    [
        (f'{{"to": {ID}, "sum": 250.10}}', f'{{"to":{ROUNDED},"sum":9}}', f'{{"to":{ID},"sum":9}}'),
        (f'{{"to":{ID}}}', '{"to":1.8345678901234568e+18}', f'{{"to":{ID}}}'),
        ('{"a":250.10,"b":20.00,"c":1}', '{"a":250.1,"b":20,"c":true}', '{"a":250.10,"b":20.00,"c":true}'),
        ('{"a":99999999999999.99}', '{"a":99999999999999.98}', '{"a":99999999999999.99}'),
        # Digits that no double prints were typed.
        (f'{{"to":{ID}}}', f'{{"to":{NEXT_ID}}}', f'{{"to":{NEXT_ID}}}'),
        ('{"a":250.1}', '{"a":250.10}', '{"a":250.10}'),
        # Another field's digits are not borrowed.
        (f'{{"to":{ID},"n":1}}', f'{{"to":1,"n":{ROUNDED}}}', f'{{"to":1,"n":{ROUNDED}}}'),
        # Items move.
        (f'{{"a":[{{"n":1}},{{"id":{ID},"n":2}}]}}', f'{{"a":[{{"id":{ROUNDED}}}]}}', f'{{"a":[{{"id":{ID}}}]}}'),
        (f"[{ID},{NEXT_ID}]", f"[{ROUNDED},{ROUNDED}]", f"[{ID},{NEXT_ID}]"),
        (f"[{ID},{NEXT_ID}]", f"[5,{ROUNDED},{ROUNDED}]", f"[5,{ID},{NEXT_ID}]"),
        (f"[[{ID},1],[{NEXT_ID},2]]", f"[[{ROUNDED},2]]", f"[[{NEXT_ID},2]]"),
        (f"[[{ID},1],[{NEXT_ID},2]]", f"[[{ROUNDED},7],[{ROUNDED},8]]", f"[[{ID},7],[{NEXT_ID},8]]"),
        ("[1.50,1.5]", "[1.5]", "[1.5]"),
        ("", '{"a":1.5}', '{"a":1.5}'),
    ],
)
def test_an_edit_keeps_the_digits_that_a_browser_rounded(shown, edit, expected):
    assert edited_text(shown, codec.loads_exact(edit)) == expected
    assert edited_text(expected, codec.loads_exact(edit)) == expected


@pytest.mark.parametrize(
    ("shown", "edit", "path"),
    [
        ([ID, NEXT_ID], [ROUNDED], ("a", 0)),
        ([[ID, 1], [NEXT_ID, 2]], [[ROUNDED, 2], [ROUNDED, 1]], ("a", 0, 0)),
    ],
)
def test_an_edit_that_could_mean_either_of_two_ids_is_not_guessed(shown, edit, path):
    with pytest.raises(AmbiguousNumber) as raised:
        edited_text(json.dumps({"a": shown}), {"a": edit})
    assert raised.value.path == path


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,20})?", fullmatch=True).map(codec.loads_exact)
VALUES = st.recursive(NUMBERS, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abc"), inner))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_an_edit_of_one_field_leaves_every_other_digit(value):
    shown = codec.dumps_text({"kept": value, "note": "a"})
    edit = json.loads(shown, parse_int=float) | {"note": "b"}
    assert edited_text(shown, edit) == codec.dumps_text({"kept": value, "note": "b"})
