"""What the server under stress serves."""

import asyncio
import gc
import json
from collections.abc import AsyncGenerator, AsyncIterator, Sequence

from agui import Agent
from agui.models import Delta, Model, ModelRequest, OpenAIChat
from agui.protocol import RunAgentInput

desk = Agent("desk", model=OpenAIChat("gpt-4o"))


def _note(ticket: str) -> None:
    with open("effects.log", "a") as effects:
        print(ticket, file=effects)


@desk.tool(approval=True)
async def deploy(ticket: str) -> str:
    """The ticket's name says how it goes."""
    _note(ticket)
    await asyncio.sleep(1 if ticket.startswith("slow") else 0.002)
    if ticket.startswith("failing"):
        raise ConnectionError("a failure on purpose")
    return f"deployed {ticket}"


@desk.tool
def lookup(ticket: str) -> str:
    if ticket.startswith("failing"):
        raise ConnectionError("a failure on purpose")
    return "x" * 5_000_000 if ticket == "huge" else "found"


@desk.tool(timeout=0.01)
async def hang(ticket: str) -> None:
    await asyncio.Event().wait()


class Spinning(Model):
    """After a first word, it repeats the prompt for ever and never awaits. A blank prompt gives empty deltas."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        yield ["Well"]
        while True:
            yield [request.messages[-1]["content"].strip()]


async def census(_: RunAgentInput) -> AsyncIterator[str]:
    gc.collect()
    yield json.dumps({"tasks": len(asyncio.all_tasks()), "objects": len(gc.get_objects())})


agents = [desk, Agent("spinning", model=Spinning()), Agent("hasty", model=OpenAIChat("gpt-4o", timeout=1)), census]
