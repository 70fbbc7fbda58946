"""Seeded streams of well-formed events. Ids come from small pools, so that they collide in every way."""

from agui.protocol.chunks import ChunkExpander
from agui.protocol.ordering import OrderError, StreamState

IDS = ["a", "b", "c", "d", "e", "f"]
CALLS = ["a", "x", "y"]
OWNERS = ["s1", "s2"]
PATHS = ["", "/n", "/list", "/list/0", "/list/1", "/list/-", "/a~1b", "/deep", "/deep/n"]
STARTED = {"type": "RUN_STARTED", "threadId": "thread", "runId": "run"}
FINISHED = {"type": "RUN_FINISHED", "threadId": "thread", "runId": "run"}


def sometimes(rng, chance, **fields):
    return {name: value for name, value in fields.items() if rng.random() < chance}


def extras(rng):
    return sometimes(rng, 0.15, subagentRunId=rng.choice(OWNERS), metadata={rng.choice("kl"): rng.randrange(9)})


def document(rng):
    return {"n": rng.randrange(3), "list": [1, 2], **sometimes(rng, 0.5, deep={"n": None})}


def patch(rng):
    def operation():
        op = rng.choice(["add", "add", "replace", "remove", "move", "copy", "test"])
        if op in ("move", "copy"):
            return {"op": op, "from": rng.choice(["/n", "/list/0", "/deep/n"]), "path": rng.choice(["/n", "/a~1b"])}
        path = rng.choice(PATHS if op in ("add", "replace") else PATHS[1:])
        value = document(rng) if path in ("", "/deep") else [0] if path == "/list" else rng.choice([0, 1, True, None])
        return {"op": op, "path": path, **({} if op == "remove" else {"value": value})}

    return [operation() for _ in range(rng.randrange(1, 3))]


def message(rng):
    role = rng.choice(["user", "assistant", "assistant", "tool", "tool", "reasoning", "activity"])
    calls = [
        {"id": call_id, "type": "function", "function": {"name": "old", "arguments": "{}"}}
        for call_id in rng.sample(CALLS, rng.randrange(3))
    ]
    fields = {
        "assistant": {"toolCalls": calls} if calls else {},
        "tool": {"toolCallId": rng.choice(CALLS)},
        "activity": {"activityType": rng.choice("pq"), "content": document(rng)},
    }
    return {"id": rng.choice([*IDS, *"ghijk"]), "role": role, "content": "old", **fields.get(role, {}), **extras(rng)}


def history(rng):
    return [message(rng) for _ in range(rng.randrange(8))]


def any_event(rng):
    named, called, delta = {"messageId": rng.choice(IDS)}, {"toolCallId": rng.choice(CALLS)}, rng.choice("uvw")
    opening = {"toolCallName": rng.choice(["one", "two"]), **sometimes(rng, 0.7, parentMessageId=rng.choice(IDS))}
    speaker = sometimes(rng, 0.2, role=rng.choice(["user", "assistant"]), name="bot")
    activity = {**named, "activityType": rng.choice("pq")}
    subagent = {"subagentRunId": rng.choice(OWNERS)}
    choices = {
        "TEXT_MESSAGE_START": named | speaker,
        "TEXT_MESSAGE_CONTENT": named | {"delta": delta},
        "TEXT_MESSAGE_END": named,
        "TEXT_MESSAGE_CHUNK": sometimes(rng, 0.7, **named, delta=delta) | speaker,
        "TOOL_CALL_START": called | opening,
        "TOOL_CALL_ARGS": called | {"delta": delta},
        "TOOL_CALL_END": called,
        "TOOL_CALL_CHUNK": sometimes(rng, 0.7, **called, **opening, delta=delta),
        "TOOL_CALL_RESULT": {"messageId": rng.choice([*IDS, *"lmnopq"]), **called, "content": delta},
        "REASONING_START": named,
        "REASONING_END": named,
        "REASONING_MESSAGE_START": named | {"role": "reasoning"},
        "REASONING_MESSAGE_CONTENT": named | {"delta": delta},
        "REASONING_MESSAGE_END": named,
        "REASONING_MESSAGE_CHUNK": sometimes(rng, 0.7, **named, delta=delta),
        "REASONING_ENCRYPTED_VALUE": {
            "subtype": rng.choice(["message", "tool-call"]),
            "entityId": rng.choice(IDS + CALLS),
            "encryptedValue": delta,
        },
        "STEP_STARTED": {"stepName": delta},
        "STEP_FINISHED": {"stepName": delta},
        "STATE_SNAPSHOT": {"snapshot": document(rng)},
        "STATE_DELTA": {"delta": patch(rng)},
        "ACTIVITY_SNAPSHOT": activity | {"content": document(rng)} | sometimes(rng, 0.4, replace=rng.random() < 0.5),
        "ACTIVITY_DELTA": activity | {"patch": patch(rng)},
        "SUBAGENT_STARTED": subagent | {"name": "n"} | sometimes(rng, 0.3, parentSubagentRunId=rng.choice(OWNERS)),
        "SUBAGENT_FINISHED": subagent,
        "SUBAGENT_ERROR": subagent | {"message": "failed"},
        "CUSTOM": {"name": "n", "value": None},
        "RAW": {"event": 1},
    }
    if rng.random() < 0.06:
        scope = {"@ag-ui/client": {"authoritativeActivityTypes": rng.choice([None, ["p"], 1])}}
        return rng.choice(
            [
                {"type": "MESSAGES_SNAPSHOT", "messages": history(rng), **sometimes(rng, 0.3, metadata=scope)},
                {"type": "MESSAGES_SNAPSHOT", "messages": history(rng)},
                STARTED | {"input": {"threadId": "thread", "runId": "run", "messages": history(rng)}},
                rng.choice([FINISHED, {"type": "RUN_ERROR", "message": "failed"}]),
            ]
        )
    kind = rng.choice([*choices, *["TOOL_CALL_RESULT", "TOOL_CALL_ARGS", "TEXT_MESSAGE_CONTENT"] * 2])
    return {"type": kind, **extras(rng), **choices[kind]}


def expand(events):
    """The events with chunks expanded, and the state machine after them. Raises OrderError."""
    chunks, state = ChunkExpander(), StreamState()
    expanded = [item for event in events for item in chunks.feed(event)]
    for event in expanded:
        state.feed(event)
    return expanded, state


def is_in_order(events):
    try:
        expand(events)
    except OrderError:
        return False
    return True


def ordered_stream(rng, tries=60):
    """Events that our state machine accepts. The last run may still be open."""
    events = [STARTED]
    for _ in range(tries):
        restart = [] if expand(events)[1].phase == "running" else [STARTED]
        for longer in ([*events, event := any_event(rng)], [*events, *restart, event]):
            if is_in_order(longer):
                events = longer
                break
    return events
