import time

import httpx
import jwt
import pytest
from playwright.sync_api import expect

from agui.client import Client, HTTPError
from tests.examples.running import page_at, uvicorn

SECRET = "a-secret-of-more-than-thirty-two-characters"


@pytest.fixture(scope="module")
def url():
    with uvicorn("fastapi-jwt", "app:app", {"JWT_SECRET": SECRET}) as served:
        yield served.url


def log_in(url, name, password=None):
    form = {"username": name, "password": password or f"{name}-password"}
    return httpx.post(f"{url}/login", json=form, trust_env=False, timeout=60)


def token_of(url, name):
    return log_in(url, name).json()["access_token"]


def desk(url, token, **options):
    return Client(f"{url}/ai/agents/desk", api_key=token, **options)


@pytest.mark.parametrize("name", ["ann", "nobody"])
def test_a_wrong_login_gets_no_token(url, name):
    assert log_in(url, name, "wrong").status_code == 401


@pytest.mark.parametrize(
    "token",
    [
        None,
        jwt.encode({"sub": "ann", "exp": 1}, SECRET),
        jwt.encode({"sub": "ann", "exp": time.time() + 3600}, f"not {SECRET}"),
    ],
    ids=["none", "expired", "forged"],
)
async def test_the_agent_needs_a_valid_token(url, token):
    async with desk(url, token) as chat:
        with pytest.raises(HTTPError) as refused:
            await chat.send("Refund order A1")
    assert refused.value.status == 401


@pytest.mark.parametrize(("name", "reply"), [("ann", "Refunded $40 to ann."), ("bob", "bob has no order A1.")])
async def test_the_tool_acts_for_whoever_is_logged_in(url, name, reply):
    async with desk(url, token_of(url, name)) as chat:
        await chat.send("Refund order A1")
        assert reply in (await chat.approve()).text


async def test_a_pause_belongs_to_the_user_and_not_to_the_token(url):
    async with desk(url, token_of(url, "ann")) as ann:
        (pause,) = (await ann.send("Refund order A1")).interrupts
    body = {"threadId": ann.thread_id, "runId": "r", "messages": ann.messages}
    body["resume"] = [{"interruptId": pause.id, "status": "resolved", "payload": {"approved": True}}]

    def approve_with(token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.post(f"{url}/ai/agents/desk", json=body, headers=headers, trust_env=False, timeout=60).text

    by_bob = approve_with(token_of(url, "bob"))
    assert "unknown-interrupt" in by_bob and "Refunded" not in by_bob
    assert "Refunded $40 to ann." in approve_with(jwt.encode({"sub": "ann", "exp": time.time() + 600}, SECRET))


def test_the_playground_works_under_the_mount_with_a_token_as_its_key(url):
    with page_at(f"{url}/ai") as page:
        expect(page.get_by_text("This server needs an API key.")).to_be_visible()
        page.get_by_label("API key").fill(token_of(url, "ann"))
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Refund order A1").click()
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".assistant")).to_have_text("Refunded $40 to ann.")
