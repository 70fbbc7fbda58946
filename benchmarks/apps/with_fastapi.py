"""What one writes by hand: FastAPI, the protocol's own models and encoder, and the OpenAI SDK.

It takes a resume on the client's word, and sends no snapshot.
"""

import json
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from benchmarks.apps.openai_client import client

app = FastAPI()


@app.post("/agent")
async def agent(run: ag.RunAgentInput) -> StreamingResponse:
    encoder = EventEncoder()
    return StreamingResponse(events(run, encoder.encode), media_type=encoder.get_content_type())


async def events(run: ag.RunAgentInput, encode: Callable[[ag.BaseEvent], str]) -> AsyncIterator[str]:
    yield encode(ag.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id))
    fields = {"role", "content", "tool_calls", "tool_call_id"}
    messages: list[Any] = [message.model_dump(include=fields, exclude_none=True) for message in run.messages]
    if run.resume:
        approved = messages[-1]["tool_calls"][0]
        result = "deployed " + json.loads(approved["function"]["arguments"])["ticket"]
        messages.append({"role": "tool", "tool_call_id": approved["id"], "content": result})
        yield encode(ag.ToolCallResultEvent(message_id=str(uuid.uuid4()), tool_call_id=approved["id"], content=result))
    message_id = outcome = None
    call: Any = None
    async with await client.chat.completions.create(model="gpt-4o", messages=messages, stream=True) as stream:
        async for chunk in stream:
            delta = chunk.choices[0].delta
            if delta.content:
                if message_id is None:
                    message_id = str(uuid.uuid4())
                    yield encode(ag.TextMessageStartEvent(message_id=message_id, role="assistant"))
                yield encode(ag.TextMessageContentEvent(message_id=message_id, delta=delta.content))
            elif delta.tool_calls:
                call = delta.tool_calls[0]
    if message_id:
        yield encode(ag.TextMessageEndEvent(message_id=message_id))
    if call:
        yield encode(ag.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.function.name))
        yield encode(ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments))
        yield encode(ag.ToolCallEndEvent(tool_call_id=call.id))
        pause = ag.Interrupt(id=call.id, reason="tool_call", tool_call_id=call.id)
        outcome = ag.RunFinishedInterruptOutcome(interrupts=[pause])
    yield encode(ag.RunFinishedEvent(thread_id=run.thread_id, run_id=run.run_id, outcome=outcome))
