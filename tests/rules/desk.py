"""The agents under test. Their tools, hooks and models write down all that they do and are told.

A user's message is a plan: the replies that the model is to give, each a list of calls. A call is "refund 60", or
{"billing": plan} for a subagent. The reply "fail" is a model's failure.
"""

import asyncio
import json
from dataclasses import dataclass
from functools import cache

from agui import After, Agent, Approval, Before, Context, Limits
from agui.models import ModelError, Reply, ScriptedModel, ToolCall
from agui.proxy import adapt
from tests.rules.facts import CURRENT, DAY, DEPUTY, MANAGER, REQUESTER, VOTERS, Call, Start, Statement

SMALL, LARGE = 50, 500
"""Up to the first, `credit` needs no approval. Above the second, the manager may not `wire`, and a review denies.
A `payout` needs one more voter above each."""

SUBAGENTS = {"desk": ["billing", "audit"], "billing": ["audit"], "audit": []}
LAST_WORD = "That is all."


@dataclass(frozen=True)
class Deploy:
    """What a release of the application may change."""

    blocks: str | None = None
    """The agent whose hook blocks every model call, as for a suspended account."""
    hides: str | None = None
    """A tool or subagent that every agent's hook hides."""
    reviews: bool = False
    """An after-hook demands approval of a `lookup` or `tip` that is not small, and denies any large call."""
    limit: str | None = None
    """The limit that is 1."""
    drops: str | None = None
    """A tool or subagent that is gone."""
    reshapes: str | None = None
    """A tool that has one more argument."""
    guards: str | None = None
    """A tool that only the manager may approve from now on."""

    vets: str | None = None
    """A subagent that needs approval to start."""
    key: int = 0
    """Which secret seals its pauses. It knows no other."""

    durable: bool = False
    """Only then are there `DURABLE_TOOLS`, and may the rest be set."""
    counts: str | None = None
    """A tool that is voted on like `payout`."""
    quorum: int | None = None
    """How many voters are needed, whatever the amount."""
    bars: str | None = None
    """A voter who may not approve."""
    remembers: str | None = None
    """A tool that can be remembered like `gift`."""
    hastens: bool = False
    """Grants, and the pauses of their tools, last ten minutes."""

    @property
    def tools(self):
        return TOOLS | DURABLE_TOOLS if self.durable else TOOLS

    def is_voted_on(self, tool):
        return tool in ("payout", self.counts) and tool != self.guards

    def approvers(self, tool, amount):
        if self.is_voted_on(tool):
            return set(VOTERS) - {self.bars}
        if tool in ("wire", self.guards):
            return {MANAGER} if amount <= LARGE else set()
        return {DEPUTY if tool == "waive" else REQUESTER}

    def needed(self, tool, amount):
        return (self.quorum or 1 + (amount > SMALL) + (amount > LARGE)) if self.is_voted_on(tool) else 1

    def remember(self, tool):
        if tool in (self.guards, self.counts):
            return None
        return "thread" if tool == "tip" else "caller" if tool in ("gift", self.remembers) else None

    def lifetime(self, tool):
        return DAY if not self.remember(tool) else 600 if self.hastens else 3600 if tool == "tip" else DAY

    def approval(self, tool):
        def approver(caller, amount):
            return caller.id in self.approvers(tool, amount)

        if self.is_voted_on(tool):
            return Approval(approver=approver, count=self.quorum or (lambda amount: self.needed(tool, amount)))
        if tool in ("wire", "waive", self.guards):
            return Approval(approver=approver)
        if self.remember(tool):
            return Approval(remember=self.remember(tool), expires_in=self.lifetime(tool))
        if tool == "credit":
            return Approval(when=lambda amount: amount > SMALL, editable=False)
        return tool in ("refund", "charge", "book")

    def demands(self, tool, amount):
        """Whether a hook wants this call looked at."""
        return self.reviews and tool in ("lookup", "tip") and amount > SMALL


TOOLS = {
    "lookup": "needs no approval",
    "refund": "needs approval",
    "credit": "needs approval unless it is small, and cannot be edited",
    "wire": "needs the manager",
    "charge": "needs approval, and is idempotent",
    "quote": "asks a question",
    "book": "needs approval, and then asks a question",
    "export": "finishes the reply early",
}
DURABLE_TOOLS = {
    "payout": "needs one, two or three voters, by its amount",
    "waive": "needs the deputy",
    "tip": "needs approval, which can be remembered for an hour in its thread",
    "gift": "needs approval, which can be remembered for a day in any thread",
}
PROXIED_TOOLS = ["lookup", "refund", "credit"]


async def effect(tool, ref, amount, approval):
    request = CURRENT.get()
    process = request.process
    await process.step()
    call = process.facts.identify(ref, request.history, request)
    start = Start(call, tool, amount, approval, request, process.now())
    call.starts.append(start)
    with process.working():
        await process.step()
        await asyncio.sleep(1)
        await process.step()
    start.finished = process.now()
    return start.result


def make_tool(name, reshaped):
    async def tool(ctx: Context, ref: int, amount: int) -> str:
        if name in ("quote", "book"):
            await ctx.ask(str, f"A note for {amount}?")
        if name == "export":
            await ctx.finish_reply("It has started.")
        return await effect(name, ref, amount, ctx.approval)

    async def wider(ctx: Context, ref: int, amount: int, currency: str = "EUR") -> str:
        return await tool(ctx, ref, amount)

    return wider if reshaped else tool


def plan_in(messages):
    """The latest plan, and the messages since."""
    for position in reversed(range(len(messages))):
        if messages[position]["role"] == "user" and messages[position]["content"].startswith("{"):
            return json.loads(messages[position]["content"]), messages[position + 1 :]
    return {"for": None, "replies": []}, []


async def think(agent, messages):
    """The model of every agent."""
    request = CURRENT.get()
    process, facts = request.process, request.process.facts
    with process.working():
        await process.step()
        request.asked_model = True
        for call, intact, result in facts.results_in(messages, request):
            told = Statement("model", call, result["content"], request.thread, process.now(), request, intact)
            facts.statements.append(told)
        await asyncio.sleep(0.1)
        await process.step()
    plan, since = plan_in(messages)
    step = sum("toolCalls" in message for message in since)
    if step >= len(plan["replies"]):
        heard = [message["content"] for message in since if message["role"] == "tool" and agent != "desk"]
        return Reply(" ".join([LAST_WORD, *heard]))
    if plan["replies"][step] == "fail":
        facts.losses.append(("model", process.now(), process.now()))
        raise ModelError("The model is down.")
    parent = facts.identify(plan.get("ref"), request.history, request)
    tag, made = f"Reply {len(facts.calls)}.", []
    for position, wanted in enumerate(plan["replies"][step]):
        ref = len(facts.calls)
        if process.world.repeats_itself and agent == "desk" and step == 0 and isinstance(wanted, str):
            ref = process.world.first_refs.setdefault((plan["number"], position), ref)
        if isinstance(wanted, str):
            tool, amount = wanted.split()[0], int(wanted.split()[1])
            arguments = {"ref": ref, "amount": amount}
        else:
            [(tool, replies)], amount = wanted.items(), None
            arguments = {"task": json.dumps({"for": tool, "ref": ref, "replies": replies})}
        facts.calls.append(Call(ref, tool, amount, agent, parent, request, process.now(), tag))
        request.proposed.append(facts.calls[-1])
        made.append(ToolCall(tool, arguments, f"call_{position if process.world.repeats_itself else ref}"))
    return Reply(tag, made)


@cache
def native(deploy):
    return build(deploy, "desk")


def build(deploy, name, toolsets=(), theirs=()):
    limits = Limits(**{deploy.limit: 1}) if deploy.limit else None
    agent = Agent(name, model=ScriptedModel(lambda asked: think(name, asked.messages)), limits=limits, tools=toolsets)
    for tool, description in deploy.tools.items():
        if tool != deploy.drops and tool not in theirs:
            options = {"approval": deploy.approval(tool), "idempotent": tool == "charge"}
            agent.tool(name=tool, description=description, **options)(make_tool(tool, tool == deploy.reshapes))
    for child in SUBAGENTS[name]:
        if child != deploy.drops:
            agent.subagent(build(deploy, child, toolsets, theirs), description="Helps.", approval=child == deploy.vets)

    def screen(ctx, call):
        CURRENT.get().process.facts.hook_views.append((name, plan_in(call.messages)[0]["for"]))
        hidden = [tool for tool in call.tools if tool == deploy.hides]
        return Before(block="The account is suspended." if deploy.blocks == name else None, hide=hidden)

    def review(ctx, reply):
        amounts = [(call, call.arguments.get("amount", 0)) for call in reply.calls]
        return After(
            deny={call.id: "That is too much." for call, amount in amounts if amount > LARGE},
            require_approval={call.id: "Sure?" for call, amount in amounts if deploy.demands(call.name, amount)},
        )

    agent.before_model(screen)
    if deploy.reviews:
        agent.after_model(review)
    return agent


@cache
def proxied(deploy):
    """The same desk in Pydantic AI. Its `PROXIED_TOOLS` pause by themselves, and the proxy makes the others."""
    approvals = {tool: deploy.approval(tool) for tool in ("wire", *DURABLE_TOOLS)} if deploy.durable else None
    return adapt(upstream(deploy.reshapes), approvals=approvals)


@cache
def upstream(reshapes):
    import pydantic_ai
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    def in_wire_form(part):
        if part.part_kind == "tool-call":
            function = {"name": part.tool_name, "arguments": part.args_as_json_str()}
            return {"role": "assistant", "toolCalls": [{"id": part.tool_call_id, "function": function}]}
        if part.part_kind in ("tool-return", "retry-prompt"):
            content = part.content if isinstance(part.content, str) else json.dumps(part.content)
            return {"role": "tool", "toolCallId": part.tool_call_id, "content": content}
        return {"role": "user" if part.part_kind == "user-prompt" else "assistant", "content": str(part.content)}

    async def stream(history, info):
        messages = []
        for message in (in_wire_form(part) for item in history for part in item.parts):
            if "toolCalls" in message and "toolCalls" in messages[-1]:
                messages[-1]["toolCalls"] += message["toolCalls"]
            else:
                messages.append(message)
        reply = await think("desk", messages)
        yield reply.text
        for position, call in enumerate(reply.calls):
            yield {position: DeltaToolCall(call.name, json.dumps(call.arguments), tool_call_id=call.id)}

    outputs = [str, pydantic_ai.DeferredToolRequests]
    agent = pydantic_ai.Agent(FunctionModel(stream_function=stream), name="desk", output_type=outputs)

    def add(name):
        async def tool(ctx: pydantic_ai.RunContext, ref: int, amount: int) -> str:
            if (name == "refund" or (name == "credit" and amount > SMALL)) and not ctx.tool_call_approved:
                raise pydantic_ai.ApprovalRequired
            return await effect(name, ref, amount, None)

        async def wider(ctx: pydantic_ai.RunContext, ref: int, amount: int, currency: str = "EUR") -> str:
            return await tool(ctx, ref, amount)

        agent.tool(name=name)(wider if name == reshapes else tool)

    for name in (*PROXIED_TOOLS, "wire", *DURABLE_TOOLS):
        add(name)
    return agent
