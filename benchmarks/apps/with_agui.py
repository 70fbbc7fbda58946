import os

from agui import Agent
from agui.models import OpenAIChat, OpenAIResponses

api = OpenAIResponses if os.environ.get("BENCH_RESPONSES") else OpenAIChat
agent = Agent("bench", model=api("gpt-4o"))


@agent.tool(approval=True)
async def deploy(ticket: str) -> str:
    """Deploy a ticket."""
    return f"deployed {ticket}"
