"""`Remote` as an HTTP client."""

import asyncio

import pytest
from aiohttp import web

from agui.protocol.reading import read_input
from agui.proxy import Remote, relay
from agui.runtime.journal import Journal
from agui.runtime.run import ANONYMOUS
from agui.testing import TestClient, assert_conformant
from tests.proxy.scripted import FINISHED, QUESTION, STARTED, begin_stream, pause, result, run, text
from tests.proxy.thread import APPROVE
from tests.support.serving import serving


def answering(status, **response):
    async def handle(request):
        return web.Response(status=status, **response)

    return handle


def hanging(events, left=None):
    async def handle(request):
        await begin_stream(request, events)
        try:
            await asyncio.Event().wait()
        finally:
            if left:
                left.set()

    return handle


async def test_only_listed_headers_go_on_and_no_cookies_are_kept(upstream):
    given = {"authorization": "Bearer ours", "x-tenant": "acme", "x-key": "theirs", "cookie": "a=b"}
    options = {"forward_headers": ["X-Tenant", "X-Key"], "headers": {"X-Key": "fixed"}}
    thread = upstream.thread(answering(500, headers={"set-cookie": "c=d"}), run(), client_headers=given, **options)
    await thread.send("one")
    await thread.send("two")
    assert {key: upstream.headers[1].getall(key, None) for key in given} == {
        "authorization": None,
        "x-tenant": ["acme"],
        "x-key": ["fixed"],
        "cookie": None,
    }


async def test_connections_are_pooled(upstream):
    thread = upstream.thread(run(), run())
    await thread.send("one")
    await thread.send("two")
    assert len(set(upstream.ports)) == 1


async def test_each_caller_has_its_own_upstream_thread(upstream):
    for caller in ("ann", "bob", "ann"):
        await upstream.thread(run(), caller=caller).send("hello", threadId="shared")
    ann, bob, ann_again = (request["threadId"] for request in upstream.requests)
    assert ann == ann_again and len({ann, bob, "shared"}) == 3


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (answering(500, text="secret"), "upstream-error", "HTTP 500"),
        (answering(401, text="secret"), "upstream-error", "HTTP 401"),
        (answering(307, headers={"location": "/secret"}), "upstream-error", "HTTP 307"),
        (answering(200, text="secret", content_type="text/html"), "upstream-invalid-stream", "text/html"),
        (b"", "upstream-cut-off", "ended before"),
    ],
)
async def test_a_bad_response_is_a_clear_error(upstream, reply, code, words):
    error = (await upstream.thread(reply).send("hello")).error
    assert (error["code"], len(upstream.requests)) == (code, 1)
    assert words in error["message"] and "secret" not in error["message"]


async def test_a_lost_connection(upstream):
    async def crash(request):
        response = await begin_stream(request, [STARTED])
        request.transport.close()
        return response

    assert (await upstream.thread(crash).send("hello")).code == "upstream-cut-off"


async def test_a_silent_upstream_times_out(upstream):
    assert (await upstream.thread(hanging([STARTED]), idle_timeout=0.1).send("hello")).code == "upstream-timeout"


async def test_an_upstream_that_never_hangs_up_still_finishes(upstream, monkeypatch):
    monkeypatch.setattr(relay, "LINGER_SECONDS", 0.01)
    assert (await upstream.thread(hanging(run())).send("hello")).outcome == {"type": "success"}


async def test_an_unreachable_upstream_does_not_show_its_address(upstream):
    thread = upstream.thread()
    await upstream.stop()
    error = (await thread.send("hello")).error
    await upstream.start()
    assert (error["code"], error["message"]) == ("upstream-unavailable", "The upstream cannot be reached.")


async def test_a_disconnect_is_passed_upstream(upstream):
    left, heard, sent = asyncio.Event(), asyncio.Event(), []
    upstream.replies.append(hanging([STARTED, *text(["Hi"])[:2]], left))

    async def sink(events):
        sent.extend(events)
        if events[-1]["type"] == "TEXT_MESSAGE_CONTENT":
            heard.set()

    request = read_input({"threadId": "t", "runId": "r", "messages": []})
    task = upstream.runner.start(upstream.remote(), request, Journal(sink), caller=ANONYMOUS)
    await heard.wait()
    task.disconnect()
    await left.wait()
    assert (await task.wait()).outcome == "cancelled"
    # The client left, so only what it was sent until then can be judged.
    assert_conformant([*sent, text([])[-1], FINISHED | {"threadId": "t", "runId": "r"}], request=request)


async def test_an_answer_that_was_not_delivered_can_be_sent_again(upstream):
    thread = upstream.thread(pause(message="Refund?"), answering(429), run(result()))
    await thread.send("refund")
    first = thread.copy()
    await upstream.stop()
    assert (await thread.resume(APPROVE)).interrupts[0]["metadata"]["agui:error"]["code"] == "upstream-unavailable"
    await upstream.start()
    [again] = (await thread.resume(APPROVE)).interrupts
    assert again["message"] == "The upstream answered HTTP 429. Send the same answer again. Refund?"
    assert [(await one.resume(APPROVE)).results for one in (thread, first)] == [["refunded"]] * 2
    assert len(upstream.requests) == 3


async def test_a_pause_whose_answer_was_not_delivered_keeps_its_upstream_thread(upstream):
    thread = upstream.thread(QUESTION, answering(429), QUESTION, run())
    await thread.send("go")
    await thread.resume(APPROVE)
    assert len((await thread.resume()).interrupts) == 1
    await thread.resume(APPROVE)
    assert len({request["threadId"] for request in upstream.requests}) == 1


@pytest.mark.parametrize("reply", [answering(502), answering(408), [STARTED]])
async def test_an_answer_that_may_have_been_delivered_is_never_sent_again(upstream, reply):
    thread = upstream.thread(pause(), reply)
    await thread.send("refund")
    for one in (thread.copy(), thread):
        reply = await one.resume(APPROVE)
        assert reply.error and reply.statuses == ["unknown"]
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"url": "localhost:9"}, "URL"),
        ({"url": "file:///x"}, "URL"),
        ({"url": "http://127.0.0.1:port"}, "URL"),
        ({"headers": {"X-Key": "a\r\nb"}}, "one line"),
        ({"forward_headers": ["x y"]}, "header name"),
        ({"forward_headers": "Content-Length"}, "set by the proxy"),
        ({"url": "http://a:b@127.0.0.1:9/", "forward_headers": ["Authorization"]}, "not both"),
        ({"idle_timeout": 0}, "idle_timeout"),
        ({"expires_in": 1e9}, "expires_in"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        Remote(**{"url": "http://127.0.0.1:9/"} | options)


async def test_our_own_server_can_be_the_upstream():
    with serving() as served:
        remote = Remote(served.agent_url("demo"))
        client = TestClient(remote)
        [asked] = (await client.send("Refund order A1")).interrupts
        assert asked.metadata["agui:upstream"]["agui:binding"]["interruptId"] != asked.id
        turn = await client.edit(asked.arguments | {"amount": 5})
        await remote.close()
    assert turn.outcome == "success" and "5" in turn.tool_results[asked.tool_call_id]
