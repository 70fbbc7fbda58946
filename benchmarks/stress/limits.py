"""Input past each stated limit, sent to a server whose memory is capped."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import orjson

from benchmarks.harness.load import Call, Route, new_run
from benchmarks.harness.mock_model import http_chunk
from benchmarks.harness.processes import expect
from benchmarks.stress.rig import rigged

MEBIBYTE = 1024**2
NEARLY_FULL = 20 * MEBIBYTE - 1000


def _with_state(raw: bytes) -> bytes:
    return orjson.dumps(new_run("stream n=1")).replace(b'"state":{}', b'"state":' + raw)


def _filled_with(item: bytes) -> bytes:
    return b"[" + (item + b",") * (NEARLY_FULL // (len(item) + 1) - 1) + item + b"]"


def _cases(route: Route) -> Iterator[tuple[str, Callable[[], Awaitable[Call]], str]]:
    """A name, what sends it, and what the answer must say. Lazy, since many are large."""

    def posting(**fields: object) -> Callable[[], Awaitable[Call]]:
        return partial(route.open, new_run("stream n=1") | fields)

    def sending(data: bytes) -> Callable[[], Awaitable[Call]]:
        return partial(Call.send, route.port, data)

    def prompting(prompt: str) -> Callable[[], Awaitable[Call]]:
        return partial(route.open, new_run(prompt))

    yield "a declared body of 1 TB", sending(route.head(10**12)), "body-too-large"
    yield "a chunked body of 30 MB", sending(route.head(None) + http_chunk(b" " * MEBIBYTE) * 30), "body-too-large"
    yield "a header of 30 MB", sending(b"POST / HTTP/1.1\r\nx: " + b"x" * 30 * MEBIBYTE), "head-too-large"
    yield "5 million headers", sending(b"POST / HTTP/1.1\r\n" + b"x: y\r\n" * 5_000_000), "head-too-large"
    yield "a URL of 30 MB", sending(b"POST /" + b"x" * 30 * MEBIBYTE), "head-too-large"
    for depth in (129, 1_000_000):
        yield f"{depth:,} levels", partial(route.open, _with_state(b"[" * depth + b"]" * depth)), "128 levels"
    for item in (b"0", b"[]", b"{}", b'{"":{}}', b"[" * 100 + b"]" * 100):
        yield f"20 MB of {item[:7].decode()}", partial(route.open, _with_state(_filled_with(item))), "2,000,000"
    yield "an integer of 20 million digits", partial(route.open, _with_state(b"9" * NEARLY_FULL)), "digits"
    yield "a long thread id", posting(threadId="x" * 1025), "1,024"
    yield "200,001 messages", posting(messages=[{"id": "m", "role": "user", "content": "x"}] * 200_001), "200,000"
    answer = {"status": "resolved", "payload": True}
    yield "a seal of 19 MB", posting(resume=[{"interruptId": "agui1.0." + "A" * 19_000_000, **answer}]), "unknown-"
    many = [{"interruptId": f"agui1.0.{number}", **answer} for number in range(200_000)]
    yield "200,000 answers", posting(resume=many), "10,000 items"
    yield "a reply of 400 MB", prompting("stream n=100000 pad=4000"), "reply-too-large"
    yield "a tool result of 5 MB", prompting("call name=lookup ticket=huge"), "4,000,000"


async def past_the_limits() -> str:
    costs = {}
    async with rigged() as rig:
        rig.cap_memory()
        for name, send, answer in _cases(rig.route):
            start = rig.server.cpu()
            call = await (await send()).finish()
            costs[name] = rig.server.cpu() - start
            expect(answer.encode() in call.body, f"{name} got HTTP {call.status} {call.body[-300:]!r}")
            await rig.check_serving()
        peak = rig.server.megabytes("VmHWM")
    name, cost = max(costs.items(), key=lambda item: item[1])
    return f"{len(costs)} inputs were refused within {peak:.0f} MB; the dearest ({name}) took {cost:.2f} CPU s"
