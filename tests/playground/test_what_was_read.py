"""A click answers the card that was read, with exactly the values on it."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.playground.test_inbox import key_of, open_inbox
from tests.support.serving import serving

APP = """
from datetime import date
from agui import Agent, Approval
from agui.models import ScriptedModel, ToolCall

def script(request):
    last = request.messages[-1]
    calls = [ToolCall(*call.split(" ", 1)) for call in last["content"].split("; ") if last["role"] == "user"]
    return calls or "Done."

tools = Agent("tools", model=ScriptedModel(script))

def paid(*what):
    with open("paid", "a") as file:
        print(*what, file=file)

@tools.tool(approval=Approval(approver=lambda caller: caller.id == "manager"))
def wire(amount: int) -> None:
    paid("wire", amount)

@tools.tool(approval=True)
def pay(amount: int = 500, note: str = "urgent", due: date | None = None) -> None:
    paid("pay", amount, repr(note), due)
"""


@pytest.fixture(scope="module")
def server():
    keys = ",".join(f"{caller}:{key_of(caller)}" for caller in ("ann", "bob", "manager"))
    with serving("app.py:tools", source=APP, env={"AGUI_DURABLE": "1", "AGUI_API_KEYS": keys}) as served:
        yield served


@pytest.fixture
def paid(server):
    path = server.folder / "paid"
    path.write_text("")
    return lambda: path.read_text().splitlines()


def sign_in(screen, caller):
    screen.field("API key").fill(key_of(caller))
    screen.field("API key").press("Enter")
    return screen.choose("tools")


def as_caller(server, caller):
    headers = {"Authorization": f"Bearer {key_of(caller)}"}
    return httpx.Client(base_url=server.agent_url("tools"), headers=headers, trust_env=False)


@pytest.mark.parametrize("how", ["withdrawn", "clicked twice"])
def test_no_other_card_slides_under_the_pointer(visit, server, paid, how):
    for caller, amount in (("ann", 1), ("bob", 9999)):
        message = {"id": "m", "role": "user", "content": f'wire {{"amount": {amount}}}'}
        as_caller(server, caller).post("", json={"threadId": how, "runId": how, "messages": [message]})
    screen = sign_in(visit(server.url), "manager")
    inbox = open_inbox(screen)
    expect(screen.cards).to_have_count(2)
    box, second = screen.button("Approve", screen.cards.first).bounding_box(), screen.cards.last.bounding_box()
    if how == "withdrawn":
        as_caller(server, "ann").delete(f"/threads/{how}")
    else:
        screen.page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(screen.cards).to_have_count(1, timeout=30_000)
    screen.page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert screen.cards.last.bounding_box() == second
    screen.button("Deny").click()
    expect(inbox).to_contain_text("Nothing is waiting for you.")
    assert paid() == ([] if how == "withdrawn" else ["wire 1"])


def test_an_answer_that_came_too_late_says_so_in_its_place(visit, server, paid):
    message = {"id": "m", "role": "user", "content": 'wire {"amount": 2}'}
    as_caller(server, "ann").post("", json={"threadId": "late", "runId": "late", "messages": [message]})
    screen, other = sign_in(visit(server.url), "manager"), as_caller(server, "manager")
    inbox = open_inbox(screen)
    expect(screen.cards).to_have_count(1)
    screen.page.route("**/interrupts", lambda route: route.fulfill(status=503, json={}))
    (item,) = other.get("/interrupts").json()["interrupts"]
    other.post(f"/interrupts/{item['id']}", json={"status": "resolved", "payload": True})
    screen.button("Deny").click()
    expect(inbox.locator(".inbox-entry")).to_contain_text("Your answer was not taken.")


@pytest.mark.parametrize("rest", ["Deny all", "Cancel all"])
def test_refusing_all_takes_back_an_approval(visit, server, paid, rest):
    screen = sign_in(visit(server.url), "ann")
    screen.say('pay {"amount": 1}; pay {"amount": 2}')
    screen.button("Approve", screen.cards.first).click()
    screen.press(rest)
    assert paid() == []


def test_after_an_outage_only_the_cards_say_what_is_sent(visit, server, paid):
    screen = sign_in(visit(server.url), "ann")
    screen.say('pay {"amount": 1}; pay {"amount": 2}')
    screen.page.route("**/agents/*", lambda route: route.fulfill(status=503, json={}), times=1)
    screen.press("Approve all")
    expect(screen.cards).to_have_count(2)
    expect(screen.button("Retry")).to_have_count(0)
    screen.button("Deny", screen.cards.first).click()
    screen.press("Approve all")
    assert paid() == ["pay 2 'urgent' None"]


def test_a_cleared_or_half_typed_field_gives_no_hidden_value(visit, server, paid):
    screen = sign_in(visit(server.url), "ann")
    screen.say('pay {"amount": 5}')
    screen.field("Amount").fill("")
    screen.field("Note").fill("")
    screen.field("Due").press_sequentially("12")
    screen.button("Approve").click()
    expect(screen.fault_beside("Amount")).to_contain_text("Enter a value")
    expect(screen.fault_beside("Due")).to_contain_text("Finish the date")
    screen.field("Amount").fill("6")
    screen.field("Due").fill("2027-01-02")
    screen.press("Approve")
    assert paid() == ["pay 6 '' 2027-01-02"]


def test_another_key_starts_another_chat(visit, server):
    screen = sign_in(visit(server.url), "ann")
    screen.say('pay {"amount": 7, "note": "only for Ann"}')
    expect(sign_in(screen, "bob").log).not_to_contain_text("only for Ann")
    expect(screen.cards).to_have_count(0)
