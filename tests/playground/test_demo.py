"""The demo, as a newcomer meets it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.serving import serving


@pytest.fixture
def demo(talk_to):
    return talk_to("demo")


def test_the_bare_command_serves_a_page_on_which_a_refund_is_approved(visit):
    with serving() as served:
        screen = visit(served.url)
        screen.press("Refund order A1")
        expect(screen.cards).to_contain_text("Refund $40 for order A1?")
        expect(screen.calls).to_contain_text("waiting")
        screen.press("Approve")

        expect(screen.reply).to_contain_text("I refunded $40 for order A1")
        expect(screen.calls.get_by_text('"refunded"')).to_be_visible()
        expect(screen.cards).to_have_count(0)
        assert screen.answers() == [{"status": "resolved", "payload": {"approved": True}}]
        assert {request.url.startswith(f"{served.url}/") for request in screen.requests} == {True}


def test_an_edit_runs_in_place_of_the_models_arguments(demo):
    demo.say("Refund order A1")
    demo.field("Amount").fill("25")
    demo.press("Approve")
    expect(demo.reply).to_contain_text("I refunded $25")
    expect(demo.calls).to_contain_text("edited")
    expect(demo.calls).not_to_contain_text(re.compile(r"amount40"))


def test_a_bad_edit_is_explained_beside_its_field_and_kept(demo):
    demo.say("Refund order A1")
    demo.field("Order id").fill("C3")
    demo.field("Amount").fill("lots")
    demo.button("Approve").click()
    expect(demo.fault_beside("Amount")).to_have_text("Enter a number.")
    assert len(demo.bodies()) == 1

    demo.field("Amount").fill("5.001")
    demo.press("Approve")
    expect(demo.fault_beside("Amount")).to_contain_text("2 decimal places")
    expect(demo.field("Amount")).to_be_focused()
    expect(demo.field("Order id")).to_have_value("C3")

    demo.field("Amount").fill("5")
    demo.press("Approve")
    expect(demo.reply).to_contain_text("I refunded $5 for order C3")


def test_a_denial_carries_its_reason_and_no_edit(demo):
    demo.say("Refund order A1")
    demo.field("Amount").fill("not even a number")
    demo.field("Reason").fill("It was used")
    demo.press("Deny")
    expect(demo.reply).to_contain_text("I did not make the refund")
    expect(demo.calls.locator(".badge")).to_have_text("denied")
    assert demo.answers() == [{"status": "resolved", "payload": {"approved": False, "reason": "It was used"}}]


def test_a_batch_is_sent_once_every_card_has_an_answer(demo):
    demo.say("Refund orders A1 and B2")
    first, second = demo.cards.all()
    demo.button("Deny", first).click()
    demo.button("Change", first).click()
    demo.button("Approve", first).click()
    expect(demo.page.get_by_text("1 of 2 answered")).to_be_visible()
    assert len(demo.bodies()) == 1

    demo.press("Deny", second)
    expect(demo.reply).to_contain_text("I refunded $40 for order A1")
    expect(demo.reply).to_contain_text("I did not make the refund for order B2")


def test_only_the_card_at_fault_in_a_batch_is_asked_again(demo):
    demo.say("Refund orders A1 and B2")
    first, second = demo.cards.all()
    demo.field("Amount", second).fill("0.001")
    demo.press("Approve all")
    expect(demo.fault_beside("Amount", second)).to_contain_text("2 decimal places")
    expect(first).to_contain_text("Approved")

    demo.field("Amount", second).fill("1")
    demo.press("Approve", second)
    expect(demo.reply).to_contain_text(re.compile(r"\$40 for order A1.*\$1 for order B2"))


def test_a_question_is_a_form(demo):
    demo.say("Change the delivery of order C3")
    demo.button("Submit").click()
    expect(demo.fault_beside("Slot")).to_have_text("This is required.")

    demo.field("evening").check()
    expect(demo.fault_beside("Address")).to_have_text("This is required.")

    demo.field("Address").fill("1 Quay St")
    demo.field("Address").press("Enter")
    expect(demo.reply).to_contain_text("Order C3 will go to 1 Quay St, in the evening.")


def test_an_investigation_shows_reasoning_a_subagent_markdown_and_a_countdown(demo):
    demo.say("Investigate order B2")
    expect(demo.log.get_by_text("I should read our own records")).to_be_visible()
    courier = demo.log.locator(".call .subagent")
    expect(courier.locator(".call")).to_contain_text(re.compile(r'track_parcel.*"B2".*On its way again'))
    expect(demo.reply.get_by_role("heading")).to_have_text("Order B2 is delayed")
    expect(demo.reply.get_by_role("cell", name="Sent to the wrong depot")).to_be_visible()
    timer = demo.cards.get_by_role("timer")
    expect(timer).to_have_text(re.compile(r"^[345]:\d\d left$"))
    expect(timer).not_to_have_text(timer.inner_text())

    demo.press("Approve")
    expect(demo.reply).to_contain_text("I sent a $10 voucher")
    assert demo.bodies()[-1]["state"]["case"]["order_id"] == "B2"
    assert "activity" not in {message["role"] for message in demo.bodies()[-1]["messages"]}


def test_cancelling_leaves_the_thread_usable_and_the_other_examples_at_hand(demo):
    demo.say("Refund order A1")
    demo.press("Cancel")
    expect(demo.calls.locator(".badge")).to_have_text("cancelled")
    demo.press("Where is order B2?")
    expect(demo.reply).to_contain_text("is delayed")


def test_a_new_message_cancels_the_open_pauses(demo):
    demo.say("Refund orders A1 and B2")
    demo.say("Where is order C3?")
    expect(demo.reply).to_contain_text("is being packed")
    expect(demo.cards).to_have_count(0)
    assert demo.answers() == [{"status": "cancelled"}] * 2

    demo.say("Where is order A1?")
    roles = [message["role"] for message in demo.bodies()[-1]["messages"]]
    assert roles[:5] == ["user", "assistant", "tool", "tool", "user"]


def test_the_keyboard_alone_approves_but_enter_in_a_field_does_not(demo):
    keyboard = demo.page.keyboard
    demo.say("Refund order A1")
    expect(demo.box).to_be_focused()
    demo.field("Amount").press("Enter")
    keyboard.press("Tab")
    expect(demo.button("Approve")).to_be_focused()
    assert len(demo.bodies()) == 1

    keyboard.press("Enter")
    expect(demo.reply).to_contain_text("I refunded")
    expect(demo.box).to_be_focused()
    keyboard.press("ArrowUp")
    keyboard.press("Shift+Enter")
    keyboard.type("again")
    expect(demo.box).to_have_value("Refund order A1\nagain")


def test_each_agent_keeps_its_thread_until_a_new_chat(demo):
    demo.say("Refund order A1")
    demo.choose("echo")
    expect(demo.cards).to_have_count(0)
    demo.page.get_by_label("Agent").select_option("demo")
    demo.button("Approve").click()
    expect(demo.reply).to_contain_text("I refunded")

    demo.button("New chat").click()
    expect(demo.runs).to_have_count(0)
    demo.say("Where is order A1?")
    first, *_, last = demo.bodies()
    assert last["threadId"] != first["threadId"] and len(last["messages"]) == 1


def test_a_phone_shows_one_view_at_a_time_and_nothing_spills_sideways(talk_to):
    phone = talk_to("demo", viewport={"width": 340, "height": 700}, has_touch=True, is_mobile=True)
    spills = "() => [document.documentElement, scroller, panel].filter(it => it.scrollWidth > it.clientWidth).length"
    phone.say(f"Investigate order B2 {'x' * 200}")
    expect(phone.button("Approve")).to_be_in_viewport()
    expect(phone.panel).to_be_hidden()
    assert phone.page.evaluate(spills) == 0

    phone.button("Inspector").tap()
    expect(phone.panel).to_contain_text("RUN_FINISHED")
    expect(phone.box).to_be_hidden()
    assert phone.page.evaluate(spills) == 0


def test_the_theme_follows_the_system_until_it_is_switched(talk_to):
    screen = talk_to("demo", color_scheme="dark")
    body = screen.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(19, 19, 23)")
    screen.button("Light or dark").click()
    screen.page.reload()
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
