"""The response on its own, against a socket whose blocking the test controls."""

import asyncio
import contextvars

import pytest

from agui.protocol.sse import encode_events
from agui_server.errors import HttpError
from agui_server.streaming import KEEP_ALIVE, MAX_SEND_BYTES, EventStream


class Peer:
    """Both ends of a stream: the ASGI server and the feed."""

    def __init__(self, *, blocks_after_writing=False, keep_alive=60, stall_timeout=60):
        loop = asyncio.get_running_loop()
        self.replied, self.done = loop.create_future(), loop.create_future()
        self.writable, self.gone, self.disconnected = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.writable.set()
        self.blocks_after_writing = blocks_after_writing
        self.failure = None
        self.messages = []
        self.stream = EventStream(lambda _: self, keep_alive=keep_alive, stall_timeout=stall_timeout)

    async def __aenter__(self):
        self.call = asyncio.create_task(self.stream({"type": "http"}, self.receive, self.send))
        await until(lambda: self.messages)
        return self

    async def __aexit__(self, *_):
        for future in (self.replied, self.done):
            if not future.done():
                future.set_result(None)
        await self.call

    async def receive(self):
        await self.gone.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        if self.failure:
            raise self.failure
        if not self.blocks_after_writing:
            await self.writable.wait()
        self.messages.append(message)
        await self.writable.wait()

    def disconnect(self):
        self.disconnected.set()

    @property
    def body(self):
        return b"".join(message.get("body", b"") for message in self.messages)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


async def test_frames_end_in_lf_and_the_headers_stop_buffering():
    async with Peer() as peer:
        await peer.stream.write_events([{"type": "A"}, {"type": "B"}])
    headers = dict(peer.messages[0]["headers"])
    assert headers[b"content-type"].startswith(b"text/event-stream")
    assert headers[b"x-accel-buffering"] == b"no"
    assert b"no-transform" in headers[b"cache-control"]
    assert peer.body == b'data: {"type":"A"}\n\ndata: {"type":"B"}\n\n'
    assert peer.messages[-1]["more_body"] is False
    assert not peer.disconnected.is_set()


async def test_a_write_to_a_free_socket_is_sent_without_waiting_or_a_task():
    async with Peer() as peer:
        assert len(asyncio.all_tasks()) == 3  # this test, the ASGI call, and its disconnect listener
        with pytest.raises(StopIteration):
            peer.stream.write(b"now").send(None)
        assert peer.body == b"now"


async def test_the_end_of_a_message_shares_a_send_with_what_follows_at_once_and_waits_for_nothing_later():
    end, other, finished = ([{"type": kind}] for kind in ("TOOL_CALL_END", "CUSTOM", "RUN_FINISHED"))
    async with Peer() as peer:
        await peer.stream.write_events(end)
        await until(lambda: peer.body)
        for events in (end, other, end, finished):
            await peer.stream.write_events(events)
    sent = [(message["body"], message["more_body"]) for message in peer.messages[1:]]
    assert sent == [
        (encode_events(end), True),
        (encode_events(end + other), True),
        (encode_events(end + finished), False),
    ]


@pytest.mark.parametrize("blocks_after_writing", [False, True])
async def test_blocked_writes_go_out_once_and_in_order_though_their_callers_are_cancelled(blocks_after_writing):
    async with Peer(blocks_after_writing=blocks_after_writing) as peer:
        peer.writable.clear()
        writers = [asyncio.create_task(peer.stream.write(b"%d" % number)) for number in range(5)]
        _, waiting = await asyncio.wait(writers, timeout=0.05)
        assert len(waiting) == 5
        writers[0].cancel()
        writers[3].cancel()
        await asyncio.wait([writers[0], writers[3]])
        peer.writable.set()
        await asyncio.wait(writers)
    assert peer.body == b"01234"


async def test_a_large_event_goes_out_in_pieces():
    async with Peer() as peer:
        await peer.stream.write(b"x" * (2 * MAX_SEND_BYTES + 1))
    assert [len(message["body"]) for message in peer.messages[1:]] == [MAX_SEND_BYTES, MAX_SEND_BYTES, 1, 0]


async def test_a_stalled_reader_is_dropped_and_its_writer_set_free():
    async with Peer(stall_timeout=0.05) as peer:
        peer.writable.clear()
        await peer.stream.write(b"stuck")
        assert peer.disconnected.is_set()
        await peer.stream.write(b"late")
    assert peer.body == b""


async def test_silence_brings_comments_and_is_no_stall():
    async with Peer(keep_alive=0.03, stall_timeout=0.01) as peer:
        await until(lambda: peer.body.count(KEEP_ALIVE) >= 3)
        assert not peer.disconnected.is_set()
    assert KEEP_ALIVE == b": keep-alive\n\n"


async def test_a_disconnect_reaches_a_silent_feed():
    async with Peer() as peer:
        peer.gone.set()
        await peer.disconnected.wait()
        await peer.stream.write(b"late")
    assert peer.body == b""


@pytest.mark.parametrize("failure", [BrokenPipeError(), RuntimeError("closed")])
async def test_a_failed_send_is_a_disconnect_and_not_the_producers_error(failure):
    async with Peer() as peer:
        peer.failure = failure
        await peer.stream.write(b"x")
        await peer.disconnected.wait()
    assert peer.body == b""


async def test_the_call_stays_open_for_work_that_outlives_the_reply():
    async with Peer() as peer:
        peer.replied.set_result(None)
        await until(lambda: peer.messages[-1].get("more_body") is False)
        _, waiting = await asyncio.wait([peer.call], timeout=0.05)
        assert waiting


async def test_a_cancelled_call_disconnects_its_feed():
    peer = await Peer().__aenter__()
    peer.call.cancel()
    await asyncio.wait([peer.call])
    assert peer.disconnected.is_set()


async def test_a_feed_may_refuse_to_start():
    def refuse(_):
        raise HttpError(429, "over-capacity", "Full")

    peer = Peer()
    await EventStream(refuse, keep_alive=1, stall_timeout=1)({"type": "http"}, peer.receive, peer.send)
    assert peer.messages[0]["status"] == 429
    assert peer.body == b'{"error":{"code":"over-capacity","message":"Full"}}'


async def test_a_send_that_waits_keeps_its_context_and_sees_the_failure_of_what_it_awaited():
    variable, future, seen = contextvars.ContextVar("variable"), asyncio.Future(), []

    class Wrapped(Peer):
        async def send(self, message):
            if message.get("body"):
                token = variable.set(1)
                try:
                    await future
                except KeyError:
                    variable.reset(token)  # raises in any other context
                    seen.append("failure")
            await super().send(message)

    async with Wrapped() as peer:
        asyncio.get_running_loop().call_later(0.01, future.set_exception, KeyError())
        await peer.stream.write(b"frame")
    assert (seen, peer.body) == (["failure"], b"frame")
