"""The one HTTP client behind models, the proxy and `Client`."""

import asyncio

import pytest

from agui import _http
from agui.client import Client, StreamError
from agui.models import ModelError, OpenAIChat
from tests.models.provider import HELLO, hear, status


@pytest.fixture
async def refusing_proxy(monkeypatch):
    """A proxy on loopback that refuses every CONNECT, so nothing goes beyond it."""
    heard = []

    async def refuse(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        monkeypatch.setenv("https_proxy", f"http://u:PRIVATE@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setattr(_http, "_is_loopback", lambda host: False)
        monkeypatch.setenv("no_proxy", "")
        yield heard


async def test_a_proxys_password_reaches_no_log_and_no_error(provider, refusing_proxy, caplog):
    url = provider.url.replace("http:", "https:")
    with pytest.raises(ModelError, match="could not be reached"):
        await hear(OpenAIChat("m", base_url=url, retries=0))
    with pytest.raises(StreamError, match="proxy answered HTTP 407") as error:
        await Client(url).send("Hi")
    assert [b"Proxy-Authorization: Basic dTpQUklWQVRF" in request for request in refusing_proxy] == [True, True]
    assert "407" in caplog.text
    assert "PRIVATE" not in caplog.text + str(error.value)


async def test_a_malformed_proxy_url_is_not_logged(provider, refusing_proxy, monkeypatch, caplog):
    monkeypatch.setenv("https_proxy", "http://u:PRIVATE@127.0.0.1:port")
    with pytest.raises(ModelError):
        await hear(OpenAIChat("m", base_url=provider.url.replace("http:", "https:"), retries=0))
    assert "not valid" in caplog.text
    assert "PRIVATE" not in caplog.text


async def test_a_long_response_header_is_read_and_an_absurd_one_is_named(provider, caplog):
    assert (await hear(provider.model(status(200, HELLO.decode(), x_trace="a" * 20_000)))).text == "Hello"
    provider.replies = [status(200, HELLO.decode(), x_trace="a" * 70_000)]
    with pytest.raises(ModelError):
        await hear(OpenAIChat("m", base_url=f"{provider.url}/v1?key=PRIVATE", retries=0))
    assert "header over 65,536 bytes" in caplog.text
    assert "PRIVATE" not in caplog.text
