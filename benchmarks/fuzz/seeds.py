"""Good input for the fuzzers to start from, with as many of each parser's paths in it as will fit."""

from typing import Any

Json = dict[str, Any]

_CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"ticket":"1"}'}}
_PARTS = [
    {"type": "text", "text": "See these."},
    {"type": "image", "source": {"type": "data", "value": "aGk=", "mimeType": "image/png"}},
    {"type": "document", "source": {"type": "url", "value": "https://files.invalid/a.pdf"}},
    {"type": "binary", "mimeType": "text/plain", "data": "aGk=", "filename": "a.txt"},
]
_MESSAGES = [
    {"id": "m1", "role": "system", "content": "Be brief."},
    {"id": "m2", "role": "user", "content": _PARTS, "name": "someone"},
    {"id": "m3_reasoning", "role": "reasoning", "content": "Hm.", "encryptedValue": 'details1:[{"data":"x"}]'},
    {"id": "m3", "role": "assistant", "content": "Looking.", "toolCalls": [_CALL | {"metadata": {"a": 1}}]},
    {"id": "m4", "role": "tool", "toolCallId": "c1", "content": "found", "error": "none", "metadata": {}},
    {"id": "m5", "role": "activity", "activityType": "plan", "content": {"steps": [1]}},
    {"id": "m6", "role": "assistant", "toolCalls": [_CALL | {"id": "c2"}], "subagentRunId": "s1"},
    {"id": "m7", "role": "user", "content": "call name=deploy ticket=1"},
]
REQUEST: Json = {
    "threadId": "t",
    "runId": "r",
    "parentRunId": "p",
    "protocolVersion": "1.0",
    "state": {"count": 1, "items": [1.5]},
    "messages": _MESSAGES,
    "tools": [{"name": "paint", "description": "Paint.", "parameters": {"type": "object", "properties": {"a": {}}}}],
    "context": [{"description": "page", "value": "home"}],
    "forwardedProps": {"command": {"resume": None}},
}
ANSWER: Json = {
    "payload": {"approved": True, "reason": "Fine.", "editedArgs": {"ticket": "2"}},
    "metadata": {"tanstack": {"state": "output-error"}},
}


def _chunk(delta: Json, finish: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _fragment(index: int, arguments: str, name: str | None = None) -> Json:
    start = {"id": f"c{index}", "extra_content": {"google": {"thought_signature": "s"}}} if name else {}
    return _chunk({"tool_calls": [{"index": index, **start, "function": {"name": name, "arguments": arguments}}]})


_USAGE = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7, "prompt_tokens_details": {"cached_tokens": 1}}
COMPLETIONS: list[list[Json]] = [
    [
        *(_chunk({"content": text}) for text in ("<thi", "nk>Hm.</th", "ink>Yes", ", it is.")),
        _chunk({"content": [{"type": "thinking", "thinking": [{"text": "So."}]}, {"type": "text", "text": "!"}]}),
        _chunk({}, "stop") | {"usage": _USAGE},
    ],
    [
        _chunk({"role": "assistant", "reasoning_content": "Hm.", "content": None}),
        _chunk({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "So.", "signature": "s"}]}),
        _fragment(0, '{"tick', "lookup"),
        _fragment(1, '{"ticket":"2"}', "deploy"),
        _fragment(0, 'et":"1"}'),
        _chunk({}, "tool_calls"),
        {"choices": [], "usage": _USAGE},
    ],
]

_RUN = {"threadId": "t", "runId": "r"}
_INTERRUPT = {"id": "i1", "reason": "tool_call", "toolCallId": "c9", "responseSchema": {"type": "object"}}
EVENTS: list[Json] = [
    {"type": "RUN_STARTED", **_RUN},
    {"type": "STEP_STARTED", "stepName": "one"},
    {"type": "REASONING_MESSAGE_CHUNK", "messageId": "a0", "delta": "Hm."},
    {"type": "TEXT_MESSAGE_START", "messageId": "a1", "role": "assistant"},
    {"type": "TEXT_MESSAGE_CONTENT", "messageId": "a1", "delta": "Yes"},
    {"type": "TEXT_MESSAGE_END", "messageId": "a1"},
    {"type": "SUBAGENT_STARTED", "subagentRunId": "s1", "name": "helper"},
    {"type": "TOOL_CALL_CHUNK", "toolCallId": "c8", "toolCallName": "lookup", "delta": "{}", "subagentRunId": "s1"},
    {"type": "TOOL_CALL_RESULT", "toolCallId": "c8", "messageId": "a2", "content": "found", "subagentRunId": "s1"},
    {"type": "SUBAGENT_FINISHED", "subagentRunId": "s1"},
    {"type": "STATE_SNAPSHOT", "snapshot": {"count": 1}},
    {"type": "STATE_DELTA", "delta": [{"op": "replace", "path": "/count", "value": 2}]},
    {"type": "ACTIVITY_SNAPSHOT", "messageId": "a3", "activityType": "plan", "content": {}},
    {"type": "MESSAGES_SNAPSHOT", "messages": [{"id": "a1", "role": "assistant", "content": "Yes"}]},
    {"type": "TOOL_CALL_START", "toolCallId": "c9", "toolCallName": "deploy", "parentMessageId": "a1"},
    {"type": "TOOL_CALL_ARGS", "toolCallId": "c9", "delta": '{"ticket":"1"}'},
    {"type": "TOOL_CALL_END", "toolCallId": "c9"},
    {"type": "CUSTOM", "name": "on_interrupt", "value": {"question": "Sure?"}},
    {"type": "STEP_FINISHED", "stepName": "one"},
    {"type": "RUN_FINISHED", **_RUN, "outcome": {"type": "interrupt", "interrupts": [_INTERRUPT]}},
]
