"""Valid streams: each event family, and the legal forms that clients most often get wrong."""

from agui.conformance.scenarios.canned import FINISHED, STARTED, CannedStream, call, event, result, run, text

_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
_HELLO = text("m1", "Hello, ", "world.")
_WEATHER = call("c1", "get_weather", '{"city":', '"Oslo"}', parentMessageId="m1")
_TIME = call("c2", "get_time", '{"zone":', '"CET"}', parentMessageId="m1")
_WRITER = text("m2", "Drafted ", "a reply.", subagentRunId="writer-1")
_CHECKER = text("m3", "Checking ", "the facts.", subagentRunId="checker-1")
_USAGE = {"provider": "example", "model": "small", "inputTokens": 12, "outputTokens": 4, "totalTokens": 16}

STREAMS = [
    CannedStream("text", "One text message.", run(*_HELLO)),
    CannedStream(
        "text-interleaved",
        "Two messages whose deltas alternate.",
        run(*(item for pair in zip(_HELLO, text("m2", "Second ", "message."), strict=True) for item in pair)),
    ),
    CannedStream(
        "text-unicode",
        "Markup, line separators, and an emoji that is split between two deltas.",
        run(*text("m1", "<b>not bold</b>\n\ndata: still text", " \u2028 naïve 漢字 ", "\ud83d", "\ude00")),
    ),
    CannedStream(
        "chunks",
        "Reasoning, text and a tool call in the chunked form.",
        run(
            event("REASONING_MESSAGE_CHUNK", messageId="r1", delta="The user wants "),
            event("REASONING_MESSAGE_CHUNK", delta="the weather."),
            event("TEXT_MESSAGE_CHUNK", messageId="m1", delta="Let me "),
            event("TEXT_MESSAGE_CHUNK", delta="look."),
            event("TOOL_CALL_CHUNK", toolCallId="c1", toolCallName="get_weather", parentMessageId="m1", delta="{"),
            event("TOOL_CALL_CHUNK", delta='"city":"Oslo"}'),
            result("c1", "4 °C"),
        ),
    ),
    CannedStream(
        "tool-call",
        "A server tool's call and result.",
        run(*_WEATHER, result("c1", "4 °C"), *text("m2", "It is 4 °C.")),
    ),
    CannedStream(
        "tool-calls-parallel",
        "Two calls that stream together, with results in the other order.",
        run(
            *(item for pair in zip(_WEATHER, _TIME, strict=True) for item in pair),
            result("c2", "12:00"),
            result("c1", "4 °C"),
        ),
    ),
    CannedStream(
        "tool-result-parts",
        "A call without arguments, whose result is text and an image.",
        run(
            *call("c1", "screenshot"),
            result(
                "c1",
                [
                    {"type": "text", "text": "One pixel."},
                    {"type": "image", "source": {"type": "data", "value": _PIXEL, "mimeType": "image/png"}},
                ],
            ),
        ),
    ),
    CannedStream(
        "reasoning",
        "A reasoning span with a message and an encrypted value, then an answer.",
        run(
            event("REASONING_START", messageId="span"),
            event("REASONING_MESSAGE_START", messageId="r1", role="reasoning"),
            event("REASONING_MESSAGE_CONTENT", messageId="r1", delta="A greeting will do."),
            event("REASONING_MESSAGE_END", messageId="r1"),
            event("REASONING_ENCRYPTED_VALUE", subtype="message", entityId="r1", encryptedValue="b3BhcXVl"),
            event("REASONING_END", messageId="span"),
            *_HELLO,
        ),
    ),
    CannedStream(
        "state",
        "A state snapshot, then all six patch operations, an escaped key and a null.",
        run(
            event("STATE_SNAPSHOT", snapshot={"todo": ["plan"], "done": [], "draft": True}),
            event("STATE_DELTA", delta=[{"op": "add", "path": "/todo/-", "value": "write"}]),
            event(
                "STATE_DELTA",
                delta=[
                    {"op": "test", "path": "/todo/0", "value": "plan"},
                    {"op": "move", "from": "/todo/0", "path": "/done/0"},
                    {"op": "copy", "from": "/todo/0", "path": "/now~1next"},
                    {"op": "replace", "path": "/now~1next", "value": None},
                    {"op": "remove", "path": "/draft"},
                ],
            ),
        ),
    ),
    CannedStream(
        "messages-snapshot",
        "A snapshot that corrects a streamed message and adds another.",
        run(
            *_HELLO,
            event(
                "MESSAGES_SNAPSHOT",
                messages=[
                    {"id": "m1", "role": "assistant", "content": "Hello, corrected world."},
                    {"id": "m2", "role": "assistant", "content": "This was never streamed."},
                ],
            ),
        ),
    ),
    CannedStream(
        "activity",
        "An activity that is created and then patched.",
        run(
            event("ACTIVITY_SNAPSHOT", messageId="a1", activityType="search", content={"found": 0}),
            event(
                "ACTIVITY_DELTA",
                messageId="a1",
                activityType="search",
                patch=[{"op": "replace", "path": "/found", "value": 3}],
            ),
            *text("m1", "Found three."),
        ),
    ),
    CannedStream(
        "steps",
        "Two steps that overlap.",
        run(
            event("STEP_STARTED", stepName="plan"),
            event("STEP_STARTED", stepName="write"),
            event("STEP_FINISHED", stepName="plan"),
            *_HELLO,
            event("STEP_FINISHED", stepName="write"),
        ),
    ),
    CannedStream(
        "subagents",
        "A subagent with one of its own, which fails while the run goes on.",
        run(
            *call("c1", "writer", "{}", parentMessageId="m1"),
            event("SUBAGENT_STARTED", subagentRunId="writer-1", name="writer", parentToolCallId="c1"),
            event("SUBAGENT_STARTED", subagentRunId="checker-1", name="checker", parentSubagentRunId="writer-1"),
            *(item for pair in zip(_WRITER, _CHECKER, strict=True) for item in pair),
            event("SUBAGENT_ERROR", subagentRunId="checker-1", message="No sources.", code="no-sources"),
            event("SUBAGENT_FINISHED", subagentRunId="writer-1", outcome={"type": "success"}),
            result("c1", "Drafted a reply."),
            *text("m4", "Here is the draft."),
        ),
    ),
    CannedStream(
        "passthrough",
        "RAW and CUSTOM events, and metadata and timestamps on others.",
        run(
            event("RAW", event={"finish_reason": None}, source="example"),
            event("CUSTOM", name="confetti", value={"colour": "red"}),
            *(item | {"timestamp": 1_800_000_000_000 + n, "metadata": {"n": n}} for n, item in enumerate(_HELLO)),
        ),
    ),
    CannedStream(
        "run-result",
        "A success with a result and token usage.",
        run(*_HELLO, outcome={"type": "success"}, result={"answer": 42}, usage=[_USAGE]),
    ),
    CannedStream("run-cancelled", "A run that was stopped.", run(*text("m1", "Hel"), outcome={"type": "cancelled"})),
    CannedStream(
        "run-error",
        "A failure in the middle of a message, which stays open.",
        [STARTED, *_HELLO[:2], event("RUN_ERROR", message="The model failed.", code="model-failed")],
    ),
    CannedStream(
        "run-error-first", "A failure before any run.", [event("RUN_ERROR", message="No agent is reachable.")]
    ),
    CannedStream(
        "run-error-late",
        "A failure that is reported after RUN_FINISHED.",
        [*run(*_HELLO), event("RUN_ERROR", message="The reply could not be saved.")],
    ),
    CannedStream(
        "run-several",
        "A replayed run, then the requested one.",
        [
            STARTED | {"runId": "run-earlier"},
            event("MESSAGES_SNAPSHOT", messages=[{"id": "m0", "role": "assistant", "content": "An earlier reply."}]),
            FINISHED | {"runId": "run-earlier"},
            *run(*_HELLO),
        ],
    ),
    CannedStream(
        "sse-comments",
        "A byte-order mark, comments, and SSE fields other than data.",
        [b"\xef\xbb\xbf: opening comment\n\nretry: 1000\n\n", *run(b": keep-alive\n\nevent: message\n", *_HELLO)],
    ),
    CannedStream(
        "newer-version",
        "A later version's event and field, which a 1.0 client must skip.",
        [
            STARTED | {"protocolVersion": "1.99"},
            event("ADDED_LATER", value=1),
            *(item | {"addedLater": True} for item in _HELLO),
            FINISHED,
        ],
    ),
]
