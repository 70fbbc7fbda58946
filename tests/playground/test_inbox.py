"""Where approvers work: the inbox, and the decisions."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.serving import wait_until

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


def test_a_stateless_server_has_no_inbox(talk_to):
    screen = talk_to("demo")
    screen.say("Refund order A1")
    expect(screen.page.get_by_role("button", name="Inbox")).to_have_count(0)
    assert not any("interrupts" in request.url for request in screen.requests)


def test_a_batch_is_answered_in_the_inbox_and_the_chat_follows(log_in, office):
    screen = log_in("ann")
    screen.say('pay {"amount": 1}; pay {"amount": 2}')
    expect(screen.button("Inbox 2")).to_be_visible()
    screen.read("and 1 more").field("Amount", screen.cards.first).fill("9")
    screen.button("Refresh").click()
    screen.button("Approve all").click()
    expect(screen.inbox).to_contain_text("Nothing is waiting for you.")
    expect(screen.view("Chat").reply).to_contain_text("Done: pay 2")
    expect(screen.cards).to_have_count(0)
    assert sorted(office.paid()) == ["pay 2 'urgent' None", "pay 9 'urgent' None"]


def test_an_item_has_its_conversation_and_then_its_outcome(log_in, office):
    ann = log_in("ann")
    ann.say("The customer was charged twice")
    ann.say('wire {"amount": 900}')
    manager = log_in("manager").read("Wire 900?")
    expect(manager.item).to_contain_text("Request from ann")
    expect(manager.item).to_contain_text("The customer was charged twice")
    manager.field("Amount").fill("450")
    expect(manager.cards.locator(".difference")).to_have_text("amount 900 → 450")
    manager.button("Approve").click()
    expect(manager.item.locator(".decision .badge")).to_have_text("ran")
    expect(ann.calls).to_contain_text("Edited by manager. Approved by manager")
    expect(ann.calls.locator(".difference")).to_have_text("amount 900 → 450")
    assert office.paid() == ["wire 450"]


def test_votes_so_far_show_everywhere_and_keep_what_is_typed(log_in, office):
    ann = log_in("ann")
    ann.say('payroll {"total": 5}')
    bob, manager = (log_in(caller).read("Pay 5?") for caller in ("bob", "manager"))
    manager.field("Reason").fill("half typed")
    bob.button("Approve").click()
    for screen in (ann, bob, manager):
        expect(screen.cards).to_contain_text("Needs 2 approvals. Approved by bob.")
    expect(bob.button("Approve")).to_have_count(0)
    expect(manager.rows).to_contain_text("1 of 2")
    expect(manager.field("Reason")).to_have_value("half typed")
    manager.button("Approve").click()
    expect(ann.calls).to_contain_text("Approved by bob, manager")
    assert office.paid() == ["payroll 5"]


def test_each_approver_answers_their_own_part(log_in, office):
    office.ask("ann", 'wire {"amount": 3}; ship {"order": "A"}')
    bob = log_in("bob").read("Allow ship?")
    bob.button("Approve").click()
    expect(bob.item).to_contain_text("Others have yet to answer.")
    ann = log_in("ann").read("Wire 3?")
    expect(ann.cards.last).to_contain_text("Approved by bob")
    expect(ann.item.locator(".batch").get_by_role("button")).to_have_text(["Cancel all"])
    log_in("manager").read("Wire 3?").button("Approve").click()
    wait_until(lambda: sorted(office.paid()) == ["ship A", "wire 3"])


def test_the_requester_cancels_in_the_inbox(log_in, office):
    office.ask("ann", 'wire {"amount": 3}')
    ann = log_in("ann").read("Wire 3?")
    expect(ann.cards.get_by_role("button")).to_have_text(["Cancel"])
    ann.button("Cancel").click()
    expect(ann.item).to_contain_text("Cancelled by ann")
    assert office.call("manager", "GET", "/interrupts").json() == {"interrupts": []}


def test_search_and_filters(log_in, office):
    for caller, text in (
        ("ann", 'ship {"order": "Crate"}'),
        ("bob", 'wire {"amount": 7}'),
        ("bob", 'tip {"amount": 8}'),
    ):
        office.ask(caller, text)
    bob = log_in("bob").view("Inbox")
    shown = bob.rows.locator(".subject")
    for label, choice, subjects in (
        ("Show", "For me to answer", ["Allow ship?", "Allow tip?"]),
        ("Show", "My requests", ["Wire 7?", "Allow tip?"]),
        ("Tool", "tip", ["Allow tip?"]),
        ("Show", "All", ["Allow tip?"]),
        ("Tool", "Any tool", ["Allow ship?", "Wire 7?", "Allow tip?"]),
    ):
        bob.field(label, bob.inbox).select_option(label=choice)
        expect(shown).to_have_text(subjects)
    bob.field("Search").fill("crate ANN")
    expect(shown).to_have_text(["Allow ship?"])
    expect(bob.inbox).to_contain_text("1 of 3 waiting")


def test_a_row_with_no_message_of_its_own_shows_its_arguments(log_in, office):
    office.ask("ann", 'refund {"account": "A", "amount": 19.90}')
    office.ask("ann", 'wire {"amount": 7}')
    rows = log_in("ann").view("Inbox").rows
    expect(rows.locator(".summary")).to_have_text(['account: "A", amount: 19.90', ""])


@pytest.mark.parametrize("how", ["answered", "deleted"])
def test_an_item_that_goes_while_it_is_read_says_so_plainly(log_in, office, how):
    thread = office.ask("ann", 'wire {"amount": 7}')
    manager = log_in("manager").read("Wire 7?")
    if how == "answered":
        office.approve("manager")
    else:
        office.call("ann", "DELETE", f"/threads/{thread}")
    expect(manager.item).to_contain_text("This item is no longer waiting")


def test_a_click_opens_a_row_whose_link_is_not_laid_out_yet(log_in, office):
    office.ask("ann", 'wire {"amount": 7}')
    manager = log_in("manager").view("Inbox")
    manager.inbox.locator("li").dispatch_event("click")
    expect(manager.cards.locator(".prompt")).to_have_text("Wire 7?")


def test_each_item_has_a_link_that_survives_a_reload(log_in, office):
    for amount in (1, 2):
        office.ask("ann", f'wire {{"amount": {amount}}}')
    screen = log_in("manager").read("Wire 2?")
    screen.page.wait_for_url(screen.rows.last.get_attribute("href"))
    screen.page.reload()
    expect(screen.cards.locator(".prompt")).to_have_text("Wire 2?")


def test_the_keyboard_alone_works_through_the_inbox(log_in, office):
    for amount in (1, 2, 3):
        office.ask("ann", f'wire {{"amount": {amount}}}')
    screen = log_in("manager").view("Inbox")
    expect(screen.rows).to_have_count(3)
    screen.field("Tool", screen.inbox).focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        screen.page.keyboard.press(key)
    expect(screen.cards.locator(".prompt")).to_have_text("Wire 2?")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        screen.page.keyboard.press(key)
    expect(screen.item).to_contain_text("Your answer was taken.")
    screen.page.keyboard.press("Escape")
    expect(screen.rows.nth(1)).to_be_focused()
    assert wait_until(office.paid) == ["wire 2"]


def test_a_phone_shows_the_list_or_the_item_and_an_outage_beside_the_buttons(log_in, office):
    office.ask("ann", 'wire {"amount": 1}')
    phone = log_in("manager", **PHONE).read("Wire 1?")
    expect(phone.rows).to_have_count(0)
    phone.page.context.set_offline(True)
    phone.button("Approve").tap()
    expect(phone.item.locator(".batch").get_by_role("alert")).to_be_in_viewport(ratio=1)
    phone.page.context.set_offline(False)
    phone.button("Deny").tap()
    expect(phone.item).to_contain_text("Denied by manager")
    phone.button("← All items").tap()
    expect(phone.rows).to_have_count(1)
    assert office.paid() == []


def test_two_thousand_items_keep_their_place_and_the_focus_through_an_outage(log_in, office):
    with ThreadPoolExecutor(8) as pool:
        threads = list(pool.map(lambda amount: office.ask("ann", f'wire {{"amount": {amount}}}'), range(2000)))
    screen = log_in("manager").view("Inbox")
    expect(screen.inbox).to_contain_text("2000 waiting")
    rows = screen.inbox.locator("li")
    row = rows.filter(has_text="Wire 1500?")
    row.click()
    screen.field("Reason").fill("Too")
    place = row.bounding_box()
    screen.page.context.set_offline(True)
    expect(screen.item.get_by_role("alert")).to_contain_text("cannot be reached")
    office.call("ann", "DELETE", f"/threads/{threads[3]}")
    screen.page.context.set_offline(False)
    expect(screen.inbox).to_contain_text("1999 waiting")
    screen.page.keyboard.type(" much")
    expect(screen.field("Reason")).to_have_value("Too much")
    assert row.bounding_box() == place
    screen.field("Search").fill("wire 1999")
    expect(screen.inbox.locator("li:not([hidden]) .subject")).to_contain_text(["Wire 1999?"])


def test_decisions_say_who_decided_and_what_came_of_it(log_in, office):
    office.ask("ann", 'wire {"amount": 1}')
    office.approve("manager", approved=False, reason="<b>No</b>")
    office.ask("ann", 'ship {"order": "A"}')
    office.approve("bob")
    ann = log_in("ann").view("Decisions")
    entries = ann.page.locator(".decision")
    expect(entries.locator(".verdict")).to_have_text(["Approved by bob", "Denied by manager: <b>No</b>"])
    expect(entries.locator(".badge")).to_have_text(["ran", "did not run"])
    ann.field("Person").fill("manager")
    expect(entries.locator("code")).to_have_text(["wire"])


def test_a_denial_after_an_edit_shows_what_was_denied(log_in, office):
    office.ask("ann", 'payroll {"total": 100}')
    office.approve("manager", editedArgs={"total": 9000})
    office.approve("bob", approved=False)
    entry = log_in("ann").view("Decisions").page.locator(".decision")
    expect(entry).to_contain_text("Edited by manager. Denied by bob")
    expect(entry.locator("dd")).to_have_text("9000")
    expect(entry.locator(".difference")).to_have_text("total 100 → 9000")


def test_a_remembered_approval_is_listed_until_it_is_revoked(log_in, office):
    ann = log_in("ann")
    ann.say('tip {"amount": 1}')
    ann.page.get_by_label("Do not ask me again about this tool in this chat").check()
    ann.press("Approve")
    ann.say('tip {"amount": 2}')
    expect(ann.calls.last).to_contain_text("Approved by ann earlier, and remembered")
    ann.view("Decisions").button("Revoke").click()
    expect(ann.page.locator(".grants")).to_contain_text("Revoked")
    ann.view("Chat").say('tip {"amount": 3}')
    expect(ann.cards).to_have_count(1)
    assert office.paid() == ["tip 1", "tip 2"]
