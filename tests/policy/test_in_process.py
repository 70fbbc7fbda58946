"""Votes and grants through `TestClient` and `Executor`."""

import asyncio
import json
import time

import pytest

from agui import After, Agent, Approval, Caller, Context
from agui.executor import Completed, Executor, Suspended
from agui.interrupts.refusal import Refusal
from agui.models import ModelRequest, ScriptedModel, ToolCall
from agui.models._profiles import Profile
from agui.models._pydantic_ai_history import to_messages
from agui.models._shaping import Api, shape
from agui.stores import MemoryStore
from agui.testing import TestClient
from tests.policy.bank import is_manager, make_bank, obey
from tests.server.wire import SECRET

ANN, BOB, MEG, MAX, MIA = map(Caller, ("ann", "bob", "meg", "max", "mia"))


def approval(interrupt):
    return interrupt.metadata["agui:approval"]


def error_of(turn):
    return next(
        (item.metadata["agui:error"]["code"] for item in turn.interrupts if "agui:error" in item.metadata), None
    )


async def paused(text, agent, **options):
    chat = TestClient(agent, caller=ANN, **options)
    await chat.send(text)
    return chat


def by(chat, person):
    chat.approver = person
    return chat


async def test_an_approval_says_whether_its_reader_may_answer_and_how_many_must():
    agent, _ = make_bank()
    shown = [approval((await paused(text, agent)).interrupts[0]) for text in ("pay 1", "wire 5", "wire 5000", "tip 1")]
    assert shown == [
        {"canAnswer": True, "needed": 1, "approvedBy": []},
        {"canAnswer": False, "needed": 1, "approvedBy": []},
        {"canAnswer": False, "needed": 2, "approvedBy": []},
        {"canAnswer": True, "needed": 1, "approvedBy": [], "remember": "thread"},
    ]


async def test_a_count_is_of_different_people():
    agent, ran = make_bank()
    chat = await paused("wire 5000", agent)
    assert error_of(await chat.approve()) == "not-approver"
    for _ in range(2):
        turn = await by(chat, MEG).approve()
        assert (approval(turn.interrupts[0])["approvedBy"], error_of(turn), ran) == (["meg"], None, [])
    await by(chat, MAX).approve()
    assert ran == [("wire", 5000, "meg", "max")]
    assert chat.messages[-2]["metadata"] == {"agui:decision": {"approvedBy": ["meg", "max"]}}


@pytest.mark.parametrize(
    ("person", "verb", "text", "key"),
    [
        (MAX, "deny", "Not run: the approver max denied this call.", "deniedBy"),
        (MEG, "deny", "Not run: the approver meg denied this call.", "deniedBy"),
        (MAX, "cancel", "Not run: the approver max cancelled it.", "cancelledBy"),
        (ANN, "cancel", "Not run: the user cancelled it.", "cancelledBy"),
    ],
)
async def test_one_denial_ends_the_call_and_everyone_is_told_whose(person, verb, text, key):
    seen = []
    agent, ran = make_bank(model=ScriptedModel(lambda request: seen.append(request.messages[-1]) or obey(request)))
    chat = await paused("wire 5000", agent)
    await by(chat, MEG).approve()
    turn = await getattr(by(chat, person), verb)()
    assert (list(turn.tool_results.values()), seen[-1]["content"], "note" in seen[-1], ran) == ([text], text, False, [])
    assert chat.messages[-2]["metadata"]["agui:decision"][key] == person.id


async def test_providers_are_told_who_approved_and_edited():
    seen = []
    agent, _ = make_bank(model=ScriptedModel(lambda request: seen.append(request) or obey(request)))
    chat = await paused("wire 5000", agent)
    await by(chat, MEG).edit({"amount": 4000})
    await by(chat, MAX).approve()
    await chat.send("thanks")
    told = "wire 4000 done\n\n[Approved by meg and max. meg edited the arguments first.]"
    for request in (ModelRequest("", item.messages) for item in seen[1:]):
        assert request.messages[2]["content"] == "wire 4000 done"
        assert shape(request, Profile(), Api(bool)).request.messages[2]["content"] == told
        assert to_messages(request, "any")[2].parts[0].content == told


async def test_who_approved_outlasts_the_tools_question():
    agent = Agent("bank", model=ScriptedModel(ToolCall("wire", {}), "Done."))

    @agent.tool(approval=Approval(approver=is_manager, count=2))
    async def wire(ctx: Context) -> str:
        return f"{await ctx.ask(str, 'A note?')} {ctx.approval.by} {ctx.approval.approved_by}"

    chat = await paused("go", agent)
    await by(chat, MEG).approve()
    await by(chat, MAX).approve()
    assert list((await by(chat, ANN).answer("rent")).tool_results.values()) == ["rent max ('meg', 'max')"]
    assert chat.messages[-2]["metadata"] == {"agui:decision": {"approvedBy": ["meg", "max"]}}


async def test_an_edit_voids_earlier_votes_and_is_what_the_others_are_shown():
    agent, ran = make_bank()
    executor = Executor(agent)
    first = await executor.execute("wire 5000", caller=ANN)

    def vote(result, person, edit=None):
        (item,) = result.interrupts
        return executor.resume(result.handle, item.edit(edit) if edit else item.approve(), caller=ANN, approver=person)

    await vote(first, MEG)
    edited = await vote(first, MAX, {"amount": 4000})
    (item,) = edited.interrupts
    assert (item.arguments, item.message) == ({"amount": 4000}, 'Wire 4000? Edited by max to: {"amount":4000}')
    assert approval(item) == {"canAnswer": False, "needed": 2, "approvedBy": ["max"], "editedBy": "max"}
    for late in (None, {"amount": 5000}, {"amount": 3000}):
        with pytest.raises(Refusal, match="edited after") as refused:
            await vote(first, MIA, late)
        assert refused.value.code == "conflict"
    assert isinstance(await vote(first, MAX, {"amount": 4000}), Suspended)
    for _ in range(2):
        assert isinstance(await vote(edited, MEG), Completed)
    assert isinstance(await vote(first, MAX, {"amount": 4000}), Completed)
    assert ran == [("wire", 4000, "max", "meg")]


@pytest.mark.parametrize(("made", "edit", "runs"), [(5000, 900, True), (900, 5000, False)])
async def test_an_edit_has_the_count_worked_out_again(made, edit, runs):
    agent, ran = make_bank()
    await by(await paused(f"wire {made}", agent), MEG).edit({"amount": edit})
    assert ran == [("wire", edit, "meg")] * runs


async def test_a_form_that_sends_back_what_it_was_shown_voids_nothing():
    agent, ran = make_bank()
    chat = await paused("wire 5000", agent)
    for person in (MEG, MAX):
        await by(chat, person).edit({"amount": 5000})
    assert ran == [("wire", 5000, "meg", "max")]


@pytest.mark.parametrize("key", ["editedArgs", "edited_args", "editedargs", "EditedArguments"])
async def test_an_edit_counts_however_its_key_is_spelt(key):
    agent, ran = make_bank(wire=Approval(approver=is_manager))
    chat = await paused("wire 5000", agent)
    await by(chat, MEG).resume(chat.interrupts[0].resolve({"approved": True, "editedArgs": None, key: {"amount": 7}}))
    assert [call[:2] for call in ran] == [("wire", 7)]


async def test_a_second_editor_keeps_the_digits_that_the_first_gave():
    agent, ran = make_bank()
    chat = await paused("wire 5000", agent)
    await by(chat, MEG).edit({"amount": 1234567890123456789})
    await by(chat, MAX).edit({"amount": 1234567890123456800})
    assert ran == [("wire", 1234567890123456789, "meg", "max")]


@pytest.mark.parametrize(
    ("payload", "code"),
    [
        ({"approved": "yes"}, "invalid-payload"),
        ({"approved": True, "editedArgs": {"amount": "much"}}, "invalid-edited-args"),
        ({"approved": True, "editedArgs": {"amount": 10**6}}, "not-approver"),
        ({"approved": True, "editedArgs": {"amount": 1}, "edited_args": {"amount": 2}}, "invalid-edited-args"),
    ],
)
async def test_a_bad_vote_is_not_counted(payload, code):
    agent, ran = make_bank(wire=Approval(approver=lambda caller, amount: amount < 9000, count=2))
    chat = await paused("wire 5000", agent)
    turn = await by(chat, MEG).resume(chat.interrupts[0].resolve(payload))
    assert (error_of(turn), approval(turn.interrupts[0])["approvedBy"], ran) == (code, [], [])


@pytest.mark.parametrize("count", [lambda: 1 / 0, lambda: 0, lambda: True, lambda: "2", lambda: None])
async def test_a_count_that_cannot_be_worked_out_lets_nobody_approve(count, caplog):
    agent, ran = make_bank(wire=Approval(approver=is_manager, count=count))
    chat = await paused("wire 5", agent)
    assert (error_of(await by(chat, MEG).approve()), ran) == ("not-approver", [])
    assert "count rule of the tool wire" in caplog.text
    assert not (await by(chat, ANN).cancel()).interrupts


async def test_a_batch_is_answered_in_parts_and_nothing_runs_before_the_last():
    agent, ran = make_bank()
    chat = await paused("audit 1, wire 5000", agent)
    audit, wire = chat.interrupts
    assert error_of(await by(chat, BOB).resume(audit.abstain(), wire.abstain())) == "incomplete-batch"
    assert error_of(await by(chat, BOB).approve()) == "not-approver"
    audit, wire = (
        await by(chat, BOB).resume(chat.interrupts[0].edit({"amount": 2}), chat.interrupts[1].abstain())
    ).interrupts
    audit, wire = (await by(chat, MEG).resume(audit.abstain(), wire.approve())).interrupts
    assert ran == []
    await by(chat, MAX).resume(audit.abstain(), wire.approve())
    assert sorted(ran) == [("audit", 2, "bob"), ("wire", 5000, "meg", "max")]


async def test_a_subagents_call_is_voted_on_beside_anothers_question():
    inner, ran = make_bank()
    asker = Agent("asker", model=ScriptedModel(ToolCall("note", {}), "Noted."))

    @asker.tool
    async def note(ctx: Context) -> str:
        return await ctx.ask(str, "A note?")

    calls = [ToolCall("bank", {"task": "wire 5000"}), ToolCall("asker", {"task": "go"})]
    desk = Agent("desk", model=ScriptedModel(calls, "Done."))
    desk.subagent(inner, description="Pays.")
    desk.subagent(asker, description="Asks.")
    chat = await paused("go", desk)
    wire, question = chat.interrupts
    wire, question = (await by(chat, MEG).resume(wire.edit({"amount": 2000}), question.abstain())).interrupts
    wire, question = (await by(chat, ANN).resume(wire.abstain(), question.answer("rent"))).interrupts
    turn = await by(chat, MAX).resume(wire.approve(), question.abstain())
    assert (ran, "rent" in turn.tool_results.values(), turn.text) == ([("wire", 2000, "meg", "max")], True, "Done.")


async def test_racing_votes_and_edits_run_the_call_once_as_two_people_saw_it(tmp_path):
    agent, ran = make_bank()
    executors = [Executor(agent, secret=SECRET, store=f"sqlite:///{tmp_path}/s.db") for _ in range(3)]
    for turn in range(6):
        ran.clear()
        result = await executors[0].execute("wire 5000", caller=ANN)
        (item,) = result.interrupts
        votes = [(MEG, item.approve()), (MAX, item.approve()), (MIA, item.edit({"amount": 4000}))]
        votes = votes[turn % 3 :] + votes[: turn % 3]
        racing = [
            one.resume(result.handle, answer, caller=ANN, approver=person)
            for one, (person, answer) in zip(executors, votes, strict=True)
        ]
        ends = await asyncio.gather(*racing, return_exceptions=True)
        assert {end.code for end in ends if isinstance(end, Exception)} <= {"conflict"}
        assert ran in ([], [("wire", 5000, "meg", "max")], [("wire", 5000, "max", "meg")])
        assert bool(ran) == any(isinstance(end, Completed) for end in ends)
    for executor in executors:
        await executor.close()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"count": 2}, "count needs approver"),
        ({"count": lambda: 2}, "count needs approver"),
        *(({"count": bad, "approver": is_manager}, "count must be") for bad in (0, 101, True, 1.5, "2", None)),
        ({"remember": True}, "remember must be"),
        ({"remember": "caller", "approver": is_manager}, "remember cannot be combined with approver"),
        ({"remember": "caller", "approve_payload": int}, "remember cannot be combined with approve_payload"),
    ],
)
def test_a_wrong_combination_is_named(options, named):
    with pytest.raises(ValueError, match=named):
        Approval(**options)


async def test_a_grant_is_bound_to_caller_tool_schema_and_thread():
    agent, ran = make_bank()
    shared = {"store": MemoryStore(), "secret": SECRET}
    chat = await paused("tip 1, post 1", agent, **shared)
    await chat.approve(remember=True)
    assert not (await chat.send("tip 2, post 2")).interrupts
    assert sorted(ran[2:]) == [("post", 2, "ann"), ("tip", 2, "ann")]
    assert (await chat.send("pay 1")).interrupts
    assert [item.tool_name for item in (await paused("tip 3, post 3", agent, **shared)).interrupts] == ["tip"]
    assert (await TestClient(agent, caller=BOB, **shared).send("post 4")).interrupts

    reshaped = Agent("bank", model=ScriptedModel(obey))

    @reshaped.tool(approval=Approval(remember="caller"))
    def post(amount: int, to: str = "") -> None: ...

    assert (await paused("post 5", reshaped, **shared)).interrupts
    desk = Agent("bank", model=ScriptedModel(ToolCall("other", {"task": "post 6"})))
    desk.subagent(make_bank("other")[0], description="Has a tool of the same name and schema.")
    assert (await paused("go", desk, **shared)).interrupts


async def test_only_an_approval_that_asks_for_it_on_a_tool_that_allows_it_makes_a_grant():
    chat = await paused("post 1", make_bank()[0])
    assert "remember" not in json.dumps(chat.interrupts[0].response_schema)
    turn = await chat.resume(chat.interrupts[0].resolve({"approved": True, "remember": "yes"}))
    assert error_of(turn) == "invalid-payload"
    for text, payload in [
        ("post 1", True),
        ("post 1", {"approved": True, "remember": None}),
        ("pay 1", {"approved": False, "remember": True}),
        ("post 1", {"approved": True, "remember": True}),
    ]:
        await chat.resume(chat.interrupts[0].resolve(payload))
        assert ((await chat.send(text)).interrupts != [], await chat.grants()) == (True, [])


async def test_a_grant_ends_when_it_is_revoked_or_due_and_a_repeat_makes_none(monkeypatch):
    agent, _ = make_bank()
    executor = Executor(agent)

    async def remember():
        result = await executor.execute("tip 1", caller=ANN, thread_id="t")
        again = lambda: executor.resume(result.handle, result.interrupts[0].approve(remember=True), caller=ANN)  # noqa: E731
        await again()
        return again

    again = await remember()
    (grant,) = await executor.grants(caller=ANN)
    assert (grant["toolName"], grant["remember"], grant["threadId"]) == ("tip", "thread", "t")
    assert (await executor.grants(caller=BOB), await executor.revoke(grant["id"], caller=BOB)) == ([], False)
    assert await executor.revoke(grant["id"], caller=ANN)
    await again()
    assert await executor.grants(caller=ANN) == []
    await remember()
    now = time.time
    for later, kind in ((3500, Completed), (3700, Suspended)):
        monkeypatch.setattr(time, "time", lambda later=later: now() + later)
        assert isinstance(await executor.execute("tip 2", caller=ANN, thread_id="t"), kind)
    assert await executor.grants(caller=ANN) == []


async def test_a_grant_does_not_cover_a_call_that_a_hook_wants_looked_at():
    agent, _ = make_bank()

    @agent.after_model
    def review(ctx, reply):
        return After(require_approval={call.id: "Sure?" for call in reply.calls if call.arguments["amount"] > 100})

    chat = await paused("post 1", agent)
    await chat.approve(remember=True)
    assert [len((await chat.send(text)).interrupts) for text in ("post 2", "post 200")] == [0, 1]
