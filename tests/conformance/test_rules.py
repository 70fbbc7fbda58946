"""For every rule: a stream that breaks it and no other, and a near miss that passes."""

import pytest

from agui.conformance import check_stream
from agui.conformance.rules import RULES
from agui.conformance.scenarios.canned import FINISHED, STARTED, call, event, result, run, text
from agui.interrupts.hashing import schema_hash
from agui.protocol.sse import encode_events

HELLO = START, DELTA, END = text("m", "hi")
CALL = call("c", "pay", "{}", parentMessageId="m")
FAILED = event("RUN_ERROR", message="failed")
SUBAGENT = event("SUBAGENT_STARTED", subagentRunId="s", name="helper")
SUBAGENT_DONE = event("SUBAGENT_FINISHED", subagentRunId="s")
SUSPENDED = SUBAGENT_DONE | {"outcome": {"type": "suspended", "interruptIds": ["i"]}}
ACTIVITY = event("ACTIVITY_SNAPSHOT", messageId="a", activityType="t", content={})
USER = {"id": "u", "role": "user", "content": "hi"}
CALLER = {
    "id": "m",
    "role": "assistant",
    "toolCalls": [{"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}],
}
PLACEHOLDER = {"id": "p", "role": "tool", "toolCallId": "c", "content": ""}
THOUGHT = [event("REASONING_MESSAGE_CHUNK", messageId="m", delta="hm")]
OTHER_THOUGHT = {"id": "b", "role": "reasoning", "content": "hm"}
OTHER_ACTIVITY = {"id": "b", "role": "activity", "activityType": "t", "content": {}}
ANSWER = [{"interruptId": "i", "status": "cancelled"}]
BOUND = {"v": 1, "kind": "generic", "interruptId": "i", "interruptedRunId": "run"}
SSE = encode_events(run(*HELLO))
LATER = STARTED | {"protocolVersion": "1.1"}


def asked(script, *messages, **fields):
    """A stream together with the request that it answers."""
    return {"stream": script, "request": {"threadId": "thread", "runId": "run", "messages": list(messages), **fields}}


def earlier_run(*events):
    return [STARTED | {"runId": "earlier"}, *events, FINISHED | {"runId": "earlier"}]


def echoing(*messages):
    return STARTED | {"input": asked([], *messages)["request"]}


def interrupt(name="i", *, ours=None, theirs=None, **fields):
    binding = BOUND | {"interruptId": name, "generation": 0}
    if "responseSchema" in fields:
        binding["responseSchemaHash"] = schema_hash(fields["responseSchema"])
    metadata = {"tanstack:interruptBinding": binding | (theirs or {})}
    if ours is not None:
        metadata["agui:binding"] = BOUND | ours
    return {"id": name, "reason": "confirmation", "metadata": metadata, **fields}


def pause(*interrupts, after=CALL):
    return run(*after, outcome={"type": "interrupt", "interrupts": list(interrupts)})


def approval(**schema):
    return pause(interrupt(reason="tool_call", toolCallId="c", responseSchema={"type": "object", **schema}))


def pending(*names):
    return {"type": "success", "pendingToolCallIds": list(names)}


def chunk(**fields):
    return event("TEXT_MESSAGE_CHUNK", **fields)


def snapshot(*messages):
    return event("MESSAGES_SNAPSHOT", messages=list(messages))


def state_patch(op):
    return event("STATE_DELTA", delta=[{"op": op, "path": "/n", "value": 1, "comment": "operations are open"}])


def activity_patch(path, value):
    return event("ACTIVITY_DELTA", messageId="a", activityType="t", patch=[{"op": "add", "path": path, "value": value}])


def usage(**counts):
    return run(usage=[{"inputTokens": 10, "outputTokens": 5, **counts}])


TWO_OPEN = [chunk(messageId="m1", subagentRunId="s1"), chunk(messageId="m2", subagentRunId="s2")]
TEXT_PART = {"type": "text", "text": "x"}
PAIRS = [
    ("empty-stream", b": only a comment\n\n", [FAILED]),
    ("truncated", [STARTED, *HELLO], SSE.rstrip()),
    ("line-ending", SSE.replace(b"\n", b"\r\n"), SSE.replace(b"data: ", b"").replace(b"\n\n", b"\r\n")),
    ("invalid-json", SSE + b"data: [DONE]\n\n", SSE + b": done\n\n"),
    ("invalid-json", SSE + b"data: \xef\xbb\xbf{}\n\n", b"\xef\xbb\xbf" + SSE),
    ("event-too-large", run(*text("m", "x" * 11 * 2**20)), run(*text("m", "é" * 6 * 2**20))),
    ("multiline-data", SSE.replace(b'"delta"', b'\ndata: "delta"'), SSE.replace(b"data: ", b"id: 1\ndata:")),
    ("not-an-event", run({"name": "n"}), run(event("CUSTOM", name="n", value=None))),
    ("missing-field", run(event("CUSTOM", name="n")), run(event("RAW", event=None))),
    ("missing-field", run(snapshot({"id": "u", "content": "hi"})), run(snapshot(USER))),
    ("field-type", run(timestamp=1.5), run(timestamp=2.0)),
    ("field-type", run(*CALL, result("c", TEXT_PART)), run(*CALL, result("c", [TEXT_PART]))),
    ("field-type", run(outcome="interrupt"), run(outcome={"type": "cancelled"})),
    ("null-field", run(result=None), run(result={"value": None})),
    ("null-field", pause(interrupt(toolCallId=None)), pause(interrupt())),
    ("unknown-field", [STARTED, FAILED | {"runId": "run"}], [STARTED, FAILED | {"metadata": {"runId": "run"}}]),
    ("unknown-field", run(snapshot(USER | {"parts": []})), run(snapshot(USER | {"name": "Ada"}))),
    ("unknown-variant", run(outcome={"type": "paused"}), run(outcome={"type": "success"})),
    ("unknown-event", run(event("PING")), run(event("CUSTOM", name="PING", value=1))),
    ("retired-form", [LATER, event("THINKING_START"), FINISHED], [LATER, FINISHED]),
    ("retired-form", run(*CALL, result("c", [{"type": "binary"}])), run(*CALL, result("c", []))),
    ("newer-material", [LATER, event("PING"), FINISHED | {"later": 1}], [LATER, *HELLO, FINISHED]),
    ("undeclared-version", [FINISHED | {"type": "RUN_STARTED"}, FINISHED], run()),
    ("first-event", [*HELLO, *run()], [FAILED, *run()]),
    ("nested-run", [STARTED | {"runId": "other"}, *run()], [STARTED | {"runId": "other"}, FAILED, *run()]),
    ("after-terminal", [*run(), *HELLO], [*run(), FAILED]),
    ("already-open", run(START, *HELLO), run(*HELLO, *HELLO)),
    ("not-open", run(DELTA, DELTA, END), run(START, END)),
    ("open-at-finish", run(START), [STARTED, START, FAILED]),
    ("open-at-finish", run(SUBAGENT), run(chunk(messageId="m"))),
    ("chunk-start", run(chunk(delta="x")), run(chunk(messageId="m"), chunk(delta="x"))),
    (
        "chunk-mismatch",
        run(chunk(messageId="m"), chunk(role="user")),
        run(chunk(messageId="m"), chunk(role="assistant")),
    ),
    ("chunk-ambiguous", run(*TWO_OPEN, chunk(delta="x")), run(TWO_OPEN[0], chunk(delta="x"))),
    (
        "owner-mismatch",
        run(START, DELTA | {"subagentRunId": "s"}, END),
        run(START | {"subagentRunId": "s"}, DELTA, END),
    ),
    (
        "owner-mismatch",
        run(ACTIVITY, ACTIVITY | {"subagentRunId": "s", "replace": False}),
        run(ACTIVITY, ACTIVITY | {"subagentRunId": "s"}),
    ),
    ("subagent-reused", run(SUBAGENT, SUBAGENT_DONE, SUBAGENT), run(SUBAGENT, SUBAGENT_DONE)),
    (
        "subagent-parent",
        run(SUBAGENT | {"parentSubagentRunId": "p"}),
        run(
            *(e | {"subagentRunId": "p"} for e in (SUBAGENT, SUBAGENT_DONE)),
            SUBAGENT | {"parentSubagentRunId": "p"},
            SUBAGENT_DONE,
        ),
    ),
    (
        "subagent-late-start",
        run(*text("m", subagentRunId="s"), SUBAGENT, SUBAGENT_DONE),
        run(*text("m", subagentRunId="s")),
    ),
    ("subagent-suspended", run(SUBAGENT, SUSPENDED), run(SUBAGENT, SUSPENDED, outcome={"type": "cancelled"})),
    (
        "subagent-suspended",
        pause(interrupt("j"), after=[SUBAGENT, SUSPENDED]),
        pause(interrupt(), after=[SUBAGENT, SUSPENDED]),
    ),
    ("run-identity", run(runId="other"), run()),
    ("run-identity", run() * 2, [*run(), *(e | {"runId": "next"} for e in run())]),
    ("run-identity", asked(run(), threadId="other"), asked(run())),
    ("run-identity", asked(run(), runId="other"), asked([FAILED], runId="other")),
    ("message-id-reused", run(*CALL, result("c", "") | {"messageId": "m"}), run(*HELLO, *CALL, result("c", ""))),
    ("message-id-reused", asked(run(*text("u")), USER), asked(run(*HELLO), USER)),
    ("message-id-reused", run(snapshot(USER, USER)), asked(run(snapshot(USER, USER)), USER, USER)),
    ("message-id-reused", run(START | {"name": "a"}, END, START | {"name": "b"}, END), run(*HELLO, *HELLO)),
    ("message-id-reused", run(*THOUGHT, snapshot(USER), *HELLO), run(*THOUGHT, snapshot(OTHER_THOUGHT), *HELLO)),
    (
        "message-id-reused",
        asked([*earlier_run(*HELLO), *run()], CALLER),
        asked([*earlier_run(snapshot(CALLER)), *run()], CALLER),
    ),
    (
        "owner-mismatch",
        [*earlier_run(START, END), *run(START | {"subagentRunId": "s"}, END)],
        [*earlier_run(START | {"subagentRunId": "s"}, END), *run(START | {"subagentRunId": "s"}, END)],
    ),
    ("run-identity", asked(earlier_run()), asked([*earlier_run(), FAILED])),
    (
        "result-without-call",
        asked([echoing(USER), result("c", "paid"), FINISHED], USER),
        asked([echoing(USER, CALLER), result("c", "paid"), FINISHED], USER),
    ),
    ("activity-baseline", asked(run(activity_patch("/n", 1)), USER), asked(run(activity_patch("/n", 1)), CALLER)),
    (
        "activity-baseline",
        run(ACTIVITY, snapshot(OTHER_ACTIVITY), activity_patch("/n", 1)),
        run(ACTIVITY, snapshot(USER), activity_patch("/n", 1)),
    ),
    (
        "usage-totals",
        run(usage=[{"inputTokens": 9, "totalTokens": 8}]),
        run(usage=[{"inputTokens": 9, "totalTokens": 9}]),
    ),
    (
        "frontend-tool-answered",
        asked(run(*CALL, result("c", "paid")), tools=[{"name": "pay"}]),
        asked(run(*CALL, result("c", "no") | {"metadata": {"agui:status": "denied"}}), tools=[{"name": "pay"}]),
    ),
    (
        "frontend-tool-answered",
        asked(run(*CALL, snapshot(CALLER, PLACEHOLDER)), tools=[{"name": "pay"}]),
        asked(run(snapshot(CALLER, PLACEHOLDER)), CALLER, PLACEHOLDER, tools=[{"name": "pay"}]),
    ),
    ("call-reopened", run(*CALL, *call("c", "other", parentMessageId="m")), run(*CALL, *call("d", "other"))),
    ("call-restreamed", asked(run(*CALL), CALLER), asked(run(result("c", "paid")), CALLER)),
    ("result-without-call", asked(run(result("c", "paid")), USER), run(result("c", "paid"))),
    ("result-without-call", run(result("c", "paid"), *CALL), run(*CALL, result("c", "paid"))),
    (
        "result-repeated",
        run(result("c", "one"), result("c", "two") | {"messageId": "other"}),
        run(result("c", "one"), result("c", "corrected")),
    ),
    (
        "snapshot-drops-messages",
        asked(run(snapshot(CALLER)), USER, CALLER),
        asked(run(snapshot(CALLER)), CALLER, {"id": "stand-in", "role": "tool", "toolCallId": "c", "content": "{}"}),
    ),
    ("snapshot-drops-messages", run(*HELLO, snapshot(USER)), run(START, END, snapshot(USER))),
    ("patch-failed", run(event("STATE_SNAPSHOT", snapshot={}), state_patch("replace")), run(state_patch("replace"))),
    ("patch-failed", asked(run(state_patch("replace"))), asked(run(state_patch("replace")), state={"n": 0})),
    ("patch-failed", run(ACTIVITY, activity_patch("", [])), run(ACTIVITY, activity_patch("", {}))),
    ("activity-baseline", run(activity_patch("/n", 1)), run(ACTIVITY, activity_patch("/n", 1))),
    ("pending-calls", run(*CALL, result("c", ""), outcome=pending("c")), run(*CALL, outcome=pending())),
    ("pending-calls", run(*CALL, *call("d", "t"), outcome=pending("d", "c")), run(*CALL, outcome=pending("c"))),
    ("pending-calls", run(outcome=pending("c")), asked(run(outcome=pending("c")), CALLER, resume=ANSWER)),
    ("usage-totals", usage(totalTokens=17), usage(totalTokens=15)),
    ("usage-totals", usage(reasoningTokens=6), usage(reasoningTokens=5)),
    ("usage-totals", usage(cachedInputTokens=6, cacheWriteInputTokens=6), usage(cachedInputTokens=10)),
    ("interrupt-id-repeated", pause(interrupt(), interrupt()), pause(interrupt(), interrupt("j"))),
    (
        "interrupt-without-call",
        pause(interrupt(toolCallId="c"), after=[snapshot(USER)]),
        pause(interrupt(toolCallId="c"), after=[snapshot(CALLER)]),
    ),
    ("interrupt-call-unseen", pause(interrupt(toolCallId="other")), pause(interrupt(toolCallId="c"))),
    (
        "legacy-interrupt",
        run(event("CUSTOM", name="on_interrupt", value=1)),
        pause(interrupt(), after=[event("CUSTOM", name="on_interrupt", value=1)]),
    ),
    (
        "frontend-tool-interrupt",
        asked(pause(interrupt(toolCallId="c")), tools=[{"name": "pay"}]),
        asked(run(*CALL, outcome=pending("c")), tools=[{"name": "pay"}]),
    ),
    ("interrupt-expiry", pause(interrupt(expiresAt="2100-01-01T00:00:00Z")), pause(interrupt(message="Sure?"))),
    ("approval-not-built-in", approval(additionalProperties=False), approval(required=["approved"])),
    (
        "approval-not-built-in",
        approval(properties={"approved": {"type": "boolean", "default": True}}),
        approval(properties={"approved": {"type": "boolean"}, "editedArgs": {"additionalProperties": False}}),
    ),
    ("resume-jams", asked([STARTED, FAILED], resume=ANSWER), asked([*run(), FAILED], resume=ANSWER)),
    ("binding-invalid", pause(interrupt(ours={"interruptId": "other"})), pause(interrupt(ours={}))),
    ("binding-invalid", pause(interrupt(ours={"kind": "tool-approval"})), pause(interrupt(ours={"later": 1}))),
    (
        "binding-invalid",
        pause(interrupt(ours={"responseSchemaHash": schema_hash({})}, responseSchema={"type": "string"})),
        pause(interrupt(ours={"responseSchemaHash": schema_hash({})}, responseSchema={})),
    ),
    (
        "binding-invalid",
        pause(interrupt(toolCallId="c", ours={"toolCallId": "c", "toolName": "other"})),
        pause(interrupt(toolCallId="c", ours={"toolCallId": "c", "toolName": "pay"})),
    ),
    ("binding-version", pause(interrupt(ours={"v": 2, "kind": 7})), pause(interrupt(ours={"v": 1.0}))),
    ("tanstack-unbound", pause(interrupt(metadata={})), pause(interrupt())),
    ("tanstack-binding", pause(interrupt(theirs={"interruptedRunId": "other"})), pause(interrupt())),
    ("tanstack-binding", pause(interrupt(theirs={"batchIndex": None})), pause(interrupt(theirs={"batchIndex": 0}))),
    (
        "tanstack-binding",
        pause(interrupt(), interrupt("j", theirs={"generation": 1})),
        pause(interrupt(theirs={"generation": 1})),
    ),
]


def check(example, **options):
    return check_stream(**(example if isinstance(example, dict) else {"stream": example}), **options)


def test_every_rule_has_an_example():
    assert {rule for rule, _, _ in PAIRS} == set(RULES)


@pytest.mark.parametrize(("rule", "broken", "sound"), PAIRS, ids=[rule for rule, _, _ in PAIRS])
def test_rule(rule, broken, sound):
    report = check(broken)
    assert set(report.counts) == {rule}, report.findings
    assert report.ok == (RULES[rule].severity == "warning")
    assert not check(broken, strict=True).ok
    assert check(broken, strict=True, ignore=[rule]).ok
    assert check(sound).findings == []
