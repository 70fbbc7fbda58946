"""`agui check` against other frameworks' servers: docs/conformance-peers.md must say what it finds."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.proxy.launch import Peers
from tests.support.clients import CLIENTS, deny, open_chat
from tests.support.serving import AGUI

PAGE = Path(__file__).parents[2] / "docs/conformance-peers.md"
PEERS = ["pydantic", "pydantic-store", "langgraph", "langgraph-outcome", "microsoft", "tanstack"]
ARGUMENTS = ["--pause-prompt", "refund", "--batch-prompt", "refund both", "--approve", "--ignore", "streaming"]
DECISIONS = {name: {"decisions": [{"type": kind}]} for name, kind in (("approve", "approve"), ("deny", "reject"))}


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("peers")) as started:
        yield started


def check(peers, peer):
    payloads = [f"--{name}-payload={json.dumps(payload)}" for name, payload in DECISIONS.items()]
    command = [*AGUI, "check", peers.url(peer), *ARGUMENTS, "--format", "json"]
    done = subprocess.run(command + (payloads if peer == "langgraph-outcome" else []), capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def column(report):
    """A peer's cells, by the name of their row."""
    failure = {"spec": "FAIL", "client": "warn", "hardening": "warn"}
    cells = {
        c["id"]: {"passed": "pass", "skipped": "skip"}.get(c["status"], failure[c["basis"]]) for c in report["cases"]
    }
    cells |= {found["rule"]: "FAIL" if found["severity"] == "error" else "warn" for found in report["findings"]}
    return cells | {verdict["client"]: verdict["verdict"] for verdict in report["clients"]}


def documented_column(peer):
    rows = [[cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in PAGE.read_text("utf-8").splitlines()]
    results = [
        row
        for row in rows
        if len(row) == len(PEERS) + 1 and row[1] in ("", "pass", "FAIL", "warn", "skip", "works", "limited", "fails")
    ]
    return {row[0]: cell for row in results if (cell := row[1 + PEERS.index(peer)])}


@pytest.mark.parametrize("peer", PEERS)
def test_the_page_has_todays_results(peers, peer):
    assert column(check(peers, peer)) == documented_column(peer)


@pytest.mark.parametrize("peer", ["pydantic", "pydantic-store", "microsoft", "tanstack"])
def test_the_real_clients_fail_where_the_table_says_so(peers, peer):
    verdicts = documented_column(peer)
    for client, name in zip(CLIENTS, ["@ag-ui/client", "CopilotKit", "assistant-ui", "TanStack AI"], strict=False):
        with open_chat(client, peers.url(peer)) as chat:
            view = chat.send("refund")
            answerable = bool(view.pauses) and view.pauses[0].ui != "unresolvable"
            gets_through = answerable and not chat.answer(deny()).errors and "All done" in chat.view.text
        assert gets_through == (verdicts[name] != "fails"), (client, chat.view.errors)
