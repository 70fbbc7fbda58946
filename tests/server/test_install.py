"""A wheel and a git URL install and serve outside the checkout."""

import asyncio
import re

import pytest

from tests.models.provider import Provider
from tests.models.responses import StrictResponses, called, said, thought
from tests.server.wire import ask, http, interrupts_of, run
from tests.support.clients import CLIENTS, approve, open_chat
from tests.support.installing import git_url, install, wheel
from tests.support.serving import ROOT, serving


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_serves_the_demo_and_the_playground(package, tmp_path):
    with serving(command=(install(package, tmp_path), "serve"), env={"PYTHONPATH": None}) as served:
        assert len(interrupts_of(run(served.agent_url("demo"), ask("Refund order A1")))) == 1
        assert "<html" in http.get(served.url).text


def desk_script(body):
    results = [item["output"] for item in body["input"] if item["type"] == "function_call_output"]
    if len(results) == 2:
        return [thought(), said(results[1], "final_answer")]
    if results:
        return [
            thought("It is due."),
            said("One moment.", "commentary"),
            called("issue_refund", order_id="A1", amount=80),
        ]
    return [thought(), called("lookup_order", order_id="A1")]


async def test_the_readmes_agent_goes_through_an_approval_in_every_client(tmp_path):
    [example] = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "app.py").write_text(example)
    api, encrypted = StrictResponses(desk_script, key="sk-test"), {}

    def use(provider):
        env = {"PYTHONPATH": None, "OPENAI_API_KEY": "sk-test", "OPENAI_BASE_URL": f"{provider.url}/v1"}
        with serving(command=(install(wheel, tmp_path), "serve", f"{tmp_path}/app.py:agent"), env=env) as served:
            for client in CLIENTS:
                with open_chat(client, served.agent_url("desk")) as chat:
                    assert len(chat.send("Refund order A1").pauses) == 1
                    view = chat.answer(approve())
                    assert (view.errors, view.text) == ([], "Refunded 80 on A1")
                    encrypted[client] = sum("encrypted_content" in item for item in provider.bodies[-1]["input"])
                    assert chat.send("Thanks").errors == []

    async with Provider() as provider:
        provider.replies = [api]
        await asyncio.to_thread(use, provider)
    assert (api.refusals, encrypted) == ([], dict.fromkeys(CLIENTS, 2))
