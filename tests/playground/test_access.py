"""Every view, on a desktop and a phone, light and dark, by axe-core's rules; and the demo's story in Firefox."""

import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.serving import ROOT, serving

PACKAGES = ROOT / "tests/js/node_modules"
SPILLS = "() => [...document.querySelectorAll('html, main > *, #scroller, .detail')].some(it => it.scrollWidth > it.clientWidth)"  # noqa: E501


@pytest.fixture(autouse=True)
def installed():
    if not (PACKAGES / "axe-core").exists():
        pytest.skip("needs Node, and npm ci in tests/js")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1440, 340])
def test_no_view_breaks_a_rule_or_spills_sideways(log_in, office, width, scheme):
    def check():
        found = bob.page.evaluate("async () => (await axe.run()).violations")
        assert not found, [(rule["id"], node["html"][:200]) for rule in found for node in rule["nodes"]]
        assert not bob.page.evaluate(SPILLS)

    office.ask("bob", 'wire {"amount": 1}')
    office.approve("manager", editedArgs={"amount": 2})
    office.ask("ann", 'payroll {"total": 5}')
    office.approve("manager", editedArgs={"total": 6})
    bob = log_in("bob", viewport={"width": width, "height": 800}, color_scheme=scheme, reduced_motion="reduce")
    bob.page.evaluate((PACKAGES / "axe-core/axe.min.js").read_text() + "; null")
    check()
    bob.say('tip {"amount": 1}')
    bob.page.get_by_label("Do not ask me again").check()
    bob.press("Approve")
    bob.say(
        'order {"lines": [{"sku": "AA"}]}; book {"at": "2027-03-01T09:00:00Z"}; refund {"account": "A", "amount": 1}'
    )
    bob.field("Sku").fill("")
    bob.button("Approve all").click()
    check()
    for view in ("History", "Inspector") if width < 900 else ():
        bob.view(view)
        check()
    expect(bob.view("Inbox").rows).to_have_count(2)
    check()
    expect(bob.read("Pay 6?").item).to_contain_text("What led to it")
    check()
    expect(bob.view("Decisions").page.locator(".decision")).to_have_count(2)
    check()


def test_in_firefox_a_manager_edits_and_approves_a_clerks_refund():
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    with serving() as served:
        command = ["node", ROOT / "tests/js/firefox.mjs", firefox, served.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["errors"] == []
    assert seen["proposed"] == "1000.50"
    assert "Edited by manager" in seen["chat"] and "I refunded $199.90 for order B2" in seen["chat"]
