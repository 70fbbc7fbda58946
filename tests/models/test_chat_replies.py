"""The ways in which chat-completions streams differ, and fail."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agui.models import ModelError, Usage
from agui.models._chat_reply import ChatReader, Spelling
from agui.protocol.sse import SSEDecoder
from tests.models.provider import DONE, STOP, Heard, capture, delta, fragment, frame, hear, status


def read(pieces):
    reader, heard = ChatReader(SSEDecoder(), Spelling()), Heard()
    for piece in pieces:
        heard.add(reader.feed(piece))
    heard.add(reader.end())
    return heard, reader.error


async def test_llama_cpp_captures(provider):
    call = await hear(provider.model(capture("llama-tool-call")))
    [(_, name, arguments)] = call.called
    assert (name, json.loads(arguments)) == ("issue_refund", {"order_id": "A1", "amount": 20})
    assert call.usage.input_tokens == 128
    assert "A1" in (await hear(provider.model(capture("llama-after-result")))).text


async def test_a_call_cut_at_the_token_limit_fails_and_is_still_counted(provider):
    heard = Heard()
    with pytest.raises(ModelError) as error:
        await hear(provider.model(capture("llama-truncated-parallel")), into=heard)
    assert error.value.code == "model-truncated"
    assert heard.usage == Usage(128, 80, cached_input_tokens=127)


def test_any_split_of_the_bytes_reads_the_same():
    stream = delta(content="né😀") + capture("llama-tool-call")
    assert read(stream[i : i + 1] for i in range(len(stream))) == read([stream])


TEXT_FORMS = {
    "empty choices first": frame({"choices": [], "prompt_filter_results": []}) + delta(content="a b") + STOP,
    "no delta": delta(content="a b") + frame({"choices": [{"finish_reason": "stop"}]}) + DONE,
    "empty and blank text": b"".join(delta(content=text) for text in ("", "a", " ", None, "b", "")) + STOP,
    "nulls": delta(content="a b", tool_calls=None, reasoning=None) + frame({"choices": None, "error": None}) + STOP,
    "text in the last chunk, and no [DONE]": delta(content="a") + delta("stop", content=" b"),
    "no finish reason": delta(content="a b") + DONE,
    "no last blank line": delta(content="a b") + DONE.strip(),
    "CRLF and comments": (b": wait\n\n" + delta(content="a b") + b"data:\n\n" + STOP).replace(b"\n", b"\r\n"),
    "a second choice": delta(content="a b") + frame({"choices": [{"index": 1, "delta": {"content": "x"}}]}) + STOP,
    "junk after [DONE]": delta(content="a b") + STOP + b"data: junk\n\n",
    "pings and nulls": delta(content="a b") + b'event: ping\ndata: "alive"\n\ndata: null\n\n' + STOP,
    "the message again at the end": delta(content="a b")
    + frame({"choices": [{"delta": {}, "message": {"content": "a b"}, "finish_reason": "eos"}]}),
    "a refusal": delta(refusal="a b") + STOP,
    "not streamed": status(200, "\n" + json.dumps({"choices": [{"message": {"content": "a b"}}]})),
}


@pytest.mark.parametrize("form", TEXT_FORMS)
async def test_text(provider, form):
    assert (await hear(provider.model(TEXT_FORMS[form]))).text == "a b"


A, B = ("1", "a", '{"x":1}'), ("2", "b", '{"y":2}')
CALL_FORMS = {
    "two ids at index 0": ([fragment("a", A[2], id="1", index=0), fragment("b", B[2], id="2", index=0)], [A, B]),
    "no index": ([fragment("a", '{"x"', id="1"), fragment(None, ":1}"), fragment("b", B[2], id="2")], [A, B]),
    "no index or id": (
        [fragment("a", A[2], id=""), fragment("a", B[2], id="")],
        [(None, "a", A[2]), (None, "a", B[2])],
    ),
    "one id at two indexes": ([fragment("a", A[2], id="1", index=i) for i in (0, 1)], [A, A]),
    "interleaved": (
        [
            fragment("a", "", id="1", index=0),
            fragment("b", "", id="2", index=1),
            fragment(None, B[2], index=1),
            fragment(None, A[2], index=0),
        ],
        [A, B],
    ),
    "id and name repeated": ([fragment("a", piece, id="1", index=0) for piece in ('{"x"', ":1}")], [A]),
    "whole call repeated": ([fragment("a", A[2], id="1", index=0)] * 2, [A]),
    "a new id on each piece": ([fragment("a", '{"x"', id="1", index=0), fragment("", ":1}", id="9", index=0)], [A]),
    "one tool twice, with no ids": (
        [fragment("a", ""), fragment(None, A[2]), fragment("a", ""), fragment(None, B[2])],
        [(None, "a", A[2]), (None, "a", B[2])],
    ),
    "no arguments, index or id": ([fragment("a"), fragment("b", B[2])], [(None, "a", ""), (None, "b", B[2])]),
    "an index only at first": ([fragment("a", id="1", index=0), fragment(None, A[2], id="1")], [A]),
    "an index only on arguments": (
        [fragment("a", A[2], id="1", index=0), fragment("b", id="2", index=0), fragment(None, B[2], index=1)],
        [A, B],
    ),
    "a placeholder first": ([fragment("a", "{}", id="1", index=0), fragment(None, A[2], index=0)], [A]),
    "a placeholder last": ([fragment("a", A[2], id="1", index=0), fragment(None, "{}", index=0)], [A]),
    "empty arguments twice": ([fragment("a", "{}"), fragment("a", "{}")], [(None, "a", "{}")] * 2),
    "null as arguments": ([fragment("a", "null", id="1")], [("1", "a", "")]),
    "not streamed, with no ids": (
        [frame({"choices": [{"message": {"tool_calls": [{"function": {"name": "a"}}] * 2}}]})],
        [(None, "a", "")] * 2,
    ),
    "name after id": ([fragment(id="1", index=0), fragment("a", A[2], index=0)], [A]),
    "name in pieces": ([fragment("get_", id="1", index=0), fragment("a", "{}", index=0)], [("1", "get_a", "{}")]),
    "arguments as an object": ([fragment("a", {"x": 1}, id="1", index=3)], [A]),
    "no arguments": (
        [fragment("a", id="1", index=0), fragment("b", id="2", index=0)],
        [("1", "a", ""), ("2", "b", "")],
    ),
}


@pytest.mark.parametrize("form", CALL_FORMS)
def test_calls(form):
    fragments, expected = CALL_FORMS[form]
    heard, error = read([*fragments, STOP])
    assert (heard.called, error) == (expected, None)


REASONING_FORMS = {
    "reasoning_content": [delta(reasoning_content="1 < 2"), delta(content="Yes")],
    "reasoning": [delta(reasoning="1 < 2", content=""), delta(content="Yes")],
    "both at once": [delta(reasoning="1 < 2", reasoning_content="1 < 2"), delta(content="Yes")],
    "details": [delta(reasoning_details=[{"type": "reasoning.text", "text": "1 < 2"}], content="Yes")],
    "typed parts": [
        delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "1 < 2"}]}]),
        delta(content=[{"type": "text", "text": "Yes"}]),
    ],
    "tags": [delta(content="<think>1 < 2</think>\n\nYes")],
    "tags, a character at a time": [delta(content=character) for character in "<think>1 < 2</think>Yes"],
}


@pytest.mark.parametrize("form", REASONING_FORMS)
def test_reasoning(form):
    heard, error = read([*REASONING_FORMS[form], STOP])
    assert (heard.reasoning, heard.text, error) == ("1 < 2", "Yes", None)


@pytest.mark.parametrize("text", ["Write <think> tags", "<thing>", " <thi"])
def test_text_that_only_resembles_a_think_block_stays_text(text):
    heard, _ = read([*(delta(content=character) for character in text), STOP])
    assert (heard.reasoning, heard.text) == ("", text)


def test_counts_are_raised_to_include_their_parts():
    parts = {"prompt_tokens_details": {"cached_tokens": 9}, "completion_tokens_details": {"reasoning_tokens": 5}}
    usage = {"prompt_tokens": 1, "completion_tokens": 2, **parts}
    heard, _ = read([delta(content="a"), delta("stop"), frame({"choices": [], "usage": usage}), DONE])
    assert heard.usage == Usage(9, 5, reasoning_tokens=5, cached_input_tokens=9)


def test_a_signature_that_is_not_text_is_dropped():
    call = {"function": {"name": "f", "arguments": A[2]}, "extra_content": {"google": {"thought_signature": {"a": 1}}}}
    deltas = ChatReader(SSEDecoder(), Spelling()).read_whole({"choices": [{"delta": {"tool_calls": [call]}}]})
    assert [item.signature for item in deltas] == [None, None]


def test_the_last_usage_counts_and_includes_reasoning():
    early = {"choices": [{"delta": {"content": "b"}}], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}
    counts = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 17, "prompt_cache_hit_tokens": "many"}
    last = {"choices": [], "usage": counts | {"completion_tokens_details": {"reasoning_tokens": 5}}}
    heard, _ = read([delta(content="a"), frame(early), delta("stop"), frame(last), DONE])
    assert (heard.text, heard.usage) == ("ab", Usage(10, 7, reasoning_tokens=5))


FAILURES = {
    "an error object": (frame({"error": {"message": "PRIVATE"}}), "model-error"),
    "an error, then [DONE]": (frame({"error": "PRIVATE"}) + STOP, "model-error"),
    "an error beside text": (frame({"error": "PRIVATE", "choices": [{"delta": {"content": "x"}}]}), "model-error"),
    "an error event": (b"event: error\ndata: PRIVATE\n\n" + STOP, "model-error"),
    "an error field": (b'error: {"message": "PRIVATE"}\n\n' + DONE, "model-error"),
    "an error outside any field": (b'{"error": "PRIVATE"}\n\n' + DONE, "model-error"),
    "an error as the reason": (delta("error") + DONE, "model-error"),
    "the end": (b"", "model-error"),
    "half a frame": (delta(content="PRIVATE")[:-9], "model-error"),
    "not JSON": (b"data: PRIVATE\n\n" + STOP, "model-error"),
    "a wrong type": (delta(content=7) + STOP, "model-error"),
    "a call with no name": (fragment(None, "{}", id="1") + STOP, "model-error"),
    "the token limit": (delta("length") + DONE, "model-truncated"),
    "the token limit, then a stop": (delta("length") + STOP, "model-truncated"),
    "a full context": (delta("model_context_window_exceeded") + DONE, "model-truncated"),
    "a filter behind a prefix": (delta("content_filter: PROHIBITED_CONTENT") + DONE, "model-filtered"),
    "a filter in Gemini's words": (delta("RECITATION") + DONE, "model-filtered"),
    "a network error as the reason": (delta("network_error") + DONE, "model-error"),
    "a filter": (delta("content_filter") + DONE, "model-filtered"),
}


@pytest.mark.parametrize("form", FAILURES)
async def test_a_failure_keeps_the_text_before_it_and_is_not_retried(provider, form):
    ending, code = FAILURES[form]
    heard = Heard()
    with pytest.raises(ModelError) as error:
        await hear(provider.model(delta(content="So far") + ending), into=heard)
    assert (heard.text, error.value.code, len(provider.requests)) == ("So far", code, 1)
    assert "PRIVATE" not in str(error.value)


@pytest.mark.parametrize(
    "body", ["", "<html>Sign in</html>", '{"error": {"message": "x"}}', "{}", "{", "data: [DONE]\n\n"]
)
async def test_http_200_without_a_reply_is_no_success(provider, body):
    with pytest.raises(ModelError):
        await hear(provider.model(status(200, body), retries=0))


def test_a_reply_that_ends_for_calls_and_holds_nothing_is_no_success():
    assert isinstance(read([delta("tool_calls") + DONE])[1], ModelError)
    assert read([delta("tool_calls", content="a") + DONE])[1] is None


FIELDS = "choices delta content tool_calls function name arguments id index usage reasoning_details text finish_reason"
ODD_JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "a", "{}", "<think>"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=3),
    max_leaves=6,
)
ODD_FRAMES = st.one_of(
    ODD_JSON.map(frame),
    ODD_JSON.map(lambda value: frame({"choices": [{"delta": value}]})),
    st.builds(fragment, ODD_JSON, ODD_JSON, id=ODD_JSON, index=ODD_JSON),
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(ODD_FRAMES, max_size=4))
def test_any_chunks_give_well_formed_deltas_or_a_model_error(frames):
    heard, error = read([b"".join(frames) + STOP])
    assert error is None or isinstance(error, ModelError)
    assert all(name and isinstance(name, str) for _, name, _ in heard.called)


def compact(content, finish="null"):
    return f'data: {{"choices":[{{"delta":{{"content":{content}}},"finish_reason":{finish}}}]}}\n\n'.encode()


CONTENTS = ['"a"', '"a"', '"é\\n\\""', '""', "null", "7", '"\\ud83d"', '"a","reasoning":"b"', '"a', '"<think>"']
READS = st.sampled_from(
    [*map(compact, CONTENTS), compact('"a"') * 2, compact('"a"', '"length"'), b"event: ping\n", compact('"a"')[:20]]
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(READS, max_size=8))
def test_frames_that_repeat_their_envelope_read_as_if_each_were_parsed_whole(reads):
    reads = [compact('"x"')] * 3 + reads + [STOP]
    reader, heard = ChatReader(SSEDecoder(), Spelling()), Heard()
    for place, data in enumerate(reads):
        assert place != 3 or reader._envelope
        if not reader.done:
            heard.add(reader.feed(data))
    heard.add(reader.end())
    with mock.patch("agui.models._chat_reply._MAX_UNUSED_ENVELOPES", 0):
        expected, expected_error = read([b"".join(reads)])
    whole, error = read([b"".join(reads)])
    assert (heard, str(reader.error)) == (whole, str(error)) == (expected, str(expected_error))
