"""The SSE decoder is fuzzed in this process. The other parsers are fuzzed through the real server."""

import json
import re
from collections.abc import Awaitable, Callable
from itertools import count
from random import Random
from typing import Any, NamedTuple

from agui.conformance import assert_conformant
from agui.protocol.sse import SSEDecoder
from benchmarks.fuzz import seeds
from benchmarks.fuzz.mutation import cut_up, mutated_bytes, mutated_value
from benchmarks.harness.load import Call, new_run
from benchmarks.harness.processes import expect
from benchmarks.stress.rig import Rig

_INPUT = "\nThe input: "
_PASSED_ON = ("message-id-reused", "unknown-event", "patch-failed", "subagent-late-start")
"""The server leaves alone a client's own ids, events of a later version, and an upstream's patches and tags."""
_numbers = count()


async def sse(rng: Random, _: Rig) -> None:
    """However the bytes are cut, the decoder finds the data that a plain reading of the standard does."""
    stream = mutated_bytes(rng, b'data: {"a":1}\n\n: hi\r\n\r\nid: 7\revent: e\rdata:x\rdata\r\rdata: y\n\ndata: z\n\n')
    decoder = SSEDecoder()
    frames = [frame for piece in cut_up(rng, stream) for frame in decoder.feed(piece)] + decoder.end()
    expected, data = [], list[bytes]()
    for line in [*re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf")), b""]:
        if field := re.fullmatch(rb"data(?:: ?(.*))?", line, re.DOTALL):
            data.append(field[1] or b"")
        elif data and not line:
            expected.append(b"\n".join(data))
            data = []
    expect([frame.data for frame in frames] == expected, f"{stream!r} was read as {frames}")


async def requests(rng: Random, rig: Rig) -> None:
    request = seeds.REQUEST | {"threadId": f"t{next(_numbers)}", "runId": f"r{next(_numbers)}"}
    await _post(rig, _mutated_json(rng, request))


async def answers(rng: Random, rig: Rig) -> None:
    """A resume whose seal is good."""
    approval = await rig.pause("1")
    approval["resume"][0] |= seeds.ANSWER
    await _post(rig, _mutated_json(rng, approval))


async def seals(rng: Random, rig: Rig) -> None:
    """No other spelling of a seal opens."""
    approval = await rig.pause(ticket := f"sealed{next(_numbers)}")
    seal = approval["resume"][0]["interruptId"]
    for _ in range(10):
        forged = approval["resume"][0]["interruptId"] = mutated_bytes(rng, seal.encode()).decode("latin-1")
        if forged != seal:
            call = await _post(rig, json.dumps(approval).encode())
            expect(call.last("RUN_ERROR").get("code") == "unknown-interrupt", f"{forged!r} got {call.body!r}")
    expect(ticket not in rig.effects(), "a forged seal ran its tool")


async def model_streams(rng: Random, rig: Rig) -> None:
    await _play(rng, rig, rng.choice(seeds.COMPLETIONS), b"data: [DONE]\n\n")


async def proxied_streams(rng: Random, rig: Rig) -> None:
    await _play(rng, rig, seeds.EVENTS, b"")


async def _play(rng: Random, rig: Rig, frames: list[Any], ending: bytes) -> None:
    as_bytes = rng.random() < 0.25
    frames = frames if as_bytes else mutated_value(rng, frames)
    stream = b"".join(b"data: %b\n\n" % json.dumps(frame).encode() for frame in frames) + ending
    stream = mutated_bytes(rng, stream) if as_bytes else stream
    script = "raw hex=" + ",".join(piece.hex() for piece in cut_up(rng, stream))
    try:
        await _post(rig, json.dumps(new_run(script)).encode())
    except AssertionError as fault:
        raise type(fault)(f"{str(fault).partition(_INPUT)[0]}{_INPUT}{stream!r}") from None


def _mutated_json(rng: Random, value: Any) -> bytes:
    if rng.random() < 0.25:
        return mutated_bytes(rng, json.dumps(value).encode())
    return json.dumps(mutated_value(rng, value)).encode()


async def _post(rig: Rig, body: bytes) -> Call:
    """The answer is a refusal in the usual shape, or a whole stream that conforms and owns up to no fault."""
    call = await rig.route.post(body)
    try:
        expect(call.complete and call.status < 500, f"HTTP {call.status}, and complete is {call.complete}")
        if call.status == 200:
            expect(call.last("RUN_ERROR").get("code") != "internal-error", rig.server.output()[-3000:])
            assert_conformant(call.body, ignore=_PASSED_ON)
        else:
            expect(json.loads(call.body)["error"]["code"], "a refusal has no code")
    except AssertionError as fault:
        raise type(fault)(f"{fault}{_INPUT}{body!r}") from None
    return call


class Target(NamedTuple):
    attempt: Callable[[Random, Rig], Awaitable[None]]
    proxy: bool = False
    durable: bool = False


TARGETS = {
    "sse": Target(sse),
    "requests": Target(requests),
    "durable-requests": Target(requests, durable=True),
    "answers": Target(answers),
    "seals": Target(seals),
    "model-streams": Target(model_streams),
    "proxied-streams": Target(proxied_streams, proxy=True),
}
