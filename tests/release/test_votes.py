"""The release knows nothing of votes, so it must run no call that waits for some, or that one has stopped."""

import httpx
import pytest

from tests.release.conftest import APP
from tests.release.pauses import Kind, Tab, calls

COUNTING = APP.replace("Approval(approver=lambda: True)", "Approval(approver=lambda: True, count=2)")
IN_PARTS = APP.replace("approver=lambda: True", "approver=lambda caller, amount: caller.id != 'meg' or amount == 1")
only_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def credits(*amounts):
    return Kind(lambda order: calls(*(("credit", {"order": order, "amount": amount}) for amount in amounts)))


@only_sqlite
async def test_a_pause_that_needs_two_people_is_stale_there(shop, settings):
    settings = settings | {"AGUI_DURABLE": 1}
    with shop.serve(released=True, **settings) as old, shop.serve(source=COUNTING, **settings) as new:
        for pausing, answering in ((new, old), (old, new)):
            tab = await Tab(credits(5)).pause(pausing)
            refused = await tab.answer(answering)
            assert (refused.turn.wire_events[-1].get("code"), shop.paid(tab)) == ("stale", [])


@only_sqlite
def test_a_batch_with_a_denied_part_cannot_be_approved_whole_there(shop, settings):
    settings = settings | {"AGUI_DURABLE": 1, "AGUI_API_KEYS": "ann:key-of-ann,meg:key-of-meg"}
    with (
        shop.serve(released=True, source=IN_PARTS, **settings) as old,
        shop.serve(source=IN_PARTS, **settings) as new,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):

        def call(who, replica, path, body=None):
            headers = {"Authorization": f"Bearer key-of-{who}"}
            return http.request("POST" if body else "GET", replica.agent_url("desk") + path, json=body, headers=headers)

        tab = Tab(credits(1, 2))
        message = {"id": "m", "role": "user", "content": tab.kind.message(tab.order)}
        call("ann", new, "", {"threadId": tab.order, "runId": "r", "messages": [message]})
        ids = [item["id"] for item in call("ann", new, "/interrupts").json()["interrupts"]]
        path = f"/interrupts/{ids[0]}"
        assert call("meg", new, path, {"status": "resolved", "payload": False}).json()["waiting"] == 1
        resume = [{"interruptId": name, "status": "resolved", "payload": True} for name in ids]
        assert (call("ann", old, path, {"resume": resume}).status_code, shop.paid(tab)) == (409, [])
        run = call("ann", new, path, {"resume": resume[1:]}).json()["runId"]
        call("ann", new, f"?runId={run}")
        assert shop.paid(tab) == [2]
