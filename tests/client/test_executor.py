import asyncio
import copy
import json
import time
from pathlib import Path

import pytest
from pydantic import BaseModel

from agui import Agent, Approval, Caller, Context, Question
from agui.executor import Cancelled, Completed, Executor, Failed, Suspended
from agui.interrupts.refusal import Refusal
from agui.models import ModelError, Reply, ScriptedModel, ToolCall, Usage
from agui.protocol import ContextItem
from agui.runtime.journal import Journal
from agui.runtime.task import Runner
from agui.stores import MemoryStore
from agui.testing import assert_conformant
from tests.client.desk import REFUND, SECRET, make_desk

SAMPLE = Path(__file__).parent / "samples" / "handle-1.json"
SAMPLE_TIME = 1_798_000_000


class Seat(BaseModel):
    row: int


class Trip(BaseModel):
    seats: list[Seat] = []


class Prompt(BaseModel):
    question: str


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("AGUI_SECRET", "AGUI_STORE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def conformant_streams(monkeypatch):
    """Checks each run's events, whether or not the test listens to them."""
    streams, start = [], Runner.start

    def recorded(runner, source, request, journal, **options):
        events = []
        streams.append((json.dumps(request), events))

        async def record(batch):
            events.extend(copy.deepcopy(batch))
            await journal.events(batch)

        return start(runner, source, request, Journal(record), **options)

    monkeypatch.setattr(Runner, "start", recorded)
    yield
    for request, events in streams:
        assert_conformant(events, request=request)


async def test_a_handle_resumes_elsewhere_and_runs_once(tmp_path, monkeypatch):
    agent, refunds = make_desk()
    paused = await Executor(agent, secret=SECRET, store="memory://").execute("Refund", caller=Caller("ann"))
    assert isinstance(paused, Suspended)
    monkeypatch.setenv("AGUI_SECRET", f"{'new' * 11}, {SECRET}")
    monkeypatch.setenv("AGUI_STORE", f"sqlite:///{tmp_path}/store.db")

    async def approve(saved):
        async with Executor(agent) as executor:
            handle = json.loads(saved)
            return await executor.resume(handle, executor.interrupts(handle)[0].approve(), caller=Caller("ann"))

    results = await asyncio.gather(*(approve(json.dumps(paused.handle)) for _ in range(4)))
    assert [(type(result), result.text) for result in results] == [(Completed, "Result: refunded 20")] * 4
    assert refunds == [("A1", 20)]


async def test_a_handle_of_format_1(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: SAMPLE_TIME)
    agent, refunds = make_desk()
    executor, handle = Executor(agent, secret=SECRET, store=MemoryStore()), json.loads(SAMPLE.read_text())
    result = await executor.resume(handle, [interrupt.approve() for interrupt in executor.interrupts(handle)])
    assert (result.text, result.state, refunds) == ("Result: refunded 20", {"page": 2}, [("A1", 20)])
    assert (await executor.execute("Refund")).handle.keys() == handle.keys()


async def test_typed_output_state_usage_and_questions():
    seat = Question("seat", request=Prompt, answer=Seat, description="Ask for a seat.")
    model = ScriptedModel(
        ToolCall("agui_ask_seat", {"question": "Which row?"}),
        Reply("Booking.", [ToolCall("book", {"row": 7})], usage=Usage(10, 1)),
        Reply("Booked.", [ToolCall("agui_result", {"row": 7})], usage=Usage(20, 2)),
    )
    agent = Agent("travel", model, state=Trip, output=Seat, questions=[seat])

    @agent.tool
    def book(ctx: Context, row: int) -> None:
        ctx.state.seats.append(Seat(row=row))

    executor = Executor(agent)
    context = [ContextItem(description="Airline", value="Nordic")]
    paused = await executor.execute("Book", state=Trip(seats=[Seat(row=1)]), context=context)
    done = await executor.resume(paused.handle, paused.interrupts[0].answer(Seat(row=7)))
    assert (done.output, done.text, done.state) == (Seat(row=7), "Booked.", {"seats": [{"row": 1}, {"row": 7}]})
    assert [usage.total_tokens for usage in done.usage] == [33]
    assert [question["answer"] for question in done.questions] == [{"row": 7}]
    assert "Nordic" in repr(model.requests[-1])


async def test_a_thread_goes_on_from_a_result():
    agent = Agent("chat", ScriptedModel(lambda request: f"{len(request.messages)} so far"))
    first = await Executor(agent).execute("One")
    second = await Executor(agent).execute("Two", thread_id=first.thread_id, messages=first.messages)
    assert (second.text, second.output, second.thread_id) == ("3 so far", None, first.thread_id)


async def test_no_bad_command_spends_the_handle():
    agent, refunds = make_desk(approval=Approval(approver=lambda caller: caller.id == "manager"))
    executor, manager = Executor(agent), Caller("manager")
    paused = await executor.execute("Refund")
    handle, [interrupt] = paused.handle, paused.interrupts
    changed = json.loads(json.dumps(handle).replace(r"\"amount\": 20", r"\"amount\": 99"))
    yes = [interrupt.approve()]
    commands = [
        ("incomplete-batch", handle, [], {}),
        ("incomplete-batch", handle, yes * 2, {}),
        ("unknown-interrupt", handle, [{"interruptId": "other", "status": "cancelled"}], {}),
        ("invalid-payload", handle, [interrupt.answer("yes")], {}),
        ("invalid-edited-args", handle, [interrupt.edit({"amount": "lots"})], {}),
        ("not-approver", handle, yes, {"approver": None}),
        ("unknown-interrupt", handle, yes, {"caller": Caller("bob")}),
        ("invalid-handle", json.dumps(handle), yes, {}),
        *(
            ("invalid-handle", handle | {name: 2}, yes, {})
            for name in ("v", "agent", "threadId", "messages", "interrupts")
        ),
        ("invalid-handle", handle | {"interrupts": []}, [], {}),
        ("unknown-interrupt", changed, yes, {}),
    ]
    for code, given, answers, options in commands:
        with pytest.raises(Refusal) as refusal:
            await executor.resume(given, answers, **{"approver": manager} | options)
        assert (refusal.value.code, refunds) == (code, [])
    assert isinstance(await executor.resume(handle, yes, approver=manager), Completed)
    with pytest.raises(Refusal) as refusal:
        await executor.resume(handle, interrupt.deny(), approver=manager)
    assert (refusal.value.code, refunds) == ("conflict", [("A1", 20)])


async def test_a_resume_that_failed_can_be_repeated():
    agent, refunds = make_desk(REFUND, ModelError("Down"), "Done")
    executor = Executor(agent)
    paused = await executor.execute("Refund")
    failed = await executor.resume(paused.handle, paused.interrupts[0].approve())
    assert (type(failed), failed.code, failed.message) == (Failed, "model-error", "Down")
    assert (await executor.resume(paused.handle, paused.interrupts[0].approve())).text == "Done"
    assert refunds == [("A1", 20)]


async def test_a_frontend_tool_is_a_failure():
    agent = Agent("page", ScriptedModel(ToolCall("locate")))

    @agent.frontend_tool()
    def locate() -> str:
        """Where the user is."""

    assert (await Executor(agent).execute("Where?")).code == "frontend-tool"


@pytest.mark.parametrize("how", ["event", "task"])
async def test_cancelling_lets_an_approved_tool_finish(how):
    agent = Agent("slow", ScriptedModel(ToolCall("pay"), "Paid"))
    started, cancel, paid = asyncio.Event(), asyncio.Event(), []

    @agent.tool(approval=True)
    async def pay() -> None:
        started.set()
        await cancel.wait()
        await asyncio.sleep(0.05)
        paid.append(True)

    executor = Executor(agent)
    paused = await executor.execute("Pay")
    command = (paused.handle, paused.interrupts[0].approve())
    task = asyncio.create_task(executor.resume(*command, cancel=cancel if how == "event" else None))
    await started.wait()
    cancel.set()
    if how == "task":
        task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() if how == "task" else isinstance(task.result(), Cancelled)
    assert paid == [True]
    assert ((await executor.resume(*command)).text, paid) == ("Paid", [True])


async def talker(input):
    while True:
        yield "more "


async def test_a_listener_gets_events_in_order_and_can_cancel():
    seen, cancel = [], asyncio.Event()

    async def listen(event):
        await asyncio.sleep(0)
        seen.append(event.type)
        if len(seen) == 5:
            cancel.set()

    assert isinstance(await Executor(talker).execute("Talk", cancel=cancel, on_event=listen), Cancelled)
    assert seen[:2] + seen[-2:] == ["RUN_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_END", "RUN_FINISHED"]


async def test_a_listeners_exception_stops_the_run_and_is_raised():
    with pytest.raises(ZeroDivisionError):
        await Executor(talker).execute("Talk", on_event=lambda event: 1 / 0)


async def test_a_run_that_is_cancelled_from_the_start_calls_no_model():
    agent, cancel = make_desk()[0], asyncio.Event()
    cancel.set()
    assert isinstance(await Executor(agent).execute("Refund", cancel=cancel), Cancelled)
    assert agent.model.requests == []


async def test_mistakes_in_set_up(caplog):
    with pytest.raises(TypeError, match="not str"):
        Executor("desk")
    with pytest.raises(ValueError, match="32 characters"):
        Executor(talker, secret="")
    with pytest.raises(ValueError, match="needs a message"):
        await Executor(talker, secret=SECRET).execute()
    assert "no store" in caplog.text
