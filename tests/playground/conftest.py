from contextlib import ExitStack

import pytest

from tests.playground.people import serving_the_office
from tests.playground.screen import Screen
from tests.support.browser import chromium, watched_page
from tests.support.serving import serving


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def playground_server():
    with serving("tests.playground.agents:AGENTS") as served:
        yield served


@pytest.fixture
def visit(browser):
    """Opens a playground by its URL."""
    with ExitStack() as stack:

        def visit(url, **options):
            page = stack.enter_context(watched_page(browser, **options))
            screen = Screen(page)
            page.goto(url)
            stack.callback(screen.check_streams)
            return screen

        yield visit


@pytest.fixture
def talk_to(visit, playground_server):
    """Opens the playground on one of the agents of agents.py."""
    return lambda agent, **options: visit(playground_server.url, **options).choose(agent)


@pytest.fixture
def office():
    with serving_the_office() as office:
        yield office


@pytest.fixture
def log_in(office, visit):
    """Opens the office's playground as one of its people."""
    return lambda caller, query="", **options: visit(office.served.url + query, **options).sign_in(caller)
