"""A model provider on loopback that answers with exactly the bytes that a test gives it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from agui.models import CallArguments, CallStart, ModelRequest, OpenAIChat, OpenAIResponses, Reasoning, ToolSpec, Usage
from agui.models.resolve import as_model

DONE = b"data: [DONE]\n\n"
REFUND = ToolSpec(
    "issue_refund",
    "Refund an order.",
    {
        "type": "object",
        "properties": {"order_id": {"type": "string"}, "amount": {"type": "integer"}},
        "required": ["order_id", "amount"],
    },
)


def capture(name):
    return (Path(__file__).parent / "captures" / f"{name}.sse").read_bytes()


def frame(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def encoded(events):
    """Frames that are named for their events' types."""
    return b"".join(f"event: {event['type']}\n".encode() + frame(event) for event in events)


def delta(finish=None, **fields):
    return frame({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


STOP = delta("stop") + DONE
HELLO = delta(content="Hello") + STOP


def user(content):
    return {"id": "u", "role": "user", "content": content}


def result(call_id, content="done"):
    return {"id": f"r-{call_id}", "role": "tool", "toolCallId": call_id, "content": content}


def attachment(kind, source, value, mime=None):
    return {"type": kind, "source": {"type": source, "value": value} | ({"mimeType": mime} if mime else {})}


def status(code, body="{}", **headers):
    async def respond(request):
        return web.Response(status=code, text=body, headers={k.replace("_", "-"): v for k, v in headers.items()})

    return respond


async def start_stream(request, data):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(data)
    return response


def anthropic(url):
    """Claude through the Pydantic AI bridge."""
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(base_url=url, api_key="mock-key-1", max_retries=0)
    return as_model(AnthropicModel("claude-sonnet-5-5", provider=AnthropicProvider(anthropic_client=client)))


def anthropic_stream(*blocks, **fields):
    """Blocks are `("think", text, signature)`, `("text", text)` and `("call", id, arguments)`."""
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": []}
    events = [{"type": "message_start", "message": message | {"usage": usage, **fields}}]
    for index, (kind, value, *more) in enumerate(blocks):
        if kind == "think":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": value}, {"type": "signature_delta", "signature": more[0]}]
        elif kind == "text":
            start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": value}]
        else:
            start = {"type": "tool_use", "id": value, "name": "issue_refund", "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": more[0]}]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return encoded(events)


class Provider:
    """`replies` are played in order, and the last repeats. Each is a stream's bytes or an aiohttp handler."""

    def __init__(self):
        self.replies = [HELLO]
        self.requests = []
        self.bodies = []
        self.peers = set()

    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    def model(self, *replies, name="m", **options):
        self.replies = list(replies) or self.replies
        return OpenAIChat(name, base_url=f"{self.url}/v1", **options)

    def responses(self, *replies, name="m", **options):
        self.replies = list(replies) or self.replies
        return OpenAIResponses(name, base_url=f"{self.url}/v1", **options)

    async def _handle(self, request):
        self.requests.append(request)
        self.peers.add(request.transport.get_extra_info("peername"))
        self.bodies.append(await request.json())
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return await (reply(request) if callable(reply) else start_stream(request, reply))


@dataclass
class Heard:
    """A reply's deltas, put together."""

    text: str = ""
    reasoning: str = ""
    signature: str | None = None
    calls: dict = field(default_factory=dict)
    usage: Usage | None = None

    def add(self, deltas):
        for item in deltas:
            match item:
                case str():
                    assert item
                    self.text += item
                case Reasoning():
                    self.reasoning += item.text
                    self.signature = item.signature or self.signature
                case CallStart():
                    assert item.index not in self.calls
                    self.calls[item.index] = {"id": item.id, "function": {"name": item.name, "arguments": ""}}
                case CallArguments():
                    self.calls[item.index]["function"]["arguments"] += item.text
                case Usage():
                    assert self.usage is None
                    self.usage = item
            if isinstance(item, CallStart | CallArguments) and item.signature:
                self.calls[item.index]["encryptedValue"] = item.signature

    @property
    def called(self):
        return [(call["id"], *call["function"].values()) for call in self.calls.values()]

    def message(self):
        """The reply as a later request holds it."""
        fields = {
            "content": self.text,
            "reasoning": self.reasoning,
            "reasoningSignature": self.signature,
            "toolCalls": list(self.calls.values()),
        }
        return {"id": "a", "role": "assistant", **{name: value for name, value in fields.items() if value}}


async def hear(model, *messages, instructions="", tools=(), into=None):
    heard = into or Heard()
    async for batch in model.stream(ModelRequest(instructions, messages or [user("Hi")], tools)):
        heard.add(batch)
    return heard
