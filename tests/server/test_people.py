"""Roles, and lists of people in settings and flags."""

import pytest

from agui import Agent, Approval, Caller
from agui.models import ScriptedModel
from agui.runtime.who import Who
from agui_server import SetupError
from agui_server.launch.approvers import Approvers, read_approvers


@pytest.mark.parametrize(("given", "kept"), [(["a", "b"], {"a", "b"}), ("not-admin", {"not-admin"}), (None, set())])
def test_roles_are_a_set_of_whole_names(given, kept):
    caller = Caller("ann", "deps", roles=given)
    assert (caller.id, caller.deps, caller.roles) == ("ann", "deps", frozenset(kept))


def test_ids_and_roles_do_not_stand_in_for_each_other():
    who = Who.parse(" ann, auth0|7,\nRole: shop:manager ,")
    assert all(map(who, [Caller("ann"), Caller("auth0|7"), Caller("bo", roles=["shop:manager"])]))
    assert not any(map(who, [Caller("Ann"), Caller("role:shop:manager"), Caller("bo", roles=["ann"])]))


async def test_an_approver_flag_is_a_rule_that_a_tool_takes():
    approval = read_approvers(["refund=role:manager", "wipe_*=root", "refund = ann"])["refund"]
    agent = Agent("shop", model=ScriptedModel([]))

    @agent.tool(approval=approval)
    def refund(user: str) -> str:
        return user

    people = [Caller("ann"), Caller("bo", roles=["manager"]), Caller("root")]
    tool = agent._definition.tools["refund"]
    assert [await tool.policy.permits('{"user": "ann"}', Caller("cy"), one) for one in people] == [True, True, False]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("refund", "PATTERN=WHO"), ("=ann", "PATTERN=WHO"), ("refund= ,", "names nobody"), ("refund=role:", "no name")],
)
def test_a_bad_approver_flag_is_named(flag, cause):
    with pytest.raises(SetupError, match=cause):
        read_approvers([flag])


@pytest.mark.parametrize(
    ("approval", "flag", "cause"),
    [
        (True, "refnud=ann", "matches no tool of: refund"),
        (Approval(approver=lambda caller: False), "*=ann", "already gives it"),
        (Approval(remember="thread"), "ref*=ann", "already gives it"),
    ],
)
def test_an_approver_flag_that_cannot_hold_stops_the_start(approval, flag, cause):
    agent = Agent("shop", model=ScriptedModel("hi"))
    agent.tool(lambda: "done", name="refund", approval=approval)
    with pytest.raises(SetupError, match=cause):
        Approvers([flag]).apply([agent._source()])
