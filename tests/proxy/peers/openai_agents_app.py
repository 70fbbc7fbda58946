"""The OpenAI Agents SDK, which has no AG-UI server of its own."""

import desk
from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)

agent = Agent(
    name="desk",
    instructions=desk.PROMPT,
    model=OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=desk.MODEL_URL, api_key="mock")),
    tools=[function_tool(desk.lookup_order), function_tool(desk.issue_refund, needs_approval=True)],
)
triage = Agent(name="triage", model=agent.model, handoffs=[agent])
