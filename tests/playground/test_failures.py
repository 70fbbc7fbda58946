"""Stops, lost connections and refusals: each is explained, and none jams the thread or repeats a tool."""

import pytest
from playwright.sync_api import expect

from tests.support.serving import serving, wait_until


@pytest.fixture
def tools(talk_to):
    return talk_to("tools")


def test_stop_ends_a_run_that_shows_its_progress(tools):
    tools.start("hang")
    expect(tools.calls).to_contain_text("Hanging")
    expect(tools.calls.get_by_role("progressbar")).to_have_attribute("value", "2")
    tools.button("Stop").click()
    expect(tools.log).to_contain_text("Stopped.")
    expect(tools.calls.locator(".badge")).to_have_text("no result")

    def tool_was_cancelled():
        tools.say('count {"name": "hang ended"}')
        return tools.reply.inner_text().strip() == "count is 1"

    wait_until(tool_was_cancelled)


def test_an_approved_tool_outlives_a_stop_and_its_result_comes_with_the_next_message(tools, talk_to):
    tools.say("slow")
    tools.button("Approve").click()
    expect(tools.calls).to_contain_text("Waiting for release")
    tools.page.keyboard.press("Escape")
    expect(tools.log).to_contain_text("Stopped.")
    expect(tools.calls.locator(".badge")).to_have_text("outcome unknown")
    expect(tools.cards).to_have_count(0)

    talk_to("tools").say("release")
    tools.say("hello")
    expect(tools.calls).to_contain_text("slow work done")
    expect(tools.reply).to_have_text("Hello.")
    expect(tools.error).to_have_count(0)


def test_a_cut_off_stream_keeps_what_came_until_it_is_retried(tools):
    tools.stub_next_run(
        {"type": "RUN_STARTED", "threadId": "t", "runId": "r"},
        {"type": "TEXT_MESSAGE_START", "messageId": "m"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "Half a"},
        tail='data: {"type": "TEXT_MESS',
    )
    tools.say("hello")
    expect(tools.error).to_contain_text("The stream ended before the run did.")
    expect(tools.reply).to_have_text("Half a")

    tools.press("Retry")
    expect(tools.log.locator("> *")).to_have_text(["hello", "Hello."])


def test_retrying_a_resume_whose_reply_was_lost_does_not_run_the_tool_again(tools):
    tools.say('store {"text": "once"}')
    tools.lose_next_reply()
    tools.press("Approve")
    tools.press("Retry")
    expect(tools.reply).to_contain_text('"executions":1')


def test_a_failed_run_shows_its_error(tools):
    tools.say("fail")
    expect(tools.error).to_be_visible()
    expect(tools.button("Retry")).to_be_visible()
    tools.say("hello")
    expect(tools.reply).to_have_text("Hello.")
    expect(tools.button("Retry")).to_have_count(0)


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ({"status": 502, "body": "<h1>Bad gateway</h1>"}, "status 502"),
        ({"content_type": "text/html", "body": "<p>Please log in"}, "not an event stream"),
        ({"status": 429, "headers": {"Retry-After": "3"}, "json": {"error": {"message": "Busy."}}}, "Busy. Retry in 3"),
    ],
)
def test_what_is_not_a_stream_is_explained(tools, reply, shown):
    tools.page.route("**/agents/tools", lambda route: route.fulfill(**reply), times=1)
    tools.say("hello")
    expect(tools.error).to_contain_text(shown)


def test_a_pause_and_its_edit_survive_the_server_being_down(visit):
    with serving() as served:
        screen = visit(served.url)
        screen.say("Refund order A1")
        screen.field("Amount").fill("7")
        served.kill()
        screen.press("Approve")
        expect(screen.page.locator(".batch").get_by_role("alert")).to_have_text("The server cannot be reached.")
        expect(screen.field("Amount")).to_have_value("7")

        served.start()
        screen.press("Approve")
        expect(screen.reply).to_contain_text("I refunded $7")


def test_a_server_with_keys_asks_for_one(visit):
    key = "a-long-enough-key-for-ann"
    with serving(env={"AGUI_API_KEYS": f"ann:{key}"}) as served:
        screen = visit(served.url)
        field = screen.field("API key")
        expect(screen.page.get_by_role("alert")).to_have_text("This server needs an API key.")
        expect(field).to_be_focused()
        for typed, complaint in (("wrong", "does not accept this API key"), ("ключ", "a header cannot carry")):
            field.fill(typed)
            field.press("Enter")
            expect(screen.page.get_by_role("alert")).to_contain_text(complaint)
        field.fill(key)
        field.press("Enter")
        screen.say("Refund order A1")

        field.fill("revoked")
        field.press("Enter")
        expect(screen.cards).to_have_count(0)
        expect(screen.page.get_by_role("alert")).to_contain_text("does not accept this API key")
        field.fill(key)
        field.press("Enter")
        expect(screen.cards).to_have_count(1)
        screen.press("Approve")
        expect(screen.reply).to_contain_text("I refunded")

        screen.page.reload()
        expect(screen.reply).to_contain_text("I refunded")
        assert not any(key in request.url for request in screen.requests)


def test_a_server_set_to_the_tanstack_dialect_with_no_snapshots(visit):
    with serving(env={"AGUI_DIALECT": "tanstack", "AGUI_SNAPSHOTS": "0"}) as served:
        screen = visit(served.url)
        screen.say("Refund order A1")
        screen.field("Amount").fill("0.001")
        screen.press("Approve")
        expect(screen.fault_beside("Amount")).to_contain_text("2 decimal places")
        screen.field("Amount").fill("3")
        screen.press("Approve")
        expect(screen.reply).to_contain_text("I refunded $3")
        expect(screen.calls.locator(".row").first).to_contain_text("amount3")


def test_a_message_entered_before_the_agents_are_known_is_sent_once_they_are(visit, playground_server):
    screen = visit("about:blank")
    held = []
    screen.page.route("**/agents", lambda route: held.append(route))
    with screen.page.expect_request("**/agents"):
        screen.page.goto(playground_server.url)
    screen.box.fill("Where is order A1?")
    screen.box.press("Enter")
    held[0].continue_()
    expect(screen.reply).to_contain_text("is delivered")
