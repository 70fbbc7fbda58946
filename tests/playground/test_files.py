"""The page's files, as the server hands them out."""

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from agui_server import Server
from agui_server.demo import make_demo


@pytest.fixture
def client():
    server = Server(make_demo(), playground=True, secret="s" * 32, store="memory://", api_keys={"ann": "k" * 32})
    return TestClient(Starlette(routes=[Mount("/ai", server)]))


@pytest.mark.parametrize(
    ("path", "media_type"),
    [("", "text/html"), ("playground/main.js", "text/javascript"), ("playground/styles/base.css", "text/css")],
)
def test_a_file_needs_no_key_and_comes_with_the_policy(client, path, media_type):
    response = client.get(f"/ai/{path}")
    assert response.headers["content-type"] == f"{media_type}; charset=utf-8"
    policy = dict(part.split(" ", 1) for part in response.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert client.get(f"/ai/{path}", headers={"If-None-Match": response.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "styles", "%2e%2e/files.py", "%2e%2e/index.html", "%00"])
def test_nothing_but_the_assets_is_served(client, name):
    response = client.get(f"/ai/playground/{name}")
    assert (response.status_code, response.json()["error"]["code"]) == (404, "not-found")
