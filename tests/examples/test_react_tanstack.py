import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.examples.running import EXAMPLES, page_at
from tests.support.serving import serving, wait_until

APP = EXAMPLES / "react-tanstack"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """The built app, in front of the demo."""
    if not shutil.which("npm"):
        pytest.skip("needs Node and npm")
    if not (APP / "node_modules/.package-lock.json").exists():
        subprocess.run(["npm", "ci"], cwd=APP, check=True)
    folder = tmp_path_factory.mktemp("react")
    built, log = folder / "dist", folder / "vite.log"
    subprocess.run(["npm", "run", "build", "--", "--outDir", built, "--emptyOutDir"], cwd=APP, check=True)
    preview = ["node", "node_modules/vite/bin/vite.js", "preview", "--outDir", built, "--host", "127.0.0.1", "--port=0"]
    with serving() as demo, log.open("w") as output:
        environment = os.environ | {"AGENT_ORIGIN": demo.url, "NO_COLOR": "1"}
        vite = subprocess.Popen(preview, cwd=APP, env=environment, stdin=subprocess.PIPE, stdout=output)
        with vite:
            try:
                yield wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()), "Vite to listen")[0]
            finally:
                vite.kill()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def test_refunds_are_approved_edited_and_denied(url):
    with page_at(url) as page:
        approve, deny = (page.get_by_role("button", name=name) for name in ("Approve", "Deny"))
        say(page, "Refund order A1")
        approve.click()
        expect(page.get_by_text("I refunded $40 for order A1")).to_be_visible()

        say(page, "Refund order C3")
        page.get_by_label("Amount").fill("-1")
        approve.click()
        expect(page.get_by_role("alert")).to_contain_text("amount")
        page.get_by_label("Amount").fill("12")
        approve.click()
        expect(page.get_by_text("I refunded $12 for order C3")).to_be_visible()

        say(page, "Refund orders B2 and A1")
        approve.first.click()
        deny.last.click()
        expect(page.get_by_text(re.compile(r"I refunded \$85 for order B2[\s\S]*I did not make the"))).to_be_visible()

        say(page, "Change the delivery of order C3")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("I did not make the change of delivery")).to_be_visible()


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (APP / "package-lock.json").read_text()
