"""A click answers the card that was read, with exactly the values on it."""

import pytest
from playwright.sync_api import expect

from tests.support.serving import wait_until


def point_at(screen, name):
    box = screen.button(name).bounding_box()
    return lambda: screen.page.mouse.click(box["x"] + 5, box["y"] + 5)


@pytest.mark.parametrize("how", ["withdrawn", "clicked twice"])
def test_no_other_card_comes_under_the_pointer(log_in, office, how):
    thread = office.ask("ann", 'wire {"amount": 1}')
    office.ask("bob", 'wire {"amount": 9999}')
    screen = log_in("manager").read("Wire 1?")
    click, place = point_at(screen, "Approve"), screen.rows.last.bounding_box()
    if how == "withdrawn":
        office.call("ann", "DELETE", f"/threads/{thread}")
    else:
        click()
    expect(screen.rows.first).to_contain_text("no longer waiting")
    expect(screen.cards).to_have_count(0)
    click()
    assert screen.rows.last.bounding_box() == place
    screen.read("Wire 9999?").button("Deny").click()
    expect(screen.item).to_contain_text("did not run")
    assert office.paid() == ([] if how == "withdrawn" else ["wire 1"])


@pytest.mark.parametrize("where", ["inbox", "chat"])
def test_a_card_that_another_edits_must_be_opened_again(log_in, office, where):
    screen = log_in("bob")
    screen.say('payroll {"total": 100}')
    if where == "inbox":
        screen.read("Pay 100?")
    click = point_at(screen, "Approve")
    office.approve("manager", editedArgs={"total": 9000})
    expect(screen.button("Show it as it is now")).to_be_visible()
    click()
    screen.button("Show it as it is now").click()
    expect(screen.cards.locator(".prompt")).to_have_text("Pay 9000?")
    expect(screen.cards).to_contain_text("Edited by manager")
    expect(screen.cards.locator(".difference")).to_have_text("total 100 → 9000")
    assert office.paid() == []
    screen.button("Approve").click()
    assert wait_until(office.paid) == ["payroll 9000"]


@pytest.mark.parametrize("where", ["inbox", "chat"])
def test_an_answer_to_arguments_that_have_just_been_edited_is_not_taken(log_in, office, where):
    screen = log_in("bob")
    screen.say('payroll {"total": 100}')
    if where == "inbox":
        screen.read("Pay 100?")
    screen.page.evaluate("() => { const real = fetch; fetch = (...all) => all[1].body ? real(...all) : undefined }")
    screen.page.evaluate("() => stop()")
    office.approve("manager", editedArgs={"total": 9000})
    screen.button("Approve").click()
    expect(screen.page.get_by_role("alert").filter(has_text="edited")).to_be_visible()
    expect(screen.cards.filter(has_text="Pay 100?")).to_have_count(0)
    assert office.paid() == []


def test_an_answer_that_came_too_late_says_so_in_its_place(log_in, office):
    office.ask("ann", 'wire {"amount": 2}')
    screen = log_in("manager").read("Wire 2?")

    def overtake(route):
        if route.request.method == "POST":
            office.approve("manager")
        route.continue_()

    screen.page.route("**/interrupts/*", overtake)
    screen.button("Deny").click()
    expect(screen.item).to_contain_text("Approved by manager")
    expect(screen.item.get_by_role("alert")).to_contain_text("Your answer was not taken.")
    expect(screen.item.get_by_role("alert")).to_be_in_viewport()


@pytest.mark.parametrize("rest", ["Deny all", "Cancel all"])
def test_refusing_all_takes_back_an_approval(log_in, office, rest):
    screen = log_in("ann")
    screen.say('pay {"amount": 1}; pay {"amount": 2}')
    screen.button("Approve", screen.cards.first).click()
    screen.press(rest)
    assert office.paid() == []


def test_after_an_outage_only_the_cards_say_what_is_sent(log_in, office):
    screen = log_in("ann")
    screen.say('pay {"amount": 1}; pay {"amount": 2}')
    screen.page.route("**/agents/*", lambda route: route.fulfill(status=503, json={}), times=1)
    screen.press("Approve all")
    expect(screen.cards).to_have_count(2)
    expect(screen.button("Retry")).to_have_count(0)
    screen.button("Deny", screen.cards.first).click()
    screen.press("Approve all")
    assert office.paid() == ["pay 2 'urgent' None"]


def test_a_cleared_or_half_typed_field_gives_no_hidden_value(log_in, office):
    screen = log_in("ann")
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
    assert office.paid() == ["pay 6 '' 2027-01-02"]


def test_another_key_shows_nothing_of_the_last_persons(log_in):
    screen = log_in("ann")
    screen.say('pay {"amount": 7, "note": "only for Ann"}')
    screen.box.fill("only for Ann")
    screen.read("Allow pay?").view("Chat").sign_in("bob")
    assert "only for Ann" not in screen.page.locator("body").text_content()
    expect(screen.box).to_have_value("")
    screen.say("hello")
    assert [message["content"] for message in screen.bodies()[-1]["messages"]] == ["hello"]
    expect(screen.sign_in("ann").box).to_have_value("only for Ann")
    expect(screen.cards).to_have_count(1)


def test_a_card_that_cannot_be_edited_shows_the_defaults_that_will_run(talk_to):
    screen = talk_to("tools")
    screen.say('bonus {"to": "ann"}')
    expect(screen.cards).to_contain_text("amount5000")
    screen.press("Approve")
    expect(screen.reply).to_contain_text("Paid 5000 to ann")
