import json
import random
import re

import pytest

from agui.protocol.sse import Frame, FrameTooLarge, SSEDecoder, encode_events

STREAM = (
    b"\xef\xbb\xbfdata: first\n\n: comment\n\nretry: 5\n\n\n\nevent: e\nid: 7\ndata:two\ndata:  lines\n\n"
    b"data:\n\ndatum: no\ndata: \xc3\xa9\n\ndata: unterminated"
)
FRAMES = [Frame(b"first"), Frame(b"two\n lines", "7", "e"), Frame(b""), Frame("é".encode()), Frame(b"unterminated")]


def decode(pieces, **options):
    decoder = SSEDecoder(**options)
    return [frame for piece in pieces for frame in decoder.feed(piece)] + decoder.end()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_frames_do_not_depend_on_line_endings_or_on_where_reads_fall(ending):
    stream, rng = STREAM.replace(b"\n", ending), random.Random(0)
    assert decode([stream]) == FRAMES
    assert decode(bytes([byte]) for byte in stream) == FRAMES
    assert decode(re.split(b"(?<=%b)" % (ending * 2), stream)) == FRAMES
    for _ in range(300):
        cuts = sorted(rng.choices(range(len(stream)), k=6))
        assert decode(stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == FRAMES


def test_a_frame_is_given_as_soon_as_its_blank_line_arrives():
    decoder = SSEDecoder()
    assert decoder.feed(b"data: 1\r\n") == []
    assert decoder.feed(b"\r") == [Frame(b"1")]


@pytest.mark.parametrize("pieces", [[b"x" * 30] * 4, [b"data: x\n"] * 20, [b"data: " + b"x" * 95 + b"\n\n"]])
def test_a_frame_over_the_limit_is_refused(pieces):
    with pytest.raises(FrameTooLarge, match="100 bytes"):
        decode(pieces, max_frame_bytes=100)


def test_the_limit_is_on_a_frame_not_on_a_read_or_the_stream():
    stream = (b"data: " + b"x" * 94 + b"\n\n") * 50
    assert len(decode([stream], max_frame_bytes=100)) == 50
    assert len(decode((bytes([byte]) for byte in stream), max_frame_bytes=100)) == 50


@pytest.mark.parametrize("delta", ["a\n\ndata: {}\r", "\x85\u2028\u2029", "é…", "\ud83d", "\\\ud83d\u2028"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_text_cannot_break_out_of_its_frame(delta, count):
    events = [{"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": delta}] * count
    lines = encode_events(events).decode().splitlines()
    assert lines[1::2] == [""] * count
    assert [json.loads(line.removeprefix("data: ")) for line in lines[::2]] == events
