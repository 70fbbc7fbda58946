"""The agent that the client, the test kit and the executor are tried on."""

from agui import Agent
from agui.models import ScriptedModel, ToolCall

SECRET = "a secret that is only ever used in tests"
REFUND = ToolCall("issue_refund", {"order_id": "A1", "amount": 20})


def script(request):
    last = request.messages[-1]
    return f"Result: {last['content']}" if last["role"] == "tool" else ["One moment.", REFUND]


def make_desk(*steps, approval=True, **options):
    """The agent, and the refunds that really ran."""
    agent = Agent("desk", model=ScriptedModel(*steps or [script]), **options)
    refunds = []

    @agent.tool(approval=approval)
    async def issue_refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        refunds.append((order_id, amount))
        return f"refunded {amount}"

    return agent, refunds
