"""Chats outlast the page and the server, and a wait always ends."""

import pytest
from playwright.sync_api import expect

from tests.support.serving import wait_until

WAITING = "Waiting for an approver"
PIXEL = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")


def test_chats_survive_a_reload_and_a_restart_and_are_each_persons_own(log_in, office):
    ann = log_in("ann")
    ann.say('pay {"amount": 1}')
    ann.button("New chat").click()
    ann.say("hello")
    office.served.kill()
    office.served.start()
    ann.page.reload()
    expect(ann.reply).to_have_text("Hello.")
    expect(ann.chats).to_have_text(["hello", 'pay {"amount": 1}'])
    elsewhere = log_in("ann")
    elsewhere.chats.last.click()
    elsewhere.press("Approve")
    assert office.paid() == ["pay 1 'urgent' None"]
    expect(ann.sign_in("bob").page.get_by_text("Your chats will be listed here.")).to_be_visible()


def test_the_tab_keeps_the_chats_of_a_server_that_keeps_none(talk_to):
    screen = talk_to("tools")
    screen.say('store {"text": "kept by the tab"}')
    screen.button("New chat").click()
    screen.say("hello")
    screen.page.reload()
    expect(screen.reply).to_have_text("Hello.")
    screen.chats.last.click()
    screen.press("Approve")
    screen.page.reload()
    expect(screen.reply).to_contain_text('"executions":1')
    expect(screen.cards).to_have_count(0)


def test_a_second_tab_follows_the_first(log_in):
    first, second = log_in("ann"), log_in("ann")
    first.say("one")
    second.chats.click()
    first.say("two")
    expect(second.log.locator(".user")).to_have_text(["one", "two"])
    second.say("three")
    expect(first.log.locator(".user")).to_have_text(["one", "two", "three"])


def test_a_wait_ends_though_requests_fail_meanwhile(log_in, office):
    ann = log_in("ann")
    ann.say('wire {"amount": 9}')
    expect(ann.cards).to_contain_text(WAITING)
    expect(ann.cards.get_by_role("button")).to_have_text(["Cancel"])
    office.served.kill()
    expect(ann.page.locator("#trouble")).to_contain_text("may be out of date")
    office.served.start()
    office.approve("manager", approved=False, reason="Not today")
    expect(ann.calls).to_contain_text("Denied by manager: Not today")
    expect(ann.cards).to_have_count(0)
    expect(ann.page.locator("#trouble")).to_be_empty()


@pytest.mark.parametrize(("how", "said"), [("expiry", "no longer waiting"), ("deletion", "has been deleted")])
def test_a_wait_ends_with_no_answer(log_in, office, how, said):
    ann = log_in("ann")
    ann.say("hurry {}" if how == "expiry" else 'wire {"amount": 1}')
    expect(ann.cards).to_contain_text(WAITING)
    if how == "deletion":
        office.call("ann", "DELETE", f"/threads/{ann.bodies()[0]['threadId']}")
    expect(ann.log).to_contain_text(said)
    expect(ann.cards).to_have_count(0)
    ann.say("hello", runs=2 if how == "expiry" else 1)  # The first of two closes the expired call.
    expect(ann.log).to_contain_text("Hello.")
    expect(ann.error).to_have_count(0)
    assert office.paid() == []


def test_a_wait_ends_when_the_server_dies_in_the_tool(log_in, office):
    ann = log_in("ann")
    ann.say("transfer {}")
    office.approve("manager")
    expect(ann.calls).to_contain_text("At the bank")
    office.served.kill()
    office.served.start()
    expect(ann.calls).to_contain_text("Outcome unknown")
    expect(ann.button("Send")).to_be_visible()
    assert office.paid() == ["began"]


@pytest.mark.parametrize("how", ["Stop", "reload"])
def test_an_approved_tool_is_seen_to_its_end(log_in, office, how):
    ann = log_in("ann")
    ann.say("slow {}")
    ann.button("Approve").click()
    wait_until(office.paid)
    if how == "Stop":
        ann.button("Stop").click()
        expect(ann.log).to_contain_text("The run was cancelled.")
    else:
        ann.page.reload()
    expect(ann.calls.locator(".badge")).to_have_text("running")
    office.release()
    expect(ann.calls).to_contain_text("ended")


def test_a_stream_that_was_cut_off_mends_itself(log_in):
    ann = log_in("ann")
    ann.lose_next_reply()
    ann.start("hello")
    expect(ann.log.locator("> *")).to_have_text(["hello", "Hello."])
    assert len(ann.bodies()) == 1


def test_a_message_that_never_arrived_stays_until_it_is_retried(log_in):
    ann = log_in("ann")
    ann.say("one")
    ann.page.route("**/agents/office", lambda route: route.abort(), times=1)
    with ann.page.expect_request("**/threads/*"):
        ann.say("two")
    ann.press("Retry")
    expect(ann.log.locator("> *")).to_have_text(["one", "Hello.", "two", "Hello."])


def test_what_is_typed_stays_with_its_chat(log_in):
    ann = log_in("ann")
    ann.say('pay {"amount": 1}')
    ann.field("Amount").fill("77")
    ann.box.fill("a draft")
    expect(ann.choose("spare").box).to_have_value("")
    ann.page.get_by_label("Agent").select_option("office")
    expect(ann.field("Amount")).to_have_value("77")
    expect(ann.box).to_have_value("a draft")


def test_neither_a_double_click_nor_escape_in_the_inbox_stops_a_run(log_in, office):
    ann = log_in("ann")
    ann.say("slow {}")
    ann.button("Approve").click()
    ann.button("Stop").dispatch_event("click", {"detail": 2})
    ann.view("Inbox").page.keyboard.press("Escape")
    office.release()
    expect(ann.view("Chat").reply).to_have_text("Done: ended")
    assert not any(request.url.endswith("/cancel") for request in ann.requests)


def test_attachments_reach_the_model_and_survive_a_reload(log_in):
    ann = log_in("ann")
    files = [("a.gif", "image/gif", PIXEL), ("<b>.txt", "text/plain", b"abc"), ("no.txt", "text/plain", b"x")]
    files.append(("huge.bin", "application/zip", bytes(11 * 1024 * 1024)))
    ann.page.locator("#files").set_input_files([{"name": n, "mimeType": t, "buffer": b} for n, t, b in files])
    expect(ann.page.locator("#attach-fault")).to_contain_text("huge.bin is too large")
    ann.button("Remove no.txt").click()
    ann.say("Look")
    expect(ann.reply).to_have_text("Got image of 48, document of 4")
    ann.page.reload()
    expect(ann.log.locator(".attachment")).to_have_text(["a.gif", "<b>.txt"])
    expect(ann.log.locator("canvas")).to_be_visible()
