from agui import Agent
from agui.models import OpenAIChat

agent = Agent("bench", model=OpenAIChat("gpt-4o"))


@agent.tool(approval=True)
async def deploy(ticket: str) -> str:
    """Deploy a ticket."""
    return f"deployed {ticket}"
