"""Microsoft Agent Framework. It needs ag-ui-protocol below 1.0, so it runs in an environment of its own.

`/` is an agent, and `/workflow` a workflow that asks how much to refund.
"""

import desk
from agent_framework import Agent, Executor, Message, WorkflowBuilder, WorkflowContext, handler, response_handler, tool
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework_ag_ui import AgentFrameworkWorkflow, add_agent_framework_fastapi_endpoint
from fastapi import FastAPI, Header


def user(x_user: str = Header("anyone")) -> str:
    return x_user


class Refunds(Executor):
    @handler
    async def start(self, messages: list[Message], context: WorkflowContext[str, str]) -> None:
        if messages[-1].text == "hello":
            await context.yield_output("Hello.")
        else:
            await context.request_info("How much?", int)

    @response_handler
    async def refund(self, question: str, amount: int, context: WorkflowContext[str, str]) -> None:
        await context.yield_output(desk.issue_refund("A1", amount))


workflow = AgentFrameworkWorkflow(workflow_factory=lambda _: WorkflowBuilder(start_executor=Refunds("desk")).build())
agent = Agent(
    client=OpenAIChatCompletionClient(model="mock", base_url=desk.MODEL_URL, api_key="mock"),
    instructions=desk.PROMPT,
    tools=[tool(desk.lookup_order), tool(desk.issue_refund, approval_mode="always_require")],
)
app = FastAPI()
add_agent_framework_fastapi_endpoint(app, agent, "/", authorization_scope_resolver=user)
add_agent_framework_fastapi_endpoint(app, workflow, "/workflow", authorization_scope_resolver=user)

if __name__ == "__main__":
    desk.serve(app)
