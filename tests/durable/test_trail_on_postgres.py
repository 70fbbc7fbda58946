"""The audit trail and the outbox, between two servers on one PostgreSQL."""

from agui.stores import PostgresStore
from tests.durable.people import durable, eventually
from tests.support.outside import Receiver
from tests.support.postgres_server import PostgresServer


async def test_entries_and_messages_outlive_their_server_and_their_threads():
    with PostgresServer() as postgres, Receiver() as receiver:
        settings = {"auditors": "bob", "audit_retention": 7 * 365 * 86400, **receiver.settings}
        stores = [PostgresStore(postgres.url, timeout=60) for _ in range(2)]
        receiver.status = 503
        async with durable(store=stores[0], **settings) as world:
            tab = await world.ann.tab("denied").say("refund 900")
            await world.manager.decide(*await world.manager.inbox(), {"approved": False, "reason": "fraud"})
            await world.ann.settled(tab.thread)
            await world.ann.call("DELETE", tab.path)
            await (await world.ann.tab("paid").say("pay A")).answer()
            await world.ann.tab("late").say("hurry B")
            await eventually(lambda: receiver.requests)
        receiver.status = 200
        async with durable(store=stores[1], **settings) as world:
            await world.bob.inbox()
            await eventually(lambda: len({(event["type"], event["data"]["id"]) for event in receiver.events()}) == 6)
            late, paid, denied = (await world.bob.get("/decisions"))["decisions"]
            assert (await world.bob.get("/decisions", person="manager", toolName="refund"))["decisions"] == [denied]
        for store in stores:
            await store.close()
    assert (late["via"], paid["answers"][0]["outcome"]) == ("expired", "ran")
    (denial,) = denied["answers"]
    assert (denial["arguments"], denial["payload"]["reason"]) == ('{"order": "900"}', "fraud")
    endings = {event["data"]["threadId"]: event["data"]["ending"] for event in receiver.events("pause.closed")}
    assert endings == {"denied": "answered", "paid": "answered", "late": "expired"}
