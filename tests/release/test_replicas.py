"""The released code beside today's, on one store.

Today's code opens all that the release wrote. The release may refuse what today's wrote, but never runs it again.
"""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

import httpx
import pytest

from agui.client import OpenInterrupt
from tests.release.pauses import KINDS, Kind, Tab, calls, payments
from tests.support.serving import wait_until

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
each_way = pytest.mark.parametrize(("first", "second"), [("old", "new"), ("new", "old")])
only_durable = pytest.mark.parametrize("pair", ["durable"], indirect=True)


@pytest.fixture(scope="module")
def pairs(shop, settings):
    durable = settings | {"AGUI_DURABLE": 1}
    with (
        shop.serve(released=True, **settings) as old,
        shop.serve(**settings) as new,
        shop.serve(released=True, **durable) as old_durable,
        shop.serve(**durable) as new_durable,
    ):
        yield {"stateless": {"old": old, "new": new}, "durable": {"old": old_durable, "new": new_durable}}


@pytest.fixture(params=["stateless", "durable"])
def pair(pairs, request):
    return pairs[request.param]


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield lambda replica, method, path, **options: client.request(method, replica.url + path, **options)


@each_kind
@pytest.mark.parametrize("answered_by", ["old", "new"])
async def test_a_released_pause_and_its_result_open(shop, pair, kind, answered_by):
    tab = await Tab(kind).pause(pair["old"])
    assert shop.paid(tab) == list(kind.before)
    for replica in (answered_by, "new"):
        done = await tab.answer(pair[replica])
        assert (done.turn.outcome, shop.paid(tab)) == ("success", kind.total)
        assert f"paid {kind.after[0]}" in done.said + str(done.messages)
    await tab.answer(pair["old"])
    assert shop.paid(tab) == kind.total


@each_kind
@each_way
async def test_a_pause_of_todays_runs_once_whoever_is_asked_first(shop, pair, kind, first, second):
    tab = await Tab(kind).pause(pair["new"])
    for replica in (first, second, first):
        await tab.answer(pair[replica])
    assert shop.paid(tab) == kind.total


@each_kind
@pytest.mark.parametrize("paused_by", ["old", "new"])
async def test_answers_that_race_run_once(shop, pair, kind, paused_by):
    tab = await Tab(kind).pause(pair[paused_by])
    await asyncio.gather(*(tab.answer(replica) for replica in [*pair.values()] * 2))
    assert shop.paid(tab) == kind.total


@each_kind
@each_way
async def test_a_cancelled_pause_stays_cancelled(shop, pair, kind, first, second):
    tab = await Tab(kind).pause(pair["old"])
    await tab.answer(pair[first], OpenInterrupt.cancel)
    await tab.answer(pair[second])
    assert shop.paid(tab) == list(kind.before)


@each_way
async def test_a_second_answer_does_not_replace_the_first(shop, pair, first, second):
    denied, edited = [await Tab(KINDS[name]).pause(pair["old"]) for name in ("approval", "edit")]
    await denied.answer(pair[first], OpenInterrupt.deny)
    await edited.answer(pair[first])
    for tab in (denied, edited):
        await tab.answer(pair[second], OpenInterrupt.approve)
    assert (shop.paid(denied), shop.paid(edited)) == ([], [7])


# The release runs such a call again after its own hold, so that one order of replicas is left out.
HOLDS = [order for order in product(["old", "new"], repeat=4) if (order[1], order[3]) != ("old", "old")]


@pytest.mark.parametrize("order", HOLDS, ids="-".join)
async def test_a_call_that_was_held_again_runs_once_though_the_limit_is_raised(shop, pair, http, order):
    pausing, holding, running, repeating = (pair[name] for name in order)
    kind = replace(KINDS["limit"], message=lambda order: payments(order, 1, 2, 3))
    tab = await Tab(kind).pause(pausing)

    async def go_on(paused, replica):
        answered = await paused.answer(replica)
        return answered if answered.turn.outcome != "error" else await paused.answer(pair["new"])

    held = await go_on(tab, holding)
    assert shop.paid(tab) == [1, 2]
    await go_on(held, running)
    assert shop.paid(tab) == [1, 2, 3]
    for old_tab in (tab, held):
        await old_tab.answer(repeating, props={"allowance": 10})
    assert shop.paid(tab) == [1, 2, 3]
    http(running, "DELETE", tab.thread)  # A durable replica now has only the claims to go by.
    await tab.answer(repeating, props={"allowance": 10})
    assert shop.paid(tab) == [1, 2, 3]


def two_batches(order):
    """The approver's call is held until the requester's has been answered."""
    return calls(("refund", {"order": order, "amount": 1}), ("credit", {"order": order, "amount": 2}))


CHAINS = {
    "two questions": Kind(lambda order: calls(("haggle", {"order": order})), lambda pause: pause.answer(True)),
    "an approver's turn": Kind(two_batches),
    "an approver's turn in a subagent": Kind(lambda order: calls(("billing", {"task": two_batches(order)}))),
}


@pytest.mark.parametrize("kind", CHAINS.values(), ids=CHAINS)
@each_way
async def test_a_turn_of_several_pauses_passes_between_versions(shop, pair, kind, first, second):
    tabs = [await Tab(kind).pause(pair["old"])]
    for replica in (first, second):
        answered = await tabs[-1].answer(pair[replica])
        tabs.append(answered if answered.turn.outcome != "error" else await tabs[-1].answer(pair["new"]))
    assert (tabs.pop().turn.outcome, shop.paid(tabs[0])) == ("success", [1, 2])
    for tab, replica in product(tabs, pair.values()):
        await tab.answer(replica)
    assert shop.paid(tabs[0]) == [1, 2]


@each_way
async def test_a_tool_whose_replica_died_is_not_run_again(shop, pairs, settings, first, second):
    async def die_while_paying(mode, stack):
        env = settings | {"AGUI_DURABLE": int(mode == "durable"), "SECONDS_TO_PAY": 600}
        doomed = stack.enter_context(shop.serve(released=first == "old", **env))
        tab = await Tab(KINDS["approval"]).pause(pairs[mode]["old"])
        answering = asyncio.create_task(tab.answer(doomed))
        await asyncio.to_thread(wait_until, lambda: shop.paid(tab))
        doomed.kill()
        await asyncio.gather(answering, return_exceptions=True)
        return tab, await tab.answer(pairs[mode][second])

    with ExitStack() as stack:
        for tab, again in await asyncio.gather(*(die_while_paying(mode, stack) for mode in pairs)):
            assert shop.paid(tab) == [5]
            assert second == "old" or "unknown" in again.said + str(again.messages)


async def new_message(tab, replica, _):
    await tab.say(replica, "Never mind")


async def edited_message(tab, replica, _):
    await replace(tab, messages=[]).say(replica, "Never mind")


async def deletion(tab, replica, http):
    assert http(replica, "DELETE", tab.thread).status_code == 204


async def rollback(tab, replica, http):
    first = http(replica, "GET", f"{tab.thread}/checkpoints").json()["checkpoints"][0]
    assert http(replica, "POST", f"{tab.thread}/rollback", json={"checkpointId": first["id"]}).status_code == 200


MOVES = [("stateless", new_message), *product(["durable"], [new_message, edited_message, deletion, rollback])]
each_move = pytest.mark.parametrize(("pair", "move"), MOVES, indirect=["pair"])


async def paused_after_a_greeting(kind, replica):
    tab = Tab(kind) if kind.agent == "generator" else await Tab(kind).say(replica, "Hi")
    return await tab.pause(replica)


@each_kind
@each_move
@each_way
async def test_a_pause_that_one_version_closed_is_closed_for_the_other(shop, pair, http, kind, move, first, second):
    """Two like threads: a late answer to the version that moved on shows whether it closed the pause."""
    ran = {}
    for late in (first, second):
        tab = await paused_after_a_greeting(kind, pair["old"])
        await move(tab, pair[first], http)
        await tab.answer(pair[late])
        ran[late] = shop.paid(tab)
    assert ran[second] in (list(kind.before), ran[first])


@each_kind
@each_move
@each_way
async def test_what_ran_does_not_run_again_once_its_thread_has_moved(shop, pair, http, kind, move, first, second):
    tab = await paused_after_a_greeting(kind, pair[first])
    await tab.answer(pair[first])
    await move(tab, pair[second], http)
    for replica in (first, second):
        await tab.answer(pair[replica])
    assert shop.paid(tab) == kind.total


def inbox_answer(tab):
    return {"status": "resolved", "payload": tab.kind.accept(tab.turn.interrupts[0]).payload}


@only_durable
@each_kind
@each_way
async def test_an_item_of_the_released_inbox_is_answered_once(shop, pair, http, kind, first, second):
    tab, agent = await Tab(kind).pause(pair["old"]), f"/agents/{kind.agent}"
    (item,) = http(pair[first], "GET", f"{agent}/interrupts", params={"threadId": tab.order}).json()["interrupts"]
    accepted = http(pair[first], "POST", f"{agent}/interrupts/{item['id']}", json=inbox_answer(tab))
    assert accepted.status_code == 202
    assert "RUN_FINISHED" in http(pair[first], "GET", agent, params={"runId": accepted.json()["runId"]}).text
    assert http(pair[second], "POST", f"{agent}/interrupts/{item['id']}", json=inbox_answer(tab)).status_code != 202
    await tab.answer(pair[second])
    assert shop.paid(tab) == kind.total


@only_durable
@each_way
async def test_each_version_lists_the_pauses_of_both_until_the_other_answers_them(pair, http, first, second):
    def listed(replica, cursor=""):
        page = http(replica, "GET", "/agents/desk/interrupts", params={"limit": 20, "cursor": cursor}).json()
        rest = listed(replica, page["nextCursor"]) if page.get("nextCursor") else []
        return [item["threadId"] for item in page["interrupts"] if item["threadId"] in orders] + rest

    tabs = [await Tab(KINDS["approval"]).pause(pair[name]) for name in ("new", "old", "new")]
    orders = [tab.order for tab in tabs]
    assert (listed(pair["new"]), sorted(listed(pair["old"]))) == (orders, sorted(orders))
    page = {"nextCursor": ""}
    while orders[0] not in [item["threadId"] for item in page.get("interrupts", ())]:
        query = {"limit": 1, "cursor": page["nextCursor"]}
        page = http(pair["old"], "GET", "/agents/desk/interrupts", params=query).json()
    assert orders[2] in listed(pair["new"], page["nextCursor"])
    for tab in tabs[1:]:
        await tab.answer(pair[first])
    assert listed(pair[second]) == orders[:1]


@only_durable
@each_kind
@each_way
async def test_a_fork_shares_its_claim_across_versions(shop, pair, http, kind, first, second):
    tab, agent = await Tab(kind).pause(pair["old"]), f"/agents/{kind.agent}"
    fork = http(pair[first], "POST", f"{tab.thread}/fork", json={}).json()
    resume = [{"interruptId": fork["interrupts"][0]["id"], **inbox_answer(tab)}]
    request = {"threadId": fork["threadId"], "runId": fork["threadId"], "messages": fork["messages"], "resume": resume}
    http(pair[first], "POST", agent, json=request | {"forwardedProps": kind.props})
    assert shop.paid(tab) == kind.total
    await tab.answer(pair[second])
    assert shop.paid(tab) == kind.total


def within(released, current):
    """`current` without the fields that were added since."""
    if isinstance(released, dict) and isinstance(current, dict):
        return {key: within(released[key], value) for key, value in current.items() if key in released}
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return list(map(within, released, current))
    return current


@only_durable
@each_kind
async def test_released_threads_runs_items_and_decisions_read_the_same(pair, http, kind):
    tab, agent = await Tab(kind).pause(pair["old"]), f"/agents/{kind.agent}"

    def read(path, **params):
        old, new = (http(replica, "GET", path, params=params) for replica in (pair["old"], pair["new"]))
        assert old.status_code == new.status_code == 200
        if "runId" in params:
            assert new.text == old.text
            return old.text
        assert within(old.json(), new.json()) == old.json()
        return old.json()

    assert read(tab.thread)["interrupts"] and read(f"{agent}/interrupts", threadId=tab.order)["interrupts"]
    await tab.answer(pair["old"])
    assert read(tab.thread)["messages"] and read(f"{agent}/decisions", threadId=tab.order)["decisions"]
    assert read(f"{agent}/threads", limit=1)["threads"][0]["threadId"] == tab.order
    for checkpoint in read(f"{tab.thread}/checkpoints")["checkpoints"]:
        assert "RUN_FINISHED" in read(agent, runId=checkpoint["runId"], offset=-1)


async def test_an_upgrade_in_place_keeps_the_key_file_and_the_database(shop, http, tmp_path):
    with shop.serve(released=True, folder=tmp_path, AGUI_DURABLE=1) as old:
        waiting, answered = [[await Tab(kind).pause(old) for kind in KINDS.values()] for _ in range(2)]
        for tab in answered:
            await tab.answer(old)
        old.stop()
    with shop.serve(folder=tmp_path, AGUI_DURABLE=1) as new:
        for tab in waiting + answered:
            assert bool(http(new, "GET", tab.thread).json()["interrupts"]) == (tab in waiting)
            assert ((await tab.answer(new)).turn.outcome, shop.paid(tab)) == ("success", tab.kind.total)
