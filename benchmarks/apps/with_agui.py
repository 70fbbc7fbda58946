import os

from agui import Agent, models

api = models.OpenAIResponses if os.environ.get("BENCH_RESPONSES") else models.OpenAIChat
agent = Agent("bench", model=api("gpt-4o"))


@agent.tool(approval=True)
async def deploy(ticket: str) -> str:
    """Deploy a ticket."""
    return f"deployed {ticket}"
