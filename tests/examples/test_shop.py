"""examples/shop, with its own settings and provider."""

import csv
import subprocess

import pytest

from tests.examples.running import EXAMPLES, uvicorn
from tests.server.wire import ask, events_of, http
from tests.support.outside import Receiver, variables
from tests.support.serving import AGUI, environment, serving, wait_until


class Shop:
    def __init__(self, provider, served, receiver):
        self.served, self.receiver = served, receiver
        self.tokens = {name: http.get(f"{provider.url}/token/{name}").text for name in ("cleo", "meg", "max", "audrey")}

    def call(self, who, method, path="", body=None):
        headers = {"Authorization": f"Bearer {self.tokens[who]}"}
        return http.request(method, self.served.agent_url("shop") + path, json=body, headers=headers)

    def request(self, who, text, thread):
        """The item's id, as a manager is told of it."""
        events_of(self.call(who, "POST", body=ask(text, threadId=thread)))
        opened = lambda: [event["data"] for event in self.receiver.events("pause.opened")]  # noqa: E731
        return wait_until(lambda: [item["id"] for item in opened() if item["threadId"] == thread])[0]

    def decide(self, who, item, **payload):
        return self.call(who, "POST", f"/interrupts/{item}", {"status": "resolved", "payload": payload})

    def agui(self, who, *arguments):
        env = environment({"AGUI_URL": self.served.url, "AGUI_INBOX_KEY": self.tokens[who]})
        return subprocess.check_output([*AGUI, *arguments], env=env, text=True)

    def audited(self, thread):
        (row,) = csv.DictReader(self.agui("audrey", "decisions", "--csv", "--thread", thread).splitlines())
        return row


@pytest.fixture(scope="module")
def shop():
    env = dict(line.split("=", 1) for line in (EXAMPLES / "shop/settings.env").read_text().split())
    with uvicorn("shop", "provider:app") as provider, Receiver() as receiver:
        env["AGUI_JWT_JWKS_URL"] = env["AGUI_JWT_JWKS_URL"].replace("http://127.0.0.1:9000", provider.url)
        with serving(EXAMPLES / "shop/shop.py", env=env | variables(receiver.settings)) as served:
            yield Shop(provider, served, receiver)


def test_a_large_refund_takes_two_managers(shop):
    item = shop.request("cleo", "Refund 1500 for B2", "large")
    assert [shop.decide(who, item, approved=True).status_code for who in ("cleo", "audrey")] == [403, 404]
    assert shop.decide("meg", item, approved=True).json()["waiting"] == 1
    assert "Refunded" not in shop.call("cleo", "GET", "/threads/large").text
    shop.agui("max", "interrupts", "approve", item)
    wait_until(lambda: "Refunded 1500 for B2, as cleo asked" in shop.call("cleo", "GET", "/threads/large").text)
    row = shop.audited("large")
    assert (row["requester"], row["approvedBy"], row["outcome"]) == ("cleo", '["meg","max"]', "ran")


def test_a_manager_needs_the_other_and_cannot_erase_a_denial(shop):
    item = shop.request("meg", "Refund 900 for A1", "own")
    assert shop.decide("meg", item, approved=True).status_code == 403
    assert shop.decide("max", item, approved=False, reason="fraud").status_code == 202
    assert shop.call("meg", "DELETE", "/threads/own").status_code == 204
    row = shop.audited("own")
    assert (row["decidedBy"], row["reason"], row["outcome"], "900" in row["arguments"]) == (
        "max",
        "fraud",
        "not-run",
        True,
    )
    assert shop.call("cleo", "GET", "/decisions?threadId=own").json() == {"decisions": []}
