"""The short way through aiohttp's reader gives what `readany` would."""

import asyncio
import random

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agui._http_body import body_reader


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("known", [True, False])
async def test_a_reader_that_lags_gets_every_byte_and_leaves_the_connection_usable(monkeypatch, known, compressed):
    rng, peers = random.Random(0), set()
    chunks = [rng.randbytes(rng.choice([1, 300, 70_000])) for _ in range(150)]
    if not known:
        monkeypatch.setattr(aiohttp, "__version__", "9.0.0")

    async def send(request):
        peers.add(request.transport)
        response = web.StreamResponse()
        if compressed:
            response.enable_compression()
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0)
        return response

    async with RawTestServer(send) as server, aiohttp.ClientSession() as session:
        for _ in range(2):
            async with session.get(server.make_url("/")) as response:
                read = body_reader(response)
                assert (read != response.content.readany) == known
                pieces = [await response.content.readexactly(1)]
                while piece := await read():
                    pieces.append(piece)
                    await asyncio.sleep(rng.choice([0, 0, 0, 0.02]))
            assert b"".join(pieces) == b"".join(chunks)
    assert len(peers) == 1
