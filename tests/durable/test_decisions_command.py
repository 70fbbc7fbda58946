"""`agui decisions`, against a real server."""

import csv
import io
import json
import subprocess

import pytest

from tests.durable.replicas import SETTINGS, TARGET, call
from tests.durable.shop import PEOPLE
from tests.server.wire import ask, events_of
from tests.support.serving import AGUI, environment, serving

REASONS = ['=HYPERLINK("x")', " +1", "-1", "@SUM(A1)", "\t=1", "＝1", "'quoted", 'two\nlines, "é"', "\x1b[2Jclear"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(TARGET, env=SETTINGS | {"AGUI_AUDITORS": "bob"}, folder=tmp_path_factory.mktemp("audit")) as running:
        for payload in [*({"approved": False, "reason": text} for text in REASONS), {"approved": True}]:
            call(running, "POST", "shop", ask("refund A", threadId="=1+1"))
            (item,) = call(running, "GET", "shop/interrupts", who="manager").json()["interrupts"]
            answer = {"status": "resolved", "payload": payload}
            run = call(running, "POST", f"shop/interrupts/{item['id']}", answer, "manager").json()
            events_of(call(running, "GET", "shop", runId=run["runId"]))
        yield running


def decisions(served, *arguments):
    env = environment({"AGUI_URL": served.url, "AGUI_INBOX_KEY": PEOPLE["bob"]})
    done = subprocess.run([*AGUI, "decisions", *arguments], env=env, capture_output=True)
    return done.returncode, (done.stdout or done.stderr).decode()


def test_in_csv_text_stays_text(served):
    approval, *denials = csv.DictReader(io.StringIO(decisions(served, "--csv")[1], newline=""))
    assert [row["reason"] for row in denials[::-1]] == [
        *(f"'{text}" for text in REASONS[:7]),
        REASONS[7],
        r"\x1b[2Jclear",
    ]
    assert [approval[name] for name in ("approved", "outcome", "threadId")] == ["true", "ran", "'=1+1"]
    assert json.loads(approval["arguments"]) == {"order": "A"}


def test_json_is_exact_and_text_is_one_line_for_each_call(served):
    listed = json.loads(decisions(served, "--json", "--tool", "refund", "--person", "manager")[1])["decisions"]
    assert [entry["answers"][0]["payload"].get("reason") for entry in listed[::-1]] == [*REASONS, None]
    lines = decisions(served)[1].splitlines()
    assert (len(lines), all(map(str.isprintable, lines))) == (len(listed), True)
    assert 'ran      refund {"order"' in lines[0] and lines[0].endswith("for ann: approved by manager")


def test_filters_and_mistakes(served):
    assert decisions(served, "--until", "2020-01-01") == (0, "No decisions.\n")
    status, message = decisions(served, "--since", "Monday")
    assert (status, "since must be a date" in message) == (1, True)
