import re

import httpx
import pytest
from playwright.sync_api import expect

from agui.client import Client
from tests.examples.running import EXAMPLES, page_at, uvicorn
from tests.support.serving import AGUI, serving

SCRIPTED = {"MODEL": None}


@pytest.fixture(scope="module")
def proxy():
    with (
        uvicorn("langgraph-proxy", "upstream:app", SCRIPTED) as upstream,
        serving(f"{upstream.url}/", "--name", "desk", command=(*AGUI, "proxy")) as proxy,
    ):
        yield proxy


def test_a_refund_is_edited_and_approved_in_the_proxys_playground(proxy):
    with page_at(proxy.url) as page:
        expect(page.get_by_role("heading", name="desk")).to_be_visible()
        page.get_by_role("textbox", name="Message").fill("Refund order A1")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Refund $40 for order A1?")).to_be_visible()
        page.get_by_label("Amount").fill("0.5")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("alert")).to_have_text("Enter a whole number.")
        page.get_by_label("Amount").fill("15")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".assistant")).to_contain_text("Refunded $15 for order A1.")


async def test_an_approval_that_is_sent_twice_refunds_once(proxy):
    url = proxy.agent_url("desk")
    async with Client(url) as chat, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        (pause,) = (await chat.send("Refund order A1")).interrupts
        resume = [{"interruptId": pause.id, "status": "resolved", "payload": {"approved": True}}]
        body = {"threadId": chat.thread_id, "messages": chat.messages, "resume": resume}
        replies = [await http.post(url, json=body | {"runId": run_id}) for run_id in ("first", "second")]
    first, second = (set(re.findall(r"R-[0-9a-f]{6}", reply.text)) for reply in replies)
    assert len(first) == 1 and second == first


async def test_the_graph_can_be_served_in_process():
    with serving(f"{EXAMPLES}/langgraph-proxy/upstream.py:graph", env=SCRIPTED) as served:
        (agent,) = httpx.get(f"{served.url}/agents", trust_env=False, timeout=60).json()["agents"]
        async with Client(served.url + agent["url"]) as chat:
            await chat.send("Refund order A1")
            assert "Refunded $40 for order A1." in (await chat.approve()).text
