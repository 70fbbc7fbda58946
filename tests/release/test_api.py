"""Programs keep working: what was released stays as it was, and what is new was added on purpose."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.release import surface
from tests.release.compatibility import breaks
from tests.release.released import released_path
from tests.support.serving import environment

RELEASED, LISTED = (
    (Path(__file__).parent / name).read_text().splitlines() for name in ("samples/api-0.1.0.txt", "api.txt")
)


@pytest.fixture(scope="module")
def current():
    return surface.surface()


def test_nothing_that_was_released_is_broken(current):
    assert breaks(RELEASED, current) == []


def test_every_addition_is_listed(current):
    assert sorted(set(current) ^ set(LISTED)) == [], "If this is meant to be public for ever, run `make api`."


def test_the_frozen_list_is_that_of_the_released_code(tmp_path):
    env = environment({"PYTHONPATH": released_path()})
    printed = subprocess.check_output([sys.executable, surface.__file__], cwd=tmp_path, env=env, text=True)
    assert printed.splitlines() == RELEASED


async def test_the_released_routes_are_served_and_not_only_described():
    routes = [line.removesuffix(": route") for line in RELEASED if line.endswith(": route")]
    server, http = surface.everything_served()

    async def is_served(route):
        method, path = route.replace("{}", "desk").split()
        reply = await http.request(method, path, json={})
        return reply.status_code != 405 and (reply.status_code != 404 or reply.json()["error"]["code"] != "not-found")

    assert [route for route in [*routes, "GET /", "GET /openapi.json"] if not await is_served(route)] == []
    assert not await is_served("GET /agents/{}/nothing") and not await is_served("PUT /agents")
    await server.close()


BEFORE = "def(a, /, b, c=1, *, d=None, e=...)"


@pytest.mark.parametrize(
    "after",
    [
        "def(renamed, /, b, c=1, *, d=None, e=...)",
        "def(a, b=2, c=1, d=None, e=5)",
        "def(a, /, b, c=1, new=0, *more, e=..., newer=0, d=None, **others)",
    ],
)
def test_a_signature_may_grow(after):
    assert breaks([f"f: {BEFORE}"], [f"f: {after}"]) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BEFORE, f"async {BEFORE}"),
        (BEFORE, "def(a, /, renamed, c=1, *, d=None, e=...)"),
        (BEFORE, "def(a, b, /, c=1, *, d=None, e=...)"),
        (BEFORE, "def(a, /, b, *, c=1, d=None, e=...)"),
        (BEFORE, "def(a, /, b, new=0, c=1, *, d=None, e=...)"),
        (BEFORE, "def(a, /, b, c=True, *, d=None, e=...)"),
        (BEFORE, "def(a, /, b, c=1, *, d=None, e)"),
        (BEFORE, "def(a, /, b, c=1, *, e=...)"),
        (BEFORE, "def(a, /, b, c=1, *, d=None, e=..., new)"),
        ("class(*steps)", "class(first=None, *steps)"),
        ("class(**options)", "class()"),
        ("attribute", "read-only"),
        ("flag", "value"),
        ("'text'", "'json'"),
    ],
)
def test_a_change_that_a_caller_could_notice_is_a_break(before, after):
    assert len(breaks([f"f: {before}"], [f"f: {after}"])) >= 1


def test_nothing_may_go_and_nothing_released_may_ask_for_more():
    released = ["agui serve: command", "m.Store: class()", "m.Store.get in a subclass: required", "m.gone: value"]
    added = ["agui serve --key", "agui new --key"], ["m.Store.scan", "m.New.scan"]
    current = [*released[:2], *(f"{name} given: required" for name in added[0])]
    current += [f"{name} in a subclass: required" for name in added[1]]
    assert sorted(breaks(released, current)) == [
        "agui serve --key given: is now required",
        "m.Store.scan in a subclass: is now required",
        "m.gone: is gone",
    ]
