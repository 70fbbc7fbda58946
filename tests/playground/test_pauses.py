"""Every kind of pause, and the forms that are built for them."""

import json

import pytest
from playwright.sync_api import expect


@pytest.fixture
def tools(talk_to):
    return talk_to("tools")


def asked(screen, kind):
    screen.say(f'ask {{"kind": "{kind}"}}')
    expect(screen.cards).to_contain_text(f"Which {kind}?")


def submitted(screen):
    """The value that the tool got."""
    screen.press("Submit")
    expect(screen.cards).to_have_count(0)
    return json.loads(screen.reply.inner_text())["got"]


@pytest.mark.parametrize(
    ("kind", "answer", "expected"),
    [
        ("text", lambda it: it.field("Answer").fill("42"), "42"),
        ("number", lambda it: it.field("Answer").fill("-.5"), -0.5),
        ("boolean", lambda it: it.field("No").check(), False),
        ("choice", lambda it: it.field("coffee").check(), "coffee"),
        ("month", lambda it: it.field("Answer").select_option("11"), 11),
        ("choices", lambda it: [it.field(name).check() for name in ("ham", "jam")], ["ham", "jam"]),
        ("choices", lambda it: None, []),
        ("rows", lambda it: it.field("Answer").fill("[[1], [2, 3]]"), [[1], [2, 3]]),
    ],
)
def test_a_bare_schema_gets_one_control(tools, kind, answer, expected):
    asked(tools, kind)
    answer(tools)
    assert submitted(tools) == expected


def test_a_bare_answers_faults_show_beside_it(tools):
    asked(tools, "number")
    tools.field("Answer").fill("11")
    tools.button("Submit").click()
    expect(tools.fault_beside("Answer")).to_have_text("This must be at most 10.")

    tools.button("Edit as JSON").click()
    expect(tools.field("Answer")).to_have_value("11")
    tools.press("Submit")
    expect(tools.fault_beside("Answer")).to_contain_text("maximum: 10")
    tools.field("Answer").fill("{")
    tools.button("Submit").click()
    expect(tools.fault_beside("Answer")).to_contain_text("This is not JSON")
    tools.field("Answer").fill("9")
    tools.button("Edit as a form").click()
    assert submitted(tools) == 9


def test_an_object_with_references_enums_and_nulls(tools):
    asked(tools, "parcel")
    to, bill_to = (tools.page.get_by_role("group", name=name, exact=True) for name in ("To", "Bill to"))
    expect(tools.field("Town", bill_to)).to_be_hidden()
    tools.field("large").check()
    tools.field("Town", to).fill("Rome")
    tools.field("fragile").check()
    tools.field("Labels").fill('{"a": "one"}')
    tools.press("Submit")
    expect(tools.fault_beside("Labels")).to_contain_text("labels.a")
    sent = {"size": "large", "to": {"town": "Rome"}, "weight": None, "extras": ["fragile"], "labels": {"a": "one"}}
    assert tools.answers()[0]["payload"] == sent

    tools.field("Town", to).fill("Oslo")
    bill_to.get_by_role("checkbox").check()
    tools.field("Town", bill_to).fill("Bodø")
    tools.field("Weight").fill("1.5")
    tools.field("Labels").fill("{}")
    changed = {"to": {"town": "Oslo"}, "bill_to": {"town": "Bodø"}, "weight": 1.5, "note": None, "labels": {}}
    assert submitted(tools) == sent | changed


def test_a_recursive_schema_ends_in_json(tools):
    asked(tools, "tree")
    tools.field("Name").first.fill("root")
    assert tools.cards.locator("textarea").count() == 1
    assert submitted(tools) == {"name": "root", "left": None}


def test_an_approval_with_a_payload_and_fixed_arguments(tools):
    tools.say('deploy {"service": "api"}')
    expect(tools.cards).to_contain_text('"api"')
    expect(tools.field("Service")).to_have_count(0)
    tools.field("Ticket").fill("№ 7")
    tools.press("Approve")
    expect(tools.fault_beside("Ticket")).to_contain_text("payload.ticket")

    tools.field("Ticket").fill("T-7")
    tools.press("Approve")
    expect(tools.reply).to_have_text("Deployed api under T-7")


def test_a_denial_may_take_the_same_payload_as_an_approval(tools):
    tools.say("restart")
    tools.field("Ticket", tools.page.get_by_role("group", name="To approve")).fill("T-unused")
    tools.field("Ticket", tools.page.get_by_role("group", name="If you deny")).fill("T-9")
    tools.press("Deny")
    expect(tools.calls.locator(".badge")).to_have_text("denied")
    assert tools.answers()[0]["payload"] == {"approved": False, "payload": {"ticket": "T-9"}}
    expect(tools.reply).to_contain_text("T-9")


@pytest.mark.parametrize("ground", ["fraud", None])
def test_a_denials_payload_is_optional(tools, ground):
    tools.say('deploy {"service": "api"}')
    tools.field("Ticket").fill("T-unused")
    if ground:
        tools.field(ground).check()
    tools.press("Deny")
    expect(tools.calls.locator(".badge")).to_have_text("denied")
    assert tools.answers()[0]["payload"] == {"approved": False} | ({"payload": {"ground": ground}} if ground else {})


def test_an_edit_leaves_the_other_arguments_exactly_as_they_were(tools):
    arguments = {"text": "two\r\nlines ", "number": 2**62 + 1}
    tools.say(f"store {json.dumps(arguments)}")
    expect(tools.field("Number")).to_have_value(str(2**62 + 1))
    tools.field("Yes").check()
    tools.press("Approve")
    assert tools.answers()[0]["payload"]["editedArgs"] == arguments | {"flag": True}
    expect(tools.reply).to_contain_text(str(2**62 + 1))


@pytest.mark.parametrize(("choice", "replies"), [("Continue", 1), ("Stop here", 0)])
def test_a_limit(talk_to, choice, replies):
    screen = talk_to("limited")
    screen.say('count {"name": "nothing"}')
    expect(screen.cards).to_contain_text("The limit on model calls was reached (1 of 1)")
    screen.press(choice)
    expect(screen.cards).to_have_count(0)
    expect(screen.log.locator(".assistant", has_text="count is 0")).to_have_count(replies)
    expect(screen.error).to_have_count(0)


def test_a_pause_inside_a_subagent(talk_to):
    screen = talk_to("boss")
    screen.say("tools " + json.dumps({"task": 'store {"text": "nested"}'}))
    subagent = screen.log.locator(".subagent")
    expect(subagent.locator("> header .badge")).to_have_text("paused")
    screen.press("Approve")
    expect(subagent.locator("> header .badge")).to_have_text("done")
    expect(subagent.locator(".call")).to_contain_text("executions1")
    expect(screen.reply).to_contain_text("nested")


def test_an_expired_approval_shows_the_error_that_follows_run_finished(tools):
    tools.say("hurry")
    expect(tools.cards.get_by_role("timer")).to_have_text("Expired")
    tools.press("Approve")
    expect(tools.error.locator("code")).to_have_text("expired")
    expect(tools.panel.locator(".type")).to_contain_text(["RUN_FINISHED", "RUN_ERROR"])
    expect(tools.runs.last.locator(".badge")).to_have_text("error")
    expect(tools.cards).to_have_count(0)

    tools.say("hello")
    expect(tools.reply).to_have_text("Hello.")


@pytest.mark.parametrize(
    "binding",
    [None, {"v": 2, "kind": "tool-approval", "interruptId": "i"}, {"v": 1, "kind": "question", "interruptId": "other"}],
)
def test_an_unbound_interrupt_is_not_taken_for_an_approval(tools, binding):
    interrupt = {"id": "i", "reason": "tool_call", "message": "Whose?", "metadata": {"agui:binding": binding}}
    ids = {"threadId": "t", "runId": "r"}
    finished = {"type": "RUN_FINISHED", **ids, "outcome": {"type": "interrupt", "interrupts": [interrupt]}}
    tools.stub_next_run({"type": "RUN_STARTED", **ids}, finished)
    tools.say("hello")
    expect(tools.cards).to_contain_text("Unbound interrupt")
    expect(tools.button("Approve")).to_have_count(0)
    tools.tab("Bindings")
    expect(tools.panel.locator(".badge")).to_have_text("unbound")

    tools.field("Answer").fill('{"ok": 1}')
    tools.press("Submit")
    assert tools.bodies()[-1]["resume"] == [{"interruptId": "i", "status": "resolved", "payload": {"ok": 1}}]


def test_the_second_half_of_a_double_click_approves_nothing(tools):
    tools.say('store {"text": "not yet read"}')
    tools.button("Approve").dispatch_event("click", {"detail": 2})
    tools.press("Deny")
    assert len(tools.bodies()) == 2
