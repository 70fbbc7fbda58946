"""An agent whose tools need several people, or may be remembered. A message such as "wire 50, tip 5" calls them."""

from agui import Agent, Approval, Context
from agui.models import ScriptedModel, ToolCall

KEYS = {name: f"key-of-{name}" for name in ("ann", "bob", "meg", "max", "mia")}
MANAGERS = ("meg", "max", "mia")


def obey(request):
    last = request.messages[-1]
    if last["role"] != "user":
        return "Done."
    words = [order.split() for order in last["content"].split(", ")]
    return [ToolCall(name, {"amount": int(rest[0])}) for name, *rest in words if rest] or "Hello."


def is_manager(caller):
    return caller.id in MANAGERS


def make_bank(name="bank", model=None, **changes):
    """The agent, and the list of what it has run."""
    agent, ran = Agent(name, model=model or ScriptedModel(obey)), []
    approvals = {
        "wire": Approval(approver=is_manager, count=lambda amount: 2 if amount > 1000 else 1, message="Wire {amount}?"),
        "refund": Approval(approver=is_manager),
        "audit": Approval(approver=lambda caller: caller.id == "bob"),
        "tip": Approval(remember="thread", expires_in=3600),
        "post": Approval(remember="caller"),
        "pay": True,
    }

    def add(tool, approval):
        @agent.tool(name=tool, approval=approval)
        async def act(ctx: Context, amount: int) -> str:
            ran.append((tool, amount, *ctx.approval.approved_by))
            return f"{tool} {amount} done"

    for tool, approval in (approvals | changes).items():
        add(tool, approval)
    return agent, ran


bank, _ = make_bank()
