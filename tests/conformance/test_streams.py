"""Reading streams: in pieces, from files, at length, and compared with the reference client."""

import gzip
import json
import random
import tracemalloc

import pytest

from agui import protocol
from agui.conformance import CheckError, assert_conformant, check_stream, events, scenarios
from agui.conformance.rules import REFERENCE, RULES
from agui.conformance.scenarios.canned import FINISHED, STARTED, event, run, text
from agui.protocol.sse import SSEDecoder, encode_events
from tests.conformance.test_rules import PAIRS
from tests.protocol.mutation import mutate
from tests.protocol.reference import reference_client

HELLO = run(*text("m", "héllo"))
SSE = encode_events(HELLO)
LINES = "".join(json.dumps(item) + "\n" for item in HELLO)
REQUEST = {"threadId": "thread", "runId": "run", "messages": []}


def valid_streams():
    bodies = [stream.render(REQUEST) for stream in scenarios.streams().values() if stream.rule is None]
    near_misses = [sound for rule, _, sound in PAIRS if isinstance(sound, list) and rule != "event-too-large"]
    return [[json.loads(frame.data) for frame in SSEDecoder().feed(body)] for body in bodies] + near_misses


def mutated(rng, stream, others):
    stream, position = list(stream), rng.randrange(len(stream))
    change = rng.choice(["field"] * 6 + ["drop", "repeat", "swap", "splice", "bytes"])
    if change == "field":
        stream = mutate(rng, stream)
    elif change == "drop":
        del stream[position]
    elif change == "repeat":
        stream.insert(rng.randrange(len(stream) + 1), stream[position])
    elif change == "swap":
        stream.insert(rng.randrange(len(stream)), stream.pop(position))
    elif change == "splice":
        stream.insert(position, rng.choice(rng.choice(others)))
    body = encode_events(stream)
    if change == "bytes":
        edges = [index for index, byte in enumerate(body) if byte in b"\n:"]
        at = rng.choice(edges) + rng.randrange(2)
        noise = rng.choice([b"", b"\n", b"\r", b" ", b"\n\n", b"\ndata:", b"\xff", b"\xef\xbb\xbf", b"\n:", b"\x00"])
        body = body[:at] + noise + body[at + rng.randrange(2) :]
    return body


def compare_with_the_client(seed, count):
    rng, valid = random.Random(seed), valid_streams()
    bodies = [encode_events(stream) for stream in valid]
    bodies += [mutated(rng, rng.choice(valid), valid) for _ in range(count)]
    verdicts = reference_client({"body": body} for body in bodies)
    reports = [check_stream([body]) for body in bodies]
    assert all(
        report.ok and not verdict["error"] for report, verdict in zip(reports[: len(valid)], verdicts, strict=False)
    )
    return list(zip(bodies, reports, (verdict["error"] for verdict in verdicts), strict=True))


def test_nothing_that_the_client_rejects_passes():
    outcomes = compare_with_the_client(seed=0, count=3000)
    for body, report, error in outcomes:
        assert not (error and report.ok), (error, body)
        # When we say that it breaks the client, it does, unless the client skipped or mended a frame.
        fatal = {f.rule for f in report.findings if REFERENCE in f.clients and REFERENCE in RULES[f.rule].breaks}
        lenient = {"line-ending", "invalid-json", "empty-stream", "legacy-interrupt", "unknown-event"}
        assert error or not fatal or report.counts.keys() & lenient, (report.findings, body)
    assert sum(error is not None for _, _, error in outcomes) > 1000
    assert sum(report.ok for _, report, _ in outcomes) > 300


@pytest.mark.parametrize(
    "body", [SSE, b"\xef\xbb\xbf\n" + LINES.encode(), SSE[:-30], SSE.replace(b'o"}\n', b'o"}\r\n')]
)
def test_the_report_does_not_depend_on_how_bytes_arrive(body):
    assert check_stream(bytes([byte]) for byte in body) == check_stream(body)


@pytest.mark.parametrize(
    "saved",
    [
        SSE,
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + SSE,
    ],
)
def test_files_as_tools_save_them(saved, tmp_path):
    (tmp_path / "stream").write_bytes(saved)
    assert assert_conformant(tmp_path / "stream", strict=True).events == len(HELLO)


@pytest.mark.parametrize(
    ("saved", "hint"), [(gzip.compress(SSE), "gzip"), (json.dumps(HELLO).encode(), "jq")], ids=["gz", "array"]
)
def test_a_file_of_another_kind_is_named(saved, hint, tmp_path):
    (tmp_path / "stream").write_bytes(saved)
    with pytest.raises(CheckError, match=hint):
        check_stream(tmp_path / "stream")


def test_a_finding_says_where_and_what_and_checking_goes_on():
    start, delta, _ = text("m", "x")
    report = check_stream([STARTED, start | {"timestamp": 1.5}, delta, event("STEP_FINISHED", stepName="s")])
    assert [(finding.rule, finding.position) for finding in report.findings] == [
        ("field-type", 2),
        ("not-open", 4),
        ("truncated", 5),
    ]
    assert (report.findings[0].expected, report.findings[0].actual) == (
        "TEXT_MESSAGE_START.timestamp to be an integer",
        "1.5",
    )


def test_findings_are_capped_but_all_are_counted():
    report = check_stream(run(*[event("PING")] * 500))
    assert (len(report.findings), report.errors) == (20, 500)


def test_memory_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr(events, "MAX_REMEMBERED_IDS", 500)

    def stream(count):
        yield encode_events([STARTED])
        yield from (encode_events(text(f"{n:0200}", "x" * 200)) for n in range(count))
        yield encode_events([FINISHED])

    assert check_stream(stream(1)).ok
    tracemalloc.start()
    try:
        assert check_stream(stream(8000)).ok
        assert tracemalloc.get_traced_memory()[1] < 1_000_000  # The ids alone are 2 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("opening", [b"data: ", b"{"])
def test_an_endless_line_is_given_up_on(opening):
    assert set(check_stream([opening, *[b"x" * 2**20] * 40]).counts) == {"event-too-large"}


def test_deep_nesting_gets_a_verdict():
    for depth in (300, 900, 1020, 5000):
        deep = b"[" * depth + b"]" * depth
        for template in (b'{"type":"RAW","event":%b}', b'{"type":"RAW","event":1,"source":%b}', b"%b"):
            body = encode_events([STARTED]) + b"data: " + template % deep + b"\n\n" + encode_events([FINISHED])
            assert check_stream(body).events == 3


def test_the_assertion_takes_models_and_fails_with_the_report():
    started = protocol.RunStartedEvent(thread_id="thread", run_id="run", protocol_version="1.0")
    request = protocol.RunAgentInput(thread_id="thread", run_id="run", messages=[])
    assert assert_conformant([started, FINISHED], request=request, strict=True).events == 2
    with pytest.raises(AssertionError, match=r"event 2: error \[truncated\] expected RUN_FINISHED"):
        assert_conformant([started])
    with pytest.raises(TypeError, match="pause_prompt"):
        assert_conformant(SSE, pause_prompt="refund")
