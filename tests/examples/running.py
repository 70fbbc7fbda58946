"""Starts the examples as their READMEs do."""

import sys
from contextlib import contextmanager

from tests.support.browser import chromium, watched_page
from tests.support.serving import ROOT, serving

EXAMPLES = ROOT / "examples"


def uvicorn(example, target, env=None):
    return serving("--app-dir", EXAMPLES / example, target, env=env, command=(sys.executable, "-m", "uvicorn"))


@contextmanager
def page_at(url):
    with chromium() as browser, watched_page(browser) as page:
        page.goto(url)
        yield page
