"""Votes, grants and waiting for a thread, over HTTP."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from agui import Approval
from agui.stores import open_store
from agui_server import Server, SetupError
from tests.durable.people import Person, durable
from tests.policy.bank import KEYS, is_manager, make_bank
from tests.server.conftest import own_folder_and_no_settings  # noqa: F401
from tests.server.wire import SECRET, refusal
from tests.stores.test_contract import postgres, redis  # noqa: F401


class Customer(Person):
    def call(self, method, path="", body=None, headers=(), **query):
        headers = {"Authorization": f"Bearer {KEYS[self._name]}", **dict(headers)}
        return self._client.request(method, self._base + path, json=body, params=query, headers=headers)


@asynccontextmanager
async def branch(agent=None, **options):
    agent, ran = (agent, None) if agent else make_bank()
    async with durable(agent, api_keys=KEYS, **options) as world:
        yield SimpleNamespace(ran=ran, **vars(world) | {name: Customer(world.client, name, "bank") for name in KEYS})


@pytest.fixture
async def bank():
    async with branch() as running:
        yield running


def approval(item):
    return item["metadata"]["agui:approval"]


def edit(amount):
    return {"approved": True, "editedArgs": {"amount": amount}}


async def test_two_managers_approve_and_each_reader_sees_who_is_waited_for(bank):
    tab = await bank.ann.tab().say("wire 5000")
    (item,) = await bank.meg.inbox()
    assert approval(item) == {"canAnswer": True, "needed": 2, "approvedBy": []}
    for _ in range(2):
        vote = await bank.meg.decide(item)
        assert (vote.status_code, vote.json()) == (202, {"threadId": tab.thread, "waiting": 1})
    shown = [(await person.inbox())[0] for person in (bank.max, bank.meg, bank.ann)]
    shown += (await bank.ann.get(tab.path))["interrupts"]
    shown += (await bank.ann.get(threadId=tab.thread))["interrupts"]["pending"]
    assert [approval(one) for one in shown] == [
        {"canAnswer": can, "needed": 2, "approvedBy": ["meg"]} for can in (True, False, False, False, False)
    ]
    assert (await bank.bob.inbox(), bank.ran) == ([], [])
    assert "runId" in (await bank.max.decide(item)).json()
    result = (await bank.ann.settled(tab.thread))["messages"][-2]
    assert result["metadata"] == {"agui:decision": {"approvedBy": ["meg", "max"]}}
    assert (await tab.answer()).text == "Done."
    assert refusal(await bank.max.decide(item)) == (409, "conflict")
    assert bank.ran == [("wire", 5000, "meg", "max")]


async def test_a_vote_on_earlier_arguments_is_a_conflict(bank):
    tab = await bank.ann.tab().say("wire 5000")
    (old,) = await bank.meg.inbox()
    await bank.meg.decide(old)
    assert (await bank.max.decide(old, edit(4000))).json()["waiting"] == 1
    for payload in (True, False, edit(3000)):
        late = await bank.mia.decide(old, payload)
        assert (refusal(late), late.json()["error"]["interruptId"]) == ((409, "conflict"), old["id"])
    new = await bank.mia.get(f"/interrupts/{old['id']}")
    assert (new["message"], new["metadata"]["input"]) == ("Wire 4000?", {"amount": 4000})
    assert approval(new) == {"canAnswer": True, "needed": 2, "approvedBy": ["max"], "editedBy": "max"}
    assert (await bank.meg.decide(new)).status_code == 202
    messages = (await bank.ann.settled(tab.thread))["messages"]
    assert messages[1]["toolCalls"][0]["function"]["arguments"] == '{"amount":4000}'
    assert bank.ran == [("wire", 4000, "max", "meg")]


async def test_a_requester_who_is_an_approver_votes_in_the_chat_on_what_it_shows(bank):
    tab = await bank.meg.tab().say("wire 5000")
    await bank.max.decide(*await bank.max.inbox(), edit(4000))
    (again,) = (await tab.answer()).interrupts
    assert (again["metadata"]["agui:error"]["code"], bank.ran) == ("conflict", [])
    assert again["message"].endswith('Wire 4000? Edited by max to: {"amount":4000}')
    assert (await (await bank.meg.reload(tab.thread)).answer()).text == "Done."
    assert (await tab.answer()).text == "Done."
    assert bank.ran == [("wire", 4000, "max", "meg")]


async def test_a_batch_with_different_approvers_is_answered_in_parts(bank):
    tab = await bank.ann.tab().say("audit 1, refund 2, refund 3")
    first, second = await bank.meg.inbox()
    assert refusal(await bank.meg.decide(first)) == (422, "incomplete-batch")

    def both(person, *payloads):
        pairs = zip((first, second), payloads, strict=True)
        resume = [{"interruptId": item["id"], "status": "resolved", "payload": payload} for item, payload in pairs]
        return person.call("POST", f"/interrupts/{first['id']}", {"resume": resume})

    assert (await both(bank.meg, True, {"approved": False, "reason": "fraud"})).json()["waiting"] == 1
    assert refusal(await both(bank.max, True, True)) == (409, "conflict")
    assert [(item["canAnswer"], approval(item).get("deniedBy")) for item in await bank.max.inbox()] == [
        (False, None),
        (False, "meg"),
    ]
    assert bank.ran == []
    await bank.bob.decide(*await bank.bob.inbox())
    restored = await bank.ann.settled(tab.thread)
    assert "the approver meg denied this call. Their reason: fraud" in str(restored["messages"])
    assert sorted(bank.ran) == [("audit", 1, "bob"), ("refund", 2, "meg")]


@pytest.mark.parametrize("ending", ["moves on", "is deleted", "is deleted after the run"])
async def test_votes_end_with_their_pause_and_leave_no_content(bank, ending):
    tab = await bank.ann.tab().say("wire 5000")
    await bank.meg.decide(*await bank.meg.inbox(), edit(4747474747))
    (item,) = await bank.max.inbox()
    if ending == "moves on":
        await tab.say("hello")
    elif ending == "is deleted after the run":
        await bank.max.decide(item)
        await bank.ann.settled(tab.thread)
    await bank.ann.call("DELETE", tab.path)
    assert (await bank.mia.decide(item)).status_code in (404, 409)
    assert len(bank.ran) == (ending == "is deleted after the run")
    assert "4747474747" not in bank.store.everything()


async def test_a_fork_shares_the_votes(bank):
    tab = await bank.ann.tab().say("wire 5000")
    await bank.meg.decide(*await bank.meg.inbox(), edit(4000))
    await bank.ann.call("POST", f"{tab.path}/fork", {"threadId": "fork"})
    (item,) = await bank.max.inbox(threadId="fork")
    assert (await bank.meg.decide(item)).json()["waiting"] == 1
    await bank.max.decide(item)
    await bank.ann.settled("fork")
    assert bank.ran == [("wire", 4000, "meg", "max")]


@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres"])
async def test_votes_race_and_grants_hold_across_replicas(kind, request, tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    if kind != "sqlite":
        url = f"{request.getfixturevalue(kind).url}?{'prefix' if kind == 'redis' else 'schema'}=t{secrets.token_hex(4)}"
    agent, ran = make_bank(wire=Approval(approver=is_manager, count=3))
    async with branch(agent, store=open_store(url)) as one, branch(agent, store=open_store(url)) as other:
        tab = await one.ann.tab().say("wire 5")
        (item,) = await other.meg.inbox()
        voters = [person for replica in (one, other) for person in (replica.meg, replica.max, replica.mia)]
        replies = await asyncio.gather(*(person.decide(item) for person in voters))
        assert {reply.status_code for reply in replies} <= {202, 409}
        assert sum("runId" in reply.json() for reply in replies) == 1
        await other.ann.settled(tab.thread)
        assert [sorted(entry[2:]) for entry in ran] == [["max", "meg", "mia"]]

        await (await one.ann.tab().say("post 1")).answer({"approved": True, "remember": True})
        assert (await other.ann.tab().say("post 2")).text == "Done."
        (grant,) = (await other.ann.get("/grants"))["grants"]
        assert (await other.ann.call("DELETE", f"/grants/{grant['id']}")).status_code == 204
        assert (await one.ann.tab().say("post 3")).interrupts


async def test_grants_are_their_callers_and_a_threads_go_with_it(bank):
    tab = await bank.ann.tab().say("tip 1")
    await bank.ann.decide(*await bank.ann.inbox(), {"approved": True, "remember": True})
    await bank.ann.settled(tab.thread)
    (grant,) = (await bank.ann.get("/grants"))["grants"]
    assert grant.keys() == {"id", "toolName", "remember", "threadId", "createdAt", "expiresAt"}
    assert await bank.bob.get("/grants") == {"grants": []}
    for person, name in ((bank.bob, grant["id"]), (bank.ann, "nothing"), (bank.ann, "%00"), (bank.ann, "x" * 5000)):
        assert refusal(await person.call("DELETE", f"/grants/{name}")) == (404, "unknown-grant")
    assert (await (await bank.ann.reload(tab.thread)).say("tip 2")).text == "Done."
    await bank.ann.call("DELETE", tab.path)
    assert await bank.ann.get("/grants") == {"grants": []}
    assert (await bank.ann.tab(tab.thread).say("tip 3")).interrupts


async def test_each_use_of_a_grant_is_a_decision(bank):
    tab = await bank.ann.tab().say("post 1")
    await tab.answer({"approved": True, "remember": True})
    await tab.say("post 2")
    decisions = (await bank.ann.get("/decisions"))["decisions"]
    assert [(item["via"], item["decidedBy"]) for item in decisions] == [("grant", "ann"), ("run", "ann")]


async def test_a_client_waits_for_each_change_of_its_thread(bank):
    tab = await bank.ann.tab().say("wire 5000")
    (item,) = await bank.meg.inbox()
    before = await bank.ann.get(tab.path)
    assert await bank.ann.get(tab.path, after=before["version"], wait=0) == before
    waiting = asyncio.create_task(bank.ann.get(tab.path, after=before["version"], wait=60))
    assert not (await asyncio.wait([waiting], timeout=0.3))[0]
    await bank.meg.decide(item)
    thread = await waiting
    assert approval(thread["interrupts"][0])["approvedBy"] == ["meg"]
    await bank.max.decide(item)
    while thread["interrupts"] or "activeRun" in thread:
        thread = await bank.ann.get(tab.path, after=thread["version"], wait=60)
    assert thread["messages"][-1]["content"] == "Done."
    waiting = asyncio.create_task(bank.ann.call("GET", tab.path, after=thread["version"]))
    await bank.ann.call("DELETE", tab.path)
    assert refusal(await waiting) == (404, "unknown-thread")
    for query in ({"after": "x", "wait": "soon"}, {"after": "x", "wait": -1}, {"wait": 5}):
        assert refusal(await bank.ann.call("GET", tab.path, **query)) == (422, "invalid-input")


async def test_waiting_is_capped_and_ends_when_the_server_stops():
    async with branch(max_runs_per_caller=1) as bank:
        tab = await bank.ann.tab().say("hello")
        version = (await bank.ann.settled(tab.thread))["version"]
        waits = [asyncio.create_task(bank.ann.call("GET", tab.path, after=version, wait=60)) for _ in range(2)]
        (refused,), (waiting,) = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        assert refusal(refused.result()) == (429, "over-capacity")
        await bank.server.close()
        assert (await asyncio.wait_for(waiting, 30)).json()["version"] == version


@pytest.mark.parametrize(("tool", "setting"), [("wire", "count"), ("tip", "remember")])
def test_a_server_that_is_not_durable_does_not_start_with_votes_or_grants(tool, setting):
    agent, _ = make_bank(**{name: True for name in ("wire", "tip", "post") if name != tool})
    with pytest.raises(SetupError, match=rf"{tool} of bank has Approval\({setting}=.*AGUI_DURABLE"):
        Server(agent, store="memory://", secret=SECRET)
