"""Streams over real sockets: framing, keep-alive, slow and vanished peers, nginx."""

import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.server.wire import (
    EVERYTHING,
    ask,
    connect,
    head,
    http,
    open_stream,
    post_without_reading,
    refusal,
    run,
    text_of,
)
from tests.support.serving import serving, wait_until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.fixture(scope="module")
def served():
    with serving(EVERYTHING, env={"AGUI_MAX_BODY_BYTES": 100_000}) as served:
        yield served


@pytest.fixture(scope="module")
def impatient():
    with serving(EVERYTHING, env={"AGUI_KEEP_ALIVE": 0.05, "AGUI_CLIENT_TIMEOUT": 1}) as served:
        yield served


def ended(served, body):
    note = served.folder / f"{body['threadId']}.ended"
    return wait_until(lambda: note.exists() and note.read_text(), "the run to end")


def read_until_closed(connection):
    received = b""
    with connection, suppress(ConnectionResetError):
        while data := connection.recv(1 << 20):
            received += data
    return received


def test_lines_end_in_lf_and_text_cannot_break_a_frame(served):
    text = "a\r\n\r\ndata: b\u2028c"
    response = http.post(served.agent_url("echo"), json=ask(text))
    assert b"\r" not in response.content
    assert all(line.startswith("data: {") for line in response.text.splitlines() if line)
    assert text_of(run(served.agent_url("echo"), ask(text))) == f"anonymous said {text}"


def test_an_event_arrives_before_the_next_is_made(served):
    body = ask()
    with open_stream(served.agent_url("gated"), body) as rest:
        (served.folder / f"{body['threadId']}.go").touch()
        assert text_of(rest) == "after"


def test_overlapping_runs_keep_their_own_data(served):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda number: text_of(run(served.agent_url("echo"), ask(str(number)))), range(32))
        assert list(replies) == [f"anonymous said {number}" for number in range(32)]


def test_an_image_reaches_the_model_beside_its_text(served):
    image = {"type": "image", "source": {"type": "data", "value": "aGk=", "mimeType": "image/png"}}
    parts = [{"type": "text", "text": "What is this?"}, image]
    assert json.loads(text_of(run(served.agent_url("parrot"), ask(parts)))) == parts


def test_a_disconnect_cancels_a_silent_run(served):
    body = ask()
    with open_stream(served.agent_url("gated"), body):
        pass
    assert ended(served, body)
    wait_until(lambda: f'"run_id": "{body["runId"]}", "outcome": "cancelled"' in served.output(), "the log line")


def test_a_producer_that_never_awaits_freezes_nothing(served):
    body = ask()
    with open_stream(served.agent_url("flood"), body, until="CUSTOM"):
        assert http.get(f"{served.url}/healthz").status_code == 200
    assert ended(served, body)


def test_comments_flow_while_a_blocking_tool_runs(impatient):
    with http.stream("POST", impatient.agent_url("desk"), json=ask("block")) as response:
        lines = response.iter_lines()
        next(line for line in lines if "TOOL_CALL_END" in line)
        for _ in range(3):
            next(line for line in lines if line == ": keep-alive")
        (impatient.folder / "unblock").touch()
        assert "RUN_FINISHED" in "".join(lines)


def test_a_stalled_reader_holds_the_producer_back_and_is_dropped(impatient):
    body = ask()
    connection = post_without_reading(impatient, "flood", body)
    assert int(ended(impatient, body)) < 32_000_000  # what the kernel's socket buffers can take
    assert b"RUN_FINISHED" not in read_until_closed(connection)


def test_a_body_that_stops_arriving_gets_408(impatient):
    connection = connect(impatient)
    connection.sendall(head("echo", "Content-Length: 100") + b"{")
    received = read_until_closed(connection)
    assert received.startswith(b"HTTP/1.1 408")
    assert b"AGUI_CLIENT_TIMEOUT" in received


@pytest.mark.parametrize("sent", [b"", b"POST /agents/echo HT", b"GET /agents HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_request_head_that_never_ends_is_cut_off(impatient, sent):
    connection = connect(impatient)
    connection.sendall(sent)
    if sent.endswith(b"\r\n"):
        received = b""
        while b'"durable"' not in received:
            received += connection.recv(65536)
        connection.sendall(b"GET /age")
    assert read_until_closed(connection) == b""


def test_a_head_past_the_limit_is_refused(served):
    with connect(served) as connection:
        connection.sendall(b"GET /agents HTTP/1.1\r\nCookie: " + b"x" * 1_000_000)
        assert connection.recv(65536).startswith(b"HTTP/1.1 431")


def test_large_heads_do_not_add_up_on_one_connection(served):
    with httpx.Client(trust_env=False, headers={"Cookie": "x" * 60_000}) as client:
        assert [client.get(f"{served.url}/agents").status_code for _ in range(3)] == [200] * 3


def test_a_declared_length_past_the_limit_is_refused_unread(served):
    with connect(served) as connection:
        connection.sendall(head("echo", "Content-Length: 100001", "Expect: 100-continue"))
        assert connection.recv(65536).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_at_the_limit(served):
    response = http.post(served.agent_url("echo"), content=(b" " * 50_000 for _ in range(40)))
    assert refusal(response) == (413, "body-too-large")
    assert "100000 bytes" in response.text


def test_a_body_cut_off_by_a_disconnect_is_no_server_error(served):
    with connect(served) as connection:
        connection.sendall(head("echo", "Content-Length: 100") + b"{")
    wait_until(lambda: "incomplete-body" in served.output(), "the log line")
    assert "Traceback" not in served.output()


@contextmanager
def nginx_in_front(served, folder):
    """Default settings, but for the paths that only root may write."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    scratch = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/nginx.pid; events {{}} http {{ access_log off; {scratch}"
        f" upstream agui {{ server 127.0.0.1:{served.port}; }}"
        f" server {{ listen 127.0.0.1:{port};"
        f"  location / {{ proxy_pass {served.url}; }} location /named/ {{ proxy_pass http://agui/; }} }} }}"
    )

    def listening():
        with socket.socket() as attempt:
            return attempt.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]) as process:
        try:
            wait_until(listening, "nginx")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="needs nginx")
@pytest.mark.parametrize("prefix", ["", "/named"])
def test_behind_a_default_nginx_events_arrive_as_sent_and_a_disconnect_gets_through(served, tmp_path, prefix):
    browser = {"Host": "chat.example.com", "Origin": "https://chat.example.com", "Sec-Fetch-Site": "same-origin"}
    with nginx_in_front(served, tmp_path) as front:
        url, finished, abandoned = f"{front}{prefix}/agents/gated", ask(), ask()
        with open_stream(url, finished, headers=browser) as rest:
            (served.folder / f"{finished['threadId']}.go").touch()
            assert text_of(rest) == "after"
        with open_stream(url, abandoned):
            pass
        assert ended(served, abandoned)
