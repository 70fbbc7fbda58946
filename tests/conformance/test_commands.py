"""`agui check`, `agui scenarios` and `agui serve --scenarios`, as a user runs them."""

import io
import json
import socket
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

from agui.conformance import assert_conformant, check_stream, scenarios
from agui.conformance.live.suite import CASES
from agui.conformance.rules import REFERENCE, RULES
from agui.conformance.scenarios.canned import FINISHED, STARTED, event, run
from agui.conformance.schemas import schema_files
from agui.protocol.sse import encode_events
from agui_server.cli import main
from tests.protocol.reference import reference_client
from tests.support.clients import CLIENTS, approve, open_chat
from tests.support.serving import AGUI, serving

ROOT = Path(__file__).parents[2]
REQUEST = {"threadId": "thread", "runId": "run", "messages": [{"id": "u", "role": "user", "content": "Go"}]}
UNVERSIONED = [FINISHED | {"type": "RUN_STARTED"}, FINISHED]


@pytest.fixture
def check(tmp_path, capsys):
    def command(*arguments, events=None):
        if events is not None:
            (tmp_path / "run.sse").write_bytes(encode_events(events))
            arguments = (str(tmp_path / "run.sse"), *arguments)
        return main(["check", *arguments]), "".join(capsys.readouterr())

    return command


class Pipe(io.RawIOBase):
    """Gives one piece for each read, and then raises as Ctrl-C does."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    def readable(self):
        return True

    def readinto(self, buffer):
        if (piece := next(self.pieces, None)) is None:
            raise KeyboardInterrupt
        buffer[: len(piece)] = piece
        return len(piece)


@pytest.fixture(scope="module")
def served():
    with serving("--scenarios") as server:
        yield server


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    assert main(["scenarios", "export", str(folder)]) == 0
    return folder, json.loads((folder / "index.json").read_text())["scenarios"]


def test_generated_files_are_current():
    """Run `python -m agui.conformance.schemas`."""
    assert {path.name: path.read_text("utf-8") for path in (ROOT / "schemas").glob("*.json")} == schema_files()


def test_exit_codes(check):
    assert check(events=run()) == (0, "PASS: 0 errors, 0 warnings (2 events)\n")
    assert check(events=[STARTED])[0] == 1
    assert check("--only", "not-open,first-event", events=[STARTED])[0] == 0
    assert check(events=UNVERSIONED)[0] == 0
    assert check("--strict", events=UNVERSIONED)[0] == 1
    assert check("--strict", "--ignore", "undeclared-version", events=UNVERSIONED)[0] == 0


def test_a_check_that_cannot_run_exits_with_2_and_says_why(check, tmp_path):
    (tmp_path / "request.json").write_text("{}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcomes = {
            "did not answer": check(f"http://127.0.0.1:{closed.getsockname()[1]}/"),
            "No such file": check(str(tmp_path / "missing.sse")),
            "did you mean 'truncated'": check("--ignore", "truncate", events=run()),
            "--approve needs a URL": check("--approve", events=run()),
            "threadId is required": check("--request", str(tmp_path / "request.json"), events=run()),
            "give a file": check(),
        }
    for cause, (code, output) in outcomes.items():
        assert code == 2 and cause in output


def test_standard_input():
    done = subprocess.run([*AGUI, "check", "-"], input=encode_events([STARTED]), capture_output=True)
    assert done.returncode == 1 and b"event 2: error [truncated]" in done.stdout


def test_each_format_keeps_a_hostile_stream_as_text(check):
    events = [UNVERSIONED[0], event("<&\x1b[2J\x00\x9b\ud800é>"), FINISHED]
    assert check(events=events)[1].replace("\n", "").isprintable()
    document = json.loads(check("--format", "json", events=events)[1])
    assert (document["ok"], document["errors"], document["warnings"]) == (False, 1, 1)
    assert [(found["rule"], found["position"]) for found in document["findings"]][1] == ("unknown-event", 2)
    for flags, failures in (([], ["unknown-event"]), (["--strict"], ["unknown-event", "undeclared-version"])):
        suite = ElementTree.fromstring(check("--format", "junit", *flags, events=events)[1]).find("testsuite")
        assert [test.get("name") for test in suite if test.find("failure") is not None] == failures
        assert (suite.get("tests"), suite.get("failures")) == (str(len(RULES)), str(len(failures)))


def test_listing_rules(check):
    assert not RULES.keys() & CASES.keys()
    assert RULES.keys() | CASES.keys() <= set(check("--list-rules")[1].split())
    assert [rule["id"] for rule in json.loads(check("--list-rules", "--format", "json")[1])["rules"]] == list(RULES)


def test_the_demo_passes_the_live_check_behind_a_key(check):
    with serving(env={"AGUI_API_KEYS": "ada:" + "k" * 32}) as server:
        url, key = server.agent_url("demo"), f"Authorization: Bearer {'k' * 32}"
        assert check(url) == (2, "agui check: the server answered HTTP 401; give credentials with --header\n")
        assert check(f"{server.url}/nowhere", "-H", key)[0] == 2
        prompts = ["--pause-prompt", "Refund order A1", "--batch-prompt", "Refund orders A1 and B2", "--approve"]
        code, output = check(f"{url}?token=secret", "-H", key, *prompts, "--format", "json")
    report = json.loads(output)
    assert code == 0 and report["findings"] == [] and "secret" not in output
    assert {case["id"] for case in report["cases"] if case["status"] != "passed"} <= {"streaming"}


def test_each_exported_stream_is_what_its_label_says(exported):
    folder, index = exported
    for scenario in index:
        for turn in scenario["turns"]:
            for request in (None, (folder / turn["request"]).read_bytes()):
                report = check_stream(folder / turn["stream"], request=request)
                assert report.ok == scenario["valid"], (scenario["name"], report.findings)
                assert scenario["valid"] or report.findings[0].rule == scenario["rule"]


def test_each_refusal_scenario_shows_its_code(exported):
    folder, index = exported
    refusals = [scenario for scenario in index if scenario["name"].startswith("refusal-")]
    assert len(refusals) == 12
    for scenario in refusals:
        code = f'"code":"{scenario["name"].removeprefix("refusal-")}"'
        assert any(code in (folder / turn["stream"]).read_text("utf-8") for turn in scenario["turns"]), code


def test_an_export_is_the_same_every_time_and_lists_what_list_does(exported, tmp_path, capsys):
    main(["scenarios", "list", "--format", "json"])
    listed = json.loads(capsys.readouterr().out)["scenarios"]
    assert sorted(scenario["name"] for scenario in listed) == sorted(scenario["name"] for scenario in exported[1])
    main(["scenarios", "export", str(tmp_path)])
    assert all(path.read_bytes() == (tmp_path / path.name).read_bytes() for path in exported[0].iterdir())


def test_the_valid_streams_use_every_event_type():
    bodies = b"".join(stream.render(REQUEST) for stream in scenarios.streams().values() if stream.rule is None)
    for kind in json.loads(schema_files()["event.json"])["discriminator"]["mapping"]:
        assert f'"type":"{kind}"'.encode() in bodies


def test_the_reference_client_takes_the_valid_streams_and_rejects_the_faulty_ones_it_can_notice():
    streams = list(scenarios.streams().values())
    for stream, verdict in zip(streams, reference_client({"body": s.render(REQUEST)} for s in streams), strict=True):
        noticed = stream.rule not in (None, "empty-stream") and REFERENCE in RULES[stream.rule].breaks
        assert (verdict["error"] is not None) == noticed, stream.name


def test_fixed_streams_are_served_byte_for_byte(served):
    with httpx.Client(trust_env=False) as http:
        for name, stream in scenarios.streams().items():
            assert http.post(served.agent_url(name), json=REQUEST).content == stream.render(REQUEST)


@pytest.mark.parametrize("client", CLIENTS[:-1])
def test_real_clients_can_answer_the_scenarios(served, client):
    with open_chat(client, served.agent_url("interrupt-batch")) as chat:
        chat.send("Go")
        view = chat.answer(approve(), approve())
        assert view.errors == [] and "Refunded 30 on B2" in view.text
    for code in ("expired", "stale", "unknown-interrupt"):
        with open_chat(client, served.agent_url(f"refusal-{code}")) as chat:
            chat.send("Go")
            [exchange] = chat.answer(approve()).exchanges[-1:]
            assert exchange.events[-1]["code"] == code
            assert_conformant(exchange.body, request=exchange.request)


def test_ctrl_c_prints_what_a_slow_pipe_has_brought_so_far(check, monkeypatch):
    pieces = [b"HTTP/1.1 200 OK\r\n", b"a: b\r\n\r\n", encode_events([STARTED]), encode_events([event("NEW")])]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe(pieces))))
    code, output = check("-")
    assert (code, output.splitlines()[-1]) == (130, "STOPPED: 1 error, 0 warnings (2 events)")
    assert "[unknown-event]" in output


def test_a_frame_without_end_is_not_read_to_its_end(check, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe([b"x" * 8192] * 5000))))
    code, output = check("-")
    assert code == 1
    assert "[event-too-large]" in output


def test_closed_standard_input_is_no_verdict(check, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert check("-") == (2, "agui check: standard input is closed\n")
