"""Connections, timeouts and retries."""

import asyncio
import subprocess
import sys
import time
from email.utils import formatdate

import pytest

from agui.models import ModelError, ModelRequest, OpenAIChat, _http_model
from tests.models.provider import HELLO, STOP, delta, hear, start_stream, status, user
from tests.support.redis_server import free_port


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which are recorded and skipped."""
    seen, sleep = [], asyncio.sleep

    async def record(seconds):
        if seconds:
            seen.append(seconds)
        await sleep(0)

    monkeypatch.setattr(_http_model.asyncio, "sleep", record)
    return seen


async def drop(request):
    response = await start_stream(request, b"")
    request.transport.abort()
    return response


async def test_transient_failures_are_retried_with_growing_pauses(provider, waits):
    assert (await hear(provider.model(status(500), drop, status(429), HELLO, retries=3))).text == "Hello"
    assert len(waits) == 3
    assert waits == sorted(waits)


@pytest.mark.parametrize("header", [{"retry_after": "30"}, {"retry_after_ms": "30000"}, "date"])
async def test_retry_after_is_honoured(provider, waits, header):
    headers = {"retry_after": formatdate(time.time() + 30, usegmt=True)} if header == "date" else header
    await hear(provider.model(status(429, **headers), HELLO))
    assert waits == [pytest.approx(30, abs=10 if header == "date" else 0)]


@pytest.mark.parametrize(
    ("reply", "attempts", "message"),
    [
        (status(503, retry_after="soon"), 3, "HTTP 503"),
        (status(429, retry_after="3600"), 1, "limiting requests"),
        (status(429, '{"error": {"code": "insufficient_quota"}}'), 1, "out of credit"),
        (status(401), 1, "check the API key"),
        (status(400), 1, "HTTP 400"),
        (status(307, location="/elsewhere"), 1, "HTTP 307"),
    ],
)
async def test_retries_are_bounded(provider, waits, reply, attempts, message):
    with pytest.raises(ModelError, match=message):
        await hear(provider.model(reply))
    assert len(provider.requests) == attempts


async def test_the_providers_text_goes_to_the_log_without_the_key(provider, caplog):
    with pytest.raises(ModelError) as error:
        await hear(provider.model(status(401, "Incorrect key\nsk-0123456789"), api_key="sk-0123456789"))
    assert "Incorrect" not in str(error.value)
    assert r"Incorrect key\n[hidden]" in caplog.text


async def test_a_key_with_escaped_slashes_is_hidden_too(provider, caplog):
    with pytest.raises(ModelError):
        await hear(provider.model(status(401, r'{"key": "01234\/56789"}'), api_key="01234/56789"))
    assert '{"key": "[hidden]"}' in caplog.text


async def test_nothing_listening(waits):
    with pytest.raises(ModelError, match="could not be reached"):
        await hear(OpenAIChat("m", base_url=f"http://127.0.0.1:{free_port()}"))
    assert len(waits) == 2


@pytest.mark.parametrize("first", [None, b"", delta(content="a")])
async def test_silence_times_out(provider, first):
    async def stall(request):
        if first is not None:
            await start_stream(request, first)
        await asyncio.Event().wait()

    with pytest.raises(ModelError) as error:
        await hear(provider.model(stall, timeout=0.2))
    assert error.value.code == "model-timeout"


async def test_a_reply_may_take_longer_than_the_timeout(provider):
    async def trickle(request):
        response = await start_stream(request, b"")
        for _ in range(25):
            await response.write(delta(content="a"))
            await asyncio.sleep(0.1)
        await response.write(STOP)
        return response

    assert (await hear(provider.model(trickle, timeout=1, connect_timeout=1))).text == "a" * 25


async def test_silence_after_several_reads_times_out(provider):
    go_on = asyncio.Event()

    async def fall_silent(request):
        response = await start_stream(request, delta(content="a"))
        await go_on.wait()
        await response.write(delta(content="b"))
        await asyncio.Event().wait()

    stream = provider.model(fall_silent, timeout=1).stream(ModelRequest("", [user("Hi")]))
    assert await anext(stream) == ["a"]
    go_on.set()
    assert await anext(stream) == ["b"]
    with pytest.raises(ModelError) as error:
        await anext(stream)
    assert error.value.code == "model-timeout"


async def test_a_reader_that_falls_behind_is_not_the_models_silence(provider):
    async def flood(request):
        return await start_stream(request, delta(content="a" * 1000) * 4000 + STOP)

    stream = provider.model(flood, timeout=1).stream(ModelRequest("", [user("Hi")]))
    heard = list(await anext(stream))
    await asyncio.sleep(2)
    heard += [text async for batch in stream for text in batch]
    assert len(heard) == 4000


async def test_a_connection_lost_mid_reply_is_not_retried(provider):
    model = provider.model(lambda request: stay_open(request, asyncio.Event()))
    stream = model.stream(ModelRequest("", [user("Hi")]))
    await anext(stream)
    provider.requests[0].transport.abort()
    with pytest.raises(ModelError, match="before it was complete"):
        await anext(stream)
    assert len(provider.requests) == 1


async def stay_open(request, closed, data=delta(content="a") * 3):  # noqa: B008
    await start_stream(request, data)
    try:
        await asyncio.Event().wait()
    finally:
        closed.set()


@pytest.mark.parametrize("how", ["close", "cancel"])
async def test_stopping_closes_the_upstream_call(provider, how):
    closed = asyncio.Event()
    stream = provider.model(lambda request: stay_open(request, closed)).stream(ModelRequest("", [user("Hi")]))
    assert await anext(stream) == ["a", "a", "a"]
    if how == "close":
        await stream.aclose()
    else:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
    await closed.wait()


async def test_a_server_that_stays_open_after_done_does_not_hold_the_reply(provider):
    closed = asyncio.Event()
    assert (await hear(provider.model(lambda request: stay_open(request, closed, HELLO)))).text == "Hello"
    await closed.wait()


async def test_an_endless_frame_is_refused(provider):
    endless = b"data: " + b"x" * (_http_model.MAX_FRAME_BYTES + 1)
    with pytest.raises(ModelError, match="could not be read"):
        await hear(provider.model(lambda request: stay_open(request, asyncio.Event(), endless)))


async def test_connections_are_reused_without_cookies_and_reopened_after_close(provider):
    model = provider.model(status(200, HELLO.decode(), set_cookie="session=1"), HELLO)
    for _ in range(4):
        await hear(model)
    assert len(provider.peers) == 1
    assert not any(request.cookies for request in provider.requests)
    await model.close()
    await hear(model)
    assert len(provider.peers) == 2


async def test_streams_do_not_queue_behind_a_connection_cap(provider):
    everyone = asyncio.Barrier(130)

    async def together(request):
        await everyone.wait()
        return await start_stream(request, HELLO)

    model = provider.model(together)
    assert {heard.text for heard in await asyncio.gather(*(hear(model) for _ in range(130)))} == {"Hello"}


async def test_a_script_with_several_event_loops_imports_aiohttp_late_and_exits_quietly(provider):
    program = """
import asyncio, sys
from agui.models import ModelRequest, OpenAIChat
model = OpenAIChat("m", base_url=sys.argv[1])
assert "aiohttp" not in sys.modules
async def main():
    print([batch async for batch in model.stream(ModelRequest("", []))])
asyncio.run(main())
asyncio.run(main())
"""
    command = [sys.executable, "-W", "error", "-c", program, provider.url]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[['Hello']]\n" * 2, "")


@pytest.mark.parametrize(
    ("url", "proxied"),
    [("https://a.example", True), ("http://a.example", False), ("https://b.example", False), ("https://[::1]", False)],
)
def test_which_urls_would_go_through_the_environments_proxy(monkeypatch, url, proxied):
    for name, value in {"https_proxy": "127.0.0.1:3128", "http_proxy": "", "no_proxy": "b.example"}.items():
        monkeypatch.setenv(name, value)
    assert OpenAIChat("m", base_url=url)._endpoint._proxy == ("http://127.0.0.1:3128" if proxied else None)


async def test_broken_chunk_framing_fails_at_once(provider):
    go_on = asyncio.Event()

    async def garble(request):
        response = await start_stream(request, delta(content="a"))
        await go_on.wait()
        request.transport.write(b"not a chunk size\r\n\r\n")
        await asyncio.Event().wait()
        return response

    stream = provider.model(garble).stream(ModelRequest("", [user("Hi")]))
    assert await anext(stream) == ["a"]
    go_on.set()
    with pytest.raises(ModelError) as error:
        await asyncio.wait_for(anext(stream), 20)
    assert error.value.code == "model-error"
