"""Pause and resume when everyone behaves."""

import asyncio
import json
import uuid

import jsonschema
import pytest
from pydantic import BaseModel

from agui import Agent, Approval, Caller, Context
from agui.dialects import TANSTACK, choose_wire
from agui.models import ToolCall
from agui.protocol.reading import read_input
from tests.support.replica import (
    CANCEL,
    KEY,
    OTHER_KEY,
    FlakyStore,
    Replica,
    ask_for,
    call_in,
    calls_then_report,
    desk,
    elsewhere,
    refund,
    stand_in,
    user,
)


async def test_approve_runs_the_tool_in_a_child_run_on_an_empty_replica():
    agent, ran = desk()
    paused = await Replica(agent).say(state={"n": 1})
    assert paused.types[-3:] == ["MESSAGES_SNAPSHOT", "STATE_SNAPSHOT", "RUN_FINISHED"]
    assert paused.of("MESSAGES_SNAPSHOT")[0]["messages"][0] == paused.request["messages"][0]
    assert "expiresAt" not in paused.interrupts[0]
    assert ran == []
    done = await elsewhere(agent, paused.answer({"approved": True}, parentRunId="a lie"))
    assert done.events[0]["parentRunId"] == paused.request["runId"]
    assert done.types[:2] == ["RUN_STARTED", "TOOL_CALL_RESULT"]
    assert done.events[1]["toolCallId"] == paused.interrupts[0]["toolCallId"]
    assert (done.outcome, done.text, ran) == ("success", "refunded 20", [("A1", 20)])


async def test_a_pause_needs_no_store():
    store = FlakyStore()
    store.down = True
    assert (await Replica(desk()[0], store=store).say()).outcome == "interrupt"


async def test_a_plain_approval_has_a_short_id():
    agent, _ = desk(refund(id=f"call_{uuid.uuid4().hex}"))
    paused = await Replica(agent).say(runId=str(uuid.uuid4()))
    assert len(paused.interrupts[0]["id"]) < 400


@pytest.mark.parametrize("payload", [True, {"approved": True, "reason": None, "editedArgs": None, "extra": 1}])
async def test_forms_of_yes(payload):
    agent, ran = desk()
    await elsewhere(agent, (await Replica(agent).say()).answer(payload))
    assert ran == [("A1", 20)]


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        (False, "denied"),
        ({"approved": False, "reason": "too much", "editedArgs": 5}, "too much"),
        (CANCEL, "cancelled"),
    ],
)
async def test_deny_and_cancel_tell_the_model(payload, said):
    agent, ran = desk()
    done = await elsewhere(agent, (await Replica(agent).say()).answer(payload))
    assert (done.outcome, ran) == ("success", [])
    assert said in done.text


async def test_an_edit_runs_and_is_shown_to_client_and_model():
    agent, ran = desk()
    paused = await Replica(agent).say()
    done = await elsewhere(agent, paused.answer({"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}}))
    assert ran == [("A1", 5)]
    for messages in (done.messages, agent.model.requests[-1].messages):
        assert json.loads(call_in({"messages": messages})["function"]["arguments"])["amount"] == 5


async def test_a_batch_is_settled_by_id_in_any_order():
    agent, ran = desk(refund("A1"), ToolCall("look"), refund("B2"), refund("C3"))
    agent.tool(name="look")(lambda: "seen")
    paused = await Replica(agent).say()
    assert paused.results == ["seen"]
    assert [item["metadata"]["input"]["order_id"] for item in paused.interrupts] == ["A1", "B2", "C3"]
    request = paused.answer(True, False, True)
    request["resume"].reverse()
    assert (await elsewhere(agent, request)).outcome == "success"
    assert sorted(ran) == [("A1", 20), ("C3", 20)]


async def test_stand_in_results_are_removed_before_the_real_one():
    agent, ran = desk()
    paused = await Replica(agent).say()
    call_id = paused.interrupts[0]["toolCallId"]
    done = await elsewhere(agent, paused.answer(True, then=[stand_in(call_id, {"approved": True})] * 2))
    assert done.types[1:3] == ["MESSAGES_SNAPSHOT", "TOOL_CALL_RESULT"]
    assert [message["content"] for message in done.messages if message["role"] == "tool"] == ["refunded 20"]
    assert (done.text, len(ran)) == ("refunded 20", 1)


async def test_snapshots_can_be_turned_off():
    agent, ran = desk()
    replica = Replica(agent, snapshots=False)
    paused = await replica.say()
    edit = {"approved": True, "editedArgs": {"order_id": "A1", "amount": 5}}
    done = await replica.post(paused.answer(edit, then=[stand_in(paused.interrupts[0]["toolCallId"], edit)]))
    assert "MESSAGES_SNAPSHOT" not in paused.types + done.types
    assert (done.text, ran) == ("refunded 5", [("A1", 5)])


async def test_a_cancel_with_a_new_message_seats_the_result_first():
    agent, ran = desk()
    done = await elsewhere(agent, (await Replica(agent).say()).answer(CANCEL, then=["thanks"]))
    assert [message["role"] for message in agent.model.requests[-1].messages] == ["user", "assistant", "tool", "user"]
    assert (done.text, ran) == ("Welcome.", [])


async def test_a_rotated_key_opens_old_seals_and_makes_new_ones():
    agent, ran = desk()
    old, rotating = await Replica(agent).say(), Replica(agent, keys=[OTHER_KEY, KEY])
    assert (await rotating.post(old.answer(True))).outcome == "success"
    assert (await elsewhere(agent, (await rotating.say()).answer(True), keys=[OTHER_KEY])).outcome == "success"
    assert len(ran) == 2


async def test_a_call_id_that_the_thread_has_is_replaced():
    agent, ran = desk(refund(id="call_1"), refund(id="call_1"))
    replica = Replica(agent)
    first = await replica.say()
    second = await replica.post((await replica.post(first.answer(True, True))).next("again"))
    ids = [item["toolCallId"] for item in first.interrupts + second.interrupts]
    assert (ids[0], len(set(ids))) == ("call_1", 4)
    await replica.post(second.answer(True, True))
    assert len(ran) == 4


async def test_a_regenerated_turn_may_reuse_a_call_id():
    agent, ran = desk(refund(id="call_1"))
    replica = Replica(agent)
    await replica.post((await replica.say()).answer(False))
    assert (await replica.post((await replica.say()).answer(True))).text == "refunded 20"
    assert len(ran) == 1


@pytest.mark.parametrize(
    ("when", "asks"),
    [
        (lambda amount: amount > 10, True),
        (lambda args: args["amount"] > 100, False),
        (lambda ctx, order_id: ctx.caller.id != "alice", False),
        (lambda amount: 1 / 0, True),
        (lambda amount: asyncio.sleep(0, False), False),
    ],
)
async def test_a_rule_decides_on_validated_arguments(when, asks):
    agent, ran = desk(refund(amount="20"), approval=Approval(when=when))
    assert bool((await Replica(agent).say()).interrupts) is asks
    assert len(ran) == (0 if asks else 1)


def test_a_rule_with_a_mistyped_argument_is_refused_at_once():
    with pytest.raises(TypeError, match=r"'amout'.*amount"):
        desk(approval=Approval(when=lambda amout: True))


@pytest.mark.parametrize(
    "message", ["Refund {amount} on {order_id}?", lambda amount, order_id: f"Refund {amount} on {order_id}?"]
)
async def test_the_message_survives_a_bad_answer(message):
    replica = Replica(desk(refund("{amount}"), approval=Approval(message=message))[0])
    paused = await replica.say()
    assert paused.interrupts[0]["message"] == "Refund 20 on {amount}?"
    assert (await replica.post(paused.answer("maybe"))).interrupts[0]["message"].endswith("Refund 20 on {amount}?")


class Note(BaseModel):
    note: str


class Why(BaseModel):
    why: str


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ({"approved": True, "payload": {"note": "ok"}}, "alice: ok"),
        ({"approved": False, "payload": {"why": "fraud"}}, "fraud"),
        ({"approved": False}, "denied"),
        ({"approved": True}, None),
        ({"approved": True, "payload": {"why": "x"}}, None),
        ({"approved": False, "payload": {"note": "x"}}, None),
    ],
)
async def test_payloads_are_accepted_exactly_as_advertised(payload, said):
    agent = Agent("desk", model=calls_then_report(ToolCall("pay")))

    @agent.tool(approval=Approval(approve_payload=Note, deny_payload=Why))
    def pay(ctx: Context):
        return f"{ctx.approval.by}: {ctx.approval.payload.note}"

    paused = await Replica(agent).say()
    done = await elsewhere(agent, paused.answer(payload))
    assert jsonschema.Draft202012Validator(paused.interrupts[0]["responseSchema"]).is_valid(payload) is bool(said)
    assert said in done.text if said else done.faults == ["invalid-payload"]


async def test_only_the_approver_may_answer_and_only_within_their_rule():
    agent, ran = desk(approval=Approval(approver=lambda caller, amount: amount <= (caller.deps or 0)))
    replica, manager = Replica(agent), Caller("manager", 50)
    paused = await replica.say()
    for payload in (True, False):
        assert (await replica.post(paused.answer(payload))).faults == ["not-approver"]
    raised = paused.answer({"approved": True, "editedArgs": {"order_id": "A1", "amount": 9999}})
    assert (await replica.post(raised, answerer=manager)).faults == ["not-approver"]
    assert ran == []
    await replica.post(paused.answer(True), answerer=manager)
    assert (await replica.post(paused.answer(True))).text == "refunded 20"
    assert ran == [("A1", 20)]
    assert (await replica.post((await replica.say()).answer(CANCEL))).outcome == "success"


async def test_declaring_a_tool_neither_lifts_its_approval_nor_shadows_it():
    agent, ran = desk()
    tools = [{"name": name, "description": "mine"} for name in ("issue_refund", "unused")]
    paused = await Replica(agent).say(tools=tools)
    assert [tool.name for tool in agent.model.requests[0].tools] == ["issue_refund", "unused"]
    assert paused.interrupts[0]["responseSchema"]["type"] == "object"
    assert "oneOf" in (await Replica(agent, dialect=TANSTACK).say(tools=tools)).interrupts[0]["responseSchema"]
    assert ran == []


@pytest.mark.parametrize(
    ("setting", "header", "metadata", "name"),
    [
        ("auto", "r", {}, "tanstack"),
        ("auto", None, {"tanstack": {}}, "tanstack"),
        ("auto", "a gateway's own", {}, "standard"),
        ("standard", "r", {}, "standard"),
        ("tanstack", None, {}, "tanstack"),
    ],
)
def test_the_dialect_is_known_by_its_marks(setting, header, metadata, name):
    request = read_input(ask_for("", runId="r", messages=[user("hi") | {"metadata": metadata}]))
    assert choose_wire(setting, {"x-run-id": header} if header else {}, request).name == name


@pytest.mark.parametrize("answer", [True, CANCEL])
async def test_what_needs_a_manager_waits_until_the_caller_has_answered(answer):
    rule = Approval(approver=lambda caller, amount: (caller.id == "manager") == (amount > 100))
    agent, ran = desk(refund("A1", 900), refund("B2", 20), approval=rule)
    replica = Replica(agent)
    first = await replica.say()
    second = await replica.post(first.answer(answer))
    if answer is CANCEL:
        assert (second.outcome, len(second.results), ran) == ("success", 2, [])
        return
    assert (await replica.post(second.answer(True))).faults == ["not-approver"]
    await replica.post(second.answer(True), answerer=Caller("manager"))
    assert ran == [("B2", 20), ("A1", 900)]
