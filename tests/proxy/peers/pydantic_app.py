"""Pydantic AI. At `/` the client holds the history, which is the default; `/store` uses its conversation store."""

import desk
from fastapi import FastAPI, Request
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.conversation_store import InMemoryConversationStore
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter

agent = Agent(
    OpenAIChatModel("mock", provider=OpenAIProvider(base_url=desk.MODEL_URL, api_key="mock")),
    instructions=desk.PROMPT,
    tools=[desk.lookup_order, Tool(desk.issue_refund, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
)
store = InMemoryConversationStore()
app = FastAPI()


@app.post("/")
async def run(request: Request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


@app.post("/store")
async def run_stored(request: Request):
    user = request.headers.get("x-user", "anyone")
    return await AGUIAdapter.dispatch_request(request, agent=agent, conversation_store=store, conversation_scope=user)


if __name__ == "__main__":
    desk.serve(app)
