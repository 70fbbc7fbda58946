"""Speaks to a server as plainly as possible, so that the tests see what is on the wire."""

import json
import socket
import uuid
from contextlib import contextmanager

import httpx

from agui.conformance import assert_conformant
from agui.protocol.fold import Fold
from tests.support.serving import PATIENCE

EVERYTHING = "tests.server.agents:everything"
SECRET = "s" * 32

http = httpx.Client(trust_env=False, timeout=PATIENCE, limits=httpx.Limits(max_keepalive_connections=0))


def ask(text="hi", **fields):
    message = {"id": uuid.uuid4().hex, "role": "user", "content": text}
    return {"threadId": uuid.uuid4().hex, "runId": uuid.uuid4().hex, "messages": [message], **fields}


def events_of(response):
    """The events of a whole stream, which must conform."""
    assert response.status_code == 200, response.text
    assert_conformant(response.content, request=response.request.content or None)
    return list(each_event(response.text.split("\n")))


def each_event(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: "))


def run(url, body, **options):
    return events_of(http.post(url, json=body, **options))


def text_of(events):
    return "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")


def interrupts_of(events):
    return events[-1]["outcome"]["interrupts"]


def answer(body, events, payload=True):
    """The request that gives every pause of `events` the same answer. None cancels."""
    entry = {"status": "cancelled"} if payload is None else {"status": "resolved", "payload": payload}
    history = Fold(body["messages"])
    for event in events:
        history.apply(event)
    resume = [{"interruptId": interrupt["id"], **entry} for interrupt in interrupts_of(events)]
    return {**body, "runId": uuid.uuid4().hex, "messages": history.messages(), "resume": resume}


def refusal(response):
    """The status and code of an error, whose shape is checked."""
    assert response.headers["content-type"] == "application/json"
    (error,) = response.json().values()
    assert {"code", "message"} <= set(error) <= {"code", "message", "field", "interruptId"}
    return response.status_code, response.json()["error"]["code"]


@contextmanager
def open_stream(url, body, until="TEXT_MESSAGE_CONTENT", **options):
    """Reads up to an event, and yields an iterator over the rest. Leaving the block disconnects."""
    with http.stream("POST", url, json=body, **options) as response:
        assert response.status_code == 200
        read = []
        events = each_event(_noting(response.iter_lines(), read))
        next(event for event in events if event["type"] == until)
        yield events
        assert_conformant("\n".join(read), request=body, ignore=[] if response.is_closed else ["truncated"])


def _noting(lines, read):
    for line in lines:
        read.append(line)
        yield line


def connect(served):
    return socket.create_connection(("127.0.0.1", served.port), timeout=PATIENCE)


def head(agent, *headers):
    lines = [f"POST /agents/{agent} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def post_without_reading(served, agent, body):
    content = json.dumps(body).encode()
    connection = connect(served)
    connection.sendall(head(agent, f"Content-Length: {len(content)}") + content)
    return connection


def in_process(app, base_url="http://localhost"):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base_url)
