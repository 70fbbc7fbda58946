"""What a tool, its rules and its card are given, for arguments as models really send them."""

import datetime
import json
import typing
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import numpy
import pytest
from pydantic import BaseModel, BeforeValidator, Field, Strict

from agui import Agent, Approval, Caller
from agui.agent.errors import ToolError
from agui.agent.tools import DeclaredTool, Tool
from agui.agent.values import Shape
from agui.models import ScriptedModel, ToolCall
from agui.testing import TestClient
from tests.support.replica import calls_then_report

if typing.TYPE_CHECKING:
    import agui
    from agui import Context
    from agui import Context as Renamed


class Line(BaseModel):
    price: Decimal
    weight: float = 0


class Card(BaseModel):
    kind: Literal["card"]
    amount: Decimal


class Points(BaseModel):
    kind: Literal["points"]
    amount: Annotated[float, Strict()]


def tool_taking(annotation, **settings):
    def it(value: annotation): ...

    return Tool(it, **settings)


def chat_with(function, arguments="{}", agent=None, **options):
    desk = Agent("desk", model=calls_then_report(ToolCall("it", arguments)), **agent or {})
    desk.tool(name="it", **options)(function)
    return TestClient(desk)


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Decimal, "250.10", Decimal("250.10")),
        (Decimal, "250.0", Decimal("250.0")),
        (Decimal, '"250.10"', Decimal("250.10")),
        (Decimal, "99999999999999.99", Decimal("99999999999999.99")),
        (Annotated[Decimal, Strict(), Field(gt=0, decimal_places=2)], "19.90", Decimal("19.90")),
        (Decimal | None, "1.50", Decimal("1.50")),
        (Decimal | Literal["all"], "1.50", Decimal("1.50")),
        (int | Decimal, "1.50", Decimal("1.50")),
        (float | Decimal, "1.50", 1.5),
        (float | str, "1.50", 1.5),
        (typing.Any, "1.50", 1.5),
        (list[Line], '[{"price": 1.50, "weight": 2.50}]', [Line(price=Decimal("1.50"), weight=2.5)]),
        (dict[str, Decimal], '{"a": 1.50}', {"a": Decimal("1.50")}),
        (tuple[float, Decimal], "[1.50, 1.50]", (1.5, Decimal("1.50"))),
        (Card | Points, '{"kind": "card", "amount": 1.50}', Card(kind="card", amount=Decimal("1.50"))),
        (Card | Points, '{"kind": "points", "amount": 1.50}', Points(kind="points", amount=1.5)),
        (Annotated[Decimal, BeforeValidator(lambda sent: round(sent, 1))], "1.26", Decimal("1.3")),
        (int, "1834567890123456789", 1834567890123456789),
        (int, "1834567890123456789.0", 1834567890123456789),
        (int, "1.834567890123456789e18", 1834567890123456789),
        (int, "1834567890123456789E0", 1834567890123456789),
        (int, "1.8345678901234568e+18", 1834567890123456800),
        (Decimal, "1234567890123456789e-2", Decimal("12345678901234567.89")),
        (int, "123456789012345678901234567890", 123456789012345678901234567890),
    ],
)
def test_a_number_reaches_its_type_digit_for_digit(annotation, sent, expected):
    assert repr(tool_taking(annotation).read_arguments(f'{{"value": {sent}}}')["value"]) == repr(expected)


def test_a_constraint_judges_the_digits_that_were_sent():
    with pytest.raises(ToolError, match="less than or equal"):
        tool_taking(Annotated[Decimal, Field(le=50)]).read_arguments('{"value": 50.0000000000000000001}')


async def test_rules_hooks_the_message_and_the_result_have_the_digits():
    seen = []

    def pay(amount: Decimal):
        return {"paid": amount}

    def note(amount):
        seen.append(str(amount))
        return True

    rules = Approval(when=note, approver=lambda caller, amount: note(amount), message="Pay {amount}?")
    desk = Agent("desk", model=calls_then_report(ToolCall("pay", '{"amount": 250.10}')))
    desk.tool(approval=rules)(pay)

    @desk.after_model
    def watch(ctx, reply):
        seen.extend(f"hook {call.arguments['amount']}" for call in reply.calls)

    chat = TestClient(desk)
    assert (await chat.send("go")).interrupts[0].message == "Pay 250.10?"
    assert (await chat.approve()).text == '{"paid":"250.10"}'
    assert set(seen) == {"250.10", "hook 250.10"}


@pytest.mark.parametrize("reply", [ToolCall("agui_result", '{"value": "[{\\"price\\": 1.50}]"}'), '[{"price": 1.50}]'])
async def test_the_output_has_the_digits(reply):
    turn = await TestClient(Agent("desk", model=ScriptedModel(reply), output=list[Line])).send("go")
    assert turn.result == [{"price": "1.50", "weight": 0}]


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Line, '{"price": 1.50}', '{"price":1.50}'),
        (Line | None, '\n {"price": 1}', '{"price":1}'),
        (list[int], "[1, 2]", "[1,2]"),
        (list[Line], ['{"price": 1}'], '[{"price":1}]'),
        (list[Line], json.dumps(['{"price": 1}']), '[{"price":1}]'),
        (dict[str, str], '{"a": "[1]"}', '{"a":"[1]"}'),
    ],
)
def test_json_in_a_string_is_decoded_where_no_string_may_stand(annotation, sent, expected):
    tool = tool_taking(annotation)
    repaired = tool.repaired(json.dumps({"value": sent}))
    assert repaired == f'{{"value":{expected}}}' == tool.repaired(repaired)
    assert tool.read_arguments(repaired)


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        (str, "[1]"),
        (str | list[int], "[1]"),
        (typing.Any, "[1]"),
        (list[int], "[1,"),
        (list[int], "{}"),
        (list[int], "[" * 5000),
        (Annotated[list[int], BeforeValidator(json.loads)], "[1]"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_any_other_string_is_left_as_it_is(annotation, sent):
    text = json.dumps({"value": sent})
    assert tool_taking(annotation).repaired(text) == text


def test_whole_arguments_in_a_string_are_decoded():
    assert tool_taking(int).repaired(json.dumps('{"value": 1}')) == '{"value":1}'


@pytest.mark.parametrize(
    ("field", "decodes"),
    [
        ({"type": ["array", "null"]}, True),
        ({"$ref": "#/$defs/list"}, True),
        ({"$ref": "#/$defs/loop"}, False),
        ({"$ref": "https://example.com/list"}, False),
        ({"type": {"odd": 1}, "anyOf": 3}, False),
        (None, False),
    ],
)
def test_a_client_s_schema_is_followed_however_it_is_written(field, decodes):
    definitions = {"list": {"type": "array"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}]}}
    parameters = {"type": "object", "properties": {"a": field}, "$defs": definitions}
    repaired = DeclaredTool({"name": "it", "parameters": parameters}).repaired('{"a":"[1]"}')
    assert repaired == ('{"a":[1]}' if decodes else '{"a":"[1]"}')


async def test_numpy_values_are_plain_in_results_and_state():
    values = {
        "total": numpy.int64(3),
        "mean": numpy.float32(0.5),
        "nan": numpy.float64("nan"),
        "flag": numpy.bool_(True),
        "rows": numpy.arange(4).reshape(2, 2),
        "day": numpy.datetime64("2027-01-02T03:04:05.000000006"),
        "counts": {numpy.int64(7): 1},
    }
    plain = {"total": 3, "mean": 0.5, "nan": None, "flag": True, "rows": [[0, 1], [2, 3]]}
    plain |= {"day": "2027-01-02T03:04:05.000000006", "counts": {"7": 1}}

    def count(ctx):
        ctx.state.update(values)
        return values

    chat = chat_with(count)
    assert json.loads((await chat.send("go")).text) == plain == chat.state


async def test_numpy_values_fit_typed_state_and_models():
    class Tally(BaseModel):
        total: int = 0
        seen: list[int] = []

    @dataclass
    class Result:
        total: int

    def count(ctx):
        ctx.state.total = numpy.int64(3)
        ctx.state.seen.append(numpy.uint8(4))
        return Result(numpy.int64(3))

    chat = chat_with(count, agent={"state": Tally})
    assert (await chat.send("go")).text == '{"total":3}'
    assert chat.state == {"total": 3, "seen": [4]}


def plainly(run: "Context"): ...
def qualified(run: "agui.Context"): ...
def optional(run: "Context | None" = None): ...
def wrapped(run: typing.Optional["Context"] = None): ...
def renamed(ctx: "Renamed"): ...


@pytest.mark.parametrize("function", [plainly, qualified, optional, wrapped, renamed])
def test_context_may_be_imported_only_for_the_type_checker(function):
    tool = Tool(function)
    assert tool._context_parameter and tool.parameters["properties"] == {}


def test_other_annotations_are_not_taken_for_the_context():
    class Context(BaseModel):
        topic: str

    def own(context: "Context"): ...
    def unknown(value: "Contextual"): ...  # noqa: F821

    assert "context" in Tool(own).parameters["properties"]
    with pytest.raises(NameError):
        Tool(unknown)


def remove(user: str, owner: Line, caller: str, amount: Decimal, manager: int): ...
def annotated(caller, user: Caller): ...


@pytest.mark.parametrize(
    "approval",
    [
        Approval(approver=lambda user: True),
        Approval(approver=lambda owner, amount: True),
        Approval(approver=lambda user, requester: True),
        Approval(approver=lambda manager, **others: True),
        Approval(approver=annotated),
        Approval(when=annotated),
    ],
)
def test_a_rule_that_would_take_an_argument_for_the_person_is_refused(approval):
    with pytest.raises(TypeError, match="the model's word"):
        Tool(remove, approval=approval)


@pytest.mark.parametrize(
    "rule",
    [
        lambda caller, user: (caller.id, user) == ("real", "named"),
        lambda person, user: (person.id, user) == ("real", "named"),
        lambda amount: amount == 5,
        lambda **values: values["caller"].id == "real",
    ],
)
async def test_an_approver_rule_is_given_the_real_person(rule):
    tool = Tool(remove, approval=Approval(approver=rule))
    arguments = {"user": "named", "caller": "made up", "amount": 5}
    assert await tool.policy.rules["approver"](arguments, caller=Caller("real"), requester=Caller("other")) is True


def refund(amount: Decimal | None, count: int = 1200, day: datetime.date | None = None, note: str = ""): ...


@pytest.mark.parametrize(
    ("template", "arguments", "shown"),
    [
        ("Refund {amount:.2f}", '{"amount": 5}', "Refund 5.00"),
        ("{amount:,.2f}", '{"amount": 99999999999999.99}', "99,999,999,999,999.99"),
        ("{amount:.2f}", '{"amount": "1.5"}', "1.50"),
        ("{amount:.2f}", '{"amount": null}', "None"),
        ("{amount:.2f}", '{"amount": "1e999999"}', "1e999999"),
        ("{count:,} on {day:%d/%m}", '{"amount": 1, "day": "2027-01-02"}', "1,200 on 02/01"),
        ("{note!r} {note}", '{"amount": 1, "note": "{amount}"}', "'{amount}' {amount}"),
        (
            '{"sum": {amount}} {} {0} {{other}} {to: you} {a.b}',
            '{"amount": 1}',
            '{"sum": 1} {} {0} {{other}} {to: you} {a.b}',
        ),
    ],
)
def test_a_message_is_formatted(template, arguments, shown):
    tool = Tool(refund, approval=Approval(message=template))
    assert tool.policy.filled_in(arguments) == shown


@pytest.mark.parametrize(
    "template", ["{amout}", "{amout:.2f}", "{amount.real}", "{note[0]}", "{note:.2f}", "{count:q}"]
)
def test_a_message_that_cannot_be_filled_in_is_refused(template):
    with pytest.raises(ValueError, match="message of refund has"):
        Tool(refund, approval=Approval(message=template))


def test_a_shape_knows_whether_it_takes_none():
    assert [Shape(kind).accepts_none for kind in (Line | None, typing.Any, Line)] == [True, True, False]
