"""The playground on a durable server."""

import pytest
from playwright.sync_api import expect

from tests.support.serving import serving, wait_until

APP = """
from agui import Approval
from agui_server.demo import make_demo
from tests.playground.agents import tools

@tools.tool(approval=Approval(approver=lambda caller: caller.id == "manager"))
def wire(amount: int) -> str:
    return f"Wired {amount}"

@tools.tool(approval=Approval(approver=lambda caller: caller.id in ("bob", "manager"), count=2))
def payroll() -> str:
    return "Paid"

agents = [make_demo(), tools]
"""
CALLERS = ("ann", "bob", "cy", "di", "manager")


def key_of(caller):
    return f"a-long-enough-key-for-{caller}"


@pytest.fixture(scope="module")
def durable_server():
    keys = ",".join(f"{caller}:{key_of(caller)}" for caller in CALLERS)
    with serving("app.py:agents", source=APP, env={"AGUI_DURABLE": "1", "AGUI_API_KEYS": keys}) as served:
        yield served


@pytest.fixture
def log_in(visit, durable_server):
    def log_in(caller, agent):
        screen = visit(durable_server.url)
        screen.field("API key").fill(key_of(caller))
        screen.field("API key").press("Enter")
        return screen.choose(agent)

    return log_in


def open_inbox(screen):
    screen.page.get_by_role("button", name="Inbox").click()
    return screen.page.get_by_role("region", name="Inbox")


def test_a_stateless_server_has_no_inbox(talk_to):
    screen = talk_to("demo")
    screen.say("Refund order A1")
    expect(screen.page.get_by_role("button", name="Inbox")).to_have_count(0)
    assert not any("interrupts" in request.url for request in screen.requests)


def test_a_batch_is_answered_in_the_inbox_and_the_chat_follows(log_in):
    screen = log_in("ann", "demo")
    screen.say("Refund orders A1 and B2")
    expect(screen.button("Inbox 2")).to_be_visible()
    inbox = open_inbox(screen)
    expect(screen.cards).to_have_count(2)
    first = screen.cards.first
    screen.field("Amount", first).fill("0")
    screen.button("Approve all", inbox).click()
    expect(screen.fault_beside("Amount", first)).to_contain_text("greater than 0")
    expect(screen.cards.last).to_contain_text("Approved")

    screen.field("Amount", first).fill("9")
    screen.button("Refresh").click()
    screen.button("Approve all", inbox).click()
    expect(inbox).to_contain_text("Nothing is waiting for you.")
    screen.button("Chat").click()
    expect(screen.reply).to_contain_text("I refunded $9 for order A1")
    expect(screen.runs.last).to_contain_text("Resume from the inbox")
    expect(screen.cards).to_have_count(0)


def test_a_pause_outlives_the_page(log_in):
    screen = log_in("bob", "demo")
    screen.say("Change the delivery of order C3")
    screen.page.reload()
    inbox = open_inbox(screen)
    screen.field("Address").fill("1 Quay St")
    screen.field("morning").check()
    screen.button("Submit").click()
    expect(inbox).to_contain_text("Answered.")
    expect(screen.cards).to_have_count(0)


def test_a_manager_approves_what_the_requester_cannot(log_in):
    cy = log_in("cy", "tools")
    cy.say('wire {"amount": 900}')
    expect(cy.cards).to_contain_text("for someone else to answer")
    expect(cy.cards.locator("button:enabled")).to_have_text(["Cancel"])
    expect(open_inbox(cy)).to_contain_text("for someone else to answer")
    expect(cy.button("Approve")).to_have_count(0)
    cy.button("Chat").click()

    manager = log_in("manager", "tools")
    expect(open_inbox(manager).locator(".inbox-entry strong").first).to_have_text("cy")
    manager.button("Approve").click()
    expect(cy.reply).to_have_text("Wired 900")
    expect(cy.cards).to_have_count(0)


def test_an_approver_sees_that_theirs_is_the_last_vote(log_in):
    ann, bob, manager = (log_in(caller, "tools") for caller in ("ann", "bob", "manager"))
    ann.say("payroll {}")
    for screen in (bob, manager):
        expect(open_inbox(screen)).to_contain_text("Needs 2 approvals.")
    bob.button("Approve").click()
    expect(manager.cards).to_contain_text("Needs 2 approvals. Approved by bob.")
    manager.button("Approve").click()
    expect(ann.reply).to_have_text("Paid")


def test_retry_replays_a_run_whose_stream_was_cut_off(log_in):
    screen = log_in("di", "demo")
    screen.lose_next_reply()
    screen.say("Where is order B2?")
    screen.press("Retry")
    expect(screen.reply).to_contain_text("is delayed")
    first, second = screen.bodies()
    assert second == first


def test_stop_cancels_a_run_that_would_outlive_its_connection(log_in):
    screen = log_in("di", "tools")
    screen.start("hang")
    expect(screen.calls).to_contain_text("Hanging")
    with screen.page.expect_response("**/cancel") as cancelling:
        screen.button("Stop").click()
    assert cancelling.value.status == 202

    def tool_was_cancelled():
        screen.say('count {"name": "hang ended"}')
        return screen.reply.inner_text().strip() == "count is 1"

    wait_until(tool_was_cancelled)
