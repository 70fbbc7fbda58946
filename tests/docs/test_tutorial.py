"""The tutorial as it is printed, from an installed wheel to a React page. Only the ports differ."""

import re

from playwright.sync_api import expect

from tests.playground.screen import Screen
from tests.support.browser import chromium, watched_page
from tests.support.installing import install, wheel
from tests.support.serving import ROOT, serving
from tests.support.vite import packages, vite

TEXT = (ROOT / "docs/tutorial.md").read_text()


def printed(pattern):
    [found] = re.findall(pattern, TEXT, re.MULTILINE | re.DOTALL)
    return found


def test_ann_is_refunded_once_meg_approves(tmp_path):
    for name, language in (("app.py", "python"), ("index.html", "html"), ("main.jsx", "jsx")):
        (tmp_path / name).write_text(printed(rf"^```{language}\n(.*?)^```"))
    for name in printed(r"^npm install (.*?)$").split():
        (tmp_path / "node_modules" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "node_modules" / name).symlink_to(packages() / name)
    command = (install(wheel, tmp_path), *printed(r"^agui (.*?)$").split())

    with vite(folder=tmp_path) as site:
        settings = printed(r"^export (.*?)$").replace("http://localhost:5173", site)
        env = dict(setting.split("=") for setting in settings.split()) | {"PYTHONPATH": None}
        with (
            serving(command=command, env=env, folder=tmp_path) as served,
            chromium() as browser,
            watched_page(browser) as ann,
            watched_page(browser) as console,
        ):
            script = tmp_path / "main.jsx"
            script.write_text(script.read_text().replace("http://127.0.0.1:8000", served.url))
            ann.goto(site)
            ann.get_by_placeholder("Message").fill("Refund my order")
            ann.keyboard.press("Enter")
            waiting = ann.get_by_text("Waiting for a manager: Refund $250?")
            expect(waiting).to_be_visible()
            ann.reload()
            expect(waiting).to_be_visible()
            assert "PAID" not in served.output()

            meg = Screen(console)
            console.goto(served.url)
            meg.field("API key").fill("key-of-meg")
            console.keyboard.press("Enter")
            meg.read("Refund $250?").button("Approve").click()

            expect(ann.get_by_text("Refunded $250 to ann.")).to_be_visible()
            expect(ann.get_by_placeholder("Message")).to_be_visible()
            assert re.findall("PAID.*", served.output()) == ["PAID 250"]
