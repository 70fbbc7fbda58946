"""Real Chromium, driven by Playwright.

Playwright's sync API keeps an event loop running in its thread, where async tests then cannot start theirs. So hold a
browser in a fixture of module scope, never of session scope.
"""

import shutil
from contextlib import contextmanager

import pytest

PATIENCE_MS = 60_000
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    """The browser that is on PATH, headless. Without one the test is skipped."""
    executable = next(filter(None, map(shutil.which, _NAMES)), None)
    if executable is None:
        pytest.skip("needs Chromium on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    api.expect.set_options(timeout=PATIENCE_MS)
    with api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable, args=_FLAGS) as it:
        yield it


@contextmanager
def watched_page(browser, **options):
    """A page with storage of its own. An uncaught exception or a breach of its security policy fails the test."""
    problems = []

    def note(message):
        # Chromium also logs every HTTP error, which tests provoke on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack or error.message))
        page.on("console", note)
        yield page
    assert problems == []
