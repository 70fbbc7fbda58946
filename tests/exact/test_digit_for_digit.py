"""Money and long ids on their whole way: the card, the inbox, an edit, the tool and the decision."""

import json
import subprocess
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from agui.client import RunError
from agui.testing import TestClient
from tests.durable.people import bearer, durable
from tests.exact.bank import bank
from tests.server.wire import ask
from tests.support.clients import CLIENTS, approve, edit, open_chat
from tests.support.serving import AGUI, environment, serving

ACCOUNT, ROUNDED = 1834567890123456789, 1834567890123456800
SHOWN = f'{{"account":{ACCOUNT},"amount":250.10}}'


def exactly(text):
    """Parsed, with each fraction as its text."""
    return json.loads(text, parse_float=str)


@pytest.fixture(scope="module", params=["0", "1"], ids=["stateless", "durable"])
def served(request):
    with serving(f"{Path(__file__).with_name('bank.py')}:bank", env={"AGUI_DURABLE": request.param}) as running:
        yield running


@pytest.fixture
async def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with durable(bank) as running:
        yield running


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_approves_what_the_card_says(served, client):
    with open_chat(client, served.agent_url("bank")) as chat:
        view = chat.send(f"pay {SHOWN}")
        assert view.pauses[0].message == f"Pay 250.10 to {ACCOUNT}?"
        assert f'"input":{SHOWN}' in view.exchanges[-1].body
        assert chat.answer(approve()).text == f"Result: paid 250.10 to {ACCOUNT}"


@pytest.mark.parametrize("tool", ["pay", "pay_fixed"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_edits_the_amount_and_the_account_stays(served, client, tool):
    with open_chat(client, served.agent_url("bank")) as chat:
        (pause,) = chat.send(f"{tool} {SHOWN}").pauses
        assert pause.metadata["input"]["account"] == ROUNDED
        view = chat.answer(edit(pause.metadata["input"] | {"amount": 99.5}))
        assert (view.text, view.errors) == (f"Result: paid 99.5 to {ACCOUNT}", [])
        assert chat.send("thanks").text == "Welcome."


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_edits_the_account_and_the_amount_stays(served, client):
    with open_chat(client, served.agent_url("bank")) as chat:
        (pause,) = chat.send(f"pay {SHOWN}").pauses
        assert chat.answer(edit(pause.metadata["input"] | {"account": 7})).text == "Result: paid 250.10 to 7"


async def test_a_neighbouring_account_is_an_edit():
    chat = TestClient(bank)
    assert repr((await chat.send(f"pay {SHOWN}")).interrupts[0].arguments["amount"]) == "250.10"
    turn = await chat.edit({"account": ACCOUNT + 1, "amount": Decimal("1.50")})
    assert turn.text == f"Result: paid 1.50 to {ACCOUNT + 1}"

    await chat.send(f"pay_fixed {SHOWN}")
    (again,) = (await chat.edit({"account": ACCOUNT + 1, "amount": 1})).interrupts
    assert again.metadata["agui:error"]["path"] == ["account"]


async def test_an_edit_that_could_mean_either_account_is_refused():
    chat = TestClient(bank)
    await chat.send(f'pay_all {{"accounts":[{ACCOUNT},{ACCOUNT + 1}]}}')
    (again,) = (await chat.edit({"accounts": [ROUNDED]})).interrupts
    error = again.metadata["agui:error"]
    assert (error["code"], error["path"]) == ("invalid-edited-args", ["accounts", 0])
    assert (await chat.edit({"accounts": [ACCOUNT + 1]})).text == f"Result: paid [{ACCOUNT + 1}]"


@pytest.mark.parametrize("edited", [False, True])
async def test_digits_changed_in_the_history_never_run(edited):
    chat = TestClient(bank)
    await chat.send(f"pay {SHOWN}")
    chat.messages[-1]["toolCalls"][0]["function"]["arguments"] = SHOWN.replace(str(ACCOUNT), str(ACCOUNT + 1))
    (interrupt,) = chat.interrupts
    answer = interrupt.edit({"account": ROUNDED, "amount": 250.1}) if edited else interrupt.approve()
    with suppress(RunError):
        await chat.resume(answer)
    assert "paid" not in json.dumps(chat.messages)


async def post_text(world, path, text):
    headers = bearer("ann") | {"Content-Type": "application/json"}
    return await world.client.post(f"/agents/bank{path}", content=text, headers=headers)


async def test_the_inbox_the_thread_and_the_decision_have_the_digits(world):
    ann = world.ann.at("bank")
    tab = await ann.tab().say(f"pay {SHOWN}")
    shown = {"account": ACCOUNT, "amount": "250.10"}
    (item,) = exactly((await ann.call("GET", "/interrupts")).text)["interrupts"]
    (stored,) = exactly((await ann.call("GET", tab.path)).text)["interrupts"]
    hydrated = exactly((await ann.call("GET", threadId=tab.thread)).text)["messages"][-1]["parts"][-1]
    assert [item["metadata"]["input"], stored["metadata"]["input"], hydrated["input"]] == [shown] * 3

    payload = f'{{"approved":true,"editedArgs":{{"account":{ROUNDED},"amount":99999999999999.99}}}}'
    accepted = await post_text(world, f"/interrupts/{item['id']}", f'{{"status":"resolved","payload":{payload}}}')
    assert accepted.status_code == 202
    thread = await ann.settled(tab.thread)
    assert thread["messages"][-1]["content"] == f"Result: paid 99999999999999.99 to {ACCOUNT}"
    ran = {"account": ACCOUNT, "amount": "99999999999999.99"}
    assert exactly(thread["messages"][1]["toolCalls"][0]["function"]["arguments"]) == ran
    (answer,) = exactly((await ann.call("GET", "/decisions")).text)["decisions"][0]["answers"]
    assert (answer["arguments"], answer["payload"]["editedArgs"]) == (SHOWN, ran)


async def test_answers_keep_their_digits_across_later_pauses(world):
    ann = world.ann.at("bank")
    tab = await ann.tab().say('haggle {"amount":1.10}')
    for payload in ('{"approved":true,"editedArgs":{"amount":2.20},"payload":3.30}', "4.40", "5.50"):
        resume = [{"interruptId": tab.interrupts[0]["id"], "status": "resolved", "payload": "PAYLOAD"}]
        body = json.dumps(ask(threadId=tab.thread, messages=tab.messages, resume=resume))
        await post_text(world, "", body.replace('"PAYLOAD"', payload))
        await ann.settled(tab.thread)
        tab = await ann.reload(tab.thread)
    assert tab.text == "Result: 2.20 3.30 4.40 5.50"


async def test_the_approver_sees_an_object_that_the_model_sent_as_a_string():
    chat = TestClient(bank)
    (interrupt,) = (await chat.send("book " + json.dumps({"slot": '{"day": "mon"}'}))).interrupts
    assert interrupt.metadata["input"] == {"slot": {"day": "mon"}}
    assert interrupt.message == "Book {'day': 'mon'} for 5.00?"
    assert (await chat.approve()).text == "Result: booked mon with None"


async def test_a_long_id_inside_a_string_survives_an_edit():
    chat = TestClient(bank)
    await chat.send("pay_all " + json.dumps({"accounts": f"[{ACCOUNT}]"}))
    assert (await chat.edit({"accounts": [5, ROUNDED]})).text == f"Result: paid [5, {ACCOUNT}]"


@pytest.mark.parametrize("served", ["1"], indirect=True)
def test_the_inbox_command_shows_and_sends_the_digits(served):
    def interrupts(*arguments):
        command = [*AGUI, "interrupts", *arguments]
        return subprocess.check_output(command, env=environment({"AGUI_URL": served.url}), text=True)

    body = ask(f"pay {SHOWN}")
    httpx.post(served.agent_url("bank"), json=body)
    assert f"pay {SHOWN}" in interrupts("list", "--thread", body["threadId"])
    (item,) = exactly(interrupts("list", "--thread", body["threadId"], "--json"))["interrupts"]
    assert item["metadata"]["input"]["amount"] == "250.10"
    resumed = interrupts("approve", item["id"], "--edit", SHOWN.replace("250.10", "19.90"), "--json")
    replay = httpx.get(served.agent_url("bank"), params={"runId": json.loads(resumed)["runId"]})
    assert f"paid 19.90 to {ACCOUNT}" in replay.text
