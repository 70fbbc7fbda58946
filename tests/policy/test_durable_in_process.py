"""Durable mode through `Executor` and `TestClient`, alone and beside a server."""

import asyncio
import json
import secrets
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from agui import Agent, Approval, Caller, Cancelled, Completed, Executor, Failed, Refusal, Suspended
from agui.client import RunError
from agui.durable import outbox, records
from agui.models import ScriptedModel, ToolCall
from agui.stores import MemoryStore, open_store
from agui.testing import TestClient
from agui_server import Server, SetupError
from tests.durable.people import Switched, eventually
from tests.policy.bank import make_bank, obey
from tests.policy.test_server import branch
from tests.server.conftest import own_folder_and_no_settings  # noqa: F401
from tests.server.wire import SECRET
from tests.stores.test_contract import postgres, redis  # noqa: F401
from tests.support.outside import WEBHOOK_SECRET, Receiver, variables

ANN, BOB, MEG, MAX = map(Caller, ("ann", "bob", "meg", "max"))


@pytest.fixture(params=["memory", "sqlite", "redis", "postgres"])
async def connect(request, tmp_path):
    """Opens one store, as each process would."""
    kind, shared, opened = request.param, MemoryStore(), []
    url = f"sqlite:///{tmp_path}/s.db"
    if kind in ("redis", "postgres"):
        url = f"{request.getfixturevalue(kind).url}?{'prefix' if kind == 'redis' else 'schema'}=t{secrets.token_hex(4)}"

    def connect():
        opened.append(shared if kind == "memory" else open_store(url))
        return opened[-1]

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def no_polls(monkeypatch):
    """After the first, so that whatever is delivered was delivered by the call under test."""
    monkeypatch.setattr(outbox, "POLL_SECONDS", 3600)


def job(agent, store=None, **options):
    return Executor(agent, durable=True, secret=SECRET, store=store or MemoryStore(), **options)


def approve(executor, paused, approver=None, **options):
    handle = json.loads(json.dumps(paused.handle))
    answers = [item.approve() for item in executor.interrupts(handle)]
    return executor.resume(handle, answers, caller=ANN, approver=approver, **options)


def summary(entries):
    return [(entry["via"], entry["decidedBy"], entry["answers"][0]["outcome"]) for entry in entries]


def endings(receiver):
    return [(event["data"]["ending"], event["data"]["decidedBy"]) for event in receiver.events("pause.closed")]


async def past_the_deadline(interrupt):
    deadline = datetime.fromisoformat(interrupt.expires_at).timestamp()
    await eventually(lambda: time.time() > deadline + 0.01)


# Beside a server.


async def test_a_jobs_pause_is_announced_and_answered_in_a_servers_inbox(connect, receiver):
    (agent, ran), opened = make_bank(), []
    settings = {"auditors": "bob", "public_url": "https://bank.example.com", **receiver.settings}
    async with job(agent, connect(), on_pause=opened.append, **settings) as executor:
        paused = await executor.execute("refund 5", caller=ANN)
        (event,) = await eventually(receiver.events)
    async with branch(agent, store=connect(), **settings) as bank:
        (item,) = await bank.meg.inbox()
        assert item["id"] == event["data"]["id"] == opened[0]["id"]
        assert event["data"]["link"].startswith("https://bank.example.com/?")
        assert (await bank.meg.decide(item)).status_code == 202
        async with job(agent, connect(), **settings) as executor:
            late = await approve(executor, paused)
            assert (type(late), late.text, late.messages[-2]["content"]) == (Completed, "Done.", "refund 5 done")
            with pytest.raises(Refusal) as refused:
                await executor.resume(paused.handle, paused.interrupts[0].deny(), caller=ANN, approver=MAX)
            assert refused.value.code == "conflict"
            assert summary(await executor.decisions(caller=BOB)) == [("inbox", "meg", "ran")]
        await eventually(lambda: endings(receiver))
    assert (ran, len(agent.model.requests), endings(receiver)) == ([("refund", 5, "meg")], 2, [("answered", "meg")])


async def test_votes_meet_across_a_job_and_a_server_whose_auditor_sees_the_same_entry(connect):
    agent, ran = make_bank()
    async with (
        job(agent, connect(), auditors="bob") as executor,
        branch(agent, store=connect(), auditors="bob") as bank,
    ):
        paused = await executor.execute("wire 5000", caller=ANN)
        paused = await approve(executor, paused, MEG)
        assert (type(paused), await executor.decisions(caller=BOB)) == (Suspended, [])
        (item,) = await bank.max.inbox()
        assert item["metadata"]["agui:approval"]["approvedBy"] == ["meg"]
        assert (await approve(executor, paused, MAX)).text == "Done."
        assert (await bank.max.inbox(), (await bank.max.decide(item)).status_code) == ([], 409)
        entries = await executor.decisions(caller=BOB)
        assert entries == (await bank.bob.get("/decisions"))["decisions"]
    assert (summary(entries), entries[0]["answers"][0]["approvedBy"]) == ([("run", "max", "ran")], ["meg", "max"])
    assert ran == [("wire", 5000, "meg", "max")]


async def test_a_job_and_the_inbox_race_and_the_tool_runs_once(connect):
    agent, ran = make_bank()
    async with job(agent, connect()) as executor, branch(agent, store=connect()) as bank:
        for amount in range(3):
            paused = await executor.execute(f"refund {amount}", caller=ANN)
            (item,) = await bank.meg.inbox()
            _, result = await asyncio.gather(bank.meg.decide(item), approve(executor, paused, MAX))
            assert (result.text, result.messages[-2]["content"]) == ("Done.", f"refund {amount} done")
        assert len(await executor.decisions(caller=ANN)) == 3
    assert [amount for _, amount, _ in ran] == [0, 1, 2]


async def test_a_job_that_cancels_after_the_inbox_denied_is_told_of_the_denial():
    (agent, ran), store = make_bank(), MemoryStore()
    async with job(agent, store) as executor, branch(agent, store=store) as bank:
        paused = await executor.execute("refund 5", caller=ANN)
        await bank.meg.decide(*await bank.meg.inbox(), {"approved": False, "reason": "fraud"})
        result = await executor.resume(paused.handle, paused.interrupts[0].cancel(), caller=ANN)
        assert summary(await executor.decisions(caller=ANN)) == [("inbox", "meg", "not-run")]
    assert (result.text, "fraud" in result.messages[-2]["content"], ran) == ("Done.", True, [])


def counting_bank(*steps):
    agent = Agent("bank", model=ScriptedModel(ToolCall("pay", {}), *steps), output=list[int])
    agent.tool(lambda: "paid", name="pay", approval=True)
    return agent


async def test_a_late_job_gets_the_output_of_the_inboxs_run_or_is_told_that_it_is_gone():
    agent, store = counting_bank(ToolCall("agui_result", {"value": [1, 2]})), MemoryStore()
    async with job(agent, store) as executor, branch(agent, store=store) as bank:
        paused = await executor.execute("pay", caller=ANN)
        await bank.ann.decide(*await bank.ann.inbox())
        assert (await approve(executor, paused)).output == [1, 2]
        for name in list(store._logs.items):
            await store.drop(name)
        gone = await approve(executor, paused)
    assert (type(gone), gone.code, gone.messages[-1]["content"]) == (Failed, "run-expired", "paid")


# A job alone.


async def test_a_resume_that_failed_in_the_model_can_be_repeated_and_the_thread_goes_on():
    down = RuntimeError("down")
    agent, ran = make_bank(model=ScriptedModel(ToolCall("pay", {"amount": 1}), down, down, "Paid.", "Welcome."))
    async with job(agent, history="server") as executor:
        paused = await executor.execute("pay", caller=ANN)
        results = [await approve(executor, paused) for _ in range(4)]
        assert [getattr(result, "text", None) for result in results] == [None, None, "Paid.", "Paid."]
        await executor.execute("Thanks", caller=ANN, thread_id=paused.thread_id, messages=results[-1].messages)
        assert summary(await executor.decisions(caller=ANN)) == [("run", "ann", "ran")]
    assert (len(ran), agent.model.requests[-1].messages[-2]["content"]) == (1, "Paid.")


async def test_an_old_handle_does_not_take_the_thread_back_from_a_later_failure():
    calls = [ToolCall("pay", {"amount": amount}) for amount in (1, 2)]
    agent, ran = make_bank(model=ScriptedModel(*calls, RuntimeError("down"), "Paid both."))
    async with job(agent) as executor:
        first = await executor.execute("pay", caller=ANN)
        second, again = await approve(executor, first), await approve(executor, first)
        assert again.interrupts[0].arguments == {"amount": 2}
        assert isinstance(await approve(executor, again), Failed)
        stale = await approve(executor, first)
        assert (type(stale), stale.messages[-1]["content"]) == (Failed, "pay 2 done")
        assert (await approve(executor, second)).text == "Paid both."
    assert len(ran) == 2


async def test_grants_cancels_refusals_and_pauses_left_behind_are_in_the_trail(connect):
    (agent, ran), heard = make_bank(), []
    async with job(agent, connect(), on_decision=heard.append) as executor:
        paused = await executor.execute("post 1", caller=ANN)
        await executor.resume(paused.handle, paused.interrupts[0].approve(remember=True), caller=ANN)
        assert isinstance(await executor.execute("post 2", caller=ANN), Completed)

        paused = await executor.execute("refund 3", caller=ANN)
        with pytest.raises(Refusal, match="may not") as refused:
            await approve(executor, paused)
        assert refused.value.code == "not-approver"
        await executor.resume(paused.handle, paused.interrupts[0].cancel(), caller=ANN)

        paused = await executor.execute("pay 4", caller=ANN)
        await executor.execute("hello", caller=ANN, thread_id=paused.thread_id)
        with pytest.raises(Refusal) as refused:
            await approve(executor, paused)
        assert refused.value.code == "stale"
        entries = await executor.decisions(caller=ANN)
    assert summary(entries) == [
        ("closed", None, "not-run"),
        ("run", "ann", "not-run"),
        ("grant", "ann", "ran"),
        ("run", "ann", "ran"),
    ]
    assert sorted(entry["batchId"] for entry in heard) == sorted(entry["batchId"] for entry in entries)
    assert [amount for _, amount, *_ in ran] == [1, 2]


async def test_a_cancelled_run_finishes_its_approved_tool_and_says_so():
    agent, cancel, seen = Agent("bank", model=ScriptedModel(obey)), asyncio.Event(), []

    @agent.tool(approval=True)
    async def pay(amount: int) -> str:
        cancel.set()
        await eventually(lambda: any(event.type == "RUN_FINISHED" for event in seen))
        return "paid"

    async with job(agent) as executor:
        paused = await executor.execute("pay 1", caller=ANN)
        assert isinstance(await approve(executor, paused, cancel=cancel, on_event=seen.append), Cancelled)
        assert summary(await executor.decisions(caller=ANN)) == [("run", "ann", "ran")]
        assert (await approve(executor, paused)).text == "Done."


async def test_close_delivers_all_that_is_due(connect, receiver, no_polls, monkeypatch):
    monkeypatch.setattr(outbox, "JOBS_AT_ONCE", 2)
    (agent, _), heard = make_bank(), []
    async with job(agent, connect(), on_decision=heard.append, **receiver.settings) as executor:
        await approve(executor, await executor.execute("pay 1, pay 2, pay 3", caller=ANN))
    assert (len(receiver.events("pause.opened")), len(endings(receiver)), len(heard)) == (3, 3, 1)


async def test_a_later_process_delivers_what_failed_and_records_what_expired(connect, receiver, no_polls):
    (agent, _), heard = make_bank(pay=Approval(expires_in=1)), []
    settings = {"on_decision": heard.append, **receiver.settings}
    receiver.status = 503
    async with job(agent, connect(), **settings) as executor:
        paused = await executor.execute("pay 1", caller=ANN)
    assert receiver.requests
    receiver.status = 200
    await past_the_deadline(paused.interrupts[0])

    async def all_told():
        await job(agent, connect(), **settings).close()
        return len(receiver.events()) == 2

    await eventually(all_told)
    assert (endings(receiver), summary(heard)) == ([("expired", None)], [("expired", None, "not-run")])


async def test_a_process_with_fewer_settings_records_an_expiry_under_those_of_its_pause(connect, receiver, no_polls):
    (agent, _), heard = make_bank(pay=Approval(expires_in=1)), []
    settings = {"on_decision": heard.append, "audit_retention": 3600, **receiver.settings}
    async with job(agent, connect(), **settings) as executor:
        paused = await executor.execute("pay 1", caller=ANN)
    await past_the_deadline(paused.interrupts[0])
    async with job(agent, connect(), auditors="bob") as reader:
        assert summary(await reader.decisions(caller=BOB)) == [("expired", None, "not-run")]
    await job(agent, connect(), **settings).close()
    assert (endings(receiver), summary(heard)) == ([("expired", None)], [("expired", None, "not-run")])
    async with branch(agent, store=connect()) as world:
        assert (await world.ann.call("DELETE", f"/threads/{paused.thread_id}")).status_code == 204
        assert (await world.ann.get("/decisions"))["decisions"][0]["answers"][0]["arguments"] == '{"amount":1}'


async def test_each_item_of_a_batch_is_closed_by_its_own_approver(receiver):
    async with branch(make_bank()[0], **receiver.settings) as world:
        await world.ann.tab().say("refund 5, audit 6")
        for person in (world.meg, world.bob):
            await person.decide(*[item for item in await person.inbox() if item["canAnswer"]])
        await eventually(lambda: len(endings(receiver)) == 2)
    closed = sorted((event["data"]["id"], event["data"]["decidedBy"]) for event in receiver.events("pause.closed"))
    assert [person for _, person in closed] == ["meg", "bob"]


@pytest.mark.parametrize("history", ["client", "server"])
async def test_a_job_that_missed_an_edit_gets_a_conflict_and_then_the_call_as_it_ran(history):
    (agent, ran), store = make_bank(), MemoryStore()
    async with job(agent, store, history=history) as executor, branch(agent, store=store, history=history) as world:
        paused = await executor.execute("refund 2000", caller=ANN)
        await world.meg.decide(*await world.meg.inbox(), {"approved": True, "editedArgs": {"amount": 7}})
        await world.ann.settled(paused.thread_id)
        with pytest.raises(Refusal) as refused:
            await approve(executor, paused, MAX)
        done = await executor.execute("thanks", caller=ANN, thread_id=paused.thread_id, messages=paused.messages)
        stored = await world.ann.settled(paused.thread_id)
    assert (refused.value.code, ran) == ("conflict", [("refund", 7, "meg")])
    for messages in (done.messages, stored["messages"]):
        (call,) = [call for message in messages for call in message.get("toolCalls", ())]
        assert call["function"]["arguments"] == '{"amount":7}'


async def test_a_result_that_comes_after_its_timeout_reaches_the_stored_thread():
    agent, go = Agent("bank", model=ScriptedModel(obey)), asyncio.Event()

    @agent.tool(approval=True, timeout=0.05)
    async def pay(amount: int) -> str:
        await go.wait()
        return "paid"

    async def results():
        stored = await world.ann.get(tab.path)
        return [(item["content"], item.get("metadata")) for item in stored["messages"] if item["role"] == "tool"]

    async def is_paid():
        return await results() == [("paid", None)]

    async with branch(agent) as world:
        tab = await world.ann.tab().say("pay 1")
        late = tab.copy()
        await tab.answer()
        assert "unknown" in (await results())[0][0]
        go.set()
        await eventually(is_paid)
        assert [item["content"] for item in (await late.answer()).messages[-2:]] == ["paid", "Done."]


async def test_a_receiver_that_hangs_delays_no_job(receiver):
    agent, ran = make_bank()
    receiver.flowing.clear()
    async with job(agent, **receiver.settings) as executor:
        paused = await executor.execute("pay 1", caller=ANN)
        await eventually(lambda: receiver.requests)
        await approve(executor, paused)
        assert len(await executor.decisions(caller=ANN)) == len(ran) == 1
        receiver.flowing.set()
    assert len(receiver.requests) == 2  # A call that waited would have let the first time out, and be sent again.


async def test_nothing_starts_while_the_store_is_down():
    (agent, ran), store = make_bank(), Switched()
    async with job(agent, store) as executor:
        paused = await executor.execute("pay 1", caller=ANN)
        store.down = True
        assert (await executor.execute("hello", caller=ANN)).code == "store-unavailable"
        with pytest.raises(Refusal) as refused:
            await approve(executor, paused)
        with pytest.raises(RunError) as failed:
            await TestClient(agent, durable=True, store=store).send("hello")
        assert (refused.value.code, failed.value.code, ran) == ("store-unavailable", "store-unavailable", [])
        store.down = False
        assert (await approve(executor, paused)).text == "Done."


async def test_close_stops_a_run_that_is_still_being_registered():
    class Slow(MemoryStore):
        async def index(self, *arguments):
            registering.set()
            await closing.wait()
            await super().index(*arguments)

    registering, closing = asyncio.Event(), asyncio.Event()
    executor = job(make_bank()[0], Slow())
    running = asyncio.create_task(executor.execute("hello"))
    await registering.wait()
    closing.set()
    await executor.close()
    assert (await running).code == "shutting-down"


async def test_decisions_are_their_readers_own_unless_an_auditors_and_are_filtered(monkeypatch):
    monkeypatch.setattr(records, "SCAN_STEP", 2)
    async with job(make_bank()[0], auditor=lambda caller: "finance" in caller.roles) as executor:
        for thread, text, approver in (("a", "pay 1", None), ("b", "refund 2", MEG), ("c", "refund 3", MAX)):
            between = datetime.now(UTC)
            await approve(executor, await executor.execute(text, caller=ANN, thread_id=thread), approver)

        async def threads(caller=None, **filters):
            entries = await executor.decisions(caller=caller or Caller("aud", roles=["finance"]), **filters)
            return "".join(entry["threadId"] for entry in entries)

        assert [await threads(caller) for caller in (None, ANN, MEG, BOB)] == ["cba", "cba", "b", ""]
        assert (await executor.decisions(), await threads(BOB, person="ann")) == ([], "")
        assert [await threads(tool="refund"), await threads(person="max"), await threads(thread="a")] == [
            "cb",
            "c",
            "a",
        ]
        assert [await threads(since=between), await threads(until=between.isoformat())] == ["c", "ba"]
        assert await threads(since=(between + timedelta(days=1)).date().isoformat()) == ""
        with pytest.raises(ValueError, match=r"^until must be a date"):
            await threads(until="yesterday")


# The test client.


async def test_when_a_call_returns_all_that_it_led_to_has_happened(connect, receiver, no_polls):
    (agent, ran), opened, heard = make_bank(), [], []

    async def slowly(item):
        await asyncio.sleep(0.05)
        opened.append(item)

    hooks = {"on_pause": slowly, "on_decision": heard.append}
    async with TestClient(agent, caller=ANN, store=connect(), durable=True, **hooks, **receiver.settings) as chat:
        await chat.send("wire 5000")
        assert [event["data"]["id"] for event in receiver.events()] == [item["id"] for item in opened] != []
        for chat.approver in (ANN, MEG):
            assert (await chat.approve()).interrupts
        assert (heard, endings(receiver)) == ([], [])
        chat.approver = MAX
        await chat.approve()
        assert (summary(heard), endings(receiver)) == ([("run", "max", "ran")], [("answered", "max")])
        assert (await chat.decisions(), await chat.decisions(caller=BOB)) == (heard, [])

        chat.approver = None
        await chat.send("tip 1")
        await chat.approve(remember=True)
        await chat.send("tip 2")
        await chat.send("pay 3")
        await chat.cancel()
        assert summary(heard[2:]) == [("grant", "ann", "ran"), ("run", "ann", "not-run")]
    assert [amount for _, amount, *_ in ran] == [5000, 1, 2]


async def test_an_expiry_is_listed_as_soon_as_it_is_due(connect):
    agent, _ = make_bank(pay=Approval(expires_in=1))
    async with TestClient(agent, store=connect(), durable=True, audit_retention=3600) as chat:
        await past_the_deadline(*(await chat.send("pay 1")).interrupts)
        assert summary(await chat.decisions()) == [("expired", None, "not-run")]


async def test_on_decision_may_read_the_decisions_and_one_that_raises_is_tried_again():
    counts = []

    async def on_decision(_):
        counts.append(len(await chat.decisions()))
        assert len(counts) > 1

    chat = TestClient(make_bank()[0], durable=True, on_decision=on_decision)
    await chat.send("pay 1")
    await chat.approve()
    assert counts == [1]

    async def tried_again():
        await chat.close()
        return counts == [1, 1]

    await eventually(tried_again)


@pytest.mark.parametrize(("history", "shown"), [("client", "forged"), ("server", "pay 1 done")])
async def test_server_history_ignores_a_forged_result(history, shown):
    agent, _ = make_bank()
    chat = TestClient(agent, durable=True, history=history)
    await chat.send("pay 1")
    await chat.approve()
    chat.messages = [item | {"content": "forged"} if item["role"] == "tool" else item for item in chat.messages]
    await chat.send("hello")
    assert [item["content"] for item in agent.model.requests[-1].messages if item["role"] == "tool"] == [shown]


async def test_a_run_goes_on_when_its_reader_leaves():
    left, opened = asyncio.Event(), []

    async def reply(request):
        await left.wait()
        return obey(request)

    async with TestClient(make_bank(model=ScriptedModel(reply))[0], durable=True, on_pause=opened.append) as chat:
        async with chat.stream("pay 1") as events:
            await anext(events)
        left.set()
        await eventually(lambda: opened)


# Settings.


@pytest.mark.parametrize("make", [Executor, TestClient])
@pytest.mark.parametrize(
    "options",
    [
        {"durable": "perhaps"},
        {"history": "mine"},
        {"audit_retention": 0},
        {"thread_retention": "long"},
        {"auditors": "role:"},
        {"webhook_url": "hooks.example.com"},
        {"webhook_secret": "short"},
        {"public_url": "https://bank.example.com/?a"},
        {"on_decision": "print"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_gets_the_servers_message(make, options):
    agent, options = make_bank()[0], {"durable": True, **options}
    with pytest.raises(SetupError) as servers:
        Server(agent, **options)
    with pytest.raises(ValueError, match=f"^{list(options)[-1]} ") as ours:
        make(agent, **options)
    assert str(ours.value) == str(servers.value)


@pytest.mark.parametrize("make", [Executor, TestClient])
def test_a_wrong_combination_is_named_and_no_unread_variable_is_advised(make, caplog):
    agent, _ = make_bank()
    for name, value in {"history": "server", "audit_retention": 1, "auditors": "bob", "on_decision": print}.items():
        with pytest.raises(ValueError, match=rf"^{name}=? needs durable mode \(durable=True\)$"):
            make(agent, **{name: value})
    with pytest.raises(ValueError, match=r"webhook_secret=\)? needs .*webhook_url=") as raised:
        make(agent, durable=True, webhook_secret=WEBHOOK_SECRET)
    assert ("AGUI_WEBHOOK_URL" in str(raised.value)) == (make is Executor)
    with pytest.raises(TypeError, match="durible"):
        make(agent, durible=True)
    make(agent, on_pause=print)
    assert "on_pause is called only in durable mode" in caplog.text


def test_a_durable_executor_warns_when_no_server_could_open_its_pauses(caplog):
    Executor(make_bank()[0], durable=True, store="memory://")
    assert "no secret" in caplog.text


async def test_variables_reach_only_an_executor_that_was_told_to_be_durable(receiver, monkeypatch):
    for name, value in variables({"durable": 1, **receiver.settings}).items():
        monkeypatch.setenv(name, value)
    agent, _ = make_bank()
    async with Executor(agent) as plain, TestClient(agent, durable=True) as chat:
        await plain.execute("pay 1")
        await chat.send("pay 2")
        with pytest.raises(RuntimeError, match="durable=True"):
            await plain.decisions()
    async with Executor(agent, durable=True) as executor:
        await executor.execute("pay 3")
    assert [event["data"]["metadata"]["input"] for event in receiver.events()] == [{"amount": 3}]


def test_the_plain_forms_load_no_durable_code():
    program = (
        "import asyncio, sys; from agui import Agent, Executor; from agui.testing import TestClient;"
        "from agui.models import ScriptedModel; agent = Agent('a', model=ScriptedModel('Hi', 'Hi'));"
        "asyncio.run(Executor(agent).execute('Hi')); asyncio.run(TestClient(agent).send('Hi'));"
        "print(*[name for name in sys.modules if name.startswith(('agui.durable', 'agui_server'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
