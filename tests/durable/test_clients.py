"""The real, unmodified clients against two durable servers on one Redis."""

import socket
import threading
import uuid
from contextlib import contextmanager, suppress

import pytest

from tests.durable.people import bearer
from tests.durable.replicas import call, replicas
from tests.durable.shop import TOLD
from tests.server.wire import events_of
from tests.support.clients import CLIENTS, approve, cancel, deny, open_chat
from tests.support.serving import wait_until

PERSISTENT = {"persistence": True}


@pytest.fixture(scope="module", params=["redis", "sqlite"])
def pair(request, tmp_path_factory):
    with replicas(request.param, tmp_path_factory.mktemp("pair")) as running:
        yield running


def chat_with(served, agent="shop", client="tanstack", thread=None, options=PERSISTENT):
    return open_chat(client, served.agent_url(agent), headers=bearer("ann"), thread_id=thread, options=options)


def approve_as_manager(pair, thread):
    (item,) = call(pair.other, "GET", "shop/interrupts", who="manager", threadId=thread).json()["interrupts"]
    path = f"shop/interrupts/{item['id']}"
    return call(pair.other, "POST", path, {"status": "resolved", "payload": True}, "manager").json()["runId"]


@contextmanager
def balancer(first, later, cut_after):
    """Passes one connection to `first` and cuts it after some bytes of the response. The rest go to `later`."""

    def pump(source, target, marker=None):
        seen = b""
        with suppress(OSError):
            while data := source.recv(65536):
                seen += data
                if marker and marker in seen:
                    target.sendall(data[: len(data) - len(seen.partition(marker)[2])])
                    break
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        served, marker = first, cut_after
        with suppress(OSError):
            while client := listener.accept()[0]:
                upstream = socket.create_connection(("127.0.0.1", served.port))
                for arguments in ((client, upstream), (upstream, client, marker)):
                    threading.Thread(target=pump, args=arguments, daemon=True).start()
                served, marker = later, None

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("cut_after", [b'"two "}\n\n', b'"delta":"thr'], ids=["between events", "inside one"])
def test_tanstack_reconnects_to_the_other_replica(pair, cut_after):
    with (
        balancer(pair.one, pair.other, cut_after) as url,
        open_chat("tanstack", f"{url}/agents/teller", headers=bearer("ann")) as chat,
    ):
        chat.send("hi", wait=False)
        wait_until(lambda: len(chat.look(wait=False).exchanges) > 1, "the client to reconnect")
        pair.touch(f"{chat.thread_id}.go")
        view = chat.look()
    assert (view.texts, view.errors) == ([TOLD], [])
    assert "last-event-id" in view.exchanges[1].headers
    assert len(pair.notes(f"{chat.thread_id}.runs")) == 1


def test_tanstack_hydrates_and_joins_a_run_under_way(pair):
    with chat_with(pair.one, "teller") as chat:
        chat.send("hi", wait=False)
        wait_until(lambda: "three" in chat.look(wait=False).text)
    threading.Timer(1, pair.touch, [f"{chat.thread_id}.go"]).start()
    with chat_with(pair.other, "teller", thread=chat.thread_id) as reloaded:
        view = reloaded.view
    assert (view.texts, view.errors, view.messages[0]["parts"][0]["content"]) == ([TOLD], [], "hi")
    assert len(pair.notes(f"{chat.thread_id}.runs")) == 1


def test_tanstack_hydrates_a_pause_and_answers_it(pair):
    order = uuid.uuid4().hex
    with chat_with(pair.one) as chat:
        chat.send("pay nothing")
        chat.answer(deny())
        before = chat.send(f"pay {order}")
    with chat_with(pair.other, thread=chat.thread_id) as chat:
        assert (chat.view.pauses, chat.view.calls, chat.view.texts) == (before.pauses, before.calls, before.texts)
        after = chat.answer(approve())
    with chat_with(pair.one, thread=chat.thread_id) as chat:
        assert (chat.view.pauses, chat.view.calls, chat.view.texts) == ([], after.calls, after.texts)
        parts = [part for message in chat.view.messages for part in message["parts"]]
        assert [part.get("outcome") for part in parts if part["type"] == "tool-result"] == ["denied", None]
        assert chat.send("thanks").text == "Heard 3: thanks"
    assert (after.errors, pair.notes("ran").count(order)) == ([], 1)


def test_tanstack_joins_the_run_that_the_inbox_started(pair):
    order = uuid.uuid4().hex
    with chat_with(pair.one) as chat:
        chat.send(f"refund {order}")
    pair.touch(f"hold-{order}")
    approve_as_manager(pair, chat.thread_id)
    threading.Timer(1, (pair.folder / f"hold-{order}").unlink).start()
    with chat_with(pair.one, thread=chat.thread_id) as chat:
        (refund,) = chat.view.calls
        assert (chat.view.errors, chat.view.pauses, chat.view.texts) == ([], [], [f"Result: {refund.results[0]}"])


def test_tanstack_with_pages_sends_only_new_messages_and_the_model_gets_them_all(pair):
    options, order = {**PERSISTENT, "history": {"pageSize": 2}}, uuid.uuid4().hex
    with chat_with(pair.one, options=options) as chat:
        for text in ("a", "b"):
            chat.send(text)
    with chat_with(pair.other, thread=chat.thread_id, options=options) as chat:
        assert chat.view.texts == ["Heard 2: b"]
        view = chat.send("c")
        assert (view.text, len(view.exchanges[-1].request["messages"])) == ("Heard 3: c", 1)
        chat.send(f"pay {order}")
        assert order in chat.answer(approve()).text
        assert chat.send("d").text == "Heard 5: d"
    stored = call(pair.one, "GET", f"shop/threads/{chat.thread_id}").json()["messages"]
    assert "".join(message["role"][0] for message in stored) == "ua" * 3 + "uata" + "ua"
    older = call(pair.one, "GET", "shop", threadId=chat.thread_id, limit=3, before=stored[4]["id"]).json()
    assert [message["id"] for message in older["messages"]] == [message["id"] for message in stored[1:4]]
    assert older["page"] == {"truncated": True, "cursor": stored[1]["id"]}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("late_answer", [approve(), deny(), cancel()], ids=["approve", "deny", "cancel"])
def test_a_chat_that_still_holds_a_pause_goes_on_after_the_inbox_answered_it(pair, client, late_answer):
    order = uuid.uuid4().hex
    with chat_with(pair.one, client=client, options=None) as chat:
        chat.send(f"refund {order}")
        events_of(call(pair.one, "GET", "shop", runId=approve_as_manager(pair, chat.thread_id)))
        view = chat.answer(late_answer)
        if view.pauses:  # TanStack keeps a refused prompt until it is cancelled.
            assert view.codes == {"conflict"}
            view = chat.answer(cancel())
        assert view.calls[0].results == [f"refunded for ann with None, allowed by manager: {order}"]
        view = chat.send("thanks")
        assert (view.text, view.errors, view.pauses) == ("Heard 2: thanks", [], [])
    assert pair.notes("ran").count(order) == 1


@pytest.mark.parametrize("client", CLIENTS)
def test_a_chat_that_catches_up_shows_the_next_pause(pair, client):
    order = uuid.uuid4().hex
    with chat_with(pair.one, client=client, options=None) as chat:
        chat.send(f"refund first then pay {order}")
        events_of(call(pair.one, "GET", "shop", runId=approve_as_manager(pair, chat.thread_id)))
        assert [pause.message for pause in chat.answer(approve()).pauses] == ["Allow pay?"]
        view = chat.answer(approve())
        assert (view.errors, [len(item.results) for item in view.calls]) == ([], [1, 1])
    assert pair.notes("ran").count(order) == 1
    assert call(pair.one, "GET", "shop/interrupts", threadId=chat.thread_id).json() == {"interrupts": []}


def test_a_paging_tanstack_that_answers_late_gets_the_next_pause(pair):
    options, order = {**PERSISTENT, "history": {"pageSize": 2}}, uuid.uuid4().hex
    with chat_with(pair.one, options=options) as chat:
        chat.send("hello")
        chat.send(f"refund first then pay {order}")
        events_of(call(pair.one, "GET", "shop", runId=approve_as_manager(pair, chat.thread_id)))
        assert [pause.message for pause in chat.answer(approve()).pauses] == ["Allow pay?"]
        assert chat.answer(approve()).errors == []
        assert chat.send("thanks").text == "Heard 3: thanks"
    assert pair.notes("ran").count(order) == 1
