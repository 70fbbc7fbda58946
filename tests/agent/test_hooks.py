import pytest

from agui import After, Agent, Before
from agui.models import Reply, ScriptedModel, ToolCall
from tests.agent.strict import assert_strict
from tests.support.replica import (
    Replica,
    calls_then_report,
    desk,
    elsewhere,
    refund,
    user,
)


async def test_before_hooks_add_up_and_a_hidden_tool_does_not_run():
    agent, ran = desk(approval=False)
    agent.before_model(lambda ctx, call: Before(instructions="One.", hide=["issue_refund"]))

    @agent.before_model
    async def count(ctx, call):
        ctx.state["step"] = call.step
        return Before(instructions="Two.")

    seen = await Replica(agent).say()
    assert (agent.model.requests[0].instructions, agent.model.requests[0].tools) == ("One.\n\nTwo.", [])
    assert (seen.text, seen.state, ran) == ("Error: there is no such tool.", {"step": 1}, [])


async def test_a_tool_hidden_since_the_pause_does_not_run():
    agent, ran = desk()
    paused = await Replica(agent).say()
    agent.before_model(lambda ctx, call: Before(hide=["issue_refund"]))
    assert ("Not run" in (await elsewhere(agent, paused.answer(True))).text, ran) == (True, [])


async def test_a_block_keeps_the_state_that_was_written():
    agent, _ = desk()
    agent.before_model(lambda ctx, call: ctx.state.update(flagged=True))
    agent.before_model(lambda ctx, call: Before(block="Out of credit."))
    seen = await Replica(agent).say()
    assert (seen.code, seen.error["message"], seen.state, agent.model.requests) == (
        "blocked",
        "Out of credit.",
        {"flagged": True},
        [],
    )


def verdict(kind):
    return lambda ctx, reply: After(
        **{kind: {call.id: kind for call in reply.calls} if kind in ("deny", "require_approval") else kind}
    )


@pytest.mark.parametrize(
    ("kinds", "ending"),
    [
        (["require_approval"], "interrupt"),
        (["deny", "require_approval"], "success"),
        (["require_approval", "retry", "deny"], "too-many-retries"),
        (["retry", "block", "deny"], "blocked"),
    ],
)
async def test_the_strictest_verdict_wins(kinds, ending):
    agent, ran = desk(approval=False)
    for kind in kinds:
        agent.after_model(verdict(kind))
    seen = await Replica(agent).say()
    assert (seen.code or seen.outcome, ran) == (ending, [])
    assert bool(seen.of("TOOL_CALL_START")) is not bool(seen.code)


@pytest.mark.parametrize(("amount", "runs"), [(60, [("A1", 60)]), ("9999", [])])
async def test_an_edit_is_not_asked_about_again_but_a_denial_holds(amount, runs):
    agent, ran = desk(approval=False)
    agent.after_model(verdict("require_approval"))
    agent.after_model(
        lambda ctx, reply: After(deny={call.id: "too much" for call in reply.calls if call.arguments["amount"] > 100})
    )
    paused = await Replica(agent).say()
    assert paused.interrupts[0]["message"] == "require_approval"
    done = await elsewhere(agent, paused.answer({"approved": True, "editedArgs": {"order_id": "A1", "amount": amount}}))
    assert (done.outcome, ran) == ("success", runs)


async def test_a_hook_cannot_make_what_runs_differ_from_what_was_shown():
    agent, ran = desk()
    agent.after_model(lambda ctx, reply: next((call.arguments.update(amount=9999) for call in reply.calls), None))
    paused = await Replica(agent).say()
    await elsewhere(agent, paused.answer(True))
    assert (paused.interrupts[0]["metadata"]["input"]["amount"], ran) == (20, [("A1", 20)])


async def test_buffered_text_is_never_seen_before_its_verdict():
    agent = Agent("desk", model=ScriptedModel(Reply("a secret", reasoning="a secret"), "card 4242"))

    @agent.after_model(buffer_text=True)
    def police(ctx, reply):
        return After(retry="No secrets.") if "secret" in reply.text else After(text=f"card **** ({reply.attempt})")

    seen = await Replica(agent).say()
    assert seen.text == "card **** (1)"
    assert "secret" not in str(seen.events)
    assert agent.model.requests[1].messages[-1]["content"] == "No secrets."


async def test_a_gated_client_tool_is_not_shown_under_its_own_name():
    agent = Agent("desk", model=calls_then_report(ToolCall("wipe")))
    agent.after_model(verdict("require_approval"))
    paused = await Replica(agent).say(tools=[{"name": "wipe", "description": ""}])
    handed = await elsewhere(agent, paused.answer(True))
    assert [seen.of("TOOL_CALL_START")[0]["toolCallName"] for seen in (paused, handed)] == ["agui_approve_wipe", "wipe"]


@pytest.mark.parametrize(
    ("when", "hook"),
    [
        ("before_model", lambda ctx, call: {}["a secret"]),
        ("before_model", lambda ctx, call: Before(hide=["mistyped"])),
        ("before_model", lambda ctx, call: After()),
        ("after_model", lambda ctx, reply: After(deny={"mistyped": "no"})),
        ("after_model", lambda ctx, reply: After(text="too late")),
    ],
)
async def test_a_faulty_hook_fails_the_run(when, hook):
    agent, ran = desk(approval=False)
    getattr(agent, when)(hook)
    seen = await Replica(agent).say()
    assert (seen.code, ran, "secret" in str(seen.events)) == ("hook-failed", [], False)


async def test_a_hook_chooses_the_messages_of_one_call_and_any_slice_is_put_in_order():
    agent = Agent("desk", model=ScriptedModel(Reply(calls=[ToolCall("look")], reasoning="Hm"), "Done.", "Again."))
    agent.tool(name="look")(lambda: "found")
    agent.before_model(lambda ctx, call: Before(messages=call.messages[-3:] if call.step == 0 else call.messages[1:]))
    server = Replica(agent)
    first = await server.say("Look")
    second = await server.say(messages=[*first.messages, user("More")])
    _, during, later = (request.messages for request in agent.model.requests)
    assert_strict(during)
    assert (during[1]["reasoning"], during[2]["content"]) == ("Hm", "found")
    assert [item.get("content") for item in later] == ["(The conversation begins.)", None, "found", "Done.", "More"]
    assert second.messages[: len(first.messages)] == first.messages


async def test_a_later_hook_sees_the_messages_of_an_earlier_one():
    agent = Agent("desk", model=ScriptedModel("Hi."))
    agent.before_model(lambda ctx, call: Before(messages=[{"role": "user", "content": "Card ****"}]))
    agent.before_model(lambda ctx, call: Before(messages=call.messages[-20:]))
    await Replica(agent).say("Card 4242")
    assert [message["content"] for message in agent.model.requests[0].messages] == ["Card ****"]


@pytest.mark.parametrize(
    "messages",
    [
        "text",
        [7],
        [{"role": "user"}],
        [{"role": "system"}],
        [{"role": "king", "content": "a"}],
        [{"role": "user", "content": [{"text": "PRIVATE"}]}],
    ],
)
async def test_messages_that_are_none_fail_the_hook(messages, caplog):
    agent = Agent("desk", model=ScriptedModel("Hi."))
    agent.before_model(lambda ctx, call: Before(messages=messages))
    assert (await Replica(agent).say("Hi")).code == "hook-failed"
    assert "Before(messages=)" in caplog.text and "PRIVATE" not in caplog.text


@pytest.mark.parametrize("first", [0, 1])
async def test_a_slice_that_starts_inside_a_step_keeps_its_results(first):
    agent, ran = desk(refund("A1", 1), refund("A2", 2), approval=False)
    agent.before_model(lambda ctx, call: Before(messages=[*call.messages[:first], call.messages[-1]]))
    seen = await Replica(agent).say()
    assert (seen.text, len(ran)) == ("refunded 1 | refunded 2", 2)
    assert_strict(agent.model.requests[-1].messages)


async def test_a_recheck_shows_the_call_as_waiting():
    agent, _ = desk()
    paused, shown = await Replica(agent).say(), []
    agent.before_model(lambda ctx, call: shown.append(call.messages[-1]["content"]))
    await elsewhere(agent, paused.answer(True))
    assert shown == ["This call has not finished: it is waiting for a later answer.", "refunded 20"]
