"""The agents that the frozen seals and records were made with. Their tools' signatures may never change."""

from pydantic import BaseModel

from agui import Agent, Approval, Context, Limits
from agui.models import ToolCall
from agui.protocol import Interrupt
from agui.runtime.generator import GeneratorSource
from tests.support.replica import calls_then_report, desk, refund


class Seat(BaseModel):
    row: int


def approval():
    return desk(refund("A1"), refund("B2"), approval=Approval(expires_in=3600))


def question():
    agent, ran = Agent("trips", model=calls_then_report(ToolCall("book", {"flight": "X1"}))), []

    def usual_seat() -> Seat:
        ran.append("once")
        return Seat(row=7)

    @agent.tool(approval=True)
    async def book(ctx: Context, flight: str):
        usual = await ctx.once("usual", usual_seat)
        seat, meal = await ctx.ask(Seat, "Seat?", key="seat"), await ctx.ask(str, "Meal?")
        ran.append("book")
        return f"{flight} {usual.row} {seat.row} {meal} {ctx.approval.by}"

    return agent, ran


def subagent_at_a_limit():
    child, ran = desk(refund("A1"), refund("B2"), approval=False)
    root = Agent("root", model=calls_then_report(ToolCall("desk", {"task": "go"})), limits=Limits(tool_calls=1))
    root.subagent(child)
    return root, ran


def generator():
    ran = []

    async def greeter(input):
        ran.append("ran")
        yield f"Hello {input.resume[0].payload}" if input.resume else Interrupt(id="name", reason="input_required")

    return GeneratorSource(greeter), ran


SOURCES = {make.__name__: make for make in (approval, question, subagent_at_a_limit, generator)}


def twins():
    return desk(refund(id="call_0"))


def crowd():
    return desk(*(refund(f"A{number}") for number in range(33)))


def three_calls(limits=None):
    agent = Agent("desk", model=calls_then_report(refund("A1"), refund("B2"), refund("C3")), limits=limits)
    ran = []

    @agent.tool
    async def issue_refund(order_id: str, amount: int) -> str:
        ran.append((order_id, amount))
        return f"refunded {amount}"

    return agent, ran


SOURCES |= {make.__name__: make for make in (twins, crowd, three_calls)}
