"""The playground as a person sees it."""

import json

from playwright.sync_api import expect

from agui.testing import assert_conformant
from tests.playground.people import key_of

# Notes each stream's bytes as they pass, so that one which the page abandons can be checked too.
_RECORDER = """
    window.streams = [];
    const realFetch = window.fetch;
    window.fetch = async (url, options) => {
      const response = await realFetch(url, options);
      const isStream = response.headers.get("content-type")?.startsWith("text/event-stream");
      if (!isStream || response.headers.has("x-stub")) return response;
      const stream = { request: options?.body ?? null, text: "", ended: false };
      window.streams.push(stream);
      const decoder = new TextDecoder();
      const write = (bytes) => void (stream.text += decoder.decode(bytes, { stream: true }));
      response.clone().body.pipeTo(new WritableStream({ write })).then(() => (stream.ended = true), () => {});
      return response;
    };
"""
_STUBBED = {"content_type": "text/event-stream", "headers": {"x-stub": "1"}}


class Screen:
    def __init__(self, page):
        self.page = page
        self.box = page.get_by_role("textbox", name="Message")
        self.log = page.get_by_role("log")
        self.reply = self.log.locator("> .assistant").last
        self.calls = self.log.locator(".call")
        self.cards = page.locator(".card:visible")
        self.error = self.log.get_by_role("alert")
        self.runs = page.locator("#runs .run")
        self.panel = page.get_by_role("tabpanel")
        self.chats = page.get_by_role("navigation", name="Chats").locator("li .subject")
        self.inbox = page.get_by_role("region", name="Inbox")
        self.rows = self.inbox.get_by_role("link")
        self.item = self.inbox.locator(".item")
        self.requests = []
        page.on("request", lambda request: self.requests.append(request))
        page.add_init_script(_RECORDER)

    def check_streams(self):
        """Every stream that the server sent since the page last loaded must conform, as far as it was read."""
        for stream in self.page.evaluate("window.streams"):
            if stream["ended"]:
                assert_conformant(stream["text"].encode(), request=stream["request"])
            elif frames := stream["text"].rpartition("\n\n")[0]:
                assert_conformant(frames.encode(), request=stream["request"], ignore=["truncated", "empty-stream"])

    def choose(self, agent):
        self.page.get_by_label("Agent").select_option(agent)
        expect(self.page.get_by_role("heading", name=agent, exact=True)).to_be_visible()
        return self

    def sign_in(self, caller):
        self.field("API key").fill(key_of(caller))
        self.field("API key").press("Enter")
        expect(self.page.locator("#who")).to_have_text(caller)
        return self

    def view(self, name):
        self.page.get_by_role("navigation", name="Views").get_by_role("button", name=name).click()
        return self

    def read(self, text):
        """Open the inbox's item that has this text."""
        self.view("Inbox").rows.filter(has_text=text).click()
        expect(self.cards.first).to_be_visible()
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def field(self, label, within=None):
        return (within or self.page).get_by_label(label, exact=True)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def start(self, text):
        """Send a message, without waiting for the reply."""
        expect(self.button("Send")).to_be_enabled()
        self.box.fill(text)
        self.box.press("Enter")

    def say(self, text, runs=1):
        self._run(lambda: self.start(text), runs)

    def press(self, name, within=None):
        """Press a button that starts a run, and wait for the run's end."""
        self._run(self.button(name, within).click)

    def _run(self, begin, runs=1):
        before = self.runs.count()
        begin()
        expect(self.runs).to_have_count(before + runs)
        expect(self.button("Send")).to_be_visible()

    def bodies(self):
        return [json.loads(request.post_data) for request in self.requests if request.method == "POST"]

    def answers(self):
        """The last request's resume entries, without their ids."""
        return [{k: v for k, v in entry.items() if k != "interruptId"} for entry in self.bodies()[-1]["resume"]]

    def fault_beside(self, label, within=None):
        """The text that assistive technology reads out with the field."""
        control = self.field(label, within)
        expect(control).to_have_attribute("aria-invalid", "true")
        return self.page.locator(f"#{control.get_attribute('aria-describedby')}")

    def lose_next_reply(self):
        """The next run reaches the server and is carried out, but only its first event comes back."""

        def cut(route):
            first_event = route.fetch().text().partition("\n\n")[0]
            route.fulfill(body=f"{first_event}\n\n", **_STUBBED)

        self.page.route("**/agents/*", cut, times=1)

    def stub_next_run(self, *events, tail=""):
        """Answer the next run from here, with a stream that our own server would never send."""
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + tail
        self.page.route("**/agents/*", lambda route: route.fulfill(body=body, **_STUBBED), times=1)
