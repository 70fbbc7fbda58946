"""Microsoft Agent Framework. It needs ag-ui-protocol below 1.0, so it runs in an environment of its own."""

import desk
from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework_ag_ui import add_agent_framework_fastapi_endpoint
from fastapi import FastAPI, Header


def user(x_user: str = Header("anyone")) -> str:
    return x_user


agent = Agent(
    client=OpenAIChatCompletionClient(model="mock", base_url=desk.MODEL_URL, api_key="mock"),
    instructions=desk.PROMPT,
    tools=[tool(desk.lookup_order), tool(desk.issue_refund, approval_mode="always_require")],
)
app = FastAPI()
add_agent_framework_fastapi_endpoint(app, agent, "/", authorization_scope_resolver=user)

if __name__ == "__main__":
    desk.serve(app)
