"""Webhooks, as the specification's own library receives them."""

import asyncio
import json
from urllib.parse import parse_qs, urlsplit

import pytest
from standardwebhooks import Webhook

from agui.durable import outbox
from agui.stores import StoreError
from tests.durable.people import Switched, durable, eventually
from tests.durable.replicas import SETTINGS, TARGET, call, replicas
from tests.durable.shop import shop, teller
from tests.server.wire import ask
from tests.support.outside import WEBHOOK_SECRET, Receiver, variables
from tests.support.serving import serving, wait_until


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(outbox, "POLL_SECONDS", 0.02)
    with Receiver() as running:
        yield running


def is_empty(store):
    return not store._sorted.get("outbox:webhook")


async def test_each_item_opens_and_closes_once_with_a_link_and_no_seal(receiver):
    async with durable(public_url="https://desk.example.com/ai/", **receiver.settings) as world:
        tab = await world.ann.tab().say("refund Ä&1, refund B")
        items = await world.manager.inbox()
        await eventually(lambda: len(receiver.events()) == 2)
        resume = [{"interruptId": item["id"], "status": "resolved", "payload": True} for item in items]
        await world.manager.call("POST", f"/interrupts/{items[0]['id']}", {"resume": resume})
        await world.ann.settled(tab.thread)
        await tab.answer()
        await world.ann.call("DELETE", tab.path)
        await eventually(lambda: is_empty(world.store))
    opened, closed = (
        sorted((event["data"] for event in receiver.events(kind)), key=lambda item: item["id"])
        for kind in ("pause.opened", "pause.closed")
    )
    assert [item["id"] for item in opened] == [item["id"] for item in closed] == [item["id"] for item in items]
    assert opened[0]["metadata"]["input"] == {"order": "Ä&1"}
    assert {(item["ending"], item["decidedBy"]) for item in closed} == {("answered", "manager")}
    for item in opened + closed:
        assert item["link"].startswith("https://desk.example.com/ai/?")
        assert parse_qs(urlsplit(item["link"]).query) == {"agent": ["shop"], "item": [item["id"]]}
    assert all(b"agui1." not in body for _, body, _ in receiver.requests)


async def test_a_pause_that_nobody_answers_closes(receiver):
    async with durable(**receiver.settings) as world:
        await (await world.ann.tab("left").say("refund A")).say("never mind")
        await world.ann.call("DELETE", (await world.ann.tab("deleted").say("refund B")).path)
        await world.ann.tab("late").say("hurry C")
        await eventually(lambda: len(receiver.events()) == 6)
        assert (await world.ann.get("/decisions"))["decisions"] == []
    endings = {event["data"]["threadId"]: event["data"]["ending"] for event in receiver.events("pause.closed")}
    assert endings == {"left": "closed", "deleted": "closed", "late": "expired"}


async def test_a_failure_is_tried_again_under_the_same_id_and_with_every_key(receiver):
    older, receiver.status = "whsec_" + "b2xkZXIh" * 4, 500
    async with durable(webhook_url=receiver.url, webhook_secret=f"{WEBHOOK_SECRET},{older}") as world:
        await world.ann.tab().say("refund A")
        await eventually(lambda: receiver.requests)
        receiver.status = 204
        await eventually(receiver.events)
    assert len({headers["webhook-id"] for headers, _, _ in receiver.requests}) == 1
    headers, body, _ = receiver.requests[-1]
    assert Webhook(older).verify(body, headers)["type"] == "pause.opened"


async def test_a_job_is_given_up_in_the_end(receiver, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "GIVE_UP_SECONDS", 0)
    receiver.status = 302
    async with durable(**receiver.settings) as world:
        await world.ann.tab().say("refund A")
        await eventually(lambda: is_empty(world.store))
    assert ("HTTP 302" in caplog.text, "given up" in caplog.text, len(receiver.requests)) == (True, True, 1)


async def test_a_receiver_that_hangs_delays_nobody(receiver):
    receiver.flowing.clear()
    async with durable(**receiver.settings) as world:
        for order in range(20):
            assert str(order) in (await (await world.ann.tab().say(f"pay {order}")).answer()).text
        receiver.flowing.set()
        await eventually(lambda: len({headers["webhook-id"] for headers, _, _ in receiver.requests}) == 40)


async def test_nothing_is_told_of_a_change_until_it_is_written(receiver):
    class Choosy(Switched):
        refusals, takes_pauses = 0, False

        async def write(self, entries, *, expect=None):
            if not self.takes_pauses and any(key.startswith("pause:") for key in entries):
                self.refusals += 1
                raise StoreError("full")
            return await super().write(entries, expect=expect)

    async with durable(store=Choosy(), **receiver.settings) as world:
        await world.ann.tab().say("refund A")
        await eventually(lambda: world.store.refusals > 2)
        assert receiver.requests == []
        world.store.takes_pauses = True
        await eventually(receiver.events)
    assert len(receiver.events()) == 1


async def test_servers_on_one_store_send_only_their_own_agents_messages(receiver):
    with Receiver() as other:
        async with durable(teller, **other.settings) as first:
            await first.ann.at("teller").inbox()
            async with durable(shop, store=first.store, **receiver.settings) as second:
                await asyncio.gather(*(second.ann.tab().say(f"refund {order}") for order in range(10)))
                await eventually(lambda: is_empty(first.store))
    assert (len(receiver.events()), other.requests) == (10, [])


def test_two_replicas_send_each_message_once(receiver, tmp_path):
    with replicas("redis", tmp_path, **variables(receiver.settings)) as pair:
        for order in range(10):
            call((pair.one, pair.other)[order % 2], "POST", "shop", ask(f"hurry {order}"))
        wait_until(lambda: len(receiver.events()) >= 20)
    assert len(receiver.events()) == len({(event["type"], event["data"]["id"]) for event in receiver.events()}) == 20


def test_a_message_outlives_a_crash(receiver, tmp_path):
    env = SETTINGS | variables(receiver.settings) | {"AGUI_STORE": f"sqlite:///{tmp_path}/store.db"}
    receiver.status = 503
    receiver.flowing.clear()
    with serving(TARGET, env=env, folder=tmp_path) as served:
        call(served, "POST", "shop", ask("refund A"))
        wait_until(lambda: receiver.requests)
        served.kill()
    receiver.status = 200
    receiver.flowing.set()
    with serving(TARGET, env=env, folder=tmp_path):  # No request wakes it.
        wait_until(receiver.events)
    assert receiver.events() == [json.loads(receiver.requests[0][1])]
