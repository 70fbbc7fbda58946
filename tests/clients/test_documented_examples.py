"""Runs the examples of docs/clients.md as printed, but for their ports, against the demo. Pages run in Chromium."""

import functools
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.clients import JS, require_node
from tests.support.serving import ROOT, serving

EXAMPLES = dict(re.findall(r"```jsx? (\S+)\n(.*?)```", (ROOT / "docs" / "clients.md").read_text(), re.DOTALL))
PAGES = [name for name in EXAMPLES if name.endswith(".jsx")]
NODE = ("node", "--import", (JS / "clients" / "sandbox.mjs").as_uri())
REFUNDED = re.compile("refunded", re.IGNORECASE)
MOUNT = """
import { createRoot } from "react-dom/client";
import App from "./%s";
createRoot(document.getElementById("app")).render(<App />);
"""
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Site:
    def __init__(self, folder, origin, server_url):
        self.folder = folder
        self.origin = origin
        (folder / "node_modules").symlink_to(JS / "node_modules")
        addresses = {
            "http://127.0.0.1:8000": server_url,
            "http://localhost:5173": origin,
        }
        for name, source in EXAMPLES.items():
            (folder / name).write_text(re.sub("|".join(addresses), lambda found: addresses[found[0]], source))

    def build(self, name):
        """Bundle a page as a production build would, and return its URL."""
        (self.folder / "main.jsx").write_text(MOUNT % name)
        options = ["--bundle", "--format=esm", "--splitting", "--jsx=automatic", "--loader:.css=empty"]
        options += ['--define:process.env.NODE_ENV="production"', "--log-level=error", f"--outdir={name}.site"]
        subprocess.run([JS / "node_modules/.bin/esbuild", "main.jsx", *options], cwd=self.folder, check=True)
        html = '<meta charset="utf-8"><div id="app"></div><script type="module" src="main.js"></script>'
        (self.folder / f"{name}.site" / "index.html").write_text(html)
        return f"{self.origin}/{name}.site/"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require_node()
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
        files = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=files.serve_forever, daemon=True).start()
        stack.callback(files.shutdown)
        origin = f"http://127.0.0.1:{files.server_port}"
        demo = stack.enter_context(serving(env={"AGUI_CORS_ORIGINS": origin}))
        yield Site(folder, origin, demo.url)


def test_every_example_is_one_that_runs_here():
    assert set(EXAMPLES) == {"http-agent.mjs", *PAGES}
    assert len(re.findall(r"```[jt]s", (ROOT / "docs" / "clients.md").read_text())) == len(EXAMPLES) == 4


def test_the_http_agent_example(site):
    run = subprocess.run([*NODE, "http-agent.mjs"], cwd=site.folder, capture_output=True, text=True, check=True)
    assert run.stderr == ""
    assert REFUNDED.search(run.stdout)


@pytest.mark.parametrize("name", PAGES)
async def test_a_page_approves_a_refund(site, name):
    playwright = pytest.importorskip("playwright.async_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = await browser.new_page()
        page.set_default_timeout(90_000)
        crashes = []
        page.on("pageerror", crashes.append)
        await page.goto(site.build(name), wait_until="networkidle")
        await page.get_by_role("textbox").fill("Refund order A1")
        await page.keyboard.press("Enter")
        approve = page.get_by_role("button", name="Approve")
        await approve.wait_for()
        assert await page.get_by_text(REFUNDED).count() == 0
        await approve.click()
        await page.get_by_text(REFUNDED).first.wait_for()
        await approve.wait_for(state="detached")
        assert crashes == []
        await browser.close()
