"""Faulty streams, one fault each. A client should reject every one, and never show it as a success."""

from collections.abc import Callable, Sequence
from typing import Any

from agui.conformance.scenarios.canned import FINISHED, STARTED, CannedStream, call, event, result, run, text

_HELLO = _START, _DELTA, _END = text("m1", "Hello.")
_FIRST, _SECOND = (event("SUBAGENT_STARTED", subagentRunId=name, name="helper") for name in ("s1", "s2"))
_FIRST_DONE, _SECOND_DONE = (event("SUBAGENT_FINISHED", subagentRunId=name) for name in ("s1", "s2"))


def _fault(
    rule: str, description: str, script: Sequence[Any], name: str = "", reframe: Callable[[bytes], bytes] = bytes
) -> CannedStream:
    return CannedStream(f"faulty-{name or rule}", description, script, rule, reframe)


STREAMS = [
    _fault("empty-stream", "A response with no body.", []),
    _fault("empty-stream", "An HTML page in the place of a stream.", [b"<!doctype html><h1>Sign in</h1>\n"], "html"),
    _fault("truncated", "The stream stops without a terminal event.", [STARTED, _START, _DELTA]),
    _fault("invalid-json", "The stream stops inside a frame.", run(*_HELLO), "cut-frame", lambda body: body[:-9]),
    _fault("invalid-json", "A [DONE] frame after the run.", [*run(*_HELLO), b"data: [DONE]\n\n"], "done-frame"),
    _fault("invalid-json", "A frame with empty data.", run(b"data: \n\n", *_HELLO), "empty-frame"),
    _fault(
        "line-ending",
        "CRLF line endings, which 1.0 forbids a server to send, though a client may accept them.",
        run(*_HELLO),
        reframe=lambda body: body.replace(b"\n", b"\r\n"),
    ),
    _fault("not-an-event", "A frame that holds an array.", run(b"data: []\n\n", *_HELLO)),
    _fault("missing-field", "A delta without its text.", run(_START, event(_DELTA["type"], messageId="m1"), _END)),
    _fault("field-type", "A timestamp with a fraction.", run(_START | {"timestamp": 1.5}, _DELTA, _END)),
    _fault("field-type", "An object as a tool result.", run(*call("c1", "look"), result("c1", {})), "object-result"),
    _fault(
        "field-type",
        "An interrupt outcome without interrupts.",
        run(outcome={"type": "interrupt", "interrupts": []}),
        "no-interrupts",
    ),
    _fault("null-field", "A null in the place of an absent field.", run(_START | {"name": None}, _DELTA, _END)),
    _fault("first-event", "A message before RUN_STARTED.", [*_HELLO, *run()]),
    _fault("nested-run", "RUN_STARTED inside a run.", [STARTED | {"runId": "run-outer"}, *run(*_HELLO)]),
    _fault("after-terminal", "A message after RUN_FINISHED.", [*run(), *_HELLO]),
    _fault(
        "after-terminal",
        "RUN_FINISHED after RUN_ERROR.",
        [STARTED, event("RUN_ERROR", message="It failed."), FINISHED],
        "finished-after-error",
    ),
    _fault("already-open", "A message that starts twice.", run(_START, *_HELLO)),
    _fault("not-open", "A delta for a message that never started.", run(_DELTA)),
    _fault("open-at-finish", "RUN_FINISHED with a message open.", run(_START, _DELTA)),
    _fault("chunk-start", "A first chunk without an id.", run(event("TEXT_MESSAGE_CHUNK", delta="Hello."))),
    _fault(
        "chunk-mismatch",
        "A chunk that changes its message's role.",
        run(event("TEXT_MESSAGE_CHUNK", messageId="m1", delta="Hel"), event("TEXT_MESSAGE_CHUNK", role="user")),
    ),
    _fault(
        "chunk-ambiguous",
        "A chunk that could continue either of two subagents' messages.",
        run(
            _FIRST,
            _SECOND,
            event("TEXT_MESSAGE_CHUNK", messageId="m1", subagentRunId="s1", delta="One"),
            event("TEXT_MESSAGE_CHUNK", messageId="m2", subagentRunId="s2", delta="Two"),
            event("TEXT_MESSAGE_CHUNK", delta="?"),
            _FIRST_DONE,
            _SECOND_DONE,
        ),
    ),
    _fault(
        "owner-mismatch",
        "A subagent writes into its parent's message.",
        run(_FIRST, _START, _DELTA | {"subagentRunId": "s1"}, _END, _FIRST_DONE),
    ),
    _fault("subagent-reused", "One subagentRunId for two invocations.", run(_FIRST, _FIRST_DONE, _FIRST)),
    _fault("subagent-parent", "A subagent whose parent never started.", run(_FIRST | {"parentSubagentRunId": "s0"})),
]
