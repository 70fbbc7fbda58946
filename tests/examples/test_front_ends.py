"""One scenario in each of the four pages, in Chromium. After each step the chat, the inbox and the money agree."""

import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.examples.running import uvicorn
from tests.support.browser import chromium
from tests.support.serving import wait_until
from tests.support.vite import FRONT_ENDS, VITE, packages, vite

APPS = ["copilotkit", "assistant-ui", "tanstack", "ai-sdk"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The built pages, in front of the desk."""
    packages()
    built = tmp_path_factory.mktemp("front-ends")
    subprocess.run([*VITE, "build", "--outDir", built, "--emptyOutDir", "--minify=false"], cwd=FRONT_ENDS, check=True)
    with (
        uvicorn("front-ends", "desk:app") as desk,
        vite("preview", "--outDir", built, folder=FRONT_ENDS, env={"AGENT_ORIGIN": desk.url}) as address,
    ):
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as it:
        yield it


class Tab:
    def __init__(self, browser, site, app, name):
        self.page = page = browser.new_page(viewport={"width": 1000, "height": 760})
        page.set_default_timeout(60_000)
        page.goto(f"{site}/?app={app}")
        self.press(f"As the {name}")
        expect(self.button(f"Sign out {name}")).to_be_visible()
        token = page.evaluate("JSON.parse(sessionStorage.user).token")
        self.thread = page.url.rpartition("thread=")[2]
        self._get = lambda path: httpx.get(site + path, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        self._paid_before = len(self._get("/api/payments").json())

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def say(self, text):
        box = self.page.get_by_placeholder("Message")
        expect(self.stop_button()).to_have_count(0)
        box.fill(text)
        box.press("Enter")

    def stop_button(self):
        return self.button("Stop").or_(self.page.locator("button:has(.lucide-square)"))

    def stored(self):
        return self._get(f"/agents/desk/threads/{self.thread}").json()

    def sees(self, text, *, paid, waiting=0):
        expect(self.page.get_by_text(text).last).to_be_visible()
        wait_until(lambda: "activeRun" not in self.stored(), "the run to end")
        expect(self.page.locator("form.card")).to_have_count(waiting)
        assert len(self._get(f"/agents/desk/interrupts?threadId={self.thread}").json()["interrupts"]) == waiting
        assert [item["amount"] for item in self._get("/api/payments").json()[self._paid_before :]] == paid


@pytest.mark.parametrize("app", APPS)
def test_a_day_at_the_desk(browser, site, app):
    tab = Tab(browser, site, app, "customer")
    page = tab.page

    tab.say("Refund 20")
    tab.sees("Refund $20?", paid=[], waiting=1)
    expect(page.get_by_placeholder("Answer the question above first")).to_be_disabled()
    page.reload()
    tab.press("Approve")
    tab.sees("Result: Refunded $20.", paid=[20])

    tab.say("Refund 30")
    page.get_by_label("Amount").fill("12")
    tab.press("Approve")
    tab.sees("Result: Refunded $12.", paid=[20, 12])

    for button, told in (("Deny", "denied"), ("Cancel", "cancelled")):
        tab.say("Refund 40")
        tab.press(button)
        tab.sees(re.compile(f"Result: Not run.*{told}"), paid=[20, 12])

    tab.say("Book a delivery")
    page.get_by_label("Address").fill("1 High Street")
    page.get_by_label("Slot").select_option("evening")
    tab.press("Submit")
    tab.sees("Result: Booked 1 High Street, evening.", paid=[20, 12])

    tab.say("Credit 500")
    tab.sees("Waiting for a manager", paid=[20, 12], waiting=1)
    expect(tab.button("Approve")).to_have_count(0)
    manager = Tab(browser, site, app, "manager")
    manager.press("Approve")
    tab.sees("Result: Credited $500.", paid=[20, 12, 500])
    manager.page.close()

    tab.say("Refund 7")
    tab.sees("Refund $7?", paid=[20, 12, 500], waiting=1)
    page.context.set_offline(True)
    tab.press("Approve")
    expect(page.get_by_text("The connection was lost")).to_be_visible()
    page.context.set_offline(False)
    tab.sees("Reconnected", paid=[20, 12, 500], waiting=1)
    tab.press("Approve")
    paid = [20, 12, 500, 7]
    tab.sees("Result: Refunded $7.", paid=paid)

    tab.say("Tell a story")
    expect(page.get_by_text("The parcel went")).to_be_visible()
    tab.stop_button().click()
    tab.sees("The parcel went", paid=paid)
    assert "The end." not in tab.stored()["messages"][-1]["content"]

    page.reload()
    tab.sees("Result: Refunded $20.", paid=paid)
    tab.say("Hello")
    tab.sees("Try: Refund 20", paid=paid)
    assert sum(message["role"] == "user" for message in tab.stored()["messages"]) == 9
    page.close()


@pytest.mark.parametrize("app", APPS)
def test_a_page_catches_up_with_another_tab_and_with_a_run_under_way(browser, site, app):
    tab, other = (Tab(browser, site, app, "customer") for _ in range(2))
    tab.say("Refund 20")
    tab.sees("Refund $20?", paid=[], waiting=1)
    other.page.goto(tab.page.url)
    other.press("Deny")
    expect(other.page.get_by_text("Result: Not run")).to_be_visible()
    other.page.close()
    tab.press("Approve")
    expect(tab.page.get_by_role("status")).to_contain_text("already answered")
    tab.sees("Result: Not run", paid=[])

    tab.say("Tell a story")
    expect(tab.page.get_by_text("The parcel went")).to_be_visible()
    expect(tab.page.get_by_text("already answered")).to_have_count(0)
    tab.page.reload()
    expect(tab.page.get_by_text("The parcel went")).to_be_visible()
    tab.stop_button().click()
    tab.sees("The parcel went", paid=[])
    assert "The end." not in tab.stored()["messages"][-1]["content"]
    tab.page.close()


def test_the_ai_sdks_page_shows_a_turn_that_ends_between_its_load_and_its_rejoining(browser, site):
    tab, other = (Tab(browser, site, "ai-sdk", "customer") for _ in range(2))
    tab.say("Tell a story")
    expect(tab.page.get_by_text("The parcel went")).to_be_visible()
    held = []
    other.page.route("**/stream", lambda route: route.continue_() if held else held.append(route))
    other.page.goto(tab.page.url)
    expect(other.page.get_by_text("Tell a story")).to_be_visible()
    tab.stop_button().click()
    tab.sees("The parcel went", paid=[])
    held[0].continue_()
    expect(other.page.get_by_text("The parcel went")).to_have_count(1)
    for page in (tab.page, other.page):
        page.close()


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (FRONT_ENDS / "package-lock.json").read_text()
