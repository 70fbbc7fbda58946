"""Writes every scenario as files: each request, and the stream that answers it."""

import json
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from agui.conformance.live.probe import Exchange, LiveOptions, Probe, first_request, next_request, user_message
from agui.conformance.live.transports import Response
from agui.conformance.report import Selection
from agui.conformance.scenarios import streams
from agui.conformance.scenarios.pausing import Conversation, Move, conversations
from agui.dialects import choose_wire
from agui.protocol import wire
from agui.protocol.reading import read_input
from agui.protocol.sse import encode_events
from agui.runtime.journal import Journal
from agui.runtime.run import ANONYMOUS
from agui.runtime.source import HasSource
from agui.runtime.task import Runner
from agui.stores import MemoryStore

Turn = tuple[wire.JsonObject, bytes]
"""A request and the body of its response."""

_ID_FIELD = re.compile(r'"(id|threadId|runId|messageId|toolCallId|subagentRunId)":"([^"\\]{8,})"')
_DEADLINE = re.compile(r'(?<="expiresAt":")[^"]+')


class _InProcess:
    """A transport straight into the runtime, which keeps what crossed it."""

    def __init__(self, source: HasSource) -> None:
        self.turns: list[Turn] = []
        self._source = source
        self._runner = Runner([secrets.token_hex(32)], MemoryStore())

    @asynccontextmanager
    async def post(self, body: bytes, headers: Mapping[str, str]) -> AsyncIterator[Response]:
        frames = bytearray()

        async def sink(events: list[wire.Event]) -> None:
            frames.extend(encode_events(events))

        async def replay() -> AsyncIterator[bytes]:
            yield bytes(frames)

        request = read_input(body)
        chosen = choose_wire("auto", headers, request)
        await self._runner.start(self._source, request, Journal(sink), caller=ANONYMOUS, wire=chosen).wait()
        self.turns.append((json.loads(body), bytes(frames)))
        yield Response(200, {}, replay())


async def record(conversation: Conversation) -> list[Turn]:
    """Plays the conversation's moves. Random ids are then renumbered, so that two recordings are the same."""
    transport = _InProcess(conversation.agent)
    probe = Probe(transport, LiveOptions(), Selection())
    pause = await probe.send(first_request("Go", conversation.dialect), conversation.dialect)
    for move in conversation.moves:
        exchange = await probe.send(_request_for(move, pause), conversation.dialect)
        pause = exchange if exchange.interrupts else pause
    return _renumbered(transport.turns)


async def export(folder: Path) -> int:
    """Writes the files and an index.json, and returns the number of scenarios."""
    folder.mkdir(parents=True, exist_ok=True)
    request = {
        "threadId": "thread-1",
        "runId": "run-1",
        "messages": [{"id": "message-1", "role": "user", "content": "Go"}],
    }
    index = [
        _write(folder, stream.name, stream.description, [(request, stream.render(request))], stream.rule)
        for stream in streams().values()
    ]
    for conversation in conversations():
        index.append(
            _write(folder, conversation.agent.name, conversation.agent.description, await record(conversation))
        )
    _write_json(folder / "index.json", {"version": 1, "scenarios": index})
    return len(index)


def _request_for(move: Move, pause: Exchange) -> wire.JsonObject:
    if move.kind == "message":
        return next_request(pause, messages=[user_message("Never mind")])
    if move.kind == "tool-result":
        assert pause.outcome is not None
        call_id = pause.outcome["pendingToolCallIds"][0]
        result = user_message(json.dumps(move.payload)) | {"role": "tool", "toolCallId": call_id}
        return next_request(pause, messages=[result])
    interrupts = pause.interrupts[:1] if move.kind == "answer-first" else pause.interrupts
    return next_request(pause, resume=[_entry(interrupt["id"], move) for interrupt in interrupts])


def _entry(interrupt_id: str, move: Move) -> wire.ResumeEntry:
    if move.kind == "cancel":
        return {"interruptId": interrupt_id, "status": "cancelled"}
    return {"interruptId": interrupt_id, "status": "resolved", "payload": move.payload}


def _renumbered(turns: list[Turn]) -> list[Turn]:
    texts = [(json.dumps(request, separators=(",", ":")), body.decode()) for request, body in turns]
    names: dict[str, str] = {}
    for field, value in _ID_FIELD.findall("".join(text for turn in texts for text in turn)):
        names.setdefault(value, f"{field.removesuffix('Id').lower()}-{len(names) + 1}")
    known = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def fixed(text: str) -> str:
        return _DEADLINE.sub("2100-01-01T00:00:00.000Z", known.sub(lambda match: names[match[0]], text))

    return [(json.loads(fixed(request)), fixed(body).encode()) for request, body in texts]


def _write(folder: Path, name: str, description: str, turns: list[Turn], rule: str | None = None) -> wire.JsonObject:
    files = []
    for number, (request, body) in enumerate(turns, 1):
        stem = name if len(turns) == 1 else f"{name}.{number}"
        _write_json(folder / f"{stem}.request.json", request)
        (folder / f"{stem}.sse").write_bytes(body)
        files.append({"request": f"{stem}.request.json", "stream": f"{stem}.sse"})
    return {"name": name, "description": description, "valid": rule is None, "rule": rule, "turns": files}


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8", newline="\n")
