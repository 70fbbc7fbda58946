"""Drive the real, unmodified JavaScript clients from a test, one step at a time.

    @pytest.mark.parametrize("client", CLIENTS)
    def test_refund(client, url):
        with open_chat(client, url) as chat:
            [pause] = chat.send("Refund order A1").pauses
            view = chat.answer(approve())  # or deny(), cancel(), edit({...}), reply(any JSON); one for each pause
            assert view.errors == [] and "refunded" in view.text

Each step goes through the client's own UI API, blocks until the client is idle (frontend tools and the runs that follow
them included) and returns a `View`. A failure that the client reports is in `view.errors`; it is not raised. The server
must be on 127.0.0.1, in another process or thread. Each client runs in one Node process (tests/js/clients/driver.mjs),
started on first use. Without Node or the npm packages the test is skipped.
"""

import atexit
import functools
import json
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pytest

JS = Path(__file__).parents[1] / "js"
STANDARD_CLIENTS = ("http-agent", "copilotkit", "assistant-ui")
TANSTACK_CLIENTS = ("tanstack", "tanstack-zod")
"""The same `ChatClient`; only the second is given zod definitions of the server's tools."""
CLIENTS = STANDARD_CLIENTS + TANSTACK_CLIENTS


def require_node():
    if not shutil.which("node"):
        pytest.skip("needs Node")
    if not (JS / "node_modules").is_dir():
        pytest.skip("needs the npm packages: run `npm ci` in tests/js")


def reply(payload):
    return {"status": "resolved", "payload": payload}


def approve(**fields):
    return reply({"approved": True, **fields})


def deny(**fields):
    return reply({"approved": False, **fields})


def edit(arguments):
    return approve(editedArgs=arguments)


def cancel():
    return {"status": "cancelled"}


@dataclass(frozen=True)
class Tool:
    """A tool that the page knows. Schemas are JSON Schema, and become zod where the client takes zod."""

    name: str
    parameters: dict = field(default_factory=lambda: {"type": "object", "properties": {}})
    result: Any = None
    error: str | None = None
    """Makes the tool throw."""
    server: bool = False
    """Only a definition of a server's tool, which "tanstack-zod" alone is given."""
    # The rest are TanStack's `needsApproval`, the branches of its `approvalSchema`, and `outputSchema`.
    approval: bool = False
    approve: dict | None = None
    deny: dict | None = None
    output: dict | None = None


@dataclass(frozen=True)
class Pause:
    id: str
    ui: str
    """Where it shows. HttpAgent: list. CopilotKit: useInterrupt. assistant-ui: approval (built in) or hook.
    TanStack: tool-approval, server-tool-approval, generic, defined (by `defineInterrupt`) or unresolvable."""
    reason: str
    message: str | None
    tool_call_id: str | None
    response_schema: dict | None
    metadata: dict | None
    request: Any
    """The typed payload of a TanStack `defineInterrupt` item."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    results: list[str]
    """Every result that the client holds for the call. More than one is a fault."""


@dataclass(frozen=True)
class Exchange:
    """One request to the server, as it crossed the wire."""

    method: str
    url: str
    headers: dict
    request: dict | None
    status: int | None
    body: str
    broken: bool = False
    """The response was cut off, by either side."""

    @property
    def events(self):
        whole_lines = self.body.split("\n")[:-1]
        return [json.loads(line.removeprefix("data:")) for line in whole_lines if line.startswith("data:")]


class View:
    """What the client shows after a step. `errors` and `warnings` are the step's; all else covers the conversation."""

    def __init__(self, report):
        names = ("id", "ui", "reason", "message", "toolCallId", "responseSchema", "metadata", "request")
        self.pauses = [Pause(*map(pause.get, names)) for pause in report["pauses"]]
        self.texts = report["texts"]
        """The root agent's texts, and `text` the last of them."""
        self.text = self.texts[-1] if self.texts else ""
        self.calls = [Call(**call) for call in report["calls"]]
        self.messages = report["messages"]
        """History in the client's own form."""
        self.state = report.get("state")
        """Shared state. TanStack keeps none."""
        self.threads = report.get("threads")
        """What CopilotKit's `useThreads` lists, given the option `threadsPerPage`."""
        self.errors = report["errors"]
        """Each has a `message` and a `code`, which is None unless the client gave one."""
        self.codes = {error["code"] for error in self.errors} - {None}
        self.warnings = report["warnings"]
        """What the client wrote to the console."""
        self.tool_runs = [(run["name"], run["arguments"]) for run in report["toolRuns"]]
        """The frontend tools that really ran."""
        self.exchanges = [Exchange(**exchange) for exchange in report["exchanges"]]


class Chat:
    """One conversation. `view` is the latest `View`. With `wait=False` a step returns at once; `look` then waits."""

    def __init__(self, client, thread_id):
        self.client = client
        self.thread_id = thread_id
        self.view = None
        self._driver = _driver(client.removesuffix("-zod"))
        self._id = uuid.uuid4().hex

    def send(self, text, *, wait=True):
        return self._step("send", text, wait=wait)

    def answer(self, *answers, wait=True):
        assert len(answers) == len(self.view.pauses), f"{self.client} shows {self.view.pauses}; {self.view.errors}"
        return self._step("answer", answers, wait=wait)

    def send_anyway(self, text):
        """Send a message past the open pauses. assistant-ui cancels them as it does so; the others just forget them."""
        return self._step("sendAnyway", text)

    def retry(self):
        """TanStack's `retryInterrupts`."""
        return self._step("retry")

    def cancel_all(self):
        """TanStack's `cancelInterrupts`, which also reaches the pauses that it hides."""
        return self._step("cancelAll")

    def stop(self):
        """Press the stop button."""
        return self._step("stop")

    def restore(self, *, wait=True):
        """CopilotKit's `connectAgent`, which its chat calls when it is given a thread."""
        return self._step("restore", wait=wait)

    def more_threads(self):
        """CopilotKit's `fetchMoreThreads`."""
        return self._step("moreThreads")

    def change_thread(self, action, *args):
        """CopilotKit's `renameThread`, `archiveThread`, `unarchiveThread` or `deleteThread`."""
        return self._step("changeThread", action, *args)

    def lose_next_reply(self):
        """The next request reaches the server and runs to its end, but the client sees a network failure."""
        self._step("loseNextReply")

    def look(self, *, wait=True):
        return self._step("look", wait=wait)

    def _step(self, action, *args, wait=True):
        self.view = View(self._command(action, *args, wait=wait))
        return self.view

    def _command(self, action, *args, wait=True):
        self._driver.stdin.write(json.dumps({"chat": self._id, "action": action, "args": args, "wait": wait}) + "\n")
        self._driver.stdin.flush()
        line = self._driver.stdout.readline()
        report = json.loads(line) if line else {"crash": "Node exited; see its standard error"}
        if "crash" in report:
            raise RuntimeError(f"{self.client} could not {action}: {report['crash']}")
        return report


@contextmanager
def open_chat(client, url, *, headers=None, tools=(), questions=(), thread_id=None, options=None):
    """Open a conversation in one of `CLIENTS`.

    `questions` are TanStack's `defineInterrupt`s, each `{"name", "request": schema, "answer": schema}`.
    `options` go to the client's own constructor or hook, such as TanStack's `{"persistence": True}`.
    """
    require_node()
    chat = Chat(client, thread_id or f"thread-{uuid.uuid4().hex}")
    settings = {
        "url": url,
        "headers": headers or {},
        "threadId": chat.thread_id,
        "tools": [asdict(tool) for tool in tools if client == "tanstack-zod" or not tool.server],
        "questions": list(questions),
        "options": options or {},
    }
    chat._step("open", settings)
    try:
        yield chat
    finally:
        chat._command("close")


@functools.cache
def _driver(name):
    command = ["node", str(JS / "clients" / "driver.mjs"), name]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(process.communicate)  # closes its input, at which it exits
    return process
