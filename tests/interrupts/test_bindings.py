import pytest

from agui.interrupts import BINDING_KEY, Binding, attach_binding, read_binding
from agui.interrupts.schemas import find_fault, self_contained
from agui.protocol import Interrupt
from tests.support.replica import Replica, desk

BINDING = Binding(kind="generic", interrupt_id="i", interrupted_run_id="r")


@pytest.mark.parametrize("interrupt", [Interrupt(id="i", reason="x"), {"id": "i", "reason": "x", "metadata": {"a": 1}}])
def test_a_binding_is_read_back(interrupt):
    assert read_binding(interrupt) is None
    assert read_binding(attach_binding(interrupt, BINDING)) == BINDING


@pytest.mark.parametrize(
    "change", [{"v": 2}, {"v": True}, {"v": "1"}, {"kind": "new"}, {"kind": "tool-approval"}, {"interruptId": "other"}]
)
def test_what_is_not_understood_is_someone_elses_pause(change):
    assert (
        read_binding({"id": "i", "reason": "tool_call", "metadata": {BINDING_KEY: BINDING.to_wire() | change}}) is None
    )


def test_a_binding_cannot_be_attached_to_another_interrupt():
    with pytest.raises(ValueError, match="interrupt_id"):
        attach_binding({"id": "other", "reason": "x"}, BINDING)


async def test_an_approval_carries_both_bindings():
    paused = await Replica(desk()[0]).say()
    (interrupt,) = paused.interrupts
    binding = read_binding(interrupt)
    assert binding.to_wire() == interrupt["metadata"][BINDING_KEY]
    assert (binding.kind, binding.tool_name, binding.tool_call_id) == (
        "tool-approval",
        "issue_refund",
        interrupt["toolCallId"],
    )
    assert binding.interrupted_run_id == paused.request["runId"]
    assert interrupt["metadata"]["tanstack:interruptBinding"]["originalArgs"] == {"order_id": "A1", "amount": 20}


def test_references_are_written_out_and_recursion_ends():
    node = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/Node"}}}
    schema = self_contained({"$defs": {"Node": node}, "properties": {"head": {"$ref": "#/$defs/Node"}}})
    assert "$ref" not in str(schema)
    assert find_fault({"head": {"n": "secret"}}, schema) == (["head", "n"], "does not meet type: integer")
