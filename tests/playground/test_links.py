"""A webhook's link, opened in the browser."""

from playwright.sync_api import expect

from tests.durable.replicas import SETTINGS, call
from tests.durable.shop import PEOPLE, notes
from tests.server.wire import ask
from tests.support.outside import Receiver, variables
from tests.support.serving import serving, wait_until


def test_a_link_shows_its_item_alone_and_answers_nothing(visit):
    def follow(who):
        screen = visit(served.url + link)
        screen.field("API key").fill(PEOPLE[who])
        screen.field("API key").press("Enter")
        return screen, screen.page.get_by_role("region", name="Inbox")

    agents = ("tests.durable.shop:teller", "tests.durable.shop:shop")
    with Receiver() as receiver, serving(*agents, env=SETTINGS | variables(receiver.settings)) as served:
        for order in ("older", "linked"):
            call(served, "POST", "shop", ask(f"refund {order}", threadId=order))
        wait_until(lambda: len(receiver.events()) == 2)
        (link,) = {event["data"]["link"] for event in receiver.events() if event["data"]["threadId"] == "linked"}

        _, inbox = follow("bob")
        expect(inbox).to_contain_text("no longer waiting, or is not for you")

        screen, inbox = follow("manager")
        expect(screen.item).to_contain_text("refund linked")
        assert {request.method for request in screen.requests} == {"GET"}
        assert call(served, "GET", "shop/decisions").json() == {"decisions": []}

        screen.button("Approve").click()
        expect(inbox).to_contain_text("Your answer was taken.")
        assert wait_until(lambda: notes("ran", served.folder)) == ["linked"]
        screen.page.reload()
        expect(screen.item).to_contain_text("Approved by manager")
        expect(screen.cards).to_have_count(0)
        expect(screen.rows).to_have_count(1)
